//! What is done to the data directory and a `file://` bucket before the engine opens them.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;

use firn_engine::{IDENTITY_FILE, LOCK_FILE, StartError};
use firn_store::Location;

use crate::failure::Failure;

/// The engine takes the lock itself, but only after the ports are bound, and a node that is started twice should hear
/// of its directory rather than of its ports.
pub fn check_not_held(data_dir: &Path) -> Result<(), Failure> {
    match File::open(data_dir.join(LOCK_FILE)).map(|lock| lock.try_lock_shared()) {
        Ok(Err(TryLockError::WouldBlock)) => Err(Failure::cannot_run(StartError::Locked(data_dir.to_owned()))),
        _ => Ok(()),
    }
}

/// Creates both on a first start. Later, a missing bucket directory may be a share that is not mounted, and an empty
/// one in its place would hide that.
pub fn create_if_new(data_dir: &Path, remote: &Location) -> Result<(), Failure> {
    let unusable = |source| Failure::cannot_run(StartError::DataDir { path: data_dir.to_owned(), source });
    if data_dir.join(IDENTITY_FILE).try_exists().map_err(unusable)? {
        return Ok(());
    }
    create_data_dir(data_dir)?;
    let Location::Directory(root) = remote else { return Ok(()) };
    create_durably(root).map_err(|error| {
        let root = root.display();
        Failure::cannot_run(format!("cannot create {root} ({error}): choose a --remote that this user may write to"))
    })
}

pub fn create_data_dir(data_dir: &Path) -> Result<(), Failure> {
    create_durably(data_dir)
        .map_err(|source| Failure::cannot_run(StartError::DataDir { path: data_dir.to_owned(), source }))
}

/// `directory` is absolute.
fn create_durably(directory: &Path) -> io::Result<()> {
    let missing = directory.ancestors().take_while(|ancestor| !ancestor.exists()).count();
    fs::create_dir_all(directory)?;
    directory.ancestors().skip(1).take(missing).try_for_each(|parent| File::open(parent)?.sync_all())
}
