//! JSON objects: one a line, laid out over several, or all in one array. Values are copied, never converted.

mod rows;

use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use hashbrown::HashMap;
use indexmap::IndexMap;

use self::rows::Layout;
use super::blocks::{BlockReader, TextBlock};
use super::dates::{DateFormats, DateKind};
use crate::bytes::append_prefix;
use crate::error::{Error, Result};
use crate::json::{Cursor, JsonError, KeyPattern, MAX_DEPTH, Span, Token};
use crate::protocol::settings::Settings;
use crate::source::fetch::{Input, Utf8Reader, encoding};
use crate::source::format::interface::{Format, SAMPLE_SIZE};
use crate::source::record::schema::{self, Columns, JsonType, JsonTypes};
use crate::source::record::{Column, Position, RecordSink, RecordTemplate, RecordWriter};

pub struct Jsonl {
    encoding: &'static Encoding,
    dates: Arc<DateFormats>,
}

/// Takes the objects of a block.
trait Visitor {
    /// Reads the object whose brace is next.
    fn object(&mut self, text: &[u8], cursor: &mut Cursor) -> Result<(), JsonError>;
    fn accept(&mut self, place: impl FnOnce() -> Position) -> Result<()>;
    fn reject(&mut self, place: impl FnOnce() -> Position, problem: &str) -> Result<()>;
}

struct Writer<'a> {
    writer: &'a mut RecordWriter,
    template: Arc<RecordTemplate>,
    dates: &'a DateFormats,
    /// The keys that were met. The first stands for the opening brace.
    keys: Vec<Key>,
    by_spelling: HashMap<Vec<u8>, usize>,
}

struct Key {
    pattern: KeyPattern,
    column: Option<Column>,
    /// The key that followed this one last time, and so probably will again.
    next: usize,
}

struct Sampler<'a> {
    dates: &'a DateFormats,
    columns: IndexMap<String, (JsonTypes, DateKind)>,
    object: Vec<(String, JsonType, Option<Vec<u8>>)>,
    first_flaw: Option<Error>,
}

impl Jsonl {
    pub fn new(settings: &Settings) -> Result<Self> {
        Ok(Self { encoding: encoding(settings)?.unwrap_or(UTF_8), dates: DateFormats::new(settings)?.into() })
    }

    /// `visit` returns whether to go on.
    fn for_each_block(&self, input: Input, mut visit: impl FnMut(Layout, TextBlock) -> Result<bool>) -> Result<()> {
        let remedy = "Write the file with one object a line.";
        let mut blocks = BlockReader::new(Utf8Reader::new(input.content.stream()?, self.encoding), remedy);
        let layout = loop {
            let Some(block) = blocks.next(<[u8]>::len)? else { return Ok(()) };
            if let Some(first) = block.text.iter().position(|byte| !byte.is_ascii_whitespace()) {
                let is_array = block.text[first] == b'[';
                blocks.put_back(&block, first + usize::from(is_array));
                break if is_array { Layout::Array } else { Layout::Sequence };
            }
        };
        while let Some(block) = blocks.next(|text| layout.whole_rows(text))? {
            let is_last = block.is_last;
            if !visit(layout, block)? || is_last {
                return Ok(());
            }
        }
        if layout == Layout::Array { Err(unclosed_array()) } else { Ok(()) }
    }
}

fn unclosed_array() -> Error {
    Error::config("its array is never closed, so the file is cut short. Replace it.")
}

impl Format for Jsonl {
    fn columns(&self, input: Input) -> Result<Columns> {
        let mut sampler =
            Sampler { dates: &self.dates, columns: IndexMap::new(), object: Vec::new(), first_flaw: None };
        let mut sampled = 0;
        self.for_each_block(input, |layout, block| {
            sampled += block.text.len();
            parse(layout, &block, &mut sampler).map(|()| sampled < SAMPLE_SIZE)
        })?;
        if let Some(flaw) = sampler.first_flaw.filter(|_| sampler.columns.is_empty()) {
            return Err(flaw);
        }
        let schema = |(types, spelling): (JsonTypes, DateKind)| match spelling.schema() {
            Some(date) if types.with(JsonType::Null) == JsonTypes::of(&schema::nullable(date.clone())) => date,
            _ => types.schema(),
        };
        Ok(sampler.columns.into_iter().map(|(name, seen)| (name, schema(seen))).collect())
    }

    fn read(&self, input: Input, sink: &mut RecordSink) -> Result<()> {
        self.for_each_block(input, |layout, block| {
            let dates = self.dates.clone();
            let size = block.text.len();
            let job = move |writer: &mut RecordWriter| {
                let keys = vec![Key { pattern: KeyPattern::new(""), column: None, next: 0 }];
                let mut writer =
                    Writer { template: writer.template(), writer, dates: &dates, keys, by_spelling: HashMap::new() };
                parse(layout, &block, &mut writer)
            };
            sink.spawn(size, job).map(|()| true)
        })
    }
}

