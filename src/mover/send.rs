//! Stores one file: in parallel parts where it is big and the account may, and otherwise in one request.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use tokio::task::spawn_blocking;

use super::compress::Compressor;
use super::log::Log;
use crate::error::{Error, Result};
use crate::format::gzip;
use crate::memory::{KIB, SpillPool};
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
    connections: usize,
    parts_are_refused: AtomicBool,
    log: Arc<Log>,
}

impl Sender {
    pub fn new(store: Arc<dyn Store>, connections: usize, log: Arc<Log>) -> Self {
        // The number of files under way already bounds memory, so nothing has to spill.
        let uploader = Uploader::new(store, SpillPool::new(usize::MAX), (connections + SPARE_PARTS) * LEAST_PART_SIZE);
        Self { uploader, connections, parts_are_refused: AtomicBool::new(false), log }
    }

    pub async fn send_plain(&self, key: &str, content: FileRange, guard: Guard) -> Result<()> {
        let attributes = attributes("application/octet-stream");
        if content.size() > BIG_FILE
            && let Some(mut upload) = self.open_upload(key, &attributes).await?
        {
            upload.write_file(content, self.connections).await?;
            return Ok(upload.guarded_by(guard).finish().await?);
        }
        let payload = match content.size() {
            ..=SMALL_FILE => Payload::new(vec![spawn_blocking(move || content.read()).await??.into()]),
            _ => Payload::of_file(content, true).await?,
        };
        self.uploader.store.put(key, &attributes, &payload.guarded_by(Some(guard)), &Precondition::None).await?;
        Ok(())
    }

    pub async fn send_gzip(&self, key: &str, content: FileRange, guard: Guard) -> Result<()> {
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
            return Ok(upload.guarded_by(guard).finish().await?);
        } else {
            Payload::of_file(to_temporary_file(front, compressor).await?, true).await?
        };
        self.uploader.store.put(key, &attributes, &payload.guarded_by(Some(guard)), &Precondition::None).await?;
        Ok(())
    }

    /// `None` if the account may not. The run has checked the bucket and the credential, so a refusal means just that.
    async fn open_upload(&self, key: &str, attributes: &Arc<Attributes>) -> Result<Option<Upload>> {
        if self.parts_are_refused.load(Relaxed) {
            return Ok(None);
        }
        match self.uploader.begin(key.into(), attributes.clone()).open().await {
            Err(error @ StoreError::Denied(_)) => {
                if !self.parts_are_refused.swap(true, Relaxed) {
                    self.log.info(&format!("Big files go in one request each, which is slower. {error}"));
                }
                Ok(None)
            }
            opened => Ok(Some(opened?)),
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
