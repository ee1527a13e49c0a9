//! A segment's three objects: `.log` is a header and chunks, `.index` finds a chunk, `.manifest` describes both.

use bytes::Bytes;
use firn_format::{Format, FormatError, Tag};
use firn_log::{SegmentNumber, Summary};
use firn_records::{Epoch, Offset, PartitionId};

use super::link::Identity;
use super::{Chunk, Link, Name, require};
use crate::keys::{DataKey, Keys, Purpose, WrappedKey};
use crate::{Claim, TierError};

pub(super) const IDENTITY: Tag = Tag(1);
pub(super) const CHUNKS: Tag = Tag(2);
const SUMMARY: Tag = Tag(3);
const OBJECTS: Tag = Tag(4);
const WRITER: Tag = Tag(5);
const PRODUCERS: Tag = Tag(6);
pub(super) const KEY: Tag = Tag(7);
const ENCRYPTED_PRODUCERS: Tag = Tag(8);
pub(super) const KEY_TAG: Tag = Tag(9);
const INDEX_COPY: Tag = Tag(10);
const DATA: Format = Format { name: "remote segment", magic: *b"FIRNRLOG", version: 1, tags: &[IDENTITY] };
pub(super) const INDEX: Format =
    Format { name: "remote index", magic: *b"FIRNRIDX", version: 1, tags: &[IDENTITY, CHUNKS, KEY, KEY_TAG] };
pub(super) const MANIFEST: Format = Format {
    name: "manifest",
    magic: *b"FIRNMANI",
    version: 1,
    tags: &[IDENTITY, SUMMARY, OBJECTS, WRITER, PRODUCERS, KEY, ENCRYPTED_PRODUCERS, INDEX_COPY],
};

/// A segment's size leaves out padding, of which no chunk has this much.
const MAX_PADDING_BYTES: u64 = 1 << 20;

/// What a `.log` object starts with.
pub(crate) fn data_header(partition: PartitionId, name: Name) -> Bytes {
    DATA.writer().required(IDENTITY, &name.identity(partition)).finish()
}

/// A segment's chunks, in order.
#[derive(Debug)]
pub(crate) struct Index {
    pub name: Name,
    pub chunks: Vec<Chunk>,
    /// `None` unless the segment is encrypted.
    pub key: Option<WrappedKey>,
    /// Authenticates the list of chunks, as a search by time goes by entries whose chunks it never opens.
    pub tag: Option<Vec<u8>>,
}

impl Index {
    /// A data key must serve for one index only.
    pub fn new(name: Name, chunks: Vec<Chunk>, key: Option<(&DataKey, &WrappedKey)>) -> Self {
        let mut index = Self { name, chunks, key: key.map(|(_, wrapped)| wrapped.clone()), tag: None };
        if let Some((key, _)) = key {
            let facts = index.facts();
            key.encrypt(Purpose::Index, 0, &facts, index.tag.insert(Vec::new()));
        }
        index
    }

    fn facts(&self) -> Vec<u8> {
        self.chunks.iter().flat_map(Chunk::facts).collect()
    }

    pub fn is_authentic(&self, key: &DataKey) -> bool {
        self.tag.clone().is_some_and(|mut tag| key.decrypt(Purpose::Index, 0, &self.facts(), &mut tag).is_some())
    }

    pub fn encode(&self, partition: PartitionId) -> Bytes {
        let writer = INDEX.writer().required(IDENTITY, &self.name.identity(partition)).required(CHUNKS, &self.chunks);
        let Some(key) = &self.key else { return writer.finish() };
        let writer = writer.required(KEY, key);
        match &self.tag {
            Some(tag) => writer.required(KEY_TAG, tag).finish(),
            None => writer.finish(),
        }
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
        // A reader allocates a chunk's plain size before it decompresses.
        let fits = |chunk: &Chunk| u64::from(chunk.plain_bytes) <= link.summary.size_bytes + MAX_PADDING_BYTES;
        require(&INDEX, chunks.iter().all(fits), "a chunk is larger than the segment")?;
        Ok(Self { name, chunks, key: reader.find(KEY)?, tag: reader.find(KEY_TAG)? })
    }

    /// The link to a segment of which only the index tells. Its number is 0, and it was all appended at `written_ms`.
    pub fn guess_link(bytes: &Bytes, name: Name, written_ms: i64) -> Option<Link> {
        let chunks: Vec<Chunk> = INDEX.read(bytes).ok()?.get(CHUNKS).ok()?;
        let summary = Summary {
            number: SegmentNumber(0),
            base_offset: name.base_offset,
            end_offset: chunks.last()?.end_offset,
            size_bytes: chunks.iter().map(|chunk| u64::from(chunk.plain_bytes)).sum(),
            max_timestamp_ms: chunks.iter().map(|chunk| chunk.max_timestamp_ms).max()?,
            first_append_ms: written_ms,
            last_append_ms: written_ms,
        };
        let (data_bytes, index_bytes) = (chunks.last()?.positions().end, bytes.len() as u32);
        Some(Link { data_bytes, index_bytes, ..Link::segment(name.attempt, summary) })
    }

