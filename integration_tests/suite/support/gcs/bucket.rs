//! The objects and uploads, and the operations on them. An ETag as the precondition of a write is ignored, as GCS ignores it.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::sync::Arc;
use std::time::SystemTime;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use md5::{Digest, Md5};
use parking_lot::{Mutex, MutexGuard};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use s3s::dto::{self, ETag};
use s3s::{Body, S3, S3Request, S3Response, S3Result, s3_error};

use super::Objects;
use crate::support::loopback::header;

const MINIMUM_PART: usize = 5 << 20;
/// Far below the usual 1,000, so that every listing test has pages to follow.
const PAGE_LENGTH: usize = 7;

/// Marks a request whose body a fault has changed.
#[derive(Clone)]
pub(super) struct Damaged;

/// The generations that a request demands, in a dialect in which GCS heeds them. 0 means that the object is absent.
#[derive(Clone, Copy, Default)]
pub(super) struct Generations {
    pub target: Option<u64>,
    pub source: Option<u64>,
}

#[derive(Clone, Debug, Default)]
pub struct Object {
    pub data: Bytes,
    pub metadata: HashMap<String, String>,
    pub content_type: Option<String>,
    pub content_encoding: Option<String>,
    /// Different for each write.
    pub generation: u64,
    /// Zero for an object that came in one request.
    pub parts: usize,
    /// Whether it holds bytes that a fault changed.
    pub damaged: bool,
    pub modified: dto::Timestamp,
}

impl Object {
    /// Opaque: it is never the content's MD5.
    fn etag(&self) -> Option<ETag> {
        Some(ETag::Strong(format!("v{}", self.generation)))
    }

    fn reply<T>(&self, output: T) -> S3Response<T> {
        let mut response = S3Response::new(output);
        response.headers.insert("x-goog-generation", self.generation.into());
        response.headers.insert("x-goog-stored-content-length", self.data.len().into());
        response.headers.insert("x-goog-hash", crc32c(&self.data).parse().unwrap());
        response
    }

    fn reply_to_read<T>(&self, output: T) -> S3Response<T> {
        let mut response = self.reply(output);
        let encoding = self.content_encoding.as_deref().unwrap_or("identity");
        response.headers.insert("x-goog-stored-content-encoding", encoding.parse().unwrap());
        if self.parts == 0 {
            let md5 = format!("md5={}", BASE64_STANDARD.encode(Md5::digest(&self.data)));
            response.headers.append("x-goog-hash", md5.parse().unwrap());
        }
        response
    }
}

pub(super) fn crc32c(data: &[u8]) -> String {
    format!("crc32c={}", BASE64_STANDARD.encode(crc_fast::crc32_iscsi(data).to_be_bytes()))
}

pub(super) struct Upload {
    /// The object to be, with the metadata given at the start.
    object: Object,
    pub parts: BTreeMap<i32, Object>,
}

#[derive(Default)]
pub(super) struct Contents {
    pub objects: Objects,
    pub uploads: HashMap<String, Upload>,
    pub forgets_completed: bool,
    completed: HashMap<String, Object>,
    counter: u64,
}

impl Contents {
    fn next_number(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    pub fn store(&mut self, key: &str, object: Object) -> Object {
        let object = Object { generation: self.next_number(), modified: SystemTime::now().into(), ..object };
        self.objects.insert(key.to_owned(), object.clone());
        object
    }

    fn store_if(&mut self, key: &str, object: Object, wanted: Option<u64>) -> S3Result<Object> {
        require_generation(self.objects.get(key).map_or(0, |object| object.generation), wanted)?;
        Ok(self.store(key, object))
    }

    fn find(&self, key: &str) -> S3Result<Object> {
        self.objects.get(key).cloned().ok_or_else(|| s3_error!(NoSuchKey))
    }

    fn complete(&mut self, key: &str, id: &str, listed: &[dto::CompletedPart]) -> S3Result<Object> {
        if let Some(object) = self.completed.get(id).filter(|_| !self.forgets_completed) {
            return Ok(object.clone());
        }
        let upload = self.uploads.get(id).ok_or_else(|| s3_error!(NoSuchUpload))?;
        if listed.is_empty() || !listed.is_sorted_by(|a, b| a.part_number < b.part_number) {
            return Err(s3_error!(InvalidPartOrder));
        }
        let (mut data, mut damaged) = (Vec::new(), false);
        for (index, entry) in listed.iter().enumerate() {
            let part = entry.part_number.and_then(|number| upload.parts.get(&number));
            let part = part.filter(|part| part.etag() == entry.e_tag).ok_or_else(|| s3_error!(InvalidPart))?;
            if part.data.len() < MINIMUM_PART && index + 1 < listed.len() {
                return Err(s3_error!(EntityTooSmall));
            }
            data.extend_from_slice(&part.data);
            damaged |= part.damaged;
        }
        let object =
            self.store(key, Object { data: data.into(), parts: listed.len(), damaged, ..upload.object.clone() });
        self.uploads.remove(id);
        self.completed.insert(id.to_owned(), object.clone());
        Ok(object)
    }
}

#[derive(Clone, Default)]
pub struct Bucket(Arc<Mutex<Contents>>);

impl Bucket {
    /// Gives the object that it replaced.
    pub fn put(&self, key: &str, data: impl Into<Bytes>) -> Option<Object> {
        let mut contents = self.lock();
        let replaced = contents.objects.remove(key);
        contents.store(key, Object { data: data.into(), ..Object::default() });
        replaced
    }

