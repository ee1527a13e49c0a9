//! Rebuilds a segment's index from its manifest, and its manifest from its index. Each keeps its key and its size, so
//! the head stays as it is.

use bytes::Bytes;
use firn_io::wall_ms;
use firn_records::{Offset, PartitionId};
use firn_store::Store;

use crate::format::{Index, Link, Manifest};
use crate::keys::DataKey;
use crate::object::put_and_compare;
use crate::remote_folder::RemoteFolder;
use crate::{Claim, Keys, RemoteLog, TierError};

impl RemoteLog {
    /// Writes the index of the segment at `base_offset` again, byte for byte. `Damaged` if its manifest is too.
    pub async fn rebuild_index(&self, base_offset: Offset) -> Result<(), TierError> {
        self.settle().await?;
        let place = self.remote_folder();
        place.rebuild_index(&place.path_to(&self.head(), base_offset).await?.segment).await
    }

    /// Writes the manifest of the segment at `base_offset` again, without producer state. [`Self::replace`] keeps that
    /// too. `Damaged` if its index is.
    pub async fn rebuild_manifest(&self, base_offset: Offset) -> Result<(), TierError> {
        self.settle().await?;
        let (place, head) = (self.remote_folder(), self.head());
        let link = place.path_to(&head, base_offset).await?.segment;
        let (key, size_bytes) = (link.name().manifest_key(&self.folder), link.manifest_bytes as usize);
        let claim = head.first_writer(base_offset, self.tier.claim);
        let mut manifest = place.manifest_from_index(link, claim, self.tier.keys()).await?;
        if manifest.encode(self.id).len() > size_bytes {
            manifest.index = None;
        }
        let mut bytes = manifest.encode(self.id).to_vec();
        if bytes.len() > size_bytes {
            return Err(TierError::damaged(&key, "a rebuilt manifest does not fit the size that the head gives"));
        }
        bytes.resize(size_bytes, 0);
        put_and_compare(place.store, &key, bytes.into()).await
    }
}

/// As [`RemoteLog::rebuild_index`], by the bucket's head.
pub async fn rebuild_index(
    store: &dyn Store,
    id: PartitionId,
    folder: &str,
    base_offset: Offset,
) -> Result<(), TierError> {
    let place = RemoteFolder { store, id, folder, local: None };
    let (head, _) = place.head().await?.ok_or(TierError::Moved)?;
    place.rebuild_index(&place.path_to(&head, base_offset).await?.segment).await
}

impl RemoteFolder<'_> {
    pub(super) async fn rebuild_index(self, link: &Link) -> Result<(), TierError> {
        let unfit = || TierError::damaged(&link.name().manifest_key(self.folder), "it has no copy of the index");
        let fits = |copy: &Bytes| copy.len() == link.index_bytes as usize && Index::decode(copy, self.id, link).is_ok();
        let copy = self.manifest(link.name()).await?.index.filter(fits).ok_or_else(unfit)?;
        put_and_compare(self.store, &link.name().index_key(self.folder), copy).await
    }

    pub(super) async fn manifest_from_index(
        self,
        link: Link,
        claim: Claim,
        keys: Option<&Keys>,
    ) -> Result<Manifest, TierError> {
        let key = link.name().index_key(self.folder);
        let bytes = self.store.get_range(&key, 0..link.index_bytes.into()).await.map_err(TierError::unreadable)?;
        let index = Index::decode(&bytes, self.id, &link).map_err(|error| TierError::damaged(&key, error))?;
        index.data_key(self.id, keys).map_err(|reason| TierError::locked(&key, reason))?;
        // The segment's own data key has used this nonce already.
        let fresh = index.key.and(keys).map(|keys| DataKey::generate(keys, link.name().key_owner(self.id)));
        let fresh = fresh.as_ref().map(|(key, wrapped)| (key, wrapped));
        Ok(Manifest::new(link, (claim, wall_ms()), Some(bytes), Vec::new(), fresh))
    }
}
