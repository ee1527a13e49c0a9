//! What the log costs, and how it behaves when memory or the disk run short.

use std::time::Duration;

use firn_io::sim::Simulation;
use firn_io::{sleep, timeout};
use firn_log::{AppendError, LogOptions};
use firn_records::Offset;
use firn_settings::Size;

use crate::rig::{KIB, Rig, batch, files, mark_of, small};

fn with_rig(tune: impl FnOnce(&mut LogOptions), test: impl AsyncFnOnce(&Simulation, Rig)) {
    let simulation = Simulation::new(2);
    let mut options = small(simulation.disk());
    tune(&mut options);
    simulation.run(async { test(&simulation, Rig::start(options, 1).await.unwrap()).await }).unwrap();
}

#[test]
fn appends_that_arrive_together_share_a_commit_and_are_hidden_until_it_is_durable() {
    with_rig(
        |_| {},
        async |_, rig| {
            let before = rig.metric("firn_journal_commit_latency_seconds_count");
            assert!((0..50).all(|mark| rig.stage(mark as usize % 5, batch(mark, 100, None)).is_ok()));
            assert!(rig.read(0, 0, KIB).await.unwrap().is_empty());
            rig.acknowledged(0).await.unwrap();
            assert_eq!(rig.metric("firn_journal_commit_latency_seconds_count"), before + 1);
            assert_eq!(rig.marks(4, 0).await.unwrap(), Vec::from_iter((4..50).step_by(5)));
        },
    );
}

#[test]
fn quiet_partitions_cost_no_files_and_do_not_pin_the_journal() {
    with_rig(
        |options| options.budget.unwritten_bytes = 4096 * KIB,
        async |simulation, rig| {
            for index in 1..=100 {
                rig.append(index, 0..1, 50).await;
            }
            rig.append(0, 0..200, 30 * KIB).await;
            assert!(files(simulation, ".log").iter().all(|path| path.parent().unwrap().ends_with("0")));
            assert!(files(simulation, ".journal").len() <= 14, "{:?}", files(simulation, ".journal"));
            assert_eq!(rig.marks(100, 0).await.unwrap(), [0]);
        },
    );
}

#[test]
fn unwritten_records_stay_within_their_budget_however_many_partitions_share_it() {
    let tune = |options: &mut LogOptions| options.settings.checkpoint_bytes = Size(1 << 30);
    with_rig(tune, async |_, rig| {
        for mark in 0..600 {
            rig.append(mark as usize % 60, mark..mark + 1, 2 * KIB).await;
            assert!(rig.metric("firn_unwritten_bytes") <= 200 * KIB as u64);
            assert!(rig.metric("firn_tail_cache_bytes") <= 60 * KIB as u64);
        }
        assert_eq!(rig.marks(7, 0).await.unwrap(), Vec::from_iter((7..600).step_by(60)));
    });
}

#[test]
fn a_full_disk_refuses_appends_keeps_serving_and_recovers_alone() {
    with_rig(
        |options| options.settings.reserve_bytes = Size(1 << 20),
        async |simulation, rig| {
            simulation.faults().set_capacity(16 << 20);
            let mut count = 0;
            while rig.stage(0, batch(count, 50 * KIB, None)) != Err(AppendError::DiskFull) {
                rig.acknowledged(0).await.unwrap();
                count += 1;
            }
            assert_eq!(rig.marks(0, 0).await.unwrap(), Vec::from_iter(0..count));

            let (log, partition) = rig.open(0);
            log.trim(&partition, Offset(count / 2), Offset(0)).await.unwrap();
            sleep(Duration::from_secs(2)).await;
            rig.append(0, count..count + 20, 50 * KIB).await;
            assert_eq!(rig.marks(0, count / 2).await.unwrap(), Vec::from_iter(count / 2..count + 20));
        },
    );
}

#[test]
fn a_hung_disk_acknowledges_nothing_and_shows() {
    with_rig(
        |_| {},
        async |simulation, rig| {
            simulation.faults().set_hung(true);
            rig.stage(0, batch(0, 100, None)).unwrap();
            assert_eq!(timeout(Duration::from_secs(5), rig.acknowledged(0)).await, None);
            assert_eq!(rig.logs[0].commit_busy_for(), Duration::from_secs(5));
        },
    );
}

#[test]
fn a_sequential_reader_is_read_ahead_of_and_no_extent_is_read_twice() {
    with_rig(
        |options| options.budget.index_bytes = 100 * KIB,
        async |_, mut rig| {
            rig.segment_bytes = 2 << 20;
            rig.append(0, 0..300, 20 * KIB).await;
            rig.read(0, 0, 100 * KIB).await.unwrap();
            rig.read(0, 4, 200 * KIB).await.unwrap();
            sleep(Duration::from_secs(1)).await;
            assert!(rig.metric("firn_segment_read_bytes_total") >= 700 * KIB as u64);

            assert_eq!(rig.marks(0, 13).await.unwrap(), Vec::from_iter(13..300));
            assert!(rig.metric("firn_segment_read_bytes_total") <= rig.metric("firn_segment_written_bytes_total"));
        },
    );
}

