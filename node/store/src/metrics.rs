//! What the bucket bills for: each request that is sent, and the bytes of bodies.

use firn_metrics::{Counter, Registry};

use crate::error::{ErrorKind, Operation, Outcome};

const KINDS: [&str; 10] = [
    "get",
    "head",
    "put",
    "begin_upload",
    "put_part",
    "complete_upload",
    "abort_upload",
    "list_uploads",
    "delete",
    "list",
];
const ENDINGS: [&str; 8] = ["ok", "not_found", "conflict", "refused", "throttled", "failed", "timed_out", "cancelled"];

/// How a request ended, in the order of `ENDINGS`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Ok,
    NotFound,
    Conflict,
    Refused,
    Throttled,
    Failed,
    TimedOut,
    Cancelled,
}

impl Ending {
    pub fn of<T>(outcome: &Outcome<T>) -> Self {
        let Err(failure) = outcome else { return Self::Ok };
        match failure.kind {
            ErrorKind::NotFound => Self::NotFound,
            ErrorKind::Conflict => Self::Conflict,
            ErrorKind::Denied | ErrorKind::Invalid => Self::Refused,
            ErrorKind::Unavailable if failure.is_throttled => Self::Throttled,
            ErrorKind::Unavailable => Self::Failed,
        }
    }

    /// Whether the request may yet take effect.
    pub fn leaves_doubt(self) -> bool {
        matches!(self, Self::Failed | Self::TimedOut | Self::Cancelled)
    }
}

pub(crate) struct Metrics {
    requests: [[Counter; ENDINGS.len()]; KINDS.len()],
    uploaded_bytes: Counter,
    downloaded_bytes: Counter,
    pub retries: Counter,
    pub second_gets: Counter,
    pub second_gets_won: Counter,
}

impl Metrics {
    pub fn new(registry: &Registry) -> Self {
        let requests = |kind, outcome| {
            let help = "Requests sent to the bucket, retries and second GETs included.";
            registry.counter("firn_bucket_requests_total", help, &[("kind", kind), ("outcome", outcome)])
        };
        let bytes = |direction| {
            let help = "Bytes of objects sent to and received from the bucket, by requests that failed too.";
            registry.counter("firn_bucket_bytes_total", help, &[("direction", direction)])
        };
        let counter = |name, help| registry.counter(name, help, &[]);
        Self {
            requests: KINDS.map(|kind| ENDINGS.map(|ending| requests(kind, ending))),
            uploaded_bytes: bytes("upload"),
            downloaded_bytes: bytes("download"),
            retries: counter("firn_bucket_retries_total", "Requests to the bucket that repeated a failed one."),
            second_gets: counter("firn_bucket_second_gets_total", "GETs sent because the first was slow."),
            second_gets_won: counter("firn_bucket_second_gets_won_total", "Second GETs that beat the first."),
        }
    }

    pub fn count_request(&self, operation: Operation, ending: Ending) {
        let kind = match operation {
            Operation::Open => return,
            Operation::Get | Operation::GetRange => 0,
            Operation::Size => 1,
            Operation::Put => 2,
            Operation::BeginUpload => 3,
            Operation::PutPart => 4,
            Operation::CompleteUpload => 5,
            Operation::AbortUpload => 6,
            Operation::ListUploads => 7,
            Operation::Delete => 8,
            Operation::List => 9,
        };
        self.requests[kind][ending as usize].increment();
    }

    pub fn count_bytes(&self, operation: Operation, bytes: usize) {
        match operation {
            Operation::Get | Operation::GetRange => self.downloaded_bytes.add(bytes as u64),
            Operation::Put | Operation::PutPart => self.uploaded_bytes.add(bytes as u64),
            _ => {}
        }
    }
}
