//! Any protobuf frame is refused, or prints as valid JSON and gives the row that this JSON gives.

#![no_main]

use std::sync::LazyLock;

use gcs_connector::format::codec::Codec;
use gcs_connector::format::{Format, Metadata, RawId, RowWriter, StreamEncoder, ValueRules};
use gcs_connector::json::Cursor;
use gcs_connector::protocol::catalog::ConfiguredStream;
use gcs_connector::protocol::protobuf::{FrameError, JsonPrinter, Message, RecordFrame, split_frame};
use gcs_connector::schema::DecimalType;

const TYPES: [&str; 13] = [
    r#"{"type":"string"}"#,
    r#"{"type":"integer"}"#,
    r#"{"type":"number"}"#,
    r#"{"type":"boolean"}"#,
    r#"{"type":"null"}"#,
    r#"{"type":"string","format":"date"}"#,
    r#"{"type":"string","format":"time","airbyte_type":"time_with_timezone"}"#,
    r#"{"type":"string","format":"time","airbyte_type":"time_without_timezone"}"#,
    r#"{"type":"string","format":"date-time","airbyte_type":"timestamp_with_timezone"}"#,
    r#"{"type":"string","format":"date-time","airbyte_type":"timestamp_without_timezone"}"#,
    r#"{"type":"object"}"#,
    r#"{"type":"object","properties":{"a":{"type":"array","items":{"type":"integer"}}}}"#,
    r#"{"type":["integer","string","array"],"items":{"type":"number"}}"#,
];

/// For a stream of two fields of this type, which are not in the order of their values.
fn encoder(format: Format, ty: &str, number: Option<DecimalType>) -> StreamEncoder {
    let (mut stream, mut rules) = (ConfiguredStream::default(), ValueRules::default());
    stream.stream.json_schema = serde_json::from_str(&format!(r#"{{"properties":{{"b":{ty},"a":{ty}}}}}"#)).unwrap();
    rules.column_types.number = number;
    let mut encoder = StreamEncoder::new(format, &stream, rules, &["a", "b"]).unwrap();
    encoder.expect_frames();
    encoder
}

static ENCODERS: LazyLock<Vec<StreamEncoder>> = LazyLock::new(|| {
    let others = [
        encoder(Format::Avro(Codec::None), TYPES[2], Some(DecimalType { precision: 9, scale: 2 })),
        encoder(Format::Csv { flat: true, gzip: false, delimiter: ',' }, TYPES[0], None),
        encoder(Format::Jsonl { flat: true, gzip: false }, TYPES[0], None),
    ];
    TYPES.map(|ty| encoder(Format::Avro(Codec::None), ty, None)).into_iter().chain(others).collect()
});

fn compare(record: &RecordFrame) -> Result<(), FrameError> {
    let printer = || JsonPrinter { text: Vec::new(), limit: usize::MAX };
    let (metadata, mut json) =
        (Metadata { raw_id: &RawId::default(), extracted_at: 0, changes: &record.changes }, printer());
    // Both fields are watched, so this prints the whole record.
    ENCODERS[0].print_watched(record, &mut json)?;
    serde_json::from_str::<serde::de::IgnoredAny>(str::from_utf8(&json.text).unwrap()).unwrap();
    assert!(!json.text.contains(&b'\n'));
    let mut writer = RowWriter::default();
    for encoder in ENCODERS.iter() {
        let (mut printed, mut expected, mut actual) = (printer(), Vec::new(), Vec::new());
        if writer.read_frame(encoder, record, &mut printed)? {
            writer.write(encoder, printed.span(), &metadata, &mut actual).unwrap();
            let mut json_writer = RowWriter::default();
            json_writer.read(encoder, &mut Cursor::new(&json.text)).unwrap();
            json_writer.write(encoder, json.span(), &metadata, &mut expected).unwrap();
            assert_eq!(actual, expected);
        } else {
            assert_eq!(printed.text, json.text);
        }
    }
    Ok(())
}

fn read(mut input: &[u8]) -> Result<(), FrameError> {
    let mut record = RecordFrame::default();
    while !input.is_empty() {
        let (frame, rest) = split_frame(input)?;
        if let Message::Record(content) = Message::read(frame)? {
            record.read(content).and_then(|()| compare(&record))?;
        }
        input = rest;
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    read(input).ok();
    // Mutations seldom keep three nested lengths right, so the input is also tried as a record's only value.
    if let Ok(len @ ..124) = u8::try_from(input.len()) {
        read(&[&[len + 4, 0x0a, len + 2, 0x2a, len], input, &[0; 100]].concat()).ok();
    }
});
