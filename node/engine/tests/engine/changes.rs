//! Settings that change while a topic has data.

use std::time::Duration;

use firn_catalog::{Alteration, Change};
use firn_engine::{OrderError, Query};
use firn_io::sleep;
use firn_records::{Offset, PartitionId};

use crate::rig::{EVICTING, Machine, Rig};

pub const OFF: [(&str, &str); 2] = [("remote.storage.enable", "false"), ("remote.log.delete.on.disable", "true")];

/// Offsets 0 to 19 are in the bucket alone, 20 to 39 in both tiers, and 40 to 44 on the disk alone.
async fn fill(rig: &Rig) -> PartitionId {
    let partition = rig.create("orders", 2, &[EVICTING[0], ("local.retention.bytes", "50000")]).await[1];
    rig.append(partition, 0..45).await;
    assert_eq!(rig.settled(partition).await, (0, 20, Some(39)));
    partition
}

#[test]
fn a_topic_with_data_is_tiered_paused_and_resumed_without_a_restart() {
    Machine::new(1).run(2, async |rig| {
        let partition = rig.create("orders", 2, &[]).await[1];
        rig.append(partition, 0..25).await;
        rig.alter(partition, &EVICTING).await;
        assert_eq!(rig.settled(partition).await, (0, 20, Some(19)));

        rig.alter(partition, &[("remote.log.copy.disable", "true"), ("local.retention.bytes", "-2")]).await;
        rig.append(partition, 25..55).await;
        assert_eq!(rig.engine.offload_now(vec![partition]).await.unwrap(), [Err(OrderError::OffloadPaused)]);
        assert_eq!((rig.settled(partition).await, rig.read_all(partition).await), ((0, 20, Some(19)), 0..55));
        rig.alter(partition, &[("retention.bytes", "90000")]).await;
        assert_eq!(rig.settled(partition).await, (10, 20, Some(19)));

        rig.alter(partition, &[("remote.log.copy.disable", "false"), EVICTING[1]]).await;
        assert_eq!(rig.engine.offload_now(vec![partition]).await.unwrap(), [Ok(Offset(55))]);
        assert_eq!(rig.settled(partition).await, (10, 50, Some(54)));
    });
}

#[test]
fn tiering_that_is_turned_off_empties_the_bucket_and_can_be_turned_on_again() {
    let machine = Machine::new(2);
    machine.run(2, async |rig| {
        let partition = fill(&rig).await;
        // This leaves the indexes of the segments that are in both tiers in the cache.
        assert_eq!(rig.read_all(partition).await, 0..45);
        rig.alter(partition, &OFF).await;
        assert_eq!((rig.settled(partition).await, machine.objects(".log").await), ((20, 20, None), 0));
        rig.alter(partition, &EVICTING).await;
        assert_eq!((rig.settled(partition).await, rig.read_all(partition).await), ((20, 40, Some(39)), 20..45));
    });
}

#[test]
fn nothing_is_evicted_while_the_emptying_of_the_bucket_is_in_doubt() {
    let machine = Machine::new(3);
    machine.run(1, async |rig| {
        let partition = fill(&rig).await;
        machine.leave_heads_in_doubt();
        rig.alter(partition, &OFF).await;
        rig.settled(partition).await;
        rig.alter(partition, &EVICTING).await;
        assert_eq!(rig.settled(partition).await, (20, 20, Some(39)));
        machine.set_outage(false);
        assert_eq!((rig.settled(partition).await, rig.read_all(partition).await), ((20, 40, Some(39)), 20..45));
    });
}

#[test]
fn a_power_loss_while_tiering_goes_off_and_on_keeps_every_local_record() {
    let test = async |_: &Machine, rig: Rig, arm: &dyn Fn()| {
        let partition = fill(&rig).await;
        arm();
        rig.alter(partition, &OFF).await;
        sleep(Duration::from_secs(2)).await;
        rig.alter(partition, &EVICTING).await;
        rig.settled(partition).await;
    };
    let steps = Machine::crash_everywhere(test, async |machine, rig, step| {
        let partition = rig.engine.catalog().topic("orders").unwrap().partition(1).unwrap();
        rig.alter(partition, &EVICTING).await;
        let (start, local, offloaded) = rig.settled(partition).await;
        assert!(matches!((start, local, offloaded), (0 | 20, 40, Some(39))), "step {step}");
        assert_eq!(rig.read_all(partition).await, start..45);
        assert_eq!(machine.objects(".log").await as u64, 4 - start / 10, "step {step}");
    });
    assert!(steps > 30);
}

#[test]
fn added_partitions_take_records_and_survive_a_restart_on_other_cores() {
    let machine = Machine::new(4);
    let partitions = machine.run(2, async |rig| {
        let first = rig.create("orders", 1, &[]).await[0];
        rig.append(first, 0..3).await;
        rig.create("other", 1, &[]).await;
        let grown =
            rig.change(Change::Alter(first.topic, Alteration { partitions: Some(3), ..Default::default() })).await;
        rig.append(grown[1], 0..3).await;
        rig.append(grown[2], 0..3).await;
        grown
    });
    machine.run(3, async |rig| {
        for partition in partitions {
            assert_eq!(rig.offset(partition, Query::End).await, Some(3));
        }
    });
}

#[test]
fn segments_are_listed_through_both_tiers() {
    Machine::new(5).run(2, async |rig| {
        let partition = fill(&rig).await;
        let segments = rig.engine.segments(partition, Offset(15), 10).await.unwrap().unwrap();
        let segments = segments.iter().map(|it| (it.summary.base_offset.0, it.is_local, it.is_remote, it.is_sealed));
        let expected =
            [(10, false, true, true), (20, true, true, true), (30, true, true, true), (40, true, false, false)];
        assert_eq!(Vec::from_iter(segments), expected);
    });
}
