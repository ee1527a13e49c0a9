//! A segment's three objects: `.log` is a header and chunks, `.index` finds a chunk, `.manifest` describes both.

use std::ops::Range;

use bytes::Bytes;
use firn_format::{Format, FormatError, Tag};
use firn_log::{Extent, StoredOffset, Verified};
use firn_records::{Offset, PartitionId};

use super::link::Identity;
use super::{Link, Name, require};
use crate::Claim;

const IDENTITY: Tag = Tag(1);
const CHUNKS: Tag = Tag(2);
const SUMMARY: Tag = Tag(3);
const OBJECTS: Tag = Tag(4);
const WRITER: Tag = Tag(5);
const PRODUCERS: Tag = Tag(6);
const DATA: Format = Format { name: "remote segment", magic: *b"FIRNRLOG", version: 1, tags: &[IDENTITY] };
const INDEX: Format = Format { name: "remote index", magic: *b"FIRNRIDX", version: 1, tags: &[IDENTITY, CHUNKS] };
const MANIFEST: Format = Format {
    name: "manifest",
    magic: *b"FIRNMANI",
    version: 1,
    tags: &[IDENTITY, SUMMARY, OBJECTS, WRITER, PRODUCERS],
};

/// The codec of a chunk that is not compressed, and the key of one that is not encrypted.
const PLAIN: u8 = 0;

/// What a `.log` object starts with.
pub(crate) fn data_header(partition: PartitionId, name: Name) -> Bytes {
    DATA.writer().required(IDENTITY, &name.identity(partition)).finish()
}

/// Whole frames, stored and checked alone.
#[derive(Clone, Copy, Debug, Eq, PartialEq, rkyv::Archive, rkyv::Deserialize, rkyv::Serialize)]
pub(crate) struct Chunk {
    #[rkyv(with = StoredOffset)]
    pub base_offset: Offset,
    #[rkyv(with = StoredOffset)]
    pub end_offset: Offset,
    pub max_timestamp_ms: i64,
    /// In the `.log` object.
    pub position: u64,
    pub stored_bytes: u32,
    /// Once decrypted and decompressed.
    pub plain_bytes: u32,
    pub frame_count: u32,
    /// CRC32C of the stored bytes.
    pub checksum: u32,
    pub codec: u8,
    pub key: u8,
}

impl Chunk {
    /// Checks every frame of a local extent, and describes it as the chunk at `position`. The error is for a person.
    pub fn seal(extent: &Extent, bytes: Bytes, position: u64) -> Result<Self, String> {
        let size_bytes = u32::try_from(bytes.len()).map_err(|_| "a batch is larger than 4 GiB")?;
        let checksum = firn_checksum::crc32c(&bytes);
        let Verified { frames, fault } = Verified::check(bytes, extent.offsets.clone());
        if let Some((place, error)) = fault {
            return Err(format!("{error}, at byte {}", extent.positions.start + place as u64));
        }
        Ok(Self {
            base_offset: extent.offsets.start,
            end_offset: extent.offsets.end,
            max_timestamp_ms: frames.iter().map(|frame| frame.batch.max_timestamp_ms()).max().unwrap_or(-1),
            position,
            stored_bytes: size_bytes,
            plain_bytes: size_bytes,
            frame_count: frames.len() as u32,
            checksum,
            codec: PLAIN,
            key: PLAIN,
        })
    }

    /// Checks the stored bytes, and returns their frames. The error is for a person.
    pub fn open(&self, stored: Bytes) -> Result<Verified, String> {
        let failed = |reason: &dyn std::fmt::Display| {
            format!("in the chunk of offsets {} to {}, {reason}", self.base_offset, self.end_offset.0 - 1)
        };
        if firn_checksum::crc32c(&stored) != self.checksum {
            return Err(failed(&"the checksum does not match"));
        }
        if (self.codec, self.key) != (PLAIN, PLAIN) {
            return Err(failed(&format_args!("codec {} and key {} need a newer firn", self.codec, self.key)));
        }
        let mut verified = Verified::check(stored, self.offsets());
        verified.frames.shrink_to_fit();
        verified.fault.map_or(Ok(verified), |(_, error)| Err(failed(&error)))
    }

    pub fn offsets(&self) -> Range<Offset> {
        self.base_offset..self.end_offset
    }

    pub fn positions(&self) -> Range<u64> {
        self.position..self.position.saturating_add(self.stored_bytes.into())
    }
}

/// A segment's chunks, in order.
#[derive(Debug)]
pub(crate) struct Index {
    pub name: Name,
    pub chunks: Vec<Chunk>,
}

impl Index {
    pub fn encode(&self, partition: PartitionId) -> Bytes {
        INDEX.writer().required(IDENTITY, &self.name.identity(partition)).required(CHUNKS, &self.chunks).finish()
    }

    pub fn decode(bytes: &Bytes, partition: PartitionId, link: &Link) -> Result<Self, FormatError> {
        let (reader, name) = (INDEX.read(bytes)?, link.name());
        require(&INDEX, reader.get::<Identity>(IDENTITY)? == name.identity(partition), "it is another segment's")?;
        let chunks: Vec<Chunk> = reader.get(CHUNKS)?;
        let ends = chunks.first().zip(chunks.last());
        let follows =
            |pair: &[Chunk]| (pair[0].end_offset, pair[0].positions().end) == (pair[1].base_offset, pair[1].position);
        let is_sound = chunks.windows(2).all(follows)
            && chunks.iter().all(|chunk| !chunk.offsets().is_empty())
            && ends.is_some_and(|(first, last)| {
                (first.base_offset..last.end_offset) == link.offsets() && last.positions().end == link.data_bytes
            });
        require(&INDEX, is_sound, "its chunks do not cover the segment")?;
        Ok(Self { name, chunks })
    }

    /// The chunks from the one that holds `offset`.
    pub fn from(&self, offset: Offset) -> &[Chunk] {
        &self.chunks[self.chunks.partition_point(|chunk| chunk.end_offset <= offset)..]
    }
}

/// All that is needed to put a segment back into a head, and to resume its producers. Reads never wait for it.
pub(crate) struct Manifest {
    pub link: Link,
    pub claim: Claim,
    pub written_ms: i64,
    pub producers: Vec<u8>,
}

impl Manifest {
    pub fn encode(&self, partition: PartitionId) -> Bytes {
        MANIFEST
            .writer()
            .required(IDENTITY, &self.link.name().identity(partition))
            .required(SUMMARY, &self.link.summary)
            .required(OBJECTS, &(self.link.data_bytes, self.link.index_bytes))
            .required(WRITER, &(self.claim.node, self.claim.epoch.0, self.written_ms))
            .required(PRODUCERS, &self.producers)
            .finish()
    }
}
