//! A bucket that is down, failing or slow.

use std::cell::Cell;
use std::time::Duration;

use firn_engine::{Query, Read, ReadError};
use firn_io::sleep;
use firn_records::{Offset, PartitionId};
use firn_store::{ErrorKind, Operation, Verdict};
use futures_util::future::{join, join_all};

use crate::rig::{EVICTING, Machine, RECORD_BYTES, Rig, pass_seconds};

const PENDING: &str = "firn_offload_pending_age_seconds";

impl Machine {
    /// Asserts that the partition's folder has its head, the objects of the head's segments, and nothing else.
    pub async fn assert_listing_matches_head(&self, rig: &Rig, partition: PartitionId) {
        let folder = partition.folder(&rig.engine.catalog().topic_by_id(partition.topic).unwrap().name) + "/";
        let without_attempt = |name: &str| match name.split_once('-') {
            Some((base, rest)) => format!("{base}.{}", rest.split_once('.').unwrap().1),
            None => name.to_owned(),
        };
        let keys = self.store.keys();
        let mut found = Vec::from_iter(keys.iter().filter_map(|key| key.strip_prefix(&folder)).map(without_attempt));
        found.sort();
        let segments = rig.engine.segments(partition, Offset(0), 1000).await.unwrap().unwrap();
        let bases = segments.iter().filter(|segment| segment.is_remote).map(|segment| segment.summary.base_offset.0);
        let names = bases.flat_map(|base| ["index", "log", "manifest"].map(|kind| format!("{base:020}.{kind}")));
        assert_eq!(found, Vec::from_iter(names.chain(["head".to_owned()])));
        assert!(self.store.unfinished_uploads().is_empty());
    }
}

#[test]
fn the_oldest_record_that_the_bucket_lacks_ages_through_an_outage_and_a_restart() {
    let machine = Machine::new(1);
    let partition = machine.run(2, async |rig| {
        let (local, partition) = (rig.create("local", 1, &[]).await[0], rig.create("orders", 1, &EVICTING).await[0]);
        rig.append(local, 0..15).await;
        pass_seconds(100).await;
        assert_eq!(rig.metric(PENDING), 0);
        rig.append(partition, 0..15).await;
        pass_seconds(100).await;
        assert!((98..=101).contains(&rig.metric(PENDING)) && rig.metric("firn_offload_lag_segments") == 0);
        machine.set_outage(true);
        rig.append(partition, 15..25).await;
        pass_seconds(100).await;
        assert!((198..=201).contains(&rig.metric(PENDING)));
        partition
    });
    machine.simulation.faults().lose_power();
    machine.run(1, async |rig| {
        pass_seconds(100).await;
        assert!((298..=305).contains(&rig.metric(PENDING)) && rig.metric("firn_offload_lag_segments") == 1);
        machine.set_outage(false);
        assert_eq!(rig.settled(partition).await, (0, 20, Some(19)));
        assert!((218..=225).contains(&rig.metric(PENDING)));
        pass_seconds(3400).await;
        assert_eq!((rig.metric(PENDING), rig.settled(partition).await), (0, (0, 20, Some(24))));
    });
}

