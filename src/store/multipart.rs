//! A multipart upload that cleans up after itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;

use super::error::Result;
use super::interface::{Attributes, Part, Store, UploadId};
use crate::runtime::stopped;

const CLEANUP_TIMEOUT: Duration = Duration::from_secs(10);

/// Resolves once the upload has been started.
pub type Started = Shared<BoxFuture<'static, Result<Arc<MultipartUpload>>>>;

/// The requests that must outlive the upload that they were made for.
#[derive(Default)]
pub struct Cleanup {
    pub tasks: TaskTracker,
    /// The uploads that still have parts or a temporary object in the bucket.
    remaining: AtomicUsize,
}

/// When its last holder lets go, it is aborted unless it was completed, and its object is deleted if that is temporary.
pub struct MultipartUpload {
    pub id: UploadId,
    store: Arc<dyn Store>,
    cleanup: Arc<Cleanup>,
    is_temporary: bool,
    completion: Mutex<Completion>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Completion {
    NotRequested,
    /// The object may or may not exist.
    Requested,
    Done,
}

impl Cleanup {
    /// Waits for the requests, and returns the number of uploads that could not be cleaned up.
    pub async fn finish(&self) -> usize {
        self.tasks.close();
        let _ = tokio::time::timeout(CLEANUP_TIMEOUT, self.tasks.wait()).await;
        self.remaining.load(Relaxed)
    }
}

impl MultipartUpload {
    /// The request is never cancelled, since its reply holds the only handle by which the upload can be aborted.
    pub fn start(
        store: Arc<dyn Store>,
        cleanup: Arc<Cleanup>,
        key: String,
        attributes: Arc<Attributes>,
        is_temporary: bool,
    ) -> Started {
        let (sender, receiver) = tokio::sync::oneshot::channel();
        cleanup.tasks.clone().spawn(async move {
            let started = store.start_upload(&key, &attributes).await;
            let _ = sender.send(started.map(|id| {
                cleanup.remaining.fetch_add(1, Relaxed);
                Arc::new(Self { id, store, cleanup, is_temporary, completion: Mutex::new(Completion::NotRequested) })
            }));
        });
        receiver.map(|started| started.map_err(stopped)?).boxed().shared()
    }

    /// Does nothing the second time.
    pub async fn complete(&self, parts: &[Part]) -> Result<()> {
        if *self.completion.lock() != Completion::Done {
            *self.completion.lock() = Completion::Requested;
            self.store.complete_upload(&self.id, parts).await?;
            *self.completion.lock() = Completion::Done;
        }
        Ok(())
    }
}

impl Drop for MultipartUpload {
    fn drop(&mut self) {
        let (store, cleanup, id) = (self.store.clone(), self.cleanup.clone(), self.id.clone());
        let completion = *self.completion.get_mut();
        let may_leave_object = self.is_temporary && completion != Completion::NotRequested;
        self.cleanup.tasks.spawn(async move {
            let parts_are_gone = completion == Completion::Done || store.abort_upload(&id).await.is_ok();
            let object_is_gone = !may_leave_object || store.delete(&id.key).await.is_ok();
            if parts_are_gone && object_is_gone {
                cleanup.remaining.fetch_sub(1, Relaxed);
            }
        });
    }
}
