//! Replays one journal into the state of its partitions and tables.
//!
//! The first pass learns each partition's final shape, and changes nothing on the disk. The second places the frames
//! that no synced segment holds, and writes them out as it goes, so memory does not grow with the journal.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use firn_io::{DiskError, Mode};
use firn_records::{Offset, PartitionId};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::JOURNAL_FOLDER;
use crate::error::{Damage, RecoveryError};
use crate::journal::{Entry, JournalId, Reader};
use crate::keyed::{self, Records, Table};
use crate::log::LogOptions;
use crate::partition::{OVERHEAD_BYTES, Partition, State};
use crate::segment::{self, SegmentId};
use crate::segment_files::{SegmentFiles, WRITE_BYTES};
use crate::write_behind::longest_tails;

const CONCURRENT_PARTITIONS: usize = 8;

/// Partitions and tables on their way from an old journal to the shard that owns them now.
#[derive(Debug, Default)]
pub struct Recovered {
    pub partitions: Vec<RecoveredPartition>,
    pub tables: BTreeMap<Table, Records>,
}

#[derive(Debug)]
pub struct RecoveredPartition {
    pub id: PartitionId,
    pub(crate) state: State,
}

/// Replays one line of the [`crate::Roster`]. It can be interrupted and run again.
pub async fn replay(options: &LogOptions, (id, file_bytes): (JournalId, u64)) -> Result<Recovered, RecoveryError> {
    let directory = options.root.join(JOURNAL_FOLDER);
    let open = || Reader::open(&options.disk, &directory, id, file_bytes);
    let mut reader = open().await?;
    let Shape { states, tables, .. } = read_shape(&mut reader).await?;
    if reader.is_torn {
        let (path, byte) = reader.place();
        tracing::warn!("dropped a torn write at byte {byte} of {}; it had not been acknowledged", path.display());
    }
    reader.sync().await?;
    make_room(reader, options).await?;
    let partitions: BTreeMap<PartitionId, Rc<Partition>> =
        states.into_iter().map(|(id, state)| (id, Partition::new(id, &options.root, state))).collect();

    let files = SegmentFiles::new(options.disk.clone(), options.budget.open_files);
    let lacks_frames = |partition: &&Rc<Partition>| {
        let state = partition.state.borrow();
        state.placed_offset() != state.next_offset
    };
    if partitions.values().any(|partition| lacks_frames(&partition)) {
        place_frames(open().await?, &partitions, &files, options.budget.unwritten_bytes).await?;
    }
    if let Some(partition) = partitions.values().find(lacks_frames) {
        let state = partition.state.borrow();
        return Err(lacking(&directory, id, &state, state.placed_offset()).into());
    }

    let settling = partitions.values().map(|partition| settle(partition, &files, options));
    stream::iter(settling).buffer_unordered(CONCURRENT_PARTITIONS).try_collect::<()>().await?;
    let take = |(id, partition): (PartitionId, Rc<Partition>)| {
        let mut state = partition.state.take();
        state.durable_offset = state.next_offset;
        state.passing.clear();
        RecoveredPartition { id, state }
    };
    Ok(Recovered { partitions: partitions.into_iter().map(take).collect(), tables })
}

/// A journal that ends without the frames of a partition from `placed_offset` on.
pub(crate) fn lacking(directory: &Path, id: JournalId, state: &State, placed_offset: Offset) -> Damage {
    let damage = Damage::new(directory, format!("journal {id} lacks records that it should have"));
    Damage { lost: vec![(state.folder.clone(), placed_offset..state.next_offset)], ..damage }
}

/// What the first pass learns.
#[derive(Default)]
pub(crate) struct Shape {
    pub states: BTreeMap<PartitionId, State>,
    pub tables: keyed::Tables,
    /// The oldest file that the last checkpoint needs.
    checkpoint: Option<u64>,
    /// Offsets whose entries are missing from between others.
    lost: Vec<(String, Range<Offset>)>,
}

pub(crate) async fn read_shape(reader: &mut Reader) -> Result<Shape, RecoveryError> {
    let mut shape = Shape::default();
    loop {
        match reader.next().await? {
            Some(entry) => shape.apply(entry).map_err(|reason| reader.damaged(reason))?,
            None if reader.skip_damage().await? => {}
            None => break,
        }
    }
    let (path, byte) = reader.place();
    let damage = reader.damage.take().or_else(|| match shape.checkpoint {
        None => Some(Damage::new(&path, format!("the journal ends at byte {byte}, before its first checkpoint"))),
        Some(needed) if needed < reader.generations.start => {
            Some(Damage::new(&reader.path_of(needed), "it is missing"))
        }
        Some(_) => (!shape.lost.is_empty()).then(|| Damage::new(&path, "the journal skips offsets")),
    });
    if let Some(damage) = damage {
        return Err(Damage { lost: shape.lost, ..damage }.into());
    }
    Ok(shape)
}

/// A start needs room for a new journal before it can free the old one. If that is short, the spare files give it.
async fn make_room(reader: Reader, options: &LogOptions) -> Result<(), DiskError> {
    let LogOptions { disk, root, settings, .. } = options;
    if disk.space(root).await?.free_bytes < 16 * settings.checkpoint_bytes.bytes() {
        // Newest first, so that the rest never seem to have a hole.
        for generation in reader.spare_generations().rev() {
            disk.remove(&reader.path_of(generation)).await?;
            disk.sync_directory(&root.join(JOURNAL_FOLDER)).await?;
        }
    }
    Ok(())
}

