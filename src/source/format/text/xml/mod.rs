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
use super::cast::{Caster, SAMPLED_ROWS};
use super::infer::TableSample;
use super::rules::CellRules;
use crate::error::Result;
use crate::protocol::settings::Settings;
use crate::source::fetch::{Input, encoding};
use crate::source::format::discovery::Discovery;
use crate::source::format::interface::{Format, SAMPLE_SIZE};
use crate::source::record::schema::JsonType;
use crate::source::record::{Column, Position, RecordSink, RecordTemplate, RecordWriter, value};

pub struct Xml {
    row_tag: String,
    encoding: Option<&'static Encoding>,
    has_bare_attributes: bool,
    rules: Arc<CellRules>,
}

/// What the jobs of one file share.
struct Table {
    has_bare_attributes: bool,
    caster: Caster,
}

impl Xml {
    pub fn new(settings: &Settings) -> Result<Self> {
        let row_tag = settings.required_text("row_tag")?.trim();
        if row_tag.contains(|c: char| c.is_whitespace() || "<>/".contains(c)) {
            return Err(settings.invalid("row_tag", "must be the bare name of an element, such as `item`"));
        }
        Ok(Self {
            row_tag: row_tag.into(),
            encoding: encoding(settings)?,
            has_bare_attributes: settings.flag("use_attributes")?.unwrap_or(false),
            rules: CellRules::new(settings)?.into(),
        })
    }

    /// A caster that has seen the first rows of a file.
    fn caster(&self, first: &ElementBatch, template: &RecordTemplate) -> Result<Caster> {
        let (mut caster, mut fields) = (Caster::new(&self.rules, template), Fields::default());
        for (row, _) in first.rows().take(if caster.needs_sample() { SAMPLED_ROWS } else { 0 }) {
            Naming::new(row, self.has_bare_attributes).collect(row, &mut fields)?;
            for (name, field) in &fields {
                field
                    .text()
                    .into_iter()
                    .for_each(|text| caster.sample(template.column(name).as_ref(), text.as_bytes()));
            }
        }
        Ok(caster)
    }
}

impl Format for Xml {
    fn discover(&self, input: Input, discovery: &mut Discovery) -> Result<()> {
        let mut rows = Rows::new(input, &self.row_tag, self.encoding)?;
        let (mut sample, mut sampled, mut has_more) = (TableSample::new(&self.rules), 0, true);
        let mut nested = IndexMap::<String, JsonType>::new();
        // A row in a tree is a few times its size in the file.
        while has_more && sampled < 4 * SAMPLE_SIZE {
            let mut batch = ElementBatch::default();
            has_more = rows.fill(&mut batch)?;
            sampled += batch.bytes();
            let mut fields = Fields::default();
            for (row, _) in batch.rows() {
                Naming::new(row, self.has_bare_attributes).collect(row, &mut fields)?;
                for (name, field) in &fields {
                    let column = sample.column(name);
                    field.text().into_iter().for_each(|text| sample.add_text(column, text.as_bytes()));
                    // Text can be written as an object, and either as an array of one.
                    if field.kind() > JsonType::String {
                        let widest = nested.entry(name.to_string()).or_insert(JsonType::Object);
                        *widest = field.kind().max(*widest);
                    }
                }
            }
        }
        nested.keys().for_each(|name| sample.clear(name));
        discovery.add_table(sample);
        discovery.add_columns(nested.into_iter().map(|(name, ty)| (name, ty.schema())).collect());
        Ok(())
    }

    fn read(&self, input: Input, sink: &mut RecordSink) -> Result<()> {
        let (mut rows, mut table) = (Rows::new(input, &self.row_tag, self.encoding)?, None);
        loop {
            let mut batch = ElementBatch::default();
            let has_more = rows.fill(&mut batch);
            let table = Arc::clone(match &mut table {
                Some(table) => table,
                none => {
                    let caster = self.caster(&batch, &sink.template())?;
                    none.insert(Arc::new(Table { has_bare_attributes: self.has_bare_attributes, caster }))
                }
            });
            sink.spawn(batch.bytes(), move |writer| table.write(&batch, writer))?;
            if !has_more? {
                return Ok(());
            }
        }
    }
}

impl Table {
    fn write(&self, batch: &ElementBatch, writer: &mut RecordWriter) -> Result<()> {
        let (template, mut fields, mut columns) = (writer.template(), Fields::default(), HashMap::<String, _>::new());
        for (row, line) in batch.rows() {
            Naming::new(row, self.has_bare_attributes).collect(row, &mut fields)?;
            writer.begin();
            for (name, field) in &fields {
                if let Some(column) = columns.entry_ref(&**name).or_insert_with(|| template.column(name)) {
                    self.write_field(field, column, writer)?;
                }
            }
            writer.end(|| Position::Line(line))?;
        }
        self.caster.ensure_one_style()
    }

    fn write_field(&self, field: &Field, column: &Column, writer: &mut RecordWriter) -> Result<()> {
        let (kind, types) = (field.kind(), column.types);
        let fits = types.has(kind) || (kind <= JsonType::String && types.takes_text());
        match &field.first {
            _ if kind == JsonType::Null && !types.takes_text() => value::null(writer.field(column)),
            _ if !fits && types.has(JsonType::Array) => field.write_array(writer.field(column))?,
            Value::Text(_) if !fits && kind == JsonType::String && types.has(JsonType::Object) => {
                field.write_text_object(writer.field(column))?;
            }
            Value::Text(text) if kind <= JsonType::String => {
                self.caster.write(writer, column, text.as_bytes(), text.len());
            }
            _ => field.write(writer.field(column))?,
        }
        Ok(())
    }
}
