//! Sorts what goes wrong with HTTP into our kinds.

use std::error::Error;

use crate::error::{ErrorKind, Failure, Outcome};

pub(crate) fn chain<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

/// Uses `Display` alone: an SDK's `Debug` shows whole replies, and S3 echoes the access key in some.
pub(crate) fn causes(error: &(dyn Error + 'static)) -> String {
    let mut causes: Vec<_> = chain(error).map(|cause| cause.to_string().replace(char::is_control, " ")).collect();
    causes.dedup();
    causes.join(": ")
}

pub(crate) fn required<T>(field: Option<T>, name: &str) -> Outcome<T> {
    field.ok_or_else(|| Failure::unavailable(format!("the server's reply lacks {name}")))
}

/// What a status means by itself. A backend corrects the kind where its service's error code says more.
pub(crate) fn refusal(status: u16, detail: &str) -> Failure {
    let kind = match status {
        404 => ErrorKind::NotFound,
        412 => ErrorKind::Conflict,
        401 | 403 => ErrorKind::Denied,
        501 => ErrorKind::Invalid,
        // Google answers 410 to an upload that it has lost, and Azure's source of tokens while it is updated.
        408 | 410 | 429 | 500.. => ErrorKind::Unavailable,
        _ => ErrorKind::Invalid,
    };
    let cause = format!("the server answered {status} {}", detail.replace(char::is_control, " "));
    Failure { is_throttled: matches!(status, 429 | 503), ..Failure::new(kind, cause) }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let kind = if error.is_builder() { ErrorKind::Invalid } else { ErrorKind::Unavailable };
        // The query may hold a signature.
        Self::new(kind, causes(&error.without_url()))
    }
}
