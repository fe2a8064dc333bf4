//! Reads the start of a CSV file: its delimiter and the names of its columns.

use super::Csv;
use super::dialect::Dialect;
use crate::error::{Error, Result};
use crate::source::format::interface::MAX_COLUMNS;
use crate::source::format::text::blocks::{BlockReader, TextBlock, next_line, whole_lines};
use crate::source::format::text::header::{RowOutline, SAMPLE_ROWS, header_below};
use crate::source::format::text::options::flaw;

const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];

pub enum Names {
    FromFile,
    Numbered,
    Given(Vec<String>),
}

pub struct Header {
    pub dialect: Dialect,
    pub names: Vec<String>,
}

/// The first rows under one delimiter.
struct Trial {
    dialect: Dialect,
    rows: Vec<Sampled>,
}

struct Sampled {
    start: usize,
    width: usize,
    filled: usize,
    has_numbers: bool,
}

/// Leaves `blocks` at the first row of data. `None` if the file has no rows.
pub fn read(csv: &Csv, blocks: &mut BlockReader) -> Result<Option<Header>> {
    skip_lines(blocks, csv.skip_before_header)?;
    let (mut dialect, mut is_delimiter_set) = (csv.dialect.clone(), csv.is_delimiter_set);
    loop {
        let Some(block) = blocks.next(|text| cut(&dialect, is_delimiter_set, text))? else { return Ok(None) };
        let first_line = next_line(&block.text, 0);
        // Excel's way to name the delimiter.
        if let Some([delimiter @ 0..0x80, b'\r' | b'\n', ..]) = block.text.strip_prefix(b"sep=") {
            (dialect.delimiter, is_delimiter_set) = (char::from(*delimiter), true);
            blocks.put_back(&block, first_line);
            continue;
        }
        if block.text[..first_line].contains(&0) {
            return Err(Error::config(
                "it starts with NUL bytes. If it is UTF-16, set the format's `encoding` to `utf-16-le` or `utf-16-be`; otherwise check the stream's `globs`.",
            ));
        }
        let Some(dialect) = choose_delimiter(csv, &dialect, is_delimiter_set, &block)? else { continue };
        let (names, end) = names(csv, &dialect, &block)?;
        blocks.put_back(&block, end);
        skip_lines(blocks, csv.skip_after_header)?;
        return Ok(Some(Header { dialect, names }));
    }
}

/// The rest of the block is put back, so only the first row must be whole, under any delimiter that it may have.
fn cut(dialect: &Dialect, is_delimiter_set: bool, text: &[u8]) -> usize {
    let others = DELIMITERS.iter().filter(|_| !is_delimiter_set);
    let whole = |delimiter: &char| Dialect { delimiter: *delimiter, ..dialect.clone() }.whole_rows(text);
    others.chain([&dialect.delimiter]).map(whole).min().unwrap_or(0)
}

fn skip_lines(blocks: &mut BlockReader, mut lines: u64) -> Result<()> {
    while lines > 0
        && let Some(block) = blocks.next(whole_lines)?
    {
        let mut at = 0;
        while lines > 0 && at < block.text.len() {
            (at, lines) = (next_line(&block.text, at), lines - 1);
        }
        blocks.put_back(&block, at);
    }
    Ok(())
}

/// `None` if the block has no rows.
fn choose_delimiter(csv: &Csv, dialect: &Dialect, is_set: bool, block: &TextBlock) -> Result<Option<Dialect>> {
    let own = Trial::new(dialect.clone(), block);
    let Some(first) = own.rows.first() else { return Ok(None) };
    let width = if let Names::Given(names) = &csv.names { Some(names.len()) } else { None };
    if is_set && (first.width > 1 || width == Some(1)) {
        own.refuse_title(csv, block)?;
        return Ok(Some(own.dialect));
    }
    let others = DELIMITERS.into_iter().filter(|other| *other != dialect.delimiter);
    let others = others.map(|delimiter| Trial::new(Dialect { delimiter, ..dialect.clone() }, block));
    let mut trials: Vec<_> = [own].into_iter().chain(others).collect();
    let scores: Vec<_> = trials.iter().map(|trial| trial.score(width)).collect();
    let best = scores.iter().copied().max().flatten();
    let mut winners = (0..trials.len()).filter(|index| scores[*index] == best && best.is_some());
    let shown = |index: usize| trials[index].dialect.delimiter.escape_debug();
    let winner = match (winners.next(), winners.next()) {
        (Some(other), _) if is_set && trials[other].is_regular() => {
            return Err(Error::config(format!(
                "its cells are parted by `{}`, not by the format's `delimiter` `{}`. Change `delimiter`, or leave it out.",
                shown(other),
                shown(0)
            )));
        }
        (Some(one), Some(other)) if !is_set && width != Some(1) => {
            return Err(Error::config(format!(
                "its cells could be parted by `{}` or by `{}`. Set the format's `delimiter`.",
                shown(one),
                shown(other)
            )));
        }
        (Some(winner), _) if !is_set => winner,
        _ => 0,
    };
    // A title can hold any delimiter or none, so the table below it is looked for under each.
    let is_settled = is_set || (best.is_some() && trials[winner].is_regular());
    let suspects = if is_settled { &trials[winner..=winner] } else { &trials[..] };
    suspects.iter().try_for_each(|trial| trial.refuse_title(csv, block))?;
    Ok(Some(trials.swap_remove(winner).dialect))
}

