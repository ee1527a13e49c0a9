//! Crashes a seeded workload at every step of the disk, and holds what comes back against a model.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use firn_io::sim::Simulation;
use firn_io::{sleep, spawn};
use firn_log::Table;
use firn_records::Offset;

use crate::rig::{KIB, Rig, batch, small};

const PARTITIONS: usize = 4;
const KEY: Bytes = Bytes::from_static(b"key");

/// What was sent, and how much of it the log is bound to keep.
#[derive(Default)]
struct History {
    marks: Vec<u64>,
    promised: usize,
    /// Offsets before this may have been trimmed.
    trimmed: u64,
}

#[derive(Default)]
struct Model {
    partitions: [History; PARTITIONS],
    /// The values that the keyed record was given.
    values: History,
    last_mark: u64,
}

type Shared = Rc<RefCell<Model>>;

async fn work(rig: &Rc<Rig>, model: &Shared, random: &mut fastrand::Rng, operations: usize) {
    for _ in 0..operations {
        // Partition 0 is busy and idempotent; 3 is so quiet that checkpoints carry its tail.
        let index = [0, 0, 0, 1, 1, 2, 3][random.usize(..7)];
        let (log, partition) = rig.open(index);
        model.borrow_mut().last_mark += 1;
        let mark = model.borrow().last_mark;
        match random.u8(..40) {
            0 => log.roll(&partition),
            1 | 2 => {
                let local = partition.sealed_offset().min(partition.bounds().end);
                model.borrow_mut().partitions[index].trimmed = local.0;
                let start = if random.bool() { local } else { Offset(0) };
                log.trim(&partition, start, local).await.unwrap();
            }
            3..6 => {
                model.borrow_mut().values.marks.push(mark);
                rig.logs[0].put(Table(0), KEY, Some(mark.to_string().into()));
                rig.logs[0].settle().await;
                let values = &mut model.borrow_mut().values;
                values.promised = values.marks.len();
            }
            choice => {
                let size_bytes = match (index, choice) {
                    (3, _) => 8 + random.usize(..200),
                    (_, 6) => 70 * KIB + random.usize(..50 * KIB),
                    _ => 8 + random.usize(..20 * KIB),
                };
                let count = model.borrow().partitions[index].marks.len();
                let appended = rig.stage(index, batch(mark, size_bytes, (index == 0).then_some(count as i32))).unwrap();
                assert_eq!((appended.base_offset.0, appended.is_duplicate), (count as u64, false));
                model.borrow_mut().partitions[index].marks.push(mark);
                let (acknowledged, model) = (rig.acknowledged(index), model.clone());
                spawn(async move {
                    acknowledged.await.unwrap();
                    let history = &mut model.borrow_mut().partitions[index];
                    history.promised = history.promised.max(count + 1);
                });
            }
        }
        // What a reader may have seen is a promise too.
        let history_end = partition.bounds().end.0 as usize;
        let promised = model.borrow().partitions[index].promised.max(history_end);
        model.borrow_mut().partitions[index].promised = promised;
        if random.bool() {
            sleep(Duration::from_micros(random.u64(..2000))).await;
        }
    }
}

/// Compares the log with the model, and then makes the model forget what was lost without having been promised.
async fn compare(rig: &Rig, model: &Shared) -> Result<(), String> {
    for index in 0..PARTITIONS {
        let bounds = rig.open(index).1.bounds();
        let found = rig.marks(index, bounds.local.0).await.map_err(|error| error.to_string())?;
        let history = &mut model.borrow_mut().partitions[index];
        let (local, end) = (bounds.local.0 as usize, bounds.end.0 as usize);
        if end < history.promised || bounds.local.0 > history.trimmed || history.marks.get(local..end) != Some(&found) {
            return Err(format!("partition {index} has {bounds:?} and was promised {}", history.promised));
        }
        history.marks.truncate(end);
        history.promised = end;
        if index == 0 && end > 0 && !rig.stage(0, batch(0, 8, Some(end as i32 - 1))).is_ok_and(|it| it.is_duplicate) {
            return Err("the producer's last batch was not recognised".into());
        }
    }
    let found =
        rig.logs[0].records(Table(0)).get(&KEY).map(|value| str::from_utf8(value).unwrap().parse::<u64>().unwrap());
    let values = &mut model.borrow_mut().values;
    let kept = found.map_or(0, |found| values.marks.iter().position(|&mark| mark == found).unwrap() + 1);
    if kept < values.promised {
        return Err(format!("the keyed record went back to {found:?}"));
    }
    values.marks.truncate(kept);
    values.promised = kept;
    Ok(())
}

