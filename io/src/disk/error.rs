use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A failed call, with its operation and path.
#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot {operation} {}: {cause}", path.display())]
pub struct DiskError {
    operation: &'static str,
    path: PathBuf,
    cause: Arc<io::Error>,
}

impl DiskError {
    pub(crate) fn new(operation: &'static str, path: &Path, cause: io::Error) -> Self {
        Self { operation, path: path.to_owned(), cause: Arc::new(cause) }
    }

    pub fn is_missing(&self) -> bool {
        self.cause.kind() == ErrorKind::NotFound
    }

    /// The file is shorter than the caller knows it to be.
    pub fn is_cut_short(&self) -> bool {
        self.cause.kind() == ErrorKind::UnexpectedEof
    }

    /// The call lacked blocks, inodes or quota. Never true of a sync: the kernel may have dropped the data, and a
    /// second sync would not say so.
    pub fn is_out_of_space(&self) -> bool {
        self.operation != "sync" && matches!(self.cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
    }

    /// The call lacked space or a file descriptor, so it can be made again later.
    pub fn is_shortage(&self) -> bool {
        self.is_out_of_space() || matches!(self.cause.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
    }
}
