//! Why a command could not run.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum TuneError {
    #[error("cannot {operation} {}: {}", path.display(), explain(cause))]
    File { operation: &'static str, path: PathBuf, cause: io::Error },
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Shard(#[from] firn_io::StartError),
    #[error(transparent)]
    Disk(#[from] firn_io::DiskError),
    #[error("interrupted: no settings were written")]
    Interrupted,
}

pub(crate) fn cannot(operation: &'static str, path: &Path) -> impl FnOnce(io::Error) -> TuneError + use<> {
    let path = path.to_owned();
    move |cause| TuneError::File { operation, path, cause }
}

/// The error, with the remedy where there is a usual one.
pub(crate) fn explain(cause: &io::Error) -> String {
    match cause.kind() {
        ErrorKind::PermissionDenied => format!("{cause}; this may need root"),
        ErrorKind::ReadOnlyFilesystem => format!("{cause}; from a container, run this on its host"),
        _ => cause.to_string(),
    }
}
