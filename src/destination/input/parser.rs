//! Turns a block of whole lines into rows and events. `frames` adds to a block through the same parser.

use std::borrow::Cow;
use std::cell::Cell;
use std::ops::Range;

use super::block::{Event, ParsedBlock, RowSpan};
use super::file_reference::FileKeys;
use super::line_error::{LineError, invalid_value, row_too_large, unknown_stream, unreadable, unusable};
use super::rewrite::rewrite;
use super::warning_counts::{Problem, WarningCounts};
use crate::destination::plan::{Record, SyncPlan};
use crate::error::Failure;
use crate::format::{MAX_ROW_GROWTH, Metadata, NoteKind, OnInvalid, RawId, RowTooLarge, RowWriter};
use crate::json::{Cursor, JsonError, Member, Span, Text, last_value, quote_non_finite};
use crate::memory::{KIB, MIB};
use crate::protocol::envelope::{Change, DataReader, Envelope, LineParser};
use crate::protocol::state::{self, Count, State, Trace};

const IGNORED_TYPES: [&[u8]; 5] = [b"TRACE", b"SPEC", b"CATALOG", b"DESTINATION_CATALOG", b"CONNECTION_STATUS"];

/// Once a block's rows are this much larger than its lines, the remaining lines are left for later. Many blocks are
/// parsed at once, and sparse records can grow a thousandfold.
pub const MAX_BLOCK_GROWTH: usize = 3 * MIB;

thread_local! {
    /// How much this thread's last block grew or shrank, which sizes the buffer for the next one's rows.
    static ROW_BYTES_PER_KIB: Cell<usize> = const { Cell::new(KIB) };
}

/// `input` ends with a line feed.
pub fn parse_lines(
    plan: &SyncPlan,
    file_keys: &FileKeys,
    input: &[u8],
    raw_id: RawId,
    row_growth: usize,
) -> ParsedBlock {
    let valid = simdutf8::compat::from_utf8(input).map_or_else(|error| error.valid_up_to(), str::len);
    let (text, not_utf8) = input.split_at(memchr::memrchr(b'\n', &input[..valid]).map_or(0, |end| end + 1));
    let (mut text, mut block, mut rows) =
        (Cow::Borrowed(text), ParsedBlock { raw_id, ..ParsedBlock::default() }, row_buffer(text.len()));
    loop {
        let mut parser = BlockParser::new(plan, file_keys, row_growth, block, rows);
        let stop = parser.lines(&text, input.len() + MAX_BLOCK_GROWTH);
        BlockParser { block, rows, .. } = parser;
        let parsed = stop.as_ref().map_or_else(|(_, at)| *at, |()| text.len());
        match stop {
            Ok(()) if not_utf8.is_empty() => {}
            Ok(()) => block.error = Some("is not UTF-8. Send the messages in UTF-8".into()),
            Err((Stop::NotJson(_), at)) if let Some(quoted) = quote_non_finite(&text[at..]) => {
                text = quoted.into();
                continue;
            }
            Err((stop, at)) => stop.record_in(&mut block, row_growth, || [&text[at..], not_utf8].concat()),
        }
        if block.error.is_some() {
            block.relayed.extend([&text[parsed..], not_utf8].into_iter().flat_map(lines_worth_relaying));
        }
        return close_block(block, rows, input.len());
    }
}

