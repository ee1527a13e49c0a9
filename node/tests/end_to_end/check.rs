//! `firn check`: on a running node, on a stopped one, and on a bucket alone.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use firn_check::{Advice, Kind, Part, Tier};
use firn_kafka_wire::list_offsets::EARLIEST_LOCAL;
use firn_sim_bucket::SimBucket;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::rig::{Child, Home, Node, Writer, eventually, firn, get, http, require};

/// The exit status, the report and the complaint.
pub fn check(subject: &[String], flags: &[&str]) -> (i32, Value, String) {
    let mut child = Child::spawn(firn("check").args(subject).args(flags).arg("--json"));
    (child.wait().code().unwrap(), serde_json::from_str(&child.stdout()).unwrap_or_default(), child.stderr())
}

pub fn running(node: &Node) -> Vec<String> {
    vec![format!("--admin={}", node.admin)]
}

pub fn stopped(home: &Home) -> Vec<String> {
    vec![format!("--data-dir={}", home.data_dir().display())]
}

pub fn bucket_alone(home: &Home) -> Vec<String> {
    vec![format!("--remote=file://{}/remote", home.data_dir().display())]
}

fn put(node: &Node, route: &str, body: &str) {
    let request = format!("PUT /admin/v2/{route} HTTP/1.1\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    assert_eq!(http(&node.admin, &request), (204, String::new()));
}

/// Offsets 0 to 8 in three segments, all in the bucket and only the last on the disk. The group `behind` and the
/// subscription `early` have read none of the first, and the group `ahead` and the subscription `late` all of it.
pub fn filled(home: &Home, settings: &[&str]) -> Node {
    let node = home.start_with(settings);
    let (mut writer, mut client) = (Writer::new(&node, 1, 1 << 20).with_record_bytes(200 << 10), node.client());
    put(&node, "persistent/public/default/events/subscription/early", "");
    writer.write(&mut client, 3).unwrap();
    put(&node, "persistent/public/default/events/subscription/late", "");
    client.commit("behind", 2);
    client.commit("ahead", 3);
    eventually(|| require(client.offset(0, EARLIEST_LOCAL) == 6, "[0, 6) is not evicted"));
    let alter = ["alter", "events", "--set", "local.retention.bytes=1GiB", "--admin", &node.admin];
    assert!(firn("topic").args(alter).output().unwrap().status.success());
    assert!(firn("drain").args(["--admin", &node.admin]).output().unwrap().status.success());
    node
}

pub fn stop(mut node: Node) {
    node.child.signal(Signal::TERM);
    assert!(node.child.wait().success());
}

/// Every file and folder, with its time of change and its bytes.
pub fn contents(path: &Path) -> BTreeMap<PathBuf, (SystemTime, Vec<u8>)> {
    let own = (fs::metadata(path).unwrap().modified().unwrap(), fs::read(path).unwrap_or_default());
    let inner = fs::read_dir(path).into_iter().flatten().flat_map(|entry| contents(&entry.unwrap().path()));
    inner.chain([(path.to_owned(), own)]).collect()
}

/// The `.log` file that begins at `offset`, under the data directory's `folder`.
pub fn segment(home: &Home, folder: &str, offset: u64) -> PathBuf {
    let is_it = |name: &str| name.starts_with(&format!("{offset:020}")) && name.ends_with(".log");
    let mut paths = contents(&home.data_dir().join(folder)).into_keys();
    paths.find(|path| is_it(path.file_name().unwrap().to_str().unwrap())).unwrap()
}

pub fn flip_a_bit(path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    bytes[100_000] ^= 1;
    fs::write(path, bytes).unwrap();
}

fn findings(report: &Value, fields: &[&str]) -> Value {
    let pick = |finding: &Value| Value::from_iter(fields.iter().map(|field| finding[field].clone()));
    report["findings"].as_array().unwrap().iter().map(pick).collect()
}

#[test]
fn a_sound_node_is_clean_in_every_mode_and_no_byte_changes() {
    let home = Home::new();
    let node = filled(&home, &[]);
    fs::write(home.data_dir().join("remote/notes.txt"), "mine").unwrap();
    let assert_clean = |subject: Vec<String>, local_segments: u64| {
        for depth in [&["--grace=0"][..], &["--grace=0", "--deep"]] {
            let (status, report, complaint) = check(&subject, depth);
            assert_eq!((status, complaint.as_str()), (0, ""), "{report}");
            assert_eq!(report["foreign"], json!([{"tier": "remote", "place": "notes.txt"}]));
            let tally = ["partitions", "local_segments", "remote_segments"].map(|it| report["tally"][it].clone());
            assert_eq!(tally, [1, local_segments, 3]);
            assert_eq!(report["tally"]["read_bytes"].as_u64() > Some(9 * (200 << 10)), depth.len() == 2);
            assert_eq!(report["requests"]["list"].as_u64() > Some(0), report["number"].is_null());
        }
    };
    assert_clean(running(&node), 1);
    assert_clean(bucket_alone(&home), 0);
    drop(node);

    let before = contents(home.directory.path());
    assert_clean(stopped(&home), 1);
    assert_clean(bucket_alone(&home), 0);
    assert!(contents(home.directory.path()) == before, "something was written");
}

#[test]
fn every_mode_names_a_missing_object_with_its_offsets_and_who_has_yet_to_read_it() {
    let home = Home::new();
    let node = filled(&home, &[]);
    let lost = segment(&home, "remote", 0);
    fs::remove_file(&lost).unwrap();
    let assert_found = |subject: Vec<String>| {
        let (status, report, complaint) = check(&subject, &[]);
        assert!(status == 1 && complaint.contains("1 finding"), "{complaint}");
        let fields = ["kind", "part", "tier", "topic", "partition", "first_offset", "last_offset"];
        assert_eq!(findings(&report, &fields), json!([["missing", "segment", "remote", "events", 0, 0, 2]]));
        assert_eq!(findings(&report, &["groups", "subscriptions"]), json!([[["behind"], ["early"]]]));
        assert!(lost.ends_with(report["findings"][0]["place"].as_str().unwrap()));

        let text = String::from_utf8(firn("check").args(&subject).output().unwrap().stdout).unwrap();
        for phrase in ["remote segment: missing", "0-2", "group behind, subscription early", "--accept-loss"] {
            assert!(text.contains(phrase), "{text}");
        }
    };
    assert_found(running(&node));
    assert_eq!(node.metric(r#"firn_check_findings{depth="shallow",kind="missing",tier="remote"}"#), 1);
    assert_eq!(check(&running(&node), &["--last"]).1["number"], 2);
    stop(node);
    assert_found(stopped(&home));
    assert_found(bucket_alone(&home));
}

#[test]
fn only_a_deep_check_sees_a_flipped_bit_and_only_within_its_scope() {
    let home = Home::new();
    let node = filled(&home, &[]);
    put(&node, "tenants/acme", r#"{"allowedClusters": ["standalone"]}"#);
    put(&node, "namespaces/acme/shop", "");
    put(&node, "persistent/acme/shop/events", "");
    stop(node);
    flip_a_bit(&segment(&home, "remote", 3));
    flip_a_bit(&segment(&home, "topics", 6));
    let (remote, local) = (json!(["damaged", "remote", 3]), json!(["damaged", "local", 6]));
    for (flags, partitions, expected) in [
        ("--grace=1h", 2, json!([])),
        ("--deep", 2, json!([remote, local])),
        ("--deep --tier=local", 2, json!([local])),
        ("--deep --tier=remote --topic=events", 1, json!([remote])),
        ("--deep --topic=persistent://public/default/events", 1, json!([remote, local])),
        ("--deep --tenant=acme", 1, json!([])),
        ("--deep --namespace=acme/shop --topic=events", 1, json!([])),
    ] {
        let (status, report, _) = check(&stopped(&home), &Vec::from_iter(flags.split(' ')));
        assert_eq!(findings(&report, &["kind", "tier", "first_offset"]), expected, "{flags}");
        assert_eq!((status == 0, &report["tally"]["partitions"]), (expected == json!([]), &json!(partitions)));
    }
}

#[test]
fn a_bucket_that_cannot_be_asked_is_status_2_and_nothing_is_called_missing() {
    let bucket = SimBucket::start().unwrap();
    let home = Home::on(&bucket, "node");
    let hasty = "remote.request.attempts=1";
    let node = filled(&home, &[hasty]);
    bucket.set_outage(true);
    let assert_unchecked = |arguments: &[&str]| {
        let mut child = Child::spawn(firn("check").args(arguments).arg("--deep").envs(bucket.environment()));
        assert_eq!(child.wait().code(), Some(2));
        let said = child.stdout() + &child.stderr();
        assert!(said.contains("could not ask the bucket") && !said.contains("missing"), "{said}");
    };
    assert_unchecked(&["--admin", &node.admin]);
    assert_eq!(node.metric(r#"firn_check_unchecked{depth="deep"}"#), 1);
    assert_eq!(check(&running(&node), &["--tier=local"]).0, 0);
    drop(node);
    assert_unchecked(&[&stopped(&home)[0], "--remote", &bucket.url("node"), "--set", hasty]);
    assert_unchecked(&["--remote", &bucket.url("node"), "--set", hasty]);
    // The default bucket, a folder that is not there.
    assert_unchecked(&[&stopped(&home)[0], "--set", hasty]);
    assert!(!home.data_dir().join("remote").exists());
}

#[test]
fn a_missing_key_is_status_2_and_no_damage() {
    let home = Home::new();
    let ring = home.directory.path().join("ring");
    assert!(firn("keys").args(["new", "--keyring"]).arg(&ring).output().unwrap().status.success());
    let setting = format!("remote.encryption.keyring={}", ring.display());
    stop(filled(&home, &[&setting]));
    for subject in [stopped(&home), bucket_alone(&home)] {
        assert_eq!(check(&subject, &["--deep", "--set", &setting]).0, 0);
        let (status, _, complaint) = check(&subject, &["--deep"]);
        assert!(status == 2 && complaint.contains("key"), "{complaint}");
    }
}

#[test]
fn what_cannot_be_checked_is_refused_with_the_reason() {
    let (home, other) = (Home::new(), Home::new());
    let refuses = |subject: &[String], flags: &[&str], phrase: &str| {
        Child::spawn(firn("check").args(subject).args(flags)).assert_refuses(&[phrase]);
    };
    refuses(&stopped(&home), &[], "data directory");
    refuses(&[format!("--remote=file://{}", home.directory.path().display())], &[], "nothing of firn's");
    assert_eq!(contents(home.directory.path()).len(), 1);

    let node = filled(&home, &[]);
    refuses(&stopped(&home), &[], "--admin");
    refuses(&running(&node), &["--last"], "no check has ended");
    refuses(&running(&node), &["--topic=evnets"], "no topic has the name \"evnets\"");
    refuses(&running(&node), &["--topic=a/b"], "tenant/namespace/topic");
    refuses(&running(&node), &["--tenant=a", "--namespace=b/c"], "another is named");
    refuses(&bucket_alone(&home), &["--tenant=\u{1b}[2J"], "tenant \"\\u{1b}[2J\"");
    refuses(&bucket_alone(&home), &["--tier=local"], "--data-dir");
    assert_eq!([get(&node.admin, "/api/v1/check/7").0, get(&node.admin, "/api/v1/checks").0], [404, 404]);
    let request = "POST /api/v1/check HTTP/1.1\r\nContent-Length: 15\r\n\r\n{\"tier\":\"cold\"}";
    assert_eq!(http(&node.admin, request).0, 400);
    refuses(&[], &[], "nothing to check is named");
    for flags in [
        ["--admin=localhost:1", "--remote=file:///"],
        ["--admin=localhost:1", "--set=a=b"],
        ["--last", "--config=firn.toml"],
    ] {
        let (status, _, complaint) = check(&[], &flags);
        assert!(status == 2 && complaint.contains("Usage:"), "{complaint}");
    }

    stop(other.start());
    refuses(&[stopped(&other), bucket_alone(&home)].concat(), &[], "belongs to another data directory");
}

#[test]
fn the_runbook_has_an_entry_for_every_finding_and_no_other() {
    let page = include_str!("../../../docs/check.md");
    let entries = page.split_once("\n## Runbook\n").unwrap().1.lines().filter_map(|line| line.strip_prefix("### "));
    let mut named = BTreeSet::new();
    for (kind, part) in Kind::ALL.into_iter().flat_map(|kind| Part::ALL.map(|part| (kind, part))) {
        named.extend(Tier::ALL.map(|tier| Advice::of(kind, part, tier).runbook));
        assert!([kind.name(), part.name()].iter().all(|name| page.contains(&format!("`{name}`"))));
    }
    assert_eq!(BTreeSet::from_iter(entries), named);
}
