//! Why a request ends its connection.

use firn_auth::Refused;
use firn_io::Stopped;
use firn_kafka_wire::{ApiKey, DecodeError, EncodeError, ErrorCode};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Close {
    #[error(transparent)]
    Stopping(#[from] Stopped),
    #[error(transparent)]
    SignIn(#[from] Refused),
    #[error("it asked for a reply of about {0} bytes, which is more than --memory allows")]
    ReplyTooLarge(usize),
    #[error("the header of its request cannot be decoded: {0}")]
    UndecodableHeader(DecodeError),
    #[error("its request, version {version} of {key}, cannot be decoded: {cause}")]
    Undecodable { key: ApiKey, version: i16, cause: DecodeError },
    #[error("it sent version {version} of {key}, which firn does not serve")]
    Unsupported { key: ApiKey, version: i16 },
    #[error("a Produce request with acks=0 failed with {0}, and there is no other way to say so")]
    UnacknowledgedFailure(ErrorCode),
    #[error("its reply cannot be encoded: {0}")]
    Unencodable(#[from] EncodeError),
}

impl Close {
    /// The values of the `reason` label that only Kafka has.
    pub const LABELS: [&str; 3] = ["unsupported", "acks_0_failure", "unencodable"];
}

impl From<Close> for firn_front::Close {
    fn from(close: Close) -> Self {
        let [unsupported, unacknowledged, unencodable] = Close::LABELS;
        let label = match close {
            Close::Stopping(_) => return Self::Stopping,
            Close::SignIn(refused) => return Self::SignIn(refused),
            Close::ReplyTooLarge(_) | Close::Undecodable { cause: DecodeError::OverBudget { .. }, .. } => {
                Self::TOO_LARGE
            }
            Close::UndecodableHeader(_) | Close::Undecodable { .. } => Self::MALFORMED,
            Close::Unsupported { .. } => unsupported,
            Close::UnacknowledgedFailure(_) => unacknowledged,
            Close::Unencodable(_) => unencodable,
        };
        Self::Fault { label, sentence: close.to_string() }
    }
}
