//! A node with a history, and the means to damage it.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use firn_check::{Consent, Kind, Part, Repair, Report, Scope, Tier};
use firn_engine::{Query, Read, ReadError, ReadLimits, repair_stopped};
use firn_io::{now, sleep};
use firn_records::{Offset, PartitionId};
use firn_tier::{Compression, KeyRing, Keys};

use crate::rig::{Machine, RECORD_BYTES, Rig, SEGMENT_BYTES};

pub const PLAN: Consent = Consent { acts: false, accepts_loss: false };
pub const ACT: Consent = Consent { acts: true, accepts_loss: false };
pub const ACCEPT: Consent = Consent { acts: true, accepts_loss: true };
pub const GRACE: Duration = Duration::from_secs(5);

/// Segments of ten records, of which those from `LOCAL` are on the disk too.
pub const SHORT: u64 = 85;
pub const LOCAL: u64 = 50;
/// With a page for the 32 segments from offset 10.
pub const PAGED: u64 = 455;
/// Of the topic that is not tiered.
pub const UNTIERED: u64 = 35;

pub type Sighting = (Tier, Kind, Part);

pub fn deep() -> Scope {
    Scope { is_deep: true, grace: GRACE, ..Scope::default() }
}

pub fn shallow() -> Scope {
    Scope { is_deep: false, ..deep() }
}

pub fn sightings(report: &Report) -> Vec<Sighting> {
    assert!(report.unchecked.is_empty() || report.findings[0].part == Part::Journal, "{:?}", report.unchecked);
    let mut all = Vec::from_iter(report.findings.iter().map(|it| (it.tier, it.kind, it.part)));
    all.sort();
    all
}

pub fn lost(repair: &Repair) -> Vec<Range<u64>> {
    repair.steps.iter().flat_map(|step| &step.lost).map(|lost| lost.start.0..lost.end.0).collect()
}

pub struct World {
    pub machine: Machine,
    pub orders: PartitionId,
    pub untiered: PartitionId,
    pub end: u64,
}

impl World {
    /// Its node has been stopped. `is_packed` has the bucket's copies compressed and encrypted.
    pub fn new(end: u64, is_packed: bool) -> Self {
        let retention = (3 * SEGMENT_BYTES).to_string();
        Self::with(end, is_packed, &[("remote.storage.enable", "true"), ("local.retention.bytes", &retention)])
    }

    pub fn with(end: u64, is_packed: bool, settings: &[(&str, &str)]) -> Self {
        let mut machine = Machine::new(end);
        if is_packed {
            let ring = KeyRing::parse(&format!("firn-keyring 1\nkey a {}\ncurrent a", "61".repeat(32))).unwrap();
            (machine.keys, machine.compression) = (Some(Keys::new(ring)), Compression::Zstd);
        }
        let (orders, untiered) = machine.run(2, async |rig| {
            let ids = (rig.create("orders", 1, settings).await[0], rig.create("untiered", 1, &[]).await[0]);
            rig.append(ids.0, 0..end).await;
            rig.append(ids.1, 0..UNTIERED).await;
            rig.settled(ids.0).await;
            rig.engine.handle().close().await;
            ids
        });
        Self { machine, orders, untiered, end }
    }

    pub fn run<T>(&self, work: impl Future<Output = T>) -> T {
        self.machine.simulation.run(work).unwrap()
    }

    pub async fn repair_stopped(&self, scope: Scope, consent: Consent) -> Repair {
        let (disk, options) = (self.machine.simulation.disk(), self.machine.options("/data", 1));
        repair_stopped(&disk, options, scope, consent).await.unwrap()
    }

    pub fn folder(&self) -> String {
        self.orders.folder("orders")
    }

    pub fn head(&self) -> String {
        format!("{}/head", self.folder())
    }

    pub fn key(&self, base: u64, ending: &str) -> String {
        let start = format!("{}/{base:020}", self.folder());
        self.machine.store.keys().into_iter().find(|key| key.starts_with(&start) && key.ends_with(ending)).unwrap()
    }

    pub fn directory(&self) -> PathBuf {
        Path::new("/data/topics").join(self.folder())
    }

    pub fn state(&self) -> PathBuf {
        self.directory().join("remote.state")
    }