/// A source's new token, or its reason for failing, must not be lost with the records behind a refused line.
fn lines_worth_relaying(unparsed: &[u8]) -> impl Iterator<Item = Box<[u8]>> {
    let may_matter = |line: &&[u8]| {
        [&br#""CONTROL""#[..], br#""ERROR""#].iter().any(|word| memchr::memmem::find(line, word).is_some())
    };
    unparsed.split(|byte| *byte == b'\n').filter(may_matter).map(Box::from)
}

pub fn row_buffer(input_len: usize) -> Vec<u8> {
    Vec::with_capacity((input_len * ROW_BYTES_PER_KIB.get() / KIB).min(input_len + MAX_BLOCK_GROWTH) / 8 * 9)
}

pub fn close_block(block: ParsedBlock, rows: Vec<u8>, input_len: usize) -> ParsedBlock {
    ROW_BYTES_PER_KIB.set(rows.len() * KIB / input_len.max(1));
    ParsedBlock { rows: rows.into_boxed_slice().into(), ..block }
}

/// Why parsing ended before a message.
pub enum Stop {
    NotJson(JsonError),
    Refused(LineError),
    /// With the error to give if the row has had all the room that there is.
    RowTooLarge(fn() -> LineError),
    BlockFull,
}

impl Stop {
    /// `rest` gives the input from that message on.
    pub fn record_in(self, block: &mut ParsedBlock, row_growth: usize, rest: impl FnOnce() -> Vec<u8>) {
        match self {
            Self::NotJson(error) => block.error = Some(unreadable(error)),
            Self::Refused(error) => block.error = Some(error),
            Self::RowTooLarge(error) if row_growth == MAX_ROW_GROWTH => block.error = Some(error()),
            Self::RowTooLarge(_) | Self::BlockFull => block.rest = Some(rest()),
        }
    }
}

impl<T: Into<LineError>> From<T> for Stop {
    fn from(error: T) -> Self {
        Self::Refused(error.into())
    }
}

fn too_large(_: RowTooLarge) -> Stop {
    Stop::RowTooLarge(row_too_large)
}

pub struct BlockParser<'a> {
    pub plan: &'a SyncPlan,
    file_keys: &'a FileKeys,
    pub row_growth: usize,
    pub block: ParsedBlock,
    pub rows: Vec<u8>,
    pub now: i64,
    pub data: DataParser<'a>,
    members: Vec<Member<'a>>,
    /// That of the record at hand.
    pub partition: String,
    /// The places of the partition's values that should have been dates and were not.
    pub not_dates: Vec<usize>,
}

