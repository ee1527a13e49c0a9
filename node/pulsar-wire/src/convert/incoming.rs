//! What a SEND's metadata says, read before any work is spent on its body.

use super::outer;
use crate::protobuf::{Fields, Shape};
use crate::{Compression, DecodeError, MAX_COMMAND_ELEMENTS, MessageError, Payload};

/// The most messages in one batch. Each takes an offset, and a bit of every ack set.
pub const MAX_BATCH_MESSAGES: u32 = 100_000;

const SHAPE: Shape = Shape::Message(&[(outer::ENCRYPTION_KEYS, Shape::Message(&[]))]);

/// A producer's message, batch or chunk, which [`store`](Incoming::store) turns into a batch of the log.
#[derive(Clone, Debug)]
pub struct Incoming<'a> {
    pub is_transactional: bool,
    /// Brokers write markers to each other, for transactions and replicated subscriptions.
    pub is_marker: bool,
    /// It comes from another cluster, or names one to go to. Asking to stay in this one does not count.
    pub is_replicated: bool,
    /// The higher of its sequence id and its highest sequence id.
    pub(super) last_sequence_id: u64,
    is_encrypted: bool,
    pub(super) payload: Payload<'a>,
    pub(super) producer_name: &'a [u8],
    pub(super) published_ms: i64,
    pub(super) deliver_at_ms: Option<i64>,
    pub(super) compression: Compression,
    claimed_bytes: usize,
    /// A batch of one is still a batch.
    pub(super) batch_count: Option<u32>,
    pub(super) chunk: Option<Chunk<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Chunk<'a> {
    pub uuid: &'a [u8],
    pub is_last: bool,
}

impl<'a> Incoming<'a> {
    /// Reads the metadata alone, and allocates nothing.
    pub fn read(payload: Payload<'a>) -> Result<Incoming<'a>, MessageError> {
        check_elements(payload.metadata)?;
        let mut incoming = Incoming {
            last_sequence_id: 0,
            is_encrypted: false,
            is_transactional: false,
            is_marker: false,
            is_replicated: false,
            payload,
            producer_name: &[],
            published_ms: 0,
            deliver_at_ms: None,
            compression: Compression::None,
            claimed_bytes: 0,
            batch_count: None,
            chunk: None,
        };
        let (mut producer_name, mut sequence_id, mut published_ms, mut highest_sequence_id) = (None, None, None, 0);
        let (mut uuid, mut chunk_count, mut chunk_id) = (&[][..], 0, 0);
        for field in Fields(payload.metadata) {
            let field = field?;
            match field.number {
                outer::PRODUCER_NAME => producer_name = Some(field.bytes()?),
                outer::SEQUENCE_ID => sequence_id = Some(field.varint()?),
                outer::PUBLISH_TIME => published_ms = Some(time_ms(field.varint()?)),
                outer::REPLICATED_FROM => incoming.is_replicated |= !field.bytes()?.is_empty(),
                outer::REPLICATE_TO => {
                    incoming.is_replicated |= !matches!(field.bytes()?, b"__local__" | b"standalone")
                }
                outer::COMPRESSION => incoming.compression = compression(field.varint()? as i32)?,
                outer::UNCOMPRESSED_SIZE => incoming.claimed_bytes = field.varint()? as u32 as usize,
                outer::MESSAGE_COUNT => incoming.batch_count = Some(batch_count(field.varint()? as i32)?),
                outer::ENCRYPTION_KEYS => incoming.is_encrypted = field.bytes().map(|_| true)?,
                outer::SCHEMA_VERSION => _ = field.bytes()?,
                outer::DELIVER_AT_TIME => incoming.deliver_at_ms = Some(field.varint()? as i64).filter(|&ms| ms > 0),
                outer::MARKER_TYPE => incoming.is_marker = true,
                outer::TRANSACTION_LOW | outer::TRANSACTION_HIGH => incoming.is_transactional = true,
                // Clients write -1 for none.
                outer::HIGHEST_SEQUENCE_ID => highest_sequence_id = (field.varint()? as i64).max(0) as u64,
                outer::UUID => uuid = field.bytes()?,
                outer::CHUNK_COUNT => chunk_count = field.varint()? as i32,
                outer::CHUNK_ID => chunk_id = field.varint()? as i32,
                _ => {}
            }
        }
        incoming.producer_name = producer_name.ok_or(MessageError::Missing("producer's name"))?;
        incoming.last_sequence_id = sequence_id.ok_or(MessageError::Missing("sequence id"))?.max(highest_sequence_id);
        incoming.published_ms = published_ms.ok_or(MessageError::Missing("publish time"))?;
        incoming.chunk = (chunk_count > 1).then(|| Chunk { uuid, is_last: chunk_id == chunk_count - 1 });
        Ok(incoming)
    }

    /// How many offsets it takes.
    pub fn message_count(&self) -> u32 {
        self.batch_count.filter(|_| !self.is_chunk()).unwrap_or(1)
    }

    pub fn is_chunk(&self) -> bool {
        self.chunk.is_some()
    }

    /// Its body cannot be read here, and is stored as it came.
    pub fn is_opaque(&self) -> bool {
        self.is_encrypted || self.is_chunk()
    }

    /// Whether storing it decompresses its body.
    pub fn needs_decompression(&self) -> bool {
        self.compression != Compression::None && !self.is_opaque()
    }

    /// The size of the body that is stored. For a compressed one this is a claim, which storing holds it to.
    pub fn uncompressed_bytes(&self) -> usize {
        if self.needs_decompression() { self.claimed_bytes } else { self.payload.body.len() }
    }
}

/// Bounds the lists that are made of a message's metadata, in a batch or not.
pub(super) fn check_elements(metadata: &[u8]) -> Result<(), DecodeError> {
    if metadata.len() > MAX_COMMAND_ELEMENTS && SHAPE.count_elements(metadata)? > MAX_COMMAND_ELEMENTS {
        return Err(DecodeError::TooMany { what: "properties and other fields", limit: MAX_COMMAND_ELEMENTS });
    }
    Ok(())
}

/// Pulsar's times are unsigned and Kafka's are not.
pub(super) fn time_ms(written: u64) -> i64 {
    i64::try_from(written).unwrap_or(i64::MAX)
}

fn compression(number: i32) -> Result<Compression, MessageError> {
    Compression::try_from(number).map_err(|_| MessageError::UnknownCompression(number))
}

fn batch_count(count: i32) -> Result<u32, MessageError> {
    u32::try_from(count).ok().filter(|count| (1..=MAX_BATCH_MESSAGES).contains(count)).ok_or(MessageError::Count(count))
}
