//! Objects that exist already.

use super::prelude::*;

fn writes(mover: &Mover) -> usize {
    mover.gcs.calls().iter().filter(|call| call.op.stores()).count()
}

#[test]
fn a_second_run_sends_and_downloads_nothing() {
    for zipped in [false, true] {
        let mover = mover().with("gzipFiles", zipped).with("removeFiles", false);
        assert_ends(mover.save("a.dkt", "row\n".repeat(200_000)).run(), 0);
        assert_eq!(mover.left(), ["a.dkt"]);
        let (earlier_calls, mover) = (mover.gcs.calls().len(), mover.without("removeFiles"));
        assert_mentions(&assert_ends(mover.run(), 0), &["DATA.DONE exists already"]);
        assert_eq!((writes(&mover), mover.left().len()), (2, 0));
        assert!(mover.gcs.calls()[earlier_calls..].iter().all(|call| call.op != Op::Get || call.key == MARKER));
    }
}

#[test]
fn content_decides_whoever_stored_it_and_whether_or_not_there_is_a_checksum() {
    concurrently([(false, false), (false, true), (true, false), (true, true)], |(zipped, hides_checksums)| {
        let mover = mover().with("gzipFiles", zipped);
        if hides_checksums {
            mover.gcs.hide_checksums();
        }
        let pack = |content: &[u8]| if zipped { gzip(content) } else { content.to_vec() };
        let (long, mut last_differs) = (noise(2 * MIB + 9), noise(2 * MIB + 9));
        last_differs[2 * MIB + 8] ^= 1;
        let cases: [(&str, &[u8], Vec<u8>); 8] = [
            ("same-long", &long, pack(&long)),
            ("same-empty", b"", pack(b"")),
            ("same-in-two-members", b"onetwo", [pack(b"one"), pack(b"two")].concat()),
            ("other-cut-off", b"content", pack(b"content").split_last().unwrap().1.to_vec()),
            ("other-empty", b"one", vec![]),
            ("other-last-byte", &long, pack(&last_differs)),
            ("other-longer", b"one", pack(b"onetwo")),
            ("other-shorter", b"onetwo", pack(b"one")),
        ];
        for (name, local, stored) in &cases {
            mover.save(&format!("{name}.dgz"), local).gcs.put(&format!("{name}.dgz"), stored.clone(), &[]);
        }
        let errors = assert_ends(mover.run(), 1);
        let others: Vec<_> = cases[3..].iter().map(|(name, ..)| format!("{name}.dgz")).collect();
        assert_eq!(errors.matches("exists with other content").count(), others.len(), "{errors}");
        assert_mentions(errors.lines().last().unwrap(), &[&others.join(", ")]);
        assert_eq!((mover.left(), writes(&mover)), (others, 0));
    });
}

#[test]
fn an_object_that_is_replaced_during_the_comparison_does_not_count() {
    let mover = mover();
    mover.gcs.hide_checksums();
    mover.gcs.put("a", "old", &[]);
    mover.gcs.script(|call| (call.op == Op::Get && call.key == "a").then_some(Fault::Stall));
    let running = mover.save("a", "new").save(MARKER, "").start();
    wait_until("the download starts", || mover.gcs.calls_of(Op::Get).len() == 2);
    mover.gcs.put("a", "new", &[]);
    mover.gcs.heal();
    assert_mentions(&assert_ends(running.finish(), 1), &["replaced"]);
    assert_eq!(mover.left(), ["a"]);
}

#[test]
fn two_files_with_one_gzip_name_never_overwrite_each_other() {
    let mover = mover().with("gzipFiles", true);
    for name in ["a.csv", "a.txt", "b", "c", "d", "e"] {
        mover.save(name, name);
    }
    assert_ends(mover.run(), 1);
    let mut both = [mover.left(), vec![String::from_utf8(gunzip(&mover.object("a.dgz"))).unwrap()]].concat();
    both.sort();
    assert_eq!(both, ["a.csv", "a.txt"]);
}

#[test]
fn a_file_that_a_killed_run_had_set_aside_is_put_back_and_stored() {
    let mover = mover();
    assert_ends(mover.save(".gcs-mover-0123456789abcdef-a", "1").run(), 0);
    assert_eq!((mover.object("a"), mover.left().len()), (b"1".to_vec(), 0));
}

#[test]
fn a_file_that_was_set_aside_and_whose_name_is_taken_holds_back_the_marker() {
    let (mover, aside) = (mover().with("removeFiles", false), ".gcs-mover-0123456789abcdef-a");
    assert_mentions(&assert_ends(mover.save(aside, "1").save("a", "2").run(), 1), &[aside, "held back"]);
    assert_eq!((mover.left(), mover.gcs.keys()), (vec![aside.to_owned(), "a".into()], vec!["a".to_owned()]));
}
