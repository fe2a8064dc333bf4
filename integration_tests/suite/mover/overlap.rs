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
