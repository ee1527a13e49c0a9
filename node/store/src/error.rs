//! What a store says when a call fails.

use std::fmt;

pub type Result<T> = std::result::Result<T, Error>;

/// What the caller should do about a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ErrorKind {
    /// The store is there, and the object or upload is not.
    NotFound,
    /// A conditional put lost its condition.
    Conflict,
    /// Worth trying again later. A write may or may not have taken effect.
    Unavailable,
    /// The credentials or permissions do not allow it.
    Denied,
    /// The request can never succeed: a bad key, a range past the end, a bucket that does not exist.
    Invalid,
}

/// The methods of [`Store`](crate::Store), and opening one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Operation {
    Open,
    Get,
    GetRange,
    Size,
    Put,
    BeginUpload,
    PutPart,
    CompleteUpload,
    AbortUpload,
    ListUploads,
    Delete,
    List,
}

impl Operation {
    /// Whether the operation changes the store.
    pub fn writes(self) -> bool {
        use Operation::*;
        matches!(self, Put | BeginUpload | PutPart | CompleteUpload | AbortUpload | Delete)
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Open => "open",
            Self::Get => "get",
            Self::GetRange => "get a range of",
            Self::Size => "get the size of",
            Self::Put => "put",
            Self::BeginUpload => "begin an upload of",
            Self::PutPart => "put a part of",
            Self::CompleteUpload => "complete the upload of",
            Self::AbortUpload => "abort the upload of",
            Self::ListUploads => "list the uploads under",
            Self::Delete => "delete",
            Self::List => "list",
        })
    }
}

/// A failed call. It never holds credentials, so it is safe to log.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot {operation} {key:?}: {cause}")]
pub struct Error {
    pub kind: ErrorKind,
    pub operation: Operation,
    pub key: String,
    pub cause: String,
}

impl Error {
    pub fn new(kind: ErrorKind, operation: Operation, key: impl Into<String>, cause: impl fmt::Display) -> Self {
        Self { kind, operation, key: key.into(), cause: cause.to_string() }
    }
}

/// A failure inside a store, before the operation and key are attached.
#[derive(Debug)]
pub(crate) struct Failure {
    pub kind: ErrorKind,
    pub cause: String,
    /// The server asked for fewer requests.
    pub is_throttled: bool,
}

pub(crate) type Outcome<T> = std::result::Result<T, Failure>;

impl Failure {
    pub fn new(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        Self { kind, cause: cause.to_string(), is_throttled: false }
    }

    pub fn invalid(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Invalid, cause)
    }

    pub fn unavailable(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Unavailable, cause)
    }

    pub fn no_object() -> Self {
        Self::new(ErrorKind::NotFound, "no such object")
    }

    pub fn no_upload() -> Self {
        Self::new(ErrorKind::NotFound, "no such upload")
    }

    pub fn lost_condition() -> Self {
        Self::new(ErrorKind::Conflict, "the object is not in the state that the put required")
    }

    /// For removing something, where its absence is as good as success.
    pub fn unless_missing(self) -> Outcome<()> {
        if self.kind == ErrorKind::NotFound { Ok(()) } else { Err(self) }
    }

    pub fn during(self, operation: Operation, key: &str) -> Error {
        Error { kind: self.kind, operation, key: key.to_owned(), cause: self.cause }
    }
}
