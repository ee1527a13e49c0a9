use std::io;
use std::path::PathBuf;

use firn_io::{DiskError, Stopped};
use firn_log::RecoveryError;
use firn_tier::{PrefixError, TierError};

/// Why the node cannot run. Each is one sentence, with the remedy where there is one.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("another firn is using the data directory {}: stop it, or choose another --data-dir", .0.display())]
    Locked(PathBuf),
    #[error("cannot use {} as the data directory ({source}): choose a --data-dir that this user may write to", path.display())]
    DataDir { path: PathBuf, source: io::Error },
    #[error(
        "the data directory {} is on {filesystem}, which has no real direct I/O (O_DIRECT): choose a --data-dir on a \
         disk with ext4 or XFS", path.display()
    )]
    NoDirectIo { path: PathBuf, filesystem: String },
    #[error("cannot use the bucket {remote}: {source}")]
    Prefix { remote: String, source: PrefixError },
    #[error(
        "the bucket {0} does not answer, and a first start must claim it: check --remote, the endpoint and the network"
    )]
    SilentBucket(String),
    #[error("cannot read {what}: {reason}")]
    Unreadable { what: String, reason: String },
    #[error(transparent)]
    Check(#[from] firn_check::CheckError),
    #[error(transparent)]
    Shard(#[from] firn_io::StartError),
    #[error(transparent)]
    Recovery(#[from] RecoveryError),
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error(transparent)]
    Tier(#[from] TierError),
    #[error(transparent)]
    Stopped(#[from] Stopped),
}
