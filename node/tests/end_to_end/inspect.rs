//! `firn inspect` on all that a real node writes.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use firn_sim_bucket::SimBucket;
use serde_json::Value;

use crate::rig::{Child, Home, Writer, eventually, firn, require};

fn files_under(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let mut files = Vec::from_iter(paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }));
    files.sort();
    files
}

/// The exit status and the lines.
fn inspect(path: &Path, flags: &[&str]) -> (i32, Vec<Value>) {
    let output = firn("inspect").arg(path).arg("--json").args(flags).output().unwrap();
    let document = serde_json::from_slice::<Value>(&output.stdout).unwrap_or_default();
    (output.status.code().unwrap(), document["lines"].as_array().cloned().unwrap_or_default())
}

fn count(lines: &[Value], kind: &str) -> usize {
    lines.iter().filter(|line| line["kind"] == kind).count()
}

/// Enough segments for a page, and a copy of the catalog.
fn fill(home: &Home, settings: &[&str]) -> Vec<PathBuf> {
    let node = home.start_with(&[&["segment.ms=1"], settings].concat());
    let mut writer = Writer::new(&node, 1, 1 << 20).with_record_bytes(100);
    let keep = ["alter", "events", "--unset", "local.retention.bytes", "--admin", &node.admin];
    assert!(firn("topic").args(keep).output().unwrap().status.success());
    let has = |ending: &str| {
        files_under(&home.data_dir().join("remote")).iter().any(|it| it.to_string_lossy().ends_with(ending))
    };
    for _ in 0..42 {
        writer.write(&mut node.client(), 1).unwrap();
        writer.await_offload(&node);
    }
    eventually(|| require(has("catalog"), "no catalog"));
    drop(node);
    files_under(&home.data_dir())
}

#[test]
fn every_kind_of_file_is_listed_and_damage_to_it_is_shown() {
    let home = Home::new();
    let ring = home.directory.path().join("ring");
    assert!(firn("keys").args(["new", "--keyring"]).arg(&ring).output().unwrap().status.success());
    let setting = format!("remote.encryption.keyring={}", ring.display());
    let (flags, mut kinds) = (["--records", "--set", &setting], BTreeSet::new());
    let secrets = fs::read_to_string(&ring).unwrap();
    let secret = secrets.split_whitespace().find(|word| word.len() == 64).unwrap();
    for path in fill(&home, &[&setting, "remote.compression.type=zstd"]) {
        let mut bytes = fs::read(&path).unwrap();
        if !bytes.starts_with(b"FIRN") || !kinds.insert(String::from_utf8_lossy(&bytes[4..8]).into_owned()) {
            continue;
        }
        let (status, lines) = inspect(&path, &flags);
        assert!(status == 0 && !lines.is_empty(), "{path:?}: {status} {lines:?}");
        assert!(!format!("{lines:?}").contains(&secret[..16]));
        if path.extension().is_some_and(|ending| ending == "log" || ending == "journal") {
            let first = lines.iter().find(|line| line["kind"] == "record").unwrap();
            assert!(first["offset"] == 0 && first["value"].as_str().unwrap().starts_with("0:0;0:0;"), "{first}");
        }
        if bytes.starts_with(b"FIRNRLOG") {
            Child::spawn(firn("inspect").arg(&path)).wait().code().filter(|code| *code == 2).expect("it needs its key");
        }
        for place in [2, 30] {
            bytes[place] ^= 1;
            fs::write(&path, &bytes).unwrap();
            let (status, damaged) = inspect(&path, &flags);
            assert!(status == 1 && count(&damaged, "damage") == 1, "{path:?}: {status} {damaged:?}");
            assert_eq!(count(&damaged, "record"), count(&lines, "record"), "it goes on past the damage");
            bytes[place] ^= 1;
        }
        fs::write(&path, &bytes).unwrap();
    }
    let all = ["HEAD", "INDX", "JRNL", "MANI", "META", "NODE", "OWNR", "PAGE", "RIDX", "RLOG", "ROST", "RSTA", "SEGM"];
    assert_eq!(Vec::from_iter(kinds), all);
}

#[test]
fn an_object_is_read_by_its_url_and_what_is_not_firns_is_refused() {
    let bucket = SimBucket::start().unwrap();
    let home = Home::on(&bucket, "node");
    let node = home.start_with(&["segment.ms=50"]);
    let mut writer = Writer::new(&node, 1, 1 << 20).with_record_bytes(10);
    writer.write(&mut node.client(), 1).unwrap();
    writer.await_offload(&node);
    let spawn =
        |key: &str| Child::spawn(firn("inspect").arg(bucket.url(key)).arg("--records").envs(bucket.environment()));
    let mut child = spawn(&bucket.objects().into_keys().find(|key| key.ends_with(".log")).unwrap());
    assert!(child.wait().success(), "{}", child.stderr());
    assert!(child.stdout().contains(" key=null value=\"0:2;0:2;0:\"\n"), "{}", child.stdout());

    spawn("node/nothing").assert_refuses(&["cannot inspect node/nothing"]);
    Child::spawn(firn("inspect").arg(home.data_dir())).assert_refuses(&["no such file"]);
    Child::spawn(firn("inspect").arg(home.data_dir().join("lock"))).assert_refuses(&["none of the formats"]);
}
