//! Sends one file, and never replaces an object. A big file goes in parallel parts if the account may do that, and any
//! other in one request.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use tokio::sync::{OnceCell, Semaphore};
use tokio::task::spawn_blocking;

use super::compress::Compressor;
use super::config::Config;
use super::log::Log;
use crate::error::{Error, Result};
use crate::format::gzip;
use crate::memory::{KIB, SpillPool};
use crate::store::gcs::GcsStore;
use crate::store::{
    Attributes, FileRange, Guard, LEAST_PART_SIZE, Metadata, Payload, Precondition, Store, StoreError, Upload, Uploader,
};

/// Up to here a file is read once, into memory.
const SMALL_FILE: u64 = 512 * KIB as u64;
/// Below this, the two more requests of a multipart upload cost more than its parts gain.
const BIG_FILE: u64 = 3 * LEAST_PART_SIZE as u64;
/// Parts that are made ready beyond those in flight, so that no connection waits.
const SPARE_PARTS: usize = 2;

pub struct Sender {
    pub uploader: Arc<Uploader>,
    gcs: Arc<GcsStore>,
    config: Arc<Config>,
    log: Arc<Log>,
    route: OnceCell<Route>,
    parts_are_refused: AtomicBool,
    /// A big file that is being compressed holds a whole part in memory, so there are no more of them than requests.
    big_gzip_files: Semaphore,
}

/// How a big file is kept from replacing an object. GCS ignores preconditions on multipart uploads.
#[derive(Clone, Copy)]
enum Route {
    /// The parts are put together in a temporary object, which is copied if the key is free, and then deleted.
    ThroughCopy,
    /// The account may not delete, so GCS refuses it a replacement too.
    /// <https://cloud.google.com/storage/docs/access-control/iam-xml>
    Direct,
    /// The account may not delete, and the server is not GCS, so it may allow a replacement all the same.
    SingleRequest,
}

impl Sender {
    pub fn new(gcs: Arc<GcsStore>, config: Arc<Config>, log: Arc<Log>) -> Self {
        let in_flight = (config.max_threads + SPARE_PARTS) * LEAST_PART_SIZE;
        // The number of files under way already bounds memory, so nothing has to spill.
        let uploader = Uploader::new(gcs.clone(), SpillPool::new(usize::MAX), in_flight);
        let big_gzip_files = Semaphore::new(config.max_threads);
        Self {
            uploader,
            gcs,
            config,
            log,
            route: OnceCell::new(),
            parts_are_refused: AtomicBool::new(false),
            big_gzip_files,
        }
    }

    pub async fn send_plain(&self, key: &str, content: FileRange, guard: Guard) -> Result<(), StoreError> {
        let attributes = attributes("application/octet-stream");
        if content.size() > BIG_FILE
            && let Some(mut upload) = self.open_upload(key, &attributes).await?
        {
            upload.write_file(content, self.config.max_threads).await?;
            return upload.guarded_by(guard).finish().await;
        }
        let payload = match content.size() {
            ..=SMALL_FILE => Payload::new(vec![spawn_blocking(move || content.read()).await??.into()]),
            _ => Payload::of_file(content, true).await?,
        };
        self.gcs.put(key, &attributes, &payload.guarded_by(Some(guard)), &Precondition::Absent).await.map(drop)
    }

    pub async fn send_gzip(&self, key: &str, content: FileRange, guard: Guard) -> Result<(), StoreError> {
        let _permit = self.big_gzip_files.acquire_many((content.size() > LEAST_PART_SIZE as u64).into()).await;
        let (attributes, mut compressor) = (attributes(gzip::CONTENT_TYPE), Compressor::new(content));
        let (mut front, mut size) = (Vec::new(), 0);
        while size <= LEAST_PART_SIZE
            && let Some(piece) = compressor.next().await?
        {
            size += piece.len();
            front.push(piece);
        }
        let payload = if size <= LEAST_PART_SIZE {
            drop(compressor);
            Payload::new(front)
        } else if let Some(mut upload) = self.open_upload(key, &attributes).await? {
            for piece in front {
                upload.write(piece).await?;
            }
            while let Some(piece) = compressor.next().await? {
                upload.write(piece).await?;
            }
            drop(compressor);
            return upload.guarded_by(guard).finish().await;
        } else {
            Payload::of_file(to_temporary_file(front, compressor).await?, true).await?
        };
        self.gcs.put(key, &attributes, &payload.guarded_by(Some(guard)), &Precondition::Absent).await.map(drop)
    }

    /// Starts a multipart upload. Returns `None` if the file must go in one request.
    async fn open_upload(&self, key: &str, attributes: &Arc<Attributes>) -> Result<Option<Upload>, StoreError> {
        if self.parts_are_refused.load(Relaxed) {
            return Ok(None);
        }
        let upload = self.uploader.begin(key.into(), attributes.clone());
        let opened = match self.route.get_or_try_init(|| self.find_route(key)).await? {
            Route::ThroughCopy => upload.if_absent(&self.config.prefix).open().await,
            Route::Direct => upload.open().await,
            Route::SingleRequest => Err(StoreError::Denied("On this server, parts need the right to delete.".into())),
        };
        match opened {
            Err(StoreError::Denied(why)) => {
                if !self.parts_are_refused.swap(true, Relaxed) {
                    self.log.info(&format!("Big files go in one request each, which is slower. {why}"));
                }
                Ok(None)
            }
            opened => opened.map(Some),
        }
    }

    /// Learns whether the account may delete, by deleting an object that cannot exist.
    async fn find_route(&self, key: &str) -> Result<Route, StoreError> {
        match self.gcs.delete(&format!("{}.{}", self.config.prefix, uuid::Uuid::new_v4())).await {
            Ok(()) => {
                if let Err(error) = self.uploader.sweep(&self.config.prefix).await {
                    self.log.info(&format!("Could not look for temporary objects of killed runs. {error}"));
                }
                Ok(Route::ThroughCopy)
            }
            Err(StoreError::Denied(_)) if self.gcs.speaks_google_dialect(key).await? => Ok(Route::Direct),
            Err(StoreError::Denied(_)) => Ok(Route::SingleRequest),
            Err(error) => Err(error),
        }
    }
}

fn attributes(content_type: &'static str) -> Arc<Attributes> {
    Arc::new(Attributes { content_type, metadata: Metadata::new() })
}

/// A single request must state its length and MD5 before its body. The file has no name, and ends with the process.
async fn to_temporary_file(mut pieces: Vec<Bytes>, mut compressor: Compressor) -> Result<FileRange> {
    let unwritable = |error| {
        Error::system(format!(
            "Cannot write a temporary file: {error}. Set TMPDIR to a disk with room for the compressed files, \
             or grant storage.multipartUploads.create, which needs none."
        ))
    };
    let (file, mut size) = (Arc::new(tempfile::tempfile().map_err(unwritable)?), 0);
    while !pieces.is_empty() {
        size += pieces.iter().map(|piece| piece.len() as u64).sum::<u64>();
        let file = file.clone();
        spawn_blocking(move || pieces.iter().try_for_each(|piece| (&*file).write_all(piece)))
            .await?
            .map_err(unwritable)?;
        pieces = compressor.next().await?.into_iter().collect();
    }
    Ok(FileRange { file, range: 0..size })
}
