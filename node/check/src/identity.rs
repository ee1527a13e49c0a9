//! The file `identity`, which says who a data directory is.

use std::path::Path;

use bytes::Bytes;
use firn_format::{Format, FormatError, Tag};
use firn_io::{Disk, DiskError};
use firn_records::Epoch;
use firn_tier::Claim;

use crate::CheckError;

/// A data directory that lacks it has never been started or restored.
pub const IDENTITY_FILE: &str = "identity";

/// What a data directory may have before its first start or its restore. The bucket itself may be in `remote`, and
/// `firn tune disk` writes `disk.toml`.
pub(crate) const BEFORE_START: [&str; 5] = [IDENTITY_FILE, "identity.new", "lock", "remote", "disk.toml"];

const MAIN: Tag = Tag(1);
const UNFENCED: Tag = Tag(2);
const RESTORE: Tag = Tag(3);
const FORMAT: Format =
    Format { name: "identity file", magic: *b"FIRNNODE", version: 1, tags: &[MAIN, UNFENCED, RESTORE] };

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Identity {
    pub cluster_id: [u8; 16],
    pub claim: Claim,
    pub has_claimed: bool,
    /// The store was found to ignore conditional writes.
    pub is_unfenced: bool,
    /// Set from the beginning of a restore until the first start after it.
    pub restore: Option<RestoreStage>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum RestoreStage {
    Begun,
    Finished,
}

impl Identity {
    /// `None` if the file is missing. A directory whose restore was cut short is refused.
    pub async fn read(disk: &Disk, data_dir: &Path) -> Result<Option<Self>, CheckError> {
        match Self::read_at_any_stage(disk, data_dir).await? {
            Some(Self { restore: Some(RestoreStage::Begun), .. }) => Err(CheckError::Refused(format!(
                "the restore into {} has not finished: run the same `firn restore` again",
                data_dir.display()
            ))),
            identity => Ok(identity),
        }
    }

    pub(crate) async fn read_at_any_stage(disk: &Disk, data_dir: &Path) -> Result<Option<Self>, CheckError> {
        let path = data_dir.join(IDENTITY_FILE);
        let identity = disk.read_whole(&path).await?.as_ref().map(Self::decode).transpose();
        identity.map_err(|error| CheckError::Refused(format!("cannot read {}: {error}", path.display())))
    }

    pub fn decode(bytes: &Bytes) -> Result<Self, FormatError> {
        let reader = FORMAT.read(bytes)?;
        let (cluster_id, node, epoch, has_claimed) = reader.get(MAIN)?;
        let stage = |is_finished| if is_finished { RestoreStage::Finished } else { RestoreStage::Begun };
        Ok(Self {
            cluster_id,
            claim: Claim { node, epoch: Epoch(epoch) },
            has_claimed,
            is_unfenced: reader.find(UNFENCED)? == Some(true),
            restore: reader.find(RESTORE)?.map(stage),
        })
    }

    pub async fn write(&self, disk: &Disk, data_dir: &Path) -> Result<(), DiskError> {
        let stored = (self.cluster_id, self.claim.node, self.claim.epoch.0, self.has_claimed);
        let mut writer = FORMAT.writer().required(MAIN, &stored).optional(UNFENCED, &self.is_unfenced);
        if let Some(stage) = self.restore {
            writer = writer.required(RESTORE, &(stage == RestoreStage::Finished));
        }
        disk.write_whole(&data_dir.join(IDENTITY_FILE), &writer.finish()).await
    }
}
