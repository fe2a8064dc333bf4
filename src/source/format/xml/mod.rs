//! XML: a record for each element with the row tag.

mod fields;
mod markup;
mod rows;
mod tree;

use std::sync::Arc;

use encoding_rs::Encoding;
use hashbrown::HashMap;
use indexmap::IndexMap;

use self::fields::{Field, Fields, Naming, Value};
pub use self::markup::Markup;
use self::rows::{Block, Rows};
pub use self::tree::{Node, Tree};
use super::cast::Casts;
use super::{Format, SAMPLE_SIZE};
use crate::error::Result;
use crate::protocol::settings::Settings;
use crate::source::object::{Input, encoding};
use crate::source::record::{Batch, Column, Place, Records, value};
use crate::source::schema::{Columns, Kind};

pub struct Xml {
    row_tag: String,
    encoding: Option<&'static Encoding>,
    rules: Arc<Rules>,
}

struct Rules {
    has_bare_attributes: bool,
    casts: Casts,
}

impl Xml {
    pub fn new(settings: &Settings) -> Result<Self> {
        let row_tag = settings.required_text("row_tag")?.trim();
        if row_tag.contains(|c: char| c.is_whitespace() || "<>/".contains(c)) {
            return Err(settings.invalid("row_tag", "must be the bare name of an element, such as `item`"));
        }
        let has_bare_attributes = settings.flag("use_attributes")?.unwrap_or(false);
        let rules = Rules { has_bare_attributes, casts: Casts::new(settings)? };
        Ok(Self { row_tag: row_tag.into(), encoding: encoding(settings)?, rules: rules.into() })
    }
}

impl Format for Xml {
    fn columns(&self, input: Input) -> Result<Columns> {
        let mut rows = Rows::new(input, &self.row_tag, self.encoding)?;
        let (mut kinds, mut sampled, mut has_more) = (IndexMap::<String, Kind>::new(), 0, true);
        // A row in a tree is a few times its size in the file.
        while has_more && sampled < 4 * SAMPLE_SIZE {
            let mut block = Block::default();
            has_more = rows.fill(&mut block)?;
            sampled += block.bytes();
            let mut fields = Fields::default();
            for (row, _) in block.rows() {
                Naming::new(row, self.rules.has_bare_attributes).collect(row, &mut fields);
                for (name, field) in &fields {
                    // Text can be written as an object, and either as an array of one.
                    let kind = kinds.entry(name.to_string()).or_insert(Kind::Null);
                    *kind = field.kind().max(*kind);
                }
            }
        }
        Ok(kinds.into_iter().map(|(name, kind)| (name, kind.schema())).collect())
    }

    fn read(&self, input: Input, records: &mut Records) -> Result<()> {
        let mut rows = Rows::new(input, &self.row_tag, self.encoding)?;
        loop {
            let (mut block, rules) = (Block::default(), self.rules.clone());
            let has_more = rows.fill(&mut block);
            records.spawn(block.bytes(), move |batch| rules.write(&block, batch))?;
            if !has_more? {
                return Ok(());
            }
        }
    }
}

impl Rules {
    fn write(&self, block: &Block, batch: &mut Batch) -> Result<()> {
        let (shape, mut fields, mut columns) = (batch.shape(), Fields::default(), HashMap::<String, _>::new());
        for (row, line) in block.rows() {
            Naming::new(row, self.has_bare_attributes).collect(row, &mut fields);
            batch.begin();
            for (name, field) in &fields {
                if let Some(column) = columns.entry_ref(&**name).or_insert_with(|| shape.column(name)) {
                    self.write_field(field, column, shape.is_typed_by_user(), batch);
                }
            }
            batch.end(|| Place::Line(line))?;
        }
        Ok(())
    }

    fn write_field(&self, field: &Field, column: &Column, is_lenient: bool, batch: &mut Batch) {
        let (kind, kinds) = (field.kind(), column.kinds);
        let fits = kinds.has(kind) || (kind <= Kind::String && kinds.takes_text());
        match &field.first {
            _ if kind == Kind::Null && !kinds.takes_text() => value::null(batch.field(column)),
            _ if !fits && kinds.has(Kind::Array) => field.write_array(batch.field(column)),
            Value::Text(_) if !fits && kind == Kind::String && kinds.has(Kind::Object) => {
                field.write_text_object(batch.field(column));
            }
            Value::Text(text) if kind <= Kind::String => {
                self.casts.write(batch, column, text.as_bytes(), text.len(), is_lenient);
            }
            _ => field.write(batch.field(column)),
        }
    }
}
