//! The command line, and the spec's agreement with the code.

use super::prelude::*;
use crate::support::tokens::TokenServer;

/// Kept so that upstream's configs open.
const WITHOUT_EFFECT: [&str; 4] = ["sanitize_signed_urls", "api_key", "api_url", "parameters"];

fn spec() -> Value {
    let outcome = Process::start(source("csv").bare_command(&["spec"])).finish();
    assert_eq!(outcome.succeeded().stdout.len(), 1);
    outcome.messages("SPEC", "spec").remove(0)["connectionSpecification"].take()
}

#[track_caller]
fn assert_spec_accepts(config: &Value) {
    crate::support::assert_valid(spec(), config);
}

/// The least that fits a schema.
fn least(schema: &Value) -> Value {
    let required = schema["required"].as_array().into_iter().flatten().map(|name| name.as_str().unwrap());
    match schema["type"].as_str().unwrap() {
        _ if !schema["const"].is_null() => schema["const"].clone(),
        _ if !schema["oneOf"].is_null() => least(&schema["oneOf"][0]),
        "object" => required.map(|name| (name, least(&schema["properties"][name]))).collect(),
        "array" => json!([least(&schema["items"])]),
        _ => json!("x"),
    }
}

/// A field of the spec, with a config in which it counts.
struct Field {
    name: String,
    schema: Value,
    config: Value,
    /// To the object that holds it.
    pointer: String,
}

impl Field {
    fn config_with(&self, value: &Value) -> Value {
        let mut config = self.config.clone();
        config.pointer_mut(&self.pointer).unwrap()[&self.name] = value.clone();
        config
    }
}

fn collect_fields(schema: &Value, config: &Value, pointer: &str, fields: &mut Vec<Field>) {
    for (name, schema) in schema["properties"].as_object().into_iter().flatten() {
        let field =
            Field { name: name.clone(), schema: schema.clone(), config: config.clone(), pointer: pointer.into() };
        for branch in schema["oneOf"].as_array().into_iter().flatten() {
            collect_fields(branch, &field.config_with(&least(branch)), &format!("{pointer}/{name}"), fields);
        }
        if schema["items"]["type"] == "object" && !WITHOUT_EFFECT.contains(&name.as_str()) {
            let config = if name == "streams" { config.clone() } else { field.config_with(&least(schema)) };
            collect_fields(&schema["items"], &config, &format!("{pointer}/{name}/0"), fields);
        }
        fields.push(field);
    }
}

/// Every field, in every branch, in configs that can list the source's bucket.
fn fields(source: Source) -> (Source, Vec<Field>) {
    let source = source.set("post_sync_action", "backup").set("backup_path", "done");
    let mut fields = Vec::new();
    collect_fields(&spec(), &source.config, "", &mut fields);
    fields.retain(|field| !WITHOUT_EFFECT.contains(&field.name.as_str()));
    (source, fields)
}

#[test]
fn the_code_reads_every_field_of_the_spec() {
    let (mut source, fields) = fields(source("csv"));
    assert!(fields.len() > 90, "{}", fields.len());
    for field in fields {
        source.config = field.config_with(&json!([[1]]));
        assert_mentions(&source.check().not_connected(), &[&format!("{}`", field.name)]);
    }
    assert!(source.gcs().calls().is_empty());
}

#[test]
fn the_code_takes_every_default_example_and_choice_of_the_spec_but_those_that_it_says_are_refused() {
    let (mut source, fields) = fields(source("csv"));
    let mut refused = Vec::new();
    for field in fields.iter().filter(|field| field.pointer != "/credentials" && field.name != "bucket") {
        let listed = ["enum", "examples"].into_iter().filter_map(|key| field.schema[key].as_array()).flatten();
        for value in listed.chain(field.schema.get("default")) {
            source.config = field.config_with(value);
            if field.name == "field_delimiter" {
                source = source.set("format.column_names", json!(["a", "b"]));
            }
            if source.run(&["discover"]).code != Some(0) {
                refused.push(value.clone());
            }
        }
    }
    assert_eq!(refused, ["ocr_only", "hi_res", "api"]);
}

