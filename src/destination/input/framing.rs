//! Finds where messages end in the bytes of a channel, so that the input can be cut into blocks of whole ones.

use crate::destination::plan::Serialization;

trait Framing {
    /// Takes the next bytes. Returns the place of the final byte of the first message that ends in them, and of the last.
    fn find_ends(&mut self, bytes: &[u8]) -> Option<(usize, usize)>;

    /// The length that the unfinished message has declared, or zero.
    fn declared_len(&self) -> usize;

    /// What makes a whole message of one that the input ends in, if anything does.
    fn terminator(&self) -> Option<u8>;
}

/// Each message ends in a line feed.
struct Lines;

/// Each message follows its length, which is a varint.
#[derive(Default)]
struct LengthPrefixed {
    len: usize,
    /// The bits of `len` that have come, while more are to come.
    len_bits: u32,
    /// The bytes of the message that are still to come.
    missing: usize,
}

/// Follows one channel's bytes.
pub struct Boundaries {
    framing: Box<dyn Framing>,
    max_len: usize,
    /// How many bytes have come since the last whole message.
    pub unfinished: usize,
    /// Whether the unfinished message is known to be longer than `max_len`.
    pub is_too_long: bool,
}

impl Boundaries {
    pub fn new(serialization: Serialization, max_len: usize) -> Self {
        let framing: Box<dyn Framing> = match serialization {
            Serialization::Jsonl => Box::new(Lines),
            Serialization::Protobuf => Box::new(LengthPrefixed::default()),
        };
        Self { framing, max_len, unfinished: 0, is_too_long: false }
    }

    /// Takes the next bytes, which are fewer than `max_len`. Returns whether a message ends in them.
    pub fn scan(&mut self, bytes: &[u8]) -> bool {
        let ends = self.framing.find_ends(bytes).filter(|(first, _)| self.unfinished + first <= self.max_len);
        self.unfinished = ends.map_or(self.unfinished + bytes.len(), |(_, last)| bytes.len() - last - 1);
        self.is_too_long = self.unfinished.max(self.framing.declared_len()) > self.max_len;
        ends.is_some()
    }

    /// At the end of the input, appends what its last message lacks, if that is only a terminator.
    pub fn finish(&mut self, buffer: &mut Vec<u8>) {
        if let Some(terminator) = self.framing.terminator().filter(|_| self.unfinished > 0) {
            buffer.push(terminator);
            self.scan(&[terminator]);
        }
    }
}

impl Framing for Lines {
    fn find_ends(&mut self, bytes: &[u8]) -> Option<(usize, usize)> {
        Some((memchr::memchr(b'\n', bytes)?, memchr::memrchr(b'\n', bytes)?))
    }

    fn declared_len(&self) -> usize {
        0
    }

    fn terminator(&self) -> Option<u8> {
        Some(b'\n')
    }
}

impl Framing for LengthPrefixed {
    fn find_ends(&mut self, bytes: &[u8]) -> Option<(usize, usize)> {
        let (mut at, mut ends) = (0, None);
        while at < bytes.len() {
            if self.missing == 0 {
                self.add_length_byte(bytes[at]);
                at += 1;
                if self.len_bits > 0 {
                    continue;
                }
            }
            if self.missing > bytes.len() - at {
                self.missing -= bytes.len() - at;
                break;
            }
            at += self.missing;
            (self.len, self.missing) = (0, 0);
            ends = Some((ends.map_or(at - 1, |(first, _)| first), at - 1));
        }
        ends
    }

    fn declared_len(&self) -> usize {
        self.len
    }

    fn terminator(&self) -> Option<u8> {
        None
    }
}

impl LengthPrefixed {
    #[inline(always)]
    fn add_length_byte(&mut self, byte: u8) {
        // Five bytes hold any length that protobuf allows, so a sixth makes one that is over every limit.
        self.len |= if self.len_bits < 35 { usize::from(byte & 0x7f) << self.len_bits } else { usize::MAX };
        if byte < 0x80 || self.len == usize::MAX {
            (self.missing, self.len_bits) = (self.len, 0);
        } else {
            self.len_bits += 7;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(serialization: Serialization, len: usize, rng: &mut fastrand::Rng) -> Vec<u8> {
        match (serialization, len) {
            (Serialization::Jsonl, _) => (0..len).map(|_| rng.u8(b' '..)).chain([b'\n']).collect(),
            (Serialization::Protobuf, ..128) => [len as u8].into_iter().chain((0..len).map(|_| rng.u8(..))).collect(),
            (Serialization::Protobuf, _) => {
                [len as u8 | 0x80, (len >> 7) as u8].into_iter().chain((0..len).map(|_| rng.u8(..))).collect()
            }
        }
    }

    #[test]
    fn messages_end_in_the_same_places_however_the_input_is_cut() {
        let mut rng = fastrand::Rng::with_seed(1);
        for serialization in [Serialization::Jsonl, Serialization::Protobuf] {
            let (mut input, mut ends) = (Vec::new(), vec![0]);
            for _ in 0..300 {
                input.extend(message(serialization, rng.usize(..1000) >> rng.u8(..10), &mut rng));
                ends.push(input.len());
            }
            for longest_read in [1, 2, 3, 200, 3000] {
                let (mut boundaries, mut at) = (Boundaries::new(serialization, 4000), 0);
                while at < input.len() {
                    let (start, end) = (at, input.len().min(at + rng.usize(1..=longest_read)));
                    let last_end = ends[ends.partition_point(|place| *place <= end) - 1];
                    assert_eq!(boundaries.scan(&input[start..end]), last_end > start);
                    assert_eq!((boundaries.unfinished, boundaries.is_too_long), (end - last_end, false));
                    at = end;
                }
            }
        }
    }

    #[test]
    fn a_frame_is_too_long_as_soon_as_its_length_has_come() {
        for length in [&[0xe9, 0x07][..], &[0x80; 6], &[0xff; 20]] {
            let mut boundaries = Boundaries::new(Serialization::Protobuf, 1000);
            assert!(boundaries.scan(&[b"\x02\x1a\x00", length].concat()));
            assert_eq!((boundaries.unfinished, boundaries.is_too_long), (length.len(), true));
        }
    }
}
