//! Why connections end, and the log and count of it.

use std::cell::Cell;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use firn_auth::Refused;
use firn_io::{Moment, Stopped, now};
use firn_metrics::{Counter, Registry};

use crate::protocol::Protocol;

#[derive(Debug, thiserror::Error)]
pub enum Close {
    #[error("the client closed it")]
    Client,
    #[error("{0}")]
    Network(#[from] io::Error),
    #[error("it was idle for {setting}")]
    Idle { setting: &'static str },
    #[error("the node is stopping")]
    Stopping,
    #[error("there are too many connections: raise {raise}")]
    TooManyConnections { raise: &'static str },
    #[error("its TLS handshake failed: {0}")]
    Handshake(String),
    #[error("its sign-in failed: {0}")]
    SignIn(Refused),
    #[error("it did not finish its TLS handshake or its sign-in within auth.timeout.ms")]
    SignInTimeout,
    #[error("user {0} has lost a grant, or what it signed in with")]
    Revoked(String),
    #[error("it left a request half sent for connections.max.half.sent.ms")]
    HalfSent,
    #[error("it left a reply unread for connections.max.unread.ms")]
    Unread,
    #[error("it gave a request's size as {0} bytes, which cannot hold a header")]
    Size(i32),
    #[error("it announced a request of {size_bytes} bytes, and {limit} allows {limit_bytes}")]
    TooLarge { size_bytes: usize, limit: &'static str, limit_bytes: usize },
    #[error("it held {held_bytes} bytes of memory that others needed, and was too slow in {activity}")]
    Stalled { activity: &'static str, held_bytes: usize },
    /// `label` is [`Close::TOO_LARGE`], [`Close::MALFORMED`], or one of [`Protocol::faults`].
    #[error("{sentence}")]
    Fault { label: &'static str, sentence: String },
}

impl From<Stopped> for Close {
    fn from(_: Stopped) -> Self {
        Self::Stopping
    }
}

impl Close {
    pub const TOO_LARGE: &str = "too_large";
    pub const MALFORMED: &str = "malformed";
    /// The values of the `reason` label that every protocol has.
    const LABELS: [&str; 13] = [
        "client",
        "network",
        "idle",
        "stopping",
        "too_many_connections",
        "tls",
        "sign_in",
        "revoked",
        "half_sent",
        "unread",
        Self::TOO_LARGE,
        Self::MALFORMED,
        "stalled",
    ];

    fn label(&self) -> &'static str {
        match self {
            Self::Client => "client",
            Self::Network(_) => "network",
            Self::Idle { .. } => "idle",
            Self::Stopping => "stopping",
            Self::TooManyConnections { .. } => "too_many_connections",
            Self::Handshake(_) => "tls",
            Self::SignIn(_) | Self::SignInTimeout => "sign_in",
            Self::Revoked(_) => "revoked",
            Self::HalfSent => "half_sent",
            Self::Unread => "unread",
            Self::TooLarge { .. } => Self::TOO_LARGE,
            Self::Size(_) => Self::MALFORMED,
            Self::Stalled { .. } => "stalled",
            Self::Fault { label, .. } => label,
        }
    }

    pub(crate) fn is_routine(&self) -> bool {
        matches!(self, Self::Client | Self::Network(_) | Self::Idle { .. } | Self::Stopping)
    }
}

/// Counts every close, and warns of each kind at most once in a while, so that clients cannot flood the log.
pub(crate) struct CloseLog {
    protocol: &'static str,
    kinds: Vec<Kind>,
}

struct Kind {
    label: &'static str,
    count: Counter,
    silent_until: Cell<Moment>,
}

impl CloseLog {
    pub fn new(protocol: &Protocol, registry: &Registry) -> Self {
        let kind = |&label: &&'static str| {
            let count = registry.counter(protocol.closes.name, protocol.closes.help, &[("reason", label)]);
            Kind { label, count, silent_until: Cell::default() }
        };
        Self { protocol: protocol.name, kinds: Close::LABELS.iter().chain(protocol.faults).map(kind).collect() }
    }

    fn kind(&self, reason: &Close) -> &Kind {
        self.kinds.iter().find(|kind| kind.label == reason.label()).expect("a protocol declares its faults")
    }

    pub fn count(&self, reason: &Close) {
        self.kind(reason).count.increment();
    }

    pub fn write(&self, client: SocketAddr, reason: &Close) {
        const SILENCE: Duration = Duration::from_secs(10);
        self.count(reason);
        let (protocol, silent_until) = (self.protocol, &self.kind(reason).silent_until);
        if reason.is_routine() || now() < silent_until.get() {
            tracing::debug!("closed the {protocol} connection from {client}: {reason}");
        } else {
            silent_until.set(now() + SILENCE);
            tracing::warn!("closed the {protocol} connection from {client}: {reason}");
        }
    }
}
