use firn_catalog::QuotaPolicy;
use firn_engine::{AppendError, LogAppendError, ReadError};
use firn_io::Stopped;

#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("there is no such topic")]
    UnknownPartition,
    #[error("there is no such subscription")]
    UnknownSubscription,
    #[error("the subscription already exists")]
    SubscriptionExists,
    /// The producer or consumer has been closed, and must attach again.
    #[error("it is no longer attached")]
    Detached,
    /// Other consumers are in the way.
    #[error("{0}")]
    ConsumerBusy(&'static str),
    #[error("{0}")]
    KeyRanges(&'static str),
    /// Another producer is in the way for now.
    #[error("{0}")]
    ProducerBusy(&'static str),
    /// The producer cannot have, or has lost, its exclusive access.
    #[error("{0}")]
    Fenced(&'static str),
    #[error("the topic has been terminated")]
    Terminated,
    #[error("a subscription's backlog is above the topic's quota")]
    OverQuota(QuotaPolicy),
    /// It will never be accepted as it is.
    #[error("{0}")]
    Invalid(String),
    #[error("the memory for subscriptions, consumers and producers is used up: remove some, or raise --memory")]
    OutOfMemory,
    #[error("the node has reached {setting}, which is {max}: remove some, or raise it")]
    AtLimit { setting: &'static str, max: usize },
    /// Worth trying again: the disk is full, or records cannot be read now.
    #[error("{0}")]
    Storage(String),
    #[error("the node is stopping")]
    Stopping,
}

impl From<Stopped> for Error {
    fn from(_: Stopped) -> Self {
        Self::Stopping
    }
}

impl From<ReadError> for Error {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::UnknownPartition => Self::UnknownPartition,
            _ => Self::Storage(error.to_string()),
        }
    }
}

impl From<AppendError> for Error {
    fn from(error: AppendError) -> Self {
        match error {
            AppendError::UnknownPartition => Self::UnknownPartition,
            AppendError::Terminated => Self::Terminated,
            AppendError::Log(LogAppendError::Stopping) => Self::Stopping,
            _ => Self::Storage(error.to_string()),
        }
    }
}
