//! A stream's key and cursor, and whether a table already has one row for each key.

use iceberg::spec::{NestedFieldRef, Operation, PrimitiveType};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{Error, Result};
use crate::protocol::catalog::ConfiguredStream;
use crate::protocol::output;
use crate::schema::Type;
use crate::table::catalog::Head;
use crate::table::schema::{CatalogColumns, Fields, descendants, iceberg_type, property_at, source_paths};
use crate::table::snapshot::Draft;

/// Change data capture sets this in a record that tells of a deleted row.
pub const DELETED_AT: &str = "_ab_cdc_deleted_at";
const PROPERTY: &str = "airbyte.deduplicated";

/// The source's names that lead to a field.
type Path = Vec<String>;

pub struct Dedup {
    pub key: Vec<Path>,
    pub cursor: Option<Path>,
    pub cursor_order: CursorOrder,
    /// The cursor is a position in a database's log, which can start again between runs.
    pub has_log_cursor: bool,
}

/// How a cursor is compared if its column holds text.
#[derive(Clone, PartialEq)]
pub enum CursorOrder {
    Text,
    /// By the catalog's type.
    Typed(PrimitiveType),
    /// For a union: numbers by their value, above all other values, which go by their text.
    NumbersThenText,
}

/// Says that a snapshot had one row for each key.
#[derive(Deserialize, Serialize)]
struct Mark {
    snapshot: Option<i64>,
    key: Vec<Path>,
}

impl Dedup {
    pub fn new(configured: &ConfiguredStream, columns: &CatalogColumns) -> Result<Self> {
        let name = configured.stream.full_name();
        let malformed = |field| {
            Error::config(format!(
                r#"The `{field}` of stream `{name}` is malformed. Write a key as [["id"], ["address", "zip"]], and a cursor as ["updated_at"]."#
            ))
        };
        let key = configured.primary_key.iter().flat_map(items).map(path_of).collect::<Option<Vec<_>>>();
        let mut key = key.ok_or_else(|| malformed("primary_key"))?;
        key.retain(|path| !path.is_empty());
        key.sort();
        key.dedup();
        if key.is_empty() {
            return Err(Error::config(format!(
                "Stream `{name}` asks for `append_dedup`, but has no `primary_key`. Choose one, or use `append`."
            )));
        }
        if let Some(path) = key.iter().find(|path| property_at(&columns.properties, path).is_none()) {
            return Err(Error::config(format!(
                "The `primary_key` of stream `{name}` names the field `{}`, which its schema does not have. Select that \
                 field, or choose another key.",
                path.join(".")
            )));
        }
        let cursor =
            configured.cursor_field.as_ref().map(|json| path_of(json).ok_or_else(|| malformed("cursor_field")));
        let mut cursor = cursor.transpose()?.filter(|path| !path.is_empty());
        let has_log_cursor = cursor.iter().flatten().next_back().is_some_and(|name| name.starts_with("_ab_cdc_"));
        if let Some(path) = cursor.take_if(|path| property_at(&columns.properties, path).is_none()) {
            output::warn(&format!(
                "The `cursor_field` of stream `{name}` names `{}`, which its schema does not have. Of two records with one \
                 key, the later one wins.",
                path.join(".")
            ));
        }
        let order_in = |properties| match property_at(properties, cursor.as_ref()?)? {
            Type::Scalar(scalar) => {
                Some(iceberg_type(*scalar)).filter(|ty| *ty != PrimitiveType::String).map(CursorOrder::Typed)
            }
            Type::Union(_) => Some(CursorOrder::NumbersThenText),
            Type::Null | Type::Object(_) | Type::Array(_) => None,
        };
        let cursor_order = order_in(&columns.properties).or(order_in(&columns.declared)).unwrap_or(CursorOrder::Text);
        Ok(Self { key, cursor, cursor_order, has_log_cursor })
    }

    /// The fields whose spelling counts once they are text: those of the key, and a cursor that has no type of its own.
    pub fn compared_as_stored(&self, written: &Fields) -> Result<Vec<NestedFieldRef>> {
        let (mut fields, cursor) = self.columns(written)?;
        fields.extend(cursor.filter(|_| self.cursor_order == CursorOrder::Text && !self.has_log_cursor));
        Ok(descendants(&fields))
    }

    /// The columns of the key, and that of the cursor.
    pub fn columns(&self, written: &Fields) -> Result<(Vec<NestedFieldRef>, Option<NestedFieldRef>)> {
        let paths = source_paths(written);
        let find = |path: &Path| match paths.iter().find(|(known, _)| known == path) {
            Some((_, field)) => Ok(field.clone()),
            None => Err(Error::config(format!(
                "The key or cursor `{}` lies in a column that the table holds as text, since its type has changed. Refresh \
                 the stream, or choose another field.",
                path.join(".")
            ))),
        };
        Ok((self.key.iter().map(find).collect::<Result<_>>()?, self.cursor.as_ref().map(find).transpose()?))
    }

    /// The key that the table was last deduplicated by.
    pub fn last_key(head: &Head) -> Vec<Path> {
        mark(head).map(|mark| mark.key).unwrap_or_default()
    }

    /// Whether the table was deduplicated by this key, and has gained no row since.
    pub fn holds_for(&self, head: &Head) -> bool {
        let Some(mark) = mark(head).filter(|mark| mark.key == self.key) else { return false };
        let parent_with_all_rows = |id: &Option<i64>| {
            let snapshot = head.metadata.snapshot_by_id((*id)?)?;
            matches!(snapshot.summary().operation, Operation::Replace | Operation::Delete)
                .then(|| snapshot.parent_snapshot_id())
        };
        let ancestors = std::iter::successors(Some(head.metadata.current_snapshot_id()), parent_with_all_rows);
        ancestors.take(head.metadata.snapshots().len() + 1).any(|id| id == mark.snapshot)
    }

    /// Records that the draft's rows have distinct keys.
    pub fn mark(&self, draft: Draft) -> Result<Draft> {
        let mark = Mark { snapshot: draft.metadata.current_snapshot_id(), key: self.key.clone() };
        set_mark(draft, &mark)
    }

    /// For an append. Its rows are null in the parts of the last key that it lacks, and must not merge for that later.
    pub fn forget_absent_parts(draft: Draft, head: &Head, written: &Fields) -> Result<Draft> {
        let Some(mut mark) = mark(head) else { return Ok(draft) };
        let paths = source_paths(written);
        mark.key.retain(|part| paths.iter().any(|(path, _)| path == part));
        set_mark(draft, &mark)
    }
}

fn set_mark(draft: Draft, mark: &Mark) -> Result<Draft> {
    draft.set_property(PROPERTY, &serde_json::to_string(mark).unwrap_or_default())
}

/// Whether a field is the other, or lies in it. Both are paths as `_airbyte_meta.changes` spells them.
pub fn lies_in(inner: &str, outer: &str) -> bool {
    inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// A catalog that was typed by hand may have one name in place of a list.
fn items(json: &Value) -> &[Value] {
    json.as_array().map_or(std::slice::from_ref(json), Vec::as_slice)
}

fn path_of(json: &Value) -> Option<Path> {
    items(json).iter().map(|name| name.as_str().map(String::from)).collect()
}

fn mark(head: &Head) -> Option<Mark> {
    serde_json::from_str(head.property(PROPERTY)?).ok()
}
