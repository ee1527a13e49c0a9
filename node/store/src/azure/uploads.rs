//! Uploads, made of uncommitted blocks.
//!
//! The service knows blocks and no uploads, and would take a part at any time. So an upload is open while an empty
//! marker blob in the reserved folder says so, and each block's name tells its upload. Blocks belong to their key:
//! whatever commits or drops those of one upload drops those of any other there.

use std::collections::HashMap;
use std::sync::atomic::Ordering;

use base64_simd::STANDARD;
use bytes::Bytes;
use reqwest::Method;

use super::failure::if_found;
use super::request::{Attempt, Request};
use super::version;
use crate::error::{ErrorKind, Failure, Operation, Outcome};
use crate::key::RESERVED;
use crate::rest::header;
use crate::store::{body_bytes, body_crc32c};
use crate::{Condition, DatedUploads, Part, Upload, Version};

/// Marks the empty blob by which an abort drops blocks, so that it is never mistaken for an object, nor one for it.
const ABORTED: &str = "x-ms-meta-firnaborted";

fn marker(upload: &Upload) -> String {
    format!("{RESERVED}/{}.{}", upload.key, upload.id)
}

fn upload_of_marker(name: &str) -> Option<Upload> {
    let (key, id) = name.strip_prefix(RESERVED)?.strip_prefix('/')?.rsplit_once('.')?;
    Some(Upload { key: key.to_owned(), id: id.to_owned() })
}

/// Each put of a part makes a block of its own, so one that lands late cannot replace its successor.
struct BlockName {
    upload_id: String,
    number: u32,
    sequence: u64,
}

impl BlockName {
    /// The service wants the names of a blob's blocks to be of one length.
    fn encode(&self) -> String {
        STANDARD.encode_to_string(format!("{}-{:05}-{:016x}", self.upload_id, self.number, self.sequence))
    }

    fn decode(name: &str) -> Option<Self> {
        let text = String::from_utf8(STANDARD.decode_to_vec(name).ok()?).ok()?;
        let (upload_id, rest) = text.split_once('-')?;
        let (number, sequence) = rest.split_once('-')?;
        let (number, sequence) = (number.parse().ok()?, u64::from_str_radix(sequence, 16).ok()?);
        Some(Self { upload_id: upload_id.to_owned(), number, sequence })
    }
}