#[test]
fn the_spec_offers_the_filetypes_that_the_code_has() {
    let (_, fields) = fields(source("csv"));
    let offered = fields.iter().filter(|field| field.name == "filetype");
    let mut offered: Vec<_> = offered.map(|field| field.schema["const"].as_str().unwrap()).collect();
    let message = source("dbase").check().not_connected();
    let mut known: Vec<_> = message.split('"').skip(1).step_by(2).collect();
    offered.sort_unstable();
    known.sort_unstable();
    assert_eq!((offered.len(), offered), (12, known));
}

#[test]
fn a_field_whose_absence_means_something_has_no_default() {
    let (_, mut fields) = fields(source("csv"));
    fields.retain(|field| {
        ["delimiter", "parse_partitions", "recent_n_files_to_read_for_schema_discovery"].contains(&&*field.name)
    });
    assert_eq!(fields.iter().map(|field| field.schema.get("default")).collect::<Vec<_>>(), [None; 3]);
}

#[test]
fn the_spec_marks_every_credential_field_secret() {
    let (_, mut fields) = fields(source("csv"));
    fields.retain(|field| field.pointer == "/credentials" && field.name != "auth_type");
    assert_eq!(fields.iter().map(|field| &field.schema["airbyte_secret"]).collect::<Vec<_>>(), [true; 7]);
}

#[test]
fn an_upstream_config_with_every_field_fits_the_spec_and_reads() {
    let csv = json!({
        "filetype": "csv", "delimiter": ",", "quote_char": "\"", "escape_char": "\\", "encoding": "utf8",
        "double_quote": true, "null_values": ["NA"], "strings_can_be_null": true, "skip_rows_before_header": 0,
        "skip_rows_after_header": 0, "header_definition": {"header_definition_type": "From CSV"},
        "true_values": ["y"], "false_values": ["n"], "inference_type": "None", "ignore_errors_on_fields_mismatch": false,
    });
    let stream = json!({
        "name": "items", "globs": ["**"], "legacy_prefix": "", "validation_policy": "Emit Record", "format": csv,
        "input_schema": r#"{"id": "String"}"#, "primary_key": "id", "days_to_sync_if_history_is_full": 0,
        "schemaless": false, "recent_n_files_to_read_for_schema_discovery": 5,
        "use_first_found_file_for_schema_discovery": false,
    });
    let source = seeded(&["a.csv"]);
    let key = TokenServer::start(source.gcs()).service_account_file().to_string();
    let source = source
        .with("credentials", json!({"auth_type": "Service", "service_account": key}))
        .with("streams", json!([stream]))
        .with("start_date", "2021-01-01T00:00:00.000000Z")
        .with("delivery_method.delivery_type", "use_records_transfer")
        .with("sanitize_signed_urls", true)
        .with("a_field_of_a_later_version", 1);
    assert_spec_accepts(&source.config);
    assert_eq!(source.read_discovered().ids(), ["a.csv"]);
}

#[test]
fn upstreams_other_formats_fit_the_spec() {
    let api = json!({"mode": "api", "api_key": "", "api_url": "", "parameters": [{"name": "a", "value": "b"}]});
    for format in [
        json!({"filetype": "jsonl"}),
        json!({"filetype": "excel"}),
        json!({"filetype": "avro", "double_as_string": true}),
        json!({"filetype": "parquet", "decimal_as_float": true}),
        json!({"filetype": "unstructured", "strategy": "fast", "processing": {"mode": "local"}}),
        json!({"filetype": "unstructured", "skip_unprocessable_files": false, "strategy": "hi_res", "processing": api}),
    ] {
        assert_spec_accepts(&source("csv").set("format", format).with("start_date", "2026-01-31").config);
    }
}

#[test]
fn commands_may_be_spelt_as_flags() {
    let source = seeded(&["in/a.csv"]);
    source.run(&["--check"]).connected();
    assert_eq!(source.run(&["--discover"]).succeeded().messages("CATALOG", "catalog").len(), 1);
    source.out.save_catalog(&[&incremental("items")]);
    assert_eq!(source.run(&["--read", "--catalog", "catalog.json"]).ids(), ["in/a.csv"]);
}
