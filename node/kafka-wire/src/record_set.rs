//! The records of one partition in a Fetch response.

use bytes::Bytes;
use firn_records::Batch;

use crate::DecodeError;
use crate::field::Field;
use crate::reader::Reader;
use crate::writer::Writer;

/// Record batches, end to end. Null decodes as empty and is never written, since some clients fail on it.
#[derive(Clone, Debug)]
pub enum RecordSet {
    /// What decoding yields. [`Batch::split`] takes it apart.
    Encoded(Bytes),
    /// Encoded with their placed offsets and epochs, and without copying the large ones.
    Batches(Vec<Batch>),
}

impl RecordSet {
    pub fn size_bytes(&self) -> usize {
        match self {
            RecordSet::Encoded(bytes) => bytes.len(),
            RecordSet::Batches(batches) => batches.iter().map(Batch::size_bytes).sum(),
        }
    }

    /// The wire form in one piece. Copies only `Batches`.
    pub fn to_bytes(&self) -> Bytes {
        match self {
            RecordSet::Encoded(bytes) => bytes.clone(),
            RecordSet::Batches(batches) => {
                let mut bytes = Vec::with_capacity(self.size_bytes());
                for batch in batches {
                    bytes.extend_from_slice(&batch.prefix());
                    bytes.extend_from_slice(batch.body());
                }
                bytes.into()
            }
        }
    }
}

impl Default for RecordSet {
    fn default() -> RecordSet {
        RecordSet::Encoded(Bytes::new())
    }
}

impl PartialEq for RecordSet {
    fn eq(&self, other: &RecordSet) -> bool {
        self.to_bytes() == other.to_bytes()
    }
}

impl From<Vec<Batch>> for RecordSet {
    fn from(batches: Vec<Batch>) -> RecordSet {
        RecordSet::Batches(batches)
    }
}

impl Field for RecordSet {
    fn decode(reader: &mut Reader<'_>) -> Result<RecordSet, DecodeError> {
        Ok(RecordSet::Encoded(Option::<Bytes>::decode(reader)?.unwrap_or_default()))
    }

    fn encode(&self, writer: &mut Writer) {
        match self {
            RecordSet::Encoded(bytes) => bytes.encode(writer),
            RecordSet::Batches(batches) => encode_batches(batches, writer),
        }
    }
}

fn encode_batches(batches: &[Batch], writer: &mut Writer) {
    /// Room for the fields that end a response, so that they do not double a buffer full of small batches.
    const TRAILER_BYTES: usize = 16;

    let (mut size_bytes, mut shared_bytes, mut shared_count) = (0, 0, 0);
    for batch in batches {
        size_bytes += batch.size_bytes();
        if Writer::shares(batch.body().len()) {
            shared_bytes += batch.body().len();
            shared_count += 1;
        }
    }
    writer.length(Some(size_bytes));
    writer.reserve(size_bytes - shared_bytes + TRAILER_BYTES, shared_count);
    for batch in batches {
        writer.copy(&batch.prefix());
        if Writer::shares(batch.body().len()) {
            writer.share(batch.body_bytes());
        } else {
            writer.copy(batch.body());
        }
    }
}
