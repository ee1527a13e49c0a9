//! Multipart uploads: each part is a file, and completing joins them.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::listing::modified_ms;
use super::objects::{Opened, publish};
use super::staging::{STEP_BYTES, SWEEP_LOCK, Staged, random_name};
use super::{At, Root};
use crate::error::{Failure, Outcome};
use crate::store::{body_bytes, body_crc32c};
use crate::watchdog::Watchdog;
use crate::{Condition, DatedUploads, Part, Upload};

/// An upload exists for as long as its folder holds this file.
const KEY_FILE: &str = "key";

fn key_in(folder: &Path) -> Outcome<Option<String>> {
    fs::read_to_string(folder.join(KEY_FILE)).if_present(folder)
}

fn folder_of(root: &Root, upload: &Upload) -> Outcome<PathBuf> {
    let folder = root.uploads.join(&upload.id);
    let is_a_name = upload.id.bytes().all(|byte| byte.is_ascii_hexdigit());
    if is_a_name && key_in(&folder)?.as_ref() == Some(&upload.key) { Ok(folder) } else { Err(Failure::no_upload()) }
}

fn folders(root: &Root) -> Outcome<Vec<PathBuf>> {
    let entries = fs::read_dir(&root.uploads).if_present(&root.uploads)?.into_iter().flatten();
    entries.map(|entry| Ok(entry.at(&root.uploads)?.path())).collect()
}

pub(super) fn begin(root: &Root, key: String, watchdog: &Watchdog) -> Outcome<Upload> {
    let mut staged = Staged::create(root, watchdog)?;
    staged.append(key.as_bytes())?;
    staged.finish()?;
    let id = random_name();
    let folder = root.uploads.join(&id);
    let _no_sweep = root.lock(SWEEP_LOCK, File::lock_shared)?;
    fs::create_dir(&folder).and_then(|()| staged.rename(&folder.join(KEY_FILE))).at(&folder)?;
    root.sync_folders(&folder)?;
    Ok(Upload { key, id })
}

pub(super) fn put_part(
    root: &Root,
    upload: &Upload,
    number: u32,
    body: &[Bytes],
    watchdog: &Watchdog,
) -> Outcome<Part> {
    let folder = folder_of(root, upload)?;
    let mut staged = Staged::create(root, watchdog)?;
    body.iter().try_for_each(|piece| staged.append(piece))?;
    staged.finish()?;
    let path = folder.join(number.to_string());
    staged.rename(&path).if_present(&path)?.ok_or_else(Failure::no_upload)?;
    root.sync_folders(&folder)?;
    Ok(Part { number, tag: String::new(), size_bytes: body_bytes(body), crc32c: body_crc32c(body) })
}

pub(super) fn complete(root: &Root, upload: &Upload, parts: &[Part], watchdog: &Watchdog) -> Outcome<()> {
    let folder = folder_of(root, upload)?;
    let mut staged = Staged::create(root, watchdog)?;
    for part in parts {
        let differs = || Failure::invalid(format!("part {} is not the one that was put", part.number));
        let opened = Opened::open(folder.join(part.number.to_string()))?;
        let opened = opened.filter(|opened| opened.metadata.len() == part.size_bytes).ok_or_else(differs)?;
        let mut crc32c = 0;
        for start in (0..part.size_bytes).step_by(STEP_BYTES) {
            let step = opened.read(start..part.size_bytes.min(start + STEP_BYTES as u64), watchdog)?;
            crc32c = firn_checksum::crc32c_append(crc32c, &step);
            staged.append(&step)?;
        }
        if crc32c != part.crc32c {
            return Err(differs());
        }
    }
    staged.finish()?;
    publish(root, &upload.key, &staged, &Condition::None, watchdog)?;
    remove(root, &folder)
}

pub(super) fn abort(root: &Root, upload: &Upload) -> Outcome<()> {
    remove(root, &folder_of(root, upload)?)
}

/// The key goes last, so that a retry finds whatever a failure leaves.
fn remove(root: &Root, folder: &Path) -> Outcome<()> {
    for entry in fs::read_dir(folder).if_present(folder)?.into_iter().flatten() {
        let path = entry.at(folder)?.path();
        if !path.ends_with(KEY_FILE) {
            fs::remove_file(&path).if_present(&path)?;
        }
    }
    fs::remove_dir_all(folder).if_present(folder)?;
    root.sync_folders(&root.uploads)
}

pub(super) fn list(root: &Root, prefix: &str) -> Outcome<DatedUploads> {
    let mut uploads = DatedUploads::new();
    for folder in folders(root)? {
        if let Some(key) = key_in(&folder)?.filter(|key| key.starts_with(prefix)) {
            let id = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let metadata = fs::metadata(folder.join(KEY_FILE)).if_present(&folder)?;
            uploads.insert(Upload { key, id }, metadata.as_ref().map(modified_ms));
        }
    }
    Ok(uploads)
}

/// Removes the folders of uploads that a crash caught beginning or ending.
pub(super) fn remove_keyless(root: &Root) -> Outcome<()> {
    for folder in folders(root)? {
        if key_in(&folder)?.is_none() {
            fs::remove_dir_all(&folder).if_present(&folder)?;
        }
    }
    Ok(())
}
