//! Deleting records and topics.

use std::time::Duration;

use firn_catalog::Change;
use firn_engine::{OrderError, Query, Read, ReadError};
use firn_io::{sleep, wall_ms};
use firn_records::{Offset, PartitionId};
use firn_store::{ErrorKind, Operation, Store, Verdict};
use futures_lite::future::zip;

use crate::rig::{EVICTING, Machine, Rig};

impl Rig {
    async fn expire(&self, partition: PartitionId, start: u64) -> Result<u64, OrderError> {
        let outcomes = self.engine.expire_before(vec![(partition, Some(Offset(start)))]).await;
        outcomes.unwrap().remove(0).map(|start| start.0)
    }
}

impl Machine {
    /// The files and the objects of the topics of this name.
    async fn remains(&self, name: &str) -> (usize, usize) {
        let files = self.simulation.faults().files();
        let files = files.iter().filter(|path| path.to_string_lossy().contains(name)).count();
        (files, self.store.list_all(name).await.unwrap().len())
    }
}

#[test]
fn the_start_moves_within_either_tier_and_the_segments_before_it_go() {
    let machine = Machine::new(1);
    let partition = machine.run(2, async |rig| {
        let partition = rig.create("orders", 2, &EVICTING).await[1];
        rig.append(partition, 0..45).await;
        rig.settled(partition).await;
        assert_eq!(rig.expire(partition, 46).await, Err(OrderError::BeyondEnd(Offset(45))));
        assert_eq!((rig.expire(partition, 23).await, rig.expire(partition, 5).await), (Ok(23), Ok(23)));
        assert_eq!((rig.settled(partition).await, machine.objects(".log").await), ((23, 40, Some(39)), 2));
        assert_eq!(rig.expire(partition, 42).await, Ok(42));
        partition
    });
    machine.simulation.faults().lose_power();
    machine.run(1, async |rig| {
        assert_eq!((rig.settled(partition).await, machine.objects(".log").await), ((42, 42, None), 0));
        rig.append(partition, 45..55).await;
        assert_eq!((rig.settled(partition).await, rig.read_all(partition).await), ((42, 50, Some(49)), 42..55));
        assert_eq!(rig.expire(partition, 55).await, Ok(55));
        assert_eq!(rig.settled(partition).await, (55, 55, None));
        assert_eq!((machine.objects(".log").await, machine.files(".log")), (0, 0));
    });
}

#[test]
fn a_start_in_mid_segment_during_an_outage_or_a_pause_does_not_stick_the_offload() {
    for is_paused in [false, true] {
        let machine = Machine::new(2);
        machine.run(1, async |rig| {
            let partition = rig.create("orders", 1, &EVICTING[..1]).await[0];
            rig.append(partition, 0..15).await;
            rig.settled(partition).await;
            machine.set_outage(!is_paused);
            rig.alter(partition, &[("remote.log.copy.disable", &is_paused.to_string())]).await;
            rig.append(partition, 15..55).await;
            assert_eq!(rig.expire(partition, 35).await, Ok(35));
            rig.settled(partition).await;
            machine.set_outage(false);
            rig.alter(partition, &[("remote.log.copy.disable", "false"), EVICTING[1]]).await;
            assert_eq!((rig.settled(partition).await, rig.read_all(partition).await), ((35, 50, Some(49)), 35..55));
            assert_eq!(machine.objects(".log").await, 2);
        });
    }
}

#[test]
fn the_highest_timestamp_is_that_of_a_record_that_is_left() {
    Machine::new(3).run(1, async |rig| {
        let (partition, first) = (rig.create("orders", 1, &[]).await[0], wall_ms());
        for (offset, after) in (0..).zip([900, 5, 70, 3, 70, 1]) {
            rig.append_at(partition, offset, first + after).await;
        }
        for (start, highest) in [(0, Some(0)), (1, Some(2)), (3, Some(4)), (5, Some(5)), (6, None)] {
            rig.expire(partition, start).await.unwrap();
            assert_eq!(rig.offset(partition, Query::MaxTimestamp).await, highest);
        }
    });
}

#[test]
fn a_topic_that_is_deleted_in_an_outage_frees_the_disk_at_once_and_the_bucket_later() {
    let machine = Machine::new(4);
    machine.run(2, async |rig| {
        let partitions = rig.create("orders", 2, &EVICTING).await;
        for &partition in &partitions {
            rig.append(partition, 0..25).await;
        }
        rig.settled(partitions[0]).await;
        machine.set_outage(true);
        rig.append(partitions[1], 25..45).await;
        let waiting = [Read { partition: partitions[1], offset: Offset(45), max_bytes: 1 }];
        let waiting = rig.fetch(&waiting, 1, Duration::from_secs(3600));
        let (read, _) = zip(waiting, rig.change(Change::Delete(partitions[0].topic))).await;
        assert_eq!(read, [Err(ReadError::UnknownPartition)]);
        sleep(Duration::from_secs(30)).await;
        assert_eq!(
            (machine.files(".log"), rig.metric("firn_deleted_topics"), rig.metric("firn_unwritten_bytes")),
            (0, 1, 0)
        );
    });
    machine.run(1, async |rig| {
        let reborn = rig.create("orders", 1, &[]).await[0];
        rig.append(reborn, 0..2).await;
        machine.set_outage(false);
        rig.settled(reborn).await;
        assert_eq!((machine.remains("orders").await, rig.metric("firn_deleted_topics")), ((0, 0), 0));
        assert_eq!(rig.read_all(reborn).await, 0..2);
    });
}