/// Reads `data` for the stream that the line seems to be of, since its name may come later.
pub struct DataParser<'a> {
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
    /// It adds to `block` and `rows`.
    pub fn new(
        plan: &'a SyncPlan,
        file_keys: &'a FileKeys,
        row_growth: usize,
        block: ParsedBlock,
        rows: Vec<u8>,
    ) -> Self {
        let writer = RowWriter::with_growth_limit(row_growth);
        Self {
            plan,
            file_keys,
            row_growth,
            block,
            rows,
            now: chrono::Utc::now().timestamp_millis(),
            data: DataParser { plan, writer, read_as: None, last_named: None, last_stream: 0 },
            members: Vec::new(),
            partition: String::new(),
            not_dates: Vec::new(),
        }
    }

    /// Lends the block to a parser of text that does not live as long as this one's, after an error in that text.
    pub fn with_fresh<'b, T>(&mut self, parse: impl FnOnce(&mut BlockParser<'b>) -> T) -> T
    where
        'a: 'b,
    {
        let (block, rows) = (std::mem::take(&mut self.block), std::mem::take(&mut self.rows));
        let mut fresh = BlockParser::new(self.plan, self.file_keys, self.row_growth, block, rows);
        let result = parse(&mut fresh);
        *self = Self::new(self.plan, self.file_keys, self.row_growth, fresh.block, fresh.rows);
        result
    }

    /// The error has the offset of the first line that was not taken.
    fn lines(&mut self, text: &'a [u8], most_row_bytes: usize) -> Result<(), (Stop, usize)> {
        let (mut cursor, mut lines, mut message) = (Cursor::new(text), LineParser::default(), Envelope::default());
        while cursor.position() < text.len() {
            let start = cursor.position();
            if self.rows.len() > most_row_bytes {
                return Err((Stop::BlockFull, start));
            }
            self.line(&mut lines, &mut cursor, &mut message).map_err(|stop| (stop, start))?;
            self.block.lines += 1;
        }
        Ok(())
    }

    #[inline(always)]
    fn line(
        &mut self,
        lines: &mut LineParser<'a>,
        cursor: &mut Cursor<'a>,
        message: &mut Envelope<'a>,
    ) -> Result<(), Stop> {
        if cursor.peek() != b'{' {
            cursor.eat("\u{feff}".as_bytes());
            if cursor.eat_byte(b'\n') {
                return Ok(());
            }
        }
        let start = cursor.position();
        let parsed = lines.parse(cursor, message, &mut self.data);
        let text = cursor.span_from(start).bytes;
        parsed.and_then(|()| cursor.expect(b'\n')).map_err(Stop::NotJson)?;
        self.message(message, text)
    }

    /// Takes the message that was just parsed from `text`.
    #[inline(always)]
    pub fn message(&mut self, message: &Envelope<'a>, text: &[u8]) -> Result<(), Stop> {
        let is =
            |kind: &[u8]| message.kind.is_some_and(|given| given.decoded().trim_ascii().eq_ignore_ascii_case(kind));
        let event = if message.kind.is_some_and(|kind| kind.raw() == b"RECORD") || is(b"RECORD") {
            return self.record(message, text.len());
        } else if is(b"STATE") {
            let state = State::parse(message.state.unwrap_or_default(), &self.plan.index);
            Event::State(state.map_err(|error| unusable("STATE", error))?.into())
        } else if let Some(trace) = message.trace.filter(|_| is(b"TRACE")) {
            match state::parse_trace(trace, &self.plan.index).map_err(|error| unusable("TRACE", error))? {
                Trace::Status(stream, status) => Event::Status(stream, status),
                Trace::Error(error, stream) => {
                    self.block.relayed.push(text.into());
                    Event::SourceError(error, stream)
                }
                Trace::Other => return Ok(()),
            }
        } else if is(b"LOG") || is(b"CONTROL") {
            self.block.relayed.push(text.into());
            return Ok(());
        } else {
            let problem = r#"has no `type`, so it is no Airbyte message. Wrap each row as {"type":"RECORD","record":{"stream":…,"data":…}}"#;
            self.block.warnings.unknown_messages += u64::from(!IGNORED_TYPES.into_iter().any(is));
            return message.kind.map(drop).ok_or_else(|| problem.into());
        };
        self.block.events.push((self.block.lines, event));
        Ok(())
    }

    #[inline(always)]
    fn record(&mut self, message: &Envelope<'a>, length: usize) -> Result<(), Stop> {
        let index = self.data.stream_of(message).ok_or_else(|| {
            let [namespace, name] = [message.namespace, message.stream].map(|text| text.map(|text| text.decoded()));
            unknown_stream(&namespace.unwrap_or_default(), name.as_deref())
        })?;
        let stream = &self.plan.streams[index];
        let data = message.data.ok_or("is a record whose `data` is not an object. Check the source")?;
        let changes = message.changes().ok_or("is a record whose `meta.changes` is malformed. Check the source")?;
        let extracted_at = message.emitted_at.unwrap_or(self.now);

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
            let record = Record { member: &|name| last_value(members.iter(), name), extracted_at };
            self.not_dates = stream.keys.write_partition(&record, &mut self.partition);
            if let Some(reference) = reference {
                let staged = self.file_keys.resolve(reference, stream, &self.partition)?;
                rewritten = rewrite(members, None, Some(&staged.key));
                file = Some(staged);
            }
        }

        if rewritten.is_none() {
            let writer = &mut self.data.writer;
            if self.data.read_as != Some(index) {
                writer.read(&stream.encoder, &mut Cursor::new(data.bytes)).map_err(unreadable)?;
            }
            if stream.is_partitioned && self.partition.is_empty() {
                let record = Record { member: &|name| writer.value_of(&stream.encoder, name), extracted_at };
                self.not_dates = stream.keys.write_partition(&record, &mut self.partition);
            }
        }
        let start = self.rows.len();
        let (mut row, writer) = self.next_row(index, extracted_at, &changes);
        match &rewritten {
            None => row.write(writer, data)?,
            Some(text) => row.read_and_write(text)?,
        }
        self.count_partition_problems(index);
        if let Some(file) = file {
            self.block.events.push((self.block.lines, Event::File(file.into())));
        }
        let partition_id = message.partition_id.filter(|_| self.plan.channels.are_sockets());
        self.add_to_span(index, &partition_id.map(|text| text.decoded()).unwrap_or_default(), start, length);
        Ok(())
    }

    /// Also gives the writer that reads the block's records.
    #[inline(always)]
    pub fn next_row<'b>(
        &'b mut self,
        index: usize,
        extracted_at: i64,
        changes: &'b [Change<'b>],
    ) -> (Row<'b>, &'b mut RowWriter<'a>) {
        self.block.raw_id.advance();
        let metadata = Metadata { raw_id: &self.block.raw_id, extracted_at, changes };
        let (warnings, out) = (&mut self.block.warnings, &mut self.rows);
        (Row { plan: self.plan, index, metadata, growth: self.row_growth, warnings, out }, &mut self.data.writer)
    }

    #[inline(always)]
    pub fn count_partition_problems(&mut self, stream: usize) {
        while let Some(place) = self.not_dates.pop() {
            self.block.warnings.count(stream, Problem::PartitionNotADate { place });
        }
    }

    /// Counts the row at `start`, which was made of a message of `length` bytes.
    #[inline(always)]
    pub fn add_to_span(&mut self, stream: usize, partition_id: &[u8], start: usize, length: usize) {
        let (count, end) = (Count { records: 1, bytes: length as u64 }, self.rows.len());
        let ParsedBlock { events, labels, lines, .. } = &mut self.block;
        if let Some((_, Event::Rows(span))) = events.last_mut()
            && span.stream == stream
            && end - span.rows.start <= self.plan.streams[stream].sizes.run
            && holds(labels, &span.partition, self.partition.as_bytes())
            && holds(labels, &span.partition_id, partition_id)
        {
            span.rows.end = end;
            span.count += count;
            return;
        }
        let mut label = |text: &str| {
            labels.push_str(text);
            labels.len() - text.len()..labels.len()
        };
        let (partition, partition_id) = (label(&self.partition), label(&String::from_utf8_lossy(partition_id)));
        events.push((*lines, Event::Rows(RowSpan { stream, partition, partition_id, rows: start..end, count })));
    }
}

