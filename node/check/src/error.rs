use firn_io::{DiskError, Stopped};

/// Why a check, or a part of one, could not be made. It says nothing about the data.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CheckError {
    #[error("could not ask the bucket: {0}")]
    Bucket(#[from] firn_store::Error),
    #[error(transparent)]
    Tier(#[from] firn_tier::TierError),
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error("the node is stopping")]
    Stopped(#[from] Stopped),
    /// A sentence that says why, and what to do.
    #[error("{0}")]
    Refused(String),
}
