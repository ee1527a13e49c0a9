use std::time::Duration;

use bytes::Bytes;
use firn_engine::{Drain, Query, Skipped, Table};
use firn_io::{now, sleep};

use crate::changes::OFF;
use crate::rig::{Machine, Rig, pass_seconds};

const HELD_BACK: [(&str, &str); 2] = [("offload.threshold.bytes", "1GiB"), ("offload.max.lag.ms", "-1")];

impl Rig {
    async fn drained(&self) -> Drain {
        let started = now();
        loop {
            match self.engine.drain().await.unwrap().unwrap() {
                drain if drain.is_done() => return drain,
                drain => assert!(started.elapsed() < Duration::from_secs(30), "{drain:?}"),
            }
            sleep(Duration::from_millis(10)).await;
        }
    }
}

#[test]
fn a_drain_takes_every_tiered_record_and_all_metadata_at_once_and_names_what_it_skips() {
    let machine = Machine::new(1);
    machine.run(2, async |rig| {
        let tiered = rig.create("tiered", 3, &HELD_BACK).await;
        let local = rig.create("local", 2, &[]).await;
        rig.create(firn_catalog::OFFSETS_TOPIC, 1, &[]).await;
        let paused = rig.create("paused", 1, &[("remote.storage.enable", "true")]).await[0];
        for (partition, count) in [(tiered[0], 25), (tiered[1], 3), (local[0], 4), (local[1], 5), (paused, 17)] {
            rig.append(partition, 0..count).await;
        }
        pass_seconds(20).await;
        rig.alter(paused, &[("remote.log.copy.disable", "true")]).await;
        let (handle, table, cursor_of) = (rig.engine.handle(), Table(1), tiered[1]);
        handle.send(handle.table_owner(table), move |engine| {
            engine.open_table(table, "offsets".into());
            engine.put(table, Bytes::from("key"), Some(Bytes::from("an offset")));
        });
        let put = async move |engine: std::rc::Rc<firn_engine::Engine>| {
            engine.own(cursor_of).unwrap().put(b"key", Some(Bytes::from("a cursor")));
        };
        handle.call(rig.engine.owner(cursor_of).unwrap(), put).await.unwrap();
        assert_eq!(rig.engine.drain().await, Ok(None));

        let started = now();
        rig.engine.begin_drain().await.unwrap();
        let skipped = [("local", false, 9), ("paused", true, 7)]
            .map(|(name, is_paused, local_only_records)| (name.into(), Skipped { is_paused, local_only_records }));
        assert_eq!(rig.drained().await, Drain { partitions: 3, skipped: skipped.into(), ..Drain::default() });
        assert!(started.elapsed() < Duration::from_secs(1));
        let keys = machine.store.keys().into_iter().filter(|key| key.starts_with("metadata/"));
        let metadata = Vec::from_iter(keys.flat_map(|key| machine.store.peek(&key).unwrap()));
        for text in ["an offset", "a cursor", "remote.log.copy.disable"] {
            assert!(metadata.windows(text.len()).any(|window| window == text.as_bytes()), "{text}");
        }
        for (partition, last) in tiered.iter().zip([Some(24), Some(2), None]) {
            assert_eq!(rig.offset(*partition, Query::LastOffloaded).await, last);
        }

        // The thresholds are in force again.
        rig.append(tiered[0], 25..40).await;
        rig.append(rig.create("new", 1, &HELD_BACK).await[0], 0..2).await;
        assert_eq!((rig.settled(tiered[0]).await, rig.drained().await.late_records), ((0, 0, Some(24)), 17));
        rig.engine.begin_drain().await.unwrap();
        assert_eq!((rig.drained().await.late_records, rig.settled(tiered[0]).await), (0, (0, 0, Some(39))));
    });
}

#[test]
fn a_drain_waits_out_an_outage_and_says_why() {
    let machine = Machine::new(2);
    machine.run(2, async |rig| {
        let partition = rig.create("orders", 2, &HELD_BACK).await[1];
        rig.append(partition, 0..15).await;
        pass_seconds(20).await;
        machine.set_outage(true);
        rig.engine.begin_drain().await.unwrap();
        pass_seconds(60).await;
        let drain = rig.engine.drain().await.unwrap().unwrap();
        assert_eq!((drain.pending_partitions, drain.pending_metadata), (1, 1));
        assert!(drain.pending_bytes > 30_000 && drain.failure.unwrap().contains("check the bucket"));
        machine.set_outage(false);
        assert_eq!(rig.drained().await, Drain { partitions: 2, ..Drain::default() });
        machine.assert_listing_matches_head(&rig, partition).await;
    });
}

#[test]
fn a_drain_does_not_count_on_a_bucket_that_is_being_emptied() {
    let (machine, on) = (Machine::new(3), [("remote.storage.enable", "true")]);
    machine.run(1, async |rig| {
        let partition = rig.create("orders", 1, &on).await[0];
        rig.append(partition, 0..15).await;
        rig.engine.begin_drain().await.unwrap();
        rig.drained().await;
        machine.leave_heads_in_doubt();
        rig.alter(partition, &OFF).await;
        pass_seconds(20).await;
        rig.engine.begin_drain().await.unwrap();
        assert_eq!(rig.drained().await.skipped["orders"].local_only_records, 15);

        rig.alter(partition, &on).await;
        rig.engine.begin_drain().await.unwrap();
        pass_seconds(20).await;
        // The node still takes every record to be in the bucket, whose head names none.
        assert_eq!(rig.offset(partition, Query::LastOffloaded).await, Some(14));
        let drain = rig.engine.drain().await.unwrap().unwrap();
        assert_eq!((drain.pending_partitions, drain.pending_metadata), (1, 0));
        machine.store.clear_hook();
        rig.drained().await;
        assert_eq!(rig.offset(partition, Query::LastOffloaded).await, Some(14));
    });
}
