//! `firn keys`, and a node that follows its key ring.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use firn_sim_bucket::SimBucket;
use serde_json::{Value, json};

use crate::rig::{Child, Home, Writer, eventually, firn, require, scratch};

fn spawn(action: &str, ring: &Path, flags: &[&str]) -> Child {
    Child::spawn(firn("keys").arg(action).arg("--keyring").arg(ring).args(flags))
}

/// Returns the new key's id.
fn rotate(ring: &Path) -> String {
    let mut child = spawn("new", ring, &["--json"]);
    assert!(child.wait().success());
    serde_json::from_str::<Value>(&child.stdout()).unwrap()["current"].as_str().unwrap().to_owned()
}

fn assert_no_key_in(text: &str, ring: &Path) {
    let ring = fs::read_to_string(ring).unwrap();
    let keys = Vec::from_iter(ring.split_whitespace().filter(|word| word.len() == 64));
    assert!(!keys.is_empty() && !keys.iter().any(|key| text.contains(&key[..16])));
}

#[test]
fn keys_are_made_and_listed_by_id_alone() {
    let folder = scratch();
    let ring = folder.path().join("ring");
    spawn("list", &ring, &[]).assert_refuses(&["no such file", "firn keys new"]);
    let ids = [rotate(&ring), rotate(&ring)];
    let output = |action, flags: &[&str]| {
        let mut child = spawn(action, &ring, flags);
        assert!(child.wait().success());
        assert_no_key_in(&(child.stdout() + &child.stderr()), &ring);
        (child.stdout(), child.stderr())
    };
    let (listed, warning) = output("list", &["--json"]);
    assert_eq!(serde_json::from_str::<Value>(&listed).unwrap(), json!({ "current": ids[1], "keys": ids }));
    assert_eq!(warning, "");

    fs::set_permissions(&ring, fs::Permissions::from_mode(0o644)).unwrap();
    let (listed, warning) = output("list", &[]);
    assert!(listed.lines().any(|line| line.split_whitespace().eq([ids[1].as_str(), "yes"])), "{listed}");
    assert!(warning.contains("other users can read"));
    assert!(output("new", &[]).0.contains("Back the file up"));
}

#[test]
fn a_node_whose_ring_cannot_be_read_does_not_start() {
    let bucket = SimBucket::start().unwrap();
    let home = Home::on(&bucket, "node");
    let start = || Child::spawn(&mut home.command(&["remote.encryption.keyring=ring"]));
    start().assert_refuses(&["remote.encryption.keyring", "\"ring\"", "no such file"]);
    fs::write(home.directory.path().join("ring"), "firn-keyring 1\nkey a 12\n").unwrap();
    start().assert_refuses(&["remote.encryption.keyring", "line 2"]);
    assert!(bucket.objects().is_empty() && !home.data_dir().exists());
}

#[test]
fn a_running_node_takes_a_new_key_and_outlives_a_bad_ring() {
    let home = Home::new();
    let ring = home.directory.path().join("ring");
    rotate(&ring);
    let settings = ["remote.encryption.keyring=ring", "remote.compression.type=zstd", "segment.ms=100"];
    let node = home.start_with(&settings);
    let await_log = |text: &str| eventually(|| require(node.child.stderr().contains(text), format!("no {text:?}")));
    let mut writer = Writer::new(&node, 1, 1 << 20);
    let mut offload_more = || {
        writer.write(&mut node.client(), 6).unwrap();
        writer.await_offload(&node);
    };
    offload_more();
    await_log(&format!("the current key is {}", rotate(&ring)));
    offload_more();
    let sound = fs::read(&ring).unwrap();
    fs::write(&ring, &sound[..sound.len() - 40]).unwrap();
    await_log("keeping the keys that were read before");
    offload_more();

    fs::write(&ring, sound).unwrap();
    assert!(node.metric("firn_offload_stored_bytes_total") * 10 < node.metric("firn_offload_bytes_total"));
    assert_no_key_in(&node.child.stderr(), &ring);
    drop(node);
    writer.verify(&home.start_with(&settings));
}
