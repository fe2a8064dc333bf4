//! Objects as files under a folder.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::Semaphore;

use super::download::replaced;
use super::{Attributes, Entry, ObjectInfo, Page, Part, Payload, Store, UploadId, sha256_hex};
use crate::error::{Error, Result};

/// Holds unfinished uploads and the objects' metadata.
const BOOKKEEPING: &str = ".gcs-connector";

#[derive(Clone)]
pub struct LocalStore {
    root: PathBuf,
}

impl LocalStore {
    pub fn new(root: PathBuf) -> Self {
        Self { root }
    }

    fn path(&self, key: &str) -> PathBuf {
        self.root.join(key.trim_start_matches('/'))
    }

    fn metadata_path(&self, key: &str) -> PathBuf {
        self.root.join(BOOKKEEPING).join("metadata").join(sha256_hex(key.trim_start_matches('/').as_bytes()))
    }

    /// The unfinished content, and the metadata that it will get.
    fn upload_paths(&self, id: &str) -> [PathBuf; 2] {
        ["data", "json"].map(|extension| self.root.join(BOOKKEEPING).join("uploads").join(id).with_extension(extension))
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(Self) -> io::Result<T> + Send + 'static,
    ) -> Result<T> {
        // Each call at work takes a thread, and hundreds of those take more memory than their files.
        static TURNS: Semaphore = Semaphore::const_new(16);
        let (store, _turn) = (self.clone(), TURNS.acquire().await);
        tokio::task::spawn_blocking(move || work(store)).await?.map_err(|error| {
            let folder = self.root.display();
            match error.kind() {
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
                    Error::system(format!("Cannot write under {folder}: {error}. Free some disk space and run again."))
                }
                _ => Error::config(format!(
                    "Cannot use {folder}: {error}. Give --local-dir a folder that you may read and write."
                )),
            }
        })
    }
}

fn with_parent(path: &Path) -> io::Result<&Path> {
    path.parent().map_or(Ok(()), fs::create_dir_all).map(|()| path)
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        other => other.map(Some),
    }
}

fn remove_all(paths: [PathBuf; 2]) -> io::Result<()> {
    paths.iter().try_for_each(|path| unless_missing(fs::remove_file(path)).map(drop))
}

fn etag_of(file: &fs::Metadata) -> String {
    format!("{}-{}-{}.{}", file.ino(), file.len(), file.mtime(), file.mtime_nsec())
}

fn entry_of(key: String, file: &fs::Metadata) -> Entry {
    let modified = file.modified().ok().map(Into::into);
    Entry { key, size: file.len(), modified, generation: None, etag: Some(etag_of(file)) }
}

fn write_at(path: &Path, mut offset: u64, pieces: &[Bytes]) -> io::Result<()> {
    let file = File::options().write(true).open(path)?;
    for piece in pieces {
        file.write_all_at(piece, offset)?;
        offset += piece.len() as u64;
    }
    Ok(())
}

#[async_trait]
impl Store for LocalStore {
    fn locate(&self, key: &str) -> String {
        self.path(key).display().to_string()
    }

    async fn put(&self, key: &str, attributes: &Attributes, payload: &Payload) -> Result<()> {
        let upload = self.start_upload(key, attributes).await?;
        let stored =
            async { self.complete_upload(&upload, &[self.put_part(&upload, 1, 0, payload).await?]).await }.await;
        if stored.is_err() {
            self.abort_upload(&upload).await?;
        }
        stored
    }

    async fn start_upload(&self, key: &str, attributes: &Attributes) -> Result<UploadId> {
        let upload = UploadId { key: key.into(), id: uuid::Uuid::new_v4().to_string() };
        let (paths, metadata) = (self.upload_paths(&upload.id), attributes.metadata.clone());
        self.blocking(move |_| {
            let create = || {
                File::create(with_parent(&paths[0])?)?;
                fs::write(&paths[1], serde_json::to_vec(&metadata)?)
            };
            create().or_else(|error| remove_all(paths.clone()).and(Err(error)))
        })
        .await?;
        Ok(upload)
    }

    async fn put_part(&self, upload: &UploadId, number: u32, offset: u64, payload: &Payload) -> Result<Part> {
        let ([data, _], pieces) = (self.upload_paths(&upload.id), payload.pieces().await?);
        self.blocking(move |_| write_at(&data, offset, &pieces)).await?;
        Ok(Part { number, etag: String::new(), checksum: payload.checksum })
    }

