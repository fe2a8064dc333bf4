//! Writes objects as records. Values are copied, never converted, save for dates in a format that the config gives.

use std::sync::Arc;

use hashbrown::HashMap;

use super::parse::Visitor;
use crate::bytes::append_prefix;
use crate::error::Result;
use crate::json::{Cursor, JsonError, KeyPattern, Span, Token};
use crate::source::format::text::dates::DateFormats;
use crate::source::record::{Column, Position, RecordTemplate, RecordWriter};

/// The keys that a job remembers. Objects that use ids as keys would otherwise make it hold many times their size.
const MAX_KEYS: usize = 10_000;

pub struct ObjectWriter<'a> {
    writer: &'a mut RecordWriter,
    template: Arc<RecordTemplate>,
    dates: &'a DateFormats,
    /// The keys that were met. The first stands for the opening brace.
    keys: Vec<Key>,
    /// Their indexes, by their text as the file has it.
    indexes: HashMap<Vec<u8>, usize>,
}

struct Key {
    pattern: KeyPattern,
    column: Option<Column>,
    /// The key that followed this one last time, and so probably will again.
    next: usize,
}

impl<'a> ObjectWriter<'a> {
    pub fn new(writer: &'a mut RecordWriter, dates: &'a DateFormats) -> Self {
        let keys = vec![Key { pattern: KeyPattern::new(""), column: None, next: 0 }];
        Self { template: writer.template(), writer, dates, keys, indexes: HashMap::new() }
    }

    /// Reads a key that was not the expected one, and notes that it follows `previous`.
    #[inline(never)]
    fn read_key(&mut self, cursor: &mut Cursor, mut previous: usize) -> Result<usize, JsonError> {
        if self.keys.len() > MAX_KEYS {
            self.keys.truncate(1);
            self.indexes.clear();
            previous = 0;
        }
        let key = cursor.key()?;
        self.keys[previous].next = *self.indexes.entry_ref(key.raw()).or_insert_with(|| {
            let name = key.to_text();
            self.keys.push(Key { pattern: KeyPattern::new(&name), column: self.template.column(&name), next: 0 });
            self.keys.len() - 1
        });
        Ok(self.keys[previous].next)
    }
}

#[inline(never)]
fn write_date(writer: &mut RecordWriter, dates: &DateFormats, column: &Column, value: Span) {
    let out = writer.field(column);
    match value.token() {
        Token::String(text) if !dates.write(column, &text.decoded(), out) => writer.note_uncast(column),
        Token::String(_) => {}
        _ => value.write_compact(out),
    }
}

impl Visitor for ObjectWriter<'_> {
    #[inline(always)]
    fn object(&mut self, text: &[u8], cursor: &mut Cursor) -> Result<(), JsonError> {
        self.writer.begin();
        let (mut more, mut key) = (cursor.enter(b'}')?, 0);
        while more {
            let expected = self.keys[key].next;
            let is_expected = expected != 0 && cursor.eat_key(&self.keys[expected].pattern);
            key = if is_expected { expected } else { self.read_key(cursor, key)? };
            let value = cursor.value()?;
            match &self.keys[key].column {
                Some(column) if self.dates.converts(column) => write_date(self.writer, self.dates, column, value),
                Some(column) if value.spaced => value.write_compact(self.writer.field(column)),
                Some(column) => {
                    let len = value.bytes.len();
                    append_prefix(self.writer.field(column), &text[cursor.position() - len..], len);
                }
                None => {}
            }
            more = cursor.more(b'}')?;
        }
        Ok(())
    }

    #[inline(always)]
    fn accept(&mut self, position: impl FnOnce() -> Position) -> Result<()> {
        self.writer.end(position)
    }

    fn reject(&mut self, position: impl FnOnce() -> Position, problem: &str) -> Result<()> {
        self.writer.reject(position, problem, "Correct it")
    }

    fn discard(&mut self) {
        self.writer.discard();
    }
}
