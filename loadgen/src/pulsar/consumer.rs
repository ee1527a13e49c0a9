//! One consumer of a subscription, on one thread. It grants permits and groups its acknowledgements as Pulsar's own
//! clients do.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use firn_pulsar_wire::{self as wire, Ack, BatchMessages, Command, Flow, MessageId, Payload, Protobuf};
use indicatif::ProgressBar;

use super::Topic;
use super::connection::{Connection, wait};
use super::deliveries::Deliveries;
use crate::client::{Backoff, Fault};
use crate::meter::{Clock, Meter};
use crate::pacing::unix_ns;
use crate::record::Identity;
use crate::signals::{LOOK_INTERVAL, Signals};
use crate::verifier::DECOMPRESSED_BYTES_MAX;
use crate::workload::{Readers, Sharing};
use crate::{Error, Finding};

/// A group of acknowledgements leaves early once it has this many.
const ACK_GROUP_MAX: usize = 1000;

/// What the consumers of one subscription have in common.
pub struct Subscription {
    name: String,
    sharing: Sharing,
    permits: u32,
    ack_interval: Duration,
    is_durable: bool,
    from_earliest: bool,
    deliveries: Mutex<Deliveries>,
    consumer_count: Mutex<u64>,
}

/// When a consumer has read enough.
#[derive(Clone, Copy, PartialEq)]
pub enum Until {
    /// The subscription has delivered all that [`Signals::final_ends`] will count.
    Produced,
    /// It has read to where the partitions end as it starts.
    PresentEnd,
    Records(u64),
    Deadline(Instant),
}

pub struct Consumer<'a> {
    topic: &'a Topic,
    subscription: Arc<Subscription>,
    connections: Vec<Connection>,
    /// By partition, whose index is also the consumer's id on the connection.
    feeds: Vec<Feed>,
    /// When the oldest acknowledgement that waits must leave.
    acks_due_at: Option<Instant>,
    identities: Vec<Identity>,
}

#[derive(Clone, Default)]
struct Feed {
    used_permits: u32,
    unacknowledged: Vec<MessageId>,
    /// The entry that it has yet to reach, if it reads to the present end.
    last: Option<(i64, i64)>,
}

impl Subscription {
    /// A durable one for a group of readers, which begins at the end of the topic.
    pub fn of_readers(group: &str, settings: &Readers) -> Arc<Self> {
        let sharing = settings.sharing();
        Arc::new(Self {
            name: format!("firn-loadgen-{group}-{:08x}", fastrand::u32(..)),
            sharing,
            permits: settings.permits(),
            ack_interval: settings.ack_interval(),
            is_durable: true,
            from_earliest: false,
            deliveries: Mutex::new(Deliveries::new(sharing, true)),
            consumer_count: Mutex::new(0),
        })
    }

    /// One that ends with its only consumer, as a reader's does.
    pub fn passing(from_earliest: bool) -> Arc<Self> {
        let (defaults, sharing) = (Readers::default(), Sharing::Exclusive);
        Arc::new(Self {
            name: format!("firn-loadgen-{:08x}", fastrand::u32(..)),
            sharing,
            permits: defaults.permits(),
            ack_interval: defaults.ack_interval(),
            is_durable: false,
            from_earliest,
            deliveries: Mutex::new(Deliveries::new(sharing, false)),
            consumer_count: Mutex::new(0),
        })
    }
}

impl<'a> Consumer<'a> {
    pub fn subscribe(topic: &'a Topic, subscription: Arc<Subscription>) -> Result<Self, Error> {
        let mut connections = topic.connect()?;
        let kind = match subscription.sharing {
            Sharing::Exclusive => wire::SubscriptionType::Exclusive,
            Sharing::Failover => wire::SubscriptionType::Failover,
            Sharing::Shared => wire::SubscriptionType::Shared,
            Sharing::KeyShared => wire::SubscriptionType::KeyShared,
        };
        let start =
            if subscription.from_earliest { wire::InitialPosition::Earliest } else { wire::InitialPosition::Latest };
        let place = *lock(&subscription.consumer_count);
        for (consumer_id, partition) in (0..).zip(&topic.partitions) {
            let request = |request_id| wire::Subscribe {
                topic: partition.name.clone(),
                subscription: subscription.name.clone(),
                kind: kind.into(),
                consumer_id,
                request_id,
                consumer_name: Some(format!("consumer-{place:03}")),
                durable: subscription.is_durable,
                initial_position: start.into(),
                force_topic_creation: subscription.is_durable,
                key_shared: (subscription.sharing == Sharing::KeyShared).then(wire::KeyShared::default),
                ..Default::default()
            };
            connections[partition.link].call(format_args!("subscribe to {:?}", partition.name), request)?;
        }
        *lock(&subscription.consumer_count) += 1;
        let feeds = vec![Feed::default(); topic.partitions.len()];
        Ok(Self { topic, subscription, connections, feeds, acks_due_at: None, identities: Vec::new() })
    }

