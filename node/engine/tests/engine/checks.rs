//! Checks of a running node: their schedule, their metrics, and what they keep from being evicted.

use std::cell::Cell;
use std::time::Duration;

use firn_check::{CheckError, Kind, Scope};
use firn_io::{now, sleep};
use firn_records::PartitionId;
use firn_settings::{Millis, Size};
use firn_store::Verdict;
use futures_util::future::join;

use crate::rig::{EVICTING, Machine, Rig, SEGMENT_BYTES, pass_seconds};

const MISSING: &str = r#"firn_check_findings{depth="shallow",kind="missing",tier="remote"}"#;
const DAMAGED: &str = r#"firn_check_findings{depth="deep",kind="damaged",tier="remote"}"#;
const UNCHECKED: &str = r#"firn_check_unchecked{depth="shallow"}"#;
const COMPLETED: &str = r#"firn_check_completed_timestamp_seconds{depth="shallow"}"#;

fn deep() -> Scope {
    Scope { is_deep: true, ..Scope::default() }
}

/// Four segments in both tiers, and an open one.
async fn offloaded(rig: &Rig) -> PartitionId {
    rig.create("first", 1, &[]).await;
    let partition = rig.create("orders", 1, &[("remote.storage.enable", "true")]).await[0];
    rig.append(partition, 0..45).await;
    assert_eq!(rig.settled(partition).await, (0, 0, Some(39)));
    partition
}

fn segment_key(machine: &Machine, base: u64) -> String {
    let is_it = |key: &String| key.contains(&format!("/{base:020}-")) && key.ends_with(".log");
    machine.store.keys().into_iter().find(is_it).unwrap()
}

async fn last_number(rig: &Rig) -> Option<u64> {
    rig.engine.check_run(None).await.unwrap().map(|run| run.number)
}

#[test]
fn the_node_checks_itself_after_ten_minutes_and_then_at_each_interval_and_an_outage_hides_no_finding() {
    let mut machine = Machine::new(1);
    machine.check.interval = Millis(900_000);
    machine.run(2, async |rig| {
        offloaded(&rig).await;
        let key = segment_key(&machine, 10);
        let body = machine.store.peek(&key).unwrap();
        machine.store.remove(&key);
        pass_seconds(550).await;
        assert_eq!([MISSING, COMPLETED].map(|name| rig.metric(name)), [0, 0]);
        pass_seconds(60).await;
        let completed = rig.metric(COMPLETED);
        assert!(rig.metric(MISSING) == 1 && completed > 0);

        machine.set_outage(true);
        pass_seconds(900).await;
        assert_eq!([MISSING, UNCHECKED, COMPLETED].map(|name| rig.metric(name)), [1, 1, completed]);
        machine.set_outage(false);
        machine.store.insert(&key, body);
        let narrowed = Scope { topic: Some("first".into()), ..Scope::default() };
        assert!(rig.engine.check(narrowed).await.unwrap().is_clean() && rig.metric(MISSING) == 1);
        pass_seconds(900).await;
        assert_eq!([MISSING, UNCHECKED].map(|name| rig.metric(name)), [0, 0]);
        assert!(rig.metric(COMPLETED) >= completed + 1800 && last_number(&rig).await == Some(4));
    });
}

#[test]
fn the_schedule_can_be_turned_off() {
    let mut machine = Machine::new(2);
    machine.check.interval = Millis(-1);
    machine.run(1, async |rig| {
        pass_seconds(1000).await;
        assert_eq!(last_number(&rig).await, None);
    });
}

