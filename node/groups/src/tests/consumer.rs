use firn_catalog::{Alteration, Change};

use super::rig::*;
use crate::*;

#[derive(Clone, Default)]
struct Model {
    id: String,
    instance_id: Option<String>,
    pattern: &'static str,
    assignor: Option<String>,
    epoch: i32,
    owned: Partitions,
}

impl Model {
    fn new(id: impl ToString, pattern: &'static str) -> Self {
        Self { id: id.to_string(), pattern, ..Default::default() }
    }

    fn send(&self, rig: &mut Rig, epoch: i32) -> Result<HeartbeatAnswer, GroupError> {
        let beat = Heartbeat {
            member_id: self.id.clone(),
            epoch,
            instance_id: self.instance_id.clone(),
            rebalance_ms: Some(20_000),
            pattern: Some(self.pattern.into()),
            assignor: self.assignor.clone(),
            owned: Some(self.owned.clone()),
            ..Default::default()
        };
        rig.coordinator.consumer_heartbeat(GROUP, beat)
    }

    fn beat(&mut self, rig: &mut Rig) {
        let beat = self.send(rig, self.epoch).unwrap();
        assert!(beat.epoch >= self.epoch);
        (self.epoch, self.owned) = (beat.epoch, beat.assigned.unwrap());
    }
}

/// Returns how many partitions each member ends with.
fn converge(rig: &mut Rig, members: &mut [Model]) -> Vec<usize> {
    (0..4).for_each(|_| members.iter_mut().for_each(|member| member.beat(rig)));
    assert_eq!(rig.state(), "Stable");
    members.iter().map(|member| member.owned.len()).collect()
}

#[test]
fn no_partition_has_two_owners_through_lost_answers_changes_and_torn_restarts() {
    for seed in 0..30 {
        let (mut random, mut rig) = (fastrand::Rng::with_seed(seed), Rig::new(&[]));
        let (topic, mut partitions) = (rig.create("a", 5)[0].topic, 5);
        rig.create("b", 7);
        let assignor = (seed % 3 == 0).then(|| "range".to_owned());
        let mut members: Vec<_> =
            (0..5).map(|id| Model { assignor: assignor.clone(), ..Model::new(id, "a|b") }).collect();
        for _ in 0..200 {
            let member = &mut members[random.usize(..5)];
            rig.save();
            match random.u8(..16) {
                0 if member.epoch > 0 => {
                    member.send(&mut rig, -1).unwrap();
                    (member.epoch, member.owned) = Default::default();
                }
                1 => member.pattern = ["a", "b", "a|b"][random.usize(..3)],
                2 => {
                    partitions += 1;
                    rig.change(Change::Alter(topic, Alteration { partitions: Some(partitions), ..Default::default() }));
                }
                fate @ (3 | 4) => {
                    let _lost = member.send(&mut rig, member.epoch);
                    if fate == 4 {
                        let writes = &mut rig.coordinator.writes;
                        writes.truncate(random.usize(..=writes.len()));
                        rig.restart();
                    }
                    member.beat(&mut rig);
                }
                _ => member.beat(&mut rig),
            }
            let owned: Vec<_> = members.iter().flat_map(|member| &member.owned).collect();
            assert_eq!(owned.len(), Partitions::from_iter(owned.iter().copied().copied()).len(), "seed {seed}");
        }
        members.iter_mut().for_each(|member| member.pattern = "a|b");
        let counts = converge(&mut rig, &mut members);
        assert_eq!(counts.iter().sum::<usize>(), partitions as usize + 7, "seed {seed}");
        assert!(assignor.is_some() || counts.iter().max().unwrap() - counts.iter().min().unwrap() <= 1);
    }
}

