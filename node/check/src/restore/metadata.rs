//! The keyed tables, by way of their copies in the bucket.

use std::collections::BTreeMap;

use bytes::Bytes;
use firn_catalog::{ATTACHED_TABLE, Catalog, TABLE, decode_table, encode_table, metadata_objects};
use firn_log::{Records, Table};
use firn_tier::{Claim, fence_metadata, get_metadata, put_metadata};
use futures_util::future::try_join_all;

use super::{Ends, Restore, RestoreError};

/// A table, or one slot of it.
struct Part {
    name: String,
    table: Table,
    records: Records,
}

/// The parts that have been uploaded, and the catalog in any case. It comes first.
pub(super) struct Metadata(Vec<Part>);

impl Metadata {
    pub async fn fence(restore: &Restore<'_>, claim: Claim) -> Result<(), RestoreError> {
        let fence = async |(name, _): (String, _)| fence_metadata(restore.store, claim, &name).await;
        try_join_all(metadata_objects().map(fence)).await?;
        Ok(())
    }

    pub async fn read(restore: &Restore<'_>) -> Result<Self, RestoreError> {
        let read = async |(name, table): (String, Table)| {
            let records = match get_metadata(restore.store, restore.keys, &name).await? {
                Some(body) => decode_table(&body).map_err(|error| unusable(&name, error))?,
                None if table == TABLE => require_no_topics(restore).await.map(|()| Records::new())?,
                None => return Ok(None),
            };
            Ok::<_, RestoreError>(Some(Part { name, table, records }))
        };
        Ok(Self(try_join_all(metadata_objects().map(read)).await?.into_iter().flatten().collect()))
    }

    /// With the first producer id that was never handed out.
    pub fn catalog(&self, restore: &Restore<'_>) -> Result<(Catalog, i64), RestoreError> {
        let loaded =
            Catalog::load(&self.0[0].records, restore.catalog_settings.clone(), restore.topic_defaults.clone());
        loaded.map_err(|reason| RestoreError::Refused(format!("cannot use the bucket's catalog: {reason}")))
    }

    pub fn clamp(&mut self, restore: &Restore<'_>, ends: &Ends) -> Result<(), RestoreError> {
        self.0[1..].iter_mut().try_for_each(|Part { name, table, records }| {
            let clamp = if *table == ATTACHED_TABLE { restore.clamp_cursors } else { restore.clamp_offsets };
            clamp(records, ends).map_err(|reason| unusable(name, reason))
        })
    }

    pub fn set_in_catalog(&mut self, (key, value): (Bytes, Bytes)) {
        self.0[0].records.insert(key, value);
    }

    pub async fn upload(&self, restore: &Restore<'_>, claim: Claim) -> Result<(), RestoreError> {
        let Restore { store, keys, .. } = *restore;
        try_join_all(self.0.iter().map(|it| put_metadata(store, claim, keys, &it.name, encode_table(&it.records))))
            .await?;
        Ok(())
    }

    pub fn into_tables(self) -> BTreeMap<Table, Records> {
        let mut tables = BTreeMap::<Table, Records>::new();
        self.0.into_iter().for_each(|mut part| tables.entry(part.table).or_default().append(&mut part.records));
        tables
    }
}

fn unusable(name: &str, reason: impl std::fmt::Display) -> RestoreError {
    RestoreError::Damaged(format!("cannot use \"metadata/{name}\" in the bucket: {reason}"))
}

/// Nothing is offloaded before the catalog is uploaded. To go on without one would make orphans of all that has been.
async fn require_no_topics(restore: &Restore<'_>) -> Result<(), RestoreError> {
    let mut from = None;
    loop {
        let page = restore.store.list("", from.as_deref()).await.map_err(firn_tier::TierError::from)?;
        let is_of_topic = |key: &str| key.ends_with("/head") || key.ends_with(".manifest");
        if let Some(entry) = page.entries.iter().find(|entry| is_of_topic(&entry.key)) {
            return Err(RestoreError::Refused(format!(
                "\"metadata/catalog\" is missing from {}, though {:?} is there: put the object back",
                restore.remote, entry.key
            )));
        }
        from = page.next;
        if from.is_none() {
            return Ok(());
        }
    }
}
