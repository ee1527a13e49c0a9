//! What a repair must not do, whatever else is going on.

use std::sync::Arc;
use std::time::Duration;

use firn_check::{Action, BucketOnly, Checker, Kind, Outcome, Pace, Part, Repair, Scope, Tier, repair_bucket};
use firn_engine::{NodeSettings, ReadError};
use firn_io::{sleep, wall_ms};
use firn_records::{Offset, PartitionId, TopicId};
use firn_store::{ErrorKind, Store, Verdict};
use futures_util::future::join;

use crate::world::*;

/// Segments of four chunks, all on the disk too.
const LARGE: [(&str, &str); 2] = [("remote.storage.enable", "true"), ("segment.bytes", "1MiB")];

fn outcomes(repair: &Repair) -> Vec<(Action, &'static str)> {
    repair.steps.iter().map(|step| (step.action, step.outcome.name())).collect()
}

#[test]
fn copies_that_are_damaged_in_different_places_make_a_whole_one() {
    for is_packed in [false, true] {
        let world = World::with(600, is_packed, &LARGE);
        world.flip_file(&world.file(0, "log"), 5000);
        world.flip_file(&world.file(0, "log"), 300_000);
        world.machine.store.damage(&world.key(0, ".log"), |bytes| {
            let late = bytes.len() * 9 / 10;
            bytes[late] ^= 1;
        });
        let repair = world.run(world.repair_stopped(deep(), ACT));
        assert!(outcomes(&repair) == [(Action::KeepSoundFrames, "done")] && repair.after.is_clean(), "{repair:#?}");
        assert_eq!(world.machine.run(1, async |rig| world.unread(&rig).await), []);
    }
}

#[test]
fn damage_to_an_open_segment_is_cut_out() {
    let world = World::with(100, false, &LARGE);
    world.flip_file(&world.file(0, "log"), 5000);
    let repair = world.run(world.repair_stopped(deep(), ACCEPT));
    assert!(repair.after.is_clean(), "{repair:#?}");
    assert!(lost(&repair).into_iter().flatten().eq([2]));
    assert_eq!(world.machine.run(1, async |rig| world.unread(&rig).await), lost(&repair));
}

#[test]
fn after_a_shallow_check_the_source_is_still_read_in_full() {
    let world = World::new(SHORT, false);
    world.flip_file(&world.file(60, "log"), 5000);
    world.machine.store.damage(&world.key(60, ".log"), |bytes| bytes.truncate(100));
    let before = world.machine.store.keys();
    let repair = world.run(world.repair_stopped(shallow(), ACT));
    assert_eq!(sightings(&repair.before), [(Tier::Remote, Kind::WrongSize, Part::Segment)]);
    assert_eq!(outcomes(&repair), [(Action::KeepSoundFrames, "needs_accept_loss")]);
    assert_eq!(world.machine.store.keys(), before);
}

#[test]
fn readers_get_an_error_until_the_loss_is_accepted() {
    let world = World::new(SHORT, false);
    world.remove_object(&world.key(10, ".log"));
    world.machine.run(2, async |rig| {
        rig.engine.repair(shallow(), ACT).await.unwrap();
        assert!(matches!(rig.read_past_gaps(world.orders, 12).await, Err(ReadError::Damaged(_))));
        rig.engine.repair(shallow(), ACCEPT).await.unwrap();
        let (offsets, next) = rig.read_past_gaps(world.orders, 12).await.unwrap();
        assert!(next >= 20 && offsets.into_iter().eq(20..next));
    });
}

#[test]
fn nothing_is_given_up_while_the_other_copy_cannot_be_asked_for() {
    let world = World::new(SHORT, false);
    world.flip_file(&world.file(60, "log"), 5000);
    let verdict = |key: &str| if key.ends_with(".log") { Verdict::Fail(ErrorKind::Denied) } else { Verdict::Proceed };
    world.machine.store.set_hook(move |call| std::future::ready(verdict(&call.key)));
    let repair = world.run(world.repair_stopped(Scope { tier: Some(Tier::Local), ..deep() }, ACCEPT));
    assert_eq!(outcomes(&repair), [(Action::FallBack, "failed")]);

    world.machine.store.clear_hook();
    assert!(world.run(world.repair_stopped(deep(), ACT)).after.is_clean());
    assert_eq!(world.machine.run(1, async |rig| world.unread(&rig).await), []);
}

#[test]
fn nothing_is_given_up_on_the_word_of_a_lost_remote_state() {
    let world = World::with(600, false, &LARGE);
    world.flip_file(&world.file(0, "log"), 5000);
    world.run(world.remove_file(&world.state()));
    let repair = world.run(world.repair_stopped(Scope { tier: Some(Tier::Local), ..deep() }, ACCEPT));
    assert_eq!(outcomes(&repair), [(Action::KeepSoundFrames, "waits")]);
    assert!(world.run(world.repair_stopped(deep(), ACT)).after.is_clean());
    assert_eq!(world.machine.run(1, async |rig| world.unread(&rig).await), []);
}

