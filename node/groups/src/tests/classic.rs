use super::rig::*;
use crate::*;

#[test]
fn a_new_group_waits_for_more_members_and_they_vote_on_the_protocol() {
    let mut rig = Rig::new(&[]);
    let offering = |names: &[&str]| {
        let offers = names.iter().map(|name| Offer { name: name.to_string(), metadata: "a".into() }).collect();
        Join { offers, ..join("") }
    };
    let members = rig.form(vec![offering(&["z", "b"]), offering(&["c", "b", "z"]), offering(&["b", "z"])]);
    assert!(members.iter().all(|member| (member.generation, &*member.protocol) == (1, "b")));
    assert_eq!(members.iter().map(|member| member.members.len()).collect::<Vec<_>>(), [3, 0, 0]);
    assert_eq!(rig.coordinator.join(GROUP, offering(&["c"])).err(), Some(GroupError::InconsistentProtocol));
}

#[test]
fn a_rebalance_waits_for_an_id_that_was_handed_out_until_it_lapses() {
    let mut rig = Rig::new(&[]);
    let leader = rig.form(vec![join("")]).remove(0);
    let refusal = rig.coordinator.join(GROUP, Join { takes_id_first: true, ..join("") }).err();
    assert!(matches!(refusal, Some(GroupError::MemberIdRequired(_))));
    let mut waiting = rig.coordinator.join(GROUP, join(&leader.member_id)).unwrap();
    rig.pass(9999);
    assert!(waiting.try_recv().unwrap().is_none());
    rig.pass(1);
    assert_eq!(answered(waiting).unwrap().generation, 2);
}

#[test]
fn a_static_member_returns_without_a_rebalance_and_fences_its_old_self() {
    let mut rig = Rig::new(&[("group.max.size", "1")]);
    let fixed = || Join { instance_id: Some("one".into()), can_skip_assignment: true, ..join("") };
    let old = rig.form(vec![fixed()]).remove(0);
    let new = answered(rig.coordinator.join(GROUP, fixed()).unwrap()).unwrap();
    assert_eq!((new.generation, new.skips_assignment, &new.leader), (1, true, &new.member_id));
    rig.restart();
    assert_eq!(answered(rig.sync(&new).unwrap()).unwrap().assignment, old.member_id);
    let fenced = rig.coordinator.heartbeat(GROUP, Caller { instance_id: Some("one"), ..caller(&old) });
    assert_eq!(fenced, Err(GroupError::FencedInstance));
    assert_eq!(rig.coordinator.join(GROUP, join("")).err(), Some(GroupError::GroupFull));
}

#[test]
fn heartbeats_do_not_keep_a_member_that_never_joins_or_never_syncs() {
    let mut rig = Rig::new(&[]);
    let outlast = |rig: &mut Rig, member: &Joined, expected: Result<(), GroupError>| {
        for _ in 0..6 {
            assert_eq!(rig.coordinator.heartbeat(GROUP, caller(member)), expected);
            rig.pass(5000);
        }
        assert_eq!(rig.coordinator.heartbeat(GROUP, caller(member)), Err(GroupError::UnknownMember));
    };
    let first = rig.form(vec![join("")]).remove(0);
    let waiting = rig.coordinator.join(GROUP, join("")).unwrap();
    outlast(&mut rig, &first, Err(GroupError::Rebalancing));
    outlast(&mut rig, &answered(waiting).unwrap(), Ok(()));
    assert_eq!(rig.state(), "Empty");
}

enum Model {
    Outside(String),
    Joining(String, Waiting<Joined>),
    Syncing(Joined, Waiting<Synced>),
    Working(Joined),
}

/// Does what a client would do next.
fn step(rig: &mut Rig, member: Model, latest_generation: &mut i32) -> Model {
    let retry = |id: String, error| Model::Outside(if error == GroupError::UnknownMember { String::new() } else { id });
    match member {
        Model::Outside(id) => match rig.coordinator.join(GROUP, Join { takes_id_first: true, ..join(&id) }) {
            Ok(waiting) => Model::Joining(id, waiting),
            Err(GroupError::MemberIdRequired(id)) => Model::Outside(id),
            Err(error) => retry(id, error),
        },
        Model::Joining(id, mut waiting) => match waiting.try_recv().unwrap_or(Some(Err(GroupError::Rebalancing))) {
            None => Model::Joining(id, waiting),
            Some(Err(error)) => retry(id, error),
            Some(Ok(joined)) => match rig.sync(&joined) {
                Ok(waiting) => {
                    assert!(std::mem::replace(latest_generation, joined.generation) <= joined.generation);
                    Model::Syncing(joined, waiting)
                }
                Err(error) => retry(id, error),
            },
        },
        Model::Syncing(joined, mut waiting) => match waiting.try_recv().unwrap_or(Some(Err(GroupError::Rebalancing))) {
            None => Model::Syncing(joined, waiting),
            Some(Err(error)) => retry(joined.member_id, error),
            Some(Ok(synced)) => {
                assert_eq!(synced.assignment, joined.member_id);
                Model::Working(joined)
            }
        },
        Model::Working(joined) => match rig.coordinator.heartbeat(GROUP, caller(&joined)) {
            Ok(()) => Model::Working(joined),
            Err(error) => retry(joined.member_id, error),
        },
    }
}

#[test]
fn members_that_crash_and_a_node_that_restarts_end_in_one_generation() {
    for seed in 0..40 {
        let (mut random, mut rig, mut generation) = (fastrand::Rng::with_seed(seed), Rig::new(&[]), 0);
        let mut members: Vec<_> = (0..4).map(|_| Model::Outside(String::new())).collect();
        for round in 0..700 {
            let member = members.remove(if round < 300 { random.usize(..4) } else { 0 });
            let fate = if round < 300 { random.u8(..30) } else { u8::MAX };
            if fate == 0 {
                rig.restart();
            }
            members.push(if fate == 1 {
                Model::Outside(String::new())
            } else {
                step(&mut rig, member, &mut generation)
            });
            rig.pass(random.u64(..500));
        }
        assert_eq!((rig.state(), rig.coordinator.group(GROUP).unwrap().members()), ("Stable", 4), "seed {seed}");
        assert!(members.iter().all(|it| matches!(it, Model::Working(joined) if joined.generation == generation)));
    }
}
