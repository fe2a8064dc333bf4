//! Compressed files and archives: sound, damaged, and far larger inside than outside.

use std::io::{Cursor, Write};

use super::prelude::*;

type Members<'a> = &'a [(&'a str, &'a [u8])];

fn bzip2(data: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    encoder.write_all(data.as_ref()).unwrap();
    encoder.finish().unwrap()
}

fn zstd(data: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(data.as_ref(), 1).unwrap()
}

fn zip(members: Members) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for (name, data) in members {
        archive.start_file(*name, options).unwrap();
        archive.write_all(data).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn tar_header(size: usize, kind: tar::EntryType) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_size(size as u64);
    header.set_entry_type(kind);
    header.set_cksum();
    header
}

fn tar(members: Members) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, data) in members {
        archive.append_data(&mut tar_header(data.len(), tar::EntryType::Regular), name, *data).unwrap();
    }
    archive.into_inner().unwrap()
}

fn holding(key: &str, content: Vec<u8>) -> Source {
    let source = source("csv");
    source.put(key, content);
    source
}

#[test]
fn the_suffix_names_the_codec_and_joined_streams_are_read_to_their_end() {
    let (first, second) = ("id\n1\n", "2\n");
    for (key, content) in [
        ("in/a.csv.gz", [gzip(first), gzip(second)]),
        ("in/a.CSV.GZ", [gzip(first), gzip(second)]),
        ("in/a.csv.bz2", [bzip2(first), bzip2(second)]),
        ("in/a.csv.zst", [zstd(first), zstd(second)]),
        ("in/not-packed-after-all.csv.gz", [first.into(), second.into()]),
    ] {
        assert_eq!(holding(key, content.concat()).read_discovered().ids(), ["1", "2"], "{key}");
    }
}

#[test]
fn a_content_encoding_is_undone_whatever_the_name_and_the_size() {
    let (large, ids) = large_csv();
    let (small, one) = (b"id\n1\n".to_vec(), vec!["1".to_owned()]);
    let cases = [
        ("in/large.csv", large.into(), &ids),
        ("in/a.csv", small.clone(), &one),
        ("in/once.csv.gz", small.clone(), &one),
        ("in/twice.csv.gz", gzip(&small), &one),
        ("in/a.csv.zst", zstd(&small), &one),
        ("in/a.zip", zip(&[("a.csv", &small)]), &one),
    ];
    concurrently(cases, |(key, content, ids)| {
        let source = source("csv");
        put_gzip_encoded(&source, key, content);
        assert_eq!(&source.read().ids(), ids, "{key}");
    });
}

#[test]
fn each_member_is_a_file_with_the_archives_url_and_hidden_ones_are_passed_over() {
    let (long_name, packed) = (format!("{}/b.csv.gz", "folder".repeat(30)), gzip("id;more\n2;x\n"));
    let members: Members = &[
        ("a.csv", b"id\n1\n"),
        ("__MACOSX/._a.csv", b"\0\xff"),
        ("folder/.DS_Store", b"\0\xff"),
        ("empty.csv", b""),
        (&long_name, &packed),
    ];
    let tarred = tar(members);
    for (key, content) in [
        ("in/a.zip", zip(members)),
        ("in/a.tar", tarred.clone()),
        ("in/a.tar.gz", gzip(&tarred)),
        ("in/a.tgz", gzip(&tarred)),
        ("in/a.tar.bz2", bzip2(&tarred)),
        ("in/a.tar.zst", zstd(&tarred)),
    ] {
        let source = holding(key, content);
        let outcome = source.read_discovered();
        assert_eq!(outcome.rows(), [json!({"id": "1"}), json!({"id": "2", "more": "x"})], "{key}");
        assert_eq!(outcome.records()[1]["data"]["_ab_source_file_url"], format!("gs://{BUCKET}/{key}"));
        let downloads = source.requested(Op::Get).len();
        assert_eq!((source.read_after(&outcome).ids().len(), source.requested(Op::Get).len()), (0, downloads));
    }
}

#[test]
fn a_large_archive_is_downloaded_about_once() {
    let (content, ids) = large_csv();
    let files: Vec<_> =
        ids.iter().zip(content.lines().skip(1)).map(|(id, row)| (id, format!("id,note\n{row}"))).collect();
    let members: Vec<_> = files.iter().map(|(name, content)| (name.as_str(), content.as_bytes())).collect();
    concurrently([("in/a.zip", zip(&members)), ("in/a.tar", tar(&members))], |(key, content)| {
        let source = holding(key, content);
        assert_eq!(source.read().ids(), ids);
        assert!(source.requested(Op::Get).len() <= 6, "{:?}", source.requested(Op::Get));
    });
}

