//! The root folder: whether it is there, its locks, and the folders below it.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use super::{At, staging};
use crate::error::{Failure, Outcome};
use crate::key::RESERVED;

/// Keys share this many locks. Every process must agree on it.
const KEY_LOCKS: u32 = 64;

pub(super) struct Root {
    pub path: PathBuf,
    pub staging: PathBuf,
    pub uploads: PathBuf,
    locks: PathBuf,
    reserved: PathBuf,
    reserved_seen: AtomicBool,
    prepared: AtomicBool,
}

impl Root {
    pub fn new(path: PathBuf) -> Self {
        let reserved = path.join(RESERVED);
        let [staging, uploads, locks] = ["staging", "uploads", "locks"].map(|name| reserved.join(name));
        Self { path, staging, uploads, locks, reserved, reserved_seen: false.into(), prepared: false.into() }
    }

    /// Unmounting leaves an empty folder behind, so a root that has lost the reserved folder is missing too.
    pub fn check_present(&self) -> Outcome<()> {
        let seen = self.reserved_seen.load(Ordering::Relaxed);
        if fs::metadata(&self.reserved).if_present(&self.reserved)?.is_some() {
            self.reserved_seen.store(true, Ordering::Relaxed);
        } else if !self.path.is_dir() {
            return Err(Failure::unavailable(format!("there is no directory {:?}: create or mount it", self.path)));
        } else if seen {
            return Err(Failure::unavailable(format!("{:?} has lost its contents: is it still mounted?", self.path)));
        }
        Ok(())
    }

    /// Precedes every write. Reads do without, so that they work on a read-only copy.
    pub fn prepare(&self) -> Outcome<()> {
        if !self.prepared.load(Ordering::Acquire) {
            for folder in [&self.staging, &self.uploads, &self.locks] {
                self.make_folders(folder).at(folder)?;
            }
            self.sync_folders(&self.reserved)?;
            staging::sweep(self)?;
            self.prepared.store(true, Ordering::Release);
        }
        Ok(())
    }

    /// Held until the file is dropped, or its process dies.
    pub fn lock_key(&self, key: &str) -> Outcome<File> {
        self.lock(&(firn_checksum::crc32c(key.as_bytes()) % KEY_LOCKS).to_string(), File::lock)
    }

    pub fn lock(&self, name: &str, take: fn(&File) -> io::Result<()>) -> Outcome<File> {
        let path = self.locks.join(name);
        let file = File::options().read(true).write(true).create(true).truncate(false).open(&path).at(&path)?;
        take(&file).at(&path)?;
        Ok(file)
    }

    /// Unlike `create_dir_all`, this never makes the root itself.
    pub fn make_folders(&self, folder: &Path) -> io::Result<()> {
        let Some(parent) = folder.parent().filter(|_| folder != self.path && !folder.is_dir()) else { return Ok(()) };
        self.make_folders(parent)?;
        match fs::create_dir(folder) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            outcome => outcome,
        }
    }

    /// Syncs a folder and all above it up to the root, since whoever made one of them may not have synced it yet.
    pub fn sync_folders(&self, folder: &Path) -> Outcome<()> {
        for folder in folder.ancestors().take_while(|folder| folder.starts_with(&self.path)) {
            let Some(file) = File::open(folder).if_present(folder)? else { continue };
            match file.sync_all() {
                // A read-only filesystem has nothing to sync, and may say so.
                Err(error) if error.kind() == io::ErrorKind::ReadOnlyFilesystem => {}
                outcome => outcome.at(folder)?,
            }
        }
        Ok(())
    }

    /// The folder that holds a key's file.
    pub fn folder_of(&self, key: &str) -> PathBuf {
        key.rsplit_once('/').map_or_else(|| self.path.clone(), |(folder, _)| self.path.join(folder))
    }
}