    pub fn remove(&self, key: &str) -> Option<Object> {
        self.lock().objects.remove(key)
    }

    /// Changes an object within its generation.
    pub fn edit(&self, key: &str, change: impl FnOnce(&mut Object)) {
        change(self.lock().objects.get_mut(key).unwrap());
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Contents> {
        self.0.lock()
    }
}

async fn receive(body: Option<dto::StreamingBlob>, extensions: &hyper::http::Extensions) -> S3Result<Object> {
    let mut body = body.map(Body::from).unwrap_or_default();
    let data = body.store_all_limited(usize::MAX).await.map_err(|_| s3_error!(IncompleteBody))?;
    Ok(Object { data, damaged: extensions.get::<Damaged>().is_some(), ..Object::default() })
}

type Answer<T> = S3Result<S3Response<T>>;

#[async_trait::async_trait]
impl S3 for Bucket {
    async fn put_object(&self, request: S3Request<dto::PutObjectInput>) -> Answer<dto::PutObjectOutput> {
        let dto::PutObjectInput { key, body, metadata, content_type, content_encoding, .. } = request.input;
        let received = receive(body, &request.extensions).await?;
        let object = Object { metadata: metadata.unwrap_or_default(), content_type, content_encoding, ..received };
        let object = self.lock().store_if(&key, object, demanded(&request.extensions).target)?;
        Ok(object.reply(dto::PutObjectOutput { e_tag: object.etag(), ..Default::default() }))
    }

    async fn copy_object(&self, request: S3Request<dto::CopyObjectInput>) -> Answer<dto::CopyObjectOutput> {
        let dto::CopySource::Bucket { key: source, .. } = &request.input.copy_source else {
            return Err(s3_error!(InvalidArgument));
        };
        let original = self.lock().find(source)?;
        require_match(&original, request.input.copy_source_if_match.as_ref())?;
        require_generation(original.generation, demanded(&request.extensions).source)?;
        let copy = self.lock().store_if(&request.input.key, original, demanded(&request.extensions).target)?;
        let last_modified = Some(copy.modified.clone());
        let result = dto::CopyObjectResult { e_tag: copy.etag(), last_modified, ..Default::default() };
        Ok(copy.reply(dto::CopyObjectOutput { copy_object_result: Some(result), ..Default::default() }))
    }

    async fn create_multipart_upload(
        &self,
        request: S3Request<dto::CreateMultipartUploadInput>,
    ) -> Answer<dto::CreateMultipartUploadOutput> {
        let dto::CreateMultipartUploadInput { metadata, content_type, content_encoding, .. } = request.input;
        let object =
            Object { metadata: metadata.unwrap_or_default(), content_type, content_encoding, ..Object::default() };
        let mut contents = self.lock();
        // Ids are opaque too, so these need escaping in a query.
        let id = format!("up+load/{}=", contents.next_number());
        contents.uploads.insert(id.clone(), Upload { object, parts: BTreeMap::new() });
        Ok(S3Response::new(dto::CreateMultipartUploadOutput { upload_id: Some(id), ..Default::default() }))
    }

    async fn upload_part(&self, request: S3Request<dto::UploadPartInput>) -> Answer<dto::UploadPartOutput> {
        let input = request.input;
        if !(1..=10_000).contains(&input.part_number) {
            return Err(s3_error!(InvalidArgument));
        }
        let received = receive(input.body, &request.extensions).await?;
        let part = Object { generation: self.lock().next_number(), ..received };
        let response = part.reply(dto::UploadPartOutput { e_tag: part.etag(), ..Default::default() });
        let mut contents = self.lock();
        let upload = contents.uploads.get_mut(&input.upload_id).ok_or_else(|| s3_error!(NoSuchUpload))?;
        upload.parts.insert(input.part_number, part);
        Ok(response)
    }

    async fn complete_multipart_upload(
        &self,
        request: S3Request<dto::CompleteMultipartUploadInput>,
    ) -> Answer<dto::CompleteMultipartUploadOutput> {
        let input = request.input;
        let listed = input.multipart_upload.and_then(|upload| upload.parts).unwrap_or_default();
        let object = self.lock().complete(&input.key, &input.upload_id, &listed)?;
        Ok(object.reply(dto::CompleteMultipartUploadOutput { e_tag: object.etag(), ..Default::default() }))
    }

    async fn abort_multipart_upload(
        &self,
        request: S3Request<dto::AbortMultipartUploadInput>,
    ) -> Answer<dto::AbortMultipartUploadOutput> {
        self.lock().uploads.remove(&request.input.upload_id).ok_or_else(|| s3_error!(NoSuchUpload))?;
        Ok(S3Response::new(Default::default()))
    }

