//! The URL of a bucket, which says what store holds it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use crate::key::check_key;

/// With the longest key, this comes to S3's limit of 1,024 bytes.
const MAX_PREFIX_BYTES: usize = 255;

/// Parsed from `file:///dir`, `s3://bucket/prefix`, `gs://bucket/prefix` or `az://container/prefix`. The text is taken
/// literally, with no percent-decoding. A prefix may be empty, and has no slash at either end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Location {
    /// An absolute path.
    Directory(PathBuf),
    /// S3, or a server that speaks its protocol.
    S3 { bucket: String, prefix: String },
    /// Google Cloud Storage.
    Gcs { bucket: String, prefix: String },
    /// Azure Blob Storage. The environment names the account.
    Azure { container: String, prefix: String },
}

/// It does not repeat the URL, in case someone has put a password there.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct LocationError(String);

impl FromStr for Location {
    type Err = LocationError;

    fn from_str(url: &str) -> Result<Self, LocationError> {
        const EXPECTED: &str = "use file:///dir, s3://bucket/prefix, gs://bucket/prefix or az://container/prefix";
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        match scheme.to_ascii_lowercase().as_str() {
            _ if url.contains(char::is_control) => Err("the URL holds a control character".to_owned()),
            "file" => directory(rest),
            "s3" => S3.split(rest).map(|(bucket, prefix)| Self::S3 { bucket, prefix }),
            "gs" => GCS.split(rest).map(|(bucket, prefix)| Self::Gcs { bucket, prefix }),
            "az" => azure(rest),
            "http" | "https" => {
                Err(format!("a server's address goes in the environment, as in AWS_ENDPOINT_URL: here, {EXPECTED}"))
            }
            _ => Err(format!("not the URL of a bucket: {EXPECTED}")),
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

fn azure(rest: &str) -> Result<Location, String> {
    let (container, prefix) = AZURE.split(rest)?;
    // The service may rewrite these in a blob's name, and listings of the prefix would then miss its blobs.
    if prefix.contains('\\') || prefix.split('/').any(|name| name.ends_with('.')) {
        return Err("bad prefix: on Azure, no name holds a backslash or ends in a dot".to_owned());
    }
    Ok(Location::Azure { container, prefix })
}

/// How one cloud's URLs differ from another's.
struct Cloud {
    is_name: fn(&str) -> bool,
    name_rule: &'static str,
    /// Where the things go that people put before a bucket's name.
    elsewhere: &'static str,
}

const S3: Cloud = Cloud {
    is_name: |name| {
        let allowed = |letter: char| letter.is_ascii_alphanumeric() || matches!(letter, '.' | '-' | '_');
        (3..=255).contains(&name.len()) && name.chars().all(allowed)
    },
    name_rule: "a bucket's name has 3 to 255 letters, digits, dots, hyphens or underscores",
    elsewhere: "the server goes in AWS_ENDPOINT_URL, and the credentials in AWS_ACCESS_KEY_ID and \
                AWS_SECRET_ACCESS_KEY",
};

const GCS: Cloud =
    Cloud { elsewhere: "the credentials go in the file that GOOGLE_APPLICATION_CREDENTIALS names", ..S3 };

const AZURE: Cloud = Cloud {
    is_name: |name| {
        let allowed = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
        (3..=63).contains(&name.len()) && name.split('-').all(|word| !word.is_empty() && word.chars().all(allowed))
    },
    name_rule: "a container's name has 3 to 63 small letters and digits, with single hyphens between them",
    elsewhere: "the account goes in AZURE_STORAGE_ACCOUNT_NAME, and the server in AZURE_STORAGE_ENDPOINT",
};

impl Cloud {
    fn split(&self, rest: &str) -> Result<(String, String), String> {
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let prefix = prefix.trim_end_matches('/');
        if bucket.contains([':', '@']) {
            return Err(format!("the URL names only a bucket and a prefix: {}", self.elsewhere));
        }
        if !(self.is_name)(bucket) {
            return Err(self.name_rule.to_owned());
        }
        if prefix.contains(['?', '#']) {
            return Err("the URL takes no query or fragment".to_owned());
        }
        if prefix.len() > MAX_PREFIX_BYTES {
            return Err(format!("the prefix holds at most {MAX_PREFIX_BYTES} bytes"));
        }
        if !prefix.is_empty() {
            check_key(prefix).map_err(|failure| format!("bad prefix: {}", failure.cause))?;
        }
        Ok((bucket.to_owned(), prefix.to_owned()))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scheme, bucket, prefix) = match self {
            Self::Directory(path) => return write!(formatter, "file://{}", path.display()),
            Self::S3 { bucket, prefix } => ("s3", bucket, prefix),
            Self::Gcs { bucket, prefix } => ("gs", bucket, prefix),
            Self::Azure { container, prefix } => ("az", container, prefix),
        };
        write!(formatter, "{scheme}://{bucket}{}{prefix}", if prefix.is_empty() { "" } else { "/" })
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
            ("GS://my.logs/a/", "gs://my.logs/a"),
            ("az://my-logs/", "az://my-logs"),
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
            ("gs://me:hunter2@logs", "GOOGLE_APPLICATION_CREDENTIALS"),
            ("az://logs@account.blob.core.windows.net", "AZURE_STORAGE_ACCOUNT_NAME"),
            ("az://My--logs", "container's name"),
            ("az://logs/a?sig=hunter2", "query"),
            ("az://logs/a./b", "ends in a dot"),
            ("az://logs/a\\b", "backslash"),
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
