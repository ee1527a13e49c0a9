//! Compaction's rules, and each of its settings.

use firn_engine::Query;
use firn_io::wall_ms;
use firn_records::{Batch, BatchBuilder, Codec, Offset};

use crate::keyed::last_of_each;
use crate::rig::{EVICTING, Machine, pass_seconds};

pub const COMPACT: (&str, &str) = ("cleanup.policy", "compact");
/// Everything is sealed and compacted within a few seconds.
pub const EAGER: [(&str, &str); 2] = [COMPACT, ("max.compaction.lag.ms", "1000")];

#[test]
fn the_last_record_of_each_key_stays_and_is_found_from_any_offset_and_by_time() {
    let machine = Machine::new(1);
    machine.run(2, async |rig| {
        let (partition, mut written) = (rig.create("users", 2, &[]).await[1], Vec::new());
        rig.append(partition, 0..3).await;
        for number in 0..60 {
            let keys = [(number % 7, false), (100 + number % 50, false), (number % 3, number == 59)];
            written.extend(rig.put(partition, Codec::ALL[number as usize % 5], &keys).await);
            pass_seconds(1).await;
        }
        rig.alter(partition, &EAGER).await;
        pass_seconds(10).await;
        let left = last_of_each(&written);
        for from in 0..183 {
            assert_eq!(rig.scan(partition, from).await, left[left.partition_point(|it| it.offset < from)..]);
        }
        for record in &written {
            let first = left.iter().find(|it| it.timestamp_ms >= record.timestamp_ms).map(|it| it.offset);
            assert_eq!(rig.offset(partition, Query::Time(record.timestamp_ms)).await, first);
        }
        assert_eq!(rig.offset(partition, Query::MaxTimestamp).await, Some(180));
        assert!(rig.metric("firn_compaction_removed_bytes_total") > 80_000 && machine.files(".log") <= 4);
    });
}

#[test]
fn a_pass_waits_for_the_dirty_ratio_and_rewrites_only_what_changes() {
    let machine = Machine::new(2);
    machine.run(1, async |rig| {
        let partition = rig.create("users", 1, &[COMPACT]).await[0];
        rig.put_each(partition, (0..35).chain([10]).chain(36..39)).await;
        pass_seconds(5).await;
        let (passes, files) = (rig.passes(), machine.simulation.faults().files());
        assert!(passes > 0 && machine.files("-1.log") == 0, "{files:?}");
        rig.put_each(partition, [39, 40]).await;
        pass_seconds(5).await;
        assert_eq!((rig.passes(), rig.offsets(partition).await.len()), (passes, 41));
        assert!(rig.metric("firn_compaction_dirty_bytes") > 18_000);
        rig.alter(partition, &[("min.cleanable.dirty.ratio", "0.1")]).await;
        pass_seconds(5).await;
        assert_eq!((rig.passes(), rig.offsets(partition).await.len(), machine.files("-1.log")), (passes + 1, 40, 1));
    });
    machine.run(2, async |rig| {
        pass_seconds(5).await;
        let counts = || (machine.simulation.faults().steps(), machine.simulation.faults().read_bytes());
        let before = counts();
        pass_seconds(100).await;
        assert_eq!((counts(), rig.passes(), rig.metric("firn_compaction_dirty_bytes")), (before, 0, 0));
    });
}

#[test]
fn records_are_compacted_between_the_least_and_the_greatest_lag() {
    Machine::new(3).run(1, async |rig| {
        let settings = [COMPACT, ("min.compaction.lag.ms", "60000"), ("min.cleanable.dirty.ratio", "1")];
        let partition = rig.create("users", 1, &settings).await[0];
        rig.put_each(partition, [1; 12]).await;
        pass_seconds(55).await;
        assert_eq!(rig.offsets(partition).await.len(), 12);
        pass_seconds(10).await;
        assert_eq!(rig.offsets(partition).await, [9, 10, 11]);
        rig.alter(partition, &[("max.compaction.lag.ms", "100000")]).await;
        pass_seconds(30).await;
        assert_eq!(rig.offsets(partition).await.len(), 3);
        pass_seconds(10).await;
        assert_eq!(rig.offsets(partition).await, [11]);
    });
}

#[test]
fn a_tombstone_goes_after_its_time_with_no_more_writes_and_whatever_restarts() {
    let machine = Machine::new(4);
    let partition = machine.run(1, async |rig| {
        let partition = rig.create("users", 1, &EAGER).await[0];
        rig.put(partition, Codec::Lz4, &[(1, false), (2, false)]).await;
        rig.put(partition, Codec::Gzip, &[(2, true)]).await;
        pass_seconds(60).await;
        partition
    });
    machine.run(2, async |rig| {
        rig.alter(partition, &[("delete.retention.ms", "100000")]).await;
        pass_seconds(35).await;
        assert_eq!(rig.offsets(partition).await, [0, 2]);
        pass_seconds(15).await;
        assert_eq!((rig.offsets(partition).await, rig.scan(partition, 1).await), (vec![0], vec![]));
        assert_eq!((rig.passes(), rig.offset(partition, Query::MaxTimestamp).await), (1, Some(0)));
    });
}

