//! Sorts the server's refusals into our kinds.

use reqwest::Response;
use serde_json::Value;

use crate::error::{ErrorKind, Failure};
use crate::rest::{receive_at_most, refusal};

const MAX_REPLY_BYTES: u64 = 64 << 10;
const MAX_MESSAGE_LETTERS: usize = 500;

pub(super) fn no_bucket() -> Failure {
    Failure::invalid("the bucket does not exist; create it, or correct its name")
}

/// `token` is the one that the request carried, which is none for an emulator.
pub(super) async fn refused(reply: Response, token: Option<&str>) -> Failure {
    let status = reply.status().as_u16();
    let body = match receive_at_most(reply, MAX_REPLY_BYTES, None).await {
        // Only the body tells a missing bucket from a missing object.
        Err(cut) if status == 404 => return cut,
        body => body.unwrap_or_default(),
    };
    // A download is refused in plain text.
    let (document, text) = (serde_json::from_slice::<Value>(&body).unwrap_or_default(), String::from_utf8_lossy(&body));
    let message = document["error"]["message"].as_str().unwrap_or(text.trim());
    let message = token.map_or(message.to_owned(), |token| message.replace(token, "(the token)"));
    let quoted = format!("{:?}", String::from_iter(message.chars().take(MAX_MESSAGE_LETTERS)));
    let reason = document["error"]["errors"][0]["reason"].as_str().unwrap_or_default();
    let passing = |is_throttled| Failure { kind: ErrorKind::Unavailable, is_throttled, ..refusal(status, &quoted) };
    match status {
        // First, since the rest of the message is the object's name.
        404 if message.starts_with("No such object") => Failure::no_object(),
        404 if message.contains("bucket does not exist") => no_bucket(),
        // An emulator has words of its own.
        404 if reason == "notFound" || token.is_none() => Failure::no_object(),
        // A proxy's or a wrong server's, which proves nothing about the object.
        404 => Failure { kind: ErrorKind::Invalid, ..refusal(status, &format!("{quoted}; check GOOGLE_BASE_URL")) },
        412 => Failure::lost_condition(),
        401 => refusal(status, "and does not accept the credentials; check them, and this machine's clock"),
        403 if matches!(reason, "rateLimitExceeded" | "userRateLimitExceeded") => passing(true),
        403 => refusal(status, &format!("{quoted}; check the account's roles on the bucket")),
        // Damaged on the way.
        400 if message.contains("CRC32C") => passing(false),
        // A race that nobody has won yet.
        409 => passing(false),
        _ => refusal(status, &quoted),
    }
}
