//! Reads what the bucket holds, past every cache, for a check or a repair. Nothing here writes.
//!
//! A call that fails could not look. What it finds wrong with an object is an answer, a [`Flaw`].

mod frames;
mod names;
mod segment;
mod walk;

use std::ops::Range;

use bytes::Bytes;
use firn_format::FormatError;
use firn_store::{ErrorKind, Store};

pub use self::frames::RemoteFrames;
pub use self::names::{Object, ObjectName, Place, is_segment_data};
pub use self::segment::RemoteSegment;
pub use self::walk::{Copies, RemotePage, Step, Walk};
use crate::TierError;

/// Why an object or a file is of no use.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum Flaw {
    #[error("it is not there")]
    Missing,
    #[error("it is cut short, at {size_bytes} bytes")]
    Short { size_bytes: u64 },
    #[error("{0}")]
    Damaged(String),
}

pub type Found<T> = Result<T, Flaw>;

async fn get_range(store: &dyn Store, key: &str, range: Range<u64>) -> Result<Found<Bytes>, TierError> {
    match store.get_range(key, range.clone()).await {
        // A bucket that does not exist gives this error too.
        Err(error) if error.kind == ErrorKind::Invalid => match unless_missing(store.size(key).await)? {
            Ok(size_bytes) if size_bytes < range.end => Ok(Err(Flaw::Short { size_bytes })),
            Ok(_) => Err(error.into()),
            Err(flaw) => Ok(Err(flaw)),
        },
        outcome => unless_missing(outcome),
    }
}

fn unless_missing<T>(outcome: firn_store::Result<T>) -> Result<Found<T>, TierError> {
    match outcome {
        Err(error) if error.kind == ErrorKind::NotFound => Ok(Err(Flaw::Missing)),
        outcome => Ok(Ok(outcome?)),
    }
}

/// What a newer release wrote is not damaged: it cannot be looked at.
pub(crate) fn decoded<T>(
    place: &str,
    found: Found<Bytes>,
    decode: impl FnOnce(&Bytes) -> Result<T, FormatError>,
) -> Result<Found<T>, TierError> {
    let bytes = match found {
        Ok(bytes) => bytes,
        Err(flaw) => return Ok(Err(flaw)),
    };
    match decode(&bytes) {
        Err(error) if error.needs_newer_release() => {
            Err(TierError::Unavailable(format!("cannot read {place:?}: {error}")))
        }
        outcome => Ok(outcome.map_err(|error| Flaw::Damaged(error.to_string()))),
    }
}
