//! Turns a block of whole lines into rows and events. Blocks are independent, so every core can work on one.

use std::cell::Cell;
use std::ops::Range;

use super::block::{Event, ParsedBlock, RowSpan};
use super::file_reference::FileKeys;
use super::line_error::{LineError, unknown_stream, unreadable, unusable};
use super::rewrite::rewrite;
use super::warning_counts::WarningCounts;
use crate::destination::plan::SyncPlan;
use crate::error::Failure;
use crate::format::{Metadata, OnInvalid, RawId, RowWriter};
use crate::json::{Cursor, JsonError, Member, Span, Text, last_value};
use crate::memory::KIB;
use crate::protocol::envelope::{DataReader, Envelope, LineParser};
use crate::protocol::state::{self, Count, State, Trace};

const IGNORED_TYPES: [&[u8]; 7] =
    [b"LOG", b"TRACE", b"CONTROL", b"SPEC", b"CATALOG", b"DESTINATION_CATALOG", b"CONNECTION_STATUS"];

thread_local! {
    /// How much this thread's last block grew or shrank, which sizes the buffer for the next one's rows.
    static ROW_BYTES_PER_KIB: Cell<usize> = const { Cell::new(KIB) };
}

/// `input` ends with a line feed.
pub fn parse(plan: &SyncPlan, file_keys: &FileKeys, input: &[u8]) -> ParsedBlock {
    let valid = simdutf8::compat::from_utf8(input).map_or_else(|error| error.valid_up_to(), str::len);
    let text = &input[..memchr::memrchr(b'\n', &input[..valid]).map_or(0, |end| end + 1)];
    let mut parser = BlockParser {
        plan,
        file_keys,
        block: ParsedBlock::default(),
        rows: Vec::with_capacity(text.len() / KIB * (ROW_BYTES_PER_KIB.get() / 8 * 9).min(3 * KIB)),
        raw_id: RawId::first(),
        now: chrono::Utc::now().timestamp_millis(),
        data: DataParser { plan, writer: RowWriter::default(), read_as: None, last_named: None, last_stream: 0 },
        members: Vec::new(),
        partition: String::new(),
    };
    let (mut cursor, mut lines) = (Cursor::new(text), LineParser::default());
    let mut message = Envelope::default();
    while cursor.position() < text.len() && parser.block.error.is_none() {
        match parser.line(&mut lines, &mut cursor, &mut message) {
            Ok(()) => parser.block.lines += 1,
            Err(error) => parser.block.error = Some(error),
        }
    }
    let BlockParser { mut block, rows, .. } = parser;
    ROW_BYTES_PER_KIB.set(rows.len() / (text.len() / KIB).max(1));
    if valid < input.len() {
        block.error.get_or_insert("is not UTF-8. Send the messages in UTF-8".into());
    }
    ParsedBlock { rows: rows.into_boxed_slice().into(), ..block }
}

struct BlockParser<'a> {
    plan: &'a SyncPlan,
    file_keys: &'a FileKeys,
    block: ParsedBlock,
    rows: Vec<u8>,
    raw_id: RawId,
    now: i64,
    data: DataParser<'a>,
    members: Vec<Member<'a>>,
    partition: String,
}

/// Reads `data` for the stream that the line seems to be of, since its name may come later.
struct DataParser<'a> {
    plan: &'a SyncPlan,
    writer: RowWriter<'a>,
    read_as: Option<usize>,
    /// The last namespace and name that were looked up, and the stream that they found.
    last_named: Option<(Option<Text<'a>>, Text<'a>)>,
    last_stream: usize,
}

impl<'a> DataParser<'a> {
    #[inline(always)]
    fn stream_of(&mut self, message: &Envelope<'a>) -> Option<usize> {
        // The line parser reuses the parts of a line that begins like the last one, so their addresses are equal.
        let place = |text: &Option<Text>| text.as_ref().map(Text::place);
        match &self.last_named {
            Some((namespace, name))
                if place(&message.stream) == Some(name.place()) && place(&message.namespace) == place(namespace) =>
            {
                Some(self.last_stream)
            }
            _ => self.look_up(message.namespace, message.stream?),
        }
    }

    #[inline(never)]
    fn look_up(&mut self, namespace: Option<Text<'a>>, name: Text<'a>) -> Option<usize> {
        let spelling = |(namespace, name): (Option<Text<'a>>, Text<'a>)| (name.raw(), namespace.map(|text| text.raw()));
        if self.last_named.map(spelling) != Some(spelling((namespace, name))) {
            let namespace = namespace.map(|text| text.decoded()).unwrap_or_default();
            self.last_stream = self.plan.index.find(&namespace, &name.decoded())?;
        }
        self.last_named = Some((namespace, name));
        Some(self.last_stream)
    }
}

