//! Makes batches as a producer does.

use bytes::Bytes;

use crate::header::{self, HEADER_BYTES};
use crate::{Annex, Batch, Codec, varint};

/// Makes one batch, with base offset 0.
#[derive(Clone, Debug)]
pub struct BatchBuilder {
    codec: Codec,
    /// The header, which `finish` completes, then the uncompressed records.
    bytes: Vec<u8>,
    record_count: u32,
    base_timestamp_ms: i64,
    max_timestamp_ms: i64,
}

impl BatchBuilder {
    pub fn new(codec: Codec) -> BatchBuilder {
        BatchBuilder::with_capacity(codec, 1024)
    }

    /// A builder that does not reallocate until [`size_bytes`](BatchBuilder::size_bytes) passes `capacity_bytes`.
    pub fn with_capacity(codec: Codec, capacity_bytes: usize) -> BatchBuilder {
        let mut bytes = Vec::with_capacity(capacity_bytes.max(HEADER_BYTES));
        bytes.resize(HEADER_BYTES, 0);
        let none = header::NO_TIMESTAMP;
        let mut builder =
            BatchBuilder { codec, bytes, record_count: 0, base_timestamp_ms: none, max_timestamp_ms: none };
        builder.producer(-1, -1, -1);
        builder
    }

    /// Marks the batch as an idempotent producer's. May be called at any time before `finish`.
    pub fn producer(&mut self, id: i64, epoch: i16, first_sequence: i32) -> &mut BatchBuilder {
        header::set(&mut self.bytes, header::PRODUCER_ID, id.to_be_bytes());
        header::set(&mut self.bytes, header::PRODUCER_EPOCH, epoch.to_be_bytes());
        header::set(&mut self.bytes, header::FIRST_SEQUENCE, first_sequence.to_be_bytes());
        self
    }

    /// Adds a record at the next offset.
    pub fn push(
        &mut self,
        timestamp_ms: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[(&str, Option<&[u8]>)],
    ) -> &mut BatchBuilder {
        if self.record_count == 0 {
            self.base_timestamp_ms = timestamp_ms;
        }
        self.max_timestamp_ms = self.max_timestamp_ms.max(timestamp_ms);
        let timestamp_delta_ms = timestamp_ms.wrapping_sub(self.base_timestamp_ms);
        let offset_delta = i64::from(self.record_count);
        self.record_count += 1;

        let header_bytes = |(key, value): &(&str, _)| nullable_bytes(Some(key.as_bytes())) + nullable_bytes(*value);
        let length = size_of::<u8>()
            + varint::size_bytes(timestamp_delta_ms)
            + varint::size_bytes(offset_delta)
            + nullable_bytes(key)
            + nullable_bytes(value)
            + varint::size_bytes(headers.len() as i64)
            + headers.iter().map(header_bytes).sum::<usize>();

        let output = &mut self.bytes;
        output.reserve(varint::size_bytes(length as i64) + length);
        varint::put(output, length as i64);
        output.push(0); // A record has no attributes in use.
        varint::put(output, timestamp_delta_ms);
        varint::put(output, offset_delta);
        put_nullable(output, key);
        put_nullable(output, value);
        varint::put(output, headers.len() as i64);
        for (key, value) in headers {
            put_nullable(output, Some(key.as_bytes()));
            put_nullable(output, *value);
        }
        self
    }

    /// The size of the batch so far, before compression.
    pub fn size_bytes(&self) -> usize {
        self.bytes.len()
    }

    pub fn record_count(&self) -> u32 {
        self.record_count
    }

    /// Compresses the records and completes the header. No broker accepts a batch without records.
    ///
    /// # Panics
    ///
    /// If the batch outgrows the format's limit of 2 GiB.
    pub fn finish(self) -> Bytes {
        let offset_count = self.record_count;
        self.complete(offset_count).into()
    }

    /// As [`Self::finish`], for a batch that is one entry of `offset_count` messages. That is at least one and at least
    /// the count of its records, and below 2^31.
    pub fn finish_with(self, annex: &Annex<'_>, offset_count: u32) -> Batch {
        assert!((self.record_count.max(1)..=i32::MAX as u32).contains(&offset_count));
        let mut bytes = self.complete(offset_count);
        let size_bytes = bytes.len();
        bytes.reserve_exact(Annex::MAX_FIXED_BYTES + annex.metadata.len());
        annex.write(&mut bytes);
        // The tail cache keeps the allocation, and is charged for the length.
        if bytes.capacity() - bytes.len() > bytes.len() / 8 + Annex::MAX_FIXED_BYTES {
            bytes = bytes.as_slice().to_vec();
        }
        let annex_bytes = bytes.len() - size_bytes;
        Batch::annexed(bytes.into(), annex_bytes)
    }

    fn complete(self, offset_count: u32) -> Vec<u8> {
        let mut bytes = self.bytes;
        if self.codec != Codec::None {
            let mut compressed = Vec::with_capacity(HEADER_BYTES + bytes.len() / 2);
            compressed.extend_from_slice(&bytes[..HEADER_BYTES]);
            self.codec.compress(&bytes[HEADER_BYTES..], None, &mut compressed).expect("compressing in memory succeeds");
            bytes = compressed;
        }
        let count = self.record_count as i32;
        header::set(&mut bytes, header::EPOCH, (-1i32).to_be_bytes());
        header::set(&mut bytes, header::MAGIC, header::CURRENT_MAGIC.to_be_bytes());
        header::set(&mut bytes, header::ATTRIBUTES, (self.codec as u16).to_be_bytes());
        header::set(&mut bytes, header::LAST_OFFSET_DELTA, (offset_count as i32 - 1).to_be_bytes());
        header::set(&mut bytes, header::BASE_TIMESTAMP, self.base_timestamp_ms.to_be_bytes());
        header::set(&mut bytes, header::MAX_TIMESTAMP, self.max_timestamp_ms.to_be_bytes());
        header::set(&mut bytes, header::RECORD_COUNT, count.to_be_bytes());
        header::seal(&mut bytes);
        bytes
    }
}

#[inline]
fn nullable_bytes(field: Option<&[u8]>) -> usize {
    field.map_or(1, |field| varint::size_bytes(field.len() as i64) + field.len())
}

#[inline]
fn put_nullable(output: &mut Vec<u8>, field: Option<&[u8]>) {
    varint::put(output, field.map_or(-1, |field| field.len() as i64));
    output.extend_from_slice(field.unwrap_or_default());
}
