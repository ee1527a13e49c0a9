//! The durable record of what `--apply` changed, from which `--revert` works.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::checks::LIMITS_DIRECTORY;
use crate::error::{TuneError, cannot};
use crate::system::System;

const DIRECTORY: &str = "/var/lib";
pub(crate) const RECORD: &str = "/var/lib/firn-tune.json";

#[derive(Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Entry {
    pub path: PathBuf,
    /// `None` for a file that did not exist.
    pub original: Option<String>,
    /// Everything that an apply may have left there. Any other value is someone else's.
    pub applied: Vec<String>,
}

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Stored<Entries> {
    boot_id: String,
    entries: Entries,
}

/// The record, locked against other runs.
pub(crate) struct Record<'a> {
    system: &'a System,
    boot_id: String,
    pub entries: Vec<Entry>,
    /// Kernel values from before a reboot. The reboot undid them, and their paths may now name other devices.
    pub lapsed: Vec<Entry>,
    _lock: File,
}

/// Whether `path` is an ordinary file, and not a value in the kernel's memory.
pub(crate) fn survives_reboot(path: &Path) -> bool {
    path.starts_with(LIMITS_DIRECTORY)
}

fn is_tunable(path: &Path) -> bool {
    let is_plain = path.components().all(|part| part != Component::ParentDir);
    is_plain && ["/sys", "/proc/sys", "/proc/irq", LIMITS_DIRECTORY].iter().any(|place| path.starts_with(place))
}

impl<'a> Record<'a> {
    pub fn open(system: &'a System) -> Result<Self, TuneError> {
        let lock = lock(system)?;
        let boot_id = system.require("/proc/sys/kernel/random/boot_id")?.trim().to_owned();
        let place = system.place(RECORD);
        let damaged = |cause: String| {
            let place = place.display();
            TuneError::Refused(format!("{place} is damaged ({cause}): mend it, or remove it to forget the old values"))
        };
        let stored: Stored<Vec<Entry>> = match system.read(RECORD).map_err(cannot("read", &place))? {
            Some(text) => serde_json::from_str(&text).map_err(|error| damaged(error.to_string()))?,
            None => Stored::default(),
        };
        if let Some(stray) = stored.entries.iter().find(|entry| !is_tunable(&entry.path)) {
            return Err(damaged(format!("{} is nothing that firn tunes", stray.path.display())));
        }
        let holds = |entry: &Entry| stored.boot_id == boot_id || survives_reboot(&entry.path);
        let (entries, lapsed) = stored.entries.into_iter().partition(holds);
        Ok(Self { system, boot_id, entries, lapsed, _lock: lock })
    }

    /// Notes that `path`, which holds `found`, may come to hold `value`. An earlier original stays.
    pub fn expect(&mut self, path: &Path, found: Option<&str>, value: &str) {
        match self.entries.iter_mut().find(|entry| entry.path == path) {
            Some(entry) if entry.applied.iter().any(|applied| applied == value) => {}
            Some(entry) => entry.applied.push(value.to_owned()),
            None => {
                let (path, original) = (path.to_owned(), found.map(str::to_owned));
                self.entries.push(Entry { path, original, applied: vec![value.to_owned()] });
            }
        }
    }

    /// An empty record is removed.
    pub fn save(&self) -> Result<(), TuneError> {
        let stored = Stored { boot_id: self.boot_id.clone(), entries: &self.entries };
        let text = serde_json::to_string_pretty(&stored).map_err(io::Error::from);
        let saved = text.and_then(|text| {
            self.system.store(Path::new(RECORD), Some(text.as_str()).filter(|_| !self.entries.is_empty()))
        });
        saved.map_err(cannot("record the old values in", &self.system.place(RECORD)))
    }
}

/// Locks the directory, so that there is no lock file to leave behind.
fn lock(system: &System) -> Result<File, TuneError> {
    let place = system.place(DIRECTORY);
    let directory = system.locate(DIRECTORY).and_then(File::open).map_err(cannot("keep a record in", &place))?;
    match directory.try_lock() {
        Ok(()) => Ok(directory),
        Err(TryLockError::Error(cause)) => Err(cannot("lock", &place)(cause)),
        Err(TryLockError::WouldBlock) => {
            Err(TuneError::Refused(format!("{} is locked: wait for the other `firn tune` to end", place.display())))
        }
    }
}
