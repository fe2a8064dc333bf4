//! Reads an object as a row of ranged requests, so that memory is bounded and a broken one costs only its own range.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream, StreamExt};
use tokio_util::task::AbortOnDropHandle;

use super::error::StoreError;
use super::interface::Store;
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug)]
pub struct ReadAhead {
    /// The bytes that one request asks for.
    pub piece: usize,
    /// The requests that run ahead of the reader.
    pub ahead: usize,
}

/// The bytes of `range`, in order, all from the version that has this `etag`. The object must reach to the range's end.
pub fn download(
    store: &Arc<dyn Store>,
    key: &str,
    etag: Option<&str>,
    range: Range<u64>,
    ReadAhead { piece, ahead }: ReadAhead,
) -> BoxStream<'static, Result<Bytes>> {
    let (object, end) = (Arc::new((store.clone(), key.to_owned(), etag.map(String::from))), range.end);
    let fetch = move |start: u64| {
        let (object, end) = (object.clone(), end.min(start + piece as u64));
        // A task, so that a slow reader does not stall a request.
        AbortOnDropHandle::new(tokio::spawn(async move {
            let (store, key, etag) = &*object;
            read_exactly(&**store, key, etag.as_deref(), start..end).await
        }))
    };
    stream::iter(range.step_by(piece).map(fetch)).buffered(ahead).map(|bytes| bytes?).boxed()
}

/// The object must reach to the range's end.
pub async fn read_exactly(store: &dyn Store, key: &str, etag: Option<&str>, range: Range<u64>) -> Result<Bytes> {
    let len = range.end - range.start;
    store.read(key, etag, range).await?.filter(|bytes| bytes.len() as u64 == len).ok_or_else(replaced)
}

pub fn replaced() -> Error {
    StoreError::Changed.into()
}
