use std::fmt::Display;

use firn_format::FormatError;
use firn_io::DiskError;
use firn_store::ErrorKind;

use crate::PrefixError;

#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum TierError {
    /// The offset has expired, or was never offloaded. Look at the bounds again.
    #[error("the bucket does not hold that offset")]
    Moved,
    /// The bucket failed or refused a call, or this node lacks an object's key or format. A later attempt may succeed.
    #[error("{0}")]
    Unavailable(String),
    /// An object is missing, or is not what was written.
    #[error("{0}")]
    Damaged(String),
    /// Another writer has taken over. This partition changes nothing in the bucket again.
    #[error("{0}")]
    Fenced(String),
    /// The local disk failed, or holds something that cannot be offloaded.
    #[error("{0}")]
    Local(String),
}

impl TierError {
    pub(crate) fn damaged(key: &str, reason: impl Display) -> Self {
        Self::Damaged(format!(
            "cannot use {key:?} in the bucket: {reason}; put a good copy of the object back, or see what \
             `firn check --deep --repair` can mend"
        ))
    }

    /// Refuses to give up an object that a newer release has written.
    pub(crate) fn unless_damage(key: &str, error: &FormatError) -> Result<(), Self> {
        if error.needs_newer_release() { Err(Self::locked(key, error)) } else { Ok(()) }
    }

    /// The object may be sound, but this node lacks the key or the format to open it.
    pub(crate) fn locked(key: &str, reason: impl Display) -> Self {
        Self::Unavailable(format!("cannot read {key:?} in the bucket: {reason}"))
    }

    pub(crate) fn fenced(key: &str, epoch: u32) -> Self {
        Self::Fenced(format!(
            "another writer, at epoch {epoch}, has replaced {key:?} in the bucket: only one node may use a prefix, so \
             stop the other or give this one its own"
        ))
    }

    /// A failed GET of something that a committed head names.
    pub(crate) fn unreadable(error: firn_store::Error) -> Self {
        match error.kind {
            ErrorKind::NotFound | ErrorKind::Invalid => Self::damaged(&error.key, &error.cause),
            _ => error.into(),
        }
    }
}

impl From<firn_store::Error> for TierError {
    fn from(error: firn_store::Error) -> Self {
        let remedy = match error.kind {
            ErrorKind::Denied => "check the credentials and the bucket's policy",
            _ => "if this lasts, check the bucket and the way to it",
        };
        Self::Unavailable(format!("{error}; {remedy}"))
    }
}

impl From<DiskError> for TierError {
    fn from(error: DiskError) -> Self {
        Self::Local(format!("{error}; check the local disk"))
    }
}

impl From<PrefixError> for TierError {
    fn from(error: PrefixError) -> Self {
        match error {
            PrefixError::Unreachable(error) => error.into(),
            PrefixError::Taken { .. } => Self::Fenced(error.to_string()),
            _ => Self::Damaged(error.to_string()),
        }
    }
}
