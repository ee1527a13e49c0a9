//! The keys that every store accepts, so that a bucket can be copied to a directory and back.

use crate::error::{Failure, Outcome};

/// S3 allows 1,024 bytes, which leaves room for the location's prefix.
const MAX_KEY_BYTES: usize = 768;
const MAX_NAME_BYTES: usize = 255;

/// A store's own folder, in its root.
pub(crate) const RESERVED: &str = ".firn-store";

pub(crate) fn check_key(key: &str) -> Outcome<()> {
    if key.len() > MAX_KEY_BYTES {
        return Err(Failure::invalid(format!("a key holds at most {MAX_KEY_BYTES} bytes")));
    }
    if key.contains(char::is_control) {
        return Err(Failure::invalid("a key holds no control characters"));
    }
    for name in key.split('/') {
        if matches!(name, "" | "." | ".." | RESERVED) || name.len() > MAX_NAME_BYTES {
            return Err(Failure::invalid(format!(
                "each name between slashes has 1 to {MAX_NAME_BYTES} bytes and is none of '.', '..' and '{RESERVED}'"
            )));
        }
    }
    Ok(())
}

/// A prefix may stop anywhere in a key, so only its finished names are checked.
pub(crate) fn check_prefix(prefix: &str) -> Outcome<()> {
    prefix.rsplit_once('/').map_or(Ok(()), |(folder, _)| check_key(folder))
}
