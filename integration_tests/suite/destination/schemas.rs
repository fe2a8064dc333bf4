//! The Avro and Parquet schemas that a JSON Schema becomes.

use parquet::file::reader::FileReader;
use parquet::schema::parser::parse_message_type;

use super::prelude::*;

/// Writes one record, and gives its row without the metadata.
fn stored(format: Value, stream: &Stream, data: Value) -> Value {
    let out = destination(format);
    out.sync(stream, stream.record(data));
    out.rows()[0].as_object().unwrap().clone().into_iter().skip(4).collect()
}

/// The schema's text in the header: a reader's parsed form would hide what was written.
fn avro_schema(stream: &Stream) -> Value {
    let out = destination(avro());
    out.sync(stream, stream.record(json!({})));
    assert_eq!(out.rows().len(), 1);
    let file = out.only_object().1.data;
    let start = memchr::memmem::find(&file, b"{\"").unwrap();
    serde_json::Deserializer::from_slice(&file[start..]).into_iter().next().unwrap().unwrap()
}

fn every_type() -> Stream {
    stream("users").columns(json!({
        "text": {"type": "string"},
        "flag": {"type": "boolean"},
        "count": {"type": "number", "airbyte_type": "integer"},
        "ratio": {"type": ["null", "number"]},
        "day": {"type": "string", "format": "date"},
        "clock": {"type": "string", "format": "time"},
        "moment": {"$ref": "WellKnownTypes.json#/definitions/TimestampWithoutTimezone"},
        "nothing": {"type": "null"},
        "either": {"type": ["string", "integer"]},
        "pets": {"type": "array", "items": {"type": "object", "properties": {"age": {"type": "integer"}}}},
    }))
}

#[test]
fn the_avro_schema_is_upstreams() {
    let field = |name, kind: Value| json!({"name": name, "type": kind});
    let optional = |name, kind: Value| field(name, json!(["null", kind])).with("default", Value::Null);
    let logical = |base, name| json!({"type": base, "logicalType": name});
    let record =
        |name, space, fields: Value| json!({"type": "record", "name": name, "namespace": space, "fields": fields});
    let texts = json!(["field", "change", "reason"].map(|name| field(name, json!("string"))));
    let changes = json!({"type": "array", "items": record("items", "changes._airbyte_meta.users.app", texts)});
    let meta = json!([field("sync_id", json!("long")), field("changes", changes)]);
    let pet = record("items", "pets.users.app", json!([optional("age", json!("long"))]));
    let fields = json!([
        field("_airbyte_raw_id", logical("string", "uuid")),
        field("_airbyte_extracted_at", logical("long", "timestamp-millis")),
        field("_airbyte_meta", record("_airbyte_meta", "users.app", meta)),
        field("_airbyte_generation_id", json!("long")),
        optional("text", json!("string")),
        optional("flag", json!("boolean")),
        optional("count", json!("long")),
        optional("ratio", json!("double")),
        optional("day", logical("int", "date")),
        optional("clock", logical("long", "time-micros")),
        optional("moment", logical("long", "timestamp-micros")),
        {"name": "nothing", "type": "null", "default": null},
        {"name": "either", "type": ["null", "string", "long"], "default": null},
        optional("pets", json!({"type": "array", "items": ["null", pet]})),
    ]);
    assert_eq!(avro_schema(&every_type()), record("users", "app", fields));
}

#[test]
fn the_parquet_schema_is_upstreams_but_for_the_utc_flag_on_times() {
    let expected = "message app.users {
        required binary _airbyte_raw_id (STRING);
        required int64 _airbyte_extracted_at (TIMESTAMP(MILLIS,true));
        required group _airbyte_meta {
            required int64 sync_id;
            required group changes (LIST) { repeated group list { required group element {
                required binary field (STRING); required binary change (STRING); required binary reason (STRING);
            } } }
        }
        required int64 _airbyte_generation_id;
        optional binary text (STRING);
        optional boolean flag;
        optional int64 count;
        optional double ratio;
        optional int32 day (DATE);
        optional int64 clock (TIME(MICROS,false));
        optional int64 moment (TIMESTAMP(MICROS,true));
        optional group either { required binary type (STRING); optional binary string (STRING); optional int64 integer; }
        optional group pets (LIST) { repeated group list { optional group element { optional int64 age; } } }
    }";
    let print = |schema: &parquet::schema::types::Type| {
        let mut text = Vec::new();
        parquet::schema::printer::print_schema(&mut text, schema);
        String::from_utf8(text).unwrap()
    };
    let out = destination(parquet());
    out.sync(&every_type(), every_type().record(json!({})));
    let file = read::parquet_file(&out.only_object().1.data);
    assert_eq!(print(file.metadata().file_metadata().schema()), print(&parse_message_type(expected).unwrap()));
}

#[test]
fn avro_record_names_are_always_legal() {
    for (name, namespace, expected) in [
        ("users", Value::Null, ["users", "default"]),
        ("string", Value::Null, ["string_1", "default"]),
        ("2024 sales", json!("my-db.1st"), ["_2024_sales", "my_db._1st"]),
    ] {
        let schema = avro_schema(&stream(name).namespace(namespace));
        assert_eq!([&schema["name"], &schema["namespace"]], expected);
    }
}

