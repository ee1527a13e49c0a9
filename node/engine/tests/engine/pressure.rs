//! A disk that is fuller than the threshold. `settled` gives the start, the first local offset and the last offloaded.

use std::time::Duration;

use firn_engine::{Append, Query};
use firn_io::{sleep, timeout, wall_ms};
use firn_records::{Batch, BatchBuilder, Codec, PartitionId};
use firn_store::{ErrorKind, Operation, Verdict};

use crate::rig::{Machine, Rig, SEGMENT_BYTES, pass_seconds};

const TIERED: (&str, &str) = ("remote.storage.enable", "true");

impl Rig {
    async fn used_bytes(&self) -> u64 {
        self.engine.disk().await.1.unwrap().used_bytes
    }

    fn used_percent(&self) -> u64 {
        100 - 100 * self.metric("firn_disk_free_bytes") / self.metric("firn_disk_capacity_bytes")
    }

    async fn written(&self, name: &str, count: u64, settings: &[(&str, &str)]) -> PartitionId {
        let partition = self.create(name, 1, settings).await[0];
        self.append(partition, 0..count).await;
        pass_seconds(10).await;
        partition
    }
}

impl Machine {
    /// Shrinks the disk until just under this many segments lie between its use and the aim of eviction.
    async fn squeeze(&self, rig: &Rig, segments: u64) {
        let aim_bytes = rig.used_bytes().await - segments * SEGMENT_BYTES + SEGMENT_BYTES / 2;
        self.simulation.faults().set_capacity(aim_bytes * 100 / 83);
    }
}

#[test]
fn the_oldest_offloaded_segments_of_any_shard_make_room_and_no_others() {
    let machine = Machine::new(1);
    machine.run(2, async |rig| {
        let local = rig.written("local", 25, &[]).await;
        let paused = rig.written("paused", 25, &[TIERED]).await;
        rig.alter(paused, &[("remote.log.copy.disable", "true")]).await;
        let first = rig.written("first", 100, &[TIERED, ("offload.deletion.lag.ms", "1d")]).await;
        let second = rig.written("second", 105, &[TIERED]).await;
        rig.append(first, 100..205).await;
        assert_eq!((rig.settled(first).await, rig.metric("firn_disk_pressure")), ((0, 0, Some(199)), 0));

        machine.squeeze(&rig, 15).await;
        assert_eq!((rig.settled(first).await.1, rig.settled(second).await.1), (100, 50));
        assert_eq!((rig.settled(local).await.1, rig.settled(paused).await), (0, (0, 0, Some(19))));
        assert!((75..=83).contains(&rig.used_percent()) && rig.metric("firn_disk_pressure") == 0);
        assert_eq!(rig.metric("firn_disk_pressure_evicted_bytes_total").div_ceil(SEGMENT_BYTES), 15);
        assert_eq!((rig.read_all(first).await, rig.read_all(second).await), (0..205, 0..105));
    });
}

#[test]
fn segments_that_a_threshold_holds_back_are_offloaded_to_make_room() {
    let machine = Machine::new(2);
    machine.run(1, async |rig| {
        let partition = rig.written("orders", 205, &[("offload.threshold.bytes", "1GiB")]).await;
        assert_eq!(rig.settled(partition).await, (0, 0, None));
        machine.squeeze(&rig, 6).await;
        let (_, local, offloaded) = rig.settled(partition).await;
        assert!((50..=70).contains(&local) && offloaded == Some(199), "{local} {offloaded:?}");
        rig.append(partition, 205..211).await;
        assert_eq!((rig.settled(partition).await.2, rig.read_all(partition).await), (Some(199), 0..211));
    });
}

#[test]
fn a_large_open_segment_is_sealed_if_nothing_else_makes_room() {
    let machine = Machine::new(3);
    machine.run(1, async |rig| {
        let small = rig.written("small", 3, &[TIERED]).await;
        let large = rig.written("large", 200, &[TIERED, ("segment.bytes", "1GiB")]).await;
        machine.squeeze(&rig, 6).await;
        assert_eq!((rig.settled(large).await, rig.settled(small).await), ((0, 200, Some(199)), (0, 0, None)));
    });
}

#[test]
fn bursts_that_outrun_the_bucket_and_fill_the_disk_never_leave_the_node_stuck() {
    for seed in 0..4 {
        let machine = Machine::new(seed);
        machine.simulation.faults().set_capacity(4 << 20);
        machine.run(1 + seed as usize % 2, async |rig| {
            let partitions = rig.create("orders", 2, &[TIERED, ("segment.bytes", "1MiB")]).await;
            machine.store.set_hook(|_| async {
                sleep(Duration::from_millis(500)).await;
                Verdict::Proceed
            });
            let mut builder = BatchBuilder::new(Codec::None);
            builder.push(wall_ms(), None, Some(&[0; 20_000]), &[]);
            let batch = builder.finish();
            let append = |&partition| Append { partition, batch: Batch::from_stored(batch.clone()).unwrap() };
            let (mut taken, mut refused) = (0, 0);
            while taken < 600 {
                let burst = rig.engine.append(partitions.iter().cycle().take(20).map(append).collect(), 400_000);
                let outcomes = timeout(Duration::from_secs(60), burst).await.expect("the journal is stuck").unwrap();
                taken += outcomes.iter().filter(|outcome| outcome.is_ok()).count() as u64;
                if outcomes.iter().any(Result::is_err) {
                    refused += 1;
                    assert!(refused < 300, "seed {seed}: it stays full");
                    pass_seconds(1).await;
                }
            }
            let ends = [rig.offset(partitions[0], Query::End).await, rig.offset(partitions[1], Query::End).await];
            assert!(refused > 0 && ends.into_iter().sum::<Option<u64>>() == Some(taken));
        });
    }
}

#[test]
fn nothing_makes_room_while_the_bucket_is_down() {
    let machine = Machine::new(4);
    machine.run(1, async |rig| {
        let partition = rig.written("orders", 105, &[TIERED]).await;
        machine.set_outage(true);
        rig.append(partition, 105..205).await;
        pass_seconds(5).await;
        machine.squeeze(&rig, 6).await;
        assert_eq!((rig.settled(partition).await, rig.metric("firn_disk_pressure")), ((0, 0, Some(99)), 1));
        assert_eq!(rig.read_all(partition).await, 0..205);
        machine.set_outage(false);
        let (_, local, offloaded) = rig.settled(partition).await;
        assert!((50..=70).contains(&local) && offloaded == Some(199), "{local} {offloaded:?}");
    });
}

#[test]
fn a_segment_that_the_bucket_refuses_stays_however_full_the_disk_is() {
    let machine = Machine::new(5);
    machine.run(1, async |rig| {
        let partition = rig.written("orders", 25, &[TIERED]).await;
        machine.store.set_hook(|call| async move {
            match call.key.ends_with(".log") && call.operation == Operation::Put {
                true => Verdict::Fail(ErrorKind::Denied),
                false => Verdict::Proceed,
            }
        });
        rig.append(partition, 25..205).await;
        pass_seconds(5).await;
        machine.squeeze(&rig, 8).await;
        assert_eq!((rig.settled(partition).await, rig.metric("firn_disk_pressure")), ((0, 20, Some(19)), 1));
        assert_eq!(rig.read_all(partition).await, 0..205);
    });
}
