//! Objects as files under a folder.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::Semaphore;

use super::checksum::sha256_hex;
use super::error::{Result, StoreError};
use super::interface::{Attributes, Entry, ObjectInfo, Page, Part, Precondition, Store, UploadId, Version};
use super::payload::Payload;
use crate::error::Error;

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

    /// Keeps every other thread and process from changing an object, until the result is dropped.
    fn lock(&self) -> io::Result<File> {
        let folder = File::open(&self.root)?;
        folder.lock().map(|()| folder)
    }

    /// Moves a file and its metadata to `key`, in a way that outlasts a power cut. `None` if the precondition fails.
    fn install(
        &self,
        [data, metadata]: &[PathBuf; 2],
        key: &str,
        only_if: &Precondition,
    ) -> io::Result<Option<Version>> {
        let (path, metadata_path) = (self.path(key), self.metadata_path(key));
        [data, metadata].into_iter().try_for_each(|file| File::open(file)?.sync_data())?;
        let (version, lock) = (version_at(data)?, self.lock()?);
        let may_write = match only_if {
            Precondition::None => true,
            Precondition::Absent => version_at(&path)?.is_none(),
            Precondition::Version(wanted) => version_at(&path)?.as_ref() == Some(wanted),
        };
        if !may_write {
            return Ok(None);
        }
        // Metadata goes first: an object without it would count as generation 0.
        fs::rename(metadata, with_parent(&metadata_path)?)?;
        fs::rename(data, with_parent(&path)?)?;
        drop(lock);
        [metadata_path, path].iter().try_for_each(|path| self.sync_folders(path))?;
        Ok(version)
    }

    /// A name lasts only once its folder is synced, and so does the name of each new folder above it.
    fn sync_folders(&self, path: &Path) -> io::Result<()> {
        let mut folders = path.ancestors().skip(1).take_while(|folder| folder.starts_with(&self.root));
        folders.try_for_each(|folder| unless_missing(File::open(folder))?.map_or(Ok(()), |folder| folder.sync_all()))
    }

    /// Returns whether it removed the object, which must be this `version` if one is given.
    fn remove(&self, key: &str, version: Option<&Version>) -> io::Result<bool> {
        let (path, _lock) = (self.path(key), unless_missing(self.lock())?);
        if version.is_some() && version_at(&path)?.as_ref() != version {
            return Ok(false);
        }
        remove_all([path.clone(), self.metadata_path(key)])?;
        // A bucket has no empty folders.
        let _ = path.ancestors().skip(1).take_while(|folder| *folder != self.root).try_for_each(fs::remove_dir);
        Ok(true)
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
            StoreError::Other(match error.kind() {
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge => {
                    Error::system(format!("Cannot write under {folder}: {error}. Free some disk space and run again."))
                }
                _ => {
                    Error::config(format!("Cannot use {folder}: {error}. Choose a folder that you may read and write."))
                }
            })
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

fn version_at(path: &Path) -> io::Result<Option<Version>> {
    Ok(unless_missing(fs::metadata(path))?.map(|file| Version { generation: None, etag: Some(etag_of(&file)) }))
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

    async fn put(
        &self,
        key: &str,
        attributes: &Attributes,
        payload: &Payload,
        only_if: &Precondition,
    ) -> Result<Version> {
        let upload = self.start_upload(key, attributes).await?;
        let (paths, key, only_if) = (self.upload_paths(&upload.id), key.to_owned(), only_if.clone());
        let install = async {
            self.put_part(&upload, 1, 0, payload).await?;
            self.blocking(move |store| store.install(&paths, &key, &only_if))
                .await?
                .ok_or(StoreError::PreconditionFailed)
        };
        let stored = install.await;
        if stored.is_err() {
            self.abort_upload(&upload).await?;
        }
        stored
    }

    async fn start_upload(&self, key: &str, attributes: &Attributes) -> Result<UploadId> {
        let id = uuid::Uuid::new_v4().to_string();
        let upload = UploadId { key: key.into(), write_id: id.clone(), id };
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
        self.blocking(move |store| store.install(&paths, &key, &Precondition::None).map(drop)).await
    }

    async fn copy_if_absent(&self, upload: &UploadId, _attributes: &Attributes, to: &str) -> Result<()> {
        let (originals, to) = ([self.path(&upload.key), self.metadata_path(&upload.key)], to.to_owned());
        let copies = self.upload_paths(&upload.id);
        let copy = self.blocking(move |store| {
            let copied = originals.iter().zip(&copies).try_for_each(|(from, to)| fs::copy(from, to).map(drop));
            let installed = copied.and_then(|()| store.install(&copies, &to, &Precondition::Absent));
            remove_all(copies).and(installed)
        });
        copy.await?.map(drop).ok_or(StoreError::PreconditionFailed)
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
            entries.sort_unstable_by(|a, b| a.key.cmp(&b.key));
            Ok(Page { entries, next: None })
        })
        .await
    }

    async fn head(&self, key: &str) -> Result<Option<ObjectInfo>> {
        let (path, metadata_path) = (self.path(key), self.metadata_path(key));
        self.blocking(move |_| {
            let Some(file) = unless_missing(fs::metadata(path))?.filter(fs::Metadata::is_file) else { return Ok(None) };
            let metadata =
                unless_missing(fs::read(metadata_path))?.map(|text| serde_json::from_slice(&text)).transpose()?;
            Ok(Some(ObjectInfo {
                size: file.len(),
                crc32c: None,
                generation: None,
                is_gzip_encoded: false,
                etag: Some(etag_of(&file)),
                metadata: metadata.unwrap_or_default(),
            }))
        })
        .await
    }

    async fn read(&self, key: &str, version: Option<&Version>, range: Range<u64>) -> Result<Option<Bytes>> {
        let (path, etag) = (self.path(key), version.and_then(|version| version.etag.as_deref()));
        let read = self.blocking(move |_| {
            let Some(file) = unless_missing(File::open(path))? else { return Ok(None) };
            let facts = file.metadata()?;
            if facts.is_dir() {
                return Ok(None);
            }
            let mut bytes = vec![0; range.end.min(facts.len()).saturating_sub(range.start) as usize];
            file.read_exact_at(&mut bytes, range.start)?;
            Ok(Some((etag_of(&facts), bytes)))
        });
        match read.await? {
            None if version.is_some() => Err(StoreError::Changed),
            Some((found, _)) if etag.is_some_and(|etag| etag != found) => Err(StoreError::Changed),
            read => Ok(read.map(|(_, bytes)| bytes.into())),
        }
    }

    async fn read_whole(&self, key: &str, version: Option<&Version>) -> Result<Option<(ObjectInfo, Bytes)>> {
        loop {
            let is_wanted = |object: &ObjectInfo| version.is_none_or(|version| version.etag == object.etag);
            let Some(object) = self.head(key).await?.filter(is_wanted) else { return Ok(None) };
            match self.read(key, Some(&object.version()), 0..object.size).await {
                Err(StoreError::Changed) => {}
                read => return Ok(read?.map(|bytes| (object, bytes))),
            }
        }
    }

    async fn copy_version(&self, from: &Entry, to: &str) -> Result<bool> {
        let (original, etag, to) = (self.path(&from.key), from.etag.clone(), to.to_owned());
        let (metadata, copies) = (self.metadata_path(&from.key), self.upload_paths(&uuid::Uuid::new_v4().to_string()));
        self.blocking(move |store| {
            let Some(mut original) = unless_missing(File::open(original))? else { return Ok(false) };
            if Some(etag_of(&original.metadata()?)) != etag {
                return Ok(false);
            }
            let mut copy = || {
                io::copy(&mut original, &mut File::create(with_parent(&copies[0])?)?)?;
                fs::write(&copies[1], unless_missing(fs::read(&metadata))?.unwrap_or(b"{}".into()))?;
                store.install(&copies, &to, &Precondition::None)
            };
            let copied = copy();
            remove_all(copies).and(copied).map(|_| true)
        })
        .await
    }

    async fn delete_version(&self, key: &str, version: &Version) -> Result<bool> {
        let (key, version) = (key.to_owned(), version.clone());
        self.blocking(move |store| store.remove(&key, Some(&version))).await
    }

    async fn delete(&self, key: &str) -> Result<()> {
        let key = key.to_owned();
        self.blocking(move |store| store.remove(&key, None).map(drop)).await
    }
}
