//! `metadata/<name>`: copies of the node's metadata, which a superseded node cannot overwrite.

use bytes::Bytes;
use firn_format::{Format, Tag};
use firn_io::{random_id, wall_ms};
use firn_store::{Condition, ErrorKind, Object, Store};

use crate::{Claim, TierError};

const WRITER: Tag = Tag(1);
const WRITE: Tag = Tag(2);
const BODY: Tag = Tag(3);
const FORMAT: Format =
    Format { name: "metadata object", magic: *b"FIRNMETA", version: 1, tags: &[WRITER, WRITE, BODY] };

/// Replaces `metadata/<name>` by compare-and-swap, so a put that lands late cannot undo a later one.
///
/// `Fenced` if a higher epoch wrote the object, or another node at this epoch. Calls for one name must not overlap.
pub async fn put_metadata(store: &dyn Store, claim: Claim, name: &str, body: Bytes) -> Result<(), TierError> {
    let key = format!("metadata/{name}");
    let old = replaceable(store, claim, &key).await?;
    let new = FORMAT
        .writer()
        .required(WRITER, &(claim.node, claim.epoch.0))
        .required(WRITE, &(random_id(), wall_ms()))
        .required(BODY, &Vec::from(body))
        .finish();
    let condition = old.map_or(Condition::Absent, |old| Condition::Matches(old.version));
    let Err(failure) = store.put(&key, vec![new.clone()], condition).await else { return Ok(()) };
    match replaceable(store, claim, &key).await? {
        Some(found) if found.body == new => Ok(()),
        _ => Err(failure.into()),
    }
}

/// The object, if it exists and `claim` may replace it.
async fn replaceable(store: &dyn Store, claim: Claim, key: &str) -> Result<Option<Object>, TierError> {
    let object = match store.get(key).await {
        Err(error) if error.kind == ErrorKind::NotFound => return Ok(None),
        found => found?,
    };
    let writer = FORMAT.read(&object.body).and_then(|reader| reader.get(WRITER));
    let (node, epoch): ([u8; 16], u32) = writer.map_err(|error| {
        TierError::Damaged(format!("cannot use {key:?} in the bucket: {error}; delete it, and it is written afresh"))
    })?;
    if epoch > claim.epoch.0 || (epoch == claim.epoch.0 && node != claim.node) {
        return Err(TierError::fenced(key, epoch));
    }
    Ok(Some(object))
}
