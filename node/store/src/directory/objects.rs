//! Reading, replacing and deleting the file of an object.

use std::collections::BTreeSet;
use std::fs::{self, File, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use bytes::Bytes;
use md5::{Digest, Md5};
use rustix::fs::{Advice, fadvise};

use super::staging::{STEP_BYTES, Staged, uncache};
use super::{At, Root};
use crate::error::{Failure, Outcome};
use crate::store::{allocate, check_range};
use crate::watchdog::Watchdog;
use crate::{Condition, Object, Version};

/// Up to this size a version is the digest of the content, as on S3, and so survives a copy of the directory. Bulk
/// data is not worth hashing, and goes by its time of writing.
const MAX_DIGESTED_BYTES: u64 = 1 << 20;
/// How often a put makes its folder again, when deletes keep removing it for being empty.
const RENAME_ATTEMPTS: u32 = 16;

fn version(metadata: &Metadata, body: &[Bytes]) -> Version {
    if metadata.len() > MAX_DIGESTED_BYTES {
        return Version(format!("{}-{}.{:09}", metadata.len(), metadata.mtime(), metadata.mtime_nsec()));
    }
    let digest = body.iter().fold(Md5::new(), Md5::chain_update).finalize();
    Version(digest.iter().map(|byte| format!("{byte:02x}")).collect())
}

pub(super) struct Opened {
    file: File,
    path: PathBuf,
    pub metadata: Metadata,
}

impl Opened {
    pub fn open(path: PathBuf) -> Outcome<Option<Self>> {
        let Some(file) = File::open(&path).if_present(&path)? else { return Ok(None) };
        let metadata = file.metadata().at(&path)?;
        // Callers ask for large ranges and prefetch on their own; the kernel's read-ahead would linger in the cache.
        let _ = fadvise(&file, 0, None, Advice::Random);
        Ok(metadata.is_file().then_some(Self { file, path, metadata }))
    }

    pub fn read(&self, range: Range<u64>, watchdog: &Watchdog) -> Outcome<Bytes> {
        let size_bytes = range.end - range.start;
        let mut buffer = allocate(size_bytes)?;
        buffer.resize(size_bytes as usize, 0);
        for (step, position) in buffer.chunks_mut(STEP_BYTES).zip(range.clone().step_by(STEP_BYTES)) {
            watchdog.check()?;
            self.file.read_exact_at(step, position).at(&self.path)?;
            watchdog.advance(step.len());
        }
        uncache(&self.file, range);
        Ok(buffer.into())
    }

    fn version(&self, watchdog: &Watchdog) -> Outcome<Version> {
        let digested_bytes = Some(self.metadata.len()).filter(|&bytes| bytes <= MAX_DIGESTED_BYTES).unwrap_or(0);
        Ok(version(&self.metadata, &[self.read(0..digested_bytes, watchdog)?]))
    }
}

fn open(root: &Root, key: &str) -> Outcome<Opened> {
    Opened::open(root.path.join(key))?.ok_or_else(Failure::no_object)
}

/// Callers settle a doubtful put by reading it back. Its writer may have died between rename and sync, so what is
/// found has to be made durable before it is reported.
fn open_durable(root: &Root, key: &str) -> Outcome<Opened> {
    let opened = open(root, key)?;
    root.sync_folders(&root.folder_of(key))?;
    Ok(opened)
}

pub(super) fn get(root: &Root, key: &str, watchdog: &Watchdog) -> Outcome<Object> {
    let opened = open_durable(root, key)?;
    let body = opened.read(0..opened.metadata.len(), watchdog)?;
    Ok(Object { version: version(&opened.metadata, std::slice::from_ref(&body)), body })
}

pub(super) fn get_range(root: &Root, key: &str, range: Range<u64>, watchdog: &Watchdog) -> Outcome<Bytes> {
    let opened = open(root, key)?;
    check_range(&range, opened.metadata.len())?;
    opened.read(range, watchdog)
}

pub(super) fn size(root: &Root, key: &str) -> Outcome<u64> {
    Ok(open_durable(root, key)?.metadata.len())
}

pub(super) fn put(
    root: &Root,
    key: &str,
    body: &[Bytes],
    condition: &Condition,
    watchdog: &Watchdog,
) -> Outcome<Version> {
    let mut staged = Staged::create(root, watchdog)?;
    body.iter().try_for_each(|piece| staged.append(piece))?;
    let metadata = staged.finish()?;
    publish(root, key, &staged, condition, watchdog)?;
    Ok(version(&metadata, body))
}

/// Makes a finished file the object at `key`, durably.
pub(super) fn publish(
    root: &Root,
    key: &str,
    staged: &Staged,
    condition: &Condition,
    watchdog: &Watchdog,
) -> Outcome<()> {
    let (path, folder) = (root.path.join(key), root.folder_of(key));
    let _lock = root.lock_key(key)?;
    let holds = match condition {
        Condition::None => true,
        Condition::Absent => Opened::open(path.clone())?.is_none(),
        Condition::Matches(expected) => match Opened::open(path.clone())? {
            Some(current) => current.version(watchdog)? == *expected,
            None => false,
        },
    };
    if !holds {
        return Err(Failure::lost_condition());
    }
    watchdog.check()?;
    for attempt in 1.. {
        match root.make_folders(&folder).and_then(|()| staged.rename(&path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && attempt < RENAME_ATTEMPTS => continue,
            outcome => outcome.at(&path)?,
        }
        break;
    }
    root.sync_folders(&folder)
}

pub(super) fn delete(root: &Root, keys: &[String], watchdog: &Watchdog) -> Outcome<()> {
    root.prepare()?;
    let mut folders = BTreeSet::new();
    for key in keys {
        let path = root.path.join(key);
        let _lock = root.lock_key(key)?;
        watchdog.check()?;
        if !path.is_dir() {
            fs::remove_file(&path).if_present(&path)?;
        }
        folders.insert(root.folder_of(key));
    }
    for folder in &folders {
        for folder in folder.ancestors().take_while(|folder| *folder != root.path) {
            if fs::remove_dir(folder).is_err_and(|error| error.kind() != io::ErrorKind::NotFound) {
                break;
            }
        }
    }
    folders.iter().try_for_each(|folder| root.sync_folders(folder))
}