    /// The key that opens the chunks, if they need one. The error is for a person.
    pub fn data_key(&self, partition: PartitionId, keys: Option<&Keys>) -> Result<Option<DataKey>, String> {
        self.key.as_ref().map(|wrapped| DataKey::recover(keys, wrapped, self.name.key_owner(partition))).transpose()
    }

    /// The chunks from the one that holds `offset`.
    pub fn from(&self, offset: Offset) -> &[Chunk] {
        &self.chunks[self.chunks.partition_point(|chunk| chunk.end_offset <= offset)..]
    }
}

/// All that is needed to put a segment back into a head, and to resume its producers. Reads never wait for it.
#[derive(Debug)]
pub(crate) struct Manifest {
    pub link: Link,
    /// The epoch is the one in which these offsets were first offloaded.
    pub claim: Claim,
    pub written_ms: i64,
    /// The `.index` object once more: without it, no compressed or encrypted chunk can be found or opened.
    pub index: Option<Bytes>,
    /// Of the producer state.
    pub key: Option<WrappedKey>,
    stored_producers: Vec<u8>,
}

impl Manifest {
    /// A data key must serve for one manifest only.
    pub fn new(
        link: Link,
        (claim, written_ms): (Claim, i64),
        index: Option<Bytes>,
        mut producers: Vec<u8>,
        key: Option<(&DataKey, &WrappedKey)>,
    ) -> Self {
        if let Some((key, _)) = key {
            key.encrypt(Purpose::Producers, 0, &[], &mut producers);
        }
        let key = key.map(|(_, wrapped)| wrapped.clone());
        Self { link, claim, written_ms, index, key, stored_producers: producers }
    }

    pub fn encode(&self, partition: PartitionId) -> Bytes {
        let writer = MANIFEST
            .writer()
            .required(IDENTITY, &self.link.name().identity(partition))
            .required(SUMMARY, &self.link.summary)
            .required(OBJECTS, &(self.link.data_bytes, self.link.index_bytes))
            .required(WRITER, &(self.claim.node, self.claim.epoch.0, self.written_ms));
        let writer = match &self.key {
            Some(key) => writer.required(KEY, key).required(ENCRYPTED_PRODUCERS, &self.stored_producers),
            None => writer.required(PRODUCERS, &self.stored_producers),
        };
        match &self.index {
            Some(index) => writer.optional(INDEX_COPY, &index.to_vec()).finish(),
            None => writer.finish(),
        }
    }

    /// `bytes` is the whole object. The link is then the one that a head has for the segment.
    pub fn decode(bytes: &Bytes, partition: PartitionId, name: Name) -> Result<Self, FormatError> {
        let reader = MANIFEST.read(bytes)?;
        let (data_bytes, index_bytes) = reader.get(OBJECTS)?;
        let link = Link::segment(name.attempt, reader.get(SUMMARY)?);
        let link = Link { data_bytes, index_bytes, manifest_bytes: bytes.len() as u32, ..link };
        let is_named = reader.get::<Identity>(IDENTITY)? == name.identity(partition) && link.name() == name;
        require(&MANIFEST, is_named, "it is another segment's")?;
        require(&MANIFEST, !link.offsets().is_empty(), "its segment has no offsets")?;
        let (node, epoch, written_ms) = reader.get(WRITER)?;
        let (key, index) = (reader.find(KEY)?, reader.find::<Vec<u8>>(INDEX_COPY)?.map(Bytes::from));
        let stored_producers = reader.get(if key.is_some() { ENCRYPTED_PRODUCERS } else { PRODUCERS })?;
        Ok(Self { link, claim: Claim { node, epoch: Epoch(epoch) }, written_ms, index, key, stored_producers })
    }

    /// The producer state at the segment's end. It is empty in a manifest that was rebuilt without it. `Unavailable`
    /// if the ring lacks the key.
    pub fn producers(&self, partition: PartitionId, folder: &str, keys: Option<&Keys>) -> Result<Vec<u8>, TierError> {
        let (name, stored) = (self.link.name(), self.stored_producers.clone());
        let Some(wrapped) = &self.key else { return Ok(stored) };
        let object = name.manifest_key(folder);
        let key = DataKey::recover(keys, wrapped, name.key_owner(partition));
        let key = key.map_err(|reason| TierError::locked(&object, reason))?;
        key.decrypt_whole(Purpose::Producers, stored).ok_or_else(|| TierError::damaged(&object, "decryption fails"))
    }
}
