//! Files that a source stages beside its records.

use std::path::{Path, PathBuf};

use super::prelude::*;

fn staging(format: Value) -> Destination {
    let out = destination(format).with_plain_keys();
    let folder = out.path("staging");
    std::fs::create_dir(&folder).unwrap();
    out.env("AIRBYTE_STAGING_DIRECTORY", folder)
}

fn documents() -> Stream {
    stream("docs").with("include_files", true).with("stream.is_file_based", true)
}

fn reference(staged: &Path, relative_path: &str) -> Value {
    let file = json!({"staging_file_url": staged, "source_file_relative_path": relative_path, "file_size_bytes": 3});
    documents().record(json!({"id": 1})).with("record.file_reference", file)
}

/// Stages a file whose content is its relative path, and gives it with its record.
fn stage(out: &Destination, relative_path: &str) -> (PathBuf, Value) {
    let staged = out.save(&format!("staging/{}", uuid::Uuid::new_v4()), relative_path);
    let record = reference(&staged, relative_path);
    (staged, record)
}

#[test]
fn a_file_is_stored_unchanged_and_its_record_says_where() {
    for (format, extension) in every_format() {
        let out = staging(format);
        let (staged, record) = stage(&out, "2025/plan é.pdf");
        let outcome = out.sync(&documents(), vec![record, documents().record(json!({"id": 2})), documents().state(1)]);
        let file = &out.gcs.objects()["out/docs/2025/plan é.pdf"];
        assert_eq!(file.data, "2025/plan é.pdf");
        assert_eq!(
            (&file.metadata["ab-generation-id"][..], &file.metadata["ab-stream"]),
            ("7", &stream_tag("app", "docs"))
        );
        assert!(!staged.exists());
        let rows = out.rows_under(&format!("out/docs/0{extension}"));
        let paths: Vec<_> =
            rows.iter().map(|row| read::column(row, "_airbyte_file_path").as_str().unwrap_or("")).collect();
        assert_eq!(paths, ["out/docs/2025/plan é.pdf", ""], "{extension}");
        assert_eq!(outcome.states()[0]["destinationStats"]["recordCount"], 2.0);
    }
}

#[test]
fn empty_and_large_files_arrive_whole() {
    let out = staging(jsonl());
    let large = input![documents().heavy_rows(0..ROWS_FOR_PARTS)];
    let records = [("empty", &[][..]), ("large", &large)]
        .map(|(name, data)| reference(&out.save(&format!("staging/{name}"), data), name));
    out.sync(&documents(), records.to_vec());
    let objects = out.gcs.objects();
    assert!(objects["out/docs/empty"].data.is_empty() && objects["out/docs/large"].data == large);
}

#[test]
fn one_slash_joins_the_path_to_a_relative_path_that_cannot_climb() {
    for (path_format, relative_path, key) in [
        ("${STREAM_NAME}/", "/rooted.txt", "out/docs/rooted.txt"),
        ("${STREAM_NAME}_", "a.txt", "out/docs_/a.txt"),
        ("${STREAM_NAME}/", "../.././a..txt", "out/docs/__/__/_/a..txt"),
    ] {
        let out = staging(jsonl()).with("gcs_path_format", path_format);
        out.sync(&documents(), stage(&out, relative_path).1);
        assert!(out.gcs.objects().contains_key(key), "{:?}", out.gcs.keys());
    }
}

#[test]
fn only_a_file_inside_the_staging_folder_is_read() {
    let out = staging(jsonl());
    let outside = out.save("staging-not/private.txt", "private");
    std::os::unix::fs::symlink(&outside, out.path("staging/link")).unwrap();
    for name in ["staging-not/private.txt", "staging/../staging-not/private.txt", "staging/link", "staging/absent"] {
        let input =
            input!["\n".repeat(612), reference(&out.path(name), "a.txt"), documents().state(1), documents().complete()];
        let outcome = out.write(&[&documents()], input);
        assert_mentions(&outcome.failed(SYSTEM_ERROR), &["614"]);
        assert!(outside.exists() && outcome.states().is_empty() && !out.gcs.objects().contains_key("out/docs/a.txt"));
    }
}

