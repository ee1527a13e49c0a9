//! SEND: from a producer's payload to a batch of the log, and its receipt.

use bytes::Bytes;
use firn_catalog::Topic;
use firn_front::{Charge, Close};
use firn_io::{Lease, off_shard};
use firn_pulsar_wire::{Incoming, MessageError, Payload, SendError, SendMessage, SendReceipt, StoreOptions};
use firn_records::{Batch, Codec};
use firn_subscriptions::{Error, MessageId, ProducerId};

use super::{Gathered, ids};
use crate::connection::{Connection, Owed, Sent};
use crate::refusal::{NO_TRANSACTIONS, Refusal, malformed};
use crate::slots::Key;

// Converting more than this would outlast a time slice, so it is done off the shard.
const MAX_LIGHT_BYTES: usize = 1 << 20;
const MAX_LIGHT_DECOMPRESSED_BYTES: usize = 256 << 10;
const MAX_LIGHT_RECOMPRESSED_BYTES: usize = 16 << 10;
/// What a message takes on its way into the log besides its batch.
const OVERHEAD_BYTES: usize = 192;
const SIZE_KEY: &str = "max.message.bytes";

/// Sends of one producer, which reach its partition in one call.
pub(super) struct Run {
    producer: Key,
    id: ProducerId,
    rules: Rules,
    sends: Vec<Sent>,
    batches: Vec<Batch>,
}

/// What a topic asks of messages.
#[derive(Clone, Copy)]
struct Rules {
    store: StoreOptions,
    needs_keys: bool,
    max_bytes: usize,
}

/// What can be made of a payload without waiting.
enum Converted {
    Light(Batch),
    Heavy { uncompressed_bytes: usize },
}

impl Connection {
    pub(super) async fn send(
        &self,
        send: SendMessage,
        payload: Bytes,
        mut charge: Charge,
        gathered: &mut Gathered,
    ) -> Result<(), Close> {
        let Some(mut place) = self.find_run(send.producer_id, gathered)? else { return Ok(()) };
        let (rules, mut lease) = (gathered.runs[place].rules, None);
        let batch = match self.convert_light(&send, &payload, rules) {
            Ok(Converted::Light(batch)) => Ok(batch),
            Ok(Converted::Heavy { uncompressed_bytes }) => {
                self.pass_on(gathered);
                // Boxed, so that an idle connection does not carry room for it.
                let batch = Box::pin(self.convert_heavy(payload, uncompressed_bytes, rules, &mut lease)).await;
                let Some(new_place) = self.find_run(send.producer_id, gathered)? else { return Ok(()) };
                place = new_place;
                batch
            }
            Err(refusal) => Err(refusal),
        };
        match batch {
            Ok(batch) => {
                let size_bytes = batch.stored_bytes() + OVERHEAD_BYTES;
                match &mut lease {
                    Some(lease) => lease.resize(size_bytes),
                    None => charge.resize(size_bytes),
                }
                gathered.size_bytes += size_bytes;
                let (run, highest_sequence_id) = (&mut gathered.runs[place], send.highest_sequence_id.unwrap_or(0));
                run.sends.push(Sent { sequence_id: send.sequence_id, highest_sequence_id, charge, lease });
                run.batches.push(batch);
            }
            Err(refusal) => {
                let producer = gathered.runs[place].producer;
                self.pass_on(gathered);
                self.refuse_send(producer, &send, refusal);
            }
        }
        Ok(())
    }

    /// Closes the producer too. Most clients answer an error by sending all that has no receipt again, the refused
    /// message first, so whatever was stored after it would be stored again each time.
    fn refuse_send(&self, producer: Key, send: &SendMessage, refusal: Refusal) {
        // Java's client knows a batch by its last id here, and writes -1 for none.
        let highest_sequence_id = send.highest_sequence_id.filter(|id| i64::try_from(*id).is_ok());
        let (sequence_id, reason) = (send.sequence_id.max(highest_sequence_id.unwrap_or(0)), refusal.message.clone());
        self.reply_in_order(self.send_error(producer.id, sequence_id, refusal));
        self.dismiss_producer(producer, Error::Invalid(reason));
    }

    /// The place of a producer's run, which may be new. `None` if the producer has been closed: its client knows, or
    /// will.
    fn find_run(&self, producer_id: u64, gathered: &mut Gathered) -> Result<Option<usize>, Close> {
        if let Some(place) = gathered.runs.iter().rposition(|run| run.producer.id == producer_id) {
            return Ok(Some(place));
        }
        let found =
            self.producers.find(producer_id, |key, it| it.is_ready().then_some((key, it.id, it.topic, it.digest)));
        let (producer, id, topic, digest) = match found {
            Some(Some(found)) => found,
            None if self.has_lost_producer.get() => return Ok(None),
            _ => return Err(malformed(format!("it sent a message for producer {producer_id}, which may not send"))),
        };
        let catalog = self.front.engine.catalog();
        let Some(topic) = catalog.topic_by_id(topic) else {
            self.dismiss_producer(producer, Error::UnknownPartition);
            return Ok(None);
        };
        let rules = Rules::of(topic, digest, self.peer.memory.max_decompressed_bytes);
        gathered.runs.push(Run { producer, id, rules, sends: Vec::new(), batches: Vec::new() });
        Ok(Some(gathered.runs.len() - 1))
    }

