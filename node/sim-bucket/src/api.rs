//! The S3 operations. `s3s` has parsed and authenticated a request by the time it gets here.

use std::ops::Bound;
use std::sync::{Arc, MutexGuard};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{TryStreamExt, stream};
use md5::{Digest, Md5};
use s3s::dto::*;
use s3s::{S3, S3Request, S3Response, S3Result, s3_error};

use crate::SimBucket;
use crate::bucket::{State, lock};
use crate::contents::{Contents, Upload};

const MIN_PART_BYTES: u64 = 5 << 20;
const PAGE_ENTRIES: usize = 1000;

type Reply<T> = S3Result<S3Response<T>>;

pub(crate) struct Api(pub Arc<State>);

impl Api {
    fn contents(&self, bucket: &str) -> S3Result<MutexGuard<'_, Contents>> {
        if bucket == SimBucket::NAME { Ok(lock(&self.0.contents)) } else { Err(s3_error!(NoSuchBucket)) }
    }
}

fn reply<T>(output: T) -> Reply<T> {
    Ok(S3Response::new(output))
}

fn e_tag(tag: &str) -> Option<ETag> {
    Some(ETag::Strong(tag.to_owned()))
}

fn page_entries(asked: Option<i32>) -> usize {
    asked.map_or(PAGE_ENTRIES, |asked| (asked.max(1) as usize).min(PAGE_ENTRIES))
}

async fn verified(body: Option<StreamingBlob>, crc32c: Option<&str>, md5: Option<&str>) -> S3Result<Vec<Bytes>> {
    let pieces: Vec<Bytes> = match body {
        Some(body) => body.try_collect().await.map_err(|_| s3_error!(IncompleteBody))?,
        None => Vec::new(),
    };
    let encode = |digest: &[u8]| base64_simd::STANDARD.encode_to_string(digest);
    let found_crc32c = || pieces.iter().fold(0, |crc, piece| firn_checksum::crc32c_append(crc, piece)).to_be_bytes();
    let found_md5 = || pieces.iter().fold(Md5::new(), Md5::chain_update).finalize();
    if crc32c.is_some_and(|sent| sent != encode(&found_crc32c()))
        || md5.is_some_and(|sent| sent != encode(&found_md5()))
    {
        return Err(s3_error!(BadDigest));
    }
    Ok(pieces)
}

#[async_trait]
impl S3 for Api {
    async fn get_object(&self, request: S3Request<GetObjectInput>) -> Reply<GetObjectOutput> {
        let input = request.input;
        let contents = self.contents(&input.bucket)?;
        let object = contents.objects.get(&input.key).ok_or_else(|| s3_error!(NoSuchKey))?;
        let size_bytes = object.size_bytes();
        let range = input.range.map_or(Ok(0..size_bytes), |range| range.check(size_bytes))?;
        let slices = object.slices(&range).into_iter().map(Ok::<_, std::io::Error>);
        reply(GetObjectOutput {
            body: Some(StreamingBlob::wrap(stream::iter(slices))),
            content_length: Some((range.end - range.start) as i64),
            content_range: input.range.map(|_| format!("bytes {}-{}/{size_bytes}", range.start, range.end - 1)),
            e_tag: e_tag(&object.tag),
            last_modified: Some(object.modified.into()),
            ..Default::default()
        })
    }

    async fn head_object(&self, request: S3Request<HeadObjectInput>) -> Reply<HeadObjectOutput> {
        let contents = self.contents(&request.input.bucket)?;
        let object = contents.objects.get(&request.input.key).ok_or_else(|| s3_error!(NoSuchKey))?;
        reply(HeadObjectOutput {
            content_length: Some(object.size_bytes() as i64),
            e_tag: e_tag(&object.tag),
            last_modified: Some(object.modified.into()),
            ..Default::default()
        })
    }

