//! Finds the objects in a file of JSON: one after another, or the items of one array.

use crate::source::format::text::blocks::{next_line, whole_lines};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Sequence,
    /// The opening bracket is already passed.
    Array,
}

impl Layout {
    /// The length of the whole rows at the start of a text that has more after it.
    pub fn whole_rows(self, text: &[u8]) -> usize {
        let mut line_starts = memchr::memrchr_iter(b'\n', text).map(|end| end + 1);
        if self == Self::Sequence
            && let Some(start) = line_starts.find(|start| starts_row(text, *start))
        {
            return start;
        }
        let mut whole = 0;
        while let Some(end) = self.row_end(text, whole) {
            whole = end;
        }
        whole
    }

    /// Where reading goes on after the row at `at` proved to be bad; `None` if that could lose other rows.
    pub fn past_bad_row(self, text: &[u8], at: usize) -> Option<usize> {
        if self == Self::Array {
            // The last item ends at the array's bracket.
            let end = self.row_end(text, at).unwrap_or(text.trim_ascii_end().len().saturating_sub(1).max(at + 1));
            let marks: Vec<_> = text[at..end].iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
            return memchr::memmem::find(&marks, b",{").is_none().then_some(end);
        }
        let end = if text[at] == b'{' { past_bad_object(text, at) } else { next_line(text, at) };
        memchr::memmem::find(&text[at..end], b"}{").is_none().then_some(end)
    }

    /// Goes by brackets and quotes alone, so the row need not be valid. An array's item ends after its comma.
    fn row_end(self, text: &[u8], at: usize) -> Option<usize> {
        let mut at = text.len() - text[at..].trim_ascii_start().len();
        if self == Self::Sequence && *text.get(at)? != b'{' {
            return Some(next_line(text, at)).filter(|end| *end <= whole_lines(text));
        }
        let mut depth = 0usize;
        loop {
            at += 1;
            match *text.get(at - 1)? {
                b'"' => at = past_string(text, at)?,
                b'{' | b'[' => depth += 1,
                b'}' | b']' if depth == 1 && self == Self::Sequence => return Some(at),
                b'}' | b']' => depth = depth.checked_sub(1)?,
                b',' if depth == 0 => return Some(at),
                _ => {}
            }
        }
    }
}

/// It ends where its braces close, or where another object plainly starts.
fn past_bad_object(text: &[u8], start: usize) -> usize {
    let (mut at, mut depth, mut previous) = (start + 1, 1, b'{');
    while let Some(&byte) = text.get(at) {
        match byte {
            b'\n' if depth == 0 => break,
            b'{' if depth == 0 || text[at - 1] == b'\n' || !b"[,:".contains(&previous) => break,
            b'{' => depth += 1,
            b'}' if depth > 0 => depth -= 1,
            b'"' => at = past_string(text, at + 1).unwrap_or_else(|| next_line(text, at)) - 1,
            _ => {}
        }
        previous = if byte.is_ascii_whitespace() { previous } else { byte };
        at += 1;
    }
    at
}

/// `None` if it is not closed on its line.
fn past_string(text: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr::memchr3(b'"', b'\\', b'\n', text.get(at..)?)? + 1;
        match text[at - 1] {
            b'"' => return Some(at),
            b'\\' if text.get(at) != Some(&b'\n') => at += 1,
            _ => return None,
        }
    }
}

/// Inside a value, a brace can only follow a bracket, a comma or a colon. Any other that opens a line starts a row.
fn starts_row(text: &[u8], line: usize) -> bool {
    text[line..].iter().find(|byte| !matches!(byte, b' ' | b'\t')) == Some(&b'{')
        && !matches!(text[..line].trim_ascii_end().last(), Some(b'[' | b',' | b':'))
}

/// The text with null for each `NaN`, `Infinity` and `-Infinity`, as Python writes them. `None` if it has none.
pub fn replace_non_finite(text: &[u8]) -> Option<Vec<u8>> {
    let (mut replaced, mut copied, mut at) = (Vec::new(), 0, 0);
    while let Some(found) = memchr::memchr3(b'"', b'N', b'I', &text[at..]).map(|found| at + found) {
        if text[found] == b'"' {
            at = past_string(text, found + 1).unwrap_or_else(|| next_line(text, found));
            continue;
        }
        at = found + 1;
        if let Some(word) = [&b"NaN"[..], b"Infinity"].into_iter().find(|word| text[found..].starts_with(word)) {
            let before = &text[copied..found];
            replaced.extend_from_slice(before.strip_suffix(b"-").unwrap_or(before));
            replaced.extend_from_slice(b"null");
            (copied, at) = (found + word.len(), found + word.len());
        }
    }
    replaced.extend_from_slice(text.get(copied..).filter(|_| copied > 0)?);
    Some(replaced)
}