    /// Only a subscription that begins at the end has latencies, since older records were due long ago.
    pub fn run(mut self, until: Until, clock: Clock, signals: &Signals, bar: &ProgressBar) -> Result<Meter, Error> {
        let mut meter = Meter::new(clock);
        let followed = self.follow(until, &mut meter, signals, bar);
        let confirms = until == Until::Produced && !signals.is_cancelled();
        let outcome = followed.and_then(|()| if confirms { self.confirm_acknowledgements() } else { Ok(()) });
        // A subscription that a failed run left behind would hold the topic's records for ever.
        let outcome = signals.cancel_on_error(outcome);
        outcome.and(self.leave()).map(|()| meter)
    }

    fn follow(&mut self, until: Until, meter: &mut Meter, signals: &Signals, bar: &ProgressBar) -> Result<(), Error> {
        for index in 0..self.feeds.len() {
            if until == Until::PresentEnd {
                self.feeds[index].last = self.last_entry(index)?;
            }
            let flow = Flow { consumer_id: index as u64, permits: self.subscription.permits };
            self.connection(index).send(flow);
        }
        let (mut known_records, mut progress_at) = (0, Instant::now());
        while !signals.is_cancelled() {
            self.take_messages(meter)?;
            let now = Instant::now();
            let records = lock(&self.subscription.deliveries).records;
            bar.set_position(records);
            let (is_done, expected) = match until {
                Until::Produced => {
                    let expected = signals.final_ends.get().map(|ends| ends.iter().sum());
                    (expected.is_some_and(|expected| records >= expected), expected)
                }
                Until::PresentEnd => (self.feeds.iter().all(|feed| feed.last.is_none()), None),
                Until::Records(expected) => (records >= expected, Some(expected)),
                Until::Deadline(deadline) => (now >= deadline, None),
            };
            if is_done || self.acks_due_at.is_some_and(|due_at| now >= due_at) {
                (0..self.feeds.len()).for_each(|index| self.acknowledge(index));
                self.acks_due_at = None;
            }
            let is_owed = expected.is_some() || until == Until::PresentEnd;
            if is_done {
                break;
            } else if records > known_records || !is_owed {
                (known_records, progress_at) = (records, now);
            } else if now - progress_at >= self.topic.timeout {
                return Err(self.starved(records, expected));
            }
            let look_at = now + LOOK_INTERVAL;
            wait(&mut self.connections, self.acks_due_at.map_or(look_at, |due_at| due_at.min(look_at)))?;
        }
        Ok(())
    }

    fn take_messages(&mut self, meter: &mut Meter) -> Result<(), Error> {
        for link in 0..self.connections.len() {
            while let Some((frame, at)) = self.connections[link].frames.pop_front() {
                let (index, id) = match frame.command {
                    Command::Message(message) if message.consumer_id < self.feeds.len() as u64 => {
                        (message.consumer_id as usize, message.message_id)
                    }
                    Command::ActiveConsumerChange(_) | Command::ReachedEndOfTopic(_) => continue,
                    other => return Err(self.connections[link].unexpected(&other)),
                };
                let MessageId { ledger_id, entry_id, .. } = id;
                let found = |finding| Error::MessageFinding { partition: index, ledger_id, entry_id, finding };
                let bytes = self.verify(index, &frame.payload).map_err(found)?;
                self.measure(meter, bytes, at);

                let feed = &mut self.feeds[index];
                feed.last = feed.last.filter(|&last| position(&id) < last);
                feed.used_permits += self.identities.len() as u32;
                if feed.used_permits >= self.subscription.permits / 2 {
                    let permits = std::mem::take(&mut feed.used_permits);
                    self.connections[link].send(Flow { consumer_id: index as u64, permits });
                }
                feed.unacknowledged.push(MessageId::new(ledger_id, entry_id));
                if self.subscription.ack_interval.is_zero() || feed.unacknowledged.len() >= ACK_GROUP_MAX {
                    self.acknowledge(index);
                } else {
                    self.acks_due_at.get_or_insert(at + self.subscription.ack_interval);
                }
            }
        }
        Ok(())
    }

    /// Leaves the entry's records in `identities`, and returns the size of its body as it came.
    fn verify(&mut self, partition: usize, payload: &[u8]) -> Result<u64, Finding> {
        let payload = Payload::decode(payload).map_err(damaged)?;
        let metadata = wire::MessageMetadata::decode(payload.metadata).map_err(damaged)?;
        let size_bytes = (metadata.uncompressed_size() as usize).min(DECOMPRESSED_BYTES_MAX);
        let body = metadata.compression().decompress(payload.body, size_bytes).map_err(damaged)?;
        self.identities.clear();
        match metadata.num_messages_in_batch {
            None => self.identities.push(Identity::read(&body)?),
            Some(count) => {
                for message in BatchMessages(&body) {
                    self.identities.push(Identity::read(message.map_err(damaged)?.body)?);
                }
                if self.identities.is_empty() || self.identities.len() != count as usize {
                    return Err(damaged(format_args!("it does not hold the {count} messages that it declares")));
                }
            }
        }
        let mut deliveries = lock(&self.subscription.deliveries);
        for identity in &self.identities {
            if identity.partition != partition as i32 {
                return Err(Finding::Misplaced(identity.partition));
            }
            deliveries.note(identity, metadata.partition_key.as_deref())?;
        }
        Ok(payload.body.len() as u64)
    }

