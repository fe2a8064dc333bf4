//! What a sync or a discovery met that the user should hear of once, at its end.

use std::collections::BTreeSet;

use crate::protocol::output::list;

const MAX_NAMES: usize = 100;

#[derive(Default)]
pub struct Warnings {
    pub(super) skipped: u64,
    /// Where the first skipped row is, and what is wrong with it.
    pub(super) first_skipped: Option<String>,
    pub(super) uncast: u64,
    pub(super) uncast_columns: Names,
    pub(super) dropped_columns: Names,
    pub unread_sheets: Names,
    pub files_without_header: Names,
    pub files_with_totals: Names,
}

/// The first few of some names.
#[derive(Default)]
pub struct Names(BTreeSet<String>);

impl Names {
    pub fn add(&mut self, name: &str) {
        if self.0.len() < MAX_NAMES && !self.0.contains(name) {
            self.0.insert(name.into());
        }
    }

    fn merge(&mut self, later: Self) {
        later.0.iter().for_each(|name| self.add(name));
    }

    fn list(self) -> Option<String> {
        (!self.0.is_empty()).then(|| list(&Vec::from_iter(self.0)))
    }
}

impl Warnings {
    /// `later` is from this file.
    pub fn merge(&mut self, file: &str, later: Self) {
        self.skipped += later.skipped;
        self.uncast += later.uncast;
        if self.first_skipped.is_none() {
            self.first_skipped = later.first_skipped.map(|row| format!("in {file}, {row}"));
        }
        self.uncast_columns.merge(later.uncast_columns);
        self.dropped_columns.merge(later.dropped_columns);
        self.unread_sheets.merge(later.unread_sheets);
        self.files_without_header.merge(later.files_without_header);
        self.files_with_totals.merge(later.files_with_totals);
    }

    /// Each completes "Stream `name`: ".
    pub fn into_messages(self) -> Vec<String> {
        let (skipped, uncast) = (self.skipped, self.uncast);
        let messages = [
            self.first_skipped.map(|first| format!("{skipped} bad row(s) were skipped. The first: {first}.")),
            self.uncast_columns.list().map(|columns| format!(
                "{uncast} value(s) do not fit their column's type and were sent as text, in {columns}. Check `null_values`, `decimal_separator`, `input_schema` and the date formats."
            )),
            self.dropped_columns.list().map(|columns| format!(
                "columns that the catalog lacks were left out: {columns}. Refresh the schema to get them."
            )),
            self.unread_sheets.list().map(|sheets| format!(
                "one sheet of each workbook was read, and not {sheets}. Set the format's `sheet_name` to choose one, or to `*` for all."
            )),
            self.files_without_header.list().map(|files| format!(
                "the first row was taken as the header, though it looks like the rows below it, in {files}. If there is no header, set the format's `header_definition`."
            )),
            self.files_with_totals.list().map(|files| format!(
                "the last row looks like a row of totals, and counts as a record, in {files}. Remove it, or filter it out in the destination."
            )),
        ];
        messages.into_iter().flatten().collect()
    }
}
