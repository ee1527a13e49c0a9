use firn_catalog::Change;
use firn_engine::{Records, Table};

use super::rig::*;
use crate::*;

const BRIEF: [(&str, &str); 2] = [("offsets.retention.minutes", "1"), ("offsets.retention.check.interval.ms", "1s")];

#[test]
fn offsets_expire_once_unsubscribed_or_abandoned_and_the_group_goes_with_the_last() {
    let mut rig = Rig::new(&BRIEF);
    let (used, unused) = (rig.create("a", 1)[0], rig.create("b", 1)[0]);
    let member = rig.form(vec![Join { session_ms: 100_000, ..join("") }]).remove(0);
    rig.coordinator.commit(GROUP, caller(&member), false, &[commit(used, 1), commit(unused, 2)]).unwrap();
    rig.pass(159_000);
    rig.restart();
    assert_eq!((rig.state(), rig.offset(used), rig.offset(unused)), ("Empty", Some(1), None));
    rig.pass(2000);
    rig.save();
    assert_eq!((rig.state(), rig.coordinator.context.used_bytes, rig.coordinator.next_deadline()), ("Dead", 0, None));
    assert!(rig.tables.values().all(Records::is_empty));
}

#[test]
fn a_commit_is_one_write_and_ends_with_its_own_retention_or_its_topic() {
    let mut rig = Rig::new(&BRIEF);
    let partitions = rig.create("a", 2);
    let commits = [commit(partitions[0], 1), Commit { retention_ms: Some(5000), ..commit(partitions[1], 2) }];
    rig.coordinator.commit(GROUP, OUTSIDER, false, &commits).unwrap();
    assert_eq!(rig.coordinator.writes.len(), 2);
    rig.pass(5000);
    assert_eq!((rig.offset(partitions[0]), rig.offset(partitions[1])), (Some(1), None));
    rig.change(Change::Delete(partitions[0].topic));
    assert_eq!(rig.offset(partitions[0]), None);
}

#[test]
fn without_memory_only_existing_offsets_are_taken_and_on_a_full_disk_none() {
    let mut rig = Rig::new(&[]);
    rig.coordinator.context.limit_bytes = 10_000;
    let commits: Vec<_> = rig.create("a", 100).into_iter().map(|partition| commit(partition, 1)).collect();
    let outcomes = rig.coordinator.commit(GROUP, OUTSIDER, false, &commits).unwrap();
    assert_eq!((&outcomes[0], &outcomes[99]), (&Ok(()), &Err(GroupError::OutOfMemory)));
    assert_eq!(rig.coordinator.join("other", join("")).err(), Some(GroupError::OutOfMemory));
    let longer = [Commit { metadata: "a longer note", ..commits[0] }];
    assert_eq!(rig.coordinator.commit(GROUP, OUTSIDER, false, &longer), Ok(vec![Ok(())]));
    assert!(rig.coordinator.context.used_bytes <= 10_000 && rig.coordinator.context.metrics.refusals.get() > 0);
    rig.coordinator.context.is_disk_full = true;
    assert_eq!(rig.coordinator.commit(GROUP, OUTSIDER, false, &longer), Err(GroupError::DiskFull));
}

#[test]
fn a_group_keeps_its_table_and_an_unreadable_record_is_refused() {
    assert_eq!(stored::table_of("123456789"), Table(1 + 0xe306_9283 % 16));
    for (key, cause) in [("gname", "cut short"), ("x", "newer release")] {
        let sentence = Rig::new(&[]).coordinator.load(&[(key.into(), "rubbish".into())].into()).unwrap_err();
        assert!(sentence.contains(cause), "{sentence}");
    }
}

