//! A seeded property test: no schema and no value stops an Avro or Parquet sync, and each value is either stored
//! exactly or has its original in the row.
//!
//! `SCHEMA_SEEDS=N` runs more seeds.

mod generate;
mod judge;
mod samples;

use fastrand::Rng;

use super::prelude::*;
use crate::support::seeds::for_each_seed;
use generate::{Json, Shape};
use judge::NumberType;

const STREAMS_PER_SEED: usize = 60;
const RECORDS_PER_STREAM: usize = 12;

struct Case {
    stream: Stream,
    shape: Shape,
    records: Vec<Json>,
}

impl Case {
    fn generate(rng: &mut Rng, index: usize) -> Self {
        let shape = Shape::root(rng);
        let records = (0..RECORDS_PER_STREAM).map(|_| shape.record(rng)).collect();
        Self { stream: stream(&format!("s{index}")).schema(shape.root_schema(rng)), shape, records }
    }

    fn input(&self) -> Vec<u8> {
        let records: Vec<_> = self.records.iter().map(|data| self.stream.raw_record(&data.to_string())).collect();
        input![records, self.stream.complete()]
    }

    fn check(&self, outputs: &[Destination; 2], number_type: NumberType) {
        let schema = &self.stream.0["stream"]["json_schema"];
        let [avro, parquet] = outputs.each_ref().map(|out| {
            let read = || out.rows_under(&format!("out/{}/", self.stream.name()));
            let rows = std::panic::catch_unwind(std::panic::AssertUnwindSafe(read));
            rows.unwrap_or_else(|_| panic!("the {} file does not open\nschema: {schema}", out.config["format"]))
        });
        assert_eq!((avro.len(), parquet.len()), (self.records.len(), self.records.len()));
        for ((record, avro), parquet) in self.records.iter().zip(avro).zip(parquet) {
            if let Err(fault) = judge::rows(&self.shape, number_type, record, &avro, &parquet) {
                panic!("{fault}\nschema: {schema}\nrecord: {record}\navro: {avro}\nparquet: {parquet}");
            }
        }
    }
}

#[test]
fn each_value_is_stored_exactly_or_kept_and_both_formats_agree() {
    for_each_seed("SCHEMA_SEEDS", 6, 2, |seed| {
        let mut rng = Rng::with_seed(seed);
        let cases: Vec<_> = (0..STREAMS_PER_SEED).map(|index| Case::generate(&mut rng, index)).collect();
        let streams: Vec<_> = cases.iter().map(|case| &case.stream).collect();
        let input: Vec<_> = cases.iter().flat_map(Case::input).collect();
        let number_type = [None, Some((38, 9)), None, Some((18, 2)), None, Some((9, 4))][seed as usize % 6];
        let setting = number_type.map(|(precision, scale)| format!("decimal({precision},{scale})"));
        let outputs =
            typed_formats().map(|format| destination(format).with_plain_keys().with("number_type", setting.clone()));
        for out in &outputs {
            out.write(&streams, input.clone()).succeeded();
        }
        cases.iter().for_each(|case| case.check(&outputs, number_type));
    });
}
