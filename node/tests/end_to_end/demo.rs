//! `firn demo`, at a small size.

use std::fs;

use firn_sim_bucket::SimBucket;
use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use crate::rig::{Child, firn, scratch};

const SMALL: [&str; 6] = ["--size", "6MiB", "--memory", "64MiB", "--set", "disk.reserve.bytes=1MiB"];

fn is_empty(directory: &TempDir) -> bool {
    fs::read_dir(directory).unwrap().next().is_none()
}

#[test]
fn the_demo_confirms_every_row_on_a_real_disk_and_its_own_bucket_and_cleans_up() {
    let (in_memory, cache, users_bucket) =
        (TempDir::new_in("/dev/shm").unwrap(), scratch(), SimBucket::start().unwrap());
    let mut command = firn("demo");
    command.current_dir(&in_memory).env("XDG_CACHE_HOME", cache.path()).envs(users_bucket.environment());
    let mut child = Child::spawn(command.args(SMALL).args(["--duration", "200ms", "--json"]));
    assert_eq!(child.wait().code(), Some(0));

    let report: Value = serde_json::from_str(&child.stdout()).unwrap();
    let rows = report["rows"].as_array().unwrap();
    let ids: Vec<&Value> = rows.iter().map(|row| &row["id"]).collect();
    assert_eq!(ids, ["append", "fill", "tail", "disk", "remote_cold", "remote_cached"]);
    assert!(rows.iter().all(|row| row["verified_share"] == 1.0 && row["bytes"] != 0));
    assert_eq!(report["node"]["filesystem"], firn_io::host::filesystem_name(cache.path()).unwrap());
    assert_eq!(report["bucket"]["simulated"], true);
    assert_eq!(users_bucket.connections(), 0);
    assert!(is_empty(&in_memory) && is_empty(&cache));
}

#[test]
fn an_interrupted_demo_cleans_up() {
    let place = scratch();
    let mut child = Child::spawn(firn("demo").args(SMALL).args(["--duration", "1m", "--data-dir"]).arg(place.path()));
    child.word_after("Filling the ");
    assert!(!is_empty(&place));
    child.signal(Signal::INT);
    assert_eq!(child.wait().code(), Some(130));
    assert!(is_empty(&place));
}

#[test]
fn the_demo_refuses_a_chosen_place_that_is_in_memory() {
    let place = TempDir::new_in("/dev/shm").unwrap();
    Child::spawn(firn("demo").args(SMALL).arg("--data-dir").arg(place.path())).assert_refuses(&["tmpfs", "--data-dir"]);
    assert!(is_empty(&place));
}
