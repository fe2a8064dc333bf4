//! Turns a block of whole lines into rows and events. Blocks are independent, so every core can work on one.

use std::cell::Cell;
use std::ops::Range;

use bytes::Bytes;

use super::files::StagedFile;
use super::findings::Findings;
use super::job::Job;
use super::refusal::{Refusal, unknown_stream, unreadable, unusable};
use super::rewrite::rewrite;
use crate::error::Failure;
use crate::format::{Metadata, OnInvalid, RawId, RowWriter};
use crate::json::{Cursor, JsonError, Member, Span, Text, last_value};
use crate::memory::KIB;
use crate::protocol::envelope::{DataReader, Envelope, LineParser};
use crate::protocol::state::{self, Count, State, Status, Trace};

const IGNORED_TYPES: [&[u8]; 7] =
    [b"LOG", b"TRACE", b"CONTROL", b"SPEC", b"CATALOG", b"DESTINATION_CATALOG", b"CONNECTION_STATUS"];

#[derive(Default)]
pub struct Block {
    pub rows: Bytes,
    /// The texts that runs point into.
    pub labels: String,
    /// Each with its line, counted from 0 in the block.
    pub events: Vec<(u32, Event)>,
    pub findings: Findings,
    /// The lines that were accepted.
    pub lines: u32,
    /// Why the line after those was not.
    pub refusal: Option<Refusal>,
}

pub enum Event {
    Rows(Run),
    /// It belongs to the run that follows.
    File(Box<StagedFile>),
    State(Box<State>),
    Status(usize, Status),
    SourceError,
}

/// Consecutive records that go to the same object and wait for the same state.
pub struct Run {
    pub stream: usize,
    pub partition: Range<usize>,
    /// The `partition_id` of socket mode.
    pub checkpoint: Range<usize>,
    pub rows: Range<usize>,
    pub count: Count,
}

impl Block {
    /// One whose first line is refused.
    pub fn refused(problem: String) -> Self {
        Self { refusal: Some(problem.into()), ..Self::default() }
    }
}

thread_local! {
    /// The bytes of rows that a kibibyte of this thread's last block gave.
    static LAST_YIELD: Cell<usize> = const { Cell::new(KIB) };
}

/// `input` ends with a line feed.
pub fn parse(job: &Job, input: &[u8]) -> Block {
    let valid = simdutf8::compat::from_utf8(input).map_or_else(|error| error.valid_up_to(), str::len);
    let text = &input[..memchr::memrchr(b'\n', &input[..valid]).map_or(0, |end| end + 1)];
    let mut parser = BlockParser {
        job,
        block: Block::default(),
        rows: Vec::with_capacity(text.len() / KIB * (LAST_YIELD.get() / 8 * 9).min(3 * KIB)),
        raw_id: RawId::first(),
        now: chrono::Utc::now().timestamp_millis(),
        data: Data { job, writer: RowWriter::default(), read_as: None, last_named: None, last_stream: 0 },
        members: Vec::new(),
        partition: String::new(),
    };
    let (mut cursor, mut lines) = (Cursor::new(text), LineParser::default());
    let mut message = Envelope::default();
    while cursor.position() < text.len() && parser.block.refusal.is_none() {
        match parser.line(&mut lines, &mut cursor, &mut message) {
            Ok(()) => parser.block.lines += 1,
            Err(refusal) => parser.block.refusal = Some(refusal),
        }
    }
    let BlockParser { mut block, rows, .. } = parser;
    LAST_YIELD.set(rows.len() / (text.len() / KIB).max(1));
    if valid < input.len() {
        block.refusal.get_or_insert("is not UTF-8. Send the messages in UTF-8".into());
    }
    Block { rows: rows.into_boxed_slice().into(), ..block }
}

struct BlockParser<'a> {
    job: &'a Job,
    block: Block,
    rows: Vec<u8>,
    raw_id: RawId,
    now: i64,
    data: Data<'a>,
    members: Vec<Member<'a>>,
    partition: String,
}

/// Reads `data` for the stream that the line seems to be of, since its name may come later.
struct Data<'a> {
    job: &'a Job,
    writer: RowWriter<'a>,
    read_as: Option<usize>,
    /// The last namespace and name that were looked up, and the stream that they found.
    last_named: Option<(Option<Text<'a>>, Text<'a>)>,
    last_stream: usize,
}

impl<'a> Data<'a> {
    #[inline(always)]
    fn stream_of(&mut self, message: &Envelope<'a>) -> Option<usize> {
        // Lines that begin alike share their texts.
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
            self.last_stream = self.job.index.find(&namespace, &name.decoded())?;
        }
        self.last_named = Some((namespace, name));
        Some(self.last_stream)
    }
}

impl<'a> DataReader<'a> for Data<'a> {
    #[inline(always)]
    fn read(&mut self, before: &Envelope<'a>, cursor: &mut Cursor<'a>) -> Result<(), JsonError> {
        let stream = self.stream_of(before).unwrap_or(self.last_stream);
        self.read_as = Some(stream);
        self.writer.read(&self.job.streams[stream].layout, cursor)
    }
}

