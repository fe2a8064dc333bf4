//! One gzip member from pieces that are compressed independently, as pigz makes it. Some readers stop after one member.

use std::cell::RefCell;

use bytes::Bytes;
use flate2::{Compress, Compression, Crc, FlushCompress};

use crate::error::{Error, Result};

pub const CONTENT_TYPE: &str = "application/gzip";
pub const HEADER: &[u8] = &[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
/// The lowest level with Huffman codes fitted to the data: level 1 makes files over a quarter larger.
pub const LEVEL: u32 = 2;

/// Deflate blocks that end on a byte boundary and are not final. `crc` takes in the input.
pub fn compress_piece(input: &[u8], crc: &mut Crc) -> Result<Bytes> {
    thread_local! {
        static DEFLATER: RefCell<(Compress, Vec<u8>)> = RefCell::new((Compress::new(Compression::new(LEVEL), false), Vec::new()));
    }
    crc.update(input);
    DEFLATER.with_borrow_mut(|(deflater, buffer)| {
        deflater.reset();
        // Stored blocks are the worst case. The buffer is kept, since zeroing it would cost as much as a copy.
        super::codec::grow(buffer, input.len() + input.len() / 8 + 1024);
        match deflater.compress(input, buffer, FlushCompress::Sync) {
            Ok(_) if deflater.total_in() == input.len() as u64 && deflater.total_out() < buffer.len() as u64 => {
                Ok(Bytes::copy_from_slice(&buffer[..deflater.total_out() as usize]))
            }
            _ => Err(Error::system("Gzip failed. This is a bug in gcs-connector; please report it.")),
        }
    })
}

/// An empty final block, then the checksum and length of all input.
pub fn trailer(crc: &Crc) -> Bytes {
    [&[3, 0][..], &crc.sum().to_le_bytes(), &crc.amount().to_le_bytes()].concat().into()
}
