//! Small objects that may be absent.

use firn_store::{ErrorKind, Object, Store};

/// How often a swap that takes an object from another writer is tried, as that writer may keep changing it.
pub(crate) const SWAP_TRIES: usize = 16;

pub(crate) async fn find(store: &dyn Store, key: &str) -> firn_store::Result<Option<Object>> {
    match store.get(key).await {
        Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}
