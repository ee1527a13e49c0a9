//! Reads all journals past their damage, and sorts them into those that stay and those that are replaced.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use firn_format::FormatError;
use firn_io::{Disk, Mode, align_up};
use firn_records::PartitionId;

use super::remains::Remains;
use crate::error::{Damage, RecoveryError};
use crate::journal::{Entry, JournalId, Reader, Roster, Step};
use crate::keyed::{self, Table, Tables};
use crate::partition::State;
use crate::segment::SegmentId;
use crate::{JOURNAL_FOLDER, TOPICS_FOLDER};

/// Stands for the size of a loss whose start or end is not known.
const UNKNOWN_BYTES: u64 = 1 << 24;

#[derive(Default)]
pub(super) struct Journals {
    pub damage: Vec<Damage>,
    pub damaged_roster: Option<(PathBuf, Bytes)>,
    pub sound: Vec<(JournalId, u64)>,
    pub sound_partitions: BTreeMap<PartitionId, String>,
    pub sound_tables: Tables,
    pub replaced: Vec<JournalId>,
    /// Of the replaced ones.
    pub partitions: BTreeMap<PartitionId, Remains>,
    pub tables: Tables,
    pub lost_bytes: u64,
    /// The keys that have been set or removed since the last loss in their journal.
    pub settled: BTreeSet<(Table, Bytes)>,
    dropped: BTreeSet<PartitionId>,
    /// So a whole journal may be gone without a trace.
    pub is_roster_lost: bool,
}

impl Journals {
    pub async fn read(disk: &Disk, root: &Path) -> Result<Self, RecoveryError> {
        let (mut all, directory) = (Self::default(), root.join(JOURNAL_FOLDER));
        let lines = match all.read_roster(disk, root).await? {
            Some(roster) => roster.journals,
            None => candidates(disk, &directory).await?,
        };
        let mut journals = Vec::new();
        for line in lines {
            journals.push((line, Self::read_one(disk, &directory, line).await?));
        }
        if all.is_roster_lost {
            if journals.is_empty() {
                all.lost_bytes = UNKNOWN_BYTES;
            }
            // Only the journals of the last run have a reserve. Failing that, the later one has more records.
            let names = BTreeSet::from_iter(disk.list(&directory).await?.into_iter().map(|entry| entry.name));
            journals.sort_by_cached_key(|((id, _), one)| {
                let records: u128 = one.partitions.values().map(|remains| u128::from(remains.end_offset.0)).sum();
                Reverse((names.contains(&format!("{id}.reserve")), one.lost_bytes == 0, records))
            });
        }
        journals.into_iter().for_each(|(line, one)| all.add(line, one));
        Ok(all)
    }

    async fn read_roster(&mut self, disk: &Disk, root: &Path) -> Result<Option<Roster>, RecoveryError> {
        let path = Roster::path(root);
        let damage = match disk.read_whole(&path).await? {
            Some(bytes) => match Roster::decode(&bytes) {
                Ok(roster) => return Ok(Some(roster)),
                Err(error) if error.needs_newer_release() => return Err(Damage::new(&path, error).into()),
                Err(error) => {
                    self.damaged_roster = Some((path.clone(), bytes));
                    Damage::new(&path, error)
                }
            },
            None if disk.list(root).await?.iter().any(|it| it.name == TOPICS_FOLDER) => {
                Damage::new(&path, "it is missing")
            }
            None => return Ok(Some(Roster::default())),
        };
        self.damage.push(damage);
        self.is_roster_lost = true;
        Ok(None)
    }

    fn add(&mut self, line: (JournalId, u64), one: Self) {
        if self.is_roster_lost && self.overlaps(&one) {
            return self.replaced.push(line.0);
        }
        self.dropped.extend(one.dropped);
        self.settled.extend(one.settled);
        let tables = if one.damage.is_empty() {
            self.sound.push(line);
            self.sound_partitions.extend(one.partitions.into_iter().filter_map(|(id, it)| Some((id, it.folder?))));
            &mut self.sound_tables
        } else {
            self.replaced.push(line.0);
            self.damage.extend(one.damage);
            self.lost_bytes += one.lost_bytes;
            self.partitions.extend(one.partitions);
            &mut self.tables
        };
        one.tables.into_iter().for_each(|(table, records)| tables.entry(table).or_default().extend(records));
    }

    /// Journals of one run share no partition and no key.
    fn overlaps(&self, other: &Self) -> bool {
        let has_key = |table, key| {
            [&self.tables, &self.sound_tables].iter().any(|it| it.get(table).is_some_and(|it| it.contains_key(key)))
        };
        other.partitions.keys().any(|id| self.partitions.contains_key(id) || self.sound_partitions.contains_key(id))
            || other.tables.iter().any(|(table, records)| records.keys().any(|key: &Bytes| has_key(table, key)))
    }

