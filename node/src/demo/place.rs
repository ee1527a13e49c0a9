//! Finds a real disk for the demo's throwaway directory.

use std::env;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use firn_io::host;
use tempfile::TempDir;

use crate::failure::Failure;
use crate::resources::whole_mebibytes;

/// Makes the directory in `chosen`, or else in the first of the usual places that will do.
pub fn create(chosen: Option<&Path>, needed_bytes: u64) -> Result<TempDir, Failure> {
    let mut objections = Vec::new();
    for parent in chosen.map_or_else(usual_places, |chosen| vec![chosen.to_owned()]) {
        match create_in(&parent, needed_bytes) {
            Ok(directory) => return Ok(directory),
            Err(error) => objections.push(format!("{}: {error}", parent.display())),
        }
    }
    Err(Failure::cannot_run(format!(
        "found no place for the demo's data ({}): give --data-dir a writable directory on a disk with ext4 or XFS",
        objections.join("; ")
    )))
}

fn usual_places() -> Vec<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let home = env::home_dir();
    let places = [env::current_dir().ok(), cache, home.as_ref().map(|home| home.join(".cache"))];
    places.into_iter().flatten().chain(["/var/tmp".into(), env::temp_dir()]).chain(home).collect()
}

fn create_in(parent: &Path, needed_bytes: u64) -> io::Result<TempDir> {
    let directory = tempfile::Builder::new().prefix("firn-demo-").tempdir_in(parent.canonicalize()?)?;
    let probe = directory.path().join("probe");
    File::create(&probe)?;
    if host::is_in_memory(parent)? || !host::supports_direct_io(&probe)? {
        return Err(io::Error::other(format!("{} has no real direct I/O", host::filesystem_name(parent)?)));
    }
    let space = rustix::fs::statvfs(parent)?;
    if space.f_bavail.saturating_mul(space.f_frsize) < needed_bytes {
        return Err(io::Error::other(format!("less than {} is free", whole_mebibytes(needed_bytes))));
    }
    Ok(directory)
}
