//! A node made from the bucket alone, and what becomes of the one that it replaces.

use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use firn_catalog::{Change, decode_table};
use firn_check::{Ends, Restore, RestoreError, Restored};
use firn_engine::{Records, Table};
use firn_records::{Epoch, Offset, PartitionId};
use firn_store::{Condition, Store};
use firn_tier::get_metadata;

use crate::rig::{EVICTING, Machine, Rig, pass_seconds};

const GROUPS: Table = Table(1);

/// Stands for groups and subscriptions: every record's value is an offset in the partition that ends last.
fn clamp(records: &mut Records, ends: &Ends) -> Result<(), String> {
    let end = ends.values().max().map_or(0, |end| end.0 as u8);
    records.values_mut().for_each(|value| *value = Bytes::from(vec![value[0].min(end)]));
    Ok(())
}

async fn restore(machine: &Machine, data_dir: &str) -> Result<Restored, RestoreError> {
    let restore = Restore {
        disk: &machine.simulation.disk(),
        data_dir: Path::new(data_dir),
        store: &*machine.store,
        keys: None,
        remote: "memory",
        description: data_dir,
        catalog_settings: &Default::default(),
        topic_defaults: &Default::default(),
        allows_unfenced: false,
        clamp_offsets: clamp,
        clamp_cursors: clamp,
    };
    restore.run().await
}

/// Leaves 20 of 25 records in the bucket, a topic that is not tiered, and a keyed record that is beyond the 20.
async fn fill(rig: &Rig) -> [PartitionId; 2] {
    let (tiered, local) = (rig.create("tiered", 2, &EVICTING).await[0], rig.create("local", 1, &[]).await[0]);
    rig.append(tiered, 0..20).await;
    rig.append(local, 0..15).await;
    rig.settled(tiered).await;
    rig.alter(tiered, &[("local.retention.bytes", "1000000")]).await;
    rig.append(tiered, 20..25).await;
    rig.engine.open_table(GROUPS, "groups-00".into());
    rig.engine.put(GROUPS, "group".into(), Some(vec![25].into()));
    pass_seconds(10).await;
    [tiered, local]
}

fn outline(restored: &Restored) -> Vec<(&str, bool, &[Range<Offset>])> {
    restored.topics.iter().map(|topic| (&*topic.name, topic.is_tiered, &topic.partitions[..])).collect()
}

async fn uploaded(machine: &Machine, name: &str) -> Records {
    decode_table(&get_metadata(&*machine.store, None, name).await.unwrap().unwrap()).unwrap()
}

async fn objects(machine: &Machine) -> Vec<(String, Bytes)> {
    let mut objects = Vec::new();
    for entry in machine.store.list_all("").await.unwrap() {
        objects.push((entry.key.clone(), machine.store.get(&entry.key).await.unwrap().body));
    }
    objects
}

#[test]
fn a_restored_node_goes_on_from_what_was_offloaded_with_new_numbers() {
    let machine = Machine::new(1);
    let ([tiered, local], cluster_id) = machine.run(1, async |rig| (fill(&rig).await, rig.engine.cluster_id()));
    let test = async {
        let restored = restore(&machine, "/new").await.unwrap();
        let ranges = [20, 0].map(|end| Offset(0)..Offset(end));
        assert_eq!(outline(&restored), [("local", false, &ranges[1..]), ("tiered", true, &ranges[..])]);
        assert_eq!(restore(&machine, "/new").await.unwrap(), restored);
        assert_eq!(uploaded(&machine, "groups-00").await[&b"group"[..]][..], [20]);

        let rig = machine.start_in("/new", 1).await.unwrap();
        assert_eq!((rig.engine.cluster_id(), rig.engine.epoch()), (cluster_id, Epoch(1)));
        assert_eq!(rig.engine.open_table(GROUPS, "groups-00".into())[&b"group"[..]][..], [20]);
        assert_eq!(rig.engine.new_producer_id().await.unwrap(), 1 << 32);
        assert_eq!((rig.read_all(tiered).await, rig.read_all(local).await), (0..20, 0..0));
        rig.alter(local, &EVICTING).await;
        for (partition, end) in [(tiered, 20), (local, 0)] {
            rig.append(partition, end..end + 21).await;
            assert!(rig.settled(partition).await.2 >= Some(end + 19));
            assert_eq!(rig.read_all(partition).await, 0..end + 21);
            assert_eq!(rig.engine.own(partition).unwrap().ledger_at(Offset(end)).await.unwrap().number, 1 << 32);
        }
        assert!(restore(&machine, "/new").await.unwrap_err().to_string().contains("holds a node"));
    };
    machine.simulation.run(test).unwrap();
}