#[test]
fn a_file_that_is_not_stored_stays_staged_and_holds_its_state_back() {
    let out = staging(jsonl());
    out.gcs.script(|call| call.key.ends_with("a.pdf").then_some(Fault::DENIED));
    let (staged, record) = stage(&out, "a.pdf");
    let outcome = out.write(&[&documents()], input![record, documents().state(1), documents().complete()]);
    outcome.failed(CONFIG_ERROR);
    assert!(staged.exists() && outcome.states().is_empty());
}

#[test]
fn a_later_sync_replaces_a_file() {
    let out = staging(jsonl());
    for version in ["first", "second"] {
        out.sync(&documents(), reference(&out.save("staging/a", version), "a.txt"));
        assert_eq!(out.gcs.objects()["out/docs/a.txt"].data, version);
    }
}

#[test]
fn an_overwrite_deletes_the_streams_older_files_and_no_one_elses() {
    for overwriting in [documents().ids(8, 8, 32), documents().without_ids().mode("overwrite")] {
        let out = staging(jsonl());
        out.sync(&documents(), vec![stage(&out, "gone/old.pdf").1, stage(&out, "again.pdf").1]);
        out.gcs.put("out/docs/by-hand.pdf", "", &[]);
        out.sync(&overwriting, stage(&out, "again.pdf").1);
        assert_eq!(out.gcs.keys(), ["out/docs/1.jsonl", "out/docs/again.pdf", "out/docs/by-hand.pdf"]);
    }
}

#[test]
fn different_paths_never_share_a_key_and_each_record_names_its_own_file() {
    let paths = ["a/b.pdf", "a//b.pdf", "/a/b.pdf", "a/./b", "a/_/b", "x\ty", "x_y", "0.jsonl", "_0.jsonl"];
    let out = staging(jsonl());
    out.sync(&documents(), paths.map(|path| stage(&out, path).1).to_vec());
    let objects = out.gcs.objects();
    let content = |row: &Value| objects[read::column(row, "_airbyte_file_path").as_str().unwrap()].data.clone();
    assert_eq!(out.rows_under("out/docs/0.jsonl").iter().map(content).collect::<Vec<_>>(), paths);
}

#[test]
fn a_path_with_a_doubled_slash_does_not_replace_an_earlier_syncs_file() {
    let out = staging(jsonl());
    for path in ["a/b.pdf", "a//b.pdf"] {
        out.sync(&documents(), stage(&out, path).1);
    }
    assert_eq!(out.gcs.objects()["out/docs/a/b.pdf"].data, "a/b.pdf");
}

#[test]
fn a_reference_in_a_stream_that_includes_no_files_is_refused() {
    let (out, docs) = (staging(jsonl()), documents().without("include_files"));
    let (staged, record) = stage(&out, "a.pdf");
    let outcome = out.write(&[&docs], input![record, docs.state(1), docs.complete()]);
    assert_mentions(&outcome.failed(CONFIG_ERROR), &["docs", "include_files"]);
    assert!(staged.exists() && outcome.states().is_empty());
}

#[test]
fn an_overwrites_files_leave_the_staging_folder_at_once_but_replace_nothing_until_it_ends_well() {
    let (out, docs) = (staging(jsonl()), documents().without_ids().mode("overwrite"));
    out.sync(&docs, reference(&out.save("staging/a", "first"), "a.txt"));
    for (ending, expected) in [(docs.status("INCOMPLETE"), "first"), (docs.complete(), "third")] {
        let run = out.start(&[&docs]);
        for version in ["second", "third"] {
            let staged = out.save("staging/a", version);
            run.send(input![reference(&staged, "a.txt")]);
            wait_until("the staged file is removed", || !staged.exists());
        }
        run.send(input![docs.state(1), ending]);
        assert_eq!(run.finish().states().len(), usize::from(expected == "third"));
        assert_eq!(
            (&out.gcs.objects()["out/docs/a.txt"].data[..], out.gcs.open_uploads()),
            (expected.as_bytes(), vec![])
        );
    }
}
