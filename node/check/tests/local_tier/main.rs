//! The check of the local tier, on the simulated disk.

mod rig;

use std::cell::Cell;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use firn_catalog::Catalog;
use firn_check::Kind::{Damaged, Gap, Missing, Orphan, Overlap, WrongSize};
use firn_check::{CheckError, Part, Scope, Subject, View};
use firn_io::sim::Simulation;
use firn_io::sleep;
use firn_records::{Offset, PartitionId};
use futures_util::future::join;

use self::rig::{Node, TOPIC, assert_finds, check, file, plant, scope, stopped};

#[test]
fn each_fault_of_a_segment_is_one_finding_running_or_stopped_and_nothing_is_written() {
    let machine = Simulation::new(1);
    let shallow = [
        (Missing, Part::Segment, file(0, "log")),
        (WrongSize, Part::Segment, file(10, "log")),
        (WrongSize, Part::Segment, file(20, "log")),
        (Missing, Part::Index, file(30, "index")),
        (Damaged, Part::Index, file(40, "index")),
        (Orphan, Part::Segment, file(5, "log")),
    ];
    let deep = [&shallow[..], &[50, 60].map(|base| (Damaged, Part::Segment, file(base, "log")))].concat();
    let running = async {
        let (disk, faults) = (machine.disk(), machine.faults());
        let node = Node::start(&disk).await;
        node.add_segments(8).await;
        assert_finds(&check(&disk, &node, scope(true)).await, &[]);
        for path in [file(0, "log"), file(0, "index"), file(30, "index")] {
            disk.remove(&path).await.unwrap();
        }
        faults.edit(&file(10, "log"), |bytes| bytes.truncate(5000));
        faults.edit(&file(20, "log"), |bytes| bytes.push(0));
        faults.edit(&file(40, "index"), |bytes| bytes[30] ^= 1);
        faults.edit(&file(50, "log"), |bytes| bytes[4000] ^= 1);
        faults.edit(&file(60, "log"), |bytes| bytes[20] ^= 1);
        plant(&disk, file(5, "log")).await;
        plant(&disk, file(5, "index")).await;
        assert_finds(&check(&disk, &node, scope(false)).await, &shallow);
        assert_finds(&check(&disk, &node, scope(true)).await, &deep);
    };
    machine.run(running).unwrap();
    let steps = machine.faults().steps();
    let report =
        machine.run(async { check(&machine.disk(), stopped(&machine.disk()).await, scope(true)).await }).unwrap();
    assert_finds(&report, &deep);
    let flipped = report.findings.iter().find(|it| file(50, "log") == it.place).unwrap();
    assert_eq!(flipped.offsets, Some(Offset(53)..Offset(54)));
    assert_eq!((machine.faults().steps(), report.tally.local_segments), (steps, 8));
}

#[test]
fn what_is_unknown_is_an_orphan_once_it_is_old_and_what_is_not_firns_is_only_listed() {
    let machine = Simulation::new(1);
    let test = async {
        let disk = machine.disk();
        let node = Node::start(&disk).await;
        node.add_segments(1).await;
        let gone = format!("/data/topics/gone-{}", "02".repeat(16));
        let stray = "/data/journal/00000000000000aa-0000000003.journal";
        let log = "00000000000000000000.log";
        for path in [format!("{gone}/0/{log}"), format!("{TOPIC}/1/{log}"), stray.into()] {
            plant(&disk, path).await;
        }
        let mut foreign = [
            "/data/journal/notes.journal".to_owned(),
            "/data/notes".to_owned(),
            "/data/topics/notes".to_owned(),
            format!("{gone}/0/notes"),
            format!("{TOPIC}/0/00000000000000000000-0.log"),
            format!("{TOPIC}/2/notes"),
            format!("{TOPIC}/notes"),
        ];
        for path in &foreign {
            plant(&disk, path).await;
        }
        plant(&disk, "/data/disk.toml").await;
        let patient = || Scope { grace: Duration::from_secs(60), ..scope(false) };
        assert_finds(&check(&disk, &node, patient()).await, &[]);

        sleep(Duration::from_secs(60)).await;
        let report = check(&disk, &node, patient()).await;
        let partition = (Orphan, Part::Folder, PathBuf::from(format!("{TOPIC}/1")));
        assert_finds(
            &report,
            &[(Orphan, Part::Folder, gone.into()), partition.clone(), (Orphan, Part::Journal, stray.into())],
        );
        foreign.sort();
        assert_eq!(Vec::from_iter(report.foreign.into_iter().map(|(_, place)| place)), foreign);
        assert_finds(&check(&disk, &node, Scope { topic: Some("orders".into()), ..patient() }).await, &[partition]);
    };
    machine.run(test).unwrap();
}

#[test]
fn eviction_and_rewrites_in_flight_raise_no_alarm_even_without_grace() {
    for seed in 0..10 {
        let machine = Simulation::new(seed);
        let test = async {
            let (disk, is_done) = (machine.disk(), Cell::new(false));
            let node = Node::start(&disk).await;
            let load = async {
                for _ in 0..15 {
                    node.add_segments(3).await;
                    let base = node.partition.bounds().local;
                    let mut rewrite = node.log.rewrite(&node.partition, base).await.unwrap();
                    rewrite
                        .push(firn_log::Stretch::Lost { offsets: base..base + 10, reason: String::new() })
                        .await
                        .unwrap();
                    rewrite.commit().await.unwrap();
                    node.offload_and_evict().await;
                }
                is_done.set(true);
            };
            let checks = async {
                while !is_done.get() {
                    assert_finds(&check(&disk, &node, scope(true)).await, &[]);
                }
            };
            join(load, checks).await;
        };
        machine.run(test).unwrap();
    }
}

