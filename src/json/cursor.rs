//! The cursor, which checks JSON as it moves over it.

use std::borrow::Cow;

use wide::u8x32;

use super::key::KeyPattern;
use super::number::Number;
use super::short::{ShortKeys, past_short_value};
use super::text::{Text, string_stops};
use crate::bytes::window;

/// The deepest nesting of objects and arrays that a value may have.
pub const MAX_DEPTH: u32 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JsonError {
    Syntax,
    TooDeep,
}

type Result<T> = std::result::Result<T, JsonError>;

/// The text of one valid JSON value.
#[derive(Clone, Copy, Debug)]
pub struct Span<'a> {
    pub bytes: &'a [u8],
    /// Whether there may be blanks between its tokens.
    pub spaced: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Token<'a> {
    Null,
    Bool(bool),
    Number(Number<'a>),
    String(Text<'a>),
    /// An object or an array.
    Nested(Span<'a>),
}

pub type Member<'a> = (Text<'a>, Span<'a>);

/// Walks JSON whose UTF-8 is already checked. A line feed is no blank here, so a value cannot outrun its line.
#[derive(Clone)]
pub struct Cursor<'a> {
    bytes: &'a [u8],
    at: usize,
    depth: u32,
    /// One past the last blank that was skipped.
    last_blank: usize,
    crosses_lines: bool,
}

impl<'a> Span<'a> {
    pub fn is_null(&self) -> bool {
        self.bytes == b"null"
    }

    pub fn token(&self) -> Token<'a> {
        match self.bytes.first() {
            Some(b'{' | b'[') => Token::Nested(*self),
            _ => Cursor::new(self.bytes).token().unwrap_or(Token::Null),
        }
    }

    /// Appends the value without the blanks between its tokens.
    #[inline]
    pub fn write_compact(&self, out: &mut Vec<u8>) {
        if self.spaced { self.write_without_blanks(out) } else { out.extend_from_slice(self.bytes) }
    }

    /// The value without the blanks between its tokens.
    pub fn compact(&self) -> Cow<'a, [u8]> {
        if !self.spaced {
            return self.bytes.into();
        }
        let mut compact = Vec::new();
        self.write_without_blanks(&mut compact);
        compact.into()
    }

    /// The value without the blanks between its tokens, written to `buffer` if it has any.
    #[inline]
    pub fn compact_in<'b>(&self, buffer: &'b mut Vec<u8>) -> &'b [u8]
    where
        'a: 'b,
    {
        if !self.spaced {
            return self.bytes;
        }
        buffer.clear();
        self.write_without_blanks(buffer);
        buffer
    }

    fn write_without_blanks(&self, out: &mut Vec<u8>) {
        let mut cursor = Cursor::new(self.bytes);
        while let Some(rest @ [byte, ..]) = self.bytes.get(cursor.at..) {
            let start = cursor.at;
            if *byte == b'"' && cursor.string().is_ok() {
                crate::bytes::append_prefix(out, rest, cursor.at - start);
                continue;
            }
            if *byte > b' ' {
                out.push(*byte);
            }
            cursor.at += 1;
        }
    }
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0, depth: 0, last_blank: 0, crosses_lines: false }
    }

    /// For JSON that may be laid out over several lines.
    pub fn across_lines(bytes: &'a [u8]) -> Self {
        Self { crosses_lines: true, ..Self::new(bytes) }
    }

    /// For the value of a record's field, which is nested one level deep already.
    #[inline(always)]
    pub fn in_record(bytes: &'a [u8]) -> Self {
        Self { depth: 1, ..Self::new(bytes) }
    }

    #[inline(always)]
    pub fn position(&self) -> usize {
        self.at
    }

    /// What is still to be read.
    #[inline(always)]
    pub fn rest(&self) -> &'a [u8] {
        &self.bytes[self.at..]
    }

    /// Moves to the start of `rest`, which is a suffix of the input. The caller has checked that the bytes in between
    /// are valid and hold no blanks.
    #[inline(always)]
    pub fn resume_at(&mut self, rest: &[u8]) {
        self.at = self.bytes.len() - rest.len();
    }

    /// Goes back to the start of a value that it has just read.
    pub fn rewind(&mut self, start: usize) {
        self.at = start;
    }

    #[inline(always)]
    pub fn span_from(&self, start: usize) -> Span<'a> {
        Span { bytes: &self.bytes[start..self.at], spaced: self.last_blank > start }
    }

    #[inline(always)]
    fn byte(&self, at: usize) -> u8 {
        self.bytes.get(at).copied().unwrap_or(0)
    }

    /// Moves to the next byte that is not blank and returns it; 0 at the end.
    #[inline(always)]
    pub fn peek(&mut self) -> u8 {
        let mut byte = self.byte(self.at);
        while byte <= b' ' && (matches!(byte, b' ' | b'\t' | b'\r') || (byte == b'\n' && self.crosses_lines)) {
            self.at += 1;
            self.last_blank = self.at;
            byte = self.byte(self.at);
        }
        byte
    }

    #[inline(always)]
    pub fn eat_byte(&mut self, byte: u8) -> bool {
        if self.byte(self.at) != byte && self.peek() != byte {
            return false;
        }
        self.at += 1;
        true
    }

    #[inline(always)]
    pub fn expect(&mut self, byte: u8) -> Result<()> {
        if self.eat_byte(byte) { Ok(()) } else { Err(JsonError::Syntax) }
    }

    /// Checks that only blanks are left.
    pub fn expect_end(&mut self) -> Result<()> {
        self.peek();
        if self.at == self.bytes.len() { Ok(()) } else { Err(JsonError::Syntax) }
    }

    #[inline(always)]
    pub fn eat(&mut self, text: &[u8]) -> bool {
        let found = self.bytes.get(self.at..self.at + text.len()) == Some(text);
        self.at += if found { text.len() } else { 0 };
        found
    }

    /// Steps over this key, if it comes next inside an object.
    #[inline(always)]
    pub fn eat_key(&mut self, key: &KeyPattern) -> bool {
        self.peek();
        key.strip(&self.bytes[self.at - 1..], false).map(|rest| self.resume_at(rest)).is_some()
    }

    /// Steps over the opening bracket that `peek` returned. Returns whether an item comes before `close`.
    #[inline(always)]
    pub fn enter(&mut self, close: u8) -> Result<bool> {
        if self.depth == MAX_DEPTH {
            return Err(JsonError::TooDeep);
        }
        self.at += 1;
        if self.peek() == close {
            self.at += 1;
            return Ok(false);
        }
        self.depth += 1;
        Ok(true)
    }

    /// After an item of a container that was entered: whether another follows.
    #[inline(always)]
    pub fn more(&mut self, close: u8) -> Result<bool> {
        let more = self.separator(close)?;
        self.depth -= u32::from(!more);
        Ok(more)
    }

    /// Like `more`, for containers that do not count towards the depth.
    #[inline(always)]
    pub fn separator(&mut self, close: u8) -> Result<bool> {
        let byte = self.peek();
        if byte != b',' && byte != close {
            return Err(JsonError::Syntax);
        }
        self.at += 1;
        Ok(byte == b',')
    }

    /// Reads a key and its colon.
    #[inline(always)]
    pub fn key(&mut self) -> Result<Text<'a>> {
        if self.peek() != b'"' {
            return Err(JsonError::Syntax);
        }
        let key = self.string()?;
        self.expect(b':')?;
        Ok(key)
    }

    /// Reads the string whose opening quote `peek` returned.
    #[inline(always)]
    pub fn string(&mut self) -> Result<Text<'a>> {
        let start = self.at + 1;
        let mut at = start;
        let mut escaped = false;
        loop {
            let stops = string_stops(&window::<32>(self.bytes, at)) as u32;
            if stops == 0 {
                at += 32;
                continue;
            }
            at += stops.trailing_zeros() as usize;
            if self.byte(at) == b'"' {
                self.at = at + 1;
                return Ok(Text::new(&self.bytes[start..], at - start, escaped));
            }
            at = past_escape(self.bytes, at)?;
            escaped = true;
        }
    }

    /// Like `string`, but appends the UTF-8 that it stands for, in the same pass. Returns whether that is exact.
    #[inline(always)]
    pub fn decode_string(&mut self, out: &mut Vec<u8>) -> Result<bool> {
        // Growing by steps would hold a huge string several times over.
        out.reserve(self.rest().len());
        let (rest, is_exact) = super::text::decode(&self.bytes[self.at + 1..], out).ok_or(JsonError::Syntax)?;
        self.resume_at(rest);
        Ok(is_exact)
    }

    #[inline(always)]
    pub fn number(&mut self) -> Result<Number<'a>> {
        let number = Number::scan(self.bytes, self.at).ok_or(JsonError::Syntax)?;
        self.at += number.text.len();
        Ok(number)
    }

    #[inline(always)]
    pub fn boolean(&mut self) -> Result<bool> {
        let [word @ .., last] = window::<5>(self.bytes, self.at);
        let value = word == *b"true";
        if !(value | (word == *b"fals") & (last == b'e')) {
            return Err(JsonError::Syntax);
        }
        self.at += 5 - usize::from(value);
        Ok(value)
    }

    #[inline(always)]
    pub fn token(&mut self) -> Result<Token<'a>> {
        match self.peek() {
            b'"' => self.string().map(Token::String),
            b'-' | b'0'..=b'9' => self.number().map(Token::Number),
            b'{' | b'[' => {
                let start = self.at;
                self.skip_nested()?;
                Ok(Token::Nested(self.span_from(start)))
            }
            b'n' if self.eat(b"null") => Ok(Token::Null),
            _ => self.boolean().map(Token::Bool),
        }
    }

    /// Checks the next value and returns its text.
    #[inline(always)]
    pub fn value(&mut self) -> Result<Span<'a>> {
        self.peek();
        let start = self.at;
        self.token()?;
        Ok(self.span_from(start))
    }

    /// Replaces `members` with those of the object whose brace `peek` returned.
    pub fn members(&mut self, members: &mut Vec<Member<'a>>) -> Result<()> {
        members.clear();
        let mut more = self.enter(b'}')?;
        while more {
            members.push((self.key()?, self.value()?));
            more = self.more(b'}')?;
        }
        Ok(())
    }

    fn skip_nested(&mut self) -> Result<()> {
        let close = if self.byte(self.at) == b'{' { b'}' } else { b']' };
        let mut more = self.enter(close)?;
        // Short keys and values advance this slice and not the cursor, which keeps the position in a register.
        let mut rest = self.rest();
        let mut keys = ShortKeys::new(rest);
        while more {
            if close == b'}' {
                rest = match keys.past_next(rest) {
                    Some(value) => value,
                    None => self.skip_key(rest)?,
                };
            }
            rest = match past_short_value(rest) {
                Some(after) => after,
                None => self.skip_value(rest)?,
            };
            if let [b',', next @ ..] = rest {
                rest = next;
                continue;
            }
            self.resume_at(rest);
            more = self.more(close)?;
            rest = self.rest();
        }
        Ok(())
    }

    #[inline(never)]
    fn skip_key(&mut self, from: &[u8]) -> Result<&'a [u8]> {
        self.resume_at(from);
        self.key()?;
        self.peek();
        Ok(self.rest())
    }

    #[inline(never)]
    fn skip_value(&mut self, from: &[u8]) -> Result<&'a [u8]> {
        self.resume_at(from);
        self.token()?;
        Ok(self.rest())
    }
}

