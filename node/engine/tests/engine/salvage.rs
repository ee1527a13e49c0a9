//! A node whose journals are damaged starts again after their repair, with its topics.

use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use firn_check::{Consent, JournalSources, Scope};
use firn_engine::{NodeSettings, Query, Read, ReadLimits, repair_stopped};
use firn_io::{now, sleep};
use firn_log::Table;
use firn_records::{Epoch, Offset, PartitionId};
use firn_store::Store;

use crate::rig::{EVICTING, Machine, Rig};

impl Machine {
    fn journal_files(&self) -> Vec<PathBuf> {
        let files = self.simulation.faults().files().into_iter();
        files.filter(|path| path.extension().is_some_and(|ending| ending == "journal")).collect()
    }

    fn remove_files(&self, paths: &[PathBuf]) {
        let disk = self.simulation.disk();
        paths.iter().for_each(|path| self.simulation.run(disk.remove(path)).unwrap().unwrap());
    }

    /// Returns the topics that were made anew.
    fn repair_journals(&self) -> Vec<String> {
        let refusal = self.simulation.run(async { self.start(2).await.err().unwrap().to_string() }).unwrap();
        assert!(refusal.contains("--repair"), "{refusal}");
        let (disk, settings) = (self.simulation.disk(), NodeSettings::default());
        let sources = JournalSources {
            disk: &disk,
            data_dir: Path::new("/data"),
            store: &*self.store,
            keys: None,
            catalog_settings: &settings.catalog,
            topic_defaults: &settings.topic_defaults,
        };
        let repaired = self.simulation.run(async {
            let repair = sources.plan().await.unwrap().unwrap();
            let recreated = repair.recreated.clone();
            assert!(repair.has_loss());
            repair.apply(Epoch(0)).await.unwrap();
            assert!(sources.plan().await.unwrap().is_none());
            recreated
        });
        repaired.unwrap()
    }
}

/// The offsets that have a record, read through the gaps.
async fn offsets_left(rig: &Rig, partition: PartitionId) -> Vec<u64> {
    let [start, end] = [rig.offset(partition, Query::Start).await, rig.offset(partition, Query::End).await];
    let (mut offset, mut found) = (Offset(start.unwrap()), Vec::new());
    while offset.0 < end.unwrap() {
        let (max_bytes, deadline) = (1 << 20, now() + Duration::from_secs(5));
        let limits = ReadLimits { max_bytes, min_bytes: 1, deadline, memory: &rig.memory };
        let (mut outcomes, _lease) = rig.engine.read(&[Read { partition, offset, max_bytes }], limits).await.unwrap();
        let batches = outcomes.remove(0).unwrap().batches;
        offset = batches.last().unwrap().end_offset();
        found.extend(batches.iter().filter(|batch| batch.record_count() > 0).map(|batch| batch.base_offset().0));
    }
    found
}

/// Two partitions of each topic, with three sealed segments each. The first topic's are only in the bucket.
fn two_topics(machine: &Machine) -> Vec<PartitionId> {
    machine.run(2, async |rig| {
        let partitions = [rig.create("tiered", 2, &EVICTING).await, rig.create("local", 2, &[]).await].concat();
        rig.engine.open_table(Table(2), "groups-01".into());
        rig.engine.put(Table(2), Bytes::from_static(b"key"), Some(Bytes::from_static(b"value")));
        for partition in &partitions {
            rig.append(*partition, 0..33).await;
        }
        assert_eq!(rig.settled(partitions[0]).await, (0, 30, Some(29)));
        partitions
    })
}

