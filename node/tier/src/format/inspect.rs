//! Lists what an object holds. Of a key it shows only the id that it has in the ring.

use std::ops::Range;

use bytes::Bytes;
use firn_format::{Format, FormatError, Reader};
use firn_log::{Line, Listing, Value};
use firn_records::{PartitionId, TopicId};

use super::link::Identity;
use super::{Chunk, Garbage, Head, Index, Link, Manifest, Name, State, head, require, segment, state};
use crate::keys::WrappedKey;
use crate::metadata::Metadata;
use crate::{Keys, Owner, TierError};

/// No batch is larger, so a chunk that claims to be is damaged.
const MAX_CHUNK_BYTES: u32 = 512 << 20;

fn identity_of(format: &Format, bytes: &Bytes) -> Result<(PartitionId, Name, Reader), FormatError> {
    let reader = format.read(bytes)?;
    let (topic, index, name): Identity = reader.get(segment::IDENTITY)?;
    Ok((PartitionId { topic: TopicId(topic), index }, name, reader))
}

fn named(line: Line, name: Name) -> Line {
    line.number("height", name.height).number("base_offset", name.base_offset.0).text("attempt", name.attempt)
}

fn with_key(line: Line, key: Option<&WrappedKey>) -> Line {
    line.with("key_id", key.map_or(Value::Null, |key| Value::Text(key.id.clone())))
}

fn linked(line: Line, link: &Link) -> Line {
    let line = line.number("height", link.height).text("attempt", link.attempt).summary(&link.summary);
    let line = line.number("segments", link.segment_count).number("data_bytes", link.data_bytes);
    line.number("index_bytes", link.index_bytes).number("manifest_bytes", link.manifest_bytes)
}

fn list_garbage(kind: &'static str, garbage: &[Garbage], listing: &mut Listing<'_>) {
    garbage.iter().for_each(|it| listing.add(named(Line::new(kind), it.name).flag("has_uploads", it.has_uploads)));
}

fn partition_of_head(bytes: &Bytes) -> Result<PartitionId, FormatError> {
    let (topic, index) = head::HEAD.read(bytes)?.get(head::IDENTITY)?;
    Ok(PartitionId { topic: TopicId(topic), index })
}

pub fn inspect_head(bytes: &Bytes, listing: &mut Listing<'_>) -> Result<(), FormatError> {
    let partition = partition_of_head(bytes)?;
    let head = Head::decode(bytes, partition)?;
    let line = Line::new("head").partition(partition).number("sequence", head.sequence).id("node", head.node);
    let line = line.text("attempt", head.attempt).number("start_offset", head.log_start.0);
    let line = line.number("end_offset", head.end_offset().0).number("next_number", head.next_number.0);
    listing.add(line.with("encrypted_from", head.encrypted_from.map_or(Value::Null, |it| Value::Number(it.0.into()))));
    for (epoch, offset) in head.epochs {
        listing.add(Line::new("epoch").number("epoch", epoch).number("start_offset", offset));
    }
    head.links.iter().for_each(|link| listing.add(linked(Line::new("link"), link)));
    list_garbage("garbage", &head.garbage, listing);
    Ok(())
}

pub fn inspect_page(bytes: &Bytes, listing: &mut Listing<'_>) -> Result<(), FormatError> {
    let (partition, name, reader) = identity_of(&head::PAGE, bytes)?;
    listing.add(named(Line::new("page").partition(partition), name));
    let links: Vec<Link> = reader.get(head::LINKS)?;
    links.iter().for_each(|link| listing.add(linked(Line::new("link"), link)));
    require(&head::PAGE, Link::are_consecutive(&links), "its segments are out of order")
}

pub fn inspect_state(bytes: &Bytes, listing: &mut Listing<'_>) -> Result<(), FormatError> {
    let head = Bytes::from(state::FORMAT.read(bytes)?.get::<Vec<u8>>(state::HEAD)?);
    let State { version, intent, unswept, .. } = State::decode(bytes, partition_of_head(&head)?)?;
    let line = Line::new("remote_state").with("version", version.map_or(Value::Null, |it| Value::Text(it.0)));
    listing.add(line.flag("is_swept", unswept.is_some()));
    intent.inspect(|intent| list_garbage("intent", &intent.objects, listing));
    inspect_head(&head, listing)
}

pub fn inspect_owner(bytes: &Bytes, listing: &mut Listing<'_>) -> Result<(), FormatError> {
    let Owner { claim, cluster_id, description, written_ms } = Owner::decode(bytes)?;
    let line = Line::new("owner").id("cluster_id", cluster_id).id("node", claim.node).number("epoch", claim.epoch.0);
    listing.add(line.text("description", description).number("written_ms", written_ms));
    Ok(())
}

/// Returns its body. The name that it has under `metadata/` is a part of its key.
pub fn inspect_metadata(
    bytes: &Bytes,
    name: &str,
    keys: Option<&Keys>,
    listing: &mut Listing<'_>,
) -> Result<Option<Bytes>, TierError> {
    let metadata = Metadata::decode(bytes).map_err(|error| TierError::Damaged(error.to_string()))?;
    let line = Line::new("metadata").id("node", metadata.writer.node).number("epoch", metadata.writer.epoch.0);
    listing.add(with_key(line, metadata.key.as_ref()));
    metadata.into_body(keys, name)
}

