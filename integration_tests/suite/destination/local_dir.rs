//! `--local-dir` stores objects as files.

use std::path::Path;

use super::prelude::*;
use crate::support::outcome::Outcome;

fn write_locally(out: &Destination, streams: &[&Stream], input: Vec<u8>) -> Outcome {
    let mut command = out.write_command(streams);
    command.args(["--local-dir", "lake"]);
    let run = Process::start(command);
    run.send(input);
    let outcome = run.finish();
    assert!(out.gcs.calls().is_empty(), "the network was used");
    outcome
}

/// The files outside dot-folders, by relative path.
fn files_in(folder: &Path) -> Vec<String> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(folder).into_iter().flatten().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        if entry.path().is_file() {
            files.push(name);
        } else if !name.starts_with('.') {
            files.extend(files_in(&entry.path()).iter().map(|file| format!("{name}/{file}")));
        }
    }
    files.sort_unstable();
    files
}

fn ids_in(out: &Destination, file: &str) -> Vec<u64> {
    let data = std::fs::read(out.path("lake").join(file)).unwrap();
    read::rows(file, &data.into()).iter().map(|row| read::integer(row, "id")).collect()
}

#[test]
fn objects_become_files_under_their_keys_without_the_leading_slash() {
    let users = stream("users");
    for (format, extension) in every_format() {
        let out = destination(format).with_plain_keys().with("gcs_bucket_path", "/out");
        let outcome = write_locally(&out, &[&users], input![users.rows(0..3), users.state(1), users.complete()]);
        assert_eq!(outcome.succeeded().cursors(), [1]);
        let file = format!("out/users/0{extension}");
        assert_eq!(ids_in(&out, &file), [0, 1, 2]);
        assert_eq!(files_in(&out.path("lake")), [file]);
    }
}

#[test]
fn a_file_of_many_parts_is_whole() {
    let (out, users) = (destination(avro()).with_plain_keys(), stream("users"));
    write_locally(&out, &[&users], input![users.heavy_rows(0..ROWS_FOR_PARTS), users.complete()]).succeeded();
    assert_eq!(ids_in(&out, "out/users/0.avro"), range(0..ROWS_FOR_PARTS));
}

#[test]
fn the_credential_is_not_used() {
    let credential = json!({"credential_type": "SERVICE_ACCOUNT", "credentials_json": "to be filled in"});
    let out = destination(parquet()).with("credential", credential);
    out.run(&["check", "--config", "config.json", "--local-dir", "lake"]).connected();
    assert!(files_in(&out.path("lake")).is_empty() && out.gcs.calls().is_empty());
}

#[test]
fn generations_are_remembered_between_runs() {
    for bucket_path in ["out", "/out"] {
        let out = destination(jsonl()).with_plain_keys().with("gcs_bucket_path", bucket_path);
        for (generation, minimum) in [(1, 0), (2, 0), (3, 2)] {
            let users = stream("users").ids(generation, minimum, 9);
            write_locally(&out, &[&users], input![users.rows(0..1), users.complete()]).succeeded();
        }
        assert_eq!(files_in(&out.path("lake")), ["out/users/1.jsonl", "out/users/2.jsonl"]);
    }
}

#[test]
fn a_failed_run_leaves_no_half_written_file() {
    let (out, users) = (destination(jsonl()), stream("users"));
    write_locally(&out, &[&users], input![users.heavy_rows(0..ROWS_FOR_PARTS)]).failed(TRANSIENT_ERROR);
    assert_eq!(files_in(&out.path("lake")), [""; 0]);
}

#[test]
fn no_name_or_value_leads_out_of_the_folder() {
    let out = destination(jsonl()).with("gcs_bucket_path", "").with("gcs_path_format", "${STREAM_NAME}/${FIELD:note}/");
    let climber = stream("../up");
    write_locally(&out, &[&climber], input![climber.record(json!({"note": ".."})), climber.complete()]).succeeded();
    assert_eq!(files_in(&out.path("lake")), ["__/up/__/0.jsonl"]);
}

#[test]
fn a_folder_that_cannot_be_made_is_named() {
    let out = destination(jsonl());
    out.save("lake", "a file is in the way");
    assert_mentions(&out.run(&["check", "--config", "config.json", "--local-dir", "lake"]).not_connected(), &["lake"]);
}

#[test]
fn a_config_cannot_ask_for_local_files() {
    let (out, users) = (destination(jsonl()).with("local_dir", "lake"), stream("users"));
    out.sync(&users, users.rows(0..1));
    assert!(out.ids() == [0] && !out.path("lake").exists());
}
