//! Sorts the SDK's errors into our kinds.

use std::error::Error;

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};

use crate::error::{ErrorKind, Failure};
use crate::rest::{causes, chain};

pub(super) fn kind_of(status: u16, code: &str) -> ErrorKind {
    match (status, code) {
        (_, "NoSuchKey" | "NoSuchUpload" | "NotFound") => ErrorKind::NotFound,
        (412, _) => ErrorKind::Conflict,
        // Damaged or held up on the way, or signed with a token that is about to be refreshed.
        (_, "BadDigest" | "XAmzContentChecksumMismatch" | "XAmzContentSHA256Mismatch" | "IncompleteBody")
        | (_, "RequestTimeout" | "ExpiredToken" | "TokenRefreshRequired") => ErrorKind::Unavailable,
        _ if is_throttled(status, code) => ErrorKind::Unavailable,
        // The object is sound, and its key is disabled or gone.
        (400, _) if code.starts_with("KMS.") => ErrorKind::Denied,
        (401 | 403, _) | (_, "AccessDenied") => ErrorKind::Denied,
        (501, _) => ErrorKind::Invalid,
        // 409 is a race that nobody has won yet, and S3 reports some late failures in the body of a 200.
        (200..300 | 408 | 409 | 429 | 500.., _) => ErrorKind::Unavailable,
        _ => ErrorKind::Invalid,
    }
}

fn is_throttled(status: u16, code: &str) -> bool {
    matches!(status, 429 | 503) || matches!(code, "SlowDown" | "ThrottlingException" | "KMS.ThrottlingException")
}

/// Some servers quote the credentials that they refuse.
fn concerns_credentials(code: &str) -> bool {
    ["Token", "AccessKey", "Signature", "Authorization"].iter().any(|word| code.contains(word))
}

fn remedy(status: u16, code: &str) -> &'static str {
    match (status, code) {
        (_, "NoSuchBucket") => "; create the bucket, or correct its name",
        (301 | 307, _) | (_, "AuthorizationHeaderMalformed") => "; set AWS_REGION to the bucket's region",
        (_, "ExpiredToken") => "; use a profile or role that can renew the credentials",
        (_, "InvalidObjectState") => "; restore the object, and keep lifecycle rules from archiving segments",
        (401 | 403, _) => "; check the credentials and the bucket's policy",
        (501, _) => "; the server must offer conditional writes, and may need remote.s3.checksum=md5",
        _ => "",
    }
}

impl<E: Error + ProvideErrorMetadata + 'static> From<SdkError<E>> for Failure {
    fn from(error: SdkError<E>) -> Self {
        let credentials = chain(&error).filter_map(<dyn Error>::downcast_ref::<CredentialsError>);
        let are_lacking = credentials.map(|cause| {
            matches!(cause, CredentialsError::CredentialsNotLoaded(_) | CredentialsError::InvalidConfiguration(_))
        });
        let no_credentials = are_lacking.reduce(|one, other| one || other);
        match &error {
            SdkError::ServiceError(reply) => {
                let (status, code) =
                    (reply.raw().status().as_u16(), reply.err().code().unwrap_or("(no S3 error code)"));
                let message = reply.err().message().filter(|_| !concerns_credentials(code));
                let message = message.map(|text| format!(" {text:?}")).unwrap_or_default();
                let cause = format!("the server answered {status} {}{message}", code.escape_debug());
                let failure = Self::new(kind_of(status, code), cause + remedy(status, code));
                Self { is_throttled: is_throttled(status, code), ..failure }
            }
            _ if no_credentials == Some(true) => Self::new(
                ErrorKind::Denied,
                "found no usable credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or a profile or role",
            ),
            // The SDK's own words hold whatever the source printed, which may be the credentials.
            _ if no_credentials.is_some() || causes(&error).contains("credentials") => Self::unavailable(
                "the source of credentials failed; try the profile or role with `aws sts get-caller-identity`",
            ),
            SdkError::ConstructionFailure(_) => Self::invalid(causes(&error)),
            _ => Self::unavailable(causes(&error)),
        }
    }
}
