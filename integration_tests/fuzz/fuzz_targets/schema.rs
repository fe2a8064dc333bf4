//! Any schema (the first line) and any records (the other lines) make Avro and Parquet files that other readers open.

#![no_main]

use gcs_connector::format::codec::Codec;
use gcs_connector::format::{
    Chunk, Format, Framer, Metadata, ParquetOptions, RawId, RowWriter, StreamEncoder, ValueRules,
};
use gcs_connector::json::Cursor;
use gcs_connector::memory::{SpillBuffer, SpillPool};
use gcs_connector::protocol::catalog::ConfiguredStream;
use gcs_connector::schema::DecimalType;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::serialized_reader::ReadOptionsBuilder;

/// The file and its number of rows, unless the schema is past a stated limit.
fn write(format: Format, stream: &ConfiguredStream, records: &[&str]) -> Option<(Vec<u8>, usize)> {
    let mut rules = ValueRules::default();
    rules.column_types.number = [0, 9, 18, 38]
        .map(|precision| (precision > 0).then_some(DecimalType { precision, scale: 2 }))[records.len() % 4];
    let encoder = StreamEncoder::new(format, stream, rules, &["a"]).ok()?;
    let (mut writer, mut rows, mut count) = (RowWriter::default(), Vec::new(), 0);
    for record in records {
        let mut cursor = Cursor::new(record.as_bytes());
        writer.read(&encoder, &mut cursor).unwrap();
        let metadata = Metadata { raw_id: &RawId::default(), extracted_at: 0, changes: &[] };
        count += usize::from(writer.write(&encoder, cursor.span_from(0), &metadata, &mut rows).is_ok());
    }
    let spill = SpillPool::new(usize::MAX);
    let (mut buffer, mut framer) = (SpillBuffer::new(&spill), Framer::new(&spill));
    buffer.copy(&rows);
    let batch = encoder.encode(None, vec![Chunk { bytes: buffer.take(), rows: count as u64, number: 0 }]).unwrap();
    let mut bytes = framer.add(&encoder, batch).unwrap();
    bytes.push(framer.finish(&encoder).unwrap());
    Some((bytes.concat(), count))
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut lines = text.split('\n');
    let mut stream = ConfiguredStream::default();
    let Ok(schema) = serde_json::from_str(lines.next().unwrap_or_default()) else { return };
    (stream.stream.name, stream.stream.json_schema) = ("items".into(), schema);
    let is_record = |line: &&str| line.starts_with('{') && Cursor::new(line.as_bytes()).value().is_ok();
    let records: Vec<_> = lines.filter(is_record).chain(["{}"]).collect();

    let (avro, count) = write(Format::Avro(Codec::None), &stream, &records).unwrap();
    match apache_avro::Reader::new(&avro[..]) {
        Ok(reader) => assert_eq!(reader.map(Result::unwrap).count(), count),
        // This reader parses less deep schemas than Java's and Python's do.
        Err(error) => assert!(format!("{error:?}").contains("recursion limit"), "{error:?}"),
    }

    let options =
        ParquetOptions { codec: Codec::None, row_group_size: 1 << 20, page_size: 256, dictionary_size: Some(64) };
    let Some((parquet, count)) = write(Format::Parquet(options), &stream, &records) else { return };
    let with_index = ReadOptionsBuilder::new().with_page_index().build();
    let reader = SerializedFileReader::new_with_options(bytes::Bytes::from(parquet), with_index).unwrap();
    assert_eq!(reader.get_row_iter(None).unwrap().map(Result::unwrap).count(), count);
});