#[test]
fn a_newcomer_takes_only_its_share_and_a_restart_moves_nothing() {
    let mut rig = Rig::new(&[]);
    (0..4).for_each(|number| drop(rig.create(&format!("t{number}"), 750)));
    let mut members: Vec<_> = (0..5).map(|id| Model::new(id, r"\Qt\E\d")).collect();
    assert_eq!(converge(&mut rig, &mut members), [600; 5]);
    let before = members.clone();
    members.push(Model::new("new", "t."));
    assert_eq!(converge(&mut rig, &mut members), [500; 6]);
    assert!(before.iter().zip(&members).all(|(before, after)| after.owned.is_subset(&before.owned)));
    rig.restart();
    assert_eq!(members[0].send(&mut rig, members[0].epoch).unwrap().epoch, members[0].epoch);
}

#[test]
fn a_pattern_matches_whole_names_and_follows_topics_as_they_come_and_go() {
    let (mut rig, members) = (Rig::new(&[]), &mut [Model::new("m", "ab?")]);
    rig.create("abc", 1);
    assert_eq!(converge(&mut rig, members), [0]);
    let topic = rig.create("ab", 2)[0].topic;
    assert_eq!(converge(&mut rig, members), [2]);
    rig.change(Change::Delete(topic));
    assert_eq!(converge(&mut rig, members), [0]);
    for pattern in ["a)(b", "(a{1000}){1000}"] {
        assert!(matches!(Model::new("n", pattern).send(&mut rig, 0), Err(GroupError::InvalidPattern(_))));
    }
}

#[test]
fn a_static_member_that_is_away_keeps_its_partitions_for_its_successor() {
    let mut rig = Rig::new(&[]);
    rig.create("a", 4);
    let fixed = |id| Model { instance_id: Some("one".into()), ..Model::new(id, "a") };
    let (mut members, mut successor) = ([fixed("old"), Model::new("other", "a")], fixed("new"));
    converge(&mut rig, &mut members);
    assert_eq!(successor.send(&mut rig, 0), Err(GroupError::UnreleasedInstance));
    assert_eq!(members[0].send(&mut rig, -2).unwrap().epoch, -2);
    successor.beat(&mut rig);
    assert_eq!((successor.epoch, &successor.owned), (members[0].epoch, &members[0].owned));
    assert_eq!(members[0].send(&mut rig, members[0].epoch), Err(GroupError::FencedInstance));
}

#[test]
fn a_member_that_does_not_revoke_in_time_or_falls_silent_is_removed() {
    let mut rig = Rig::new(&[]);
    rig.create("a", 2);
    let (mut slow, mut other) = (Model::new("slow", "a"), Model::new("other", "a"));
    slow.beat(&mut rig);
    other.beat(&mut rig);
    assert_eq!(slow.send(&mut rig, slow.epoch + 1), Err(GroupError::FencedEpoch));
    slow.send(&mut rig, slow.epoch).unwrap();
    rig.pass(20_000);
    assert_eq!(slow.send(&mut rig, slow.epoch), Err(GroupError::UnknownMember));
    assert_eq!(converge(&mut rig, &mut [other]), [2]);
    rig.pass(45_000);
    assert_eq!(rig.state(), "Empty");
}

#[test]
fn without_migration_only_an_empty_group_switches_protocol_and_it_keeps_its_offsets() {
    let mut rig = Rig::new(&[("group.consumer.migration.policy", "disabled")]);
    let (partition, mut member) = (rig.create("a", 1)[0], Model::new("m", "a"));
    let classic = rig.form(vec![join("")]).remove(0);
    rig.coordinator.commit(GROUP, caller(&classic), false, &[commit(partition, 5)]).unwrap();
    assert_eq!(member.send(&mut rig, 0), Err(GroupError::ClassicGroup));
    rig.coordinator.leave(GROUP, &[caller(&classic)]).unwrap();
    member.beat(&mut rig);
    assert_eq!(rig.coordinator.join(GROUP, join("")).err(), Some(GroupError::InconsistentProtocol));
    member.send(&mut rig, -1).unwrap();
    assert!(rig.form(vec![join("")])[0].generation > member.epoch);
    rig.restart();
    assert_eq!(rig.offset(partition), Some(5));
}

