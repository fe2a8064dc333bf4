//! Tells a title above a table from the table's header.

/// The rows of a table that are looked at.
pub const SAMPLE_ROWS: usize = 40;
const MAX_TITLE_ROWS: usize = 10;

#[derive(Clone, Copy)]
pub struct RowOutline {
    /// How many columns the row takes up.
    pub filled: usize,
    pub has_numbers: bool,
}

/// The index of the header, if a wider table with a header of its own starts below the first row.
pub fn header_below(rows: &[RowOutline]) -> Option<usize> {
    let first = rows.first()?;
    let is_header = |index: &usize| {
        let (above, row, below) = (&rows[..*index], &rows[*index], &rows[*index + 1..]);
        let fitting = below.iter().filter(|data| data.filled > first.filled && data.filled <= row.filled).count();
        above.iter().all(|title| (1..row.filled).contains(&title.filled))
            && (!row.has_numbers || (first.filled == 1 && fitting > 0))
            && (2 * fitting > below.len() || (below.is_empty() && *index == 1 && first.filled == 1))
    };
    (1..rows.len().min(MAX_TITLE_ROWS + 1)).find(is_header)
}
