use super::prelude::*;
use crate::support::wait_until;

#[test]
fn a_commit_that_loses_a_race_matches_its_keys_again_even_if_its_files_have_gone() {
    let (tables, stream) = (tables().with("snapshot_retention_days", 0), deduplicated(items()));
    tables.put(&stream, json!([{"id": 1, "v": 1}, {"id": 2, "v": 1}]));
    let mut slow = tables.start(&[&stream]);
    slow.send_and_wait(input![stream.record(json!({"id": 1, "v": 2})), stream.record(json!({"id": 2, "v": 4}))]);
    tables.put(&stream, json!([{"id": 1, "v": 3}, {"id": 2, "v": 3}]));
    slow.send(input![stream.complete()]);
    slow.finish().succeeded();
    assert_eq!((tables.select(&["id", "v"]), tables.leftovers()), (json!([[1, 3], [2, 4]]), vec![]));
}

#[test]
fn a_commit_that_was_made_keeps_its_files_even_if_all_that_came_back_was_a_refusal() {
    let (tables, mut faults) = (tables(), [Fault::LostReply, Fault::DENIED].into_iter());
    tables.gcs.script(move |call| is_commit(call).then(|| faults.next())?);
    tables.put(&items(), json!([{"id": 1}]));
    assert_eq!((tables.select(&["id"]), tables.table().snapshots().len()), (json!([1]), 1));
}

#[test]
fn an_idle_run_brings_the_hint_to_the_head_before_it_echoes_a_state() {
    let (tables, hint) = (tables(), format!("{FOLDER}metadata/version-hint.text"));
    tables.put(&items(), json!([{"id": 1}]));
    tables.put(&items(), json!([{"id": 2}]));
    for wrong in ["1", "2\n", "99", "junk"] {
        tables.gcs.put(&hint, wrong, &[]);
        let mut run = tables.start(&[&items()]);
        run.send(input![items().state(1), items().complete()]);
        run.wait_for_states(1);
        assert_eq!(tables.gcs.objects()[&hint].data, "2");
        run.finish().succeeded();
    }
}

#[test]
fn a_slow_run_never_moves_the_hint_back() {
    let (tables, mut is_first) = (tables(), true);
    let is_hint = |key: &str| key.ends_with("version-hint.text");
    tables.gcs.script(move |call| {
        (call.op == Op::Put && is_hint(&call.key) && std::mem::take(&mut is_first)).then_some(Fault::Stall)
    });
    let mut slow = tables.start(&[&items()]);
    slow.send(input![items().rows(0..1), items().complete()]);
    slow.close_stdin();
    wait_until("the hint is on its way", || tables.gcs.calls_of(Op::Put).iter().any(|call| is_hint(&call.key)));
    tables.put(&items(), json!([{"id": 1}]));
    tables.gcs.heal();
    slow.finish().succeeded();
    assert_eq!(tables.gcs.objects()[&format!("{FOLDER}metadata/version-hint.text")].data, "2");
}

#[test]
fn a_staged_file_that_has_vanished_is_never_published() {
    let (tables, refresh) = (tables(), items().ids(8, 8, 32));
    tables.put(&items(), json!([{"id": 1}]));
    let before = tables.gcs.keys();
    tables.write(&[&refresh], input![refresh.rows(2..3), refresh.state(1)]).failed(TRANSIENT_ERROR);
    let staged = tables.gcs.keys().into_iter().find(|key| key.ends_with(".parquet") && !before.contains(key)).unwrap();
    tables.gcs.bucket().remove(&staged);
    assert_mentions(&tables.write(&[&refresh], input![refresh.complete()]).failed(TRANSIENT_ERROR), &[&staged]);
    assert_eq!(tables.select(&["id"]), json!([1]));
}