    async fn complete_upload(&self, upload: &UploadId, _parts: &[Part]) -> Result<()> {
        let (paths, key) = (self.upload_paths(&upload.id), upload.key.clone());
        self.blocking(move |store| {
            // Metadata goes first: an object without it would count as generation 0.
            paths.iter().zip([store.path(&key), store.metadata_path(&key)]).rev().try_for_each(|(from, to)| {
                File::open(from)?.sync_data()?;
                fs::rename(from, with_parent(&to)?)
            })
        })
        .await
    }

    async fn abort_upload(&self, upload: &UploadId) -> Result<()> {
        let paths = self.upload_paths(&upload.id);
        self.blocking(move |_| remove_all(paths)).await
    }

    async fn list(&self, prefix: &str, _page: Option<&str>) -> Result<Page> {
        let prefix = prefix.to_owned();
        self.blocking(move |store| {
            let mut entries = Vec::new();
            let mut folders = vec![prefix[..prefix.rfind('/').map_or(0, |slash| slash + 1)].to_owned()];
            while let Some(folder) = folders.pop() {
                for entry in unless_missing(fs::read_dir(store.path(&folder)))?.into_iter().flatten() {
                    let entry = entry?;
                    let key = format!("{folder}{}", entry.file_name().to_string_lossy());
                    if key.starts_with(&prefix) && entry.file_name() != BOOKKEEPING {
                        if entry.file_type()?.is_dir() {
                            folders.push(key + "/");
                        } else if let Some(file) = unless_missing(fs::metadata(entry.path()))? {
                            entries.push(entry_of(key, &file));
                        }
                    }
                }
            }
            Ok(Page { entries, next: None })
        })
        .await
    }

    async fn head(&self, key: &str) -> Result<Option<ObjectInfo>> {
        let (path, metadata_path) = (self.path(key), self.metadata_path(key));
        self.blocking(move |_| {
            let Some(file) = unless_missing(fs::metadata(path))? else { return Ok(None) };
            let metadata =
                unless_missing(fs::read(metadata_path))?.map(|text| serde_json::from_slice(&text)).transpose()?;
            Ok(Some(ObjectInfo {
                size: file.len(),
                crc32c: None,
                is_gzip_encoded: false,
                etag: Some(etag_of(&file)),
                metadata: metadata.unwrap_or_default(),
            }))
        })
        .await
    }

    async fn read(&self, key: &str, etag: Option<&str>, range: Range<u64>) -> Result<Option<Bytes>> {
        let path = self.path(key);
        let read = self.blocking(move |_| {
            let Some(file) = unless_missing(File::open(path))? else { return Ok(None) };
            let facts = file.metadata()?;
            let mut bytes = vec![0; range.end.min(facts.len()).saturating_sub(range.start) as usize];
            file.read_exact_at(&mut bytes, range.start)?;
            Ok(Some((etag_of(&facts), bytes)))
        });
        match read.await? {
            Some((found, _)) if etag.is_some_and(|etag| etag != found) => Err(replaced()),
            read => Ok(read.map(|(_, bytes)| bytes.into())),
        }
    }

    async fn read_whole(&self, key: &str, etag: Option<&str>) -> Result<Option<(ObjectInfo, Bytes)>> {
        let Some(object) = self.head(key).await? else { return Ok(None) };
        Ok(self.read(key, etag, 0..object.size).await?.map(|bytes| (object, bytes)))
    }

    async fn copy_version(&self, from: &Entry, to: &str) -> Result<bool> {
        let (original, copy, etag) = (self.path(&from.key), self.path(to), from.etag.clone());
        self.blocking(move |_| {
            let Some(mut original) = unless_missing(File::open(original))? else { return Ok(false) };
            if Some(etag_of(&original.metadata()?)) != etag {
                return Ok(false);
            }
            let mut copy = File::create(with_parent(&copy)?)?;
            io::copy(&mut original, &mut copy).and_then(|_| copy.sync_data()).map(|()| true)
        })
        .await
    }

    async fn delete_version(&self, entry: &Entry) -> Result<bool> {
        let is_same = self.head(&entry.key).await?.is_some_and(|now| now.etag == entry.etag);
        if is_same { self.delete(&entry.key).await.map(|()| true) } else { Ok(false) }
    }

    async fn delete(&self, key: &str) -> Result<()> {
        let paths = [self.path(key), self.metadata_path(key)];
        self.blocking(move |store| {
            remove_all(paths.clone())?;
            // A bucket has no empty folders.
            let _ =
                paths[0].ancestors().skip(1).take_while(|folder| *folder != store.root).try_for_each(fs::remove_dir);
            Ok(())
        })
        .await
    }
}