#[inline(always)]
fn holds(labels: &str, range: &Range<usize>, text: &[u8]) -> bool {
    range.end - range.start == text.len() && (text.is_empty() || labels.as_bytes()[range.clone()] == *text)
}

/// One record on its way into the block.
pub struct Row<'b> {
    plan: &'b SyncPlan,
    index: usize,
    metadata: Metadata<'b>,
    growth: usize,
    warnings: &'b mut WarningCounts,
    out: &'b mut Vec<u8>,
}

impl Row<'_> {
    pub fn read_and_write(&mut self, text: &[u8]) -> Result<(), Stop> {
        let (mut writer, mut cursor) = (RowWriter::with_growth_limit(self.growth), Cursor::new(text));
        writer.read(&self.plan.streams[self.index].encoder, &mut cursor).map_err(unreadable)?;
        self.write(&mut writer, cursor.span_from(0))
    }

    #[inline(always)]
    pub fn write(&mut self, writer: &mut RowWriter, data: Span) -> Result<(), Stop> {
        if !writer.is_faithful() {
            return self.write_and_count(writer, data);
        }
        writer.write(&self.plan.streams[self.index].encoder, data, &self.metadata, self.out).map_err(too_large)
    }

    #[inline(never)]
    fn write_and_count(&mut self, writer: &mut RowWriter, data: Span) -> Result<(), Stop> {
        let stream = &self.plan.streams[self.index];
        if self.plan.on_invalid == OnInvalid::Fail
            && let Some(note) = writer.notes().iter().find(|note| matches!(note.kind, NoteKind::Nulled(_)))
        {
            let (path, expected) = (stream.encoder.field_path(note.field), stream.encoder.field_type(note.field));
            return Err(invalid_value(&stream.name, &path, &expected).into());
        }
        if let Some(table) = &stream.keys.table {
            let checked = table.check_notes(&stream.encoder, writer.notes());
            checked.map_err(|problem| LineError { failure: Failure::Config, problem })?;
        }
        writer.write(&stream.encoder, data, &self.metadata, self.out).map_err(too_large)?;
        for note in writer.notes() {
            self.warnings.count_note(self.index, note);
        }
        for key in writer.dropped_keys() {
            self.warnings.note_undeclared((self.index, None), &key.decoded());
        }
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
        parse_lines(&plan, &FileKeys::default(), (lines.join("\n") + "\n").as_bytes(), RawId::default(), MIB)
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