#[test]
fn ten_minutes_of_outage_under_load_and_expiry_lose_nothing_and_leave_no_orphan() {
    let verdicts = [Some(Verdict::Fail(ErrorKind::Unavailable)), None];
    for (seed, verdict) in (0..4).zip(verdicts.iter().cycle()) {
        let machine = Machine::new(seed);
        machine.run(2, async |rig| {
            let retentions = [("retention.ms", "-1"), ("retention.ms", "4m"), ("retention.bytes", "100000")];
            let mut partitions = Vec::new();
            for (number, retention) in retentions.into_iter().enumerate() {
                partitions.extend(rig.create(&format!("t{number}"), 1, &[EVICTING[0], EVICTING[1], retention]).await);
            }
            let load = join_all(partitions.iter().map(async |&partition| {
                for offset in 0..305 {
                    rig.append(partition, offset..offset + 1).await;
                    assert_eq!(rig.read(partition, offset, 1).await, Ok(vec![offset]));
                    pass_seconds(3).await;
                }
            }));
            let weather = async {
                pass_seconds(150).await;
                // It begins among the calls of an offload, and a silent bucket answers them ten minutes late.
                let (calls, verdict) = (std::sync::atomic::AtomicU64::new(0), *verdict);
                let end_ms = firn_io::wall_ms() + 630_000;
                machine.store.set_hook(move |_| {
                    let is_down = calls.fetch_add(1, std::sync::atomic::Ordering::Relaxed) > 3 * seed;
                    let verdict = if is_down { verdict } else { Some(Verdict::Proceed) };
                    async move {
                        if verdict.is_none() {
                            sleep(Duration::from_millis((end_ms - firn_io::wall_ms()).max(0) as u64)).await;
                        }
                        verdict.unwrap_or(Verdict::Fail(ErrorKind::Unavailable))
                    }
                });
                pass_seconds(30).await;
                let last = Cell::new((0, 0));
                for _ in 0..10 {
                    pass_seconds(60).await;
                    let lag = (rig.metric(PENDING), rig.metric("firn_offload_lag_bytes"));
                    assert!(lag.0 > last.replace(lag).0 && lag.1 > 0, "{lag:?}");
                }
                assert!(last.get().0 >= 590);
                machine.store.clear_hook();
            };
            join(load, weather).await;
            pass_seconds(20).await;

            let mut starts = Vec::new();
            for &partition in &partitions {
                let kept = rig.read_all(partition).await;
                assert_eq!((kept.end, rig.offset(partition, Query::LastOffloaded).await), (305, Some(299)));
                machine.assert_listing_matches_head(&rig, partition).await;
                starts.push(kept.start);
            }
            assert_eq!((starts, rig.metric("firn_offload_lag_bytes")), (vec![0, 230, 250], 0), "seed {seed}");
        });
    }
}

#[test]
fn eviction_waits_while_the_bucket_is_down_or_silent_and_expiry_does_not() {
    for is_silent in [false, true] {
        let machine = Machine::new(6);
        machine.run(1, async |rig| {
            let kept = rig.create("kept", 1, &[EVICTING[0], ("local.retention.ms", "60s")]).await[0];
            let settings = [EVICTING[0], ("local.retention.ms", "60s"), ("retention.ms", "90s")];
            let expiring = rig.create("expiring", 1, &settings).await[0];
            join(rig.append(kept, 0..15), rig.append(expiring, 0..15)).await;
            assert_eq!(rig.settled(kept).await, (0, 0, Some(9)));
            machine.store.set_hook(move |_| async move {
                pass_seconds(if is_silent { 30 } else { 0 }).await;
                Verdict::Fail(ErrorKind::Unavailable)
            });
            pass_seconds(73).await;
            assert_eq!(rig.offset(expiring, Query::Start).await, Some(15));
            assert_eq!((rig.settled(kept).await.1, rig.read_all(kept).await), (0, 0..15));
            machine.set_outage(false);
            pass_seconds(30).await;
            assert_eq!(rig.settled(kept).await, (0, 15, Some(14)));
        });
    }
}

#[test]
fn evictions_share_one_request_and_a_quiet_node_makes_none_for_them() {
    let machine = Machine::new(7);
    machine.run(1, async |rig| {
        let partitions = rig.create("orders", 8, &EVICTING[..1]).await;
        join_all(partitions.iter().map(|&partition| rig.append(partition, 0..15))).await;
        rig.settled(partitions[0]).await;
        machine.store.reset_usage();
        rig.alter(partitions[0], &EVICTING[1..]).await;
        sleep(Duration::from_millis(1100)).await;
        for &partition in &partitions {
            assert_eq!(rig.offset(partition, Query::Local).await, Some(10));
        }
        // The other is for the catalog's copy.
        assert!(machine.store.usage(Operation::Get).requests <= 2);
        pass_seconds(5).await;
        machine.store.reset_usage();
        pass_seconds(300).await;
        assert_eq!(machine.store.total_usage().requests, 30, "the owner's check, every ten seconds");
    });
}