    async fn put_object(&self, request: S3Request<PutObjectInput>) -> Reply<PutObjectOutput> {
        let mut input = request.input;
        if lock(&self.0.conditions).ignores_conditions {
            (input.if_match, input.if_none_match) = (None, None);
        }
        let pieces = verified(input.body, input.checksum_crc32c.as_deref(), input.content_md5.as_deref()).await?;
        let mut contents = self.contents(&input.bucket)?;
        let current = contents.objects.get(&input.key);
        if input.if_none_match.is_some() && current.is_some() {
            return Err(s3_error!(PreconditionFailed));
        }
        if let Some(condition) = input.if_match {
            let current = current.ok_or_else(|| s3_error!(NoSuchKey))?;
            if condition.as_etag().is_some_and(|expected| expected.value() != current.tag) {
                return Err(s3_error!(PreconditionFailed));
            }
        }
        let object = contents.new_blob(pieces);
        let e_tag = e_tag(&object.tag);
        contents.objects.insert(input.key, object);
        reply(PutObjectOutput { e_tag, checksum_crc32c: input.checksum_crc32c, ..Default::default() })
    }

    async fn create_multipart_upload(
        &self,
        request: S3Request<CreateMultipartUploadInput>,
    ) -> Reply<CreateMultipartUploadOutput> {
        let input = request.input;
        let mut contents = self.contents(&input.bucket)?;
        let id = contents.next_tag();
        let with_crc32c = input.checksum_algorithm.is_some_and(|name| name.as_str() == ChecksumAlgorithm::CRC32C);
        contents.uploads.insert(
            (input.key.clone(), id.clone()),
            Upload { with_crc32c, begun: std::time::SystemTime::now(), parts: Default::default() },
        );
        let (bucket, key) = (Some(input.bucket), Some(input.key));
        reply(CreateMultipartUploadOutput { bucket, key, upload_id: Some(id), ..Default::default() })
    }

    async fn upload_part(&self, request: S3Request<UploadPartInput>) -> Reply<UploadPartOutput> {
        let input = request.input;
        let pieces = verified(input.body, input.checksum_crc32c.as_deref(), input.content_md5.as_deref()).await?;
        let mut contents = self.contents(&input.bucket)?;
        let part = contents.new_blob(pieces);
        let upload = contents.uploads.get_mut(&(input.key, input.upload_id)).ok_or_else(|| s3_error!(NoSuchUpload))?;
        if !(1..=10_000).contains(&input.part_number) {
            return Err(s3_error!(InvalidArgument, "parts are numbered from 1 to 10000"));
        }
        if upload.with_crc32c != input.checksum_crc32c.is_some() {
            return Err(s3_error!(InvalidRequest, "the part's type of checksum is not the upload's"));
        }
        let e_tag = e_tag(&part.tag);
        upload.parts.insert(input.part_number, (part, input.checksum_crc32c.clone()));
        reply(UploadPartOutput { e_tag, checksum_crc32c: input.checksum_crc32c, ..Default::default() })
    }

    async fn complete_multipart_upload(
        &self,
        request: S3Request<CompleteMultipartUploadInput>,
    ) -> Reply<CompleteMultipartUploadOutput> {
        let input = request.input;
        let mut contents = self.contents(&input.bucket)?;
        let name = (input.key, input.upload_id);
        let upload = contents.uploads.get(&name).ok_or_else(|| s3_error!(NoSuchUpload))?;
        let receipts = input.multipart_upload.and_then(|list| list.parts).unwrap_or_default();
        if receipts.is_empty() || !receipts.is_sorted_by(|one, next| one.part_number < next.part_number) {
            return Err(s3_error!(InvalidPartOrder));
        }
        let mut pieces = Vec::new();
        for (index, receipt) in receipts.iter().enumerate() {
            let (part, _) = (receipt.part_number.and_then(|number| upload.parts.get(&number)))
                .filter(|(part, crc32c)| receipt.e_tag == e_tag(&part.tag) && receipt.checksum_crc32c == *crc32c)
                .ok_or_else(|| s3_error!(InvalidPart))?;
            if index + 1 < receipts.len() && part.size_bytes() < MIN_PART_BYTES {
                return Err(s3_error!(EntityTooSmall));
            }
            pieces.extend_from_slice(&part.pieces);
        }
        contents.uploads.remove(&name);
        let object = contents.new_blob(pieces);
        let e_tag = e_tag(&object.tag);
        contents.objects.insert(name.0.clone(), object);
        reply(CompleteMultipartUploadOutput {
            bucket: Some(input.bucket),
            key: Some(name.0),
            e_tag,
            ..Default::default()
        })
    }