#[test]
fn a_group_is_upgraded_and_downgraded_while_its_classic_member_stays() {
    let mut rig = Rig::new(&[]);
    rig.create("a", 2);
    let waiting = rig.coordinator.join(GROUP, join("")).unwrap();
    rig.pass(3000);
    let old = answered(waiting).unwrap();
    let assignments = vec![(&*old.member_id, &[0u8, 1][..])];
    let sync = Sync { caller: caller(&old), protocol_type: None, protocol: None, assignments };
    answered(rig.coordinator.sync(GROUP, sync).unwrap()).unwrap();
    let mut new = Model::new("new", "a");
    new.beat(&mut rig);
    assert!(new.owned.is_empty());
    rig.restart();
    assert_eq!(rig.coordinator.heartbeat(GROUP, caller(&old)), Err(GroupError::Rebalancing));
    let old = answered(rig.coordinator.join(GROUP, join(&old.member_id)).unwrap()).unwrap();
    assert_eq!(*answered(rig.sync(&old).unwrap()).unwrap().assignment, [0]);
    new.beat(&mut rig);
    assert_eq!((new.owned.len(), rig.state(), rig.coordinator.heartbeat(GROUP, caller(&old))), (1, "Stable", Ok(())));

    new.send(&mut rig, -1).unwrap();
    rig.restart();
    assert_eq!(rig.coordinator.heartbeat(GROUP, caller(&old)), Err(GroupError::Rebalancing));
    assert_eq!(answered(rig.coordinator.join(GROUP, join(&old.member_id)).unwrap()).unwrap().leader, old.member_id);
}

#[test]
fn a_topic_that_there_is_no_memory_for_does_not_keep_newcomers_from_the_others() {
    let mut rig = Rig::new(&[]);
    rig.coordinator.context.limit_bytes = 100_000;
    rig.create("a", 2);
    let mut members = [Model::new("old", "a|b"), Model::new("new", "a|b")];
    members[0].beat(&mut rig);
    rig.create("b", 1000);
    assert_eq!(converge(&mut rig, &mut members), [1, 1]);
}

#[test]
fn a_costly_pattern_is_matched_in_steps_during_which_nothing_is_revoked_or_deleted() {
    let (mut rig, members) = (Rig::new(&[]), &mut [Model::new("m", r"t\d+|x{900}")]);
    rig.create_many(1000);
    members[0].beat(&mut rig);
    assert!(members[0].owned.len() < 1000);
    rig.pass(1000);
    assert_eq!(converge(&mut rig, members), [1000]);
    let last = rig.coordinator.catalog().topic("t999").unwrap().partition(0).unwrap();
    rig.restart();
    assert_eq!(rig.coordinator.delete_offsets(GROUP, &[last]), Ok(vec![Err(GroupError::Subscribed)]));
    assert_eq!(converge(&mut rig, members), [1000]);
    rig.pass(1000);
    assert!(rig.coordinator.writes.is_empty());
    assert!(rig.coordinator.next_deadline() > Some(rig.coordinator.context.after(10_000)));
}

#[test]
fn a_late_match_shares_out_a_topic_that_the_group_had_already() {
    let mut rig = Rig::new(&[]);
    rig.create_many(1000);
    rig.create("z", 2);
    let mut members = [Model::new("first", "z"), Model::new("second", "z|x{900}")];
    members.iter_mut().for_each(|member| member.beat(&mut rig));
    rig.pass(1000);
    assert_eq!(converge(&mut rig, &mut members), [1, 1]);
}

#[test]
fn a_classic_member_with_no_protocol_in_common_is_refused_however_many_it_offers() {
    let mut rig = Rig::new(&[]);
    Model::new("m", "a").beat(&mut rig);
    let offering = |prefix: &str| {
        let offers = (0..30_000).map(|number| Offer { name: format!("{prefix}{number}"), metadata: "a".into() });
        Join { offers: offers.collect(), ..join("") }
    };
    answered(rig.coordinator.join(GROUP, offering("x")).unwrap()).unwrap();
    assert_eq!(rig.coordinator.join(GROUP, offering("y")).err(), Some(GroupError::InconsistentProtocol));
}
