//! Any schema (the first line) and any records (the other lines) make Avro and Parquet files that other readers open.

#![no_main]

use gcs_connector::format::codec::Codec;
use gcs_connector::format::{Chunk, Format, Framer, StreamEncoder, Metadata, OnInvalid, RawId, RowWriter};
use gcs_connector::json::Cursor;
use gcs_connector::memory::{SpillPool, SpillBuffer};
use gcs_connector::protocol::catalog::ConfiguredStream;
use parquet::file::reader::{FileReader, SerializedFileReader};

fn write(format: Format, stream: &ConfiguredStream, records: &[&str]) -> Vec<u8> {
    let layout = StreamEncoder::new(format, stream, OnInvalid::Keep, &["a"]).unwrap();
    let (mut writer, mut rows) = (RowWriter::default(), Vec::new());
    for record in records {
        let mut cursor = Cursor::new(record.as_bytes());
        writer.read(&layout, &mut cursor).unwrap();
        writer.write(
            &layout,
            cursor.span_from(0),
            &Metadata { raw_id: &RawId::first(), extracted_at: 0, changes: &[] },
            &mut rows,
        );
    }
    let (mut spool, mut framer) = (SpillBuffer::new(&SpillPool::new(usize::MAX)), Framer::default());
    spool.copy(&rows);
    let piece =
        layout.encode(None, vec![Chunk { bytes: spool.take(), rows: records.len() as u64, number: 0 }]).unwrap();
    let mut bytes = framer.add(&layout, piece).unwrap();
    bytes.push(framer.finish(&layout).unwrap());
    bytes.concat()
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut lines = text.split('\n');
    let mut stream = ConfiguredStream::default();
    let Ok(schema) = serde_json::from_str(lines.next().unwrap_or_default()) else { return };
    (stream.stream.name, stream.stream.json_schema) = ("items".into(), schema);
    let is_record = |line: &&str| line.starts_with('{') && Cursor::new(line.as_bytes()).value().is_ok();
    let records: Vec<_> = lines.filter(is_record).chain(["{}"]).collect();

    let avro = write(Format::Avro(Codec::None), &stream, &records);
    match apache_avro::Reader::new(&avro[..]) {
        Ok(reader) => assert_eq!(reader.map(Result::unwrap).count(), records.len()),
        // This reader parses less deep schemas than Java's and Python's do.
        Err(error) => assert!(format!("{error:?}").contains("recursion limit"), "{error:?}"),
    }

    let options = gcs_connector::format::parquet::Options {
        codec: Codec::None,
        row_group_size: 1 << 20,
        page_size: 256,
        dictionary_size: Some(64),
    };
    let parquet =
        SerializedFileReader::new(bytes::Bytes::from(write(Format::Parquet(options), &stream, &records))).unwrap();
    assert_eq!(parquet.get_row_iter(None).unwrap().map(Result::unwrap).count(), records.len());
});
