//! Turns a block of whole protobuf frames into rows and events.

use super::block::ParsedBlock;
use super::file_reference::FileKeys;
use super::line_error::{bad_frame, unknown_stream};
use super::parser::{BlockParser, MAX_BLOCK_GROWTH, Stop, close_block, row_buffer};
use crate::destination::plan::{Record, SyncPlan};
use crate::format::RawId;
use crate::json::{Cursor, JsonError, last_value};
use crate::protocol::envelope::{Envelope, LineParser};
use crate::protocol::protobuf::{FrameError, JsonPrinter, Message, RecordFrame, repair_json, split_frame};

pub fn parse_frames(
    plan: &SyncPlan,
    file_keys: &FileKeys,
    input: &[u8],
    raw_id: RawId,
    row_growth: usize,
) -> ParsedBlock {
    let mut frames = FrameParser {
        parser: BlockParser::new(
            plan,
            file_keys,
            row_growth,
            ParsedBlock { raw_id, ..ParsedBlock::default() },
            row_buffer(input.len()),
        ),
        lines: LineParser::default(),
        record: RecordFrame::default(),
        printer: JsonPrinter::default(),
        last_stream: None,
    };
    let (mut rest, mut stop) = (input, None);
    while !rest.is_empty() && stop.is_none() {
        match frames.frame(rest, input.len() + MAX_BLOCK_GROWTH) {
            Ok(after) => rest = after,
            Err(why) => stop = Some(why),
        }
    }
    let BlockParser { mut block, rows, .. } = frames.parser;
    if let Some(stop) = stop {
        stop.record_in(&mut block, row_growth, || rest.to_vec());
    }
    close_block(block, rows, input.len())
}

struct FrameParser<'a> {
    parser: BlockParser<'a>,
    lines: LineParser<'a>,
    record: RecordFrame<'a>,
    printer: JsonPrinter,
    /// The last namespace and name that were looked up, and the stream that they found.
    last_stream: Option<(&'a [u8], &'a [u8], usize)>,
}

impl<'a> FrameParser<'a> {
    /// Takes the first frame of `input`, and returns the others.
    #[inline(always)]
    fn frame(&mut self, input: &'a [u8], most_row_bytes: usize) -> Result<&'a [u8], Stop> {
        if self.parser.rows.len() > most_row_bytes {
            return Err(Stop::BlockFull);
        }
        let (frame, rest) = split_frame(input).map_err(stop_at)?;
        let length = input.len() - rest.len();
        match Message::read(frame).map_err(stop_at)? {
            Message::Record(record) => {
                self.record.read(record).map_err(stop_at)?;
                self.record(length)?;
            }
            Message::Json(text) => self.json(text)?,
            Message::Probe => {}
        }
        self.parser.block.lines += 1;
        Ok(rest)
    }

    #[inline(always)]
    fn record(&mut self, length: usize) -> Result<(), Stop> {
        let index = self.stream()?;
        let Self { parser, record, printer, .. } = self;
        let stream = &parser.plan.streams[index];
        let extracted_at = record.emitted_at.unwrap_or(parser.now);
        printer.limit = length + parser.row_growth;

        parser.partition.clear();
        if stream.is_partitioned {
            stream.encoder.print_watched(record, printer).map_err(stop_at)?;
            let mut members = Vec::new();
            Cursor::new(&printer.text).members(&mut members).map_err(Stop::NotJson)?;
            let record = Record { member: &|name| last_value(members.iter(), name), extracted_at };
            parser.not_dates = stream.keys.write_partition(&record, &mut parser.partition);
        }

        let start = parser.rows.len();
        let (mut row, writer) = parser.next_row(index, extracted_at, &record.changes);
        match writer.read_frame(&stream.encoder, record, printer).map_err(stop_at)? {
            true => row.write(writer, printer.span())?,
            false => row.read_and_write(&printer.text)?,
        }
        parser.count_partition_problems(index);
        parser.add_to_span(index, record.partition_id, start, length);
        Ok(())
    }

    #[inline(always)]
    fn stream(&mut self) -> Result<usize, Stop> {
        let RecordFrame { namespace, stream: name, .. } = self.record;
        match self.last_stream {
            Some((last_namespace, last_name, index)) if last_name == name && last_namespace == namespace => Ok(index),
            _ => {
                let found = self.parser.plan.index.find(namespace, name);
                let index = found.ok_or_else(|| unknown_stream(namespace, Some(name).filter(|it| !it.is_empty())))?;
                self.last_stream = Some((namespace, name, index));
                Ok(index)
            }
        }
    }

    /// States and statuses come so, and records may.
    #[inline(never)]
    fn json(&mut self, text: &'a [u8]) -> Result<(), Stop> {
        match json_message(&mut self.parser, &mut self.lines, text.trim_ascii()) {
            Err(Stop::NotJson(JsonError::Syntax)) => {}
            taken => return taken,
        }
        let repaired = repair_json(text).map_err(Stop::NotJson)?;
        // The repaired text does not live as long as the block, so it needs a parser of its own.
        self.lines = LineParser::default();
        self.parser.with_fresh(|parser| json_message(parser, &mut LineParser::default(), &repaired))
    }
}

fn json_message<'a>(parser: &mut BlockParser<'a>, lines: &mut LineParser<'a>, text: &'a [u8]) -> Result<(), Stop> {
    let (mut cursor, mut message) = (Cursor::new(text), Envelope::default());
    lines
        .parse(&mut cursor, &mut message, &mut parser.data)
        .and_then(|()| cursor.expect_end())
        .map_err(Stop::NotJson)?;
    parser.message(&message, text)
}

#[cold]
fn stop_at(error: FrameError) -> Stop {
    match error {
        FrameError::TooLarge => Stop::RowTooLarge(|| bad_frame(FrameError::TooLarge)),
        _ => bad_frame(error).into(),
    }
}
