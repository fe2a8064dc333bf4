//! Of Parquet and ORC, only the wanted columns are downloaded, and not one request after another.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};

use super::prelude::*;
use crate::support::gcs::Call;
use crate::support::loopback::header;

const GROUPS: usize = 8;
const GROUP_ROWS: usize = 400;
const COLUMNS: usize = 200;

/// Sources of one file of 5 MB, in which only `c0` to `c9` are wanted, and the values of `c0`.
fn sources() -> [(Source, Vec<i64>); 2] {
    sources_of(GROUPS, GROUP_ROWS, COLUMNS)
}

fn sources_of(groups: usize, rows: usize, columns: usize) -> [(Source, Vec<i64>); 2] {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut column = || Arc::new(Int64Array::from_iter_values((0..rows).map(|_| rng.i64(..) / 4))) as ArrayRef;
    let mut group = || RecordBatch::try_from_iter((0..columns).map(|at| (format!("c{at}"), column()))).unwrap();
    let groups: Vec<_> = (0..groups).map(|_| group()).collect();
    let (mut parquet, mut orc, schema) = (Vec::new(), Vec::new(), groups[0].schema());
    let mut parquet_writer = parquet::arrow::ArrowWriter::try_new(&mut parquet, schema.clone(), None).unwrap();
    let mut orc_writer = orc_rust::ArrowWriterBuilder::new(&mut orc, schema).try_build().unwrap();
    for group in &groups {
        parquet_writer.write(group).and_then(|()| parquet_writer.flush()).unwrap();
        orc_writer.write(group).and_then(|()| orc_writer.flush_stripe()).unwrap();
    }
    parquet_writer.close().unwrap();
    orc_writer.close().unwrap();
    let first = |group: &RecordBatch| group.column(0).to_data().buffer::<i64>(0).to_vec();
    [("parquet", parquet), ("orc", orc)].map(|(filetype, content)| {
        let source = source(filetype).set("read_columns", Vec::from_iter((0..10).map(|at| format!("c{at}"))));
        source.put("in/a", content);
        (source, groups.iter().flat_map(first).collect())
    })
}

fn bytes_asked(call: &Call) -> usize {
    let (first, last) = header(&call.headers, "range").trim_start_matches("bytes=").split_once('-').unwrap();
    last.parse::<usize>().unwrap() + 1 - first.parse::<usize>().unwrap()
}

#[test]
fn neighbouring_columns_come_in_one_request_and_the_others_not_at_all() {
    concurrently(sources(), |(source, values)| {
        assert_eq!(Vec::from_iter(source.read().rows().iter().map(|row| row["c0"].as_i64().unwrap())), values);
        let gets = source.gcs().calls_of(Op::Get);
        // The file's footer, and for each group its columns and, in ORC, its own footer.
        assert!(gets.len() <= 2 + 2 * GROUPS, "{}", gets.len());
        assert!(gets.iter().map(bytes_asked).sum::<usize>() < MIB);
    });
}

#[test]
fn later_groups_are_asked_for_before_the_first_has_come() {
    concurrently(sources(), |(source, _)| {
        source.gcs().script(|call| (call.op == Op::Get && bytes_asked(call) < 50_000).then_some(Fault::Stall));
        let _reading = Process::start(source.read_command(&source.open_catalog(), &[]));
        wait_until("every group is asked for", || source.gcs().calls_of(Op::Get).len() >= GROUPS);
    });
}

#[test]
fn a_file_whose_columns_are_all_wanted_is_checked_against_its_checksum() {
    concurrently(sources_of(1, 29_000, 10), |(source, values)| {
        // The fault flips the middle bit of a reply. That is inside a value, so only the checksum can show it.
        let mut fault = Some(Fault::CorruptReply);
        source.gcs().script(move |call| fault.take_if(|_| call.op == Op::Get && bytes_asked(call) > 200_000));
        let failed = source.read();
        assert_mentions(&failed.failed(TRANSIENT_ERROR), &["in/a", "CRC32C"]);
        assert_eq!(source.read_after(&failed).rows().len(), values.len());
    });
}

#[test]
fn a_column_that_cannot_be_downloaded_is_not_taken_for_a_damaged_file() {
    concurrently(sources(), |(source, _)| {
        let is_first_column = |call: &Call| header(&call.headers, "range").find('-') == Some("bytes=4".len());
        source.gcs().script(move |call| is_first_column(call).then_some(Fault::DENIED));
        assert_mentions(&source.read().failed(CONFIG_ERROR), &["in/a", "storage.objects.get"]);
    });
}
