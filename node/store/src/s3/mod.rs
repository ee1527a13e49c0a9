//! S3, and the servers that speak its protocol.
//!
//! A body's checksum is worked out before it is sent and goes in a signed header. That binds the payload to the
//! signature and has the server verify it, with no SHA-256 pass and none of the chunked trailers that many servers
//! misread. An ETag is only ever handed back: under server-side encryption it is no digest of the body.

mod body;
mod client;
mod failure;

use std::ops::Range;

use async_trait::async_trait;
use aws_sdk_s3::Client;
use aws_sdk_s3::types::{
    ChecksumAlgorithm, CompletedMultipartUpload, CompletedPart, Delete, ObjectIdentifier, ServerSideEncryption,
    StorageClass,
};
use bytes::Bytes;
use firn_settings::Value;
use tokio::sync::OnceCell;

use self::client::Server;
use crate::backend::Backend;
use crate::error::{ErrorKind, Failure, Operation, Outcome};
use crate::key::check_key;
use crate::metrics::Ending;
use crate::rest::{check_content_range, crc32c_header, md5_header, next_page, range_header, required, root};
use crate::store::{body_bytes, body_crc32c};
use crate::watchdog::Watchdog;
use crate::{
    Addressing, Checksum, Condition, DatedUploads, Entry, Object, Options, Page, Part, S3Access, ServerEncryption,
    Upload, Version,
};

pub(crate) struct Bucket {
    name: String,
    /// Empty, or ending in a slash.
    prefix: String,
    access: Option<S3Access>,
    addressing: Addressing,
    checksum: Checksum,
    encryption: Option<ServerSideEncryption>,
    kms_key_id: Option<String>,
    /// `None` for the standard class, which not every server knows by name.
    bulk_class: Option<StorageClass>,
    is_bulk: fn(&str) -> bool,
    /// Made at the first request, as finding the region can take the network.
    server: OnceCell<Server>,
}

impl Bucket {
    pub fn new(name: &str, prefix: &str, options: &Options) -> Self {
        let (encryption, class) = (options.settings.s3_encryption, options.settings.s3_storage_class);
        Self {
            name: name.to_owned(),
            prefix: root(prefix),
            access: options.s3.clone(),
            addressing: options.settings.s3_addressing,
            checksum: options.settings.s3_checksum,
            encryption: (encryption != ServerEncryption::Default).then(|| encryption.show().as_str().into()),
            kms_key_id: Some(options.settings.s3_kms_key_id.clone()).filter(|id| !id.is_empty()),
            bulk_class: (class != crate::StorageClass::Standard).then(|| class.show().as_str().into()),
            is_bulk: options.is_bulk,
            server: OnceCell::new(),
        }
    }

    async fn client(&self) -> &Client {
        &self.server().await.client
    }

    async fn server(&self) -> &Server {
        self.server.get_or_init(|| Box::pin(client::connect(self.access.as_ref(), self.addressing))).await
    }

    fn absolute(&self, key: &str) -> String {
        format!("{}{key}", self.prefix)
    }

    fn relative(&self, key: Option<&str>) -> Option<String> {
        key?.strip_prefix(&self.prefix).map(str::to_owned)
    }

    fn storage_class(&self, key: &str) -> Option<StorageClass> {
        self.bulk_class.clone().filter(|_| (self.is_bulk)(key))
    }

    fn crc32c(&self, crc32c: u32) -> Option<String> {
        (self.checksum == Checksum::Crc32c).then(|| crc32c_header(crc32c))
    }

    fn md5(&self, body: &[Bytes]) -> Option<String> {
        (self.checksum == Checksum::Md5).then(|| md5_header(body))
    }
}

fn length(field: Option<i64>) -> Outcome<u64> {
    required(field.and_then(|bytes| bytes.try_into().ok()), "a size")
}

#[async_trait]
impl Backend for Bucket {
    async fn get(&self, key: String, watchdog: Watchdog) -> Outcome<Object> {
        let reply = self.client().await.get_object().bucket(&self.name).key(self.absolute(&key)).send().await?;
        let version = Version(required(reply.e_tag, "an ETag")?);
        Ok(Object { body: body::receive(reply.body, length(reply.content_length)?, &watchdog).await?, version })
    }

