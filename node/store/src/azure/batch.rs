//! Deletes in batches: one request whose parts are requests, each signed by itself.

use std::iter::once;

use object_store::azure::AzureCredential;
use reqwest::Method;

use super::Container;
use super::failure::{ERROR_CODE, refused};
use super::request::{Attempt, Request};
use crate::error::{Failure, Operation, Outcome};
use crate::rest::{receive_at_most, required};

const MAX_BATCH_KEYS: usize = 256;
const MAX_REPLY_BYTES: u64 = 4 << 20;
/// No line of a part starts with it, since keys are percent-encoded.
const BOUNDARY: &str = "batch_6669726e-0000-4000-8000-64656c657465";

impl Attempt<'_> {
    pub async fn delete(&mut self, keys: &[String]) -> Outcome<()> {
        let container = self.container;
        for keys in keys.chunks(MAX_BATCH_KEYS) {
            let reply = self.send_made(Operation::Delete, |credential| batch(container, keys, credential)).await?;
            let reply = receive_at_most(reply, MAX_REPLY_BYTES, Some(&self.watchdog)).await?;
            check_answers(&String::from_utf8_lossy(&reply), keys.len())?;
        }
        Ok(())
    }
}

fn batch(container: &Container, keys: &[String], credential: &AzureCredential) -> Outcome<Request> {
    let mut body = String::new();
    for (index, key) in keys.iter().enumerate() {
        let request = Request::new(Method::DELETE, container.blob_url(key)).body(Vec::new());
        let head = request.sign(credential, &container.account.name)?;
        let target = head.uri().path_and_query().map_or("/", |target| target.as_str());
        body += &format!(
            "--{BOUNDARY}\r\nContent-Type: application/http\r\nContent-Transfer-Encoding: binary\r\n\
             Content-ID: {index}\r\n\r\nDELETE {target} HTTP/1.1\r\n"
        );
        for (name, value) in head.headers() {
            body += &format!("{}: {}\r\n", capitalized(name.as_str()), String::from_utf8_lossy(value.as_bytes()));
        }
        // One ends the head, and the other belongs to the boundary.
        body += "\r\n\r\n";
    }
    body += &format!("--{BOUNDARY}--\r\n");
    let request = container.request(Method::POST, "batch").body(vec![body.into()]);
    Ok(request.header("content-type", format!("multipart/mixed; boundary={BOUNDARY}")))
}

/// The service's parser of batches minds the case of some headers.
fn capitalized(name: &str) -> String {
    let letters = name.chars().zip(once('-').chain(name.chars()));
    letters.map(|(letter, before)| if before == '-' { letter.to_ascii_uppercase() } else { letter }).collect()
}

/// The batch's own status is 202 whatever became of its parts.
fn check_answers(reply: &str, expected: usize) -> Outcome<()> {
    let mut answered = 0;
    for answer in reply.split("\nHTTP/1.1 ").skip(1) {
        let status = required(answer.get(..3).and_then(|status| status.parse().ok()), "a status")?;
        if !(200..300).contains(&status) {
            let mut headers = answer.lines().filter_map(|line| line.split_once(':'));
            let code = headers.find(|(name, _)| name.eq_ignore_ascii_case(ERROR_CODE));
            refused(status, code.map_or("", |(_, code)| code.trim())).unless_missing()?;
        }
        answered += 1;
    }
    if answered != expected {
        return Err(Failure::unavailable(format!("the server answered {answered} of {expected} deletes")));
    }
    Ok(())
}