#[test]
fn a_batch_that_cannot_be_decoded_stays_and_so_do_the_tombstones_after_it() {
    Machine::new(5).run(1, async |rig| {
        let partition = rig.create("users", 1, &[EAGER[0], EAGER[1], ("delete.retention.ms", "0")]).await[0];
        rig.put(partition, Codec::None, &[(1, true), (3, false)]).await;
        let mut builder = BatchBuilder::new(Codec::Zstd);
        builder.push(wall_ms(), Some(&2u64.to_le_bytes()), Some(&vec![0; 65 << 20]), &[]);
        let bytes = builder.finish();
        rig.send(partition, Batch::from_stored(bytes.clone()).unwrap()).await;
        rig.put(partition, Codec::None, &[(2, true), (3, false)]).await;
        pass_seconds(60).await;
        let batches = rig.batches(partition, Offset(0)).await;
        assert!(batches[0].base_offset() == Offset(2) && bytes.ends_with(batches[0].body()));
        assert_eq!((rig.scan(partition, 3).await.len(), rig.passes()), (2, 2));
    });
}

#[test]
fn damage_stops_the_passes_of_its_partition_alone_and_is_left_as_it_is() {
    let machine = Machine::new(6);
    machine.run(1, async |rig| {
        let partitions = rig.create("users", 2, &[]).await;
        for &partition in &partitions {
            rig.put_each(partition, [1; 25]).await;
        }
        pass_seconds(2).await;
        let faults = machine.simulation.faults();
        let path = faults.files().into_iter().find(|path| path.ends_with("0/00000000000000000000.log")).unwrap();
        faults.edit(&path, |bytes| bytes[5000] ^= 1);
        rig.alter(partitions[0], &EAGER).await;
        pass_seconds(100).await;
        assert!((1..10).contains(&rig.metric("firn_compaction_errors_total")));
        assert_eq!(rig.offsets(partitions[1]).await, [24]);
        faults.edit(&path, |bytes| bytes[5000] ^= 1);
        assert_eq!(rig.offsets(partitions[0]).await.len(), 25);
        pass_seconds(200).await;
        assert_eq!(rig.offsets(partitions[0]).await, [24]);
    });
}

#[test]
fn a_topic_that_also_deletes_has_its_start_moved_and_its_old_keys_expired() {
    Machine::new(7).run(1, async |rig| {
        let settings = [("cleanup.policy", "compact,delete"), EAGER[1], ("retention.ms", "100000")];
        let partition = rig.create("users", 1, &settings).await[0];
        rig.put_each(partition, [1, 2, 3, 3]).await;
        rig.engine.expire_before(vec![(partition, Some(Offset(1)))]).await.unwrap().remove(0).unwrap();
        pass_seconds(5).await;
        assert_eq!(rig.offsets(partition).await, [1, 3]);
        for _ in 0..25 {
            rig.put_each(partition, [4]).await;
            pass_seconds(5).await;
        }
        assert_eq!(rig.offsets(partition).await, [28]);
    });
}

#[test]
fn a_compacted_log_is_tiered_and_read_from_the_bucket_and_compacted_again_once_that_is_empty() {
    let machine = Machine::new(8);
    machine.run(2, async |rig| {
        let partition = rig.create("users", 1, &[EAGER[0], EAGER[1], ("delete.retention.ms", "0")]).await[0];
        let mut written = rig.put_each(partition, (0..70).map(|number| number % 25)).await;
        rig.put(partition, Codec::Snappy, &[(99, true)]).await;
        pass_seconds(10).await;
        rig.alter(partition, &[("cleanup.policy", "delete"), EVICTING[0], EVICTING[1]]).await;
        assert_eq!(rig.settled(partition).await.2, Some(70));
        rig.put_each(partition, [7, 7]).await;
        assert_eq!(rig.settled(partition).await, (0, 71, Some(70)));
        written = last_of_each(&written);
        for from in 0..71 {
            let found = rig.scan(partition, from).await;
            assert_eq!(found[..found.len() - 2], written[written.partition_point(|it| it.offset < from)..]);
        }
        assert_eq!(rig.offset(partition, Query::Time(0)).await, Some(45));

        machine.set_outage(true);
        let off = [("remote.storage.enable", "false"), ("remote.log.delete.on.disable", "true"), COMPACT];
        rig.alter(partition, &off).await;
        pass_seconds(30).await;
        assert_eq!(rig.offsets(partition).await, [71, 72]);
        machine.set_outage(false);
        pass_seconds(30).await;
        assert_eq!(rig.offsets(partition).await, [72]);
    });
}

#[test]
fn a_large_segment_is_not_copied_for_the_sake_of_a_small_neighbour() {
    let machine = Machine::new(9);
    machine.run(1, async |rig| {
        let partition = rig.create("users", 1, &[("segment.bytes", "2MiB")]).await[0];
        let mut written =
            rig.put_each(partition, (0..600).map(|number| if number % 2 == 0 { 0 } else { number })).await;
        rig.alter(partition, &EAGER).await;
        for key in 1000..1020 {
            pass_seconds(5).await;
            written.extend(rig.put_each(partition, [key]).await);
        }
        pass_seconds(5).await;
        assert_eq!((machine.files("00000-1.log"), machine.files(".log")), (1, 2));
        assert_eq!(rig.scan(partition, 0).await, last_of_each(&written));
    });
}

#[test]
fn keys_that_overflow_the_map_cost_a_few_passes_however_often_they_repeat() {
    let mut machine = Machine::new(10);
    // Room for 40 keys.
    machine.compaction_bytes = Some(2400);
    machine.run(1, async |rig| {
        let (partition, mut written) = (rig.create("users", 1, &[("segment.bytes", "1MiB")]).await[0], Vec::new());
        for first in (0..1500).step_by(30) {
            let keys = Vec::from_iter((first..first + 30).map(|number| (number % 60, number % 7 == 0)));
            written.extend(rig.put(partition, Codec::None, &keys).await);
        }
        rig.alter(partition, &EAGER).await;
        pass_seconds(60).await;
        assert_eq!(rig.scan(partition, 0).await, last_of_each(&written));
        assert!(rig.passes() <= 4, "{} passes", rig.passes());
    });
}
