//! Finds the columns of some objects, and the types of their values.

use indexmap::IndexMap;

use super::parse::Visitor;
use crate::error::{Error, Result};
use crate::json::{Cursor, JsonError, Token};
use crate::source::format::interface::MAX_COLUMNS;
use crate::source::format::text::dates::{DateFormats, DateKind};
use crate::source::record::Position;
use crate::source::record::schema::{self, Columns, JsonType, JsonTypes};

pub struct Sampler<'a> {
    dates: &'a DateFormats,
    columns: IndexMap<String, (JsonTypes, DateKind)>,
    /// The members of the object that was read last. They count only if it proves valid to its end.
    members: Vec<(String, JsonType, DateKind)>,
    first_error: Option<Error>,
}

impl<'a> Sampler<'a> {
    pub fn new(dates: &'a DateFormats) -> Self {
        Self { dates, columns: IndexMap::new(), members: Vec::new(), first_error: None }
    }

    pub fn finish(self) -> Result<Columns> {
        if let Some(error) = self.first_error.filter(|_| self.columns.is_empty()) {
            return Err(error);
        }
        let schema = |(types, date_kind): (JsonTypes, DateKind)| match date_kind.schema() {
            Some(date) if types.with(JsonType::Null) == JsonTypes::of(&schema::nullable(date.clone())) => date,
            _ => types.schema(),
        };
        Ok(self.columns.into_iter().map(|(name, seen)| (name, schema(seen))).collect())
    }
}

impl Visitor for Sampler<'_> {
    fn object(&mut self, _: &[u8], cursor: &mut Cursor) -> Result<(), JsonError> {
        self.members.clear();
        let mut more = cursor.enter(b'}')?;
        while more {
            let (name, token) = (cursor.key()?, Cursor::across_lines(cursor.value()?.bytes).token()?);
            let date_kind =
                if let Token::String(text) = token { self.dates.kind_of(&text.decoded()) } else { DateKind::Unseen };
            if self.members.len() <= MAX_COLUMNS {
                self.members.push((name.to_text(), JsonType::of(&token), date_kind));
            }
            more = cursor.more(b'}')?;
        }
        Ok(())
    }

    fn accept(&mut self, position: impl FnOnce() -> Position) -> Result<()> {
        for (name, ty, date_kind) in self.members.drain(..) {
            let (types, dates) = self.columns.entry(name).or_default();
            (*types, *dates) = (types.with(ty), dates.merge(date_kind));
        }
        if self.columns.len() > MAX_COLUMNS {
            return Err(Error::config(format!(
                "{} brings its keys to over {MAX_COLUMNS}, which is the limit for columns. Make the stream `schemaless`, or give it an `input_schema`.",
                position()
            )));
        }
        Ok(())
    }

    /// A sync deals with a bad row. It matters here only if the file has nothing else.
    fn reject(&mut self, position: impl FnOnce() -> Position, problem: &str) -> Result<()> {
        let remedy = "Correct it, or check the stream's `filetype` and `globs`";
        self.first_error.get_or_insert_with(|| Error::config(format!("{} {problem}. {remedy}.", position())));
        Ok(())
    }
}
