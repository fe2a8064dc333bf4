//! XML: a record for each element with the row tag.

mod fields;
mod reader;
mod rows;
mod tree;

use std::sync::Arc;

use encoding_rs::Encoding;
use hashbrown::HashMap;
use indexmap::IndexMap;

use self::fields::{Field, Fields, Naming, Value};
pub use self::reader::XmlReader;
use self::rows::{ElementBatch, Rows};
pub use self::tree::{Node, Tree};
use super::cast::Caster;
use crate::error::Result;
use crate::protocol::settings::Settings;
use crate::source::fetch::{Input, encoding};
use crate::source::format::interface::{Format, SAMPLE_SIZE};
use crate::source::record::schema::{Columns, JsonType};
use crate::source::record::{Column, Position, RecordSink, RecordWriter, value};

pub struct Xml {
    row_tag: String,
    encoding: Option<&'static Encoding>,
    rules: Arc<Rules>,
}

struct Rules {
    has_bare_attributes: bool,
    caster: Caster,
}

impl Xml {
    pub fn new(settings: &Settings) -> Result<Self> {
        let row_tag = settings.required_text("row_tag")?.trim();
        if row_tag.contains(|c: char| c.is_whitespace() || "<>/".contains(c)) {
            return Err(settings.invalid("row_tag", "must be the bare name of an element, such as `item`"));
        }
        let has_bare_attributes = settings.flag("use_attributes")?.unwrap_or(false);
        let rules = Rules { has_bare_attributes, caster: Caster::new(settings)? };
        Ok(Self { row_tag: row_tag.into(), encoding: encoding(settings)?, rules: rules.into() })
    }
}

impl Format for Xml {
    fn columns(&self, input: Input) -> Result<Columns> {
        let mut rows = Rows::new(input, &self.row_tag, self.encoding)?;
        let (mut types, mut sampled, mut has_more) = (IndexMap::<String, JsonType>::new(), 0, true);
        // A row in a tree is a few times its size in the file.
        while has_more && sampled < 4 * SAMPLE_SIZE {
            let mut batch = ElementBatch::default();
            has_more = rows.fill(&mut batch)?;
            sampled += batch.bytes();
            let mut fields = Fields::default();
            for (row, _) in batch.rows() {
                Naming::new(row, self.rules.has_bare_attributes).collect(row, &mut fields);
                for (name, field) in &fields {
                    // Text can be written as an object, and either as an array of one.
                    let kind = types.entry(name.to_string()).or_insert(JsonType::Null);
                    *kind = field.kind().max(*kind);
                }
            }
        }
        Ok(types.into_iter().map(|(name, kind)| (name, kind.schema())).collect())
    }

    fn read(&self, input: Input, sink: &mut RecordSink) -> Result<()> {
        let mut rows = Rows::new(input, &self.row_tag, self.encoding)?;
        loop {
            let (mut batch, rules) = (ElementBatch::default(), self.rules.clone());
            let has_more = rows.fill(&mut batch);
            sink.spawn(batch.bytes(), move |writer| rules.write(&batch, writer))?;
            if !has_more? {
                return Ok(());
            }
        }
    }
}

impl Rules {
    fn write(&self, batch: &ElementBatch, writer: &mut RecordWriter) -> Result<()> {
        let (template, mut fields, mut columns) = (writer.template(), Fields::default(), HashMap::<String, _>::new());
        for (row, line) in batch.rows() {
            Naming::new(row, self.has_bare_attributes).collect(row, &mut fields);
            writer.begin();
            for (name, field) in &fields {
                if let Some(column) = columns.entry_ref(&**name).or_insert_with(|| template.column(name)) {
                    self.write_field(field, column, template.is_typed_by_user(), writer);
                }
            }
            writer.end(|| Position::Line(line))?;
        }
        Ok(())
    }

    fn write_field(&self, field: &Field, column: &Column, is_lenient: bool, writer: &mut RecordWriter) {
        let (kind, types) = (field.kind(), column.types);
        let fits = types.has(kind) || (kind <= JsonType::String && types.takes_text());
        match &field.first {
            _ if kind == JsonType::Null && !types.takes_text() => value::null(writer.field(column)),
            _ if !fits && types.has(JsonType::Array) => field.write_array(writer.field(column)),
            Value::Text(_) if !fits && kind == JsonType::String && types.has(JsonType::Object) => {
                field.write_text_object(writer.field(column));
            }
            Value::Text(text) if kind <= JsonType::String => {
                self.caster.write(writer, column, text.as_bytes(), text.len(), is_lenient);
            }
            _ => field.write(writer.field(column)),
        }
    }
}
