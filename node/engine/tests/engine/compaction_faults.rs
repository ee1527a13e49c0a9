//! Compaction beside everything else: readers, writers, power loss, a failing disk, and changes to the topic.

use std::cell::Cell;
use std::time::Duration;

use fastrand::Rng;
use firn_catalog::Change;
use firn_engine::Query;
use firn_io::sleep;
use firn_records::{Batch, BatchBuilder, Codec, PartitionId};
use futures_lite::future::zip;

use crate::compaction::{COMPACT, EAGER};
use crate::keyed::{Keyed, last_of_each};
use crate::rig::{EVICTING, Machine, Rig, pass_seconds};

/// What is found was written, in that order; no key has lost its last value, and none has an older one back.
fn assert_sound(found: &[Keyed], written: &[Keyed]) {
    assert!(found.is_sorted_by(|one, next| one.offset < next.offset));
    assert!(found.iter().all(|record| *record == written[record.offset as usize]));
    assert_eq!(live(found), live(written));
}

fn live(records: &[Keyed]) -> Vec<Keyed> {
    last_of_each(records).into_iter().filter(|record| !record.is_tombstone).collect()
}

async fn write_some(rig: &Rig, partition: PartitionId, random: &mut Rng, written: &mut Vec<Keyed>) {
    for _ in 0..random.usize(5..40) {
        let keys = Vec::from_iter((0..random.usize(1..6)).map(|_| (random.u64(..40), random.u8(..5) == 0)));
        written.extend(rig.put(partition, Codec::ALL[random.usize(..5)], &keys).await);
        sleep(Duration::from_millis(random.u64(..150))).await;
    }
}

#[test]
fn a_log_agrees_with_a_plain_map_through_passes_reads_and_power_losses() {
    for seed in 0..6 {
        let (mut machine, mut random, mut written) = (Machine::new(seed), Rng::with_seed(seed), Vec::new());
        // Room for 4 to 20 keys.
        machine.compaction_bytes = Some(240 + 192 * seed as usize);
        let settings = [COMPACT, ("min.cleanable.dirty.ratio", "0.1"), ("delete.retention.ms", "2000")];
        let partition = machine.run(1, async |rig| rig.create("users", 3, &settings).await[2]);
        for _ in 0..6 {
            machine.run(random.usize(1..4), async |rig| {
                assert_sound(&rig.scan(partition, 0).await, &written);
                let (is_done, mut scans) = (Cell::new(false), Vec::new());
                let write = async {
                    write_some(&rig, partition, &mut random, &mut written).await;
                    is_done.set(true);
                };
                let read = async {
                    while !is_done.get() {
                        scans.push(rig.scan(partition, 0).await);
                        rig.offset(partition, Query::Time(0)).await;
                        sleep(Duration::from_millis(40)).await;
                    }
                };
                zip(write, read).await;
                for found in scans {
                    assert!(found.iter().all(|record| *record == written[record.offset as usize]));
                    let is_reached = |record: &&Keyed| found.last().is_some_and(|last| record.offset <= last.offset);
                    assert!(live(&written).iter().filter(is_reached).all(|record| found.contains(record)));
                }
            });
            machine.simulation.faults().lose_power();
        }
        machine.run(2, async |rig| {
            rig.alter(partition, &EAGER).await;
            pass_seconds(30).await;
            assert_eq!(rig.scan(partition, 0).await, live(&written), "seed {seed}");
            assert_eq!(rig.metric("firn_compaction_errors_total"), 0);
            assert!(machine.files(".log") <= 5 && machine.files(".log") == machine.files(".index"));
        });
    }
}

/// Sealed segments that are to be rewritten, merged and left alone, and a tombstone.
async fn fill(rig: &Rig) -> (PartitionId, Vec<Keyed>) {
    let partition = rig.create("users", 2, &[("delete.retention.ms", "1000")]).await[1];
    let mut written = rig.put_each(partition, (0..18).map(|number| number % 6).chain(10..19)).await;
    written.extend(rig.put(partition, Codec::Zstd, &[(1, true), (2, false), (2, false)]).await);
    (partition, written)
}

#[test]
fn a_power_loss_at_any_step_of_a_pass_loses_no_key_and_leaves_no_draft() {
    let filled = std::cell::RefCell::new(None);
    let test = async |machine: &Machine, rig: Rig, arm: &dyn Fn()| {
        let (partition, written) = fill(&rig).await;
        let others = rig.create("other", 2, &[("segment.bytes", "1MiB")]).await;
        filled.replace(Some((partition, written)));
        rig.alter(partition, &EAGER).await;
        arm();
        // These bring a checkpoint into the pass.
        machine.until_drafting().await;
        let large = |_| {
            let mut builder = BatchBuilder::new(Codec::None);
            builder.push(0, None, Some(&[7; 70_000]), &[]);
            Batch::from_stored(builder.finish()).unwrap()
        };
        for batch in (0..2).map(large) {
            rig.send(others[1], batch).await;
        }
        pass_seconds(8).await;
    };
    let steps = Machine::crash_everywhere(test, async |machine, rig, step| {
        let (partition, written) = filled.take().unwrap();
        assert_sound(&rig.scan(partition, 0).await, &written);
        pass_seconds(10).await;
        assert_eq!(rig.scan(partition, 0).await, live(&written), "step {step}");
        let files = machine.simulation.faults().files();
        let count = files.iter().filter(|path| path.to_string_lossy().contains("users")).count();
        assert!(count == 2 * machine.files(".index") && count <= 6, "step {step}: {files:?}");
    });
    assert!(steps > 40, "{steps}");
}