/// Encrypted producer state is left out if there is no ring.
pub fn inspect_manifest(bytes: &Bytes, keys: Option<&Keys>, listing: &mut Listing<'_>) -> Result<(), TierError> {
    let decoded = identity_of(&segment::MANIFEST, bytes)
        .and_then(|(partition, name, _)| Ok((partition, Manifest::decode(bytes, partition, name)?)));
    let (partition, manifest) = decoded.map_err(|error| TierError::Damaged(error.to_string()))?;
    let line = linked(Line::new("manifest").partition(partition), &manifest.link).id("node", manifest.claim.node);
    let line = line.number("epoch", manifest.claim.epoch.0).number("written_ms", manifest.written_ms);
    listing.add(with_key(line, manifest.key.as_ref()).flag("has_index", manifest.index.is_some()));
    if manifest.key.is_none() || keys.is_some() {
        listing.producers(manifest.producers(partition, ".", keys)?);
    }
    Ok(())
}

fn decode_index(bytes: &Bytes) -> Result<(PartitionId, Index), FormatError> {
    let (partition, name, reader) = identity_of(&segment::INDEX, bytes)?;
    let (key, tag) = (reader.find(segment::KEY)?, reader.find(segment::KEY_TAG)?);
    let chunks: Vec<Chunk> = reader.get(segment::CHUNKS)?;
    let is_sound = |it: &Chunk| !it.offsets().is_empty() && it.plain_bytes.max(it.stored_bytes) <= MAX_CHUNK_BYTES;
    require(&segment::INDEX, chunks.iter().all(is_sound), "a chunk is empty or too large")?;
    Ok((partition, Index { name, chunks, key, tag }))
}

fn chunk_line(chunk: &Chunk) -> Line {
    let line = Line::new("chunk").number("position", chunk.position).offsets(chunk.offsets());
    let line = line.number("frames", chunk.frame_count).number("stored_bytes", chunk.stored_bytes);
    let line = line.number("plain_bytes", chunk.plain_bytes).flag("is_compressed", chunk.codec != 0);
    line.number("max_timestamp_ms", chunk.max_timestamp_ms)
}

pub fn inspect_remote_index(bytes: &Bytes, listing: &mut Listing<'_>) -> Result<(), FormatError> {
    let (partition, index) = decode_index(bytes)?;
    listing.add(with_key(named(Line::new("remote_index").partition(partition), index.name), index.key.as_ref()));
    index.chunks.iter().for_each(|chunk| listing.add(chunk_line(chunk)));
    Ok(())
}

/// A `.log` object, and the two beside it.
pub trait SegmentObjects {
    fn size_bytes(&self) -> u64;

    fn read(&self, range: Range<u64>) -> impl Future<Output = Result<Bytes, TierError>>;

    /// The whole object of the same name with another ending, if there is one.
    fn beside(&self, ending: &str) -> impl Future<Output = Result<Option<Bytes>, TierError>>;
}

async fn find_index(objects: &impl SegmentObjects) -> Result<(PartitionId, Index), TierError> {
    if let Some(index) = objects.beside("index").await?.and_then(|bytes| decode_index(&bytes).ok()) {
        return Ok(index);
    }
    let copy = |bytes: Bytes| {
        let (partition, name, _) = identity_of(&segment::MANIFEST, &bytes).ok()?;
        decode_index(&Manifest::decode(&bytes, partition, name).ok()?.index?).ok()
    };
    let lacks = "its chunks cannot be found: put its .index or .manifest, undamaged, beside it";
    objects.beside("manifest").await?.and_then(copy).ok_or(TierError::Unavailable(lacks.into()))
}

pub async fn inspect_remote_segment(
    objects: &impl SegmentObjects,
    keys: Option<&Keys>,
    listing: &mut Listing<'_>,
) -> Result<(), TierError> {
    let (partition, index) = find_index(objects).await?;
    let header = segment::data_header(partition, index.name);
    let (header_bytes, size_bytes) = (header.len() as u64, objects.size_bytes());
    let line = named(Line::new("remote_segment").partition(partition), index.name).number("size_bytes", size_bytes);
    listing.add(with_key(line, index.key.as_ref()));
    if size_bytes < header_bytes || objects.read(0..header_bytes).await? != header {
        listing.add(Line::damage("its header is damaged, or is another segment's").number("position", 0));
    }
    let key = index.data_key(partition, keys).map_err(TierError::Unavailable)?;
    if index.tag.is_some() && key.as_ref().is_some_and(|key| !index.is_authentic(key)) {
        listing.add(Line::damage("its index has been altered"));
    }
    for chunk in &index.chunks {
        listing.add(chunk_line(chunk));
        let opened = match chunk.positions() {
            positions if positions.end > size_bytes || positions.is_empty() => Err("the object ends too soon".into()),
            positions => chunk.open(objects.read(positions).await?, key.as_ref()),
        };
        match opened {
            Ok(verified) => verified.frames.iter().for_each(|frame| listing.frame(Line::new("frame"), frame)),
            Err(reason) => {
                listing.add(Line::damage(reason).number("position", chunk.position).offsets(chunk.offsets()))
            }
        }
    }
    if let Some(end) = index.chunks.last().map(|last| last.positions().end).filter(|end| *end < size_bytes) {
        listing.add(Line::damage("the object goes on after its last chunk").number("position", end));
    }
    Ok(())
}
