use std::time::Duration;

use firn_io::sleep;
use firn_store::Store;

use crate::rig::{EVICTING, Machine};

#[test]
fn partitions_are_spread_evenly_whatever_the_count_of_shards() {
    let machine = Machine::new(1);
    let partitions = machine.run(2, async |rig| {
        let mut partitions = Vec::new();
        for (name, count) in [("a", 1), ("b", 1), ("c", 7), ("d", 3)] {
            partitions.extend(rig.create(name, count, &[]).await);
        }
        for &partition in &partitions {
            rig.append(partition, 0..12).await;
        }
        partitions
    });
    for shards in [4, 1, 3] {
        machine.run(shards, async |rig| {
            let mut counts = vec![0; shards];
            for &partition in &partitions {
                counts[rig.engine.owner(partition).unwrap().0] += 1;
                assert_eq!(rig.read_all(partition).await, 0..12);
            }
            assert_eq!(counts, vec![12 / shards; shards]);
        });
    }
}

#[test]
fn a_producer_id_is_never_handed_out_twice() {
    let machine = Machine::new(2);
    let mut ids = Vec::new();
    for _ in 0..3 {
        machine.run(2, async |rig| {
            for _ in 0..1001 {
                ids.push(rig.engine.new_producer_id().await.unwrap());
            }
        });
        machine.simulation.faults().lose_power();
    }
    assert!(ids.is_sorted_by(|earlier, later| earlier < later));
}

#[test]
fn the_catalog_reaches_the_bucket_within_ten_seconds_of_a_change() {
    let machine = Machine::new(3);
    machine.run(1, async |rig| {
        for name in ["first-topic", "second-topic"] {
            rig.create(name, 1, &[]).await;
            sleep(Duration::from_secs(10)).await;
            let body = machine.store.get("metadata/catalog").await.unwrap().body;
            assert!(body.windows(name.len()).any(|window| window == name.as_bytes()));
        }
    });
}

#[test]
fn a_node_stops_writing_to_a_prefix_that_another_has_taken_and_will_not_start_on_it() {
    let machine = Machine::new(4);
    machine.run(1, async |rig| {
        let partition = rig.create("orders", 1, &EVICTING).await[0];
        assert!(machine.start_in("/other", 1).await.err().unwrap().to_string().contains("/data"));
        machine.store.delete(&["owner".into()]).await.unwrap();
        machine.start_in("/other", 1).await.unwrap();
        sleep(Duration::from_secs(31)).await;
        assert!(rig.lost.lock().unwrap().as_ref().unwrap().to_string().contains("/other"));
        rig.append(partition, 0..15).await;
        assert_eq!(rig.settled(partition).await, (0, 0, None));
    });
    assert!(machine.simulation.run(machine.start(1)).unwrap().err().unwrap().to_string().contains("/other"));
}

#[test]
fn a_node_moves_to_an_empty_bucket_only_while_it_has_nothing_in_the_old_one() {
    let mut machine = Machine::new(5);
    let partition = machine.run(1, async |rig| rig.create("orders", 1, &EVICTING).await[0]);
    machine.store = Default::default();
    machine.run(1, async |rig| {
        rig.append(partition, 0..15).await;
        assert_eq!(rig.settled(partition).await, (0, 10, Some(9)));
    });
    machine.store = Default::default();
    assert!(matches!(machine.simulation.run(machine.start(1)).unwrap(), Err(firn_engine::StartError::Prefix { .. })));
}

#[test]
fn a_first_start_needs_the_bucket_and_a_later_one_serves_without_it() {
    let machine = Machine::new(6);
    machine.set_outage(true);
    assert!(machine.simulation.run(machine.start(1)).unwrap().is_err());
    machine.set_outage(false);
    let partition = machine.run(1, async |rig| rig.create("orders", 1, &EVICTING).await[0]);
    machine.set_outage(true);
    machine.run(1, async |rig| {
        rig.append(partition, 0..15).await;
        assert_eq!(rig.settled(partition).await, (0, 0, None));
        machine.set_outage(false);
        assert_eq!(rig.settled(partition).await, (0, 10, Some(9)));
    });
}

#[test]
fn a_partition_that_has_lost_track_of_its_evicted_records_keeps_the_node_from_starting() {
    let machine = Machine::new(7);
    machine.run(1, async |rig| {
        let partition = rig.create("orders", 1, &EVICTING).await[0];
        rig.append(partition, 0..15).await;
        rig.settled(partition).await;
        let state = machine.simulation.faults().files().into_iter().find(|path| path.ends_with("remote.state"));
        machine.simulation.disk().remove(&state.unwrap()).await.unwrap();
    });
    let error = machine.simulation.run(machine.start(1)).unwrap().err().unwrap().to_string();
    assert!(error.contains("remote.state") && error.contains("before 10"), "{error}");
}