    async fn get_range(&self, key: String, range: Range<u64>, watchdog: Watchdog) -> Outcome<Bytes> {
        let request = self.client().await.get_object().bucket(&self.name).key(self.absolute(&key));
        let reply = request.range(range_header(&range)).send().await?;
        check_content_range(reply.content_range(), &range, length(reply.content_length).ok())?;
        body::receive(reply.body, range.end - range.start, &watchdog).await
    }

    async fn size(&self, key: String, watchdog: Watchdog) -> Outcome<u64> {
        let request = self.client().await.head_object().bucket(&self.name).key(self.absolute(&key));
        match request.send().await.map_err(Failure::from) {
            Ok(reply) => length(reply.content_length),
            Err(failure) if failure.kind == ErrorKind::Unavailable => Err(failure),
            // The reply to a HEAD has no body, so a missing bucket would pass for a missing object.
            refused => {
                watchdog.go_on(Ending::of(&refused), Operation::GetRange);
                self.get_range(key, 0..1, watchdog).await.and(Err(Failure::unavailable("HEAD and GET disagree")))
            }
        }
    }

    async fn put(&self, key: String, body: Vec<Bytes>, condition: Condition, watchdog: Watchdog) -> Outcome<Version> {
        // MinIO (seen in its release of January 2025) ignores If-Match when there is no object, and would bring a
        // deleted one back. Looking first leaves only a delete in the same instant unnoticed.
        if matches!(condition, Condition::Matches(_)) && self.server().await.custom_endpoint {
            watchdog.begin_with(Operation::Size);
            match self.size(key.clone(), watchdog.clone()).await {
                Err(failure) if failure.kind == ErrorKind::NotFound => return Err(Failure::lost_condition()),
                outcome => outcome?,
            };
            watchdog.go_on(Ending::Ok, Operation::Put);
        }
        let request = (self.client().await.put_object().bucket(&self.name).key(self.absolute(&key)))
            .set_server_side_encryption(self.encryption.clone())
            .set_ssekms_key_id(self.kms_key_id.clone())
            .set_storage_class(self.storage_class(&key))
            .set_checksum_crc32_c(self.crc32c(body_crc32c(&body)))
            .set_content_md5(self.md5(&body))
            .content_length(body_bytes(&body) as i64)
            .body(body::send(body, watchdog));
        let request = match condition {
            Condition::None => request,
            Condition::Absent => request.if_none_match("*"),
            Condition::Matches(version) => request.if_match(version.0),
        };
        match request.customize().disable_payload_signing().send().await.map_err(Failure::from) {
            Ok(reply) => required(reply.e_tag, "an ETag").map(Version),
            // If-Match on a missing object is answered with 404.
            Err(Failure { kind: ErrorKind::NotFound | ErrorKind::Conflict, .. }) => Err(Failure::lost_condition()),
            Err(failure) => Err(failure),
        }
    }

    async fn begin_upload(&self, key: String, _: Watchdog) -> Outcome<Upload> {
        let request = (self.client().await.create_multipart_upload().bucket(&self.name).key(self.absolute(&key)))
            .set_server_side_encryption(self.encryption.clone())
            .set_ssekms_key_id(self.kms_key_id.clone())
            .set_storage_class(self.storage_class(&key));
        let algorithm = (self.checksum == Checksum::Crc32c).then_some(ChecksumAlgorithm::Crc32C);
        let reply = request.set_checksum_algorithm(algorithm).send().await?;
        Ok(Upload { key, id: required(reply.upload_id, "an upload id")? })
    }

    async fn put_part(&self, upload: Upload, number: u32, body: Vec<Bytes>, watchdog: Watchdog) -> Outcome<Part> {
        let (size_bytes, crc32c) = (body_bytes(&body), body_crc32c(&body));
        let request = (self.client().await.upload_part().bucket(&self.name).key(self.absolute(&upload.key)))
            .upload_id(upload.id)
            .part_number(number as i32)
            .set_checksum_crc32_c(self.crc32c(crc32c))
            .set_content_md5(self.md5(&body))
            .content_length(size_bytes as i64)
            .body(body::send(body, watchdog));
        let reply = request.customize().disable_payload_signing().send().await?;
        Ok(Part { number, tag: required(reply.e_tag, "an ETag")?, size_bytes, crc32c })
    }

