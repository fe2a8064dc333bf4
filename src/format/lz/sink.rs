//! What a matcher hands to an encoder.

/// Takes the input as literals and matches, in turn.
pub trait Sink {
    /// The first `len` bytes of `onwards`, which may be none.
    fn literals(&mut self, onwards: &[u8], len: usize);

    /// At least four bytes, which repeat those at this distance.
    fn repeat(&mut self, distance: u32, len: u32);
}
