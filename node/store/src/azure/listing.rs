//! The service's XML: pages of blobs, and the blocks of one.

use reqwest::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::failure::if_found;
use super::request::{Attempt, Request};
use crate::PAGE_ENTRIES;
use crate::error::{Failure, Operation, Outcome};
use crate::rest::{next_page, receive_at_most, required};

/// Room for a page of the longest names, or for the 100,000 uncommitted blocks that a blob can have.
const MAX_DOCUMENT_BYTES: u64 = 16 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct EnumerationResults {
    blobs: Blobs,
    next_marker: Option<String>,
}

#[derive(Deserialize)]
struct Blobs {
    #[serde(default, rename = "Blob")]
    all: Vec<Blob>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Blob {
    /// Relative to the location's prefix, once it has left this module.
    pub name: String,
    pub properties: Properties,
}

#[derive(Deserialize)]
pub(super) struct Properties {
    /// 0 for a blob that has only uncommitted blocks.
    #[serde(rename = "Content-Length")]
    pub size_bytes: u64,
    #[serde(rename = "Last-Modified")]
    modified: Option<String>,
}

impl Properties {
    pub fn modified_ms(&self) -> Outcome<i64> {
        let time = self.modified.as_deref().and_then(|text| chrono::DateTime::parse_from_rfc2822(text).ok());
        Ok(required(time, "a time")?.timestamp_millis())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct BlockList {
    #[serde(default)]
    uncommitted_blocks: Blocks,
}

#[derive(Default, Deserialize)]
struct Blocks {
    #[serde(default, rename = "Block")]
    all: Vec<Block>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Block {
    name: String,
}

impl Attempt<'_> {
    /// The blobs, and the marker of the next page. A listing of uploads includes the blobs that are uncommitted.
    pub async fn page(
        &mut self,
        kind: Operation,
        prefix: &str,
        from: Option<&str>,
    ) -> Outcome<(Vec<Blob>, Option<String>)> {
        let root = &self.container.prefix;
        let mut request = (self.container.request(Method::GET, "list"))
            .query("prefix", &format!("{root}{prefix}"))
            .query("maxresults", &PAGE_ENTRIES.to_string());
        if let Some(marker) = from {
            request = request.query("marker", marker);
        }
        if kind == Operation::ListUploads {
            request = request.query("include", "uncommittedblobs");
        }
        let EnumerationResults { mut blobs, next_marker } = self.document(kind, request).await?;
        for blob in &mut blobs.all {
            blob.name = required(blob.name.strip_prefix(root), "a key under the prefix")?.to_owned();
        }
        Ok((blobs.all, next_page(next_marker, from)?))
    }

    /// What `pick` makes of the blobs under `prefix`, uncommitted ones included.
    pub async fn pick_blobs<T>(&mut self, prefix: &str, pick: impl Fn(Blob) -> Option<T>) -> Outcome<Vec<T>> {
        let (mut picked, mut from) = (Vec::new(), None);
        loop {
            let (blobs, next) = self.page(Operation::ListUploads, prefix, from.as_deref()).await?;
            picked.extend(blobs.into_iter().filter_map(&pick));
            from = next;
            if from.is_none() {
                return Ok(picked);
            }
        }
    }

    /// Their names, in Base64.
    pub async fn uncommitted_blocks(&mut self, key: &str) -> Outcome<Vec<String>> {
        let request = Request::new(Method::GET, self.container.blob_url(key)).query("comp", "blocklist");
        let request = request.query("blocklisttype", "uncommitted");
        // It is billed as a read, and is no object's bytes.
        let list: Option<BlockList> = if_found(self.document(Operation::Size, request).await)?;
        Ok(list.into_iter().flat_map(|list| list.uncommitted_blocks.all).map(|block| block.name).collect())
    }

    async fn document<T: DeserializeOwned>(&mut self, kind: Operation, request: Request) -> Outcome<T> {
        let reply = self.send(kind, request).await?;
        let xml = receive_at_most(reply, MAX_DOCUMENT_BYTES, Some(&self.watchdog)).await?;
        quick_xml::de::from_reader(&xml[..]).map_err(|_| Failure::unavailable("the server's listing is malformed"))
    }
}
