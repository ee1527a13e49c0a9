//! The calls of the JSON API. Names are relative to the location's prefix.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::{CONTENT_TYPE, RANGE};
use reqwest::{Method, RequestBuilder, Response, Url};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::failure::no_bucket;
use super::resource::{Contents, FIELDS, Listing, Resource};
use super::session::Session;
use crate::error::{ErrorKind, Failure, Outcome};
use crate::metrics::Ending;
use crate::rest::{Outgoing, crc32c_header, next_page, range_header, receive_at_most, required, root};
use crate::store::{body_bytes, body_crc32c};
use crate::watchdog::Watchdog;
use crate::{Condition, PAGE_ENTRIES};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
const MAX_DOCUMENT_BYTES: u64 = 16 << 20;
const PARALLEL_DELETES: usize = 16;
/// The progress that a finished request counts as, in a call of many: about a second's worth.
const STEP_BYTES: usize = 16 << 10;
const MEDIA_TYPE: &str = "application/octet-stream";

pub(super) enum Placement {
    /// In the bucket's default class.
    Lasting(Condition),
    /// In the standard class, since the others charge for 30 days or more.
    Temporary,
}

pub(super) struct Api {
    session: Arc<Session>,
    /// The path of the bucket's objects.
    objects: String,
    /// Empty, or ending in a slash.
    prefix: String,
    /// For each of the requests of a delete.
    delete_timeout: Duration,
}

impl Api {
    pub fn new(session: Session, bucket: &str, prefix: &str, delete_timeout: Duration) -> Self {
        let prefix = root(prefix);
        Self { session: Arc::new(session), objects: format!("/storage/v1/b/{bucket}/o"), prefix, delete_timeout }
    }

    fn absolute(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{}", self.objects, utf8_percent_encode(&self.absolute(name), ESCAPED))
    }

    fn metadata(&self, name: &str, contents: Contents, placement: &Placement) -> Value {
        let mut metadata = json!({
            "name": self.absolute(name),
            "contentType": MEDIA_TYPE,
            // What anyone may read is otherwise cached for an hour, and a stale head would be served.
            "cacheControl": "no-store",
            "crc32c": crc32c_header(contents.crc32c),
        });
        if matches!(placement, Placement::Temporary) {
            metadata["storageClass"] = "STANDARD".into();
        }
        metadata
    }

    async fn get_document<T: DeserializeOwned>(&self, url: Url, watchdog: &Watchdog) -> Outcome<T> {
        parse(self.session.send(Method::GET, url, watchdog, |request| request).await?, Some(watchdog)).await
    }

    pub async fn download(&self, name: &str, range: Option<&Range<u64>>, watchdog: &Watchdog) -> Outcome<Response> {
        let url = self.session.url(&self.path(name), &[("alt", "media")]);
        let fill = |request: RequestBuilder| match range {
            Some(range) => request.header(RANGE, range_header(range)),
            None => request,
        };
        self.session.send(Method::GET, url, watchdog, fill).await
    }

    pub async fn describe(&self, name: &str, watchdog: &Watchdog) -> Outcome<Resource> {
        self.get_document(self.session.url(&self.path(name), &[("fields", FIELDS)]), watchdog).await
    }

    pub async fn insert(
        &self,
        name: &str,
        body: Vec<Bytes>,
        placement: Placement,
        watchdog: &Watchdog,
    ) -> Outcome<Resource> {
        let mut query = vec![("uploadType", "multipart"), ("fields", FIELDS)];
        match &placement {
            Placement::Lasting(Condition::Absent) => query.push(("ifGenerationMatch", "0")),
            Placement::Lasting(Condition::Matches(version)) => query.push(("ifGenerationMatch", &version.0)),
            Placement::Lasting(Condition::None) | Placement::Temporary => {}
        }
        let url = self.session.url(&format!("/upload{}", self.objects), &query);
        let contents = Contents { size_bytes: body_bytes(&body), crc32c: body_crc32c(&body) };
        // A body that holds the boundary fails its checksum, and the retry draws another.
        let (boundary, metadata) = (format!("{:032x}", fastrand::u128(..)), self.metadata(name, contents, &placement));
        let opening = format!(
            "--{boundary}\r\nContent-Type: application/json; charset=UTF-8\r\n\r\n{metadata}\r\n\
             --{boundary}\r\nContent-Type: {MEDIA_TYPE}\r\n\r\n"
        );
        let pieces = [vec![opening.into()], body, vec![format!("\r\n--{boundary}--\r\n").into()]].concat();
        let fill = |request: RequestBuilder| {
            let request = request.header(CONTENT_TYPE, format!("multipart/related; boundary={boundary}"));
            request.body(Outgoing::new(pieces.clone(), watchdog.clone()))
        };
        let reply = self.session.send(Method::POST, url, watchdog, fill).await.map_err(of_the_bucket)?;
        parse::<Resource>(reply, None).await?.holding(contents)
    }

