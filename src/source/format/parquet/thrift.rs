//! Thrift's compact protocol, for the footer and the headers of pages.

use std::io::{self, BufRead, Read};

use crate::source::format::wire::{self, malformed};

const MAX_DEPTH: u8 = 32;

const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
const I64: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const SET: u8 = 10;
const MAP: u8 = 11;
const STRUCT: u8 = 12;
const UUID: u8 = 13;

/// The next value of the input. It must be read or skipped.
pub struct Item<'a, R> {
    input: &'a mut R,
    kind: u8,
    depth: u8,
}

impl<'a, R: BufRead> Item<'a, R> {
    pub fn root(input: &'a mut R) -> Self {
        Self { input, kind: STRUCT, depth: 0 }
    }

    /// `visit` gets each field of a struct, with its id.
    pub fn fields(mut self, mut visit: impl FnMut(i64, Item<R>) -> io::Result<()>) -> io::Result<()> {
        self.expect(self.kind == STRUCT)?;
        let mut id = 0i64;
        loop {
            let header = wire::byte(self.input)?;
            id = match header >> 4 {
                _ if header == 0 => return Ok(()),
                0 => wire::signed(self.input)?,
                step => id.saturating_add(step.into()),
            };
            visit(id, self.inner(header & 15))?;
        }
    }

    pub fn items(mut self, mut visit: impl FnMut(Item<R>) -> io::Result<()>) -> io::Result<()> {
        self.expect(matches!(self.kind, LIST | SET))?;
        let header = wire::byte(self.input)?;
        let count = if header >> 4 == 15 { wire::unsigned(self.input)? } else { u64::from(header >> 4) };
        (0..count).try_for_each(|_| visit(self.element(header & 15)))
    }

    /// An integer that must not be negative.
    pub fn size(self) -> io::Result<usize> {
        usize::try_from(self.integer()?).map_err(|_| malformed())
    }

    pub fn integer(self) -> io::Result<i64> {
        self.expect((I16..=I64).contains(&self.kind))?;
        wire::signed(self.input)
    }

    pub fn is_true(&self) -> bool {
        self.kind == TRUE
    }

    pub fn bytes(self) -> io::Result<Vec<u8>> {
        self.expect(self.kind == BINARY)?;
        let (len, mut bytes) = (wire::unsigned(self.input)?, Vec::new());
        self.input.take(len).read_to_end(&mut bytes).map(|_| bytes)
    }

    pub fn skip(mut self) -> io::Result<()> {
        let mut len = match self.kind {
            TRUE | FALSE => 0,
            BYTE => 1,
            I16..=I64 => return self.integer().map(drop),
            DOUBLE => 8,
            UUID => 16,
            BINARY => wire::unsigned(self.input)? as usize,
            LIST | SET => return self.items(|item| item.skip()),
            STRUCT => return self.fields(|_, item| item.skip()),
            MAP if self.depth < MAX_DEPTH => {
                let count = wire::unsigned(self.input)?;
                let kinds = if count == 0 { 0 } else { wire::byte(self.input)? };
                let mut halves = (0..count).flat_map(|_| [kinds >> 4, kinds & 15]);
                return halves.try_for_each(|kind| self.element(kind).skip());
            }
            _ => return Err(malformed()),
        };
        while len > 0 {
            let step = self.input.fill_buf()?.len().min(len);
            self.expect(step > 0)?;
            self.input.consume(step);
            len -= step;
        }
        Ok(())
    }

    fn inner(&mut self, kind: u8) -> Item<'_, R> {
        Item { input: self.input, kind, depth: self.depth + 1 }
    }

    /// Outside a struct, a boolean takes a byte.
    fn element(&mut self, kind: u8) -> Item<'_, R> {
        self.inner(if matches!(kind, TRUE | FALSE) { BYTE } else { kind })
    }

    fn expect(&self, holds: bool) -> io::Result<()> {
        if holds && self.depth < MAX_DEPTH { Ok(()) } else { Err(malformed()) }
    }
}