#[test]
fn an_object_that_cannot_be_read_for_want_of_an_index_is_not_given_up_until_it_is_moved() {
    let world = World::new(SHORT, false);
    let key = world.key(10, ".log");
    [".index", ".manifest"].iter().for_each(|ending| world.remove_object(&world.key(10, ending)));
    let repair = world.run(world.repair_stopped(deep(), ACCEPT));
    assert_eq!(outcomes(&repair), [(Action::KeepSoundFrames, "refused")]);

    world.remove_object(&key);
    let repair = world.run(world.repair_stopped(deep(), ACCEPT));
    assert!(repair.after.is_clean() && lost(&repair).into_iter().flatten().eq(10..20), "{repair:#?}");
}

#[test]
fn a_strange_prefix_is_claimed_only_with_the_loss_accepted() {
    let mut world = World::new(SHORT, false);
    world.machine.store = Arc::default();
    let before = world.contents("/");
    let repair = world.run(world.repair_stopped(deep(), ACT));
    assert_eq!(outcomes(&repair)[0], (Action::RewriteOwner, "needs_accept_loss"));
    assert!(world.contents("/") == before);

    let repair = world.run(world.repair_stopped(deep(), ACCEPT));
    assert!(repair.after.is_clean(), "{repair:#?}");
    let unread = world.machine.run(1, async |rig| world.unread(&rig).await);
    assert_eq!((unread.len(), &unread[0]), (1, &(0..LOCAL)));
}

#[test]
fn a_topic_that_the_buckets_catalog_has_is_not_deleted_by_a_node_that_lacks_it() {
    let (other, mut world) = (World::new(SHORT, false), World::with(5, false, &[]));
    other.remove_object("owner");
    let before = other.machine.store.keys();
    world.machine.store = other.machine.store.clone();
    let repair = world.run(world.repair_stopped(deep(), ACCEPT));
    assert!(outcomes(&repair).contains(&(Action::Delete, "refused")), "{repair:#?}");
    assert!(before.iter().all(|key| world.machine.store.peek(key).is_some()));
}

#[test]
fn what_is_foreign_or_young_stays() {
    let (world, deleted) = (World::new(SHORT, false), PartitionId { topic: TopicId([7; 16]), index: 0 }.folder("gone"));
    let (store, directory) = (&world.machine.store, format!("/data/topics/{deleted}"));
    let young = format!("{}/{:020}-{}.log", world.folder(), 20, "ab".repeat(16));
    world.run(async {
        world.put_file(format!("{directory}/notes.txt").as_ref(), b"mine").await;
        world.put_file(format!("{directory}/2024/{:020}.log", 777).as_ref(), b"my copy").await;
        world.put_file(format!("{directory}/remote.state").as_ref(), b"x").await;
        ["head", "notes.txt"].iter().for_each(|name| store.insert(&format!("{deleted}/{name}"), "x"));
        store.set_time_ms(wall_ms() + 60_000);
        store.insert(&young, "x");
        store.begin_upload(&young).await.unwrap();
        let repair = world.repair_stopped(deep(), ACT).await;
        assert!(outcomes(&repair) == [(Action::Delete, "done"); 2] && repair.after.is_clean(), "{repair:#?}");
        assert_eq!(repair.after.foreign.len(), 3);
    });
    assert!(store.peek(&young).is_some() && store.unfinished_uploads().len() == 1);
    assert_eq!(world.machine.files("notes.txt"), 1);
    assert_eq!(world.machine.files("777.log"), 1);
}

#[test]
fn an_orphan_stays_while_its_partition_has_lost_records() {
    let world = World::new(SHORT, false);
    let (key, moved) = (world.key(10, ".log"), format!("{}/{:020}-{}.log", world.folder(), 10, "ab".repeat(16)));
    world.machine.store.insert(&moved, world.machine.store.peek(&key).unwrap());
    world.remove_object(&key);
    let repair = world.run(world.repair_stopped(deep(), ACT));
    assert_eq!(outcomes(&repair), [(Action::KeepSoundFrames, "needs_accept_loss"), (Action::Delete, "waits")]);
    assert!(world.machine.store.peek(&moved).is_some());
}

#[test]
fn copies_that_differ_are_left_to_a_person_who_removes_the_wrong_one() {
    let world = World::new(SHORT, false);
    let path = world.file(60, "log");
    world.edit_file(&path, |bytes| {
        let frame = firn_log::Frame::take(&mut bytes[64..].to_vec().into()).unwrap().unwrap();
        let mut other = Vec::<u8>::new();
        firn_log::Frame::new(frame.batch.clone(), frame.append_time_ms() + 1).write(|piece| other.extend(piece));
        bytes[64..64 + other.len()].copy_from_slice(&other);
    });
    let repair = world.run(world.repair_stopped(deep(), ACCEPT));
    assert_eq!(repair.before.findings[0].kind, Kind::Mismatch);
    assert_eq!(outcomes(&repair), [(Action::Nothing, "refused")]);
    world.run(world.remove_file(&path));
    assert!(world.run(world.repair_stopped(deep(), ACT)).after.is_clean());
}