#[test]
fn names_that_collide_get_a_hash_of_their_own_field() {
    let names = [
        ("unit price", "unit_price_ddf02b"),
        ("unit_price", "unit_price"),
        ("Id", "Id_12156e"),
        ("ID", "ID_384397"),
        ("año", "ano_f5b8fb"),
        ("anö", "ano_207a57"),
        ("", "_"),
        ("9 \t lives", "_9_lives"),
    ];
    let users = stream("users").columns(names.iter().map(|(name, _)| (*name, json!({"type": "string"}))).collect());
    for format in typed_formats() {
        let row = stored(format, &users, names.iter().map(|(name, _)| (*name, *name)).collect());
        assert_eq!(row.to_string(), names.iter().map(|(name, legal)| (*legal, *name)).collect::<Value>().to_string());
    }
    let outcome = destination(parquet()).sync(&users, users.record(json!({})));
    assert!(outcome.printed("`unit price` as `unit_price_ddf02b`") && !outcome.printed("lives"));
}

#[test]
fn names_in_other_scripts_are_kept_in_parquet_and_escaped_in_avro() {
    let users = stream("users").columns(json!({"単価": {"type": "integer"}, "Цена 2": {"type": "integer"}}));
    let data = json!({"単価": 1, "Цена 2": 2});
    assert_eq!(stored(parquet(), &users, data.clone()), json!({"単価": 1, "Цена_2": 2}));
    assert_eq!(stored(avro(), &users, data), json!({"_x5358_x4FA1": 1, "_x426_x435_x43D_x430_2": 2}));
}

#[test]
fn what_has_no_column_type_is_stored_as_text() {
    let schemas = [
        json!({}),
        json!(true),
        json!({"type": "geometry"}),
        json!({"type": []}),
        json!({"oneOf": []}),
        json!({"$ref": "#/definitions/absent"}),
        json!({"type": "object"}),
        json!({"type": "array", "items": []}),
        json!({"anyOf": [{"type": "object"}, {"type": "object", "properties": {"k": {"type": "integer"}}}]}),
        json!({"anyOf": [{"type": "array", "items": {"type": "integer"}}, {"type": "array"}]}),
    ];
    let each =
        |value: &dyn Fn(usize) -> Value| (0..schemas.len()).map(|i| (format!("c{i}"), value(i))).collect::<Value>();
    let users = stream("users").columns(each(&|index| schemas[index].clone()));
    for format in typed_formats() {
        for (value, text) in
            [(json!({"k": [1]}), r#"{"k":[1]}"#), (json!("say \"hi\""), "say \"hi\""), (json!(false), "false")]
        {
            assert_eq!(stored(format.clone(), &users, each(&|_| value.clone())), each(&|_| json!(text)));
        }
    }
}

#[test]
fn a_root_with_no_properties_keeps_the_record_in_one_column() {
    for schema in [json!({}), json!({"type": "object", "properties": {}}), json!({"type": ["object", "string"]})] {
        for format in typed_formats() {
            let row = stored(format, &stream("users").schema(schema.clone()), json!({"a": [1]}));
            assert_eq!(row, json!({"_airbyte_data": r#"{"a":[1]}"#}));
        }
    }
}

#[test]
fn local_refs_resolve_each_time_and_stop_at_recursion() {
    let link = json!({"$ref": "#/$defs/a~1person"});
    let person = json!({"type": "object", "properties": {"age": {"$ref": "#/$defs/age"}, "boss": link}});
    let users = stream("users").schema(json!({
        "$defs": {"a/person": person, "age": {"type": "integer"}},
        "properties": {"buyer": link, "seller": link},
    }));
    for format in typed_formats() {
        assert_eq!(
            stored(format, &users, json!({"buyer": {"age": "3", "boss": {"age": 4}}, "seller": {"age": 5}})),
            json!({"buyer": {"age": 3, "boss": r#"{"age":4}"#}, "seller": {"age": 5, "boss": null}})
        );
    }
}

#[test]
fn the_objects_of_a_union_merge_into_one() {
    let object = |name: &str| json!({"type": "object", "properties": {name: {"type": "integer"}}});
    let users =
        stream("users").columns(json!({"shape": {"oneOf": [object("radius"), {"type": "null"}, object("side")]}}));
    for format in typed_formats() {
        assert_eq!(
            stored(format, &users, json!({"shape": {"side": 2}})),
            json!({"shape": {"radius": null, "side": 2}})
        );
    }
}

#[test]
fn a_union_that_avro_cannot_hold_is_text_there_and_a_struct_in_parquet() {
    let options = json!([{"type": "integer"}, {"type": "string", "format": "date-time"}]);
    let users = stream("users").columns(json!({"at": {"anyOf": options}}));
    assert_eq!(stored(avro(), &users, json!({"at": 5})), json!({"at": "5"}));
    let tagged = json!({"type": "integer", "integer": 5, "timestamp_with_timezone": null});
    assert_eq!(stored(parquet(), &users, json!({"at": 5})), json!({"at": tagged}));
}

#[test]
fn a_thousand_columns_and_deep_nesting_are_written() {
    let wide =
        |value: &dyn Fn(u32) -> Value| (0..1000).map(|index| (format!("c{index}"), value(index))).collect::<Value>();
    let (mut schema, mut value) = (json!({"type": "integer"}), json!(1));
    // As deep as the Avro reader goes by default.
    for _ in 0..7 {
        schema = json!({"type": "array", "items": {"type": "object", "properties": {"in": schema}}});
        value = json!([null, {"in": value}, {"in": null}]);
    }
    let users = stream("users").columns(wide(&|_| json!({"type": "integer"})).with("deep", schema));
    let data = wide(&|index| json!(index)).with("deep", value);
    for format in typed_formats() {
        assert_eq!(stored(format, &users, data.clone()), data);
    }
}