#[test]
fn without_one_journal_or_both_the_topics_and_all_their_segments_are_kept() {
    for (lost, loses_roster) in [(0..1, false), (1..2, false), (0..2, false), (0..1, true), (1..2, true)] {
        let machine = Machine::new(1);
        let partitions = two_topics(&machine);
        let files = machine.journal_files();
        let id_of = |path: &PathBuf| path.to_string_lossy().split('-').next().map(str::to_owned);
        let journals = Vec::from_iter(files.chunk_by(|left, right| id_of(left) == id_of(right)));
        machine.remove_files(&journals[lost].concat());
        machine.remove_files(loses_roster.then(|| PathBuf::from("/data/journal/roster")).as_slice());
        assert_eq!(machine.repair_journals(), [""; 0]);

        machine.run(1, async |_| sleep(Duration::from_secs(20)).await);
        machine.run(1, async |rig| {
            assert!(rig.engine.catalog().topic("tiered").unwrap().settings.is_tiered);
            assert_eq!(rig.engine.open_table(Table(2), "groups-01".into()).len(), 1);
            for partition in &partitions {
                assert_eq!(offsets_left(&rig, *partition).await[..30], Vec::from_iter(0..30));
                let end = rig.offset(*partition, Query::End).await.unwrap();
                assert!(end >= 33, "no offset is handed out twice");
                rig.append(*partition, end..end + 11).await;
            }
            assert!(rig.settled(partitions[0]).await.2.unwrap() >= 33, "offload goes on");
        });
    }
}

#[test]
fn topics_that_no_catalog_has_come_back_from_their_folders() {
    let machine = Machine::new(1);
    let partitions = two_topics(&machine);
    machine.remove_files(&machine.journal_files());
    machine.simulation.run(machine.store.delete(&["metadata/catalog".into()])).unwrap().unwrap();
    let mut recreated = machine.repair_journals();
    recreated.sort();
    assert_eq!(recreated, ["local", "tiered"]);
    machine.run(2, async |rig| {
        assert_eq!(rig.engine.catalog().topic("local").unwrap().overrides["retention.ms"], "-1");
        for partition in partitions {
            assert_eq!(offsets_left(&rig, partition).await[..30], Vec::from_iter(0..30));
        }
    });
}

#[test]
fn a_compacted_partition_keeps_the_last_record_of_each_key_whatever_commits_are_lost() {
    for lost_blocks in [0..1, 3..9, 0..15] {
        let machine = Machine::new(2);
        let (partition, kept) = machine.run(1, async |rig| {
            let partition = rig.create("table", 1, &[("cleanup.policy", "compact")]).await[0];
            let records = rig.put_each(partition, (0..65).map(|count| count % 13)).await;
            sleep(Duration::from_secs(120)).await;
            let kept = offsets_left(&rig, partition).await;
            assert!(kept.len() < records.len() / 2);
            (partition, kept)
        });
        let files = machine.journal_files();
        machine.remove_files(&files[..1]);
        for path in &files[1..] {
            machine.simulation.faults().edit(path, |it| it[lost_blocks.start << 12..lost_blocks.end << 12].fill(0));
        }
        machine.repair_journals();
        machine.run(2, async |rig| {
            let left = offsets_left(&rig, partition).await;
            assert!(kept.iter().filter(|offset| **offset < 60).all(|it| left.contains(it)), "{kept:?} {left:?}");
            assert!(left.iter().all(|offset| kept.contains(offset)), "{kept:?} {left:?}");
        });
    }
}

#[test]
fn a_compacted_segment_without_index_or_journal_keeps_its_records() {
    let machine = Machine::new(2);
    let (partition, kept) = machine.run(1, async |rig| {
        let partition = rig.create("table", 1, &[("cleanup.policy", "compact")]).await[0];
        rig.put_each(partition, (0..65).map(|count| count % 13)).await;
        sleep(Duration::from_secs(120)).await;
        (partition, offsets_left(&rig, partition).await)
    });
    let is_index_of_rewrite = |path: &PathBuf| {
        path.extension().is_some_and(|it| it == "index") && path.file_name().unwrap().to_string_lossy().contains('-')
    };
    let indexes = Vec::from_iter(machine.simulation.faults().files().into_iter().filter(is_index_of_rewrite));
    assert!(!indexes.is_empty());
    machine.remove_files(&[indexes, machine.journal_files()].concat());
    let (disk, consent) = (machine.simulation.disk(), Consent { acts: true, accepts_loss: true });
    let repair = repair_stopped(&disk, machine.options("/data", 1), Scope::default(), consent);
    machine.simulation.run(repair).unwrap().unwrap();
    machine.run(1, async |rig| {
        let left = offsets_left(&rig, partition).await;
        assert!(kept.iter().filter(|offset| **offset < 60).all(|it| left.contains(it)), "{kept:?} {left:?}");
    });
}