#[test]
fn a_time_is_found_in_sealed_segments_the_open_one_and_memory() {
    with_rig(
        |_| {},
        async |_, mut rig| {
            rig.segment_bytes = 1 << 20;
            // Timestamps rise by ten, but every fifth record is from the past.
            let marks: Vec<u64> = (0..140).map(|n| if n % 5 == 4 { 1 } else { 10 * n + 10 }).collect();
            for &mark in &marks {
                rig.append(0, mark..mark + 1, 20 * KIB).await;
            }
            let (log, partition) = rig.open(0);
            for (time, from) in (0..1420).step_by(7).map(|time| (time, 0)).chain([(1, 54), (500, 100)]) {
                let found = log.next_at_time(&partition, time as i64, Offset(from as u64)).await.unwrap();
                let expected = (from..marks.len()).find(|&offset| marks[offset] >= time);
                assert_eq!(
                    found.map(|batch| (batch.base_offset().0 as usize, mark_of(&batch))),
                    expected.map(|at| (at, marks[at]))
                );
            }
        },
    );
}

#[test]
fn a_node_restarts_on_a_disk_that_something_else_has_filled() {
    let simulation = Simulation::new(3);
    let start = async || Rig::start(small(simulation.disk()), 1).await.unwrap();
    let filled = simulation.run(async {
        let rig = start().await;
        rig.append(0, 0..40, 10 * KIB).await;
        sleep(Duration::from_secs(2)).await;
        simulation.faults().set_capacity(0);
        sleep(Duration::from_secs(2)).await;
        assert_eq!(rig.stage(0, batch(40, 100, None)), Err(AppendError::DiskFull));
    });
    filled.unwrap();
    let size = |path: &std::path::PathBuf| simulation.faults().edit(path, |bytes| bytes.len() as u64);
    simulation.faults().set_capacity(files(&simulation, "").iter().map(size).sum());
    assert_eq!(simulation.run(async { start().await.marks(0, 0).await.unwrap() }).unwrap(), Vec::from_iter(0..40));
}

#[test]
fn producers_beyond_the_shards_budget_push_out_the_quiet_ones_of_any_partition() {
    with_rig(
        |_| {},
        async |_, rig| {
            let is_known = |index, sequence| rig.stage(index, batch(0, 8, Some(sequence))).unwrap().is_duplicate;
            assert!(!is_known(0, 0) && is_known(0, 0));
            for index in 2..300 {
                assert!(!is_known(index, 0) && !is_known(1, index as i32));
                sleep(Duration::from_millis(1)).await;
            }
            assert!(is_known(1, 295) && is_known(299, 0) && !is_known(0, 0));
        },
    );
}

#[test]
fn a_batch_that_a_full_disk_refused_is_not_overtaken_by_its_producers_next() {
    with_rig(
        |_| {},
        async |simulation, rig| {
            let send = |sequence| rig.stage(0, batch(0, 8, Some(sequence))).map(|appended| appended.base_offset.0);
            simulation.faults().set_capacity(0);
            sleep(Duration::from_secs(2)).await;
            assert_eq!(send(7), Err(AppendError::DiskFull));
            simulation.faults().set_capacity(1 << 30);
            sleep(Duration::from_secs(2)).await;
            assert_eq!(send(8), Err(AppendError::OutOfOrderSequence { sent: 8, expected: 7 }));
            assert_eq!([send(7), send(8)], [Ok(0), Ok(1)]);
        },
    );
}

#[test]
fn a_busy_partition_does_not_wait_behind_a_crowd_of_quiet_ones_that_are_sealed() {
    let tune = |options: &mut LogOptions| {
        options.budget.unwritten_bytes = 4096 * KIB;
        (options.settings.checkpoint_bytes, options.settings.journal_file_bytes) = (Size(16 << 20), Size(4 << 20));
    };
    with_rig(tune, async |_, mut rig| {
        rig.segment_bytes = 1 << 30;
        for index in 1..=300 {
            rig.append(index, 0..1, 50).await;
            let (log, partition) = rig.open(index);
            log.roll(&partition);
        }
        rig.append(0, 0..60, 200 * KIB).await;
        assert_eq!(rig.open(300).1.sealed_offset(), Offset(0));
    });
}

#[test]
fn closed_segments_alone_can_fill_the_budget_and_are_sealed_all_the_same() {
    with_rig(
        |options| options.settings.checkpoint_bytes = Size(1 << 30),
        async |_, rig| {
            for index in 0..60 {
                rig.append(index, 0..1, 110 * KIB).await;
            }
            sleep(Duration::from_secs(1)).await;
            assert_eq!(rig.metric("firn_unwritten_bytes"), 0);
            (0..60).map(|index| rig.open(index)).for_each(|(log, partition)| log.roll(&partition));
            sleep(Duration::from_secs(5)).await;
            assert!((0..60).all(|index| rig.open(index).1.sealed_offset() == Offset(1)));
        },
    );
}
