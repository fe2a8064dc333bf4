//! The command line and the spec.

use super::prelude::*;

pub fn spec() -> Value {
    let outcome = destination(jsonl()).run(&["spec"]);
    assert_eq!(outcome.succeeded().stdout.len(), 1);
    outcome.messages("SPEC", "spec").remove(0)
}

/// The values of a `oneOf`'s discriminator.
fn choices<'a>(holder: &'a Value, discriminator: &str) -> Vec<&'a str> {
    let choice = |branch: &'a Value| {
        let field = &branch["properties"][discriminator];
        field["enum"][0].as_str().or(field["const"].as_str()).unwrap()
    };
    let mut choices: Vec<_> = holder["oneOf"].as_array().unwrap().iter().map(choice).collect();
    choices.sort_unstable();
    choices
}

#[test]
fn the_spec_offers_every_mode_format_and_credential() {
    let spec = spec();
    assert_eq!(spec["supported_destination_sync_modes"], json!(["overwrite", "append"]));
    assert_eq!(spec["supportsIncremental"], true);
    let fields = &spec["connectionSpecification"]["properties"];
    assert_eq!(choices(&fields["format"], "format_type"), ["Avro", "CSV", "JSONL", "Parquet"]);
    assert_eq!(
        choices(&fields["credential"], "credential_type"),
        ["APPLICATION_DEFAULT", "HMAC_KEY", "SERVICE_ACCOUNT", "WORKLOAD_IDENTITY_FEDERATION"]
    );
    let mut formats = fields["format"]["oneOf"].as_array().unwrap().iter();
    let codecs = formats.find_map(|format| format["properties"]["compression_codec"]["enum"].as_array()).unwrap();
    assert!(codecs.contains(&json!("LZ4_RAW")) && !codecs.contains(&json!("LZO")));
    assert_eq!(fields["gcs_bucket_region"].get("enum"), None);
}

#[test]
fn the_spec_marks_every_credential_field_secret() {
    let spec = spec();
    let branches = spec["connectionSpecification"]["properties"]["credential"]["oneOf"].as_array().unwrap();
    let fields = branches.iter().flat_map(|branch| branch["properties"].as_object().unwrap());
    let secrecy: Vec<_> =
        fields.filter(|(name, _)| *name != "credential_type").map(|(_, f)| &f["airbyte_secret"]).collect();
    assert_eq!(secrecy, [true; 4]);
}

#[test]
fn commands_may_be_spelt_as_flags() {
    let (out, users) = (destination(jsonl()), stream("users"));
    assert_eq!(out.run(&["--spec"]).succeeded().messages("SPEC", "spec"), [spec()]);
    out.run(&["--check", "--config", "config.json"]).connected();
    out.save_catalog(&[&users]);
    let write = Process::start(out.command(&["--write", "--catalog", "catalog.json", "--config", "config.json"]));
    write.send(input![users.rows(0..2), users.complete()]);
    write.finish().succeeded();
    assert_eq!(out.ids(), [0, 1]);
}

#[test]
fn help_and_version_are_plain_text() {
    let out = destination(jsonl());
    let (help, version) = (out.run(&["--help"]), out.run(&["--version"]));
    assert_eq!((help.code, version.code), (Some(0), Some(0)));
    assert_mentions(&help.stdout.concat(), &["spec", "check", "write"]);
    assert!(version.printed(env!("CARGO_PKG_VERSION")));
}

#[test]
fn a_missing_or_malformed_file_is_a_config_error_that_names_it() {
    let out = destination(jsonl());
    out.save_catalog(&[&stream("users")]);
    out.save("cut.json", "{\"streams\": [");
    for file in ["absent.json", "cut.json"] {
        assert_mentions(&out.run(&["check", "--config", file]).not_connected(), &[file]);
        for (config, catalog) in [(file, "catalog.json"), ("config.json", file)] {
            let outcome = out.run(&["write", "--config", config, "--catalog", catalog]);
            assert_mentions(&outcome.failed(CONFIG_ERROR), &[file]);
        }
    }
}

#[test]
fn files_saved_with_a_byte_order_mark_load() {
    let (out, users) = (destination(jsonl()), stream("users"));
    out.save("marked-config.json", format!("\u{feff}{:#}\r\n", out.config));
    out.save("marked-catalog.json", format!("\u{feff}{:#}\r\n", json!({"streams": [users.0]})));
    let write =
        Process::start(out.command(&["write", "--config", "marked-config.json", "--catalog", "marked-catalog.json"]));
    write.send(input![users.rows(0..1), users.complete()]);
    write.finish().succeeded();
    assert_eq!(out.ids(), [0]);
}

#[test]
fn a_catalog_with_no_stream_or_a_repeated_one_is_refused() {
    let (out, users) = (destination(jsonl()), stream("users"));
    out.write(&[], Vec::new()).failed(CONFIG_ERROR);
    assert_mentions(&out.write(&[&users, &users], input![users.complete()]).failed(CONFIG_ERROR), &["users"]);
}

#[test]
fn a_catalog_that_would_not_fit_in_memory_is_refused_unread() {
    let out = destination(jsonl());
    std::fs::File::create(out.path("catalog.json")).unwrap().set_len(129 * MIB as u64).unwrap();
    let outcome = out.run(&["write", "--config", "config.json", "--catalog", "catalog.json"]);
    assert_mentions(&outcome.failed(CONFIG_ERROR), &["catalog.json", "128 MiB", "several syncs"]);
}