/// One process: recover, compare, work. `Ok(None)` if it crashed.
fn live(
    simulation: &Simulation,
    model: &Shared,
    random: &mut fastrand::Rng,
    operations: usize,
) -> Result<Option<u64>, String> {
    let outcome = simulation.run(async {
        let rig = Rig::start(small(simulation.disk()), random.usize(1..=2)).await.map_err(|error| error.to_string())?;
        let rig = Rc::new(rig);
        compare(&rig, model).await?;
        work(&rig, model, random, operations).await;
        if random.bool() {
            for log in &rig.logs {
                log.close().await;
            }
        }
        Ok(rig.metric("firn_checkpoint_latency_seconds_count"))
    });
    outcome.ok().transpose()
}

/// Crashes at `step`, then again at a random step of recovery or of the work after it, and then compares once more.
/// Returns whether the first life got to its end instead.
fn crash_at(seed: u64, step: u64, prepare: impl Fn(&Simulation)) -> Result<bool, String> {
    let (simulation, model) = (Simulation::new(seed), Shared::default());
    prepare(&simulation);
    simulation.faults().crash_in(step);
    let checkpoints = live(&simulation, &model, &mut fastrand::Rng::with_seed(seed), 70)?;
    if let Some(checkpoints) = checkpoints {
        assert!(checkpoints > 2, "the workload is too small to show much");
    }
    let mut random = fastrand::Rng::with_seed(seed << 32 | step);
    for (next_crash, operations) in [(random.u64(1..90), 12), (u64::MAX, 0)] {
        // Otherwise it was kill -9, and the power may still fail later.
        if random.u8(..4) > 0 {
            simulation.faults().lose_power();
        }
        simulation.faults().crash_in(next_crash);
        let ended = live(&simulation, &model, &mut random, operations)?;
        assert!(ended.is_some() || next_crash != u64::MAX);
    }
    Ok(checkpoints.is_some())
}

/// Returns the count of steps, or the first loss.
fn crash_everywhere(seed: u64, prepare: impl Fn(&Simulation)) -> Result<u64, String> {
    for step in 1.. {
        if crash_at(seed, step, &prepare).map_err(|loss| format!("seed {seed}, step {step}: {loss}"))? {
            return Ok(step);
        }
    }
    unreachable!()
}

#[test]
fn no_crash_at_any_write_or_sync_loses_or_changes_an_acknowledged_record() {
    let seeds = std::env::var("FIRN_SEEDS").map_or(3, |count| count.parse().unwrap());
    for seed in 0..seeds {
        assert!(crash_everywhere(seed, |_| {}).unwrap() > 100);
    }
}

#[test]
fn the_crash_test_fails_when_any_kind_of_sync_is_taken_away() {
    for ending in [".journal", ".log", ".index.new", "roster.new", "/journal", "/0", "/topics"] {
        let loses = |seed| crash_everywhere(seed, |simulation| simulation.faults().ignore_syncs_of(ending)).is_err();
        assert!((0..3).any(loses), "nothing was lost without syncs of {ending}");
    }
}

#[test]
fn a_failed_write_or_sync_ends_the_process_and_loses_nothing() {
    let mut ended = 0;
    for step in (1..200).step_by(3) {
        let (simulation, model) = (Simulation::new(step), Shared::default());
        let mut random = fastrand::Rng::with_seed(step);
        let outcome = simulation.run(async {
            let rig = Rc::new(Rig::start(small(simulation.disk()), 1).await.unwrap());
            simulation.faults().fail_in(step);
            for mark in 0..60 {
                rig.stage(1, batch(mark, random.usize(8..30 * KIB), None)).unwrap();
                model.borrow_mut().partitions[1].marks.push(mark);
                rig.acknowledged(1).await.unwrap();
                model.borrow_mut().partitions[1].promised += 1;
            }
        });
        if let Err(crash) = outcome {
            assert!(crash.0.contains("Input/output error") && crash.0.contains("/data/"), "{crash}");
            ended += 1;
        }
        simulation.faults().lose_power();
        simulation.faults().fail_in(1 << 40);
        assert!(live(&simulation, &model, &mut random, 0).unwrap().is_some());
    }
    assert!(ended > 40, "{ended}");
}