#[test]
fn a_log_that_ends_before_the_buckets_is_an_overlap_and_is_left_to_a_person() {
    let world = World::new(SHORT, false);
    let files = || world.machine.simulation.faults().files().into_iter().filter(|path| *path != world.state());
    let backup = Vec::from_iter(files().map(|path| (world.edit_file(&path, |bytes| bytes.clone()), path)));
    world.machine.run(2, async |rig| {
        rig.append(world.orders, SHORT..115).await;
        rig.settled(world.orders).await;
        rig.engine.handle().close().await;
    });
    world.run(async {
        for path in files() {
            world.remove_file(&path).await;
        }
        for (bytes, path) in &backup {
            world.put_file(path, bytes).await;
        }
    });
    let objects = world.contents("no file");
    let repair = world.run(world.repair_stopped(deep(), ACCEPT));
    assert_eq!(sightings(&repair.before), [(Tier::Local, Kind::Overlap, Part::Segment)]);
    assert_eq!(repair.before.findings[0].offsets, Some(Offset(SHORT)..Offset(110)));
    assert_eq!(outcomes(&repair), [(Action::Nothing, "refused")]);
    assert!(world.contents("no file") == objects);
}

#[test]
fn a_repair_gets_past_an_offload_that_keeps_failing_and_appends_go_on() {
    let world = World::new(SHORT, true);
    world.machine.run(2, async |rig| {
        world.remove_object(&world.head());
        world.remove_object(&world.key(70, ".log"));
        rig.append(world.orders, SHORT..100).await;
        sleep(Duration::from_secs(60)).await;
        let appends = async {
            for offset in 100..200 {
                rig.append(world.orders, offset..offset + 1).await;
                sleep(Duration::from_millis(100)).await;
            }
        };
        let (repair, ()) = join(rig.engine.repair(deep(), ACT), appends).await;
        assert!(repair.as_ref().unwrap().after.is_clean(), "{repair:#?}");
        assert!(rig.settled(world.orders).await.1 > 150);
        assert_eq!(rig.read_all(world.orders).await, 0..200);
    });
}

#[test]
fn a_repair_that_is_cut_off_at_any_step_is_finished_by_the_next() {
    let survives = |&step: &u64| {
        let world = World::new(SHORT, step % 2 == 1);
        let faults = world.machine.simulation.faults();
        world.flip_file(&world.file(50, "log"), 5000);
        world.flip_file(&world.file(60, "log"), 5000);
        [10, 60, 70].iter().for_each(|base| world.remove_object(&world.key(*base, ".log")));
        faults.crash_in(step);
        let ended = world.machine.simulation.run(world.repair_stopped(deep(), ACCEPT));
        faults.crash_in(u64::MAX);
        faults.lose_power();
        let repair = world.run(world.repair_stopped(deep(), ACCEPT));
        assert!(repair.after.is_clean(), "step {step}: {repair:#?}");
        assert_eq!(world.machine.run(2, async |rig| world.unread(&rig).await), [10..20, 62..63], "step {step}");
        ended.is_ok()
    };
    assert!((1..).find(survives).unwrap() > 40);
}

#[test]
fn a_bucket_alone_gets_back_its_head_pages_and_indexes_and_loses_nothing() {
    let world = World::new(PAGED, true);
    let (machine, NodeSettings { catalog, topic_defaults, .. }) = (&world.machine, NodeSettings::default());
    let repair = async || {
        let (store, keys) = (machine.store.clone() as Arc<dyn Store>, machine.keys.clone());
        let subject = BucketOnly::open(store.clone(), keys.clone(), catalog.clone(), topic_defaults.clone()).await;
        let (subject, disk, pace) = (subject.unwrap(), machine.simulation.disk(), Pace::default());
        let (scope, memory_bytes, report) = (deep(), 8 << 20, Default::default());
        let checker = Checker { subject, scope, pace, memory_bytes, disk, data_dir: None, store, keys, report };
        repair_bucket(&checker, ACCEPT).await.unwrap()
    };
    world.remove_object(&world.key(10, ".page1"));
    world.remove_object(&world.key(400, ".index"));
    let first = world.run(repair());
    assert_eq!(outcomes(&first), [(Action::RebuildPages, "done"), (Action::RebuildIndex, "done")]);
    assert!(first.after.is_clean());

    world.remove_object(&world.head());
    world.remove_object(&world.key(400, ".log"));
    let before = machine.store.keys();
    let second = world.run(repair());
    assert_eq!(outcomes(&second)[..2], [(Action::RebuildHead, "done"), (Action::UploadAgain, "refused")]);
    assert!(matches!(&second.steps[1].outcome, Outcome::Refused(reason) if reason.contains("--data-dir")));
    assert!(before.iter().all(|key| machine.store.peek(key).is_some()));
}
