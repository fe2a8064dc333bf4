//! An element as JSON: its attributes and children are fields, and a child that repeats is an array.

use std::borrow::Cow;

use indexmap::IndexMap;
use indexmap::map::Entry;

use super::tree::{Node, Role};
use crate::error::{Error, Result};
use crate::source::format::interface::MAX_COLUMNS;
use crate::source::record::schema::JsonType;
use crate::source::record::value;

const TEXT: &str = "#text";

pub type Fields<'a> = IndexMap<Cow<'a, str>, Field<'a>, foldhash::fast::RandomState>;

/// How the parts of one row are named.
#[derive(Clone, Copy)]
pub struct Naming<'a> {
    /// The row's own prefix, with its colon. It tells nothing, and so is left out.
    prefix: &'a str,
    has_bare_attributes: bool,
    /// Whether an outer element's text holds that of these too.
    is_in_prose: bool,
}

pub struct Field<'a> {
    pub first: Value<'a>,
    others: Vec<Value<'a>>,
}

pub enum Value<'a> {
    Null,
    Text(Cow<'a, str>),
    Object(Node<'a>, Naming<'a>),
}

impl<'a> Naming<'a> {
    pub fn new(row: Node<'a>, has_bare_attributes: bool) -> Self {
        let prefix = &row.name()[..row.name().len() - row.local_name().len()];
        Self { prefix, has_bare_attributes, is_in_prose: false }
    }

    /// Replaces `fields` with the element's.
    pub fn collect(self, element: Node<'a>, fields: &mut Fields<'a>) -> Result<()> {
        fields.clear();
        let mut add = |name, value| {
            match fields.entry(name) {
                Entry::Occupied(field) => field.into_mut().others.push(value),
                Entry::Vacant(field) if field.index() == MAX_COLUMNS => return Err(too_many_names()),
                Entry::Vacant(field) => drop(field.insert(Field { first: value, others: Vec::new() })),
            }
            Ok(())
        };
        let is_word = |part: Node| part.role() == Role::Escaped || !part.value().trim_ascii().is_empty();
        let has_text = element.parts().any(|part| part.is_text() && is_word(part));
        let inner = Self { is_in_prose: self.is_in_prose || has_text, ..self };
        for part in element.parts().filter(|part| is_data(*part)) {
            let name = part.name().strip_prefix(self.prefix).unwrap_or(part.name());
            match part.role() {
                Role::Element => add(name.into(), inner.value(part)),
                _ if self.has_bare_attributes => add(name.into(), Value::Text(part.value().into())),
                _ => add(["@", name].concat().into(), Value::Text(part.value().into())),
            }?;
        }
        if has_text {
            // Words with tags among them make sense only together.
            let text =
                if self.is_in_prose { text(element, element.parts()) } else { text(element, element.descendants()) };
            add(TEXT.into(), Value::Text(text))?;
        }
        Ok(())
    }

    fn value(self, element: Node<'a>) -> Value<'a> {
        if element.parts().any(is_data) {
            Value::Object(element, self)
        } else if element.attributes().any(|attribute| is_nil(attribute) && matches!(attribute.value(), "true" | "1")) {
            Value::Null
        } else {
            Value::Text(text(element, element.parts()))
        }
    }
}

fn too_many_names() -> Error {
    Error::config(format!(
        "an element has over {MAX_COLUMNS} differently named children and attributes, which is the limit. Check the format's `row_tag`."
    ))
}

fn is_nil(attribute: Node) -> bool {
    attribute.name().ends_with(":nil")
}

/// Whether a part is a child, or an attribute that is not addressed to the parser.
fn is_data(part: Node) -> bool {
    match part.role() {
        Role::Element => true,
        Role::Attribute => match part.name().split_once(':') {
            Some(("xmlns", _) | ("xml", "space") | (_, "schemaLocation" | "noNamespaceSchemaLocation")) => false,
            _ => part.name() != "xmlns" && !is_nil(part),
        },
        Role::Text | Role::Escaped => false,
    }
}

/// Text that stands on lines of its own was indented by a pretty-printer, which is undone.
fn text<'a>(element: Node<'a>, parts: impl Iterator<Item = Node<'a>>) -> Cow<'a, str> {
    let (mut text, mut first_escaped, mut after_escaped) = (Cow::Borrowed(""), usize::MAX, 0);
    for part in parts.filter(|part| part.is_text()) {
        if part.role() == Role::Escaped {
            (first_escaped, after_escaped) = (first_escaped.min(text.len()), text.len() + part.value().len());
        }
        text += part.value();
    }
    let start = (text.len() - text.trim_ascii_start().len()).min(first_escaped);
    let end = text.trim_ascii_end().len().max(after_escaped);
    let is_indented = text[..start].contains('\n') && text[end..].contains('\n');
    match is_indented && element.attribute("space") != Some("preserve") {
        true => text[start.min(end)..end].to_owned().into(),
        false => text,
    }
}

impl Field<'_> {
    /// Empty text has no kind, since it is also how an object is left out.
    pub fn kind(&self) -> JsonType {
        match &self.first {
            _ if !self.others.is_empty() => JsonType::Array,
            Value::Object(..) => JsonType::Object,
            Value::Text(text) if !text.is_empty() => JsonType::String,
            _ => JsonType::Null,
        }
    }

    /// Its text, if it occurs once and has no attributes or children.
    pub fn text(&self) -> Option<&str> {
        match &self.first {
            Value::Text(text) if self.others.is_empty() => Some(text),
            _ => None,
        }
    }

    pub fn write(&self, out: &mut Vec<u8>) -> Result<()> {
        if self.others.is_empty() { self.first.write(out) } else { self.write_array(out) }
    }

    pub fn write_array(&self, out: &mut Vec<u8>) -> Result<()> {
        out.push(b'[');
        self.first.write(out)?;
        for value in &self.others {
            out.push(b',');
            value.write(out)?;
        }
        out.push(b']');
        Ok(())
    }

    /// For text in a column whose other rows have attributes too.
    pub fn write_text_object(&self, out: &mut Vec<u8>) -> Result<()> {
        write_object([(TEXT, self)].into_iter(), out)
    }
}

impl Value<'_> {
    fn write(&self, out: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Null => value::null(out),
            Self::Text(text) => value::string(out, text.as_bytes()),
            Self::Object(element, naming) => {
                let mut fields = Fields::default();
                naming.collect(*element, &mut fields)?;
                write_object(fields.iter().map(|(name, field)| (&**name, field)), out)?;
            }
        }
        Ok(())
    }
}

fn write_object<'a>(fields: impl Iterator<Item = (&'a str, &'a Field<'a>)>, out: &mut Vec<u8>) -> Result<()> {
    out.push(b'{');
    for (index, (name, field)) in fields.enumerate() {
        out.extend((index > 0).then_some(b','));
        value::string(out, name.as_bytes());
        out.push(b':');
        field.write(out)?;
    }
    out.push(b'}');
    Ok(())
}
