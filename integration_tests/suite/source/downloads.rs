//! A file's records come from the version that was listed, whole and undamaged, or its state does not cover it.

use super::prelude::*;
use crate::support::loopback::header;

/// A file that comes in one request and one that comes in several, with their ids.
fn small_and_large() -> [(Source, Vec<String>); 2] {
    [("id\nsmall\n".into(), vec!["small".into()]), large_csv()].map(|(content, ids)| {
        let source = source("csv");
        source.put("in/a.csv", content);
        (source, ids)
    })
}

#[test]
fn a_request_that_fails_or_breaks_off_is_made_again() {
    concurrently(small_and_large(), |(source, ids)| {
        let faults = [Fault::CutReply, Fault::UNAVAILABLE, Fault::Reset];
        for op in [Op::List, Op::Head, Op::Get] {
            faults.into_iter().for_each(|fault| source.gcs().fail(op, 1, fault));
        }
        assert_eq!(source.read().ids(), ids);
    });
}

#[test]
fn a_large_download_that_breaks_resumes_at_its_piece() {
    let [_, (source, ids)] = small_and_large();
    let mut faults = Some(Fault::CutReply);
    source.gcs().script(move |call| faults.take_if(|_| header(&call.headers, "range").starts_with("bytes=4194304-")));
    assert_eq!(source.read().ids(), ids);
    assert_eq!(source.requested(Op::Get).len(), 4);
}

#[test]
fn a_small_file_that_is_damaged_on_the_way_is_fetched_again() {
    let [(source, ids), _] = small_and_large();
    source.gcs().fail(Op::Get, 2, Fault::CorruptReply);
    assert_eq!(source.read().ids(), ids);
}

#[test]
fn a_large_file_that_is_damaged_on_the_way_is_left_for_the_next_sync() {
    let [_, (source, ids)] = small_and_large();
    source.gcs().fail(Op::Get, 1, Fault::CorruptReply);
    let failed = source.read();
    assert_mentions(&failed.failed(TRANSIENT_ERROR), &["in/a.csv", "CRC32C"]);
    assert_eq!(source.read_after(&failed).ids(), ids);
}

#[test]
fn a_bucket_that_gives_no_checksums_can_be_read() {
    concurrently(small_and_large(), |(source, ids)| {
        source.gcs().hide_checksums();
        assert_eq!(source.read().ids(), ids);
    });
}

#[test]
fn a_download_names_its_generation_and_not_its_etag() {
    concurrently(small_and_large(), |(source, ids)| {
        assert_eq!(source.read().ids(), ids);
        assert!(source.gcs().calls_of(Op::Get).iter().all(|call| !call.headers.contains_key("if-match")));
    });
}

#[test]
fn two_versions_of_a_file_are_never_mixed() {
    let longer = large_csv().0.replace('\n', "\nnew") + "x,y\n";
    concurrently(
        [(0, 1, "id\nnewer\n"), (1, 1, "id\nnew\n"), (1, 3, "id\nnew\n"), (1, 3, &longer)],
        |(size, nth, next)| {
            let (source, _) = small_and_large().into_iter().nth(size).unwrap();
            replace_at(&source, Op::Get, nth, "in/a.csv", next);
            let failed = source.read();
            assert_mentions(&failed.failed(TRANSIENT_ERROR), &["in/a.csv", "replaced"]);
            assert!(!failed.ids_sent().iter().any(|id| id.starts_with("new")));
            let ids = source.read_after(&failed).ids();
            assert!(ids.len() == next.lines().count() - 1 && ids.iter().all(|id| id.starts_with("new")));
        },
    );
}

#[test]
fn a_file_that_is_deleted_after_the_listing_costs_one_attempt() {
    let source = seeded(&["in/a.csv", "in/b.csv"]);
    let bucket = source.gcs().bucket();
    source.gcs().script(move |call| (call.op == Op::Get).then(|| bucket.remove("in/a.csv")).and(None));
    let failed = source.read();
    assert_mentions(&failed.failed(TRANSIENT_ERROR), &["in/a.csv", "deleted"]);
    assert_eq!(source.read_after(&failed).ids(), ["in/b.csv"]);
}

#[test]
fn small_files_are_downloaded_side_by_side_and_large_ones_only_so_far_ahead() {
    for (content, expected) in [("id\n1\n".into(), 40..=40), (large_csv().0, 10..=30)] {
        let (source, content) = (source("csv"), bytes::Bytes::from(content));
        (0..40).for_each(|index| source.put(&format!("in/{index}.csv"), content.clone()));
        source.gcs().always_fail(Op::Get, Fault::Stall);
        let _run = Process::start(source.read_command(&source.open_catalog(), &[]));
        wait_until("downloads are in flight", || source.requested(Op::Get).len() >= *expected.start());
        linger();
        assert!(expected.contains(&source.requested(Op::Get).len()));
    }
}