    /// Joins temporary objects, which make up `whole`. The result is of their class.
    pub async fn compose(&self, name: &str, sources: &[&str], whole: Contents, watchdog: &Watchdog) -> Outcome<()> {
        let url = self.session.url(&format!("{}/compose", self.path(name)), &[("fields", FIELDS)]);
        let document = json!({
            "sourceObjects": Vec::from_iter(sources.iter().map(|source| json!({ "name": self.absolute(source) }))),
            "destination": self.metadata(name, whole, &Placement::Temporary),
        });
        let fill =
            |request: RequestBuilder| request.header(CONTENT_TYPE, "application/json").body(document.to_string());
        let reply = self.session.send(Method::POST, url, watchdog, fill).await?;
        watchdog.advance(STEP_BYTES * sources.len());
        parse::<Resource>(reply, None).await?.holding(whole).map(drop)
    }

    /// A missing object is a success. Deletes are free, so a batch would save only connections.
    ///
    /// One of many requests fails too often for all to be repeated, so it is sent again here while others get through.
    pub async fn delete(&self, names: Vec<String>, watchdog: &Watchdog) -> Outcome<()> {
        let patience = if names.len() > 1 { names.len().min(PARALLEL_DELETES) } else { 0 };
        let mut failures_in_a_row = 0;
        let (mut waiting, mut sent) = (VecDeque::from(names), JoinSet::new());
        loop {
            for name in waiting.drain(..waiting.len().min(PARALLEL_DELETES - sent.len())) {
                let url = self.session.url(&self.path(&name), &[]);
                let deleted = delete_one(self.session.clone(), url, self.delete_timeout, watchdog.clone());
                sent.spawn(async move { (name, deleted.await) });
            }
            let Some(joined) = sent.join_next().await else { return Ok(()) };
            let (name, outcome) = joined.map_err(Failure::unavailable)?;
            let ending = Ending::of(&outcome);
            match outcome.or_else(Failure::unless_missing) {
                Ok(()) => {
                    failures_in_a_row = 0;
                    watchdog.advance(STEP_BYTES);
                }
                Err(failure) if failure.kind == ErrorKind::Unavailable && failures_in_a_row < patience => {
                    failures_in_a_row += 1;
                    waiting.push_back(name);
                }
                Err(failure) => return Err(failure),
            }
            if waiting.len() + sent.len() > 0 {
                watchdog.repeat(ending);
            }
        }
    }

    pub async fn list(&self, prefix: &str, from: Option<&str>, watchdog: &Watchdog) -> Outcome<Listing> {
        let (prefix, entries) = (self.absolute(prefix), PAGE_ENTRIES.to_string());
        let fields = format!("nextPageToken,items({FIELDS})");
        let mut query = vec![("prefix", prefix.as_str()), ("maxResults", &entries), ("fields", &fields)];
        query.extend(from.map(|token| ("pageToken", token)));
        let url = self.session.url(&self.objects, &query);
        let mut listing: Listing = self.get_document(url, watchdog).await.map_err(of_the_bucket)?;
        for object in &mut listing.items {
            let name = object.name.strip_prefix(&self.prefix).filter(|_| object.name.starts_with(&prefix));
            object.name = required(name, "a name under the prefix")?.to_owned();
        }
        Ok(Listing { next_page_token: next_page(listing.next_page_token, from)?, ..listing })
    }

    pub async fn list_all(&self, prefix: &str, watchdog: &Watchdog, mut visit: impl FnMut(Resource)) -> Outcome<()> {
        let mut from = None;
        loop {
            let listing = self.list(prefix, from.as_deref(), watchdog).await?;
            listing.items.into_iter().for_each(&mut visit);
            from = listing.next_page_token;
            if from.is_none() {
                return Ok(());
            }
            watchdog.repeat(Ending::Ok);
        }
    }
}

async fn delete_one(session: Arc<Session>, url: Url, timeout: Duration, watchdog: Watchdog) -> Outcome<()> {
    let reply = session.send(Method::DELETE, url, &watchdog, |request| request.timeout(timeout)).await?;
    // A connection is used again only once its reply has been read.
    receive_at_most(reply, MAX_DOCUMENT_BYTES, None).await.map(drop)
}

/// For a call that needs no object, so that only the bucket can be missing.
fn of_the_bucket(failure: Failure) -> Failure {
    if failure.kind == ErrorKind::NotFound { no_bucket() } else { failure }
}

async fn parse<T: DeserializeOwned>(reply: Response, watchdog: Option<&Watchdog>) -> Outcome<T> {
    let body = receive_at_most(reply, MAX_DOCUMENT_BYTES, watchdog).await?;
    required(serde_json::from_slice(&body).ok(), "the JSON that was asked for")
}
