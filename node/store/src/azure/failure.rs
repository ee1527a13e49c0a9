//! Sorts the service's error codes into our kinds.

use crate::error::{ErrorKind, Failure, Outcome};
use crate::rest::refusal;

/// Every refusal has this header, even that of a HEAD.
pub(super) const ERROR_CODE: &str = "x-ms-error-code";

pub(super) fn refused(status: u16, code: &str) -> Failure {
    let is_code = (1..=80).contains(&code.len()) && code.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let code = if is_code { code } else { "(no Azure error code)" };
    let failure = refusal(status, code);
    let (kind, remedy) = match (status, code) {
        (_, "BlobNotFound") => (ErrorKind::NotFound, ""),
        (_, "ContainerNotFound") => (ErrorKind::Invalid, "; create the container, or correct its name"),
        // Only the service's own word proves that an object is missing.
        (404, _) => (ErrorKind::Invalid, "; check the account and AZURE_STORAGE_ENDPOINT"),
        (_, "BlobAlreadyExists" | "ConditionNotMet") => (ErrorKind::Conflict, ""),
        (412, _) if code.starts_with("Lease") => (ErrorKind::Denied, "; break the lease on the blob"),
        (_, "Md5Mismatch") => (ErrorKind::Unavailable, ""),
        (_, "BlobArchived" | "BlobBeingRehydrated") => {
            (ErrorKind::Denied, "; rehydrate the blob, and keep lifecycle rules from archiving segments")
        }
        (_, "SnapshotsPresent") => (ErrorKind::Denied, "; delete the blob's snapshots"),
        (409, _) if code.starts_with("BlobImmutable") => (ErrorKind::Denied, "; lift the hold or immutability policy"),
        (401 | 403, _) => (ErrorKind::Denied, "; check the credentials, their role, the firewall and the clock"),
        _ => (failure.kind, ""),
    };
    Failure { kind, cause: failure.cause + remedy, ..failure }
}

pub(super) fn if_found<T>(outcome: Outcome<T>) -> Outcome<Option<T>> {
    outcome.map(Some).or_else(|failure| failure.unless_missing().map(|()| None))
}