#[test]
fn one_odd_segment_blocks_no_other_deletion_and_is_not_forgotten() {
    let machine = Machine::new(6);
    machine.run(1, async |rig| {
        let partitions = rig.create("orders", 2, &[EVICTING[0], EVICTING[1], ("retention.ms", "60s")]).await;
        let odd = format!("/0/{:020}-", 0);
        machine.store.set_hook(move |call| {
            let is_odd = call.operation == Operation::Delete && call.key.contains(&odd);
            std::future::ready(if is_odd { Verdict::Fail(ErrorKind::Denied) } else { Verdict::Proceed })
        });
        for first in [0, 30] {
            for &partition in &partitions {
                rig.append(partition, first..first + 30).await;
            }
            sleep(Duration::from_secs(70)).await;
            for &partition in &partitions {
                assert_eq!(rig.settled(partition).await, (first + 30, first + 30, None));
            }
            assert_eq!(machine.objects(".log").await, 1);
        }
        let other = rig.create("other", 1, &EVICTING).await[0];
        rig.append(other, 0..5).await;
        rig.append(partitions[0], 60..75).await;
        sleep(Duration::from_secs(1)).await;
        assert_eq!(rig.offset(partitions[0], Query::LastOffloaded).await, Some(69));

        rig.change(Change::Delete(partitions[0].topic)).await;
        rig.change(Change::Delete(other.topic)).await;
        sleep(Duration::from_secs(60)).await;
        assert_eq!((machine.remains("orders").await.1, rig.metric("firn_deleted_topics")), (3, 1));
        machine.store.clear_hook();
        sleep(Duration::from_secs(20)).await;
        assert_eq!((machine.remains("orders").await, rig.metric("firn_deleted_topics")), ((0, 0), 0));
    });
}

#[test]
fn segments_with_odd_timestamps_expire_from_both_tiers() {
    let machine = Machine::new(7);
    machine.run(1, async |rig| {
        let partition = rig.create("orders", 1, &[EVICTING[0], EVICTING[1], ("retention.ms", "60s")]).await[0];
        for offset in 0..45 {
            rig.append_at(partition, offset, [-1, i64::MAX, 0, -2, wall_ms()][offset as usize / 10]).await;
        }
        assert_eq!(rig.settled(partition).await, (0, 40, Some(39)));
        sleep(Duration::from_secs(3700)).await;
        assert_eq!(rig.settled(partition).await, (45, 45, None));
        assert_eq!((machine.objects(".log").await, machine.files(".log")), (0, 0));
    });
}

#[test]
fn a_bucket_that_never_answers_does_not_keep_a_deleted_topic_on_the_disk() {
    let machine = Machine::new(5);
    machine.run(1, async |rig| {
        let partition = rig.create("orders", 1, &EVICTING).await[0];
        rig.settled(partition).await;
        machine.store.set_hook(|_| std::future::pending());
        rig.append(partition, 0..25).await;
        rig.settled(partition).await;
        rig.change(Change::Delete(partition.topic)).await;
        sleep(Duration::from_secs(1)).await;
        assert_eq!((machine.files(".log"), machine.files("remote.state")), (0, 1));
    });
}

#[test]
fn a_power_loss_at_any_step_of_a_deletion_leaves_all_of_the_topic_or_nothing() {
    let test = async |_: &Machine, rig: Rig, arm: &dyn Fn()| {
        let (doomed, other) = (rig.create("doomed", 2, &EVICTING).await, rig.create("other", 1, &[]).await[0]);
        rig.append(doomed[0], 0..25).await;
        rig.settled(doomed[0]).await;
        // Its segments are still being sealed and offloaded when the topic goes, and a checkpoint is near.
        rig.append(doomed[1], 0..21).await;
        arm();
        zip(rig.change(Change::Delete(doomed[0].topic)), rig.append(other, 0..12)).await;
        rig.settled(other).await;
    };
    let steps = Machine::crash_everywhere(test, async |machine, rig, step| {
        let catalog = rig.engine.catalog();
        rig.read_all(catalog.topic("other").unwrap().partition(0).unwrap()).await;
        if let Some(topic) = catalog.topic("doomed") {
            assert_eq!(rig.read_all(topic.partition(0).unwrap()).await, 0..25, "step {step}");
            assert_eq!(rig.read_all(topic.partition(1).unwrap()).await, 0..21, "step {step}");
        } else {
            sleep(Duration::from_secs(20)).await;
            assert_eq!(
                (machine.remains("doomed").await, rig.engine.catalog().deleted().len()),
                ((0, 0), 0),
                "step {step}"
            );
        }
    });
    assert!(steps > 20);
}

#[test]
fn a_read_that_a_deletion_overtakes_finds_no_partition() {
    let machine = Machine::new(1);
    machine.run(1, async |rig| {
        let partition = rig.create("orders", 1, &EVICTING).await[0];
        rig.append(partition, 0..25).await;
        rig.settled(partition).await;
        machine.store.set_hook(|_| async {
            sleep(Duration::from_millis(100)).await;
            Verdict::Proceed
        });
        let (read, _) = zip(rig.read(partition, 0, 1 << 20), rig.change(Change::Delete(partition.topic))).await;
        assert_eq!(read, Err(ReadError::UnknownPartition));
    });
}
