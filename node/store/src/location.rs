//! The URL of a store.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::key::check_key;

/// With the longest key, this comes to S3's limit of 1,024 bytes.
const MAX_PREFIX_BYTES: usize = 255;

/// Parsed from `file:///dir` or `s3://bucket/prefix`. The text is taken literally, with no percent-decoding.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    /// An absolute path.
    Directory(PathBuf),
    /// The prefix may be empty, and has no slash at either end.
    S3 { bucket: String, prefix: String },
}

/// It does not repeat the URL, in case someone has put a password there.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct LocationError(String);

impl FromStr for Location {
    type Err = LocationError;

    fn from_str(url: &str) -> Result<Self, LocationError> {
        const EXPECTED: &str = "use file:///dir or s3://bucket/prefix";
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        match scheme.to_ascii_lowercase().as_str() {
            _ if url.contains(char::is_control) => Err("the URL holds a control character".to_owned()),
            "file" => directory(rest),
            "s3" => s3(rest),
            "gs" | "az" => Err(format!("{scheme}:// is not supported yet: {EXPECTED}")),
            "http" | "https" => Err(format!("a server's address goes in AWS_ENDPOINT_URL: here, {EXPECTED}")),
            _ => Err(format!("not the URL of a store: {EXPECTED}")),
        }
        .map_err(LocationError)
    }
}

fn directory(path: &str) -> Result<Location, String> {
    if !path.starts_with('/') {
        return Err("a file:// URL needs an absolute path, so three slashes: file:///dir".to_owned());
    }
    Ok(Location::Directory(Path::new(path).components().collect()))
}

fn s3(rest: &str) -> Result<Location, String> {
    let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
    let prefix = prefix.trim_end_matches('/');
    if bucket.contains([':', '@']) {
        return Err("an s3:// URL names only a bucket and a prefix: the server goes in AWS_ENDPOINT_URL, and the \
                    credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            .to_owned());
    }
    let allowed = |letter: char| letter.is_ascii_alphanumeric() || matches!(letter, '.' | '-' | '_');
    if !(3..=255).contains(&bucket.len()) || !bucket.chars().all(allowed) {
        return Err("a bucket's name has 3 to 255 letters, digits, dots, hyphens or underscores".to_owned());
    }
    if prefix.contains(['?', '#']) {
        return Err("an s3:// URL takes no query or fragment".to_owned());
    }
    if prefix.len() > MAX_PREFIX_BYTES {
        return Err(format!("the prefix holds at most {MAX_PREFIX_BYTES} bytes"));
    }
    if !prefix.is_empty() {
        check_key(prefix).map_err(|failure| format!("bad prefix: {}", failure.cause))?;
    }
    Ok(Location::S3 { bucket: bucket.to_owned(), prefix: prefix.to_owned() })
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Directory(path) => write!(formatter, "file://{}", path.display()),
            Self::S3 { bucket, prefix } if prefix.is_empty() => write!(formatter, "s3://{bucket}"),
            Self::S3 { bucket, prefix } => write!(formatter, "s3://{bucket}/{prefix}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_place_display_alike() {
        for (url, canonical) in [
            ("file:///a//b/./c/", "file:///a/b/c"),
            ("file:///", "file:///"),
            ("S3://logs/", "s3://logs"),
            ("s3://logs/a/b//", "s3://logs/a/b"),
        ] {
            let location: Location = url.parse().unwrap();
            assert_eq!(location.to_string(), canonical);
            assert_eq!(canonical.parse(), Ok(location));
        }
    }

    #[test]
    fn a_bad_url_is_refused_with_its_cause_and_without_its_password() {
        for (url, cause) in [
            ("/dir", "file:///dir"),
            ("file://dir", "absolute"),
            ("gs://logs", "not supported yet"),
            ("az://logs", "not supported yet"),
            ("https://host/logs", "AWS_ENDPOINT_URL"),
            ("s3://", "bucket's name"),
            ("s3://me:hunter2@logs", "AWS_ACCESS_KEY_ID"),
            ("s3://logs/a/../b", "bad prefix"),
            ("s3://logs/a?secret=hunter2", "query"),
            ("s3://logs/a\n", "control"),
        ] {
            let message = url.parse::<Location>().unwrap_err().to_string();
            assert!(message.contains(cause) && !message.contains("hunter2"), "{url}: {message}");
        }
    }
}
