//! Starting and stopping.

use std::fs;

use firn_sim_bucket::SimBucket;
use rustix::process::Signal;

use crate::rig::{Home, PATIENCE, Writer, get};

#[test]
fn sigterm_and_sigint_end_with_status_0_and_keep_every_record() {
    let home = Home::new();
    let mut node = home.start();
    let mut writer = Writer::new(&node, 2, 1 << 20);
    for signal in [Signal::TERM, Signal::INT] {
        let mut still_connected = node.client();
        writer.write(&mut still_connected, 25).unwrap();
        node.child.signal(signal);
        assert_eq!(node.child.wait().code(), Some(0));
        assert_eq!(node.child.stderr().lines().count(), 1, "a node that is well logs only where it listens");
        node = home.start();
        writer.verify(&node);
    }
}

#[test]
fn during_start_up_the_node_is_not_ready_and_sigterm_ends_it_with_status_0() {
    let bucket = SimBucket::start().unwrap();
    let mut home = Home::on(&bucket, "node");
    let held = bucket.hold_replies(|request| request.kind == firn_sim_bucket::Kind::Put);
    let mut child = home.flag("--log-level", "debug").spawn();
    assert!(held.wait_for(1, PATIENCE));
    assert_eq!(get(&child.word_after("admin on "), "/ready"), (503, "recovery is under way\n".to_owned()));
    child.signal(Signal::TERM);
    assert_eq!(child.wait().code(), Some(0));

    held.release();
    assert_eq!(get(&home.start().admin, "/ready").0, 200, "the claim that was cut short is still this node's");
}

#[test]
fn a_bucket_directory_is_created_on_the_first_start_and_never_again() {
    let mut home = Home::new();
    let share = home.directory.path().join("share");
    drop(home.flag("--remote", format!("file://{}/firn", share.display())).start());
    assert!(share.join("firn/owner").is_file());

    fs::remove_dir_all(&share).unwrap();
    assert!(home.start().child.stderr().contains("serving without the bucket"));
    assert!(!share.exists());
}

#[test]
fn a_node_that_finds_its_prefix_taken_while_it_serves_ends_with_status_2() {
    let bucket = SimBucket::start().unwrap();
    let home = Home::on(&bucket, "node");
    drop(home.start());
    drop(Home::on(&bucket, "other").start());

    // A node that has not yet confirmed its prefix asks every second.
    bucket.set_outage(true);
    let mut node = home.start();
    bucket.insert("node/owner", bucket.object("other/owner").unwrap());
    bucket.set_outage(false);
    assert_eq!(node.child.wait().code(), Some(2));
    assert!(node.child.stderr().lines().last().unwrap().contains("belongs to another data directory"));
}

#[test]
fn a_flag_overrides_the_file_of_settings() {
    let mut home = Home::new();
    let text = "[remote.storage]\nenable = true\n[retention]\nms = \"1h\"\n[local]\nretention.ms = \"2h\"\n";
    fs::write(home.directory.path().join("firn.toml"), text).unwrap();
    home.flag("--config", "firn.toml").spawn().assert_refuses(&["contradict", "local.retention.ms"]);
    assert_eq!(get(&home.start_with(&["retention.ms=3h"]).admin, "/ready").0, 200);
}