    pub fn file(&self, base: u64, ending: &str) -> PathBuf {
        self.directory().join(format!("{base:020}.{ending}"))
    }

    pub fn untiered_file(&self, base: u64, ending: &str) -> PathBuf {
        Path::new("/data/topics").join(self.untiered.folder("untiered")).join(format!("{base:020}.{ending}"))
    }

    pub fn file_ending(&self, ending: &str) -> PathBuf {
        let files = self.machine.simulation.faults().files();
        files.into_iter().find(|path| path.to_string_lossy().ends_with(ending)).unwrap()
    }

    pub fn remove_object(&self, key: &str) {
        assert!(self.machine.store.remove(key));
    }

    pub fn flip_object(&self, key: &str) {
        self.machine.store.damage(key, |bytes| {
            let middle = bytes.len() / 2;
            bytes[middle] ^= 1;
        });
    }

    pub fn flip_file(&self, path: &Path, position: usize) {
        self.edit_file(path, |bytes| bytes[position] ^= 1);
    }

    pub fn edit_file<R>(&self, path: &Path, edit: impl FnOnce(&mut Vec<u8>) -> R) -> R {
        self.machine.simulation.faults().edit(path, edit)
    }

    pub async fn remove_file(&self, path: &Path) {
        let disk = self.machine.simulation.disk();
        assert!(disk.read_whole(path).await.unwrap().is_some());
        disk.remove(path).await.unwrap();
        disk.sync_directory(path.parent().unwrap()).await.unwrap();
    }

    /// Returns once the file is older than the grace period.
    pub async fn put_file(&self, path: &Path, bytes: &[u8]) {
        let disk = self.machine.simulation.disk();
        disk.create_directory(path.parent().unwrap()).await.unwrap();
        disk.write_whole(path, bytes).await.unwrap();
        sleep(2 * GRACE).await;
    }

    /// Every object, and every file whose path starts so.
    pub fn contents(&self, under: &str) -> Vec<(String, Vec<u8>)> {
        let (store, files) = (&self.machine.store, self.machine.simulation.faults().files());
        let objects = store.keys().into_iter().map(|key| (key.clone(), store.peek(&key).unwrap().to_vec()));
        let files = files.iter().filter(|path| path.starts_with(under));
        objects.chain(files.map(|path| (path.display().to_string(), self.edit_file(path, |it| it.clone())))).collect()
    }

    /// The offsets of either topic that a reader from 0 does not get. All that it gets is verified.
    pub async fn unread(&self, rig: &Rig) -> Vec<Range<u64>> {
        let mut unread = Vec::<Range<u64>>::new();
        for (partition, end) in [(self.orders, self.end), (self.untiered, UNTIERED)] {
            assert_eq!(rig.offset(partition, Query::End).await, Some(end));
            let (mut next, mut expected) = (rig.offset(partition, Query::Start).await.unwrap(), 0);
            while next < end {
                let (offsets, reached) = rig.read_past_gaps(partition, next).await.unwrap();
                assert!(reached > next);
                for offset in offsets {
                    unread.extend((offset != expected).then_some(expected..offset));
                    expected = offset + 1;
                }
                next = reached;
            }
            unread.extend((expected != end).then_some(expected..end));
        }
        unread
    }
}

impl Rig {
    /// The offsets of the records, and where the next read starts.
    pub async fn read_past_gaps(&self, partition: PartitionId, offset: u64) -> Result<(Vec<u64>, u64), ReadError> {
        let limits = ReadLimits { max_bytes: 1 << 20, min_bytes: 1, deadline: now(), memory: &self.memory };
        let read = Read { partition, offset: Offset(offset), max_bytes: 1 << 20 };
        let batches = self.engine.read(&[read], limits).await.unwrap().0.remove(0)?.batches;
        let mut offsets = Vec::new();
        for batch in &batches {
            for record in batch.records(usize::MAX).unwrap().iter() {
                assert!(record.value.unwrap() == record.offset.0.to_le_bytes().repeat(RECORD_BYTES / 8));
                offsets.push(record.offset.0);
            }
        }
        Ok((offsets, batches.last().map_or(offset, |batch| batch.end_offset().0)))
    }
}