fn parse(layout: Layout, block: &TextBlock, sink: &mut impl Visitor) -> Result<()> {
    let mut at = 0;
    loop {
        at = block.text.len() - block.text[at..].trim_ascii_start().len();
        let (text, place) = (&block.text[at..], || block.place(at));
        match (layout, text) {
            (Layout::Array, []) if block.is_last => return Err(unclosed_array()),
            (_, []) => return Ok(()),
            (Layout::Array, [b']', rest @ ..]) if block.is_last && rest.trim_ascii().is_empty() => return Ok(()),
            (Layout::Array, [b']', ..]) => {
                return Err(Error::config(format!(
                    "{} ends the file's array, but more follows. Write one array of objects, or one object a line.",
                    place()
                )));
            }
            _ => {}
        }
        let mut cursor = Cursor::across_lines(text);
        let outcome = if text[0] == b'{' { sink.object(text, &mut cursor) } else { Err(JsonError::Syntax) };
        match outcome.and_then(|()| separator(layout, &text[cursor.position()..]).ok_or(JsonError::Syntax)) {
            Ok(separator) => {
                sink.accept(place)?;
                at += cursor.position() + separator;
            }
            Err(fault) => {
                let next = layout.past_bad_row(&block.text, at);
                let problem = describe(fault, &block.text[at..next.unwrap_or(block.text.len())]);
                let next = next.ok_or_else(|| {
                    Error::config(format!("{} {problem}, and where it ends cannot be told. Correct it.", place()))
                })?;
                sink.reject(place, &problem)?;
                at = next;
            }
        }
    }
}

/// Says what is wrong with a row, without quoting it.
#[cold]
fn describe(fault: JsonError, row: &[u8]) -> String {
    let error = serde_json::from_slice::<serde::de::IgnoredAny>(row.trim_ascii_end()).err().filter(|_| row[0] == b'{');
    let Some(error) = error.filter(|_| fault == JsonError::Syntax) else {
        return match fault {
            JsonError::Syntax => "does not start a JSON object".into(),
            JsonError::TooDeep => format!("is nested over {MAX_DEPTH} deep, which is the limit"),
        };
    };
    let line = row.split(|byte| *byte == b'\n').nth(error.line().saturating_sub(1)).unwrap_or_default();
    match line.get(error.column().saturating_sub(1)..).unwrap_or_default() {
        rest if rest.starts_with(b"NaN") || rest.starts_with(b"Infinity") => {
            "has NaN or Infinity, which JSON lacks".into()
        }
        _ => format!("is not valid JSON ({} of the row)", error.to_string().replace("line 1 column", "column")),
    }
}

/// The length of what parts an object from the next; `None` if something else follows it.
#[inline]
fn separator(layout: Layout, rest: &[u8]) -> Option<usize> {
    if layout == Layout::Sequence {
        let next = rest.iter().find(|byte| !matches!(byte, b' ' | b'\t'));
        return matches!(next, None | Some(b'\n' | b'\r' | b'{')).then_some(0);
    }
    match rest.trim_ascii_start() {
        [b',', after @ ..] => Some(rest.len() - after.len()),
        [] | [b']', ..] => Some(0),
        _ => None,
    }
}

impl Writer<'_> {
    #[inline(never)]
    fn read_key(&mut self, cursor: &mut Cursor) -> Result<usize, JsonError> {
        let key = cursor.key()?;
        Ok(*self.by_spelling.entry_ref(key.raw()).or_insert_with(|| {
            let name = key.to_text();
            self.keys.push(Key { pattern: KeyPattern::new(&name), column: self.template.column(&name), next: 0 });
            self.keys.len() - 1
        }))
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

impl Visitor for Writer<'_> {
    #[inline(always)]
    fn object(&mut self, text: &[u8], cursor: &mut Cursor) -> Result<(), JsonError> {
        self.writer.begin();
        let (mut more, mut key) = (cursor.enter(b'}')?, 0);
        while more {
            let mut next = self.keys[key].next;
            if next == 0 || !cursor.eat_key(&self.keys[next].pattern) {
                next = self.read_key(cursor)?;
                self.keys[key].next = next;
            }
            key = next;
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
    fn accept(&mut self, place: impl FnOnce() -> Position) -> Result<()> {
        self.writer.end(place)
    }

    fn reject(&mut self, place: impl FnOnce() -> Position, problem: &str) -> Result<()> {
        self.writer.reject(place, problem, "Correct it")
    }
}

impl Visitor for Sampler<'_> {
    fn object(&mut self, _: &[u8], cursor: &mut Cursor) -> Result<(), JsonError> {
        let mut members = Vec::new();
        cursor.members(&mut members)?;
        let describe = |(key, value): (crate::json::Text, Span)| {
            let token = Cursor::across_lines(value.bytes).token()?;
            let text = if let Token::String(text) = token { Some(text.decoded().into_owned()) } else { None };
            Ok((key.to_text(), JsonType::of(&token), text))
        };
        self.object = members.into_iter().map(describe).collect::<Result<_, _>>()?;
        Ok(())
    }

    fn accept(&mut self, _: impl FnOnce() -> Position) -> Result<()> {
        for (name, kind, text) in self.object.drain(..) {
            let (types, spelling) = self.columns.entry(name).or_default();
            *types = types.with(kind);
            text.iter().for_each(|text| self.dates.observe(spelling, text));
        }
        Ok(())
    }

    /// A sync deals with a bad row. It only matters here if the file has nothing else.
    fn reject(&mut self, place: impl FnOnce() -> Position, problem: &str) -> Result<()> {
        let remedy = "Correct it, or check the stream's `filetype` and `globs`";
        self.first_flaw.get_or_insert_with(|| Error::config(format!("{} {problem}. {remedy}.", place())));
        Ok(())
    }
}
