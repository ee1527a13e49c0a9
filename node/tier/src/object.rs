//! Calls for objects that are small enough to hold whole.

use bytes::Bytes;
use firn_store::{Condition, ErrorKind, Object, Store};

use crate::TierError;

/// How often a swap that takes an object from another writer is tried, as that writer may keep changing it.
pub(crate) const SWAP_TRIES: usize = 16;

pub(crate) async fn find(store: &dyn Store, key: &str) -> firn_store::Result<Option<Object>> {
    match store.get(key).await {
        Err(error) if error.kind == ErrorKind::NotFound => Ok(None),
        found => found.map(Some),
    }
}

pub(crate) async fn put_and_compare(store: &dyn Store, key: &str, bytes: Bytes) -> Result<(), TierError> {
    store.put(key, vec![bytes.clone()], Condition::None).await?;
    if store.get(key).await?.body == bytes { Ok(()) } else { Err(garbled(key)) }
}

pub(crate) fn garbled(key: &str) -> TierError {
    TierError::Damaged(format!("{key:?} in the bucket differs from what was just written; check its store"))
}
