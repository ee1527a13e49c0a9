//! Measuring the real disk that holds the build directory.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use firn_tuning::TuneError;
use firn_tuning::disk::{DiskReport, tune};
use tempfile::TempDir;

fn scratch() -> TempDir {
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

fn measure(place: &Path, is_stopped: bool) -> Result<DiskReport, TuneError> {
    tune(place, Duration::from_millis(100), &place.join("disk.toml"), Arc::new(is_stopped.into()))
}

fn names(place: &TempDir) -> Vec<String> {
    fs::read_dir(place).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn every_depth_is_measured_and_only_the_new_settings_are_left() {
    let place = scratch();
    fs::write(place.path().join("disk.toml"), "disk.catchup.max.bytes = \"1GiB\"\n").unwrap();
    let DiskReport { curves, output, .. } = measure(place.path(), false).unwrap();
    assert_eq!((curves.writes.len(), curves.reads.len()), (8, 8));
    assert!(curves.writes.iter().chain(&curves.reads).all(|at| at.bytes_per_second > 0 && at.commit.commits > 0));
    assert_eq!(names(&place), ["disk.toml"]);
    let text = fs::read_to_string(output).unwrap();
    assert!(text.contains("disk.background.max.bytes") && !text.contains("1GiB"));
}

#[test]
fn an_interrupted_measurement_leaves_nothing() {
    let place = scratch();
    assert!(matches!(measure(place.path(), true), Err(TuneError::Interrupted)));
    assert!(names(&place).is_empty());
}

#[test]
fn a_file_with_other_settings_is_not_overwritten() {
    let place = scratch();
    fs::write(place.path().join("disk.toml"), "num.partitions = 3\n").unwrap();
    assert!(measure(place.path(), false).unwrap_err().to_string().contains("give another --output"));
    assert_eq!(fs::read_to_string(place.path().join("disk.toml")).unwrap(), "num.partitions = 3\n");
}

#[test]
fn a_directory_that_is_missing_or_in_memory_is_refused() {
    assert!(measure(&scratch().path().join("missing"), false).unwrap_err().to_string().contains("No such file"));
    let in_memory = TempDir::new_in("/dev/shm").unwrap();
    assert!(measure(in_memory.path(), false).unwrap_err().to_string().contains("is in memory"));
}