#[test]
fn a_directory_is_clean_after_a_power_loss_at_any_step() {
    for seed in 0..60 {
        let machine = Simulation::new(seed);
        let crashed = machine.run(async {
            let node = Node::start(&machine.disk()).await;
            node.log.settle().await;
            machine.faults().crash_in(1 + 2 * seed);
            for _ in 0..100 {
                node.add_segments(2).await;
                node.offload_and_evict().await;
            }
        });
        assert!(crashed.is_err());
        machine.faults().lose_power();
        let patient = Scope { grace: Duration::from_secs(60), ..scope(true) };
        let report = machine.run(async { check(&machine.disk(), stopped(&machine.disk()).await, patient).await });
        assert_finds(&report.unwrap(), &[]);
    }
}

#[test]
fn a_remote_state_that_is_damaged_missing_or_old_is_found() {
    let machine = Simulation::new(1);
    let path = PathBuf::from(format!("{TOPIC}/0/remote.state"));
    let running = async {
        let disk = machine.disk();
        let node = Node::start(&disk).await;
        node.add_segments(2).await;
        node.offload_and_evict().await;
        let old = disk.read_whole(&path).await.unwrap().unwrap();
        node.add_segments(1).await;
        node.offload_and_evict().await;
        disk.remove(&path).await.unwrap();
        assert_finds(&check(&disk, &node, scope(false)).await, &[(Missing, Part::State, path.clone())]);
        old
    };
    let old = machine.run(running).unwrap();
    let test = async {
        let disk = machine.disk();
        let run = async || check(&disk, stopped(&disk).await, scope(false)).await;
        assert_finds(&run().await, &[(Missing, Part::State, path.clone())]);
        disk.write_whole(&path, &old).await.unwrap();
        let report = run().await;
        assert_finds(&report, &[(Gap, Part::Segment, format!("{TOPIC}/0").into())]);
        assert_eq!(report.findings[0].offsets, Some(Offset(20)..Offset(30)));
        machine.faults().edit(&path, |bytes| bytes[30] ^= 1);
        assert_finds(&run().await, &[(Damaged, Part::State, path.clone())]);
    };
    machine.run(test).unwrap();
}

/// A node whose journal says that the first segment ends here.
struct Misrecorded<'a>(&'a Node, Offset);

impl Subject for Misrecorded<'_> {
    async fn catalog(&self) -> Result<Arc<Catalog>, CheckError> {
        self.0.catalog().await
    }

    async fn view(&self, id: PartitionId) -> Result<Option<View>, CheckError> {
        let mut view = self.0.view(id).await?.unwrap();
        view.local.as_mut().unwrap().segments[0].summary.end_offset = self.1;
        Ok(Some(view))
    }
}

#[test]
fn segments_that_do_not_meet_are_a_gap_or_an_overlap() {
    let machine = Simulation::new(1);
    let test = async {
        let disk = machine.disk();
        let node = Node::start(&disk).await;
        node.add_segments(2).await;
        for (end, kind, offsets) in [(7, Gap, 7..10), (14, Overlap, 10..14)] {
            let report = check(&disk, Misrecorded(&node, Offset(end)), scope(false)).await;
            // The first segment's index tells the truth.
            assert_finds(&report, &[(kind, Part::Segment, file(10, "log")), (Damaged, Part::Index, file(0, "index"))]);
            let finding = report.findings.iter().find(|finding| finding.kind == kind).unwrap();
            assert_eq!(finding.offsets, Some(Offset(offsets.start)..Offset(offsets.end)));
        }
    };
    machine.run(test).unwrap();
}

#[test]
fn a_damaged_journal_is_one_finding_and_makes_no_orphans() {
    let machine = Simulation::new(1);
    let journal = |place: usize| {
        let files = machine.faults().files().into_iter();
        files.filter(|path| path.extension().is_some_and(|it| it == "journal")).nth(place).unwrap()
    };
    let running = async {
        let disk = machine.disk();
        let node = Node::start(&disk).await;
        node.add_segments(2).await;
        sleep(Duration::from_secs(1)).await;
        let (second, aside) = (journal(1), PathBuf::from("/data/journal/aside"));
        disk.rename(&second, &aside).await.unwrap();
        assert_finds(&check(&disk, &node, scope(false)).await, &[(Missing, Part::Journal, second.clone())]);
        disk.rename(&aside, &second).await.unwrap();
    };
    machine.run(running).unwrap();
    machine.faults().edit(&journal(0), |bytes| bytes[2 * 4096 + 100] ^= 1);
    let everything = Scope { tier: None, ..scope(true) };
    let report =
        machine.run(async { check(&machine.disk(), stopped(&machine.disk()).await, everything).await }).unwrap();
    let found = Vec::from_iter(report.findings.iter().map(|it| (it.kind, it.part, PathBuf::from(&it.place))));
    assert_eq!((found, report.unchecked.len()), (vec![(Damaged, Part::Journal, journal(0))], 1));
}