    fn measure(&self, meter: &mut Meter, bytes: u64, at: Instant) {
        let (records, received_unix_ns) = (self.identities.len() as u64, unix_ns(at));
        let mut measured_records = if self.subscription.from_earliest { records } else { 0 };
        if !self.subscription.from_earliest {
            for alike in self.identities.chunk_by(|one, next| one.due_unix_ns == next.due_unix_ns) {
                let age = Duration::from_nanos(received_unix_ns.saturating_sub(alike[0].due_unix_ns));
                measured_records += meter.sample(at.checked_sub(age).unwrap_or(at), at, alike.len() as u64);
            }
        }
        meter.count(at, bytes, records, measured_records);
    }

    fn acknowledge(&mut self, index: usize) {
        if !self.feeds[index].unacknowledged.is_empty() {
            let ids = self.feeds[index].unacknowledged.drain(..).collect();
            self.connection(index).send(Ack { consumer_id: index as u64, ids, ..Default::default() });
        }
    }

    /// `None` if the subscription is already there.
    fn last_entry(&mut self, index: usize) -> Result<Option<(i64, i64)>, Error> {
        let connection = self.connection(index);
        let request = |request_id| wire::GetLastMessageId { consumer_id: index as u64, request_id };
        match connection.call("find the end of the topic", request)? {
            Command::GetLastMessageIdResponse(response) => {
                let (last, done) = (position(&response.last_message_id), response.mark_delete_position);
                Ok((last.1 >= 0 && done.is_none_or(|done| position(&done) < last)).then_some(last))
            }
            other => Err(connection.unexpected(&other)),
        }
    }

    /// Acknowledgements have no answer, so this waits until the broker's own counts show that it has them all.
    fn confirm_acknowledgements(&mut self) -> Result<(), Error> {
        if let Some((partition, sequence)) = lock(&self.subscription.deliveries).hole() {
            return Err(Error::Failed(format!("a writer's record {sequence} in partition {partition} never came")));
        }
        self.connections.iter_mut().try_for_each(Connection::flush)?;
        let mut backoff = Backoff::new(self.topic.timeout);
        for index in 0..self.feeds.len() {
            let connection = self.connection(index);
            let request = |request_id| wire::ConsumerStats { consumer_id: index as u64, request_id };
            loop {
                let backlog = match connection.call("get a consumer's statistics", request)? {
                    Command::ConsumerStatsResponse(stats) if stats.backlog == 0 => break,
                    Command::ConsumerStatsResponse(stats) => stats.backlog,
                    other => return Err(connection.unexpected(&other)),
                };
                let why = format!("all was acknowledged, and partition {index} still has a backlog of {backlog}");
                backoff.after(Fault::Transient(why))?;
            }
        }
        Ok(())
    }

    /// The last to leave deletes the subscription, which a broker allows only to a consumer that is alone.
    fn leave(&mut self) -> Result<(), Error> {
        let mut consumer_count = lock(&self.subscription.consumer_count);
        *consumer_count -= 1;
        let deletes = *consumer_count == 0 && self.subscription.is_durable;
        for (consumer_id, partition) in (0..).zip(&self.topic.partitions) {
            self.connections[partition.link].call("leave the subscription", |request_id| match deletes {
                true => Command::from(wire::Unsubscribe { consumer_id, request_id, force: false }),
                false => wire::CloseConsumer { consumer_id, request_id }.into(),
            })?;
        }
        Ok(())
    }

    fn starved(&self, records: u64, expected: Option<u64>) -> Error {
        let Topic { name, timeout, .. } = self.topic;
        let of = expected.map(|expected| format!(" of {expected}")).unwrap_or_default();
        Error::Failed(format!("read {records}{of} records of {name:?}, then none for {timeout:?}"))
    }

    fn connection(&mut self, partition: usize) -> &mut Connection {
        &mut self.connections[self.topic.partitions[partition].link]
    }
}

/// Brokers write -1 for what comes before the first ledger or entry.
fn position(id: &MessageId) -> (i64, i64) {
    (id.ledger_id as i64, id.entry_id as i64)
}

fn damaged(why: impl ToString) -> Finding {
    Finding::Batch(why.to_string())
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().expect("a panic in another consumer ends the run")
}
