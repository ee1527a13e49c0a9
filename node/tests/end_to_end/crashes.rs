//! `kill -9` during offload loses no acknowledged record, and leaves nothing behind in the bucket.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::thread;

use firn_sim_bucket::{Hold, Kind, Request, SimBucket};

use crate::rig::{BATCH_BYTES, Home, Node, PATIENCE, Writer, eventually, require};

const WHOLE_SEGMENT_BYTES: usize = 1 << 20;
const MULTIPART_SEGMENT_BYTES: usize = 6 << 20;
/// Seals the last segment too, so that "caught up" means every record.
const SEAL_SOON: &str = "segment.ms=100";

#[test]
fn a_kill_during_the_upload_of_a_part_loses_nothing() {
    kill_while_held(MULTIPART_SEGMENT_BYTES, |bucket| bucket.hold(|request| request.kind == Kind::PutPart));
}

#[test]
fn a_kill_before_the_id_of_a_new_upload_arrives_loses_nothing() {
    kill_while_held(MULTIPART_SEGMENT_BYTES, |bucket| bucket.hold_replies(|request| request.kind == Kind::BeginUpload));
}

#[test]
fn a_kill_during_the_upload_of_an_object_loses_nothing() {
    kill_while_held(WHOLE_SEGMENT_BYTES, |bucket| bucket.hold(put_of(".log")));
}

#[test]
fn a_kill_between_the_objects_of_a_segment_loses_nothing() {
    kill_while_held(WHOLE_SEGMENT_BYTES, |bucket| bucket.hold(put_of(".manifest")));
}

#[test]
fn a_kill_before_the_head_is_swapped_loses_nothing() {
    kill_while_held(WHOLE_SEGMENT_BYTES, |bucket| bucket.hold(put_of("/head")));
}

#[test]
fn a_kill_before_the_reply_to_a_head_swap_loses_nothing() {
    kill_while_held(WHOLE_SEGMENT_BYTES, |bucket| bucket.hold_replies(put_of("/head")));
}

#[test]
fn kills_at_seeded_moments_under_a_running_producer_lose_and_repeat_nothing() {
    const BATCHES_PER_ROUND_MAX: usize = 60;
    let mut random = fastrand::Rng::with_seed(0xF1A2);
    let bucket = SimBucket::start().unwrap();
    let mut home = Home::on(&bucket, "node");
    let mut node = home.start_with(&[SEAL_SOON]);
    let mut writer = Writer::new(&node, 3, WHOLE_SEGMENT_BYTES);
    for round in 0..6 {
        // Each of the three partitions takes seven requests to offload a segment.
        let (fatal_request, seen) = (random.usize(..21), AtomicUsize::new(0));
        let (arrive, arrived) = mpsc::channel();
        let watch = bucket.hold(move |request| {
            if request.key.contains("/events-") && seen.fetch_add(1, Ordering::Relaxed) == fatal_request {
                let _ = arrive.send(());
            }
            false
        });
        let mut client = node.client();
        writer.write(&mut client, 3).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| writer.write(&mut client, BATCHES_PER_ROUND_MAX));
            let arrival = arrived.recv_timeout(PATIENCE);
            drop(node);
            arrival.expect("offload went no further");
        });
        drop(watch);
        node = home.shards(1 + round % 2).start_with(&[SEAL_SOON]);
        assert_recovered(&bucket, &node, &writer);
    }
    writer.write(&mut node.client(), 1).unwrap();
    assert_recovered(&bucket, &node, &writer);

    // The check itself must notice what an abandoned attempt would leave.
    let objects = bucket.objects();
    let stem = objects.keys().find_map(|key| key.strip_suffix(".log")).unwrap();
    for kind in ["log", "index", "manifest"] {
        bucket.insert(&format!("{stem}0.{kind}"), bucket.object(&format!("{stem}.{kind}")).unwrap());
        assert!(check_no_leftovers(&bucket).is_err());
    }
}

fn put_of(ending: &'static str) -> impl Fn(&Request) -> bool {
    move |request| request.kind == Kind::Put && request.key.ends_with(ending)
}

/// Twice: before the partition has a head, and after. Each restart has other cores than the node that was killed.
fn kill_while_held(segment_bytes: usize, hold: impl Fn(&SimBucket) -> Hold) {
    let bucket = SimBucket::start().unwrap();
    let mut home = Home::on(&bucket, "node");
    let mut writer = None;
    for [killed_shards, restarted_shards] in [[1, 2], [2, 1]] {
        let node = home.shards(killed_shards).start();
        let writer = writer.get_or_insert_with(|| Writer::new(&node, 1, segment_bytes));
        let held = hold(&bucket);
        writer.write(&mut node.client(), segment_bytes / BATCH_BYTES + 1).unwrap();
        assert!(held.wait_for(1, PATIENCE), "the request never came");
        drop(node);
        held.release();
        assert_recovered(&bucket, &home.shards(restarted_shards).start_with(&[SEAL_SOON]), writer);
    }
}

fn assert_recovered(bucket: &SimBucket, node: &Node, writer: &Writer) {
    writer.await_offload(node);
    eventually(|| check_no_leftovers(bucket));
    writer.verify(node);
}

/// Each partition's segments must be whole, and follow one another with no overlap.
fn check_no_leftovers(bucket: &SimBucket) -> Result<(), String> {
    let uploads = bucket.unfinished_uploads();
    require(uploads.is_empty(), format!("unfinished uploads: {uploads:?}"))?;

    let objects = bucket.objects();
    let is_fixed = |key: &str| ["node/owner", "node/metadata/catalog"].contains(&key) || key.ends_with("/head");
    let mut segments: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for key in objects.keys().filter(|key| !is_fixed(key) && !key.contains(".page")) {
        let (stem, kind) = key.rsplit_once('.').expect("an object of a segment");
        segments.entry(stem).or_default().push(kind);
    }
    let mut ends: BTreeMap<&str, u64> = BTreeMap::new();
    for (stem, kinds) in segments {
        require(kinds == ["index", "log", "manifest"], format!("{stem} has only {kinds:?}"))?;
        let (partition, name) = stem.rsplit_once('/').unwrap();
        let end = ends.entry(partition).or_default();
        require(name.starts_with(&format!("{end:020}-")), format!("{stem} does not start at {end}"))?;
        *end = 1 + Writer::last_offset_in(&bucket.object(&format!("{stem}.log")).ok_or("it has just been deleted")?);
    }
    Ok(())
}