impl Shape {
    /// An entry of a partition that has no state yet is passed over: a later checkpoint restates it.
    fn apply(&mut self, entry: Entry) -> Result<(), firn_format::FormatError> {
        let mut change = |partition, change: &mut dyn FnMut(&mut State)| self.states.get_mut(&partition).map(change);
        match entry {
            Entry::Append { partition, follows, frame } => change(partition, &mut |state| {
                if follows > state.next_offset {
                    self.lost.push((state.folder.clone(), state.next_offset..follows));
                }
                if follows >= state.next_offset {
                    state.admit(&frame);
                }
            }),
            Entry::Roll { partition } => change(partition, &mut State::roll),
            Entry::Seal { partition, summary } => change(partition, &mut |state| state.seal(summary)),
            Entry::Trim { partition, start, local } => change(partition, &mut |state| drop(state.trim(start, local))),
            Entry::Replace { partition, segment } => {
                // Going on without it would remove its files as leftovers.
                if self.states.get_mut(&partition).is_some_and(|state| state.replace(segment).is_none()) {
                    let reason = "a compacted segment replaces others that the partition does not have";
                    return Err(firn_format::FormatError::Damaged { format: "journal", reason });
                }
                None
            }
            Entry::Cleaned { partition, cleaning } => change(partition, &mut |state| state.cleaning = cleaning.clone()),
            Entry::State { partition, state } => {
                let state = State::decode(&state)?;
                if let Some(earlier) =
                    self.states.get(&partition).filter(|earlier| earlier.next_offset < state.next_offset)
                {
                    self.lost.push((state.folder.clone(), earlier.next_offset..state.next_offset));
                }
                self.states.insert(partition, state).map(drop)
            }
            Entry::Drop { partition } => self.states.remove(&partition).map(drop),
            Entry::Keyed { table, key, value } => {
                keyed::apply(&mut self.tables, table, key, value);
                None
            }
            Entry::Checkpoint { generation, .. } => self.checkpoint.replace(generation).map(drop),
        };
        Ok(())
    }
}

/// A frame is taken when it is the one that its partition lacks next. Any other is a repeat, or comes again later in a
/// checkpoint's copy of the tail.
async fn place_frames(
    mut reader: Reader,
    partitions: &BTreeMap<PartitionId, Rc<Partition>>,
    files: &SegmentFiles,
    budget_bytes: usize,
) -> Result<(), RecoveryError> {
    let unwritten_bytes = std::cell::Cell::new(0);
    let on_write = |_, freed_bytes| unwritten_bytes.update(|bytes: usize| bytes - freed_bytes);
    while let Some(entry) = reader.next().await? {
        let Entry::Append { partition, follows, frame } = entry else { continue };
        let Some(partition) = partitions.get(&partition) else { continue };
        {
            let mut state = partition.state.borrow_mut();
            if follows != state.placed_offset() || follows == state.next_offset {
                continue;
            }
            unwritten_bytes.update(|bytes| bytes + frame.size_bytes() + OVERHEAD_BYTES);
            state.place(frame);
            state.tail.release();
        }
        write_due(partition, files, on_write).await?;
        if unwritten_bytes.get() > budget_bytes {
            for partition in longest_tails(partitions.values().cloned().collect(), budget_bytes / 2) {
                files.flush(&partition, on_write).await?;
            }
        }
    }
    Ok(())
}

/// Seals the segments that are complete, and writes what amounts to a large write.
async fn write_due(
    partition: &Partition,
    files: &SegmentFiles,
    on_write: impl Fn(u64, usize),
) -> Result<(), DiskError> {
    loop {
        let first = |state: &State| {
            state.open.front().map(|first| (first.is_complete(), first.unwritten_bytes(), first.placed))
        };
        let Some((is_complete, unwritten_bytes, placed)) = first(&partition.state.borrow()) else { return Ok(()) };
        if is_complete {
            let summary = files.finish(partition, &on_write).await?;
            partition.state.borrow_mut().seal(summary);
        } else if unwritten_bytes >= WRITE_BYTES {
            return files.write(partition, placed.end_position, on_write).await;
        } else {
            return Ok(());
        }
    }
}

/// Leaves the partition with a short tail, and removes the segment files that it does not know: those that a trim or
/// compaction had given up, drafts, and those of appends that were never acknowledged.
async fn settle(partition: &Partition, files: &SegmentFiles, options: &LogOptions) -> Result<(), DiskError> {
    write_due(partition, files, |_, _| {}).await?;
    if !partition.state.borrow().has_short_tail() {
        files.sync(partition, |_, _| {}).await?;
    }
    let known: Vec<_> = partition.state.borrow().ids().map(|id| id.owner()).collect();
    let unwritten = partition.state.borrow().open.front().filter(|first| !first.is_prepared).map(|first| first.synced);
    for entry in options.disk.list(partition.directory()).await? {
        let path = partition.directory().join(&entry.name);
        if segment::owner_of(&entry.name).is_some_and(|owner| known.binary_search(&owner).is_err()) {
            options.disk.remove(&path).await?;
        } else if let Some(synced) = unwritten
            && path == SegmentId::original(synced.summary).log_path(partition.directory())
        {
            // Other records may get the offsets of its last frames, and a salvage would take these for them.
            let file = options.disk.open(&path, Mode::Write).await?;
            if file.size().await? > synced.end_position {
                file.truncate(synced.end_position).await?;
                file.sync().await?;
            }
        }
    }
    Ok(())
}
