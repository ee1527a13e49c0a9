//! Finds a partition's segments, in order, from their own objects.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use firn_io::random_id;
use firn_log::{SegmentNumber, Summary};
use firn_records::{Epoch, Offset};

use crate::TierError;
use crate::format::{AttemptId, Head, Index, Link, Name};
use crate::object::find;
use crate::remote_folder::{CONCURRENCY, Listed, RemoteFolder};
use crate::requests::each_to_its_end;

pub(super) const EVERY_OFFSET: Range<Offset> = Offset(0)..Offset(u64::MAX);

/// What tells of a segment. The later are worth more.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub(super) enum Source {
    /// Only the gap between its neighbours.
    Hole,
    Index,
    /// With the epoch in which it was first offloaded.
    Manifest(u32),
}

impl Source {
    pub fn epoch(self) -> Option<Epoch> {
        if let Self::Manifest(epoch) = self { Some(Epoch(epoch)) } else { None }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Segment {
    pub link: Link,
    pub source: Source,
    /// Whether its `.log` is there, at the right size.
    pub has_data: bool,
    is_encrypted: bool,
    written_ms: i64,
}

impl RemoteFolder<'_> {
    /// Consecutive segments, from the first whose `.log` is there to the last that is described.
    pub(super) async fn chain(self, listed: &[Listed]) -> Result<Vec<Segment>, TierError> {
        let objects = Vec::from_iter(listed.iter().filter(|each| each.name.is_segment()));
        let described = objects.chunk_by(|left, right| left.name == right.name).map(|objects| self.describe(objects));
        let described = each_to_its_end(described, CONCURRENCY).await?.into_iter().flatten().collect();
        let mut chain = join(without_superseded(described), &objects);
        number(&mut chain);
        Ok(chain)
    }

    /// `objects` are those of one attempt at one segment.
    async fn describe(self, objects: &[&Listed]) -> Result<Option<Segment>, TierError> {
        let (name, data) = (objects[0].name, objects.iter().find(|each| each.is_data));
        let has_data = |link: &Link| data.is_some_and(|data| data.size_bytes == link.data_bytes);
        match self.manifest(name).await {
            Ok(manifest) => {
                let (link, source, written_ms) =
                    (manifest.link, Source::Manifest(manifest.claim.epoch.0), manifest.written_ms);
                let is_encrypted = manifest.key.is_some();
                return Ok(Some(Segment { link, source, has_data: has_data(&link), is_encrypted, written_ms }));
            }
            Err(TierError::Damaged(_)) => {}
            Err(error) => return Err(error),
        }
        let Some(object) = find(self.store, &name.index_key(self.folder)).await? else { return Ok(None) };
        let written_ms = objects[0].modified_ms;
        let Some(link) = Index::guess_link(&object.body, name, written_ms).filter(has_data) else { return Ok(None) };
        Ok(Index::decode(&object.body, self.id, &link).ok().map(|index| Segment {
            link,
            source: Source::Index,
            has_data: true,
            is_encrypted: index.key.is_some(),
            written_ms,
        }))
    }

    /// A head over `chain`, and the pages that must be stored before it is.
    pub(super) fn head_over(self, chain: &[Segment], node: [u8; 16]) -> (Head, Vec<(Name, Bytes)>) {
        let log_start = chain.first().map_or(Offset(0), |first| first.link.summary.base_offset);
        let mut head = Head { attempt: AttemptId(random_id()), node, log_start, ..Head::default() };
        for segment in chain {
            let base_offset = segment.link.summary.base_offset;
            match segment.source {
                Source::Manifest(epoch) if head.epoch() < Some(epoch) => head.epochs.push((epoch, base_offset.0)),
                Source::Hole => continue,
                _ => {}
            }
            head.encrypted_from = segment.is_encrypted.then(|| head.encrypted_from.unwrap_or(base_offset));
        }
        let links = Vec::from_iter(chain.iter().map(|segment| segment.link));
        let pages = head.append(self.id, &links);
        (head, pages)
    }
}

/// What an epoch uploaded beyond the start of a later one was never committed, and holds other records.
fn without_superseded(mut segments: Vec<Segment>) -> Vec<Segment> {
    let mut starts = BTreeMap::<u32, Offset>::new();
    for segment in &segments {
        if let Source::Manifest(epoch) = segment.source {
            starts.entry(epoch).or_insert(segment.link.summary.base_offset);
        }
    }
    segments.retain(|segment| {
        let Source::Manifest(epoch) = segment.source else { return true };
        starts.iter().all(|(later, start)| *later <= epoch || segment.link.summary.end_offset <= *start)
    });
    segments
}

/// Of several attempts at one offset it takes the newest that is whole.
fn join(mut segments: Vec<Segment>, objects: &[&Listed]) -> Vec<Segment> {
    let base_of = |segment: &Segment| segment.link.summary.base_offset;
    segments.sort_by_key(|each| (base_of(each), Reverse((each.has_data, each.source, each.written_ms))));
    let mut chain = Vec::<Segment>::new();
    for (place, segment) in segments.iter().enumerate() {
        let mut within = segments[place..].iter().take_while(|later| base_of(later) < segment.link.summary.end_offset);
        // An index does not say which epoch it is from, so it yields to any manifest that it runs into.
        if segment.source == Source::Index
            && within.any(|later| later.source > Source::Index && base_of(later) > base_of(segment))
        {
            continue;
        }
        match chain.last().map(|last| last.link.summary.end_offset) {
            // Expiry has deleted it in part.
            None if !segment.has_data => continue,
            Some(end) if base_of(segment) < end => continue,
            Some(end) => chain.extend(holes(end..base_of(segment), segment, objects)),
            None => {}
        }
        chain.push(*segment);
    }
    chain
}

/// Links that fail every read of `offsets`, so that the loss is seen. They name whatever `.log` objects begin there,
/// which keeps those from being taken for orphans.
fn holes(offsets: Range<Offset>, next: &Segment, objects: &[&Listed]) -> Vec<Segment> {
    let from = &objects[objects.partition_point(|each| each.name.base_offset < offsets.start)..];
    let within = from.iter().take_while(|each| each.name.base_offset < offsets.end).filter(|each| each.is_data);
    let mut starts =
        BTreeMap::from_iter(within.map(|each| (each.name.base_offset, (each.name.attempt, each.size_bytes))));
    if !offsets.is_empty() {
        starts.entry(offsets.start).or_insert((AttemptId(random_id()), 0));
    }
    let ends = starts.keys().skip(1).chain([&offsets.end]);
    let hole = |((&base_offset, &(attempt, data_bytes)), &end_offset): ((&Offset, &(AttemptId, u64)), &Offset)| {
        let summary = Summary { base_offset, end_offset, size_bytes: data_bytes, ..next.link.summary };
        let link = Link { data_bytes, ..Link::segment(attempt, summary) };
        Segment { link, source: Source::Hole, has_data: false, ..*next }
    };
    starts.iter().zip(ends).map(hole).collect()
}

/// Gives those without a manifest the numbers that follow from their neighbours'.
fn number(chain: &mut [Segment]) {
    let first_known = chain.iter().enumerate().find(|(_, each)| each.source > Source::Index);
    let mut next = first_known.map_or(0, |(place, each)| each.link.summary.number.0.saturating_sub(place as u64));
    for segment in chain {
        if segment.source <= Source::Index {
            segment.link.summary.number = SegmentNumber(next);
        }
        next = segment.link.summary.number.0.saturating_add(1);
    }
}
