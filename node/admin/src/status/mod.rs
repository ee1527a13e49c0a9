//! The status page, and the one route that exists for it.

mod page;
mod partitions;

pub(crate) use self::page::file;
pub use self::partitions::{FindPositions, Position};
pub(crate) use self::partitions::{Query, STATUS, partitions};
