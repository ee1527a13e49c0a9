//! A segment that a head holds, and the two small objects that describe it.

use std::ops::Range;

use bytes::Bytes;
use firn_io::off_shard;
use firn_log::Summary;
use firn_records::Offset;
use firn_store::Store;

use super::{Flaw, Found, Object, ObjectName, decoded, get_range};
use crate::format::{Index, Link, Manifest};
use crate::keys::DataKey;
use crate::{Keys, RemoteView, TierError};

/// An index that is sound, and the key to its chunks if they need one.
type Unlocked = (Index, Option<DataKey>);

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct RemoteSegment {
    pub(crate) link: Link,
}

impl RemoteSegment {
    pub fn summary(&self) -> &Summary {
        &self.link.summary
    }

    pub fn offsets(&self) -> Range<Offset> {
        self.link.offsets()
    }

    pub fn name(&self) -> ObjectName {
        ObjectName(self.link.name())
    }

    /// Its objects, with the sizes that they were written with.
    pub fn objects(&self) -> [(Object, u64); 3] {
        let Link { data_bytes, index_bytes, manifest_bytes, .. } = self.link;
        [(Object::Data, data_bytes), (Object::Index, index_bytes.into()), (Object::Manifest, manifest_bytes.into())]
    }

    /// Verifies all of the manifest, and returns the producer state at the segment's end.
    pub async fn read_manifest(
        &self,
        store: &dyn Store,
        keys: Option<&Keys>,
        view: &RemoteView,
    ) -> Result<Found<Vec<u8>>, TierError> {
        let manifest = match self.manifest(store, view).await? {
            Ok(manifest) => manifest,
            Err(flaw) => return Ok(Err(flaw)),
        };
        if let Some(copy) = manifest.index.clone()
            && let Err(flaw) = self.unlock(Ok(copy), keys, view).await?
        {
            return Ok(Err(Flaw::Damaged(format!("in its copy of the index, {flaw}"))));
        }
        match manifest.producers(view.id, &view.folder, keys) {
            Err(TierError::Damaged(_)) => Ok(Err(Flaw::Damaged("its producer state fails decryption".into()))),
            outcome => outcome.map(Ok),
        }
    }

    pub(super) async fn index(
        &self,
        store: &dyn Store,
        keys: Option<&Keys>,
        view: &RemoteView,
    ) -> Result<Found<Unlocked>, TierError> {
        let key = self.link.name().index_key(&view.folder);
        self.unlock(get_range(store, &key, 0..self.link.index_bytes.into()).await?, keys, view).await
    }

    /// The manifest's copy, if that is sound.
    pub(super) async fn spare_index(
        &self,
        store: &dyn Store,
        keys: Option<&Keys>,
        view: &RemoteView,
    ) -> Result<Option<Unlocked>, TierError> {
        let copy = self.manifest(store, view).await?.and_then(|manifest| manifest.index.ok_or(Flaw::Missing));
        Ok(self.unlock(copy, keys, view).await?.ok())
    }

    async fn manifest(&self, store: &dyn Store, view: &RemoteView) -> Result<Found<Manifest>, TierError> {
        let (id, name) = (view.id, self.link.name());
        let key = name.manifest_key(&view.folder);
        let bytes = get_range(store, &key, 0..self.link.manifest_bytes.into()).await?;
        let found = off_shard(move || decoded(&key, bytes, |bytes| Manifest::decode(bytes, id, name))).await?;
        Ok(found.and_then(|manifest| match manifest.link == self.link {
            true => Ok(manifest),
            false => Err(Flaw::Damaged("it describes the segment otherwise than the head does".into())),
        }))
    }

    async fn unlock(
        &self,
        bytes: Found<Bytes>,
        keys: Option<&Keys>,
        view: &RemoteView,
    ) -> Result<Found<Unlocked>, TierError> {
        let (id, link, keys) = (view.id, self.link, keys.cloned());
        let key = link.name().index_key(&view.folder);
        let is_encrypted = view.head.is_encrypted(&link);
        off_shard(move || {
            let index = match decoded(&key, bytes, |bytes| Index::decode(bytes, id, &link))? {
                Ok(index) => index,
                Err(flaw) => return Ok(Err(flaw)),
            };
            let data_key = index.data_key(id, keys.as_ref()).map_err(|reason| TierError::locked(&key, reason))?;
            if is_encrypted && !data_key.as_ref().is_some_and(|data_key| index.is_authentic(data_key)) {
                return Ok(Err(Flaw::Damaged("it is not the index that was encrypted with the segment".into())));
            }
            Ok(Ok((index, data_key)))
        })
        .await
    }
}
