//! What a partition's files say of it.

use std::path::Path;

use firn_io::{Class, Disk, DiskError, Mode, align_down};
use firn_records::{Offset, PartitionId, TopicId};

use super::remains::Remains;
use crate::TOPICS_FOLDER;
use crate::partition::Producers;
use crate::segment::{self, HEADER_BYTES, IndexFile, OpenSegment, Scan, SegmentId, Summary};

/// Every folder under `topics` that is named as a partition's is.
pub(super) async fn partition_folders(disk: &Disk, root: &Path) -> Result<Vec<(PartitionId, String)>, DiskError> {
    let (directory, mut folders) = (root.join(TOPICS_FOLDER), Vec::new());
    for outer in disk.list(&directory).await?.into_iter().filter(|entry| entry.is_directory) {
        let Some((name, topic)) = TopicId::of_folder(&outer.name) else { continue };
        for inner in disk.list(&directory.join(&outer.name)).await?.into_iter().filter(|entry| entry.is_directory) {
            if let Ok(index) = inner.name.parse::<u32>()
                && index.to_string() == inner.name
            {
                let id = PartitionId { topic, index };
                folders.push((id, id.folder(name)));
            }
        }
    }
    Ok(folders)
}

pub(super) async fn gather(
    disk: &Disk,
    directory: &Path,
    id: PartitionId,
    remains: &mut Remains,
) -> Result<(), DiskError> {
    let entries = disk.list(directory).await?;
    let logs = entries.iter().filter(|entry| entry.name.ends_with(".log"));
    let mut logs = Vec::from_iter(logs.filter_map(|entry| Some((segment::owner_of(&entry.name)?, &entry.name))));
    logs.retain(|((base_offset, _), _)| {
        remains.state.as_ref().is_none_or(|state| *base_offset >= state.local_offset())
    });
    logs.sort();
    let mut unindexed = Vec::new();
    for (place, &(owner, name)) in logs.iter().enumerate() {
        let path = directory.join(name);
        let later = logs[place..].iter().map(|((base_offset, _), _)| *base_offset).find(|base| *base > owner.0);
        // A rewrite without an index is a draft, unless what it was made from is gone.
        let is_segment = || owner.1 == 0 || logs.iter().filter(|(other, _)| other.0 == owner.0).count() == 1;
        if let Some((_, is_there)) = remains.sealed.get_mut(&owner) {
            *is_there = true;
        } else if let Some(index) = read_index(disk, &path, id, owner.0, remains).await? {
            let segment = SegmentId { summary: index.progress.summary, rewrites: owner.1 };
            remains.sealed.insert(owner, (segment, true));
        } else if is_segment() && remains.admits(Offset(owner.0.0.saturating_add(1))) {
            unindexed.push((owner, later.filter(|end| remains.admits(Offset(end.0 + 1))), path.clone()));
        } else {
            continue;
        }
        remains.last_path = Some(path);
    }
    // The producers of the last sealed segment stand in for those of the frames that were not kept.
    if let Some((last, _)) = remains.sealed.values().rfind(|(_, is_there)| *is_there).copied()
        && last.summary.end_offset > remains.producers.0
        && let Some(index) = read_index(disk, &last.log_path(directory), id, last.summary.base_offset, remains).await?
    {
        remains.producers = (last.summary.end_offset, Producers::decode(index.producers).unwrap_or_default());
    }
    for (owner, end_offset, path) in unindexed {
        match (owner, end_offset) {
            ((base_offset, 0), None) => gather_open(disk, &path, id, base_offset, remains).await?,
            _ => gather_sealed(disk, &path, owner, end_offset, remains).await?,
        }
    }
    Ok(())
}

async fn read_index(
    disk: &Disk,
    log_path: &Path,
    id: PartitionId,
    base_offset: Offset,
    remains: &Remains,
) -> Result<Option<IndexFile>, DiskError> {
    let bytes = disk.read_whole(&log_path.with_extension("index")).await?;
    let index = bytes.and_then(|bytes| IndexFile::decode_any(&bytes).ok());
    let fits = |summary: &Summary| summary.base_offset == base_offset && remains.admits(summary.end_offset);
    Ok(index.filter(|(owner, index)| *owner == id && fits(&index.progress.summary)).map(|(_, index)| index))
}

/// A segment whose index is gone was sealed all the same, as a later one has been begun or it is a rewrite.
async fn gather_sealed(
    disk: &Disk,
    path: &Path,
    (base_offset, rewrites): (Offset, u64),
    end_offset: Option<Offset>,
    remains: &mut Remains,
) -> Result<(), DiskError> {
    let mut scan = Scan::new(disk.open(path, Mode::Read).await?, HEADER_BYTES).await?;
    let (number, mut segment) = (remains.number_at(base_offset), None);
    while let Some((_, found)) = scan.next().await? {
        if let Ok(Some(frame)) = found {
            segment.get_or_insert_with(|| OpenSegment::new(number, base_offset, frame.append_time_ms())).place(&frame);
        }
    }
    if let Some(segment) = segment {
        let placed = segment.placed.summary;
        let summary = Summary { end_offset: end_offset.unwrap_or(placed.end_offset), ..placed };
        remains.sealed.insert((base_offset, rewrites), (SegmentId { summary, rewrites }, true));
    }
    Ok(())
}

/// The file stays up to the last block that ends a sound run of frames. Those after it go through the new journal.
async fn gather_open(
    disk: &Disk,
    path: &Path,
    id: PartitionId,
    base_offset: Offset,
    remains: &mut Remains,
) -> Result<(), DiskError> {
    let file = disk.open(path, Mode::Read).await?;
    let header = file.read(0..HEADER_BYTES.min(file.size().await?), Class::CatchUp).await?;
    let header = segment::read_header(&header).ok().filter(|(owner, _, base)| (*owner, *base) == (id, base_offset));
    let number = header.map_or_else(|| remains.number_at(base_offset), |(_, number, _)| number);
    let mut open = remains.stated_open(base_offset);
    let (mut position, mut reached) =
        open.as_ref().map_or((0, base_offset), |open| (open.synced.end_position, open.synced.summary.end_offset));
    let (mut is_sound, mut pending) = (header.is_some() || position > 0, Vec::new());
    position = position.max(HEADER_BYTES);
    let mut scan = Scan::new(file, position).await?;
    while let Some((positions, found)) = scan.next().await? {
        match found {
            Ok(None) => {}
            Ok(Some(frame)) if frame.batch.base_offset() >= reached && remains.admits(frame.batch.end_offset()) => {
                // Offsets that are passed over in a sound run were given up earlier.
                let follows = if is_sound { reached } else { frame.batch.base_offset() };
                reached = frame.batch.end_offset();
                let open = open.get_or_insert_with(|| OpenSegment::new(number, base_offset, frame.append_time_ms()));
                if is_sound {
                    open.place(&frame);
                }
                pending.push((follows, frame));
            }
            _ => is_sound = false,
        }
        if let Some(open) = open.as_mut().filter(|_| is_sound) {
            open.placed.end_position = positions.end;
            if positions.end == align_down(positions.end) {
                open.synced = open.placed;
                for (_, frame) in pending.drain(..).filter(|(follows, _)| *follows >= remains.producers.0) {
                    remains.producers.1.note_frame(&frame);
                }
            }
        }
    }
    remains.end_offset = remains.end_offset.max(reached);
    for (follows, frame) in pending {
        remains.frames.entry(follows).or_insert(frame);
    }
    remains.open = open.map(|open| OpenSegment::load(open.store()));
    Ok(())
}
