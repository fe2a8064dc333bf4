//! Records whose rows are far larger than their lines, and schemas that are far larger than usual.

use super::prelude::*;

fn integers(count: usize) -> Value {
    (0..count).map(|index| (format!("c{index}"), json!({"type": "integer"}))).collect()
}

fn with_list_of(items: Value) -> Stream {
    stream("lists").columns(json!({"id": {"type": "integer"}, "list": {"type": "array", "items": items}}))
}

#[test]
fn a_row_past_the_limit_is_refused_by_its_line_and_the_state_before_it_is_saved() {
    let wide = json!({"type": "object", "properties": integers(1000)});
    let cases = [
        (avro(), &wide, "{}", 40_000),
        (parquet(), &wide, "null", 20_000),
        (parquet(), &json!({"type": "integer"}), "true", 300_000),
    ];
    for (format, items, item, count) in cases {
        let (out, lists) = (destination(format), with_list_of(items.clone()));
        let huge = lists.raw_record(&format!(r#"{{"list":[{}]}}"#, vec![item; count].join(",")));
        let outcome =
            out.write(&[&lists], input![lists.record(json!({"id": 0})), lists.state(1), huge, lists.complete()]);
        assert_mentions(&outcome.failed(SYSTEM_ERROR), &["Line 3", "32 MiB", "column_types"]);
        assert_eq!((outcome.cursors(), out.ids()), (vec![1], vec![0]));
    }
}

#[test]
fn lines_that_outgrow_their_block_keep_their_order_their_states_and_their_numbers() {
    // Each invalid item repeats the field's long name twice.
    let name = "n".repeat(2000);
    let lists = stream("lists")
        .columns(json!({"id": {"type": "integer"}, &name: {"type": "array", "items": {"type": "integer"}}}));
    let record = |id: u64| lists.record(json!({"id": id, &name: vec![true; if id % 10 == 5 { 600 } else { 60 }]}));
    let records = |ids: std::ops::Range<u64>| ids.map(record).collect::<Vec<_>>();
    let out = destination(avro());
    let outcome =
        out.write(&[&lists], input![records(0..20), lists.state(1), records(20..40), lists.state(2), "stray"]);
    assert_mentions(&outcome.failed(SYSTEM_ERROR), &["Line 43"]);
    assert_mentions(&outcome.warning_about("null"), &["4,560 values"]);
    assert_eq!((outcome.cursors(), out.ids()), (vec![1, 2], range(0..40)));
}

#[test]
fn null_structs_in_a_very_wide_table_read_back() {
    let lists = with_list_of(json!({"type": "object", "properties": integers(3000)}));
    let out = destination(parquet());
    let data = [json!({"id": 0}), json!({"id": 1, "list": [null, {"c2999": 7}]}), json!({"id": 2, "list": []})];
    out.sync(&lists, data.map(|data| lists.record(data)).to_vec());
    assert_eq!((out.ids(), &out.rows()[1]["list"][1]["c2999"]), (range(0..3), &json!(7)));
}

#[test]
fn more_columns_than_parquet_can_take_are_a_config_error() {
    let wide = stream("wide").columns(integers(30_001));
    assert_mentions(
        &destination(parquet()).write(&[&wide], input![wide.complete()]).failed(CONFIG_ERROR),
        &["wide", "30000"],
    );
}

#[test]
fn streams_whose_schemas_are_compiled_again_write_the_same_files() {
    // Long names make each compiled schema take 9 MiB, so that only some of them are kept.
    let columns = json!({"id": {"type": "integer"}, "n".repeat(2 * MIB): {"type": "integer"}});
    let streams: Vec<_> = (0..8).map(|index| stream(&format!("s{index}")).columns(columns.clone())).collect();
    let round = |id| streams.iter().map(|stream| stream.record(json!({"id": id}))).collect::<Vec<_>>();
    let out = destination(parquet()).with_plain_keys();
    let ends: Vec<_> = streams.iter().map(Stream::complete).collect();
    out.write(&streams.iter().collect::<Vec<_>>(), input![round(0), round(1), ends]).succeeded();
    assert!(streams.iter().all(|stream| out.ids_under(&format!("out/{}/", stream.name())) == [0, 1]));
}
