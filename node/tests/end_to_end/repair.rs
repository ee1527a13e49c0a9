//! `firn check --repair`: on a running node, on a stopped one, and on a bucket alone.

use std::fs;

use firn_check::Action;
use serde_json::{Value, json};

use crate::check::{bucket_alone, check, contents, filled, flip_a_bit, running, segment, stop, stopped};
use crate::rig::{Home, Node, firn};

fn steps(report: &Value) -> Value {
    report["steps"].as_array().unwrap().iter().map(|step| json!([step["action"], step["outcome"]])).collect()
}

/// The first record that a Kafka consumer gets from there on.
fn first_from(node: &Node, offset: u64) -> u64 {
    node.client().fetch(0, offset, 8 << 20)[0].0
}

#[test]
fn a_running_node_is_repaired_only_with_yes_and_gives_up_records_only_with_accept_loss() {
    let home = Home::new();
    let node = filled(&home, &[]);
    [0, 6].iter().for_each(|base| fs::remove_file(segment(&home, "remote", *base)).unwrap());

    let (status, report, complaint) = check(&running(&node), &["--repair"]);
    assert!(status == 1 && complaint.contains("add --yes"), "{complaint}");
    assert_eq!(steps(&report), json!([["keep_sound_frames", "needs_accept_loss"], ["upload_again", "planned"]]));
    assert_eq!(report["steps"][0]["finding"]["groups"], json!(["behind"]));

    let (status, report, complaint) = check(&running(&node), &["--repair", "--yes"]);
    assert!(status == 1 && complaint.contains("--accept-loss"), "{complaint}");
    assert_eq!(steps(&report), json!([["upload_again", "done"], ["keep_sound_frames", "needs_accept_loss"]]));

    let output = firn("check").args(running(&node)).args(["--repair", "--yes", "--accept-loss"]).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success() && text.contains("gave up offsets 0-2") && text.contains("group behind"), "{text}");
    assert!(node.client().fetch(0, 1, 8 << 20).iter().all(|(offset, _)| *offset >= 3));
    assert_eq!(first_from(&node, 3), 3);
    assert_eq!(check(&running(&node), &["--deep", "--grace=0"]).0, 0);
}

#[test]
fn a_stopped_node_that_cannot_start_is_repaired_and_its_plan_writes_nothing() {
    let home = Home::new();
    let node = filled(&home, &[]);
    let (status, _, complaint) = check(&stopped(&home), &["--repair", "--yes"]);
    assert!(status == 2 && complaint.contains("--admin"), "{complaint}");
    stop(node);
    let local = segment(&home, "topics", 6);
    flip_a_bit(&local);
    fs::remove_file(local.with_file_name("remote.state")).unwrap();

    let before = contents(home.directory.path());
    assert_eq!(check(&stopped(&home), &["--deep", "--repair", "--accept-loss"]).0, 1);
    assert_eq!(check(&stopped(&home), &["--yes"]).0, 2);
    assert!(contents(home.directory.path()) == before, "something was written");

    let (status, report, complaint) = check(&stopped(&home), &["--deep", "--repair", "--yes"]);
    assert_eq!((status, complaint.as_str()), (0, ""), "{report}");
    assert_eq!(steps(&report), json!([["rebuild_state", "done"], ["fall_back", "done"]]));
    let node = home.start();
    assert_eq!([0, 6].map(|offset| first_from(&node, offset)), [0, 6]);
}

#[test]
fn a_bucket_alone_gets_its_head_back() {
    let home = Home::new();
    stop(filled(&home, &[]));
    fs::remove_file(segment(&home, "remote", 0).with_file_name("head")).unwrap();
    let (status, report, _) = check(&bucket_alone(&home), &["--repair", "--yes", "--deep", "--grace=0"]);
    assert_eq!((status, steps(&report)), (0, json!([["rebuild_head", "done"]])), "{report}");
    assert_eq!(report["check"]["tally"]["remote_segments"], 3);
}

#[test]
fn the_manual_describes_every_action() {
    let manual = include_str!("../../../docs/repair.md");
    Action::ALL.iter().for_each(|action| assert!(manual.contains(&format!("`{}`", action.name())), "{action:?}"));
}
