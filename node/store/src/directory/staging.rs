//! Files that are written aside and then renamed into place, and the removal of those that a crash left.

use std::fs::{self, File, Metadata};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::num::NonZeroU64;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{Advice, fadvise};

use super::{At, Root, uploads};
use crate::error::Outcome;
use crate::watchdog::Watchdog;

/// Shared by whoever is making something that a sweep would take for litter.
pub(super) const SWEEP_LOCK: &str = "sweep";
/// Reads and writes go in steps of this size, to report progress.
pub(super) const STEP_BYTES: usize = 1 << 20;
/// The most that one file keeps in the page cache.
const DIRTY_BYTES: usize = 8 << 20;

pub(super) struct Staged<'a> {
    file: File,
    path: PathBuf,
    dirty_bytes: usize,
    watchdog: &'a Watchdog,
}

impl<'a> Staged<'a> {
    pub fn create(root: &Root, watchdog: &'a Watchdog) -> Outcome<Self> {
        root.prepare()?;
        let _no_sweep = root.lock(SWEEP_LOCK, File::lock_shared)?;
        let path = root.staging.join(random_name());
        let file = File::create_new(&path).at(&path)?;
        file.lock().at(&path)?;
        Ok(Self { file, path, dirty_bytes: 0, watchdog })
    }

    pub fn append(&mut self, bytes: &[u8]) -> Outcome<()> {
        for step in bytes.chunks(STEP_BYTES) {
            self.watchdog.check()?;
            self.file.write_all(step).at(&self.path)?;
            self.dirty_bytes += step.len();
            if self.dirty_bytes >= DIRTY_BYTES {
                self.flush()?;
            }
            self.watchdog.advance(step.len());
        }
        Ok(())
    }

    /// Makes the file durable. Its time is set from the precise clock, as the kernel's can tie between two writes.
    pub fn finish(&mut self) -> Outcome<Metadata> {
        self.file.set_modified(SystemTime::now()).at(&self.path)?;
        self.flush()?;
        self.file.metadata().at(&self.path)
    }

    pub fn rename(&self, to: &Path) -> io::Result<()> {
        fs::rename(&self.path, to)
    }

    fn flush(&mut self) -> Outcome<()> {
        self.file.sync_all().at(&self.path)?;
        uncache(&self.file, 0..0);
        self.dirty_bytes = 0;
        Ok(())
    }
}

impl Drop for Staged<'_> {
    fn drop(&mut self) {
        // After a rename there is nothing here; after any other failure the next sweep gets it.
        let _ = fs::remove_file(&self.path);
    }
}

/// Drops clean pages from the page cache; an empty range runs to the end of the file. It is advice, so may fail.
pub(super) fn uncache(file: &File, range: Range<u64>) {
    let _ = fadvise(file, range.start, NonZeroU64::new(range.end - range.start), Advice::DontNeed);
}

/// Seeded by the operating system, so that processes do not collide.
pub(super) fn random_name() -> String {
    let state = RandomState::new();
    format!("{:016x}{:016x}", state.hash_one(0), state.hash_one(1))
}

/// Removes what dead writers left. A live one, in any process, holds the lock on its file.
pub(super) fn sweep(root: &Root) -> Outcome<()> {
    let _alone = root.lock(SWEEP_LOCK, File::lock)?;
    for entry in fs::read_dir(&root.staging).at(&root.staging)? {
        let path = entry.at(&root.staging)?.path();
        if File::options().write(true).open(&path).is_ok_and(|file| file.try_lock().is_ok()) {
            fs::remove_file(&path).if_present(&path)?;
        }
    }
    uploads::remove_keyless(root)
}
