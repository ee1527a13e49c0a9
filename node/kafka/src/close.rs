//! Why connections end, and the log of it.

use std::cell::Cell;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use firn_io::{Moment, Stopped, now};
use firn_kafka_wire::{ApiKey, DecodeError, EncodeError, ErrorCode};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Close {
    #[error("the client closed it")]
    Client,
    #[error("{0}")]
    Network(#[from] io::Error),
    #[error("it was idle for connections.max.idle.ms")]
    Idle,
    #[error("the node is stopping")]
    Stopping,
    #[error("its shard already has {limit} connections; raise --memory or the limit on open files")]
    TooManyConnections { limit: usize },
    #[error("it gave a request's size as {0} bytes, which cannot hold a header")]
    Size(i32),
    #[error("it announced a request of {size_bytes} bytes, and {limit} allows {limit_bytes}")]
    TooLarge { size_bytes: usize, limit: &'static str, limit_bytes: usize },
    #[error("it asked for a reply of about {0} bytes, which is more than --memory allows")]
    ReplyTooLarge(usize),
    #[error("its request cannot be decoded: {0}")]
    Undecodable(#[from] DecodeError),
    #[error("it sent version {version} of {key}, which firn does not serve")]
    Unsupported { key: ApiKey, version: i16 },
    #[error("a Produce request with acks=0 failed with {0}, and there is no other way to say so")]
    UnacknowledgedFailure(ErrorCode),
    #[error("it held {held_bytes} bytes of memory that others needed, and was too slow in {activity}")]
    Stalled { activity: &'static str, held_bytes: usize },
    #[error("its reply cannot be encoded: {0}")]
    Unencodable(#[from] EncodeError),
}

impl From<Stopped> for Close {
    fn from(_: Stopped) -> Self {
        Self::Stopping
    }
}

impl Close {
    /// The values of the `reason` label.
    pub const LABELS: [&str; 11] = [
        "client",
        "network",
        "idle",
        "stopping",
        "too_many_connections",
        "too_large",
        "malformed",
        "unsupported",
        "acks_0_failure",
        "stalled",
        "unencodable",
    ];

    /// The place in [`Self::LABELS`].
    pub fn kind(&self) -> usize {
        match self {
            Self::Client => 0,
            Self::Network(_) => 1,
            Self::Idle => 2,
            Self::Stopping => 3,
            Self::TooManyConnections { .. } => 4,
            Self::TooLarge { .. } | Self::ReplyTooLarge(_) | Self::Undecodable(DecodeError::OverBudget { .. }) => 5,
            Self::Size(_) | Self::Undecodable(_) => 6,
            Self::Unsupported { .. } => 7,
            Self::UnacknowledgedFailure(_) => 8,
            Self::Stalled { .. } => 9,
            Self::Unencodable(_) => 10,
        }
    }

    pub fn is_routine(&self) -> bool {
        matches!(self, Self::Client | Self::Network(_) | Self::Idle | Self::Stopping)
    }
}

/// Warns of each kind of close at most once in a while, so that clients cannot flood the log.
#[derive(Default)]
pub(crate) struct CloseLog {
    silent_until: [Cell<Moment>; Close::LABELS.len()],
}

impl CloseLog {
    pub fn write(&self, client: SocketAddr, reason: &Close) {
        const SILENCE: Duration = Duration::from_secs(10);
        let silent_until = &self.silent_until[reason.kind()];
        if reason.is_routine() || now() < silent_until.get() {
            tracing::debug!("closed the Kafka connection from {client}: {reason}");
        } else {
            silent_until.set(now() + SILENCE);
            tracing::warn!("closed the Kafka connection from {client}: {reason}");
        }
    }
}