    async fn complete_upload(&self, upload: Upload, parts: Vec<Part>, _: Watchdog) -> Outcome<()> {
        let parts = parts.into_iter().map(|part| {
            let receipt = CompletedPart::builder().part_number(part.number as i32).e_tag(part.tag);
            receipt.set_checksum_crc32_c(self.crc32c(part.crc32c)).build()
        });
        let parts = CompletedMultipartUpload::builder().set_parts(Some(parts.collect())).build();
        let request = self.client().await.complete_multipart_upload().bucket(&self.name);
        let reply = request.key(self.absolute(&upload.key)).upload_id(upload.id).multipart_upload(parts).send().await?;
        // The status is sent before the work is done, so only the body proves success.
        required(reply.e_tag, "an ETag").map(drop)
    }

    async fn abort_upload(&self, upload: Upload, _: Watchdog) -> Outcome<()> {
        let request = self.client().await.abort_multipart_upload().bucket(&self.name);
        request.key(self.absolute(&upload.key)).upload_id(upload.id).send().await?;
        Ok(())
    }

    async fn list_uploads(&self, prefix: String, watchdog: Watchdog) -> Outcome<DatedUploads> {
        let request = self.client().await.list_multipart_uploads().bucket(&self.name).prefix(self.absolute(&prefix));
        let (mut uploads, mut markers) = (DatedUploads::new(), (None, None));
        loop {
            let page = request.clone().set_key_marker(markers.0.clone()).set_upload_id_marker(markers.1.clone());
            let reply = page.send().await?;
            uploads.extend(reply.uploads().iter().filter_map(|upload| {
                let key = self.relative(upload.key()).filter(|key| key.starts_with(&prefix))?;
                let begun_ms = upload.initiated.and_then(|time| time.to_millis().ok());
                Some((Upload { key, id: upload.upload_id()?.to_owned() }, begun_ms))
            }));
            if reply.is_truncated != Some(true) {
                return Ok(uploads);
            }
            watchdog.advance(reply.uploads().iter().filter_map(|upload| upload.key()).map(str::len).sum());
            let next = (reply.next_key_marker, reply.next_upload_id_marker);
            markers = required((next != markers).then_some(next), "a marker for the next page")?;
            watchdog.go_on(Ending::Ok, Operation::ListUploads);
        }
    }

    async fn delete(&self, keys: Vec<String>, _: Watchdog) -> Outcome<()> {
        let objects = keys.iter().map(|key| ObjectIdentifier::builder().key(self.absolute(key)).build());
        let objects = objects.collect::<Result<_, _>>().map_err(Failure::invalid)?;
        let delete = Delete::builder().set_objects(Some(objects)).quiet(true).build().map_err(Failure::invalid)?;
        let request = self.client().await.delete_objects().bucket(&self.name).delete(delete).customize();
        // The SDK has moved on to CRC32, but many servers still insist on this header here.
        let request = request.mutate_request(|request| {
            if let Some(md5) = request.body().bytes().map(|xml| md5_header(&[xml])) {
                request.headers_mut().insert("content-md5", md5);
            }
        });
        for error in request.send().await?.errors() {
            let [key, code, message] = [error.key(), error.code(), error.message()].map(Option::unwrap_or_default);
            match failure::kind_of(200, code) {
                ErrorKind::NotFound => {}
                kind => return Err(Failure::new(kind, format!("the server kept {key:?}: {code:?} {message:?}"))),
            }
        }
        Ok(())
    }

    async fn list(&self, prefix: String, from: Option<String>, _: Watchdog) -> Outcome<Page> {
        let request = self.client().await.list_objects_v2().bucket(&self.name).prefix(self.absolute(&prefix));
        let reply = request.set_continuation_token(from.clone()).send().await?;
        let mut entries = Vec::new();
        for object in reply.contents() {
            let key = required(self.relative(object.key()), "a key under the prefix")?;
            let modified_ms = required(object.last_modified.and_then(|time| time.to_millis().ok()), "a time")?;
            // That leaves out the markers that consoles make for folders.
            if check_key(&key).is_ok() {
                entries.push(Entry { key, size_bytes: length(object.size)?, modified_ms });
            }
        }
        let next = match reply.is_truncated {
            Some(true) => Some(required(next_page(reply.next_continuation_token, from.as_deref())?, "a page token")?),
            _ => None,
        };
        Ok(Page { entries, next })
    }
}
