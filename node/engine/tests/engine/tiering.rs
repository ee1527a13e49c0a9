use std::cell::Cell;
use std::time::Duration;

use firn_engine::{Query, ReadError};
use firn_io::{sleep, wall_ms};
use firn_store::{ErrorKind, Operation, Store, Verdict};

use crate::rig::{EVICTING, Machine};

#[test]
fn size_retention_counts_a_segment_in_both_tiers_once() {
    for seed in 0..8 {
        let machine = Machine::new(seed);
        machine.run(1, async |rig| {
            let settings =
                [("remote.storage.enable", "true"), ("retention.bytes", "50000"), ("local.retention.bytes", "30000")];
            let partition = rig.create("orders", 1, &settings).await[0];
            rig.append(partition, 0..25).await;
            assert_eq!(rig.settled(partition).await, (0, 10, Some(19)));
            rig.append(partition, 25..55).await;
            assert_eq!(rig.settled(partition).await, (30, 40, Some(49)));
            // Only sealed segments have an index. The open one may have no file at all until the next checkpoint.
            assert_eq!((machine.objects(".log").await, machine.files(".index")), (2, 1));
            assert_eq!(rig.read_all(partition).await, 30..55);
            assert!(matches!(rig.read(partition, 29, 1).await, Err(ReadError::OutOfRange(_))));
        });
    }
}

#[test]
fn time_retention_seals_a_quiet_partition_and_takes_it_out_of_each_tier_in_turn() {
    let machine = Machine::new(2);
    let partition = machine.run(1, async |rig| {
        let settings = [("remote.storage.enable", "true"), ("retention.ms", "60s"), ("local.retention.ms", "25s")];
        let partition = rig.create("orders", 1, &settings).await[0];
        rig.append(partition, 0..13).await;
        assert_eq!(rig.settled(partition).await, (0, 0, Some(9)));
        assert_eq!(rig.settled(partition).await, (0, 13, Some(12)));
        assert_eq!(rig.read_all(partition).await, 0..13);
        sleep(Duration::from_secs(10)).await;
        assert_eq!(rig.settled(partition).await, (13, 13, None));
        assert_eq!((machine.objects(".log").await, machine.files(".log")), (0, 0));
        partition
    });
    machine.run(2, async |rig| {
        rig.append(partition, 13..25).await;
        assert_eq!(rig.settled(partition).await, (13, 13, Some(22)));
    });
}

#[test]
fn a_topic_that_is_not_tiered_rolls_by_age_and_expires_without_the_bucket() {
    let machine = Machine::new(3);
    machine.run(1, async |rig| {
        let settings = [("segment.ms", "5s"), ("retention.ms", "30s"), ("local.retention.bytes", "1")];
        let partition = rig.create("orders", 1, &settings).await[0];
        rig.append(partition, 0..3).await;
        assert_eq!((rig.settled(partition).await, machine.files(".index")), ((0, 0, None), 1));
        rig.append(partition, 3..5).await;
        assert_eq!(rig.settled(partition).await, (3, 3, None));
        assert_eq!((machine.objects(".log").await, rig.offset(partition, Query::FirstToOffload).await), (0, None));
    });
}

#[test]
fn an_outage_keeps_local_data_shows_as_lag_and_is_caught_up_alone() {
    let machine = Machine::new(4);
    machine.run(1, async |rig| {
        let partition = rig.create("orders", 1, &EVICTING).await[0];
        rig.append(partition, 0..15).await;
        assert_eq!(rig.settled(partition).await, (0, 10, Some(9)));
        machine.set_outage(true);
        rig.append(partition, 15..45).await;
        sleep(Duration::from_secs(600)).await;
        assert_eq!(rig.settled(partition).await, (0, 10, Some(9)));
        assert_eq!(rig.metric("firn_offload_lag_segments"), 3);
        assert!(rig.metric("firn_offload_lag_seconds") >= 600 && rig.metric("firn_offload_errors_total") > 0);
        assert!(matches!(rig.read(partition, 0, 1).await, Err(ReadError::Unavailable(_))));
        assert_eq!(rig.read(partition, 10, 1).await, Ok(vec![10]));

        machine.set_outage(false);
        assert_eq!(rig.settled(partition).await, (0, 40, Some(39)));
        assert_eq!((rig.metric("firn_offload_lag_bytes"), rig.read_all(partition).await), (0, 0..45));
    });
}

