//! Files that are delivered unparsed: staged for a destination, or as chunks of bytes.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::prelude::*;

fn raw() -> Source {
    let source = source("csv").with("delivery_method.delivery_type", "use_file_transfer");
    let staging = source.out.path("staging");
    std::fs::create_dir(&staging).unwrap();
    source.env("AIRBYTE_STAGING_DIRECTORY", staging)
}

/// Each file's relative path and staged bytes.
fn staged(source: &Source, outcome: &Outcome) -> Vec<(String, Vec<u8>)> {
    let file = |record: &Value| {
        let reference = &record["file_reference"];
        let path = Path::new(reference["staging_file_url"].as_str().unwrap());
        assert!(path.starts_with(source.out.path("staging")), "{path:?}");
        let content = std::fs::read(path).unwrap();
        assert_eq!(reference["file_size_bytes"], content.len());
        (reference["source_file_relative_path"].as_str().unwrap().to_owned(), content)
    };
    outcome.succeeded().records().iter().map(file).collect()
}

#[test]
fn a_raw_file_is_staged_and_described_once() {
    let source = raw();
    source.put("in/2026/plan é.tar.gz", "bytes");
    source.stamp("in/2026/plan é.tar.gz", std::time::UNIX_EPOCH);
    let (catalog, time) = (source.discover(), "1970-01-01T00:00:00.000000Z");
    let outcome = source.read_with(&catalog, &[]);
    assert_eq!(staged(&source, &outcome), [("in/2026/plan é.tar.gz".into(), b"bytes".into())]);
    let data = json!({
        "folder": "/b/test-bucket/o/in/2026", "file_name": "plan é.tar.gz", "bytes": 5,
        "source_uri": "gs://test-bucket/in/2026/plan é.tar.gz", "id": "test-bucket/in/2026/plan é.tar.gz/1",
        "created_at": time, "updated_at": time, "mime_type": "tar.gz",
    });
    assert_eq!(outcome.records()[0]["data"], data);
    assert_eq!(catalog[0].0["stream"]["is_file_based"], true);
    crate::support::assert_valid(catalog[0].0["stream"]["json_schema"].clone(), &data);
    assert!(source.read_after(&outcome).succeeded().records().is_empty());
}

#[test]
fn raw_files_keep_their_bytes_but_lose_a_content_encoding() {
    let (source, long) = (raw(), format!("in/e{}", "é".repeat(200)));
    put_gzip_encoded(&source, "in/a.txt", "plain");
    put_gzip_encoded(&source, "in/b.gz", "packed");
    put_gzip_encoded(&source, "in/c.zst", "inner");
    source.put("in/d.zip", large_csv().0);
    source.put(&long, "long");
    let contents: Vec<_> = staged(&source, &source.read()).into_iter().map(|(_, content)| content).collect();
    assert!(contents == [b"plain".into(), gzip("packed"), b"inner".into(), large_csv().0.into(), b"long".into()]);
}

#[test]
fn without_their_folders_raw_files_need_different_names() {
    let source = raw().with("delivery_method.preserve_directory_structure", false);
    source.put("in/x/a.bin", "1");
    assert_eq!(staged(&source, &source.read()), [("a.bin".into(), b"1".into())]);
    source.put("in/y/a.bin", "2");
    assert_mentions(&source.read().failed(CONFIG_ERROR), &["in/x/a.bin", "in/y/a.bin", "preserve_directory_structure"]);
}

#[test]
fn a_raw_file_that_fails_leaves_nothing_staged() {
    let source = raw();
    source.put("in/a.bin", large_csv().0);
    source.gcs().fail(Op::Get, 1, Fault::CorruptReply);
    let outcome = source.read();
    outcome.failed(TRANSIENT_ERROR);
    assert_eq!((outcome.records().len(), std::fs::read_dir(source.out.path("staging")).unwrap().count()), (0, 0));
}

#[test]
fn a_raw_file_over_the_platforms_limit_is_refused() {
    let source = raw();
    std::fs::File::create(source.out.save("files/in/huge", "")).unwrap().set_len(1_500_000_001).unwrap();
    assert_mentions(&source.read_folder(&[]).failed(CONFIG_ERROR), &["in/huge", "1.5 GB"]);
}

#[test]
fn raw_files_piped_into_the_destination_arrive_whole_and_its_state_serves_the_next_sync() {
    let source = raw();
    source.put("in/a b/é.pdf", "small");
    source.put("in/large.csv", large_csv().0);
    let stream = source.discover().remove(0).with("include_files", true);
    let (reader, writer) = std::io::pipe().unwrap();
    let (mut read, mut write) =
        (source.read_command(std::slice::from_ref(&stream), &[]), source.out.write_command(&[&stream]));
    read.stdout(writer);
    write.stdin(reader);
    let [read, written] = [read, write].map(Process::start).map(Process::finish);
    assert_eq!(read.code, Some(0));

    let objects = source.gcs().objects();
    assert!(
        ["in/a b/é.pdf", "in/large.csv"]
            .iter()
            .all(|key| objects[&format!("out/items/{key}")].data == objects[*key].data)
    );
    assert!(source.read_after(written.succeeded()).succeeded().records().is_empty());
}

#[test]
fn binary_gives_numbered_chunks_of_the_stored_bytes() {
    let cases = [(gzip("stays packed"), Some(7)), (b"even".into(), Some(2)), (large_csv().0.into(), None)];
    concurrently(cases, |(content, chunk_bytes): (Vec<u8>, _)| {
        let source = source("binary").set("format.chunk_bytes", chunk_bytes);
        source.put("in/a.gz", content.clone());
        let row = |(index, chunk)| json!({"data": BASE64_STANDARD.encode(chunk), "relativePath": "in/a.gz", "partIndex": index});
        let expected: Vec<_> = content.chunks(chunk_bytes.unwrap_or(MIB)).enumerate().map(row).collect();
        assert!(source.read_discovered().rows() == expected, "{chunk_bytes:?}");
    });
}
