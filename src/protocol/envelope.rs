//! The line parser: checks one message and finds its parts, in one pass.

use std::borrow::Cow;

use serde::Deserialize;

use crate::json::{Cursor, JsonError, Span, Text, Token};

/// The parts of a message. Null counts as absent.
#[derive(Clone, Copy, Default)]
pub struct Envelope<'a> {
    pub kind: Option<Text<'a>>,
    pub state: Option<&'a [u8]>,
    pub trace: Option<&'a [u8]>,
    pub stream: Option<Text<'a>>,
    pub namespace: Option<Text<'a>>,
    /// Absent unless it is an object.
    pub data: Option<Span<'a>>,
    pub emitted_at: Option<i64>,
    pub meta: Option<&'a [u8]>,
    pub partition_id: Option<Text<'a>>,
    pub file_reference: Option<&'a [u8]>,
}

/// One entry of a record's `meta.changes`.
#[derive(Clone, Debug, Deserialize, serde::Serialize)]
pub struct Change<'a> {
    #[serde(default, borrow, deserialize_with = "any_as_text")]
    pub field: Cow<'a, str>,
    #[serde(default, borrow, deserialize_with = "any_as_text")]
    pub change: Cow<'a, str>,
    #[serde(default, borrow, deserialize_with = "any_as_text")]
    pub reason: Cow<'a, str>,
}

/// Consumes a record's `data` object while the line is being checked, so that it is walked only once.
pub trait DataReader<'a> {
    /// `before` holds the parts that came before the data.
    fn read(&mut self, before: &Envelope<'a>, cursor: &mut Cursor<'a>) -> Result<(), JsonError>;
}

/// Remembers the bytes around the last record's data. The next one nearly always has the same before it, and often after.
#[derive(Default)]
pub struct LineParser<'a> {
    opening: &'a [u8],
    opened: Envelope<'a>,
    /// Empty unless it followed `opening`, with which it made `closed`.
    closing: &'a [u8],
    closed: Envelope<'a>,
    line_start: usize,
}

impl<'a> Envelope<'a> {
    /// The changes that the source made to the record.
    #[inline(always)]
    pub fn changes(&self) -> Option<Vec<Change<'a>>> {
        #[derive(Deserialize)]
        struct Meta<'a> {
            #[serde(borrow)]
            changes: Option<Vec<Change<'a>>>,
        }
        match self.meta {
            None | Some(br#"{"changes":[]}"#) => Some(Vec::new()),
            Some(meta) => serde_json::from_slice::<Meta>(meta).ok().map(|meta| meta.changes.unwrap_or_default()),
        }
    }
}

impl<'a> LineParser<'a> {
    /// Reads one message into `message`, and leaves the cursor after its closing brace.
    #[inline(always)]
    pub fn parse(
        &mut self,
        cursor: &mut Cursor<'a>,
        message: &mut Envelope<'a>,
        data: &mut impl DataReader<'a>,
    ) -> Result<(), JsonError> {
        self.line_start = cursor.position();
        let opening = self.opening;
        if opening.is_empty() || !cursor.eat(opening) {
            *message = Envelope::default();
            cursor.expect(b'{')?;
            return if cursor.eat_byte(b'}') { Ok(()) } else { self.message_members(cursor, message, data) };
        }
        let span = read_data(cursor, &self.opened, data)?;
        let data_end = cursor.position();
        if !self.closing.is_empty() && cursor.eat(self.closing) {
            *message = self.closed;
            message.data = span;
            return Ok(());
        }
        *message = self.opened;
        message.data = span;
        if cursor.eat(br#","emitted_at":"#) {
            message.emitted_at = epoch_millis(cursor.token()?);
        }
        if cursor.separator(b'}')? {
            self.record_members(true, cursor, message, data)?;
        }
        if cursor.separator(b'}')? {
            self.message_members(cursor, message, data)?;
        }
        // A second `data` key would have made the opening longer.
        if self.opening.len() == opening.len() {
            (self.closing, self.closed) = (cursor.span_from(data_end).bytes, *message);
        }
        Ok(())
    }

    fn message_members(
        &mut self,
        cursor: &mut Cursor<'a>,
        message: &mut Envelope<'a>,
        data: &mut impl DataReader<'a>,
    ) -> Result<(), JsonError> {
        let mut more = true;
        while more {
            match &*cursor.key()?.decoded() {
                b"type" => message.kind = text(cursor)?,
                b"state" => message.state = present(cursor)?,
                b"trace" => message.trace = present(cursor)?,
                b"record" if cursor.eat_byte(b'{') => {
                    let more = !cursor.eat_byte(b'}');
                    self.record_members(more, cursor, message, data)?;
                }
                _ => drop(present(cursor)?),
            }
            more = cursor.separator(b'}')?;
        }
        Ok(())
    }

