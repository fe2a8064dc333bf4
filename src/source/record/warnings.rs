//! What a sync met that the user should hear of once, at its end.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::protocol::output::{list, warn};

const MAX_NAMES: usize = 100;

#[derive(Default)]
pub struct Warnings {
    pub skipped: u64,
    /// Where the first skipped row is, and what is wrong with it.
    pub first_skipped: Option<String>,
    pub uncast: u64,
    pub uncast_columns: Names,
    pub dropped_columns: Names,
    pub unread_sheets: Names,
}

/// The first few of some names.
#[derive(Default)]
pub struct Names(BTreeSet<Arc<str>>);

impl Names {
    pub fn add(&mut self, name: &str) {
        if self.0.len() < MAX_NAMES && !self.0.contains(name) {
            self.0.insert(name.into());
        }
    }

    fn list(&self) -> String {
        list(&self.0.iter().map(ToString::to_string).collect::<Vec<_>>())
    }
}

impl Warnings {
    pub fn add(&mut self, file: &str, later: Self) {
        self.skipped += later.skipped;
        self.uncast += later.uncast;
        if self.first_skipped.is_none() {
            self.first_skipped = later.first_skipped.map(|row| format!("in {file}, {row}"));
        }
        later.uncast_columns.0.iter().for_each(|name| self.uncast_columns.add(name));
        later.dropped_columns.0.iter().for_each(|name| self.dropped_columns.add(name));
        later.unread_sheets.0.iter().for_each(|name| self.unread_sheets.add(name));
    }

    pub fn report(self, stream: &str) {
        if let Some(first) = self.first_skipped {
            warn(&format!("Stream `{stream}`: {} bad row(s) were skipped. The first: {first}.", self.skipped));
        }
        if self.uncast > 0 {
            warn(&format!(
                "Stream `{stream}`: {} value(s) do not fit their column's type and were sent as text, in {}. Check `null_values`, `input_schema` and the date formats.",
                self.uncast,
                self.uncast_columns.list()
            ));
        }
        if !self.dropped_columns.0.is_empty() {
            warn(&format!(
                "Stream `{stream}`: columns that the catalog lacks were left out: {}. Refresh the schema to get them.",
                self.dropped_columns.list()
            ));
        }
        if !self.unread_sheets.0.is_empty() {
            warn(&format!(
                "Stream `{stream}`: only the first sheet was read, and not {}. Set the format's `sheet_name` to choose one.",
                self.unread_sheets.list()
            ));
        }
    }
}
