//! Gathers the columns of the files that discovery samples.

use indexmap::IndexMap;
use serde_json::Value;

use super::text::infer::{CellCounts, TableSample};
use crate::protocol::output::list;
use crate::source::record::Warnings;
use crate::source::record::schema::{Columns, merge};

/// The options that can give a column of text a type, each with why the column needs it.
const HINTS: [(&str, &str); 3] = [
    (
        "decimal_separator",
        "their numbers have a decimal comma or grouped thousands. Set the format's `decimal_separator` to `.` or `,`",
    ),
    (
        "null_values",
        "a few of their cells do not fit the type of the others. If those mean that a value is missing, list them in the format's `null_values`",
    ),
    ("inference_type", "some of their values are stored as text. To convert those, set the format's `inference_type`"),
];

#[derive(Default)]
pub struct Discovery {
    columns: IndexMap<String, Found>,
    pub warnings: Warnings,
}

#[derive(Default)]
struct Found {
    /// From the files that state or show a type for the column.
    schema: Option<Value>,
    /// From the files in which its type is to be inferred from cells.
    cells: CellCounts,
}

impl Discovery {
    pub fn add_columns(&mut self, columns: Columns) {
        for (name, schema) in columns {
            let known = &mut self.column(name).schema;
            *known = Some(known.as_ref().map_or_else(|| schema.clone(), |known| merge(known, &schema)));
        }
    }

    pub fn add_table(&mut self, table: TableSample) {
        table.finish().for_each(|(name, cells)| self.column(name).cells.merge(cells));
    }

    /// The names of the columns that earlier files had.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.keys().map(String::as_str)
    }

    /// Returns the columns, and warnings about those that `is_wanted` takes.
    pub fn finish(self, is_wanted: impl Fn(&str) -> bool) -> (Columns, Vec<String>) {
        let mut warnings = self.warnings.into_messages();
        for (option, why) in HINTS {
            let columns = self.columns.iter().filter(|(_, found)| found.cells.helpful_option() == Some(option));
            let names: Vec<_> =
                columns.filter(|(name, _)| is_wanted(name)).map(|(name, _)| format!("`{name}`")).collect();
            if !names.is_empty() {
                warnings.push(format!("some columns stay text ({}), because {why}.", list(&names)));
            }
        }
        let schema = |Found { schema, cells }| match schema {
            Some(schema) if cells.is_empty() => schema,
            schema => merge(&schema.unwrap_or_else(|| cells.schema()), &cells.schema()),
        };
        (self.columns.into_iter().map(|(name, found)| (name, schema(found))).collect(), warnings)
    }

    fn column(&mut self, name: String) -> &mut Found {
        self.columns.entry(name).or_default()
    }
}
