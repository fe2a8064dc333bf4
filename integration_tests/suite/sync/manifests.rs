//! Manifests, as `write` stores them. The simulation follows those of `sync`.

use super::prelude::*;
use super::rig::manifests_in;
use crate::support::destination::{Destination, destination};
use crate::support::formats::jsonl;
use crate::support::gcs::Call;
use crate::support::{CONFIG_ERROR, TRANSIENT_ERROR};

fn with_manifests() -> Destination {
    destination(jsonl()).with_plain_keys().with("manifest_path", "/manifests/")
}

fn is_manifest_put(call: &Call) -> bool {
    call.op == Op::Put && call.key.starts_with("manifests/")
}

#[test]
fn a_manifest_has_the_documented_form_and_only_a_successful_run_finishes() {
    let (destination, items) = (with_manifests(), items().truncating());
    destination.gcs.put("out/items/0.jsonl", "", &[]);
    destination.write(&[&items], input![items.rows(0..2), items.state(2)]).failed(TRANSIENT_ERROR);
    destination.sync(&items, items.rows(0..0));

    let added = json!({"key": "out/items/1.jsonl", "rows": 2, "bytes": destination.gcs.objects()["out/items/1.jsonl"].data.len()});
    let manifest = |finished, streams| json!({"version": 1, "sync_id": 31, "finished": finished, "streams": streams});
    let entry = |added, deleted| json!([{"namespace": "app", "name": "items", "added": added, "deleted": deleted}]);
    assert_eq!(
        manifests_in(&destination.gcs.objects()),
        [
            manifest(false, entry(json!([added]), json!([]))),
            manifest(false, entry(json!([]), json!(["out/items/0.jsonl"]))),
            manifest(true, json!([]))
        ]
    );
}

#[test]
fn nothing_is_echoed_or_deleted_before_its_manifest_is_stored() {
    for stream in [items().truncating(), items().without_ids().mode("overwrite")] {
        let destination = with_manifests();
        destination.gcs.put("out/items/0.jsonl", "", &[]);
        destination.gcs.script(|call| is_manifest_put(call).then_some(Fault::DENIED));
        let outcome = destination.write(&[&stream], input![stream.rows(0..2), stream.state(2), stream.complete()]);
        outcome.failed(CONFIG_ERROR);
        assert!(outcome.states().is_empty() && destination.gcs.objects().contains_key("out/items/0.jsonl"));
    }
}

#[test]
fn many_objects_share_few_manifests_and_lost_replies_list_none_twice() {
    let destination = with_manifests().with("gcs_path_format", "${STREAM_NAME}/${FIELD:id}/");
    let mut lost_replies = [Some(Fault::LostReply), None].into_iter().cycle();
    destination.gcs.script(move |call| is_manifest_put(call).then(|| lost_replies.next().flatten()).flatten());
    destination.sync(&items(), items().rows(0..200));

    let manifests = manifests_in(&destination.gcs.objects());
    let added = manifests.iter().filter_map(|manifest| manifest["streams"][0]["added"].as_array()).flatten();
    let mut added: Vec<_> = added.map(|object| object["key"].as_str().unwrap()).collect();
    added.sort_unstable();
    assert_eq!(added, destination.gcs.keys().iter().filter(|key| key.starts_with("out/")).collect::<Vec<_>>());
    assert!(added.len() == 200 && manifests.len() < 100, "{} manifests", manifests.len());
}

#[test]
fn a_manifest_path_that_is_no_folder_of_the_bucket_is_refused() {
    for path in ["gs://other/done", "../done", "/", "done/${YEAR}"] {
        assert_mentions(&with_manifests().with("manifest_path", path).check().not_connected(), &["manifest_path"]);
    }
}