#[test]
fn an_archive_that_is_replaced_while_it_is_read_by_range_is_not_called_damaged() {
    concurrently([1, 2, 3], |nth| {
        let source = holding("in/a.zip", zip(&[("a.csv", large_csv().0.as_bytes())]));
        replace_at(&source, Op::Get, nth, "in/a.zip", "another");
        assert_mentions(&source.read().failed(TRANSIENT_ERROR), &["in/a.zip", "replaced"]);
    });
}

#[test]
fn a_bad_member_is_named_and_the_state_does_not_cover_its_archive() {
    for pack in [("in/a.zip", zip as fn(Members) -> _), ("in/a.tar", tar)] {
        let source = holding(pack.0, pack.1(&[("good.csv", b"id\n1\n"), ("bad.csv", b"id\n2\n3,4\n")]));
        let failed = source.read();
        assert_mentions(&failed.failed(CONFIG_ERROR), &[pack.0, "`bad.csv`", "line 3"]);
        assert_eq!(source.set("validation_policy", "Skip Record").read_after(&failed).ids(), ["1", "2"]);
    }
}

#[test]
fn a_damaged_archive_fails_its_stream_under_any_policy_and_is_not_quoted() {
    let content = format!("id\n{}\n", crate::support::noise(1, 4000)).into_bytes();
    let members: Members = &[("a.csv", &content), ("b.csv", &content)];
    let cut = |bytes: Vec<u8>, kept: usize| bytes[..kept.min(bytes.len() / 2)].to_vec();
    let flipped = |mut bytes: Vec<u8>| {
        bytes[1000] ^= 2;
        bytes
    };
    for (key, content) in [
        ("in/cut.gz", cut(gzip(&content), 2000)),
        ("in/cut.bz2", cut(bzip2(&content), 2000)),
        ("in/cut.zst", cut(zstd(&content), 2000)),
        ("in/cut.zip", cut(zip(members), 2000)),
        ("in/cut.tar", cut(tar(members), 2000)),
        ("in/cut-between-members.tar", cut(tar(members), 4608)),
        ("in/cut.tgz", cut(gzip(tar(members)), usize::MAX)),
        ("in/flipped.gz", flipped(gzip(&content))),
        ("in/flipped.bz2", flipped(bzip2(&content))),
        ("in/flipped.zip", flipped(zip(members))),
        ("in/text.zip", "confidential\n".repeat(99).into()),
        ("in/text.tar", "confidential\n".repeat(99).into()),
        ("in/nested.zip", zip(&[("inner.zip", &zip(members))])),
    ] {
        let outcome = holding(key, content).set("validation_policy", "Skip Record").read();
        assert_eq!(outcome.code, Some(1), "{key}");
        assert_mentions(&outcome.failed(CONFIG_ERROR), &[key]);
        assert!(!outcome.printed("confidential"));
    }
}

/// Reads a source, and gives the most memory that it was seen to hold.
#[cfg(target_os = "linux")]
fn read_with_peak(source: &Source) -> (Outcome, usize) {
    let (mut run, mut peak) = (Process::start(source.read_command(&source.open_catalog(), &[])), 0);
    wait_until("the read ends", || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", run.id())).unwrap();
        let kibibytes = status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1);
        peak = kibibytes.map_or(peak, |number| number.parse::<usize>().unwrap() << 10);
        run.has_ended()
    });
    (run.finish(), peak)
}

#[cfg(target_os = "linux")]
#[test]
fn what_expands_without_end_is_refused_at_a_stated_limit() {
    let endless = |start: &[u8], byte| [zstd(start), zstd(vec![byte; 16 * MIB]).repeat(4096)].concat();
    let long_name = tar_header(1 << 32, tar::EntryType::GNULongName);
    for (key, content, limit) in [
        ("in/one-row.csv.zst", endless(b"id\n", b'x'), "32 MiB"),
        ("in/padding.tar.zst", endless(b"", 0), "1 MiB"),
        ("in/name.tar.zst", endless(long_name.as_bytes(), b'x'), "1 MiB"),
    ] {
        let (outcome, peak) = read_with_peak(&holding(key, content));
        assert_mentions(&outcome.failed(CONFIG_ERROR), &[key, limit]);
        assert!(peak < 256 * MIB, "{key}: {peak}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_member_larger_than_the_memory_limit_is_streamed() {
    const ROWS: usize = 300;
    let row = format!("1,{}\n", "x".repeat(MIB - 3));
    let header = tar_header(512 + ROWS * MIB, tar::EntryType::Regular);
    let start = [header.as_bytes(), format!("id,{:508}\n", "note").as_bytes()].concat();
    let content = [zstd(start), zstd(row).repeat(ROWS), zstd([0; 1024])].concat();
    let (outcome, peak) = read_with_peak(&holding("in/a.tar.zst", content).set("read_columns", json!(["id"])));
    assert_eq!(outcome.ids().len(), ROWS);
    assert!(peak < 256 * MIB, "{peak}");
}
