//! A document as one record for each of its elements, with the columns that SeaTunnel gives them.

use std::borrow::Cow;

use hashbrown::HashMap;

use crate::error::{Error, Failure, Result};
use crate::source::record::schema::{Columns, JsonType};
use crate::source::record::{Position, RecordWriter, value};

const NAMES: [&str; 8] =
    ["element_id", "element_type", "heading_level", "text", "page_number", "position_index", "parent_id", "child_ids"];

type WriteValue<'a> = &'a dyn Fn(&mut Vec<u8>);

pub struct Element<'a> {
    pub kind: &'static str,
    pub heading_level: Option<usize>,
    pub text: Cow<'a, str>,
    pub page: usize,
    /// Among its siblings, from 1.
    pub position: usize,
    /// An index among the document's elements.
    pub parent: Option<usize>,
}

/// How `child_ids` is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ChildIds {
    Joined,
    Array,
}

impl ChildIds {
    pub fn columns(self) -> Columns {
        let (text, integer) = (|| JsonType::String.schema(), || JsonType::Integer.schema());
        let children = if self == Self::Array { serde_json::json!({"type": "array", "items": text()}) } else { text() };
        let schemas = [text(), text(), integer(), text(), integer(), integer(), text(), children];
        NAMES.map(String::from).into_iter().zip(schemas).collect()
    }

    /// A document that could not be parsed counts as one bad row.
    pub fn write(self, elements: Result<Vec<Element>>, writer: &mut RecordWriter) -> Result<()> {
        match elements {
            Err(Error { failure: Failure::Config, message }) if writer.skips_bad_rows() => {
                let problem = format_args!("and all after it cannot be read: {}", message.trim_end_matches('.'));
                writer.skip(|| Position::Row(1), problem)
            }
            elements => self.write_all(&elements?, writer),
        }
    }

    fn write_all(self, elements: &[Element], writer: &mut RecordWriter) -> Result<()> {
        let (template, mut counts) = (writer.template(), HashMap::new());
        let columns = NAMES.map(|name| template.column(name));
        let (mut ids, mut children) = (Vec::new(), vec![Vec::new(); elements.len()]);
        for (index, element) in elements.iter().enumerate() {
            let count = counts.entry(element.kind).and_modify(|count| *count += 1).or_insert(1usize);
            ids.push([element.kind, "_", itoa::Buffer::new().format(*count)].concat());
            element.parent.into_iter().for_each(|parent| children[parent].push(index));
        }
        for (index, (element, children)) in elements.iter().zip(&children).enumerate() {
            let children: Vec<_> = children.iter().map(|child| ids[*child].as_str()).collect();
            let writers: [WriteValue; 8] = [
                &|out| value::string(out, ids[index].as_bytes()),
                &|out| value::string(out, element.kind.as_bytes()),
                &|out| match element.heading_level {
                    Some(level) => value::integer(out, level),
                    None => value::null(out),
                },
                &|out| value::string(out, element.text.as_bytes()),
                &|out| value::integer(out, element.page),
                &|out| value::integer(out, element.position),
                &|out| match element.parent {
                    Some(parent) => value::string(out, ids[parent].as_bytes()),
                    None => value::null(out),
                },
                &|out| match self {
                    Self::Array => out.extend_from_slice(serde_json::json!(children).to_string().as_bytes()),
                    Self::Joined if children.is_empty() => value::null(out),
                    Self::Joined => value::string(out, children.join(",").as_bytes()),
                },
            ];
            writer.begin();
            for (column, write) in columns.iter().zip(writers) {
                column.iter().for_each(|column| write(writer.field(column)));
            }
            writer.end(|| Position::Row(index as u64 + 1))?;
        }
        Ok(())
    }
}
