//! What stored bytes are checked against.

use crc_fast::{CrcAlgorithm, Digest};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checksum {
    pub size: u64,
    pub crc32c: u32,
}

/// Takes the checksum of bytes that come in pieces.
pub struct Checksummer(Digest);

impl Checksum {
    /// The checksum of these parts, laid end to end.
    pub fn concat(parts: impl Iterator<Item = Self>) -> Self {
        let join = |front: Self, back: Self| Self {
            size: front.size + back.size,
            crc32c: crc_fast::checksum_combine(
                CrcAlgorithm::Crc32Iscsi,
                front.crc32c.into(),
                back.crc32c.into(),
                back.size,
            ) as u32,
        };
        parts.reduce(join).unwrap_or_default()
    }
}

impl Default for Checksummer {
    fn default() -> Self {
        Self(Digest::new(CrcAlgorithm::Crc32Iscsi))
    }
}

impl Checksummer {
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn finish(&self) -> Checksum {
        Checksum { size: self.0.get_amount(), crc32c: self.0.finalize() as u32 }
    }
}

pub fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes))
}