#[test]
fn the_requests_of_a_restore_do_not_grow_with_history() {
    let requests = [20, 600].map(|records| {
        let machine = Machine::new(7);
        machine.run(1, async |rig| {
            let partition = rig.create("tiered", 1, &EVICTING).await[0];
            rig.append(partition, 0..records + 1).await;
            rig.settled(partition).await;
        });
        machine.store.reset_usage();
        let restored = machine.simulation.run(restore(&machine, "/new")).unwrap().unwrap();
        assert_eq!(restored.topics[0].partitions[0].end, Offset(records));
        machine.store.total_usage().requests
    });
    assert_eq!(requests[0], requests[1]);
}

#[test]
fn each_epoch_ends_where_a_restore_cut_the_log() {
    let machine = Machine::new(2);
    let [tiered, local] = machine.run(1, async |rig| fill(&rig).await);
    let second = async {
        restore(&machine, "/second").await.unwrap();
        let rig = machine.start_in("/second", 2).await.unwrap();
        rig.append(tiered, 20..35).await;
        rig.append(local, 0..3).await;
        rig.settled(tiered).await;
    };
    machine.simulation.run(second).unwrap();
    let third = async {
        restore(&machine, "/third").await.unwrap();
        let rig = machine.start_in("/third", 3).await.unwrap();
        rig.append(tiered, 30..32).await;
        rig.append(local, 0..4).await;
        let epochs = Vec::from_iter(rig.engine.epochs(vec![tiered, local]).await.unwrap().into_iter().flatten());
        let ends = |place: usize| [0, 1, 2, 3].map(|epoch| epochs[place].end_of(Epoch(epoch)).map(|(_, end)| end.0));
        assert_eq!((ends(0), ends(1)), ([Some(20), Some(30), Some(32), None], [Some(0), Some(0), Some(4), None]));
        assert_eq!([0, 19, 20, 29, 30, 32].map(|offset| epochs[0].at(Offset(offset)).0), [0, 0, 1, 1, 2, 2]);
    };
    machine.simulation.run(third).unwrap();
}

#[test]
fn a_restore_that_loses_power_at_any_step_is_finished_by_the_next_at_the_same_epoch() {
    let is_whole = |&step: &u64| {
        let machine = Machine::new(step);
        let [tiered, _] = machine.run(1, async |rig| fill(&rig).await);
        machine.simulation.faults().crash_in(step);
        let ended = machine.simulation.run(restore(&machine, "/new"));
        machine.simulation.faults().crash_in(u64::MAX);
        machine.simulation.faults().lose_power();
        let resume = async {
            assert_eq!(restore(&machine, "/new").await.unwrap().epoch, Epoch(1), "step {step}");
            assert_eq!(machine.start_in("/new", 2).await.unwrap().read_all(tiered).await, 0..20);
        };
        machine.simulation.run(resume).unwrap();
        ended.is_ok()
    };
    assert!((1..).find(is_whole).unwrap() > 20);
}

#[test]
fn a_half_restored_directory_is_not_served_and_gives_way_to_a_later_restore() {
    let machine = Machine::new(3);
    machine.run(1, async |rig| fill(&rig).await);
    machine.simulation.faults().crash_in(15);
    assert!(machine.simulation.run(restore(&machine, "/new")).is_err());
    machine.simulation.faults().crash_in(u64::MAX);
    let test = async {
        assert!(machine.start_in("/new", 1).await.err().unwrap().to_string().contains("has not finished"));
        assert_eq!(restore(&machine, "/other").await.unwrap().epoch, Epoch(2));
        assert!(restore(&machine, "/new").await.unwrap_err().to_string().contains("another restore (\"/other\""));
    };
    machine.simulation.run(test).unwrap();
}

#[test]
fn a_restore_that_cannot_succeed_leaves_the_bucket_to_the_old_node() {
    for (ending, is_deleted, message) in [
        ("owner", true, "no owner object"),
        ("catalog", true, "is missing"),
        ("catalog", false, "--repair"),
        ("groups-00", false, "--repair"),
        ("/0/head", true, "--repair"),
        ("/0/head", false, "--repair"),
    ] {
        let machine = Machine::new(4);
        machine.run(1, async |rig| fill(&rig).await);
        let test = async {
            let key = objects(&machine).await.into_iter().find(|(key, _)| key.ends_with(ending)).unwrap().0;
            match is_deleted {
                true => machine.store.delete(&[key]).await.unwrap(),
                false => drop(machine.store.put(&key, vec!["junk".into()], Condition::None).await.unwrap()),
            }
            let before = objects(&machine).await;
            let refusal = restore(&machine, "/new").await.unwrap_err().to_string();
            assert!(refusal.contains(message), "{ending}: {refusal}");
            assert!(objects(&machine).await == before, "{ending}");
        };
        machine.simulation.run(test).unwrap();
    }
}

