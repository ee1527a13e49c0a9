//! What a front end does for a producer. Appends pass through here so that a producer that is fenced writes nothing more.
//!
//! Each call that takes a [`ProducerId`] is sent at once, not at its first poll, and they take effect in that order.

use std::rc::Rc;

use firn_io::{Reply, ShardId, now, wall_ms};
use firn_records::{Batch, PartitionId};

use crate::dispatcher::Seat;
use crate::error::Error;
use crate::host::{Subscriptions, count_new};
use crate::locate::MessageId;
use crate::meter::Meter;
use crate::partition::Partition;
use crate::producers::{Admitted, Produce, Producer, ProducerEvent};
use crate::stored;

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct ProducerId {
    shard: ShardId,
    seat: Seat,
}

/// `None` for a duplicate.
type Receipt = Result<Option<MessageId>, Error>;

impl Subscriptions {
    /// `None` if it has to wait for [`ProducerEvent::Ready`]. The producer stays until it is
    /// [closed](Self::close_producer), so do not drop this future.
    pub async fn produce(
        &self,
        partition: PartitionId,
        asked: Produce,
    ) -> Result<(ProducerId, Option<Admitted>), Error> {
        self.on_partition(partition, async |partition| {
            let (seat, admitted) = partition.add_producer(asked)?;
            partition.host.engine.settle().await;
            Ok((ProducerId { shard: partition.host.engine.shard(), seat }, admitted))
        })
        .await
    }

    /// Appends batches that have an annex, and answers for each once it is durable. The caller counts their memory as
    /// in use until then: that is the back-pressure. After one has failed, so do all later ones of this producer.
    pub fn publish(&self, producer: ProducerId, batches: Vec<Batch>) -> Reply<Vec<Receipt>> {
        self.mailbox(producer.shard).call(move |host, answer| {
            let partition = host.producers.borrow().get(&producer.seat).cloned();
            let receipts = match partition {
                Some(partition) => partition.publish(producer.seat, batches),
                None => vec![Err(Error::Detached); batches.len()],
            };
            host.engine.when_append_is_durable(now(), move || drop(answer.send(receipts)));
        })
    }

    /// Completes after all that it has published. The future may be dropped.
    pub fn close_producer(&self, producer: ProducerId) -> Reply<()> {
        self.mailbox(producer.shard).call(move |host, answer| {
            let partition = host.producers.borrow().get(&producer.seat).cloned();
            if let Some(partition) = partition {
                partition.remove_producer(producer.seat);
                partition.admit_next();
            }
            host.engine.when_durable(move || answer.send(()).unwrap_or(()));
        })
    }
}

impl Partition {
    fn add_producer(self: &Rc<Self>, asked: Produce) -> Result<(Seat, Option<Admitted>), Error> {
        self.check_open()?;
        // A client drops its whole connection over a refused send, and its consumers with it. Here it backs off.
        if self.host.engine.is_disk_full() {
            return Err(Error::Storage("the disk is full; producers can attach once there is room".into()));
        }
        let decision = self.producers.borrow().decide(&asked)?;
        let (host, profile) = (&self.host, &asked.profile);
        // One that takes another's place adds nothing to the count.
        let is_replacement = decision.as_ref().is_some_and(|(displaced, _)| !displaced.is_empty());
        let _counted = if is_replacement { host.producer_limit.overdraw() } else { count_new(&host.producer_limit)? };
        let (_lease, seat) =
            (host.admit(&profile.name, &profile.metadata, profile.client_version.len())?, host.new_seat());
        let producer =
            Producer { asked, connected_ms: wall_ms(), intake: Meter::default(), failure: None, _lease, _counted };
        host.producers.borrow_mut().insert(seat, self.clone());
        host.metrics.producers.add(1);
        let Some((displaced, reason)) = decision else {
            self.producers.borrow_mut().waiting.insert(seat, producer);
            return Ok((seat, None));
        };
        displaced.into_iter().for_each(|seat| self.close_producer(seat, &reason));
        Ok((seat, Some(self.attach_producer(seat, producer))))
    }

    /// The error says why no producer may write.
    pub fn check_open(&self) -> Result<(), Error> {
        if self.is_gone.get() {
            return Err(Error::UnknownPartition);
        }
        if self.is_terminated() {
            return Err(Error::Terminated);
        }
        self.exceeded_quota().map_or(Ok(()), |policy| Err(Error::OverQuota(policy)))
    }

    /// What it returns may be told once it is durable.
    fn attach_producer(&self, seat: Seat, producer: Producer) -> Admitted {
        let last_sequence =
            self.own.last_sequence(&producer.asked.digest).filter(|_| self.own.topic().settings.deduplicates);
        let epoch = self.producers.borrow_mut().attach(seat, producer);
        self.write(epoch.map(stored::producer_epoch));
        Admitted { epoch, last_sequence }
    }

    fn admit_next(self: &Rc<Self>) {
        loop {
            let Some((seat, verdict)) = self.producers.borrow().next_in_line() else { return };
            if let Err(reason) = verdict {
                self.close_producer(seat, &reason);
                continue;
            }
            let producer = self.producers.borrow_mut().remove(seat).expect("it is waiting");
            let (admitted, this) = (self.attach_producer(seat, producer), self.clone());
            self.host.engine.when_durable(move || {
                this.producers
                    .borrow()
                    .attached
                    .get(&seat)
                    .inspect(|it| (it.asked.outlet)(ProducerEvent::Ready(admitted)));
            });
        }
    }

    fn remove_producer(&self, seat: Seat) -> Option<Producer> {
        let producer = self.producers.borrow_mut().remove(seat)?;
        self.host.producers.borrow_mut().remove(&seat);
        self.host.metrics.producers.add(-1);
        Some(producer)
    }

    /// The event follows its receipts, or its client would send those entries again.
    fn close_producer(&self, seat: Seat, reason: &Error) {
        if let Some(Producer { asked, .. }) = self.remove_producer(seat) {
            let event = ProducerEvent::Closed(reason.clone());
            self.host.engine.when_durable(move || (asked.outlet)(event));
        }
    }

    pub fn close_producers(&self, reason: &Error) {
        let seats = self.producers.borrow().seats();
        seats.into_iter().for_each(|seat| self.close_producer(seat, reason));
    }

    fn publish(&self, seat: Seat, batches: Vec<Batch>) -> Vec<Receipt> {
        let mut producers = self.producers.borrow_mut();
        let Some(producer) = producers.attached.get_mut(&seat) else {
            return vec![Err(Error::Detached); batches.len()];
        };
        let now_ms = wall_ms();
        let append = |batch: Batch| {
            producer.failure.clone().map_or(Ok(()), Err)?;
            let (messages, size_bytes) = (batch.offset_count().into(), batch.size_bytes());
            let placed =
                self.own.append(batch, now_ms).map_err(|error| producer.failure.insert(error.into()).clone())?;
            producer.intake.add(messages, size_bytes);
            Ok(placed.map(|(offset, ledger)| MessageId::of(offset.0, &ledger)))
        };
        batches.into_iter().map(append).collect()
    }
}
