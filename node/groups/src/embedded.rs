//! What classic consumers put in their offers and assignments. The front end knows how it is written.

use bytes::Bytes;
use firn_catalog::Catalog;

use crate::consumer::Partitions;

/// Each reader gives `None` for what it cannot read, and leaves out partitions that are not in the catalog.
#[derive(Clone, Copy)]
pub struct Embedded {
    /// The topics that an offer subscribes to.
    pub read_topics: fn(&[u8]) -> Option<Vec<&str>>,
    /// The partitions that an offer says that its member still has.
    pub read_owned: fn(&[u8], &Catalog) -> Option<Partitions>,
    /// Also `None` if it carries an assignor's own data, which the coordinator could not make.
    pub read_assignment: fn(&[u8], &Catalog) -> Option<Partitions>,
    pub write_assignment: fn(&Partitions, &Catalog) -> Bytes,
}
