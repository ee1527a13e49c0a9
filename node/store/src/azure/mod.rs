//! Azure Blob Storage, through its REST interface. Every object is a block blob, and its version is its ETag.

mod account;
mod batch;
mod failure;
mod listing;
mod request;
mod uploads;

use std::ops::Range;
use std::sync::atomic::AtomicU64;

use async_trait::async_trait;
use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, Response, Url};

use self::account::Account;
use self::request::{Attempt, Request};
use crate::backend::Backend;
use crate::error::{ErrorKind, Failure, Operation, Outcome};
use crate::key::check_key;
use crate::rest::{header, range_header, receive_exactly, receive_range, required, root};
use crate::watchdog::Watchdog;
use crate::{Condition, DatedUploads, Entry, Object, Options, Page, Part, Upload, Version};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(crate) struct Container {
    account: Account,
    url: Url,
    /// Empty, or ending in a slash.
    prefix: String,
    next_block: AtomicU64,
}

impl Container {
    pub fn new(name: &str, prefix: &str, options: &Options) -> Outcome<Self> {
        let environment = || {
            let variables = std::env::vars_os().map(|(name, value)| (name.into_string(), value.into_string()));
            variables.filter_map(|(name, value)| name.ok().zip(value.ok())).collect()
        };
        let account = Account::new(name, &options.azure.clone().unwrap_or_else(environment))?;
        let mut url = account.endpoint.clone();
        url.set_path(&format!("{}/{name}", account.endpoint.path().trim_end_matches('/')));
        Ok(Self { account, url, prefix: root(prefix), next_block: AtomicU64::new(0) })
    }

    fn blob_url(&self, key: &str) -> Url {
        let (mut url, name) = (self.url.clone(), format!("{}{key}", self.prefix));
        url.set_path(&format!("{}/{}", self.url.path(), utf8_percent_encode(&name, ESCAPED)));
        url
    }

    /// A request to the container itself.
    fn request(&self, method: Method, component: &str) -> Request {
        Request::new(method, self.url.clone()).query("restype", "container").query("comp", component)
    }
}

fn version(reply: &Response) -> Outcome<Version> {
    required(header(reply, "etag"), "an ETag").map(|tag| Version(tag.to_owned()))
}

fn length(reply: &Response) -> Outcome<u64> {
    required(header(reply, "content-length").and_then(|bytes| bytes.parse().ok()), "a size")
}

impl Attempt<'_> {
    async fn head(&mut self, key: &str) -> Outcome<Response> {
        self.send(Operation::Size, Request::new(Method::HEAD, self.container.blob_url(key))).await
    }

    async fn put(&mut self, kind: Operation, key: &str, body: Vec<Bytes>, condition: Condition) -> Outcome<Version> {
        let request = Request::put(self.container.blob_url(key), body).await?.header("x-ms-blob-type", "BlockBlob");
        let request = match condition {
            Condition::None => request,
            Condition::Absent => request.header("if-none-match", "*"),
            Condition::Matches(version) => request.header("if-match", version.0),
        };
        match self.send(kind, request).await {
            Err(Failure { kind: ErrorKind::NotFound | ErrorKind::Conflict, .. }) => Err(Failure::lost_condition()),
            reply => version(&reply?),
        }
    }
}

#[async_trait]
impl Backend for Container {
    async fn get(&self, key: String, watchdog: Watchdog) -> Outcome<Object> {
        let request = Request::new(Method::GET, self.blob_url(&key));
        let reply = Attempt::new(self, watchdog.clone()).send(Operation::Get, request).await?;
        let (version, size_bytes) = (version(&reply)?, length(&reply)?);
        Ok(Object { body: receive_exactly(reply, size_bytes, &watchdog).await?, version })
    }

    async fn get_range(&self, key: String, range: Range<u64>, watchdog: Watchdog) -> Outcome<Bytes> {
        let request = Request::new(Method::GET, self.blob_url(&key)).header("x-ms-range", range_header(&range));
        let reply = Attempt::new(self, watchdog.clone()).send(Operation::GetRange, request).await?;
        receive_range(reply, &range, &watchdog).await
    }

    async fn size(&self, key: String, watchdog: Watchdog) -> Outcome<u64> {
        length(&Attempt::new(self, watchdog).head(&key).await?)
    }

    async fn put(&self, key: String, body: Vec<Bytes>, condition: Condition, watchdog: Watchdog) -> Outcome<Version> {
        Attempt::new(self, watchdog).put(Operation::Put, &key, body, condition).await
    }

    async fn begin_upload(&self, key: String, watchdog: Watchdog) -> Outcome<Upload> {
        Attempt::new(self, watchdog).begin_upload(key).await
    }

    async fn put_part(&self, upload: Upload, number: u32, body: Vec<Bytes>, watchdog: Watchdog) -> Outcome<Part> {
        Attempt::new(self, watchdog).put_part(upload, number, body).await
    }

    async fn complete_upload(&self, upload: Upload, parts: Vec<Part>, watchdog: Watchdog) -> Outcome<()> {
        Attempt::new(self, watchdog).complete_upload(upload, parts).await
    }

    async fn abort_upload(&self, upload: Upload, watchdog: Watchdog) -> Outcome<()> {
        Attempt::new(self, watchdog).abort_upload(upload).await
    }

    async fn list_uploads(&self, prefix: String, watchdog: Watchdog) -> Outcome<DatedUploads> {
        Attempt::new(self, watchdog).list_uploads(&prefix).await
    }

    async fn delete(&self, keys: Vec<String>, watchdog: Watchdog) -> Outcome<()> {
        Attempt::new(self, watchdog).delete(&keys).await
    }

    async fn list(&self, prefix: String, from: Option<String>, watchdog: Watchdog) -> Outcome<Page> {
        let (blobs, next) = Attempt::new(self, watchdog).page(Operation::List, &prefix, from.as_deref()).await?;
        // That leaves out the markers of uploads, and those that consoles make for folders.
        let entries = blobs.into_iter().filter(|blob| check_key(&blob.name).is_ok()).map(|blob| {
            let (size_bytes, modified_ms) = (blob.properties.size_bytes, blob.properties.modified_ms()?);
            Ok(Entry { key: blob.name, size_bytes, modified_ms })
        });
        Ok(Page { entries: entries.collect::<Outcome<_>>()?, next })
    }
}
