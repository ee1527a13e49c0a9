//! The names and contents of a partition's objects, and of the local files that mirror them. No I/O.

mod chunk;
mod head;
pub(crate) mod inspect;
mod link;
mod segment;
mod state;

use firn_format::{Format, FormatError};

pub(crate) use self::chunk::Chunk;
pub(crate) use self::head::{Garbage, Head, PAGE_LINKS, Page};
pub(crate) use self::link::{AttemptId, Link, Name};
pub(crate) use self::segment::{Index, Manifest, data_header};
pub(crate) use self::state::{Intent, State};

/// A sound checksum does not show that an object is the one that was asked for.
fn require(format: &Format, holds: bool, reason: &'static str) -> Result<(), FormatError> {
    if holds { Ok(()) } else { Err(FormatError::Damaged { format: format.name, reason }) }
}
