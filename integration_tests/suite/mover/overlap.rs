//! Two movers at once.

use super::prelude::*;

#[test]
fn two_movers_on_one_folder_both_end_and_the_last_removes_the_marker() {
    let mover = mover();
    let first = mover.start();
    wait_until("the first has begun", || mover.log().contains("Left mover.cfg"));
    let mut second = mover.start();
    wait_until("the second has begun", || mover.log().matches("Left mover.cfg").count() == 2);
    second.signal(Signal::STOP);
    mover.save("a", "1").save(MARKER, "");
    assert_ends(first.finish(), 0);
    second.signal(Signal::CONT);
    assert_ends(second.finish(), 0);
    assert_eq!(mover.gcs.keys(), [MARKER, "a"]);
    assert!(mover.left().is_empty() && !mover.path(MARKER).exists());
}

#[test]
fn an_object_that_appears_while_its_file_is_sent_is_never_replaced() {
    let sizes = [(9, false), (16 * MIB, false), (6 * MIB, true)];
    let cases = sizes
        .into_iter()
        .flat_map(|size| [(size, true, false), (size, false, false), (size, true, true), (size, false, true)]);
    concurrently(cases, |((size, zipped), may_delete, is_same)| {
        let mover = mover().with("gzipFiles", zipped);
        if !may_delete {
            mover.gcs.deny("storage.objects.delete");
        }
        mover.gcs.always_fail(Op::Put, Fault::Stall);
        mover.gcs.always_fail(Op::Part, Fault::Stall);
        let running = mover.save("a.dgz", noise(size)).save(MARKER, "").start();
        wait_until("the file is on its way", || {
            mover.gcs.calls().iter().any(|call| matches!(call.op, Op::Put | Op::Part))
        });
        let content = if is_same { noise(size) } else { b"other".to_vec() };
        let theirs = if zipped { gzip(&content) } else { content };
        mover.gcs.put("a.dgz", theirs.clone(), &[]);
        let generation = mover.gcs.objects()["a.dgz"].generation;
        mover.gcs.heal();

        let errors = assert_ends(running.finish(), if is_same { 0 } else { 1 });
        assert!(mover.object("a.dgz") == theirs && mover.gcs.objects()["a.dgz"].generation == generation);
        assert_eq!((mover.left().is_empty(), errors.contains("other content")), (is_same, !is_same), "{errors}");
        assert_eq!(mover.gcs.keys().len(), 1 + usize::from(is_same));
        assert_eq!(mover.gcs.calls_of(Op::Part).is_empty(), size == 9);
        assert_eq!(mover.gcs.calls_of(Op::Copy).is_empty(), size == 9 || !may_delete);
        assert!(mover.gcs.open_uploads().is_empty());
    });
}
