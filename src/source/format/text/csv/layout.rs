//! Reads the start of a CSV file: its delimiter and its header.

use super::dialect::{Cells, Dialect, Quotes};
use super::options::{CsvOptions, QUOTE_REMEDY, STRAY_QUOTE};
use crate::error::{Error, Result};
use crate::memory::KIB;
use crate::source::format::interface::MAX_COLUMNS;
use crate::source::format::text::blocks::{BlockReader, TextBlock, count_lines, next_line, whole_lines};
use crate::source::format::text::header::{CellKind, Header, HeaderDefinition, TOP_ROWS, header_below, lacks_header};

const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];
/// If this much text has fewer than `TOP_ROWS` lines, those are enough.
const MAX_TOP: usize = 256 * KIB;

pub struct Layout {
    pub dialect: Dialect,
    pub header: Header,
    /// The cells of the header's row, with any blank ones at its end.
    pub width: usize,
    /// The cells that a row must have: those up to the last name.
    min_width: usize,
    pub seems_to_lack_header: bool,
}

/// The first rows under one delimiter.
struct Candidate {
    dialect: Dialect,
    starts: Vec<usize>,
    /// A row with a stray quote has no cells.
    rows: Vec<Vec<CellKind>>,
}

impl Layout {
    /// Leaves `blocks` at the first row of data. `None` if the file has no rows.
    pub fn read(options: &CsvOptions, blocks: &mut BlockReader) -> Result<Option<Self>> {
        skip_lines(blocks, options.skip_before_header)?;
        let (mut dialect, mut is_delimiter_set) = (options.dialect.clone(), options.is_delimiter_set);
        loop {
            blocks.shorten_next();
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
            let Some(chosen) = choose_delimiter(options, &dialect, is_delimiter_set, &block)? else { continue };
            let (layout, data_start) = Self::new(&options.header, chosen, &block)?;
            blocks.put_back(&block, data_start);
            skip_lines(blocks, options.skip_after_header)?;
            return Ok(Some(layout));
        }
    }

    /// Cells past the header may be there if they are blank.
    #[inline]
    pub fn fits(&self, cells: Cells) -> bool {
        let count = cells.ends.len();
        count >= self.min_width && (count <= self.width || cells.filled() <= self.width)
    }

    /// Also returns where the rows of data start.
    fn new(definition: &HeaderDefinition, chosen: Candidate, block: &TextBlock) -> Result<(Self, usize)> {
        let (dialect, seems_to_lack_header) = (chosen.dialect.clone(), lacks_header(&chosen.rows));
        let problem =
            |what: &str, remedy| Error::config(format!("{} {what}. {remedy}.", block.position(chosen.starts[0])));
        if chosen.rows[0].len() > MAX_COLUMNS {
            return Err(problem(
                &format!("has over {MAX_COLUMNS} cells, which is the limit"),
                "Check the file's line breaks",
            ));
        }
        if chosen.rows[0].is_empty() && !matches!(definition, HeaderDefinition::Given(_)) {
            return Err(problem(STRAY_QUOTE, QUOTE_REMEDY));
        }
        if let Some(header) = definition.header(chosen.rows[0].len()) {
            let width = header.named().count();
            return Ok((Self { dialect, header, width, min_width: width, seems_to_lack_header: false }, 0));
        }
        let mut rows = chosen.dialect.rows(&block.text, None);
        let first = rows.next().and_then(|row| Some((row.span.end, row.cells?)));
        let (end, cells) = first.ok_or_else(|| problem(STRAY_QUOTE, QUOTE_REMEDY))?;
        let header = Header::new(cells.iter().map(|cell| String::from_utf8_lossy(cell).trim().into()).enumerate());
        let layout = Self { dialect, header, width: cells.ends.len(), min_width: cells.filled(), seems_to_lack_header };
        Ok((layout, end + usize::from(block.text[end - 1..].starts_with(b"\r\n"))))
    }
}