impl<'a> DataReader<'a> for DataParser<'a> {
    #[inline(always)]
    fn read(&mut self, before: &Envelope<'a>, cursor: &mut Cursor<'a>) -> Result<(), JsonError> {
        let stream = self.stream_of(before).unwrap_or(self.last_stream);
        self.read_as = Some(stream);
        self.writer.read(&self.plan.streams[stream].encoder, cursor)
    }
}

impl<'a> BlockParser<'a> {
    #[inline(always)]
    fn line(
        &mut self,
        lines: &mut LineParser<'a>,
        cursor: &mut Cursor<'a>,
        message: &mut Envelope<'a>,
    ) -> Result<(), LineError> {
        if cursor.peek() != b'{' {
            cursor.eat("\u{feff}".as_bytes());
            if cursor.eat_byte(b'\n') {
                return Ok(());
            }
        }
        let start = cursor.position();
        let parsed = lines.parse(cursor, message, &mut self.data);
        let length = cursor.position() - start;
        parsed.and_then(|()| cursor.expect(b'\n')).map_err(unreadable)?;
        let is =
            |kind: &[u8]| message.kind.is_some_and(|given| given.decoded().trim_ascii().eq_ignore_ascii_case(kind));
        let event = if message.kind.is_some_and(|kind| kind.raw() == b"RECORD") || is(b"RECORD") {
            return self.record(message, length);
        } else if is(b"STATE") {
            let state = State::parse(message.state.unwrap_or_default(), &self.plan.index);
            Event::State(state.map_err(|error| unusable("STATE", error))?.into())
        } else if let Some(trace) = message.trace.filter(|_| is(b"TRACE")) {
            match state::parse_trace(trace, &self.plan.index).map_err(|error| unusable("TRACE", error))? {
                Trace::Status(stream, status) => Event::Status(stream, status),
                Trace::Error(error) => Event::SourceError(error),
                Trace::Other => return Ok(()),
            }
        } else {
            let problem = r#"has no `type`, so it is no Airbyte message. Wrap each row as {"type":"RECORD","record":{"stream":…,"data":…}}"#;
            self.block.warnings.unknown_messages += u64::from(!IGNORED_TYPES.into_iter().any(is));
            return message.kind.map(drop).ok_or_else(|| problem.into());
        };
        self.block.events.push((self.block.lines, event));
        Ok(())
    }

    #[inline(always)]
    fn record(&mut self, message: &Envelope<'a>, length: usize) -> Result<(), LineError> {
        let index = self.data.stream_of(message).ok_or_else(|| unknown_stream(message.namespace, message.stream))?;
        let stream = &self.plan.streams[index];
        let data = message.data.ok_or("is a record whose `data` is not an object. Check the source")?;
        let changes = message.changes().ok_or("is a record whose `meta.changes` is malformed. Check the source")?;
        let extracted_at = message.emitted_at.unwrap_or(self.now);
        self.raw_id.advance();
        let metadata = Metadata { raw_id: &self.raw_id, extracted_at, changes: &changes };

        self.partition.clear();
        let reference = message.file_reference;
        let (mut rewritten, mut file) = (None, None);
        if stream.cache_names.is_some() || reference.is_some() {
            Cursor::new(data.bytes).members(&mut self.members).map_err(unreadable)?;
            rewritten = rewrite(&self.members, stream.cache_names.as_ref(), None);
            let mut restored = Vec::new();
            let members = match &rewritten {
                Some(text) => Cursor::new(text).members(&mut restored).map(|()| &restored).map_err(unreadable)?,
                None => &self.members,
            };
            stream.keys.write_partition(|name| last_value(members.iter(), name), &mut self.partition);
            if let Some(reference) = reference {
                let staged = self.file_keys.resolve(reference, stream, &self.partition)?;
                rewritten = rewrite(members, None, Some(&staged.key));
                file = Some(staged);
            }
        }

        let start = self.rows.len();
        let mut row = Row { plan: self.plan, index, metadata, warnings: &mut self.block.warnings, out: &mut self.rows };
        match &rewritten {
            None => {
                let writer = &mut self.data.writer;
                if self.data.read_as != Some(index) {
                    writer.read(&stream.encoder, &mut Cursor::new(data.bytes)).map_err(unreadable)?;
                }
                if stream.is_partitioned && self.partition.is_empty() {
                    stream.keys.write_partition(|name| writer.value_of(&stream.encoder, name), &mut self.partition);
                }
                row.write(writer, data)?;
            }
            Some(text) => row.read_and_write(text)?,
        }
        if let Some(file) = file {
            self.block.events.push((self.block.lines, Event::File(file.into())));
        }
        let partition_id = message.partition_id.filter(|_| self.plan.channels.are_sockets());
        self.add_to_span(index, partition_id, start, length);
        Ok(())
    }