impl Trial {
    fn new(dialect: Dialect, block: &TextBlock) -> Self {
        let first = dialect.rows(&block.text).next().map(|row| row.span);
        let dialect = dialect.spaced_like(&block.text[first.unwrap_or_default()]);
        let (mut rows, mut sampled) = (dialect.rows(&block.text), Vec::new());
        while sampled.len() < SAMPLE_ROWS
            && let Some(row) = rows.next()
        {
            let is_number = |cell: &[u8]| fast_float2::parse::<f64, _>(cell.trim_ascii()).is_ok();
            let (width, filled, has_numbers) = row
                .cells
                .map_or((0, 0, false), |cells| (cells.ends.len(), cells.filled(), cells.iter().any(is_number)));
            sampled.push(Sampled { start: row.span.start, width, filled, has_numbers });
        }
        Self { rows: sampled, dialect }
    }

    fn rows_of_width(&self, width: usize) -> usize {
        self.rows.iter().filter(|row| (row.filled..=row.width).contains(&width)).count()
    }

    /// How well the delimiter explains the rows; `None` if it does not part the first.
    fn score(&self, given_width: Option<usize>) -> Option<(usize, usize)> {
        let first = self.rows.first()?;
        let width = given_width.unwrap_or(first.filled);
        Some((self.rows_of_width(width), width)).filter(|(rows, _)| first.width > 1 && *rows > 0)
    }

    fn is_regular(&self) -> bool {
        self.rows.first().is_some_and(|first| 2 * self.rows_of_width(first.filled) > self.rows.len())
    }

    /// Fails if a wider table, with a header of its own, starts further down.
    fn refuse_title(&self, csv: &Csv, block: &TextBlock) -> Result<()> {
        let (Names::FromFile, Some(first)) = (&csv.names, self.rows.first()) else { return Ok(()) };
        let outlines = self.rows.iter().map(|row| RowOutline { filled: row.filled, has_numbers: row.has_numbers });
        let Some(header) = header_below(&outlines.collect::<Vec<_>>()) else { return Ok(()) };
        let line = block.line_at(self.rows[header].start);
        Err(Error::config(format!(
            "line {line} has more cells than {}, which looks like a title above the header. If it is one, set the format's `skip_rows_before_header` to {}; if not, set its `delimiter` to the right one.",
            block.place(first.start),
            line - 1
        )))
    }
}

/// The names, and where the rows of data start.
fn names(csv: &Csv, dialect: &Dialect, block: &TextBlock) -> Result<(Vec<String>, usize)> {
    if let Names::Given(names) = &csv.names {
        return Ok((names.clone(), 0));
    }
    let mut rows = dialect.rows(&block.text);
    let row = rows.next().expect("the delimiter was chosen from a row");
    let problem =
        |what: String, remedy: &str| Error::config(format!("{} {what}. {remedy}.", block.place(row.span.start)));
    let cells = row.cells.ok_or_else(|| problem(super::STRAY_QUOTE.into(), super::QUOTE_REMEDY))?;
    if cells.ends.len() > MAX_COLUMNS {
        return Err(problem(
            format!("has over {MAX_COLUMNS} cells, which is the limit"),
            "Check the file's line breaks",
        ));
    }
    if matches!(csv.names, Names::Numbered) {
        return Ok(((0..cells.ends.len()).map(|index| format!("f{index}")).collect(), 0));
    }
    let names: Vec<String> =
        cells.iter().take(cells.filled()).map(|cell| String::from_utf8_lossy(cell).trim().into()).collect();
    if let Some(flaw) = flaw(&names) {
        let remedy = "Correct it, or set the format's `skip_rows_before_header` or `header_definition`";
        return Err(problem(format!("is the header, and {flaw}"), remedy));
    }
    let has_line_feed = block.text[row.span.end - 1..].starts_with(b"\r\n");
    Ok((names, row.span.end + usize::from(has_line_feed)))
}