    async fn head_object(&self, request: S3Request<dto::HeadObjectInput>) -> Answer<dto::HeadObjectOutput> {
        let object = self.lock().find(&request.input.key)?;
        Ok(object.reply_to_read(dto::HeadObjectOutput {
            content_length: Some(object.data.len() as i64),
            content_type: object.content_type.clone(),
            e_tag: object.etag(),
            last_modified: Some(object.modified.clone()),
            metadata: Some(object.metadata.clone()),
            ..Default::default()
        }))
    }

    async fn get_object(&self, request: S3Request<dto::GetObjectInput>) -> Answer<dto::GetObjectOutput> {
        let object = self.lock().find(&request.input.key)?;
        require_match(&object, request.input.if_match.as_ref())?;
        let mut query = form_urlencoded::parse(request.uri.query().unwrap_or("").as_bytes());
        if query.any(|(name, value)| name == "generation" && value != object.generation.to_string()) {
            return Err(s3_error!(NoSuchKey));
        }
        let accepts_gzip = header(&request.headers, "accept-encoding").contains("gzip");
        if object.content_encoding.as_deref() == Some("gzip") && !accepts_gzip {
            // GCS unpacks it, ignores the range, and still gives the stored bytes' checksum.
            let mut plain = Vec::new();
            flate2::read::MultiGzDecoder::new(&object.data[..])
                .read_to_end(&mut plain)
                .map_err(|_| s3_error!(InternalError))?;
            return Ok(object
                .reply_to_read(dto::GetObjectOutput { body: Some(Body::from(plain).into()), ..Default::default() }));
        }
        let size = object.data.len() as u64;
        let range = request.input.range.map(|range| range.check(size)).transpose()?;
        let span = range.clone().unwrap_or(0..size);
        let data = object.data.slice(span.start as usize..span.end as usize);
        let is_whole = data.len() == object.data.len();
        let output = dto::GetObjectOutput {
            content_length: Some(data.len() as i64),
            content_range: range.map(|range| format!("bytes {}-{}/{size}", range.start, range.end - 1)),
            content_encoding: object.content_encoding.clone(),
            body: Some(Body::from(data).into()),
            e_tag: object.etag(),
            last_modified: Some(object.modified.clone()),
            metadata: Some(object.metadata.clone()),
            ..Default::default()
        };
        Ok(if is_whole { object.reply_to_read(output) } else { S3Response::new(output) })
    }

    async fn list_objects_v2(&self, request: S3Request<dto::ListObjectsV2Input>) -> Answer<dto::ListObjectsV2Output> {
        let input = request.input;
        if input.delimiter.is_some() {
            return Err(s3_error!(NotImplemented));
        }
        let resume = input.continuation_token.map(|token| BASE64_STANDARD.decode(token)).transpose();
        let resume = resume.map_err(|_| s3_error!(InvalidArgument))?;
        let after = resume.or(input.start_after.map(String::into_bytes)).unwrap_or_default();
        let prefix = input.prefix.unwrap_or_default();
        let contents = self.lock();
        let mut rest =
            contents.objects.iter().filter(|(key, _)| key.starts_with(&prefix) && key.as_bytes() > &after[..]);
        let length = input.max_keys.map_or(PAGE_LENGTH, |most| PAGE_LENGTH.min(most as usize));
        let page: Vec<_> = rest.by_ref().take(length).collect();
        let token = rest.next().and(page.last()).map(|(key, _)| BASE64_STANDARD.encode(key));
        let entry = |(key, object): (&String, &Object)| dto::Object {
            key: Some(match input.encoding_type {
                Some(_) => utf8_percent_encode(key, NON_ALPHANUMERIC).to_string(),
                None => key.clone(),
            }),
            size: Some(object.data.len() as i64),
            e_tag: object.etag(),
            last_modified: Some(object.modified.clone()),
            ..Default::default()
        };
        Ok(S3Response::new(dto::ListObjectsV2Output {
            is_truncated: Some(token.is_some()),
            next_continuation_token: token,
            contents: Some(page.into_iter().map(entry).collect()),
            encoding_type: input.encoding_type,
            ..Default::default()
        }))
    }

    async fn delete_object(&self, request: S3Request<dto::DeleteObjectInput>) -> Answer<dto::DeleteObjectOutput> {
        let mut contents = self.lock();
        require_generation(contents.find(&request.input.key)?.generation, demanded(&request.extensions).target)?;
        contents.objects.remove(&request.input.key);
        Ok(S3Response::new(Default::default()))
    }
}

fn demanded(extensions: &hyper::http::Extensions) -> Generations {
    extensions.get().copied().unwrap_or_default()
}

fn require_generation(found: u64, wanted: Option<u64>) -> S3Result {
    if wanted.is_none_or(|wanted| wanted == found) { Ok(()) } else { Err(s3_error!(PreconditionFailed)) }
}

fn require_match(object: &Object, condition: Option<&dto::ETagCondition>) -> S3Result {
    match condition.and_then(dto::ETagCondition::as_etag) {
        Some(wanted) if object.etag().as_ref() != Some(wanted) => Err(s3_error!(PreconditionFailed)),
        _ => Ok(()),
    }
}
