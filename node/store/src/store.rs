//! The trait, and the values that cross it.

use std::collections::BTreeMap;
use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;

use crate::error::{Failure, Outcome, Result};

/// Every part of an upload but the last has at least this size.
pub const MIN_PART_BYTES: usize = 5 << 20;
/// Parts are numbered from 1 to this.
pub const MAX_PARTS: u32 = 10_000;
/// A page of a listing holds at most this many entries.
pub const PAGE_ENTRIES: usize = 1_000;

/// An opaque tag that changes when an object's content does. Equal bodies may share a tag.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Version(pub String);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    pub body: Bytes,
    pub version: Version,
}

/// What must be true of a key for a put to take effect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Condition {
    None,
    Absent,
    /// The object exists, at this version.
    Matches(Version),
}

/// An unfinished multipart upload. It takes up room until it is completed or aborted.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Upload {
    pub key: String,
    pub id: String,
}

/// Uploads, and when each began by the store's clock, if the store says.
pub type DatedUploads = BTreeMap<Upload, Option<i64>>;

/// The receipt for one part, to be handed to [`Store::complete_upload`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    pub number: u32,
    pub tag: String,
    pub size_bytes: u64,
    pub crc32c: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub key: String,
    pub size_bytes: u64,
    /// By the store's clock, since the Unix epoch.
    pub modified_ms: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Page {
    /// In byte order of their keys.
    pub entries: Vec<Entry>,
    /// Set if there may be more: pass it to [`Store::list`].
    pub next: Option<String>,
}

/// A flat set of objects. Any executor can await these futures; dropping one abandons the call, though a write
/// that was under way may still take effect.
///
/// Keys are relative to the location's prefix: names joined by `/`, none empty, `.` or `..`, each of at most 255
/// bytes. No key may be the folder of another. A write that returned success is durable, and every later read sees it.
/// Real stores time out and retry on their own, so `Unavailable` means that they have given up for now.
#[async_trait]
pub trait Store: Send + Sync {
    /// The whole object. Meant for small ones: it is held in memory.
    async fn get(&self, key: &str) -> Result<Object>;

    /// Exactly the bytes of `range`, in one allocation of that size. A range that is empty or reaches past the end
    /// of the object is `Invalid`.
    async fn get_range(&self, key: &str, range: Range<u64>) -> Result<Bytes>;

    async fn size(&self, key: &str) -> Result<u64>;

    /// Stores the concatenation of `body`, atomically, or fails with `Conflict` if `condition` does not hold.
    ///
    /// A put whose reply is lost is retried, and the retry can lose to its own first attempt. So neither `Conflict`
    /// nor `Unavailable` proves that the put had no effect: make each body unique, and read the object back to learn
    /// who won.
    async fn put(&self, key: &str, body: Vec<Bytes>, condition: Condition) -> Result<Version>;

    /// Starts a multipart upload. A lost reply can leave a second one behind: see [`Store::list_uploads`].
    async fn begin_upload(&self, key: &str) -> Result<Upload>;

    /// Stores part `number`, from 1 to [`MAX_PARTS`]. Parts may be put in any order, and in parallel.
    async fn put_part(&self, upload: &Upload, number: u32, body: Vec<Bytes>) -> Result<Part>;

    /// Makes the object appear, as `parts` joined. They are numbered 1, 2, 3 and so on, in that order, and all but the
    /// last hold at least [`MIN_PART_BYTES`].
    ///
    /// An upload that is gone counts as completed if its key holds an object of the right size, as after a lost
    /// reply. So give each upload a key of its own.
    async fn complete_upload(&self, upload: &Upload, parts: Vec<Part>) -> Result<()>;

    /// Drops an upload and its parts. One that is already gone is a success.
    async fn abort_upload(&self, upload: &Upload) -> Result<()>;

    /// The unfinished uploads whose keys start with `prefix`. MinIO is only sure to answer for a whole key, so ask
    /// for the key where it is known.
    async fn list_uploads(&self, prefix: &str) -> Result<Vec<Upload>>;

    /// As [`Store::list_uploads`], with their times.
    async fn list_dated_uploads(&self, prefix: &str) -> Result<DatedUploads> {
        Ok(self.list_uploads(prefix).await?.into_iter().map(|upload| (upload, None)).collect())
    }

    /// Deletes any number of objects; a missing one is a success. After a failure, some may be gone.
    ///
    /// If a write to one of the keys was given up, a real store deletes that key again over the next 16 minutes, in
    /// case the write lands late. So never write a deleted key again: a later put stops the repeats, but not one that
    /// is already on its way.
    async fn delete(&self, keys: &[String]) -> Result<()>;

    /// One page of the objects whose keys start with `prefix`. `from` is the previous page's `next`. An object that
    /// someone else has put under a name that is no key is left out, as no other call would take it.
    async fn list(&self, prefix: &str, from: Option<&str>) -> Result<Page>;

    /// Every page of [`Store::list`].
    async fn list_all(&self, prefix: &str) -> Result<Vec<Entry>> {
        let mut all = self.list(prefix, None).await?;
        while let Some(from) = all.next {
            let page = self.list(prefix, Some(&from)).await?;
            all.entries.extend(page.entries);
            all.next = page.next;
        }
        Ok(all.entries)
    }
}

pub(crate) fn body_bytes(body: &[Bytes]) -> u64 {
    body.iter().map(|piece| piece.len() as u64).sum()
}

pub(crate) fn body_crc32c(body: &[Bytes]) -> u32 {
    body.iter().fold(0, |crc, piece| firn_checksum::crc32c_append(crc, piece))
}

/// Room for a body whose size came from outside, so that an absurd one is an error and not an abort.
pub(crate) fn allocate(size_bytes: u64) -> Outcome<Vec<u8>> {
    let mut buffer = Vec::new();
    match buffer.try_reserve_exact(usize::try_from(size_bytes).unwrap_or(usize::MAX)) {
        Ok(()) => Ok(buffer),
        Err(_) => Err(Failure::invalid(format!("{size_bytes} bytes do not fit in memory"))),
    }
}

pub(crate) fn check_range(range: &Range<u64>, size_bytes: u64) -> Outcome<()> {
    if range.is_empty() {
        Err(Failure::invalid(format!("the range {range:?} is empty")))
    } else if range.end > size_bytes {
        Err(Failure::invalid(format!("the range {range:?} reaches past the object's {size_bytes} bytes")))
    } else {
        Ok(())
    }
}

pub(crate) fn check_part_number(number: u32) -> Outcome<()> {
    match number {
        1..=MAX_PARTS => Ok(()),
        _ => Err(Failure::invalid(format!("part {number} is outside 1 to {MAX_PARTS}"))),
    }
}

/// Holds every store to S3's rules, so that what works on a directory works on a bucket.
pub(crate) fn check_parts(parts: &[Part]) -> Outcome<()> {
    let Some((_, leading)) = parts.split_last() else {
        return Err(Failure::invalid("an upload needs at least one part"));
    };
    if !parts.iter().zip(1..).all(|(part, number)| part.number == number) {
        return Err(Failure::invalid("the parts are not numbered 1, 2, 3 and so on"));
    }
    match leading.iter().find(|part| part.size_bytes < MIN_PART_BYTES as u64) {
        Some(Part { number, size_bytes, .. }) => Err(Failure::invalid(format!(
            "part {number} has {size_bytes} bytes, and only the last may have fewer than {MIN_PART_BYTES}"
        ))),
        None => Ok(()),
    }
}