impl<'a> BlockParser<'a> {
    #[inline(always)]
    fn line(
        &mut self,
        lines: &mut LineParser<'a>,
        cursor: &mut Cursor<'a>,
        message: &mut Envelope<'a>,
    ) -> Result<(), Refusal> {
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
            let state = State::parse(message.state.unwrap_or_default(), &self.job.index);
            Event::State(state.map_err(|error| unusable("STATE", error))?.into())
        } else if let Some(trace) = message.trace.filter(|_| is(b"TRACE")) {
            match state::parse_trace(trace, &self.job.index).map_err(|error| unusable("TRACE", error))? {
                Trace::Status(stream, status) => Event::Status(stream, status),
                Trace::Error => Event::SourceError,
                Trace::Other => return Ok(()),
            }
        } else {
            let problem = r#"has no `type`, so it is no Airbyte message. Wrap each row as {"type":"RECORD","record":{"stream":…,"data":…}}"#;
            self.block.findings.unknown_messages += u64::from(!IGNORED_TYPES.into_iter().any(is));
            return message.kind.map(drop).ok_or_else(|| problem.into());
        };
        self.block.events.push((self.block.lines, event));
        Ok(())
    }

    #[inline(always)]
    fn record(&mut self, message: &Envelope<'a>, length: usize) -> Result<(), Refusal> {
        let index = self.data.stream_of(message).ok_or_else(|| unknown_stream(message.namespace, message.stream))?;
        let stream = &self.job.streams[index];
        let data = message.data.ok_or("is a record whose `data` is not an object. Check the source")?;
        let changes = message.changes().ok_or("is a record whose `meta.changes` is malformed. Check the source")?;
        let extracted_at = message.emitted_at.unwrap_or(self.now);
        self.raw_id.advance();
        let metadata = Metadata { raw_id: &self.raw_id, extracted_at, changes: &changes };

        self.partition.clear();
        let reference = message.file_reference.filter(|_| stream.takes_files);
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
                let staged = StagedFile::resolve(reference, &stream.keys, &self.partition)?;
                rewritten = rewrite(members, None, Some(&staged.key));
                file = Some(staged);
            }
        }

        let start = self.rows.len();
        let mut row = Row { job: self.job, index, metadata, findings: &mut self.block.findings, out: &mut self.rows };
        match &rewritten {
            None => {
                let writer = &mut self.data.writer;
                if self.data.read_as != Some(index) {
                    writer.read(&stream.layout, &mut Cursor::new(data.bytes)).map_err(unreadable)?;
                }
                if stream.is_partitioned && self.partition.is_empty() {
                    stream.keys.write_partition(|name| writer.value_of(&stream.layout, name), &mut self.partition);
                }
                row.write(writer, data)?;
            }
            Some(text) => row.read_and_write(text)?,
        }
        if let Some(file) = file {
            self.block.events.push((self.block.lines, Event::File(file.into())));
        }
        let checkpoint = message.partition_id.filter(|_| self.job.channels.are_sockets());
        self.add_to_run(index, checkpoint, start, length);
        Ok(())
    }

    #[inline(always)]
    fn add_to_run(&mut self, stream: usize, checkpoint: Option<Text>, start: usize, length: usize) {
        let (count, end) = (Count { records: 1, bytes: length as u64 }, self.rows.len());
        let Block { events, labels, lines, .. } = &mut self.block;
        let checkpoint = checkpoint.map(|text| text.decoded()).unwrap_or_default();
        if let Some((_, Event::Rows(run))) = events.last_mut()
            && run.stream == stream
            && end - run.rows.start <= self.job.streams[stream].sizes.run
            && holds(labels, &run.partition, self.partition.as_bytes())
            && holds(labels, &run.checkpoint, &checkpoint)
        {
            run.rows.end = end;
            run.count += count;
            return;
        }
        let mut label = |text: &str| {
            labels.push_str(text);
            labels.len() - text.len()..labels.len()
        };
        let (partition, checkpoint) = (label(&self.partition), label(&String::from_utf8_lossy(&checkpoint)));
        events.push((*lines, Event::Rows(Run { stream, partition, checkpoint, rows: start..end, count })));
    }
}

#[inline(always)]
fn holds(labels: &str, range: &Range<usize>, text: &[u8]) -> bool {
    range.end - range.start == text.len() && (text.is_empty() || labels.as_bytes()[range.clone()] == *text)
}

/// One record on its way into the block.
struct Row<'b> {
    job: &'b Job,
    index: usize,
    metadata: Metadata<'b>,
    findings: &'b mut Findings,
    out: &'b mut Vec<u8>,
}

impl Row<'_> {
    fn read_and_write(&mut self, text: &[u8]) -> Result<(), Refusal> {
        let (mut writer, mut cursor) = (RowWriter::default(), Cursor::new(text));
        writer.read(&self.job.streams[self.index].layout, &mut cursor).map_err(unreadable)?;
        self.write(&mut writer, cursor.span_from(0))
    }

    #[inline(always)]
    fn write(&mut self, writer: &mut RowWriter, data: Span) -> Result<(), Refusal> {
        let stream = &self.job.streams[self.index];
        for field in writer.invalid_fields() {
            if self.job.on_invalid == OnInvalid::Fail {
                let problem = format!(
                    "has a value in field `{}` of stream `{}` that does not fit the field's type. Correct the source's schema, \
                     or set `on_invalid_value` to `keep`",
                    stream.layout.field_path(field),
                    stream.name
                );
                return Err(Refusal { failure: Failure::Config, problem });
            }
            *self.findings.invalid.entry((self.index, field)).or_default() += 1;
        }
        for (field, key) in writer.undeclared_keys() {
            self.findings.note_undeclared((self.index, field), &key.decoded());
        }
        writer.write(&stream.layout, data, &self.metadata, self.out);
        Ok(())
    }
}