/// Ends the block that the layout is read from. Its rows must be whole under any delimiter that the file may have.
fn cut(dialect: &Dialect, is_delimiter_set: bool, text: &[u8]) -> usize {
    if text.len() < MAX_TOP && count_lines(text) <= TOP_ROWS {
        return 0;
    }
    let others = DELIMITERS.iter().filter(|other| !is_delimiter_set && **other != dialect.delimiter);
    let whole = |delimiter: &char| {
        Dialect { delimiter: *delimiter, ..dialect.clone() }.whole_rows(text, &mut Quotes::default())
    };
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
fn choose_delimiter(
    options: &CsvOptions,
    dialect: &Dialect,
    is_set: bool,
    block: &TextBlock,
) -> Result<Option<Candidate>> {
    let own = Candidate::new(dialect.clone(), block);
    let Some(first) = own.rows.first() else { return Ok(None) };
    let width = if let HeaderDefinition::Given(names) = &options.header { Some(names.len()) } else { None };
    if is_set && (first.len() > 1 || width == Some(1)) {
        return own.refuse_title(options, block).map(|()| Some(own));
    }
    let others =
        DELIMITERS.into_iter().filter(|other| *other != dialect.delimiter && block.text.contains(&(*other as u8)));
    let others = others.map(|delimiter| Candidate::new(Dialect { delimiter, ..dialect.clone() }, block));
    let mut candidates: Vec<_> = [own].into_iter().chain(others).collect();
    let scores: Vec<_> = candidates.iter().map(|candidate| candidate.score(width)).collect();
    let best = scores.iter().copied().max().flatten();
    let mut winners = (0..candidates.len()).filter(|index| scores[*index] == best && best.is_some());
    let shown = |index: usize| candidates[index].dialect.delimiter.escape_debug();
    let winner = match (winners.next(), winners.next()) {
        (Some(other), _) if is_set && candidates[other].is_regular() => {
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
    let is_settled = is_set || (best.is_some() && candidates[winner].is_regular());
    let suspects = if is_settled { &candidates[winner..=winner] } else { &candidates[..] };
    suspects.iter().try_for_each(|candidate| candidate.refuse_title(options, block))?;
    Ok(Some(candidates.swap_remove(winner)))
}

impl Candidate {
    fn new(dialect: Dialect, block: &TextBlock) -> Self {
        let (mut rows, mut starts, mut kinds, mut first) =
            (dialect.rows(&block.text, None), Vec::new(), Vec::new(), None);
        while starts.len() < TOP_ROWS
            && let Some(row) = rows.next()
        {
            starts.push(row.span.start);
            first.get_or_insert(row.span);
            kinds.push(row.cells.into_iter().flat_map(Cells::iter).map(CellKind::of).collect());
        }
        // Cells are trimmed to tell their kinds, so the rows hold for the spaced dialect too.
        Self { dialect: dialect.clone().spaced_like(&block.text[first.unwrap_or_default()]), starts, rows: kinds }
    }

    /// The rows that have this many cells, with or without the blank ones at their end.
    fn rows_of_width(&self, width: usize) -> usize {
        self.rows.iter().filter(|row| (filled(row)..=row.len()).contains(&width)).count()
    }

    /// How well the delimiter explains the rows. `None` if it does not part the first.
    fn score(&self, given_width: Option<usize>) -> Option<(usize, usize)> {
        let width = given_width.or(self.width())?;
        Some((self.rows_of_width(width), width)).filter(|(rows, _)| *rows > 0 && self.rows[0].len() > 1)
    }

    /// The number of columns, of which those at the header's end may have no name.
    fn width(&self) -> Option<usize> {
        let first = self.rows.first()?;
        [first.len(), filled(first)].into_iter().max_by_key(|width| self.rows_of_width(*width))
    }

    fn is_regular(&self) -> bool {
        self.width().is_some_and(|width| 2 * self.rows_of_width(width) > self.rows.len())
    }

    fn refuse_title(&self, options: &CsvOptions, block: &TextBlock) -> Result<()> {
        let header = (options.header == HeaderDefinition::FromFile).then(|| header_below(&self.rows)).flatten();
        let Some(line) = header.map(|header| block.line_at(self.starts[header])) else { return Ok(()) };
        Err(Error::config(format!(
            "line {line} has more cells than {}, which looks like a title above the header. If it is one, set the format's `skip_rows_before_header` to {}; if not, set its `delimiter` to the right one.",
            block.position(self.starts[0]),
            line - 1
        )))
    }
}

/// The number of cells up to the last one that is not blank.
fn filled(row: &[CellKind]) -> usize {
    row.iter().rposition(|kind| *kind != CellKind::Blank).map_or(0, |last| last + 1)
}