#[test]
fn segments_that_expire_during_an_outage_leave_no_hole_in_the_remote_tier() {
    let machine = Machine::new(5);
    machine.run(1, async |rig| {
        let partition = rig.create("orders", 1, &[EVICTING[0], EVICTING[1], ("retention.bytes", "50000")]).await[0];
        rig.append(partition, 0..15).await;
        rig.settled(partition).await;
        machine.set_outage(true);
        rig.append(partition, 15..75).await;
        assert_eq!(rig.settled(partition).await, (50, 50, Some(9)));
        machine.set_outage(false);
        assert_eq!(rig.settled(partition).await, (50, 70, Some(69)));
        assert_eq!((machine.objects(".log").await, rig.read_all(partition).await), (2, 50..75));
    });
}

#[test]
fn times_are_found_in_either_tier() {
    Machine::new(6).run(2, async |rig| {
        let (partition, first) = (rig.create("orders", 2, &EVICTING).await[1], wall_ms());
        assert_eq!(rig.offset(partition, Query::MaxTimestamp).await, None);
        for offset in 0..25 {
            rig.append_at(partition, offset, first + if offset == 14 { 1000 } else { 10 * offset as i64 }).await;
        }
        assert_eq!(rig.settled(partition).await.1, 20);
        for (after, offset) in [(-5, Some(0)), (91, Some(10)), (200, Some(14)), (1001, None)] {
            assert_eq!(rig.offset(partition, Query::Time(first + after)).await, offset);
        }
        assert_eq!(rig.offset(partition, Query::MaxTimestamp).await, Some(14));
        rig.append_at(partition, 25, first + 2000).await;
        assert_eq!(rig.offset(partition, Query::Time(first + 1001)).await, Some(25));
        assert_eq!(rig.offset(partition, Query::FirstToOffload).await, Some(20));
    });
}

#[test]
fn a_power_loss_at_any_step_of_start_offload_eviction_and_expiry_loses_nothing_and_leaves_no_orphan() {
    for step in 1.. {
        let (machine, acknowledged) = (Machine::new(step), Cell::new(None));
        machine.simulation.faults().crash_in(step);
        let ended = machine.simulation.run(async {
            let rig = machine.start(2).await.unwrap();
            let partition = rig.create("orders", 2, &[EVICTING[0], EVICTING[1], ("retention.bytes", "50000")]).await[1];
            for offset in 0..45 {
                acknowledged.set(Some((partition, offset)));
                rig.append(partition, offset..offset + 1).await;
                sleep(Duration::from_millis(3)).await;
            }
            rig.settled(partition).await;
        });
        machine.simulation.faults().crash_in(u64::MAX);
        machine.simulation.faults().lose_power();
        machine.run(1 + step as usize % 3, async |rig| {
            let Some((partition, acknowledged)) = acknowledged.get() else { return };
            let end = rig.offset(partition, Query::End).await.unwrap();
            assert!(end >= acknowledged, "step {step}");
            rig.append(partition, end..45).await;
            assert_eq!(rig.settled(partition).await, (20, 40, Some(39)), "step {step}");
            assert_eq!(rig.read_all(partition).await, 20..45);
            let objects =
                [machine.objects(".log").await, machine.objects(".index").await, machine.objects(".manifest").await];
            assert_eq!((objects, machine.files(".log") <= 1), ([2; 3], true), "step {step}");
        });
        if ended.is_ok() {
            assert!(step > 150);
            break;
        }
    }
}

#[test]
fn local_copies_stay_once_the_bucket_is_found_to_have_lost_the_prefix_or_the_head() {
    for lost in ["owner", "head"] {
        let machine = Machine::new(7);
        machine.run(1, async |rig| {
            let partition = rig.create("orders", 1, &[EVICTING[0], ("local.retention.ms", "100s")]).await[0];
            rig.append(partition, 0..15).await;
            assert_eq!(rig.settled(partition).await, (0, 0, Some(9)));
            let keys = machine.store.list_all("").await.unwrap().into_iter().map(|entry| entry.key);
            machine.store.delete(&Vec::from_iter(keys.filter(|key| key.ends_with(lost)))).await.unwrap();
            sleep(Duration::from_secs(40)).await;
            rig.append(partition, 15..25).await;
            sleep(Duration::from_secs(100)).await;
            assert_eq!(rig.settled(partition).await, (0, 0, Some(9)), "{lost}");
        });
    }
}

#[test]
fn a_bucket_that_refuses_deletes_does_not_stop_offload() {
    let machine = Machine::new(8);
    machine.run(1, async |rig| {
        let partition = rig.create("orders", 1, &[EVICTING[0], EVICTING[1], ("retention.bytes", "50000")]).await[0];
        machine.store.set_hook(|call| async move {
            if call.operation == Operation::Delete { Verdict::Fail(ErrorKind::Denied) } else { Verdict::Proceed }
        });
        for end in (10..100).step_by(10) {
            rig.append(partition, end - 10..end).await;
            sleep(Duration::from_secs(30)).await;
        }
        assert_eq!(rig.settled(partition).await, (60, 80, Some(79)));
    });
}