#[test]
fn a_scheduled_check_keeps_to_its_rate_on_borrowed_memory_and_gives_way_to_one_that_is_asked_for() {
    let mut machine = Machine::new(3);
    (machine.check.deep_interval, machine.check.interval) = (Millis(100_000), Millis(-1));
    machine.check.bytes_per_second = Size(SEGMENT_BYTES as i64 / 10);
    machine.run(2, async |rig| {
        offloaded(&rig).await;
        machine.store.damage(&segment_key(&machine, 30), |bytes| bytes[10_000] ^= 1);
        let cache_bytes = || rig.metric("firn_chunk_cache_capacity_bytes");
        let whole_bytes = cache_bytes();
        pass_seconds(100).await;
        assert!(rig.engine.check_run(Some(1)).await.unwrap().unwrap().outcome.is_none() && cache_bytes() < whole_bytes);

        let asked = now();
        assert!(rig.engine.check(Scope::default()).await.unwrap().is_clean());
        assert!(asked.elapsed() < Duration::from_secs(1) && rig.engine.check_run(Some(1)).await.unwrap().is_none());
        while last_number(&rig).await != Some(3) {
            pass_seconds(1).await;
        }
        // A segment takes ten seconds. There are eight copies, and the local ones are read again for the comparison.
        assert!((80..160).contains(&asked.elapsed().as_secs()), "{:?}", asked.elapsed());
        assert_eq!((rig.metric(DAMAGED), cache_bytes()), (1, whole_bytes));
    });
}

#[test]
fn whoever_waits_for_a_check_that_gave_way_is_told_so() {
    let machine = Machine::new(4);
    machine.run(2, async |rig| {
        offloaded(&rig).await;
        let (first, second) = join(rig.engine.check(deep()), rig.engine.check(Scope::default())).await;
        assert!(matches!(first, Err(CheckError::Refused(reason)) if reason.contains("taken the place")));
        assert!(second.unwrap().is_clean());
    });
}

#[test]
fn a_local_copy_stays_while_its_remote_one_is_known_to_be_bad() {
    let machine = Machine::new(5);
    machine.run(2, async |rig| {
        let partition = offloaded(&rig).await;
        let key = segment_key(&machine, 20);
        let flip = || machine.store.damage(&key, |bytes| bytes[10_000] ^= 1);
        flip();
        let report = rig.engine.check(deep()).await.unwrap();
        assert_eq!(Vec::from_iter(report.findings.iter().map(|it| it.kind)), [Kind::Damaged]);
        rig.alter(partition, &EVICTING).await;
        assert_eq!(rig.settled(partition).await.1, 20);
        assert_eq!(rig.read_all(partition).await, 0..45);

        // Neither a check that cannot see the damage nor one that cannot ask shows that it is over.
        assert!(rig.engine.check(Scope::default()).await.unwrap().is_clean());
        machine.set_outage(true);
        assert!(rig.engine.check(deep()).await.unwrap().findings.is_empty());
        machine.set_outage(false);
        rig.engine.begin_drain().await.unwrap();
        assert_eq!(rig.settled(partition).await.1, 20);
        assert!(rig.engine.drain().await.unwrap().unwrap().failure.unwrap().contains("repair it"));

        flip();
        assert!(rig.engine.check(deep()).await.unwrap().is_clean());
        assert!(rig.settled(partition).await.1 >= 40 && rig.engine.drain().await.unwrap().unwrap().is_done());
    });
}

#[test]
fn offload_eviction_and_expiry_in_flight_raise_no_alarm() {
    for seed in 0..8 {
        let machine = Machine::new(seed);
        machine.run(1 + seed as usize % 3, async |rig| {
            let settings = [EVICTING[0], ("local.retention.bytes", "30000"), ("retention.bytes", "90000")];
            let partition = rig.create("orders", 2, &settings).await[1];
            machine.store.set_hook(|_| async {
                sleep(Duration::from_millis(firn_io::random_u64() % 200)).await;
                Verdict::Proceed
            });
            let (is_over, mut remote_segments) = (Cell::new(false), 0);
            let load = async {
                for first in (0..300).step_by(5) {
                    rig.append(partition, first..first + 5).await;
                    pass_seconds(1).await;
                }
                is_over.set(true);
            };
            let checks = async {
                for is_deep in [false, true].into_iter().cycle().take_while(|_| !is_over.get()) {
                    let report = rig.engine.check(Scope { is_deep, ..Scope::default() }).await.unwrap();
                    assert!(report.is_clean(), "seed {seed}: {report:?}");
                    remote_segments += report.tally.remote_segments;
                }
            };
            join(load, checks).await;
            assert!(remote_segments > 20 && rig.settled(partition).await.0 > 200);
        });
    }
}