#[test]
fn uploads_that_were_never_committed_do_not_count_towards_retention() {
    let machine = Machine::new(2);
    machine.run(1, async |rig| {
        let partition = rig.create("orders", 1, &[EVICTING[0], EVICTING[1], ("retention.bytes", "90000")]).await[0];
        rig.append(partition, 0..15).await;
        rig.settled(partition).await;
        machine.store.set_hook(|call| async move {
            if call.key.ends_with(".manifest") && call.operation == Operation::Put {
                Verdict::Fail(ErrorKind::Unavailable)
            } else {
                Verdict::Proceed
            }
        });
        rig.append(partition, 15..45).await;
        pass_seconds(300).await;
        assert!(rig.metric("firn_offload_errors_total") > 10);
        assert_eq!(rig.settled(partition).await, (0, 10, Some(9)));
        machine.store.clear_hook();
        assert_eq!((rig.settled(partition).await, rig.read_all(partition).await), ((0, 40, Some(39)), 0..45));
        machine.assert_listing_matches_head(&rig, partition).await;
    });
}

#[test]
fn a_segment_that_expires_while_it_is_being_uploaded_leaves_no_object() {
    let machine = Machine::new(3);
    machine.run(1, async |rig| {
        let partition = rig.create("orders", 1, &[EVICTING[0], EVICTING[1], ("retention.bytes", "30000")]).await[0];
        machine.store.set_hook(|call| async move {
            pass_seconds(if call.key.ends_with(".log") && call.operation == Operation::Put { 30 } else { 0 }).await;
            Verdict::Proceed
        });
        rig.append(partition, 0..15).await;
        pass_seconds(1).await;
        rig.append(partition, 15..45).await;
        assert_eq!(rig.settled(partition).await, (30, 30, None));
        pass_seconds(200).await;
        assert_eq!((rig.settled(partition).await, rig.read_all(partition).await), ((30, 40, Some(39)), 30..45));
        machine.assert_listing_matches_head(&rig, partition).await;
    });
}

#[test]
fn the_longest_retention_keeps_both_tiers_through_a_start_without_the_bucket() {
    let (machine, longest) = (Machine::new(4), i64::MAX.to_string());
    let partition = machine.run(2, async |rig| {
        let limits = ["retention.ms", "retention.bytes", "local.retention.ms"].map(|key| (key, &*longest));
        let partition = rig.create("orders", 1, &[&EVICTING[..], &limits].concat()).await[0];
        rig.append(partition, 0..25).await;
        assert_eq!(rig.settled(partition).await, (0, 20, Some(19)));
        partition
    });
    machine.set_outage(true);
    machine.run(1, async |rig| {
        assert_eq!(rig.settled(partition).await, (0, 20, Some(19)));
        assert!(matches!(rig.read(partition, 0, 1).await, Err(ReadError::Unavailable(_))));
        machine.set_outage(false);
        assert_eq!((rig.settled(partition).await.0, rig.read_all(partition).await), (0, 0..25));
    });
}

#[test]
fn a_reply_from_both_tiers_keeps_one_limit() {
    Machine::new(5).run(2, async |rig| {
        let partitions = [rig.create("cold", 2, &EVICTING).await, rig.create("warm", 2, &[]).await].concat();
        for &partition in &partitions {
            rig.append(partition, 0..15).await;
        }
        assert_eq!(rig.settled(partitions[0]).await.1, 10);
        let read = |&partition| Read { partition, offset: Offset(0), max_bytes: 5 * RECORD_BYTES };
        for order in [[0, 1, 2, 3], [2, 0, 3, 1]] {
            let reads = order.map(|place| read(&partitions[place]));
            let fetched = rig.fetch(&reads, 10 * RECORD_BYTES, Duration::from_secs(1)).await;
            let count: usize = fetched.into_iter().map(|offsets| offsets.unwrap().len()).sum();
            assert!((4..10).contains(&count), "{count}");
        }
    });
}