    /// Whether a partition that no journal names may have been named by what is lost.
    pub fn may_have_lost(&self, id: PartitionId) -> bool {
        (self.lost_bytes > 0 || self.is_roster_lost)
            && !self.sound_partitions.contains_key(&id)
            && !self.dropped.contains(&id)
    }

    pub fn remains_of(&mut self, id: PartitionId) -> &mut Remains {
        let lost_bytes = if self.is_roster_lost { UNKNOWN_BYTES.max(self.lost_bytes) } else { self.lost_bytes };
        self.partitions.entry(id).or_insert_with(|| Remains::after_losing(lost_bytes))
    }

    /// The first pass finds the last checkpoint. If nothing is lost since that began, nothing before it is needed.
    async fn read_one(
        disk: &Disk,
        directory: &Path,
        (id, file_bytes): (JournalId, u64),
    ) -> Result<Self, RecoveryError> {
        let mut reader = Reader::past_damage(disk, directory, id, file_bytes, 0).await?;
        let (first, mut needed, mut sound_from) = (reader.position, None, reader.position);
        while let Some(step) = reader.step().await? {
            match step {
                Step::Entry(Entry::Checkpoint { generation, position }) => {
                    needed = Some(position.unwrap_or(generation.saturating_mul(file_bytes)));
                }
                Step::Entry(_) => {}
                Step::Lost { end, .. } => sound_from = end.unwrap_or(u64::MAX),
            }
        }
        let mut one = Self { damage: Vec::from_iter(reader.damage.take()), ..Self::default() };
        if needed.is_none_or(|needed| needed < first) {
            let path = reader.path_of(needed.unwrap_or(first) / file_bytes);
            let reason = if needed.is_some() { "it is missing" } else { "no checkpoint of this journal is left" };
            one.damage.push(Damage::new(&path, reason));
            one.damage.dedup_by(|later, earlier| later.path == earlier.path);
            one.lost_bytes = UNKNOWN_BYTES;
        }
        let from = needed.filter(|needed| *needed >= sound_from).unwrap_or(0);
        let mut reader = Reader::past_damage(disk, directory, id, file_bytes, from).await?;
        while let Some(step) = reader.step().await? {
            match step {
                Step::Entry(entry) => one.apply(entry).map_err(|reason| reader.damaged(reason))?,
                Step::Lost { start, end } => {
                    let lost_bytes = end.map_or(UNKNOWN_BYTES, |end| end - start).clamp(1, UNKNOWN_BYTES);
                    one.lost_bytes += lost_bytes;
                    one.settled.clear();
                    one.partitions.values_mut().for_each(|remains| remains.lose(lost_bytes));
                }
            }
        }
        // What is said of a partition after it was dropped does not bring it back.
        one.partitions.retain(|id, it| it.folder.is_some() || (it.lost_since_state > 0 && !one.dropped.contains(id)));
        Ok(one)
    }

    fn apply(&mut self, entry: Entry) -> Result<(), FormatError> {
        match entry {
            Entry::State { partition, state } => self.remains_of(partition).restate(State::decode(&state)?),
            Entry::Append { partition, follows, frame } => self.remains_of(partition).append(follows, frame),
            Entry::Roll { partition } => self.remains_of(partition).roll(),
            Entry::Seal { partition, summary } => self.remains_of(partition).seal(SegmentId::original(summary)),
            Entry::Replace { partition, segment } => self.remains_of(partition).seal(segment),
            Entry::Trim { partition, start, local } => self.remains_of(partition).trim(start, local),
            Entry::Cleaned { partition, cleaning } => {
                self.remains_of(partition).state.iter_mut().for_each(|state| state.cleaning = cleaning.clone());
            }
            Entry::Drop { partition } => {
                self.partitions.remove(&partition);
                self.dropped.insert(partition);
            }
            Entry::Keyed { table, key, value } => {
                self.settled.insert((table, key.clone()));
                keyed::apply(&mut self.tables, table, key, value);
            }
            Entry::Checkpoint { .. } => {}
        }
        Ok(())
    }
}

/// Every journal that has a file, with the size of its largest.
async fn candidates(disk: &Disk, directory: &Path) -> Result<Vec<(JournalId, u64)>, RecoveryError> {
    let mut sizes = BTreeMap::new();
    for entry in disk.list(directory).await? {
        if let Some(id) = JournalId::of_file(&entry.name).filter(|id| id.generation_of(&entry.name).is_some()) {
            let size_bytes = disk.open(&directory.join(entry.name), Mode::Read).await?.size().await?;
            let largest = sizes.entry(id).or_insert(0);
            *largest = align_up(size_bytes.max(1)).max(*largest);
        }
    }
    Ok(sizes.into_iter().collect())
}
