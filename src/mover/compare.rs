//! Whether an object holds a file's content: by checksum where that can tell, and otherwise byte by byte.

use std::io::{self, BufReader, Write};
use std::sync::Arc;

use flate2::bufread::MultiGzDecoder;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use super::compress::Compressor;
use crate::error::{Error, Result};
use crate::memory::{KIB, MIB};
use crate::store::{Checksum, Checksummer, FileRange, ObjectInfo, Payload, ReadAhead, Store, download};

const READ_AHEAD: ReadAhead = ReadAhead { piece: 2 * MIB, ahead: 2 };
/// Each download holds several pieces in memory.
static DOWNLOADS: Semaphore = Semaphore::const_new(16);

pub async fn holds(
    store: &Arc<dyn Store>,
    key: &str,
    object: &ObjectInfo,
    content: FileRange,
    gzip: bool,
) -> Result<bool> {
    let stored = object.crc32c.map(|crc32c| Checksum { size: object.size, crc32c });
    match (gzip, stored) {
        (false, _) if object.size != content.size() => return Ok(false),
        (false, Some(stored)) => return Ok(Payload::of_file(content, false).await?.checksum == stored),
        // Compressing again costs nothing on the bill, unlike a download. Another program's gzip will differ.
        (true, Some(stored)) if compressed_checksum(content.clone()).await? == stored => return Ok(true),
        _ => {}
    }
    let _permit = DOWNLOADS.acquire().await;
    let object = download(store, key, object.version(), 0..object.size, READ_AHEAD);
    // `io::copy` hands a `BufReader`'s whole buffer to the sink, which reads the file once for each write.
    let (mut object, mut sink) = (BufReader::with_capacity(256 * KIB, object), ComparingSink(content));
    let compared = spawn_blocking(move || {
        if gzip { io::copy(&mut MultiGzDecoder::new(object), &mut sink) } else { io::copy(&mut object, &mut sink) }
            .map(|_| sink.0.size() == 0)
    });
    // An error that is not ours comes from bytes that differ or are no gzip.
    compared.await?.or_else(|error| error.downcast::<Error>().map_or(Ok(false), Err))
}

async fn compressed_checksum(content: FileRange) -> Result<Checksum> {
    let (mut compressor, mut checksummer) = (Compressor::new(content), Checksummer::default());
    while let Some(piece) = compressor.next().await? {
        checksummer.update(&piece);
    }
    Ok(checksummer.finish())
}

/// A sink that accepts the bytes of this range, and fails on any others.
struct ComparingSink(FileRange);

impl Write for ComparingSink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.0.split_to(bytes.len() as u64).read().map_err(io::Error::other)? == bytes {
            true => Ok(bytes.len()),
            false => Err(io::ErrorKind::InvalidData.into()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
