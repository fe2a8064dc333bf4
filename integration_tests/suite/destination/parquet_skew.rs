//! A seeded differential test of the Parquet writer on skewed data, against the `parquet` crate's reader.
//!
//! `SKEW_SEEDS=N` runs more seeds.

use bytes::Bytes;
use fastrand::Rng;
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::serialized_reader::ReadOptionsBuilder;

use super::prelude::*;
use crate::support::seeds::{for_each_seed, one_in, pick};

const COLUMNS: [&str; 7] = ["whole", "text", "real", "flag", "money", "list", "pairs"];
const WHOLE_LEAF: usize = 7;
const TEXT_LEAF: usize = 8;

fn table() -> Stream {
    let [integer, string, number, boolean] =
        ["integer", "string", "number", "boolean"].map(|name| json!({"type": name}));
    let list = |items: &Value| json!({"type": "array", "items": items});
    let pair = json!({"type": "object", "properties": {"key": string, "values": list(&integer)}});
    let schemas = [&integer, &string, &number, &boolean, &number, &list(&string), &list(&pair)];
    stream("table").columns(COLUMNS.into_iter().zip(schemas.map(Value::clone)).collect())
}

/// How one column's values look for a while.
struct Regime {
    null_share: f32,
    distinct: u64,
}

impl Regime {
    fn new(rng: &mut Rng) -> Self {
        Self { null_share: *pick(rng, &[0.0, 0.0, 0.5, 0.99, 1.0, 1.0]), distinct: *pick(rng, &[1, 2, 40, 1 << 40]) }
    }

    /// The value that is sent, and the one that must be read back.
    fn value(&self, rng: &mut Rng, column: &str) -> (Value, Value) {
        if rng.f32() < self.null_share {
            return (Value::Null, Value::Null);
        }
        let number = rng.u64(..self.distinct) as i64 - (self.distinct / 2) as i64;
        let len = |rng: &mut Rng, huge| if one_in(rng, 1500) { huge } else { rng.usize(..3) };
        let list = |rng: &mut Rng, len, item| (0..len).map(|_| self.value(rng, item).0).collect::<Value>();
        let same = match column {
            "whole" => json!(number),
            "text" => json!(format!("{number}é").repeat(len(rng, 30_000) + number.rem_euclid(9) as usize)),
            "word" => json!(number.to_string()),
            "real" => json!(number as f64 / 4.0),
            "flag" => json!(number % 2 == 0),
            "money" => return (json!(format!("{number}e-3")), read::decimal(number.into())),
            "list" => {
                let len = len(rng, 30_000);
                list(rng, len, "word")
            }
            "pairs" => {
                let len = len(rng, 3_000);
                list(rng, len, "pair")
            }
            _ => json!({"key": self.value(rng, "word").0, "values": list(rng, number.rem_euclid(3) as usize, "whole")}),
        };
        (same.clone(), same)
    }
}

fn random_format(rng: &mut Rng) -> Value {
    parquet()
        .with("compression_codec", *pick(rng, &["UNCOMPRESSED", "SNAPPY", "LZ4", "ZSTD"]))
        .with("block_size_mb", *pick(rng, &[1, 3, 7]))
        .with("page_size_kb", *pick(rng, &[1, 7, 64, 1024]))
        .with("dictionary_page_size_kb", *pick(rng, &[1, 13, 1024]))
        .with("dictionary_encoding", !one_in(rng, 6))
}

/// Reads each page from where the offset index says it is, and checks that no index would skip a row that it should not.
fn check_page_index(file: &Bytes, mut rows: &[Value]) {
    let options = ReadOptionsBuilder::new().with_page_index().build();
    let reader = SerializedFileReader::new_with_options(file.clone(), options).unwrap();
    assert_eq!(reader.get_row_iter(None).unwrap().map(Result::unwrap).count(), rows.len());
    let metadata = reader.metadata();
    for (number, group) in metadata.row_groups().iter().enumerate() {
        let in_group = rows.split_off(..group.num_rows() as usize).unwrap();
        for (leaf, name) in [(WHOLE_LEAF, "whole"), (TEXT_LEAF, "text")] {
            let (index, pages) =
                (&metadata.column_index().unwrap()[number][leaf], &metadata.offset_index().unwrap()[number][leaf]);
            let mut starts: Vec<_> = pages.page_locations().iter().map(|page| page.first_row_index as usize).collect();
            starts.push(in_group.len());
            for (page, span) in starts.windows(2).enumerate() {
                let values: Vec<_> =
                    in_group[span[0]..span[1]].iter().map(|row| &row[name]).filter(|v| !v.is_null()).collect();
                assert_eq!(index.null_count(page), Some((span[1] - span[0] - values.len()) as i64));
                assert_eq!(index.is_null_page(page), values.is_empty());
                let is_within = |value: &&Value| match index {
                    ColumnIndexMetaData::INT64(index) => {
                        (index.min_value(page)..=index.max_value(page)).contains(&value.as_i64().as_ref())
                    }
                    ColumnIndexMetaData::BYTE_ARRAY(index) => {
                        (index.min_value(page)..=index.max_value(page)).contains(&value.as_str().map(str::as_bytes))
                    }
                    other => panic!("{name} has the index {other:?}"),
                };
                assert!(values.iter().all(is_within), "{name}, row group {number}, page {page}");
            }
        }
    }
}

#[test]
fn skewed_rows_read_back_as_they_were_sent_under_any_page_and_block_size() {
    for_each_seed("SKEW_SEEDS", 8, 2, |seed| {
        let (rng, table) = (&mut Rng::with_seed(seed), table());
        let mut regimes = COLUMNS.map(|_| Regime::new(rng));
        let (mut records, mut expected) = (Vec::new(), Vec::new());
        for _ in 0..rng.usize(1..8000) {
            regimes.iter_mut().for_each(|regime| {
                if one_in(rng, 900) {
                    *regime = Regime::new(rng);
                }
            });
            let values: Vec<_> =
                COLUMNS.iter().zip(&regimes).map(|(name, regime)| (*name, regime.value(rng, name))).collect();
            records.push(table.record(values.iter().map(|(name, (sent, _))| (*name, sent.clone())).collect()));
            expected.push(values.into_iter().map(|(name, (_, stored))| (name, stored)).collect::<Value>());
        }
        let money = json!({"column": "money", "type": format!("decimal({},3)", pick(rng, &[18, 30]))});
        let out = destination(random_format(rng))
            .with("stream_overrides", json!([{"stream": "table", "column_types": [money]}]));
        out.sync(&table, records);
        let rows = out.rows();
        assert_eq!(rows.len(), expected.len());
        for (number, (row, expected)) in rows.iter().zip(&expected).enumerate() {
            COLUMNS.iter().for_each(|name| assert!(row[name] == expected[name], "row {number}, column {name}"));
        }
        check_page_index(&out.only_object().1.data, &expected);
    });
}
