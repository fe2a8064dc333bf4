//! The config file as people type and save it.

use super::prelude::*;
use crate::support::gcs::SECRET;

#[test]
fn every_usual_way_to_write_it_is_read_the_same() {
    let spellings: [fn(String) -> Vec<u8>; 8] = [
        |text| format!("\u{feff}# note\n\n{text}removeFiles=false").replace('\n', "\r\n").into(),
        |text| format!("{text}# note\nremoveFiles=false").replace('\n', "\r").into(),
        |text| format!("\u{feff}{text}removeFiles=false").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        |text| format!("{text}\tREMOVEFILES\u{a0}=\tFalse  \n").into(),
        |text| format!("{text}removeFiles = \"false\" # for now\ngcsCredentials =\n").into(),
        |text| format!("{text}removeFiles = “no”\n").into(),
        |text| format!("{text}removeFiles = 0 # removeFiles = 1\n").into(),
        |text| {
            format!("{}removeFiles='off'", text.replace("= test-", "= gs://test-").replace("= data", "= ./data/"))
                .into()
        },
    ];
    for spell in spellings {
        let mover = mover();
        assert_ends(mover.save("a", "1").save(MARKER, "").start_with(spell(mover.config_text())).finish(), 0);
        assert_eq!(mover.gcs.keys(), [MARKER, "a"]);
        assert_eq!(mover.left(), ["a"]);
    }
}

#[test]
fn a_slip_is_named_with_its_line_before_anything_is_touched() {
    for (line, key) in [
        ("removeFile = false", "removeFile"),
        ("remove_files = false", "remove_files"),
        ("removeFiles = flase", "removeFiles"),
        ("removeFiles =", "removeFiles"),
        ("removeFiles: false", "removeFiles"),
        ("removeFiles = \"false", "removeFiles"),
        ("gcsPrefix = in removeFiles = false", "removeFiles"),
        ("gcsPrefix = in # a note", "gcsPrefix"),
        ("gcsPrefix = ../in", "gcsPrefix"),
        ("GCSBUCKET = again", "gcsBucket"),
        ("maxThreads = 0", "maxThreads"),
        ("fileExtension = dkt,csv", "fileExtension"),
        ("gcsCredentials = missing.json", "gcsCredentials"),
        (&format!("hmacSecret: {SECRET}"), "hmacSecret"),
        (&format!("{SECRET}="), "key = value"),
    ] {
        let mover = mover();
        let outcome =
            mover.save("a", "1").save(MARKER, "").start_with(format!("{}{line}", mover.config_text())).finish();
        assert_mentions(&assert_ends(outcome, 1), &[key, "ine 7"]);
        assert!(mover.gcs.calls().is_empty() && mover.left() == ["a"], "{line}");
    }
}

#[test]
fn a_missing_or_unusable_setting_is_named() {
    for key in ["gcsBucket", "dataDirectory", "logFile", "hmacAccessId", "hmacSecret"] {
        assert_mentions(&assert_ends(mover().without(key).run(), 1), &[key]);
    }
    for key in ["gcsBucket", "dataDirectory", "logFile", "gcsEndpoint"] {
        assert_mentions(&assert_ends(mover().with(key, "no/such/place").run(), 1), &[key]);
    }
}