/// A place in the same string after the escape at `at`.
#[inline]
fn past_escape(bytes: &[u8], at: usize) -> Result<usize> {
    match window::<6>(bytes, at) {
        [b'\\', letter, ..] if super::text::escaped_byte(letter).is_some() => Ok(at + 2),
        [b'\\', b'u', hex @ ..] if super::text::code_unit(hex).is_some() => Ok(past_unit_escapes(bytes, at + 6)),
        _ => Err(JsonError::Syntax),
    }
}

/// Python escapes every character outside ASCII, so where there is one `\u`, many follow. This checks them in bulk.
#[inline(never)]
fn past_unit_escapes(bytes: &[u8], mut at: usize) -> usize {
    // The places in a window from which a whole escape lies inside it.
    const STEP: usize = 32 - 5;
    loop {
        let chunk = u8x32::from_array(window(bytes, at));
        let equal = |byte| chunk.simd_eq(u8x32::splat(byte)).to_bitmask();
        let within = |bytes: u8x32, first: u8, last: u8| {
            let offsets = bytes - u8x32::splat(first);
            offsets.min(u8x32::splat(last - first)).simd_eq(offsets).to_bitmask()
        };
        let hex = within(chunk, b'0', b'9') | within(chunk | u8x32::splat(0x20), b'a', b'f');
        let whole = (equal(b'u') >> 1) & (hex >> 2) & (hex >> 3) & (hex >> 4) & (hex >> 5);
        let stop = ((equal(b'\\') & !whole) | equal(b'"') | within(chunk, 0, 0x1f)).trailing_zeros() as usize;
        if stop < STEP {
            return at + stop;
        }
        at += STEP;
    }
}
