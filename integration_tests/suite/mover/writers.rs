//! Half a file is never stored, and an unstored byte is never removed.

use super::prelude::*;

#[test]
fn a_file_or_marker_that_is_open_for_writing_is_waited_for() {
    for open in ["slow", MARKER] {
        let mover = mover();
        let mut writer = mover.save(MARKER, "").append_to(open);
        writer.write_all(b"first ").unwrap();
        let running = mover.start();
        wait_until("the mover has seen the writer", || mover.log().contains(&format!("Waiting for {open}")));
        linger();
        assert!(mover.gcs.keys().is_empty());
        writer.write_all(b"second").unwrap();
        drop(writer);
        assert_ends(running.finish(), 0);
        assert_eq!(mover.object(open), b"first second");
    }
}

#[test]
fn a_quiet_file_moves_before_the_marker_and_one_that_keeps_growing_does_not() {
    let (mover, mut written) = (mover(), Vec::new());
    let running = mover.save("quiet", "1").start();
    wait_until("the quiet file is moved", || {
        mover.append_to("growing").write_all(b"x").unwrap();
        written.push(b'x');
        !mover.path("quiet").exists()
    });
    assert_eq!(mover.gcs.keys(), ["quiet"]);
    mover.save(MARKER, "");
    assert_ends(running.finish(), 0);
    assert_eq!(mover.object("growing"), written);
}

#[test]
fn a_file_that_grows_before_its_last_byte_is_sent_is_started_again() {
    concurrently([(Op::Head, 9), (Op::Head, MIB), (Op::Part, 16 * MIB)], |(op, size)| {
        let mover = mover();
        mover.gcs.always_fail(op, Fault::Stall);
        let running = mover.save("a", noise(size)).save(MARKER, "").start();
        wait_until("the file is under way", || !mover.gcs.calls_of(op).is_empty());
        mover.append_to("a").write_all(b"more").unwrap();
        mover.gcs.heal();
        assert_ends(running.finish(), 0);
        assert!(mover.object("a") == [noise(size), b"more".to_vec()].concat());
        assert!(mover.gcs.open_uploads().is_empty());
    });
}

#[test]
fn a_file_that_changes_after_its_last_byte_is_sent_is_kept() {
    let changes: [fn(&Mover); 2] = [
        |mover| mover.append_to("a").write_all(b"more").unwrap(),
        |mover| std::fs::rename(mover.save(".new", "two").path(".new"), mover.path("a")).unwrap(),
    ];
    for change in changes {
        let mover = mover();
        mover.gcs.always_fail(Op::Put, Fault::Stall);
        let running = mover.save("a", "one").save(MARKER, "").start();
        wait_until("the file is sent", || !mover.gcs.calls_of(Op::Put).is_empty());
        change(&mover);
        mover.gcs.heal();
        assert_mentions(&assert_ends(running.finish(), 1), &["other content"]);
        assert_eq!((mover.left(), mover.gcs.keys()), (vec!["a".to_owned()], vec!["a".to_owned()]));
    }
}