#[test]
fn offsets_that_fill_the_memory_keep_no_member_out_even_after_a_restart_with_less() {
    let mut rig = Rig::new(&[]);
    rig.coordinator.context.limit_bytes = 200_000;
    let partitions = rig.create("a", 1000);
    rig.coordinator.commit(GROUP, OUTSIDER, false, &[commit(partitions[0], 1)]).unwrap();
    let commits: Vec<_> = partitions.iter().map(|partition| commit(*partition, 1)).collect();
    let outcomes = rig.coordinator.commit("hoard", OUTSIDER, false, &commits).unwrap();
    assert_eq!(outcomes[999], Err(GroupError::OutOfMemory));
    rig.coordinator.context.limit_bytes = 100_000;
    rig.restart();
    let member = rig.form(vec![join(""), join("")]).remove(0);
    let outcomes = rig.coordinator.commit(GROUP, caller(&member), false, &commits[..2]);
    assert_eq!(outcomes, Ok(vec![Ok(()), Err(GroupError::OutOfMemory)]));
    assert!((0..10).any(|_| rig.coordinator.join(GROUP, join("")).err() == Some(GroupError::OutOfMemory)));
}

#[test]
fn the_limit_on_metadata_counts_characters_as_kafka_does() {
    let mut rig = Rig::new(&[("offset.metadata.max.bytes", "2")]);
    let partition = rig.create("a", 1)[0];
    let commits = ["éé", "ééé"].map(|metadata| Commit { metadata, ..commit(partition, 1) });
    let outcomes = rig.coordinator.commit(GROUP, OUTSIDER, false, &commits);
    assert_eq!(outcomes, Ok(vec![Ok(()), Err(GroupError::MetadataTooLarge)]));
}

#[test]
fn a_restore_moves_offsets_back_to_the_end_and_drops_those_of_lost_partitions() {
    let mut rig = Rig::new(&[]);
    let partitions = rig.create("a", 3);
    let commits = [commit(partitions[0], 5), commit(partitions[1], 50), commit(partitions[2], 5)];
    rig.coordinator.commit(GROUP, OUTSIDER, false, &commits).unwrap();
    rig.save();
    let ends = partitions[..2].iter().map(|&partition| (partition, firn_records::Offset(20))).collect();
    rig.tables.values_mut().for_each(|records| clamp_offsets(records, &ends).unwrap());
    rig.restart();
    assert_eq!(Vec::from_iter(partitions.iter().map(|&partition| rig.offset(partition))), [Some(5), Some(20), None]);
}

#[test]
fn groups_beyond_the_limit_are_refused_and_those_that_exist_go_on_even_under_a_lower_one() {
    let shows = |rig: &Rig, name: &str, value: u64| {
        rig.options.metrics.encode().contains(&format!("{name}{{setting=\"max.groups\"}} {value}\n"))
    };
    let mut rig = Rig::new(&[("max.groups", "2")]);
    let commits = [commit(rig.create("a", 1)[0], 1)];
    for id in [GROUP, "second"] {
        rig.coordinator.commit(id, OUTSIDER, false, &commits).unwrap();
    }
    assert_eq!(rig.coordinator.commit("third", OUTSIDER, false, &commits), Err(GroupError::TooManyGroups));
    assert_eq!(rig.coordinator.join("third", join("")).err(), Some(GroupError::TooManyGroups));
    assert!(shows(&rig, "firn_limit_used", 2) && shows(&rig, "firn_limit_refusals_total", 2));
    rig.coordinator.delete("second").unwrap();
    assert_eq!(rig.coordinator.commit("third", OUTSIDER, false, &commits), Ok(vec![Ok(())]));

    rig.coordinator.group_limit.max = 1;
    rig.restart();
    assert!(shows(&rig, "firn_limit_used", 2));
    let member = rig.form(vec![join("")]).remove(0);
    assert_eq!(rig.coordinator.commit(GROUP, caller(&member), false, &commits), Ok(vec![Ok(())]));
    assert_eq!(rig.coordinator.commit("second", OUTSIDER, false, &commits), Err(GroupError::TooManyGroups));
}
