//! Every codec and option of Avro and Parquet.

use bytes::Bytes;
use parquet::basic::Type as Physical;
use parquet::column::page::Page;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::FileReader;

use super::prelude::*;

const NOTE_COLUMN: usize = 8;

/// Writes notes of ids `0..`, checks that they read back, and gives the file.
fn file_of(format: Value, notes: &[String]) -> Bytes {
    let (out, users) = (destination(format), stream("users"));
    let records =
        notes.iter().enumerate().map(|(id, note)| users.raw_record(&format!(r#"{{"id":{id},"note":"{note}"}}"#)));
    out.sync(&users, records.collect::<Vec<_>>());
    assert!(out.rows().iter().map(|row| row["note"].as_str().unwrap()).eq(notes));
    out.only_object().1.data
}

/// 100 kB of distinct notes that compress well.
fn prose() -> Vec<String> {
    (0..200).map(|id| format!("{id:05}{}", "round and round, ".repeat(30))).collect()
}

fn avro_file(codec: Value) -> Bytes {
    file_of(avro().with("compression_codec", codec), &prose())
}

fn position(data: &[u8], needle: &[u8]) -> usize {
    memchr::memmem::find(data, needle).unwrap_or_else(|| panic!("no {needle:?} in the file"))
}

#[test]
fn each_avro_codec_is_named_in_the_header_and_compresses() {
    for (codec, name) in [
        (json!({"codec": "Deflate", "compression_level": 6}), "deflate"),
        (json!({"codec": "bzip2"}), "bzip2"),
        (json!({"codec": "xz", "compression_level": 1}), "xz"),
        (json!({"codec": "zstandard"}), "zstandard"),
        (json!({"codec": "snappy"}), "snappy"),
    ] {
        let file = avro_file(codec);
        assert!(file[position(&file, b"avro.codec") + "avro.codec".len() + 1..].starts_with(name.as_bytes()));
        assert!(file.len() < 40_000, "{name}: {}", file.len());
    }
}

#[test]
fn deflate_only_stores_by_default_as_upstreams_does() {
    assert!(avro_file(json!({"codec": "Deflate"})).len() > 100_000);
}

#[test]
fn the_zstandard_level_and_checksum_are_honoured() {
    let file = |level, checksum| {
        avro_file(json!({"codec": "zstandard", "compression_level": level, "include_checksum": checksum}))
    };
    let has_checksum = |file: &Bytes| file[position(file, b"\x28\xb5\x2f\xfd") + 4] & 0b100 != 0;
    let (fast, small) = (file(-5, true), file(19, false));
    assert!(has_checksum(&fast) && !has_checksum(&small));
    assert!(small.len() < fast.len());
}

#[test]
fn avro_blocks_stay_under_16_mb() {
    let (out, users) = (destination(avro()), stream("users"));
    out.sync(&users, users.heavy_rows(0..260));
    let file = out.only_object().1.data;
    let markers: Vec<_> = memchr::memmem::find_iter(&file, &file[file.len() - 16..]).collect();
    assert!(markers.len() > 2 && markers.windows(2).all(|pair| pair[1] - pair[0] < 16_000_000), "{markers:?}");
}

fn note_chunk(file: &Bytes) -> ColumnChunkMetaData {
    let chunk = read::parquet_file(file).metadata().row_group(0).column(NOTE_COLUMN).clone();
    assert_eq!((chunk.column_path().string().as_str(), chunk.column_type()), ("note", Physical::BYTE_ARRAY));
    chunk
}

fn note_pages(file: &Bytes) -> Vec<Page> {
    let reader = read::parquet_file(file);
    let pages = |group| reader.get_row_group(group).unwrap().get_column_page_reader(NOTE_COLUMN).unwrap();
    (0..reader.num_row_groups()).flat_map(pages).map(Result::unwrap).collect()
}

#[test]
fn each_parquet_codec_is_named_in_the_footer_and_compresses() {
    for codec in ["UNCOMPRESSED", "SNAPPY", "GZIP", "BROTLI", "LZ4", "LZ4_RAW", "ZSTD"] {
        let chunk = note_chunk(&file_of(parquet().with("compression_codec", codec), &prose()));
        assert_eq!(chunk.compression().to_string().split('(').next().unwrap(), codec);
        assert_eq!(chunk.compressed_size() < chunk.uncompressed_size() / 2, codec != "UNCOMPRESSED");
    }
}

#[test]
fn parquet_is_never_padded() {
    assert!(file_of(parquet().with("max_padding_size_mb", 64), &prose()[..1]).len() < 16_000);
}

#[test]
fn the_block_size_bounds_row_groups() {
    let notes: Vec<_> = (0..400).map(|seed| crate::support::noise(seed, 8000)).collect();
    let file = read::parquet_file(&file_of(parquet().with("block_size_mb", 1), &notes));
    let sizes: Vec<_> = file.metadata().row_groups().iter().map(|group| group.compressed_size() as usize).collect();
    assert!(sizes.iter().all(|size| *size <= MIB), "{sizes:?}");
}

#[test]
fn row_groups_that_are_encoded_while_they_fill_keep_their_order_and_their_dictionary() {
    let note = |id: usize| format!("{:0200}", if id % 20_000 < 15_000 { id % 50 } else { id });
    let format = parquet().with("block_size_mb", 16).with("dictionary_page_size_kb", 64);
    let file = read::parquet_file(&file_of(format, &(0..45_000).map(note).collect::<Vec<_>>()));
    let groups = file.metadata().row_groups();
    assert!(groups.len() > 1 && groups[0].column(NOTE_COLUMN).dictionary_page_offset().is_some());
}

#[test]
fn the_page_size_bounds_pages() {
    let pages = note_pages(&file_of(parquet().with("page_size_kb", 8).with("dictionary_encoding", false), &prose()));
    let sizes: Vec<_> = pages.iter().map(|page| page.buffer().len()).collect();
    assert!(sizes.iter().all(|size| *size < 10 << 10), "{sizes:?}");
}

#[test]
fn a_dictionary_is_used_unless_it_is_switched_off_and_stops_growing_at_its_limit() {
    let repeated: Vec<_> = prose().into_iter().flat_map(|note| vec![note; 8]).collect();
    let dictionary_size = |format| {
        let pages = note_pages(&file_of(format, &repeated));
        pages.iter().filter(|page| page.is_dictionary_page()).map(|page| page.buffer().len()).max().unwrap_or(0)
    };
    assert!(dictionary_size(parquet()) > 100_000);
    assert_eq!(dictionary_size(parquet().with("dictionary_encoding", false)), 0);
    // The pages being encoded when the limit is reached still add their values.
    assert!(dictionary_size(parquet().with("dictionary_page_size_kb", 4).with("page_size_kb", 16)) < 50_000);
}

#[test]
fn parquet_statistics_never_hide_a_value() {
    let users = stream("users");
    let out = destination(parquet());
    let data = [json!({"id": 5, "note": "é"}), json!({"id": -9}), json!({"id": 2, "note": "a"}), json!({"note": "Z"})];
    out.sync(&users, data.map(|data| users.record(data)).to_vec());
    let file = read::parquet_file(&out.only_object().1.data);
    let bounds = |column| {
        let statistics = file.metadata().row_group(0).column(column).statistics().unwrap();
        (statistics.min_bytes_opt().unwrap(), statistics.max_bytes_opt().unwrap(), statistics.null_count_opt())
    };
    assert_eq!(bounds(NOTE_COLUMN - 1), (&(-9i64).to_le_bytes()[..], &5i64.to_le_bytes()[..], Some(1)));
    assert_eq!(bounds(NOTE_COLUMN), ("Z".as_bytes(), "é".as_bytes(), Some(1)));
}

#[test]
fn the_footer_of_a_very_wide_table_counts_towards_an_objects_size() {
    let columns: serde_json::Map<_, _> = (0..3000).map(|n| (format!("f{n}"), json!({"type": "integer"}))).collect();
    let (out, wide) = (destination(parquet()).with("max_object_size_mb", 1), stream("wide").columns(columns.into()));
    let records: Vec<_> = (0..700).map(|n| wide.record(json!({"f1": n}))).collect();
    out.write(&[&wide], input![records, wide.complete()]).succeeded();
    assert!(out.gcs.keys().len() > 1 && out.gcs.objects().values().all(|object| object.data.len() <= 2 << 20));
}

#[test]
fn a_column_may_get_its_first_values_after_a_huge_row() {
    let users = stream("users");
    for late in [&[1][..], &[1, 1], &[1, 2, 3]] {
        let notes = [5 * MIB].into_iter().chain([1; 100]).map(|len| json!({"note": "x".repeat(len)}));
        let records: Vec<_> =
            notes.chain(late.iter().map(|id| json!({"id": id}))).map(|data| users.record(data)).collect();
        let out = destination(parquet());
        out.sync(&users, records);
        assert!(out.rows()[101..].iter().map(|row| &row["id"]).eq(late));
    }
}

#[test]
fn an_lz4_column_with_a_page_past_hadoops_frame_is_written_unframed() {
    let file = file_of(parquet().with("compression_codec", "LZ4"), &["short".into(), "long ".repeat(60_000)]);
    let metadata = read::parquet_file(&file).metadata().row_group(0).clone();
    assert_eq!(
        [NOTE_COLUMN - 1, NOTE_COLUMN].map(|column| metadata.column(column).compression().to_string()),
        ["LZ4", "LZ4_RAW"]
    );
}

#[test]
fn a_page_checksum_exposes_a_damaged_byte() {
    let mut file = file_of(parquet(), &prose()).to_vec();
    let at = position(&file, b"00100round");
    file[at] = b'9';
    let reader = read::parquet_file(&file.into());
    let mut pages = reader.get_row_group(0).unwrap().get_column_page_reader(NOTE_COLUMN).unwrap();
    assert!(pages.any(|page| page.is_err_and(|error| error.to_string().contains("CRC"))));
}
