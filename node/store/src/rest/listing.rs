//! Where a location's names start, and where a listing goes on.

use super::required;
use crate::error::Outcome;

/// What comes before each key: nothing, or the location's prefix and a slash.
pub(crate) fn root(prefix: &str) -> String {
    if prefix.is_empty() { String::new() } else { format!("{prefix}/") }
}

/// Only the token ends a listing, since a page in the middle may be empty. One that repeats would never end it.
pub(crate) fn next_page(token: Option<String>, from: Option<&str>) -> Outcome<Option<String>> {
    let token = token.filter(|token| !token.is_empty());
    required((token.is_none() || token.as_deref() != from).then_some(token), "a new page token")
}