#[test]
fn a_superseded_node_stops_at_its_first_write_and_changes_nothing_that_the_new_one_has() {
    for deed in ["offload", "expire", "delete", "create"] {
        let machine = Machine::new(5);
        machine.run(2, async |old| {
            let [tiered, _] = fill(&old).await;
            restore(&machine, "/new").await.unwrap();
            let before = objects(&machine).await;
            match deed {
                "offload" => old.append(tiered, 25..31).await,
                "expire" => old.alter(tiered, &[("retention.ms", "1")]).await,
                "delete" => drop(old.change(Change::Delete(tiered.topic)).await),
                _ => old.append(old.create("late", 1, &EVICTING).await[0], 0..11).await,
            }
            pass_seconds(2).await;
            let message = old.lost.lock().unwrap().as_ref().expect(deed).to_string();
            assert!(message.contains("\"/new\", epoch 1"), "{message}");
            pass_seconds(60).await;
            let after = objects(&machine).await;
            assert!(before.iter().all(|object| after.contains(object)), "{deed}");
            assert!(deed == "offload" || after.len() == before.len(), "{deed}");
            assert_eq!(machine.start_in("/new", 1).await.unwrap().read_all(tiered).await, 0..20);
        });
        assert!(machine.simulation.run(machine.start(1)).unwrap().is_err());
    }
}

#[test]
fn a_table_that_was_emptied_just_before_two_restarts_is_emptied_in_the_bucket() {
    let machine = Machine::new(6);
    machine.run(1, async |rig| {
        fill(&rig).await;
        rig.engine.put(GROUPS, "group".into(), None);
        rig.engine.settle().await;
    });
    machine.run(1, async |_| assert_eq!(uploaded(&machine, "groups-00").await.len(), 1));
    machine.run(1, async |rig| {
        rig.engine.open_table(GROUPS, "groups-00".into());
        pass_seconds(10).await;
        assert!(uploaded(&machine, "groups-00").await.is_empty());
    });
}

#[test]
fn a_directory_with_something_in_it_is_refused_before_the_bucket_is_taken() {
    let machine = Machine::new(8);
    machine.run(1, async |rig| fill(&rig).await);
    let test = async {
        let (disk, before) = (machine.simulation.disk(), objects(&machine).await);
        for directory in ["/new", "/new/topics"] {
            disk.create_directory(Path::new(directory)).await.unwrap();
        }
        let refusal = restore(&machine, "/new").await.unwrap_err().to_string();
        assert!(refusal.contains("is not empty, as it has \"topics\""), "{refusal}");
        assert!(objects(&machine).await == before);
    };
    machine.simulation.run(test).unwrap();
}

#[test]
fn a_directory_whose_disk_has_been_tuned_counts_as_empty() {
    let machine = Machine::new(11);
    machine.run(1, async |rig| fill(&rig).await);
    let test = async {
        let disk = machine.simulation.disk();
        disk.create_directory(Path::new("/new")).await.unwrap();
        disk.write_whole(Path::new("/new/disk.toml"), b"# measured").await.unwrap();
        assert_eq!(restore(&machine, "/new").await.unwrap().epoch, Epoch(1));
    };
    machine.simulation.run(test).unwrap();
}

#[test]
fn a_start_that_came_before_the_restore_and_was_refused_does_not_stand_in_its_way() {
    let machine = Machine::new(9);
    let [tiered, _] = machine.run(1, async |rig| fill(&rig).await);
    assert!(machine.simulation.run(machine.start_in("/new", 1)).unwrap().is_err());
    let test = async {
        assert_eq!(restore(&machine, "/new").await.unwrap().epoch, Epoch(1));
        assert_eq!(machine.start_in("/new", 1).await.unwrap().read_all(tiered).await, 0..20);
    };
    machine.simulation.run(test).unwrap();
}

#[test]
fn a_restore_warns_of_records_that_the_first_start_would_expire() {
    let machine = Machine::new(10);
    machine.run(1, async |rig| fill(&rig).await);
    let test = async {
        assert!(restore(&machine, "/new").await.unwrap().warnings.is_empty());
        pass_seconds(8 * 24 * 3600).await;
        let warnings = restore(&machine, "/new").await.unwrap().warnings;
        assert!(warnings.len() == 1 && warnings[0].contains("tiered has records beyond its retention"), "{warnings:?}");
    };
    machine.simulation.run(test).unwrap();
}