    fn convert_light(&self, send: &SendMessage, payload: &[u8], rules: Rules) -> Result<Converted, Refusal> {
        let incoming = read(payload)?;
        if incoming.is_transactional || [send.txnid_least_bits, send.txnid_most_bits].iter().any(|it| *it > Some(0)) {
            return Err(Refusal::not_allowed(NO_TRANSACTIONS));
        }
        if incoming.is_replicated || incoming.is_marker || send.marker == Some(true) {
            return Err(Refusal::not_allowed("firn does not support geo-replication"));
        }
        if payload.len() > rules.max_bytes && !incoming.is_chunk() {
            let (size_bytes, limit_bytes) = (payload.len(), rules.max_bytes);
            let reason = format!("the message has {size_bytes} bytes and the topic's {SIZE_KEY} is {limit_bytes}");
            return Err(Refusal::not_allowed(reason));
        }
        let (size_bytes, limit_bytes) = (incoming.uncompressed_bytes(), rules.store.max_decompressed_bytes);
        if incoming.needs_decompression() && size_bytes > limit_bytes {
            self.peer.memory.decompression_refusals.increment();
            return Err(MessageError::TooLarge { size_bytes, limit_bytes }.into());
        }
        let light_bytes = match incoming.needs_decompression() {
            // It may grow by far more than its frame was charged.
            true if !self.peer.memory.may_read_ahead() => 0,
            _ if rules.store.codec != Codec::None => MAX_LIGHT_RECOMPRESSED_BYTES,
            true => MAX_LIGHT_DECOMPRESSED_BYTES,
            false => MAX_LIGHT_BYTES,
        };
        match incoming.uncompressed_bytes() {
            uncompressed_bytes if uncompressed_bytes > light_bytes => Ok(Converted::Heavy { uncompressed_bytes }),
            _ => rules.store(&incoming).map(Converted::Light),
        }
    }

    async fn convert_heavy(
        &self,
        payload: Bytes,
        uncompressed_bytes: usize,
        rules: Rules,
        lease: &mut Option<Lease>,
    ) -> Result<Batch, Refusal> {
        let memory = &self.peer.memory;
        if uncompressed_bytes > payload.len() {
            *lease = Some(memory.recoded.acquire(uncompressed_bytes.min(memory.recoded.capacity())).await);
        }
        let _turn = memory.heavy_checks.acquire(1).await;
        off_shard(move || rules.store(&read(&payload)?)).await
    }

    pub(super) fn publish(&self, Run { producer, id, sends, batches, .. }: Run) {
        if !batches.is_empty() {
            self.owe(Owed::Receipts { producer, sends, durable: self.front.subscriptions.publish(id, batches) });
        }
    }

    pub fn confirm(&self, producer: Key, sends: Vec<Sent>, receipts: Vec<Result<Option<MessageId>, Error>>) {
        for (Sent { sequence_id, highest_sequence_id, .. }, receipt) in sends.into_iter().zip(receipts) {
            match receipt {
                Ok(id) => {
                    // That is how a client is told of a duplicate.
                    let message_id = ids::write(id.unwrap_or(MessageId::EARLIEST), None);
                    self.reply(SendReceipt { producer_id: producer.id, sequence_id, message_id, highest_sequence_id });
                }
                // All its later sends have failed too.
                Err(error) => {
                    if matches!(error, Error::Storage(_)) && self.producers.with(producer, |_| ()).is_some() {
                        self.reply(self.send_error(producer.id, sequence_id, error.clone().into()));
                    }
                    return self.dismiss_producer(producer, error);
                }
            }
        }
    }

    fn send_error(&self, producer_id: u64, sequence_id: u64, Refusal { code, message }: Refusal) -> SendError {
        self.front.metrics.refused_sends.increment();
        SendError { producer_id, sequence_id, error: code.into(), message }
    }
}

impl Rules {
    fn of(topic: &Topic, digest: [u8; 16], max_decompressed_bytes: usize) -> Self {
        let settings = &topic.settings;
        let (codec, producer) =
            (settings.compression.0.unwrap_or(Codec::None), settings.deduplicates.then_some(digest));
        // The node's default is Kafka's, and far below what Pulsar's clients are told.
        let is_limited = topic.overrides.contains_key(SIZE_KEY) || topic.inherited(SIZE_KEY).is_some();
        Self {
            store: StoreOptions { codec, max_decompressed_bytes, producer },
            needs_keys: settings.cleanup_policy.compacts,
            max_bytes: if is_limited { settings.max_batch_bytes.bytes() as usize } else { usize::MAX },
        }
    }

    fn store(&self, incoming: &Incoming<'_>) -> Result<Batch, Refusal> {
        let stored = incoming.store(self.store)?;
        if self.needs_keys && !stored.has_keys {
            return Err(Refusal::not_allowed("the topic is compacted, so each message needs a key that firn can read"));
        }
        Ok(stored.batch)
    }
}

fn read(payload: &[u8]) -> Result<Incoming<'_>, MessageError> {
    Incoming::read(Payload::decode(payload)?)
}
