//! Why a command is refused, or ends its connection.

use std::fmt::Display;

use firn_auth::Denied;
use firn_catalog::{QuotaPolicy, SchemaError, TopicError};
use firn_engine::SchemaRefusal;
use firn_front::Close;
use firn_io::Stopped;
use firn_pulsar_wire::{Command, DecodeError, Failure, MessageError, ServerError};
use firn_subscriptions::Error;

/// A value of the `reason` label of closes.
pub(crate) const UNSUPPORTED: &str = "unsupported";
pub(crate) const NO_TRANSACTIONS: &str = "firn does not support transactions";

pub(crate) fn malformed(sentence: impl Display) -> Close {
    Close::Fault { label: Close::MALFORMED, sentence: sentence.to_string() }
}

pub(crate) fn unsupported(sentence: impl Display) -> Close {
    Close::Fault { label: UNSUPPORTED, sentence: sentence.to_string() }
}

/// The code decides whether a client tries again.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub code: ServerError,
    pub message: String,
}

impl Refusal {
    pub fn new(code: ServerError, message: impl Display) -> Self {
        Self { code, message: message.to_string() }
    }

    /// Clients give up at once.
    pub fn not_allowed(message: impl Display) -> Self {
        Self::new(ServerError::NotAllowed, message)
    }

    pub fn unknown_value(what: &str, number: i32) -> Self {
        Self::not_allowed(format!("{number} is not {what} that firn knows"))
    }

    /// For a response that has fields of its own for an error.
    pub fn into_fields(self) -> (Option<i32>, Option<String>) {
        (Some(self.code.into()), Some(self.message))
    }

    pub fn into_command(self, request_id: u64) -> Command {
        Failure { request_id, error: self.code.into(), message: self.message }.into()
    }
}

impl From<Stopped> for Refusal {
    fn from(stopped: Stopped) -> Self {
        Self::new(ServerError::ServiceNotReady, stopped)
    }
}

impl From<Denied> for Refusal {
    fn from(denied: Denied) -> Self {
        Self::new(ServerError::Authorization, denied)
    }
}

impl From<TopicError> for Refusal {
    fn from(error: TopicError) -> Self {
        let code = match error {
            TopicError::InvalidName(_) => ServerError::InvalidTopicName,
            TopicError::Unknown | TopicError::UnknownPartition(_) | TopicError::UnknownNamespace(_) => {
                ServerError::TopicNotFound
            }
            _ => ServerError::NotAllowed,
        };
        Self::new(code, error)
    }
}

impl From<SchemaRefusal> for Refusal {
    fn from(error: SchemaRefusal) -> Self {
        let code = match error {
            SchemaRefusal::Stopped => ServerError::ServiceNotReady,
            SchemaRefusal::Schema(SchemaError::NoTopic(_)) => ServerError::TopicNotFound,
            SchemaRefusal::Schema(SchemaError::NoRoom(_)) => ServerError::NotAllowed,
            SchemaRefusal::Schema(_) => ServerError::IncompatibleSchema,
        };
        Self::new(code, error)
    }
}

impl From<MessageError> for Refusal {
    fn from(error: MessageError) -> Self {
        match error {
            MessageError::Decode(DecodeError::Checksum { .. }) => Self::new(ServerError::Checksum, error),
            _ => Self::not_allowed(error),
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let code = match error {
            Error::UnknownPartition => ServerError::TopicNotFound,
            Error::UnknownSubscription => ServerError::SubscriptionNotFound,
            Error::ConsumerBusy(_) => ServerError::ConsumerBusy,
            Error::KeyRanges(_) => ServerError::ConsumerAssign,
            Error::ProducerBusy(_) => ServerError::ProducerBusy,
            Error::Fenced(_) => ServerError::ProducerFenced,
            Error::Terminated => ServerError::TopicTerminated,
            Error::OverQuota(QuotaPolicy::Hold) => ServerError::ProducerBlockedQuotaExceededError,
            Error::OverQuota(_) => ServerError::ProducerBlockedQuotaExceededException,
            Error::SubscriptionExists | Error::Invalid(_) | Error::OutOfMemory | Error::AtLimit { .. } => {
                ServerError::NotAllowed
            }
            Error::Storage(_) => ServerError::Persistence,
            Error::Detached | Error::Stopping => ServerError::ServiceNotReady,
        };
        Self::new(code, error)
    }
}