    #[inline(always)]
    fn add_to_span(&mut self, stream: usize, partition_id: Option<Text>, start: usize, length: usize) {
        let (count, end) = (Count { records: 1, bytes: length as u64 }, self.rows.len());
        let ParsedBlock { events, labels, lines, .. } = &mut self.block;
        let partition_id = partition_id.map(|text| text.decoded()).unwrap_or_default();
        if let Some((_, Event::Rows(span))) = events.last_mut()
            && span.stream == stream
            && end - span.rows.start <= self.plan.streams[stream].sizes.run
            && holds(labels, &span.partition, self.partition.as_bytes())
            && holds(labels, &span.partition_id, &partition_id)
        {
            span.rows.end = end;
            span.count += count;
            return;
        }
        let mut label = |text: &str| {
            labels.push_str(text);
            labels.len() - text.len()..labels.len()
        };
        let (partition, partition_id) = (label(&self.partition), label(&String::from_utf8_lossy(&partition_id)));
        events.push((*lines, Event::Rows(RowSpan { stream, partition, partition_id, rows: start..end, count })));
    }
}

#[inline(always)]
fn holds(labels: &str, range: &Range<usize>, text: &[u8]) -> bool {
    range.end - range.start == text.len() && (text.is_empty() || labels.as_bytes()[range.clone()] == *text)
}

/// One record on its way into the block.
struct Row<'b> {
    plan: &'b SyncPlan,
    index: usize,
    metadata: Metadata<'b>,
    warnings: &'b mut WarningCounts,
    out: &'b mut Vec<u8>,
}

impl Row<'_> {
    fn read_and_write(&mut self, text: &[u8]) -> Result<(), LineError> {
        let (mut writer, mut cursor) = (RowWriter::default(), Cursor::new(text));
        writer.read(&self.plan.streams[self.index].encoder, &mut cursor).map_err(unreadable)?;
        self.write(&mut writer, cursor.span_from(0))
    }

    #[inline(always)]
    fn write(&mut self, writer: &mut RowWriter, data: Span) -> Result<(), LineError> {
        let stream = &self.plan.streams[self.index];
        for field in writer.invalid_fields() {
            if self.plan.on_invalid == OnInvalid::Fail {
                let problem = format!(
                    "has a value in field `{}` of stream `{}` that does not fit the field's type. Correct the source's schema, \
                     or set `on_invalid_value` to `keep`",
                    stream.encoder.field_path(field),
                    stream.name
                );
                return Err(LineError { failure: Failure::Config, problem });
            }
            *self.warnings.invalid.entry((self.index, field)).or_default() += 1;
        }
        for (field, key) in writer.undeclared_keys() {
            self.warnings.note_undeclared((self.index, field), &key.decoded());
        }
        writer.write(&stream.encoder, data, &self.metadata, self.out);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::destination::plan::{Channels, Config};

    fn parsed(lines: &[&str]) -> ParsedBlock {
        let config = json!({"gcs_path_format": "${STREAM_NAME}/${FIELD:p}/", "format": {"format_type": "JSONL"}});
        let catalog = r#"{"streams":[{"stream":{"name":"a"}},{"stream":{"name":"b"}}]}"#;
        let config = Config::new(&config, Some("unused".into())).unwrap();
        let plan = SyncPlan::new(&config, serde_json::from_str(catalog).unwrap(), Channels::default(), None).unwrap();
        parse(&plan, &FileKeys::default(), (lines.join("\n") + "\n").as_bytes())
    }

    fn record(stream: &str, partition: u8) -> String {
        json!({"type": "RECORD", "record": {"stream": stream, "data": {"p": partition}}}).to_string()
    }

    #[test]
    fn records_share_a_span_until_the_stream_or_partition_changes_or_a_state_comes() {
        let (a1, a2, b2) = (record("a", 1), record("a", 2), record("b", 2));
        let block = parsed(&[&a1, &a1, &a2, &b2, r#"{"type":"STATE","state":{}}"#, "", &b2]);
        let span = |(line, event): &(u32, Event)| match event {
            Event::Rows(span) => Some((*line, span.stream, span.count.records)),
            _ => None,
        };
        assert_eq!(
            block.events.iter().filter_map(span).collect::<Vec<_>>(),
            [(0, 0, 2), (2, 0, 1), (3, 1, 1), (6, 1, 1)]
        );
        assert_eq!(block.rows.iter().filter(|byte| **byte == b'\n').count(), 5);
    }

    #[test]
    fn lines_before_a_bad_one_are_kept_and_none_after_it() {
        let block = parsed(&[&record("a", 1), &record("unknown", 1), &record("a", 1)]);
        assert!(block.error.is_some_and(|error| error.problem.contains("`unknown`")));
        assert_eq!((block.lines, block.rows.iter().filter(|byte| **byte == b'\n').count()), (1, 1));
    }
}