impl Machine {
    /// Returns once the first draft's file is there.
    async fn until_drafting(&self) {
        while self.files("-1.log") == 0 {
            sleep(Duration::from_micros(50)).await;
        }
    }
}

#[test]
fn a_topic_is_deleted_or_tiered_or_read_at_any_moment_of_a_pass() {
    for moment in 0..60 {
        let machine = Machine::new(moment);
        machine.run(2, async |rig| {
            let (partition, written) = fill(&rig).await;
            rig.alter(partition, &EAGER).await;
            machine.until_drafting().await;
            sleep(Duration::from_micros(moment * moment * 10)).await;
            match moment % 3 {
                0 => {
                    rig.change(Change::Delete(partition.topic)).await;
                    pass_seconds(10).await;
                    assert_eq!((machine.files(".log"), rig.metric("firn_deleted_topics")), (0, 0));
                }
                1 => {
                    rig.alter(partition, &[("cleanup.policy", "delete"), EVICTING[0], EVICTING[1]]).await;
                    assert!(rig.settled(partition).await.1 > 0);
                    assert_sound(&rig.scan(partition, 0).await, &written);
                }
                _ => {
                    for _ in 0..10 {
                        assert_sound(&rig.scan(partition, 0).await, &written);
                    }
                }
            }
            assert_eq!((rig.metric("firn_compaction_errors_total"), rig.metric("firn_read_errors_total")), (0, 0));
        });
    }
}

#[test]
fn a_full_disk_ends_a_pass_and_frees_its_draft() {
    let machine = Machine::new(1);
    machine.run(1, async |rig| {
        let (partition, written) = fill(&rig).await;
        rig.alter(partition, &EAGER).await;
        machine.until_drafting().await;
        machine.simulation.faults().set_capacity(4096);
        pass_seconds(20).await;
        assert!(rig.metric("firn_compaction_errors_total") > 0);
        assert_eq!((machine.files("-1.log"), rig.scan(partition, 0).await), (0, written.clone()));
        machine.simulation.faults().set_capacity(8 << 20);
        pass_seconds(60).await;
        assert_eq!(rig.scan(partition, 0).await, live(&written));
    });
}

#[test]
fn a_clean_stop_at_any_moment_of_a_pass_ends_it_and_the_next_start_finishes_the_work() {
    let mut cut_passes = 0;
    for moment in 0..40 {
        let machine = Machine::new(moment);
        let (partition, written) = machine.run(2, async |rig| {
            let filled = fill(&rig).await;
            rig.alter(filled.0, &EAGER).await;
            machine.until_drafting().await;
            sleep(Duration::from_micros(moment * moment * 20)).await;
            rig.engine.handle().close().await;
            // Another shard may take long to close.
            if moment % 2 == 1 {
                pass_seconds(1).await;
                let steps = machine.simulation.faults().steps();
                pass_seconds(10).await;
                assert_eq!(machine.simulation.faults().steps(), steps);
                assert_eq!((machine.files(".new"), rig.metric("firn_compaction_errors_total")), (0, 0));
            }
            cut_passes += u32::from(rig.passes() == 0);
            filled
        });
        machine.simulation.faults().lose_power();
        machine.run(1 + moment as usize % 3, async |rig| {
            assert_sound(&rig.scan(partition, 0).await, &written);
            pass_seconds(10).await;
            assert_eq!(rig.scan(partition, 0).await, live(&written), "moment {moment}");
            assert!(machine.files(".log") <= 3 && machine.files(".log") == machine.files(".index"));
        });
    }
    assert!((10..40).contains(&cut_passes), "{cut_passes}");
}

#[test]
fn damage_to_the_entry_of_a_swap_does_not_pass_for_a_torn_write_and_cost_both_copies() {
    let machine = Machine::new(1);
    let partition = machine.run(1, async |rig| {
        let (partition, _) = fill(&rig).await;
        rig.alter(partition, &EAGER).await;
        while machine.files("00000000000000000000.log") > 0 {
            sleep(Duration::from_micros(50)).await;
        }
        partition
    });
    const REPLACE: u8 = 10;
    let (faults, entry) = (machine.simulation.faults(), [&[REPLACE][..], &partition.topic.0].concat());
    let flip = || {
        let flip_in = |bytes: &mut Vec<u8>| {
            let place = bytes.windows(entry.len()).position(|window| window == entry);
            place.map(|place| bytes[place + entry.len()] ^= 1)
        };
        let journals = faults.files().into_iter().filter(|path| path.to_string_lossy().ends_with(".journal"));
        assert_eq!(journals.filter_map(|path| faults.edit(&path, flip_in)).count(), 1);
    };
    flip();
    let starts = machine.simulation.run(async { machine.start(1).await.is_ok() }).unwrap();
    assert_eq!((starts, machine.files("00000000000000000000-1.log")), (false, 1));
    flip();
    machine.run(1, async |rig| assert!(!rig.scan(partition, 0).await.is_empty()));
}
