//! Walks the objects of a block, and deals with those that are not valid JSON.

use super::rows::{Layout, replace_non_finite};
use crate::error::{Error, Result};
use crate::json::{Cursor, JsonError, MAX_DEPTH};
use crate::source::format::text::blocks::TextBlock;
use crate::source::record::Position;

/// Takes the objects of a block. Each `object` is followed by `accept`, `reject` or `discard`.
pub trait Visitor {
    /// Reads the object at the start of `text`, over which `cursor` runs.
    fn object(&mut self, text: &[u8], cursor: &mut Cursor) -> Result<(), JsonError>;
    fn accept(&mut self, position: impl FnOnce() -> Position) -> Result<()>;
    fn reject(&mut self, position: impl FnOnce() -> Position, problem: &str) -> Result<()>;
    /// Forgets the object, which will be read again.
    fn discard(&mut self) {}
}

pub fn unclosed_array() -> Error {
    Error::config("its array is never closed, so the file is cut short. Replace it.")
}

pub fn parse(layout: Layout, block: &TextBlock, visitor: &mut impl Visitor) -> Result<()> {
    parse_rows(layout, block, true, visitor)
}

fn parse_rows(
    layout: Layout,
    block: &TextBlock,
    mut may_have_non_finite: bool,
    visitor: &mut impl Visitor,
) -> Result<()> {
    let mut at = 0;
    loop {
        at = block.text.len() - block.text[at..].trim_ascii_start().len();
        let (text, position) = (&block.text[at..], || block.position(at));
        match (layout, text) {
            (Layout::Array, []) if block.is_last => return Err(unclosed_array()),
            (_, []) => return Ok(()),
            (Layout::Array, [b']', rest @ ..]) if block.is_last && rest.trim_ascii().is_empty() => return Ok(()),
            (Layout::Array, [b']', ..]) => {
                return Err(Error::config(format!(
                    "{} ends the file's array, but more follows. Write one array of objects, or one object a line.",
                    position()
                )));
            }
            _ => {}
        }
        let mut cursor = Cursor::across_lines(text);
        let outcome = if text[0] == b'{' { visitor.object(text, &mut cursor) } else { Err(JsonError::Syntax) };
        match outcome.and_then(|()| separator(layout, &text[cursor.position()..]).ok_or(JsonError::Syntax)) {
            Ok(separator) => {
                visitor.accept(position)?;
                at += cursor.position() + separator;
            }
            Err(json_error) => {
                // Only now is it worth looking for Python's NaN, and then once for the rest of the block.
                if std::mem::take(&mut may_have_non_finite)
                    && let Some(text) = replace_non_finite(text)
                {
                    visitor.discard();
                    return parse_rows(
                        layout,
                        &TextBlock { text, first_line: block.line_at(at), ..*block },
                        false,
                        visitor,
                    );
                }
                let next = layout.past_bad_row(&block.text, at);
                let problem = describe(json_error, &block.text[at..next.unwrap_or(block.text.len())]);
                let next = next.ok_or_else(|| {
                    Error::config(format!("{} {problem}, and where it ends cannot be told. Correct it.", position()))
                })?;
                visitor.reject(position, &problem)?;
                at = next;
            }
        }
    }
}

/// Says what is wrong with a row, without quoting it.
#[cold]
fn describe(json_error: JsonError, row: &[u8]) -> String {
    let error = serde_json::from_slice::<serde::de::IgnoredAny>(row.trim_ascii_end()).err().filter(|_| row[0] == b'{');
    let Some(error) = error.filter(|_| json_error == JsonError::Syntax) else {
        return match json_error {
            JsonError::Syntax => "does not start a JSON object".into(),
            JsonError::TooDeep => format!("is nested over {MAX_DEPTH} deep, which is the limit"),
        };
    };
    format!("is not valid JSON ({} of the row)", error.to_string().replace("line 1 column", "column"))
}

/// The length of what parts an object from the next; `None` if something else follows it.
#[inline]
fn separator(layout: Layout, rest: &[u8]) -> Option<usize> {
    if layout == Layout::Sequence {
        let next = rest.iter().find(|byte| !matches!(byte, b' ' | b'\t'));
        return matches!(next, None | Some(b'\n' | b'\r' | b'{')).then_some(0);
    }
    match rest.trim_ascii_start() {
        [b',', after @ ..] => Some(rest.len() - after.len()),
        [] | [b']', ..] => Some(0),
        _ => None,
    }
}
