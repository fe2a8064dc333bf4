//! What stored bytes are checked against.

use crc_fast::{CrcAlgorithm, Digest};

use super::Part;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fingerprint {
    pub size: u64,
    pub crc32c: u32,
}

/// Takes the fingerprint of bytes that come in pieces.
pub struct Fingerprinter(Digest);

impl Fingerprint {
    /// That of the parts laid end to end.
    pub fn of_parts(parts: &[Part]) -> Self {
        let join = |front: Self, back: Self| Self {
            size: front.size + back.size,
            crc32c: crc_fast::checksum_combine(
                CrcAlgorithm::Crc32Iscsi,
                front.crc32c.into(),
                back.crc32c.into(),
                back.size,
            ) as u32,
        };
        parts.iter().map(|part| part.fingerprint).reduce(join).unwrap_or_default()
    }
}

impl Default for Fingerprinter {
    fn default() -> Self {
        Self(Digest::new(CrcAlgorithm::Crc32Iscsi))
    }
}

impl Fingerprinter {
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn finish(&self) -> Fingerprint {
        Fingerprint { size: self.0.get_amount(), crc32c: self.0.finalize() as u32 }
    }
}