    async fn abort_multipart_upload(
        &self,
        request: S3Request<AbortMultipartUploadInput>,
    ) -> Reply<AbortMultipartUploadOutput> {
        let input = request.input;
        let removed = self.contents(&input.bucket)?.uploads.remove(&(input.key, input.upload_id));
        removed.map_or_else(|| Err(s3_error!(NoSuchUpload)), |_| reply(Default::default()))
    }

    async fn list_multipart_uploads(
        &self,
        request: S3Request<ListMultipartUploadsInput>,
    ) -> Reply<ListMultipartUploadsOutput> {
        let input = request.input;
        let contents = self.contents(&input.bucket)?;
        let prefix = input.prefix.unwrap_or_default();
        let after = (input.key_marker.unwrap_or_default(), input.upload_id_marker.unwrap_or(char::MAX.into()));
        let mut names = contents.uploads.keys().filter(|name| name.0.starts_with(&prefix) && **name > after);
        let page: Vec<_> = names.by_ref().take(page_entries(input.max_uploads)).cloned().collect();
        let (next_key_marker, next_upload_id_marker) = names.next().and(page.last().cloned()).unzip();
        let upload = |name: (String, String)| MultipartUpload {
            initiated: Some(contents.uploads[&name].begun.into()),
            key: Some(name.0),
            upload_id: Some(name.1),
            ..Default::default()
        };
        reply(ListMultipartUploadsOutput {
            is_truncated: Some(next_key_marker.is_some()),
            next_key_marker,
            next_upload_id_marker,
            uploads: Some(page.into_iter().map(upload).collect()),
            ..Default::default()
        })
    }

    async fn delete_object(&self, request: S3Request<DeleteObjectInput>) -> Reply<DeleteObjectOutput> {
        self.contents(&request.input.bucket)?.objects.remove(&request.input.key);
        reply(Default::default())
    }

    async fn delete_objects(&self, request: S3Request<DeleteObjectsInput>) -> Reply<DeleteObjectsOutput> {
        let Delete { objects, quiet } = request.input.delete;
        let mut contents = self.contents(&request.input.bucket)?;
        if objects.len() > PAGE_ENTRIES {
            return Err(s3_error!(MalformedXML, "a request deletes at most 1000 objects"));
        }
        for object in &objects {
            contents.objects.remove(&object.key);
        }
        let deleted = objects.into_iter().map(|object| DeletedObject { key: Some(object.key), ..Default::default() });
        reply(DeleteObjectsOutput { deleted: (quiet != Some(true)).then(|| deleted.collect()), ..Default::default() })
    }

    async fn list_objects_v2(&self, request: S3Request<ListObjectsV2Input>) -> Reply<ListObjectsV2Output> {
        let input = request.input;
        if input.delimiter.is_some_and(|delimiter| !delimiter.is_empty()) {
            return Err(s3_error!(NotImplemented, "this server lists without a delimiter only"));
        }
        let contents = self.contents(&input.bucket)?;
        let prefix = input.prefix.unwrap_or_default();
        let after = input.continuation_token.or(input.start_after).filter(|after| *after >= prefix);
        let start = after.map_or_else(|| Bound::Included(prefix.clone()), Bound::Excluded);
        let objects = contents.objects.range((start, Bound::Unbounded));
        let mut objects = objects.take_while(|(key, _)| key.starts_with(&prefix)).map(|(key, object)| Object {
            key: Some(key.clone()),
            size: Some(object.size_bytes() as i64),
            e_tag: e_tag(&object.tag),
            last_modified: Some(object.modified.into()),
            ..Default::default()
        });
        let page: Vec<_> = objects.by_ref().take(page_entries(input.max_keys)).collect();
        let next_continuation_token = objects.next().and(page.last()).and_then(|last| last.key.clone());
        reply(ListObjectsV2Output {
            is_truncated: Some(next_continuation_token.is_some()),
            next_continuation_token,
            key_count: Some(page.len() as i32),
            contents: Some(page),
            ..Default::default()
        })
    }
}
