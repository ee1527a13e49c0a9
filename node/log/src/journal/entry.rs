//! What a journal says. Entries name partitions and tables, never shards, so any core count can replay them.
//!
//! Each is `length of the rest u32 | kind u8 | fields`, little-endian, and may span commits and files.

use bytes::{Buf, BufMut, Bytes};
use firn_format::{Decode, Encode};
use firn_records::{Offset, PartitionId, TopicId};

use crate::compaction::Cleaning;
use crate::frame::Frame;
use crate::keyed::Table;
use crate::segment::{SegmentId, Summary};

pub(super) const LENGTH_BYTES: usize = 4;

const STATE: u8 = 1;
const APPEND: u8 = 2;
const ROLL: u8 = 3;
const SEAL: u8 = 4;
const TRIM: u8 = 5;
const PUT: u8 = 6;
const DELETE: u8 = 7;
const CHECKPOINT: u8 = 8;
const DROP: u8 = 9;
const REPLACE: u8 = 10;
const CLEANED: u8 = 11;

#[derive(Debug)]
pub(crate) enum Entry {
    /// All of a partition but its unsynced frames. It overrides every earlier entry but those frames.
    State { partition: PartitionId, state: Bytes },
    /// The frame that comes after the offset `follows`. A checkpoint may repeat it.
    Append { partition: PartitionId, follows: Offset, frame: Frame },
    /// The active segment takes no more frames.
    Roll { partition: PartitionId },
    /// The oldest open segment and its index are durable.
    Seal { partition: PartitionId, summary: Summary },
    /// The log starts at `start`, and the local segments that end by `local` are about to be removed.
    Trim { partition: PartitionId, start: Offset, local: Offset },
    /// The partition is gone, and its files are about to be removed.
    Drop { partition: PartitionId },
    /// This segment is durable, and takes the place of the sealed ones with its offsets, which are about to be removed.
    Replace { partition: PartitionId, segment: SegmentId },
    /// A pass of compaction has reached its end.
    Cleaned { partition: PartitionId, cleaning: Cleaning },
    /// A keyed record, or its removal.
    Keyed { table: Table, key: Bytes, value: Option<Bytes> },
    /// The files before this generation are no longer needed. Nor, if they are damaged, are the commits before
    /// `position` in the whole row of files, where the checkpoint began.
    Checkpoint { generation: u64, position: Option<u64> },
}

impl Entry {
    /// Hands the entry's bytes to `put`, piece by piece.
    pub(super) fn write(&self, mut put: impl FnMut(&[u8])) {
        let mut head = |kind: u8, partition: Option<&PartitionId>, numbers: &[u64], rest_bytes: usize| {
            let mut bytes = [0; 48];
            let mut room = &mut bytes[LENGTH_BYTES..];
            room.put_u8(kind);
            if let Some(partition) = partition {
                room.put_slice(&partition.topic.0);
                room.put_u32_le(partition.index);
            }
            numbers.iter().for_each(|&number| room.put_u64_le(number));
            let end = 48 - room.len();
            let length = u32::try_from(end - LENGTH_BYTES + rest_bytes).expect("an entry is below 4 GiB");
            bytes[..LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
            put(&bytes[..end]);
        };
        match self {
            Entry::State { partition, state } => {
                head(STATE, Some(partition), &[], state.len());
                put(state);
            }
            Entry::Append { partition, follows, frame } => {
                head(APPEND, Some(partition), &[follows.0], frame.size_bytes());
                frame.write(put);
            }
            Entry::Roll { partition } => head(ROLL, Some(partition), &[], 0),
            Entry::Drop { partition } => head(DROP, Some(partition), &[], 0),
            Entry::Seal { partition, summary } => {
                let summary = encode(summary);
                head(SEAL, Some(partition), &[], summary.len());
                put(&summary);
            }
            Entry::Replace { partition, segment } => {
                let summary = encode(&segment.summary);
                head(REPLACE, Some(partition), &[segment.rewrites], summary.len());
                put(&summary);
            }
            Entry::Cleaned { partition, cleaning } => {
                let cleaning = encode(cleaning);
                head(CLEANED, Some(partition), &[], cleaning.len());
                put(&cleaning);
            }
            Entry::Trim { partition, start, local } => head(TRIM, Some(partition), &[start.0, local.0], 0),
            Entry::Keyed { table, key, value } => {
                let (kind, value) = value.as_deref().map_or((DELETE, &[][..]), |value| (PUT, value));
                head(kind, None, &[table.0, key.len() as u64], key.len() + value.len());
                put(key);
                put(value);
            }
            Entry::Checkpoint { generation, position } => {
                head(CHECKPOINT, None, &[&[*generation], position.as_slice()].concat(), 0);
            }
        }
    }

    /// Reads what follows an entry's length.
    pub(super) fn read(mut bytes: Bytes) -> Result<Self, String> {
        let kind = bytes.try_get_u8().unwrap_or_default();
        Self::read_fields(kind, bytes).ok_or_else(|| match kind {
            STATE..=CLEANED => format!("an entry of kind {kind} is not valid"),
            _ => format!("an entry has kind {kind}, which this firn does not know: use a newer release"),
        })
    }

    fn read_fields(kind: u8, mut bytes: Bytes) -> Option<Self> {
        let number = |bytes: &mut Bytes| bytes.try_get_u64_le().ok();
        let offset = |bytes: &mut Bytes| number(bytes).map(Offset);
        let partition = |bytes: &mut Bytes| {
            let topic = TopicId(bytes.try_get_u128().ok()?.to_be_bytes());
            Some(PartitionId { topic, index: bytes.try_get_u32_le().ok()? })
        };
        let rest = &mut bytes;
        Some(match kind {
            STATE => Entry::State { partition: partition(rest)?, state: bytes },
            APPEND => {
                Entry::Append { partition: partition(rest)?, follows: offset(rest)?, frame: Frame::take(rest).ok()?? }
            }
            ROLL => Entry::Roll { partition: partition(rest)? },
            DROP => Entry::Drop { partition: partition(rest)? },
            SEAL => Entry::Seal { partition: partition(rest)?, summary: Summary::decode(rest)? },
            REPLACE => {
                let (partition, rewrites) = (partition(rest)?, number(rest)?);
                Entry::Replace { partition, segment: SegmentId { summary: Summary::decode(rest)?, rewrites } }
            }
            CLEANED => Entry::Cleaned { partition: partition(rest)?, cleaning: Cleaning::decode(rest)? },
            TRIM => Entry::Trim { partition: partition(rest)?, start: offset(rest)?, local: offset(rest)? },
            PUT | DELETE => {
                let (table, key_bytes) = (Table(number(rest)?), usize::try_from(number(rest)?).ok()?);
                // Copied, as these outlive the piece of the journal that they were read from.
                let (key, value) = rest.split_at_checked(key_bytes)?;
                let value = (kind == PUT).then(|| Bytes::copy_from_slice(value));
                Entry::Keyed { table, key: Bytes::copy_from_slice(key), value }
            }
            CHECKPOINT => Entry::Checkpoint { generation: number(rest)?, position: number(rest) },
            _ => return None,
        })
    }
}

fn encode(value: &impl Encode) -> rkyv::util::AlignedVec {
    rkyv::to_bytes::<rkyv::rancor::Error>(value).expect("it is a few plain numbers")
}
