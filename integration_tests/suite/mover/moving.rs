//! What is taken, under which name, and in how many requests.

use super::prelude::*;
use crate::support::tokens::TokenServer;

#[test]
fn files_keep_their_names_and_bytes_with_the_least_permissions() {
    let mover = mover().with_least_permissions().with("gcsPrefix", "/in//today/");
    let files =
        [("a b+é#%?.dkt", noise(10)), ("empty", vec![]), ("middle.dkt", noise(MIB)), ("big.dkt", noise(16 * MIB))];
    for (name, content) in &files {
        mover.save(name, content);
    }
    assert_eq!(assert_ends(mover.run(), 0), "");
    for (name, content) in &files {
        assert!(mover.object(&format!("in/today/{name}")) == *content, "{name}");
        assert_mentions(&mover.log(), &[name]);
    }
    let puts = mover.gcs.calls_of(Op::Put);
    assert!(puts.iter().all(|put| put.headers.contains_key("content-md5")));
    assert_eq!((puts.len(), &*puts[4].key), (5, "in/today/DATA.DONE"));
    assert!(mover.left().is_empty() && !mover.path(MARKER).exists());
}

#[test]
fn a_big_file_goes_in_parts_plain_or_gzipped() {
    concurrently([false, true], |zipped| {
        let (mover, content) = (mover().with("gzipFiles", zipped), noise(if zipped { 6 } else { 16 } * MIB));
        assert_ends(mover.save("big.dgz", &content).run(), 0);
        let stored = mover.object("big.dgz");
        assert!(if zipped { gunzip(&stored) } else { stored } == content);
        assert!(mover.gcs.objects()["big.dgz"].parts > 1);
    });
}

#[test]
fn gzip_replaces_the_last_extension_and_spares_the_marker() {
    let mover = mover().with_least_permissions().with("gzipFiles", true);
    mover.save("a.1.dkt", "row\n".repeat(300_000)).save("bare", "").save("big.dkt", noise(6 * MIB));
    assert_ends(mover.save(MARKER, "3 files").start().finish(), 0);
    assert_eq!(mover.gcs.keys(), [MARKER, "a.1.dgz", "bare.dgz", "big.dgz"]);
    assert!(gunzip(&mover.object("a.1.dgz")) == "row\n".repeat(300_000).as_bytes());
    assert!(gunzip(&mover.object("big.dgz")) == noise(6 * MIB));
    assert_eq!((gunzip(&mover.object("bare.dgz")), mover.object(MARKER)), (vec![], b"3 files".to_vec()));
    assert_eq!(mover.gcs.objects()["a.1.dgz"].content_encoding, None);
}

#[test]
fn what_is_not_data_is_left_and_logged() {
    let mover = mover().with("logFile", "data/log.dkt").with("fileExtension", "*.dkt");
    mover.save("a.dkt", "1").save("b.DKT", "2").save(".hidden.dkt", "3").save("notes.txt", "4");
    std::fs::create_dir(mover.path("folder.dkt")).unwrap();
    std::os::unix::fs::symlink("notes.txt", mover.path("link.dkt")).unwrap();
    assert_ends(mover.run(), 0);
    assert_eq!(mover.gcs.keys(), [MARKER, "a.dkt", "b.DKT"]);
    assert_eq!(mover.left(), [".hidden.dkt", "folder.dkt", "link.dkt", "log.dkt", "notes.txt"]);
    for name in mover.left() {
        assert_eq!(mover.log().matches(&format!("Left {name}:")).count(), 1, "{name}");
    }
}

#[test]
fn a_credentials_file_logs_in_and_is_not_moved() {
    let mover = mover().without("hmacAccessId").without("hmacSecret").with("gcsCredentials", "~/data/key.json");
    let tokens = TokenServer::start(&mover.gcs);
    assert_ends(mover.save("key.json", tokens.user_file().to_string()).save("a", "1").run(), 0);
    assert_eq!(mover.gcs.keys(), [MARKER, "a"]);
    assert_eq!(mover.left(), ["key.json"]);
}

#[test]
fn one_listing_spares_the_look_ups_unless_the_bucket_is_crowded() {
    for (others, look_ups) in [(0, 2), (100, 31)] {
        let mover = mover();
        (0..others).for_each(|number| mover.gcs.put(&format!("t1-other-{number}"), "x", &[]));
        mover.gcs.put("t7", "7", &[]);
        for number in 0..30 {
            mover.save(&format!("t{number}"), number.to_string());
        }
        assert_ends(mover.run(), 0);
        let counts = [Op::List, Op::Head, Op::Put].map(|op| mover.gcs.calls_of(op).len());
        assert_eq!(counts, [1, look_ups, 30]);
    }
}

#[test]
fn max_threads_bounds_the_requests_over_files_and_parts() {
    let mover = mover().with("maxThreads", 3);
    mover.gcs.always_fail(Op::Part, Fault::Stall);
    mover.gcs.always_fail(Op::Put, Fault::Stall);
    let running = mover.save("big", noise(21 * MIB)).save("a", "1").save("b", "2").save(MARKER, "").start();
    let in_flight = || mover.gcs.calls_of(Op::Part).len() + mover.gcs.calls_of(Op::Put).len();
    wait_until("three requests are in flight", || in_flight() >= 3);
    linger();
    assert_eq!(in_flight(), 3);
    mover.gcs.heal();
    assert_ends(running.finish(), 0);
}
