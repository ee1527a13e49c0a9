//! Makes a node's data directory from its bucket alone.
//!
//! The new identity is stored first and every later step can be repeated, so a run that was cut short is taken up again
//! as the same node. No record is read, and the requests depend on the number of partitions alone.

mod metadata;
mod partitions;
mod takeover;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use firn_catalog::{CatalogSettings, TopicSettings, producer_ids_record};
use firn_io::{Disk, DiskError};
use firn_log::{Records, RecoveryError, Resumption};
use firn_records::{Epoch, Offset, PartitionId, TopicId};
use firn_store::Store;
use firn_tier::{Keys, PrefixError, TierError};

use self::metadata::Metadata;
use crate::{CheckError, Identity, RestoreStage};

/// Where each partition ends after a restore.
pub type Ends = BTreeMap<PartitionId, Offset>;

/// Takes from keyed records all that lies beyond the ends, and all that is about other partitions.
pub type Clamp = fn(&mut Records, &Ends) -> Result<(), String>;

pub struct Restore<'a> {
    pub disk: &'a Disk,
    pub data_dir: &'a Path,
    pub store: &'a dyn Store,
    pub keys: Option<&'a Keys>,
    /// The bucket's URL, for messages.
    pub remote: &'a str,
    /// Says which node this is, to whoever finds the prefix taken.
    pub description: &'a str,
    pub catalog_settings: &'a CatalogSettings,
    pub topic_defaults: &'a TopicSettings,
    pub allows_unfenced: bool,
    /// For a table of groups.
    pub clamp_offsets: Clamp,
    /// For the records that are attached to partitions.
    pub clamp_cursors: Clamp,
}

#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Restored {
    pub epoch: Epoch,
    /// By name.
    pub topics: Vec<RestoredTopic>,
    /// What was amiss in the bucket without stopping the restore.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Eq, PartialEq)]
pub struct RestoredTopic {
    pub name: String,
    pub id: TopicId,
    pub is_tiered: bool,
    /// The start and end of each partition.
    pub partitions: Vec<Range<Offset>>,
}

#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    /// A sentence that says why, and what to do.
    #[error("{0}")]
    Refused(String),
    /// Something in the bucket is missing or is not what was written.
    #[error("{0}")]
    Damaged(String),
    #[error(transparent)]
    Prefix(#[from] PrefixError),
    #[error(transparent)]
    Tier(#[from] TierError),
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error(transparent)]
    Journal(#[from] RecoveryError),
    #[error(transparent)]
    Identity(#[from] CheckError),
}

impl Restore<'_> {
    /// The caller has the data directory to itself. Until the directory has an identity, the bucket is unchanged.
    pub async fn run(&self) -> Result<Restored, RestoreError> {
        self.try_run().await.map_err(|error| match error {
            RestoreError::Tier(TierError::Damaged(fault)) | RestoreError::Damaged(fault) => {
                let remote = self.remote;
                RestoreError::Damaged(format!("{fault}; without a node, run `firn check --remote {remote} --repair`"))
            }
            error => error,
        })
    }

    async fn try_run(&self) -> Result<Restored, RestoreError> {
        let (mut identity, owner) = self.plan_takeover().await?;
        // What would stop the restore later should stop it while the old node still has its prefix.
        let mut trial = Metadata::read(self).await?;
        self.try_partitions(&trial.catalog(self)?.0).await?;
        trial.clamp(self, &Ends::new())?;

        self.take_over(&mut identity, &owner).await?;
        Metadata::fence(self, identity.claim).await?;
        let mut metadata = Metadata::read(self).await?;
        let (catalog, next_producer_id) = metadata.catalog(self)?;
        let mut log = Resumption::begin(self.disk, self.data_dir).await?;
        let (topics, warnings) = self.adopt_partitions(&catalog, identity.claim, &mut log).await?;

        let ends = topics.iter().flat_map(|topic| {
            let end = |(index, offsets): (u32, &Range<Offset>)| (PartitionId { topic: topic.id, index }, offsets.end);
            (0..).zip(&topic.partitions).map(end)
        });
        metadata.clamp(self, &ends.collect())?;
        let first_id = i64::try_from(first_number(identity.claim.epoch)).unwrap_or(0);
        metadata.set_in_catalog(producer_ids_record(next_producer_id.max(first_id)));
        // Or after new records have taken the lost offsets, another restore would take them for acknowledged.
        metadata.upload(self, identity.claim).await?;
        log.finish(metadata.into_tables()).await?;

        Identity { restore: Some(RestoreStage::Finished), ..identity }.write(self.disk, self.data_dir).await?;
        Ok(Restored { epoch: identity.claim.epoch, topics, warnings })
    }
}

/// Where an epoch's producer ids and segment numbers begin. The bucket may not know how far the last one's went.
fn first_number(epoch: Epoch) -> u64 {
    u64::from(epoch.0) << 32
}