    fn record_members(
        &mut self,
        mut more: bool,
        cursor: &mut Cursor<'a>,
        message: &mut Envelope<'a>,
        data: &mut impl DataReader<'a>,
    ) -> Result<(), JsonError> {
        while more {
            match &*cursor.key()?.decoded() {
                b"emitted_at" => message.emitted_at = epoch_millis(cursor.token()?),
                b"stream" => message.stream = text(cursor)?,
                b"namespace" => message.namespace = text(cursor)?,
                b"data" => {
                    (self.opening, self.opened) = (cursor.span_from(self.line_start).bytes, *message);
                    self.closing = &[];
                    message.data = read_data(cursor, message, data)?;
                }
                b"meta" => message.meta = present(cursor)?,
                b"partition_id" => message.partition_id = text(cursor)?,
                b"file_reference" => message.file_reference = present(cursor)?,
                _ => drop(present(cursor)?),
            }
            more = cursor.separator(b'}')?;
        }
        Ok(())
    }
}

#[inline(always)]
fn read_data<'a>(
    cursor: &mut Cursor<'a>,
    before: &Envelope<'a>,
    data: &mut impl DataReader<'a>,
) -> Result<Option<Span<'a>>, JsonError> {
    if cursor.peek() != b'{' {
        return present(cursor).map(|_| None);
    }
    let start = cursor.position();
    data.read(before, cursor)?;
    Ok(Some(cursor.span_from(start)))
}

fn present<'a>(cursor: &mut Cursor<'a>) -> Result<Option<&'a [u8]>, JsonError> {
    let value = cursor.value()?;
    Ok((!value.is_null()).then_some(value.bytes))
}

#[inline(always)]
fn text<'a>(cursor: &mut Cursor<'a>) -> Result<Option<Text<'a>>, JsonError> {
    if cursor.peek() == b'"' { cursor.string().map(Some) } else { present(cursor).map(|_| None) }
}

#[inline(always)]
fn epoch_millis(token: Token) -> Option<i64> {
    let time = match token {
        Token::Number(number) => match number.as_short_integer() {
            Some(millis @ 100_000_000_000..) => return Some(millis),
            _ => number.as_f64(),
        },
        Token::String(text) => fast_float2::parse(text.raw()).ok()?,
        _ => return None,
    };
    Some(as_millis(time))
}

/// A time that would be before 1973 as milliseconds is in seconds, which PyAirbyte sends. One that would be past the year
/// 9999 is in microseconds or nanoseconds.
#[inline(always)]
pub(super) fn as_millis(emitted_at: f64) -> i64 {
    const YEAR_10000: f64 = 253_402_300_800_000.0;
    (match emitted_at {
        ..1e11 => (emitted_at * 1e3).round(),
        ..YEAR_10000 => emitted_at,
        _ if emitted_at < YEAR_10000 * 1e3 => emitted_at / 1e3,
        _ => emitted_at / 1e6,
    }) as i64
}

/// A note on a record is no reason to refuse it.
fn any_as_text<'de: 'a, 'a, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Cow<'a, str>, D::Error> {
    let json = <&serde_json::value::RawValue>::deserialize(deserializer)?.get();
    Ok(match Cursor::new(json.as_bytes()).token() {
        Ok(Token::String(text)) => text.to_text().into(),
        Ok(Token::Null) => "".into(),
        _ => json.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Skipper;

    impl<'a> DataReader<'a> for Skipper {
        fn read(&mut self, _: &Envelope<'a>, cursor: &mut Cursor<'a>) -> Result<(), JsonError> {
            cursor.value().map(drop)
        }
    }

    #[test]
    fn a_line_means_the_same_whatever_came_before_it() {
        let openings =
            [r#"{"type":"RECORD","record":{"stream":"a","#, r#"{"record":{"#, r#"{"record":{"emitted_at":7,"#];
        let closings = [
            "}}",
            r#","emitted_at":1}}"#,
            r#","emitted_at":12}}"#,
            r#","stream":"b","meta":{}},"type":"LOG"}"#,
            r#","data":{"second":1}}}"#,
            r#"},"record":{"data":null}}"#,
        ];
        let mut rng = fastrand::Rng::with_seed(1);
        let line = |number: usize| {
            let data = if rng.u8(..9) == 0 { "null".into() } else { format!(r#"{{"n":{}}}"#, number % 2) };
            format!(r#"{}"data":{data}{}"#, openings[number / 20 % 3], rng.choice(closings).unwrap())
        };
        let lines: Vec<_> = (0..5_000).map(line).collect();
        fn parts<'a>(parser: &mut LineParser<'a>, line: &'a str) -> String {
            let (mut cursor, mut message) = (Cursor::new(line.as_bytes()), Envelope::default());
            parser.parse(&mut cursor, &mut message, &mut Skipper).unwrap();
            let Envelope { kind, stream, data, emitted_at, meta, .. } = message;
            format!("{:?}", (kind, stream, data, emitted_at, meta, cursor.position()))
        }
        let mut parser = LineParser::default();
        for line in &lines {
            assert_eq!(parts(&mut parser, line), parts(&mut LineParser::default(), line), "{line}");
        }
    }
}