impl Attempt<'_> {
    pub async fn begin_upload(&mut self, key: String) -> Outcome<Upload> {
        let upload = Upload { key, id: format!("{:016x}", fastrand::u64(..)) };
        let marker = marker(&upload);
        // A retry would take a new id, and leave this marker behind.
        if let Err(failure) = self.put(Operation::BeginUpload, &marker, Vec::new(), Condition::None).await
            && !(may_have_landed(&failure) && self.head(&marker).await.is_ok())
        {
            return Err(failure);
        }
        Ok(upload)
    }

    pub async fn put_part(&mut self, upload: Upload, number: u32, body: Vec<Bytes>) -> Outcome<Part> {
        if_found(self.head(&marker(&upload)).await)?.ok_or_else(Failure::no_upload)?;
        let (size_bytes, crc32c) = (body_bytes(&body), body_crc32c(&body));
        let sequence = self.container.next_block.fetch_add(1, Ordering::Relaxed);
        let tag = BlockName { upload_id: upload.id, number, sequence }.encode();
        let request = Request::put(self.container.blob_url(&upload.key), body).await?;
        // A retry would send the whole part again, and store it twice.
        if let Err(failure) = self.send(Operation::PutPart, request.query("comp", "block").query("blockid", &tag)).await
            && !(may_have_landed(&failure)
                && self.uncommitted_blocks(&upload.key).await.is_ok_and(|names| names.contains(&tag)))
        {
            return Err(failure);
        }
        Ok(Part { number, tag, size_bytes, crc32c })
    }

    pub async fn complete_upload(&mut self, upload: Upload, parts: Vec<Part>) -> Outcome<()> {
        let mut blocks = self.blocks_of(&upload).await?;
        if blocks.is_empty() {
            // An earlier attempt may have come as far as the commit.
            self.close(&upload).await?;
            return Err(Failure::no_upload());
        }
        blocks.sort_by_key(|block| block.sequence);
        let newest: HashMap<_, _> = blocks.iter().map(|block| (block.number, block.encode())).collect();
        if let Some(part) = parts.iter().find(|part| newest.get(&part.number) != Some(&part.tag)) {
            return Err(Failure::invalid(format!("part {} is missing, or has been replaced", part.number)));
        }
        let request = self.commit(&upload.key, &parts).await?;
        self.send(Operation::CompleteUpload, request).await?;
        self.close(&upload).await
    }

    /// No request drops blocks alone, and a plain delete could hit an object that was committed meanwhile. So this
    /// commits an empty blob if there is none, and deletes that very version. Blocks beside an object are left for
    /// the service to expire.
    pub async fn abort_upload(&mut self, upload: Upload) -> Outcome<()> {
        let empty = match if_found(self.head(&upload.key).await)? {
            Some(reply) => header(&reply, ABORTED).map(|_| version(&reply)).transpose()?,
            None => self.drop_blocks(&upload).await?,
        };
        if let Some(Version(tag)) = empty {
            let request = Request::new(Method::DELETE, self.container.blob_url(&upload.key)).header("if-match", tag);
            unless_overtaken(self.send(Operation::AbortUpload, request).await)?;
        }
        self.close(&upload).await
    }

    /// Those with a marker, and those of which a block landed after the abort.
    pub async fn list_uploads(&mut self, prefix: &str) -> Outcome<DatedUploads> {
        let marked = self
            .pick_blobs(&format!("{RESERVED}/{prefix}"), |blob| {
                Some((upload_of_marker(&blob.name)?, blob.properties.modified_ms().ok()))
            })
            .await?;
        let mut uploads: DatedUploads =
            marked.into_iter().filter(|(upload, _)| upload.key.starts_with(prefix)).collect();
        let empty = self.pick_blobs(prefix, |blob| (blob.properties.size_bytes == 0).then_some(blob.name)).await?;
        for key in empty.into_iter().filter(|key| upload_of_marker(key).is_none()) {
            let names = self.uncommitted_blocks(&key).await?;
            let blocks = names.iter().filter_map(|name| BlockName::decode(name));
            for block in blocks {
                uploads.entry(Upload { key: key.clone(), id: block.upload_id }).or_default();
            }
        }
        Ok(uploads)
    }

    async fn blocks_of(&mut self, upload: &Upload) -> Outcome<Vec<BlockName>> {
        let names = self.uncommitted_blocks(&upload.key).await?;
        Ok(names.iter().filter_map(|name| BlockName::decode(name)).filter(|name| name.upload_id == upload.id).collect())
    }

    /// The version of the empty blob that has taken their place, if any has.
    async fn drop_blocks(&mut self, upload: &Upload) -> Outcome<Option<Version>> {
        if self.blocks_of(upload).await?.is_empty() {
            return Ok(None);
        }
        let request = self.commit(&upload.key, &[]).await?.header("if-none-match", "*").header(ABORTED, "true");
        unless_overtaken(self.send(Operation::AbortUpload, request).await)?.as_ref().map(version).transpose()
    }

    async fn commit(&self, key: &str, parts: &[Part]) -> Outcome<Request> {
        let blocks: String = parts.iter().map(|part| format!("<Latest>{}</Latest>", part.tag)).collect();
        let xml = format!(r#"<?xml version="1.0" encoding="utf-8"?><BlockList>{blocks}</BlockList>"#);
        Ok(Request::put(self.container.blob_url(key), vec![xml.into()]).await?.query("comp", "blocklist"))
    }

    async fn close(&mut self, upload: &Upload) -> Outcome<()> {
        let request = Request::new(Method::DELETE, self.container.blob_url(&marker(upload)));
        if_found(self.send(Operation::Delete, request).await).map(drop)
    }
}

fn may_have_landed(failure: &Failure) -> bool {
    failure.kind == ErrorKind::Unavailable && !failure.is_throttled
}

/// `None` if another write or delete came first.
fn unless_overtaken<T>(outcome: Outcome<T>) -> Outcome<Option<T>> {
    match outcome {
        Err(failure) if failure.kind == ErrorKind::Conflict => Ok(None),
        outcome => if_found(outcome),
    }
}
