//! What both stores must do alike, and how long GCS is tried.

use std::sync::Arc;
use std::time::Duration;

use gcs_connector::store::gcs::{Bucket, Credential, Endpoint, RetryPolicy};
use gcs_connector::store::{Attributes, Listing, Payload, Precondition, Store, StoreConfig, StoreError, Version};

use crate::support::gcs::{ACCESS_ID, BUCKET, FakeGcs, Fault, Op, SECRET};
use crate::support::{assert_mentions, loopback::RUNTIME};

fn open(gcs: &FakeGcs, policy: RetryPolicy) -> Arc<dyn Store> {
    let bucket = Bucket::new(BUCKET, Endpoint::parse(&gcs.endpoint()).ok(), None).unwrap();
    StoreConfig::Bucket(bucket.into(), Credential::hmac(ACCESS_ID, SECRET).unwrap()).open(policy).unwrap()
}

fn on_both_stores(check: impl AsyncFn(&dyn Store)) {
    let (gcs, folder) = (FakeGcs::start(), tempfile::tempdir().unwrap());
    let local = StoreConfig::Folder(folder.path().join("new")).open(RetryPolicy::UNATTENDED).unwrap();
    for store in [open(&gcs, RetryPolicy::UNATTENDED), local] {
        eprintln!("checking {}", store.locate(""));
        RUNTIME.block_on(check(&*store));
    }
}

fn attributes() -> Attributes {
    Attributes { content_type: "text/plain", metadata: [("tag".into(), "kept".into())].into() }
}

fn payload(text: &'static str) -> Payload {
    Payload::new(vec![text.into()])
}

async fn put(store: &dyn Store, key: &str, text: &'static str, only_if: Precondition) -> Result<Version, StoreError> {
    store.put(key, &attributes(), &payload(text), &only_if).await
}

async fn content(store: &dyn Store, key: &str) -> Option<String> {
    let (object, bytes) = store.read_whole(key, None).await.unwrap()?;
    assert_eq!((object.size, &object.metadata["tag"][..]), (bytes.len() as u64, "kept"));
    Some(String::from_utf8(bytes.into()).unwrap())
}

#[test]
fn a_write_happens_only_if_its_precondition_holds() {
    on_both_stores(async |store| {
        let fails = |result| matches!(result, Err(StoreError::PreconditionFailed));
        let first = put(store, "a/k", "1", Precondition::Absent).await.unwrap();
        assert_eq!(store.head("a/k").await.unwrap().unwrap().version(), first);
        assert!(fails(put(store, "a/k", "22", Precondition::Absent).await));
        put(store, "a/k", "333", Precondition::Version(first.clone())).await.unwrap();
        assert!(fails(put(store, "a/k", "4444", Precondition::Version(first.clone())).await));
        assert!(fails(put(store, "a/absent", "4444", Precondition::Version(first)).await));
        assert_eq!(content(store, "a/k").await.unwrap(), "333");
        put(store, "a/k", "", Precondition::None).await.unwrap();
        assert_eq!(content(store, "a/k").await.unwrap(), "");
    });
}

#[test]
fn of_many_writers_that_create_one_key_exactly_one_succeeds() {
    on_both_stores(async |store| {
        let texts = ["a", "b", "c", "d", "e", "f"];
        let results =
            futures_util::future::join_all(texts.map(|text| put(store, "k", text, Precondition::Absent))).await;
        let winners: Vec<_> =
            texts.into_iter().zip(results).filter_map(|(text, result)| result.ok().and(Some(text))).collect();
        assert_eq!(winners, [content(store, "k").await.unwrap()]);
    });
}

#[test]
fn a_read_of_a_replaced_version_finds_nothing_whole_and_fails_by_range() {
    on_both_stores(async |store| {
        let old = put(store, "k", "old", Precondition::None).await.unwrap();
        assert_eq!(store.read("k", Some(&old), 1..9).await.unwrap().unwrap(), "ld");
        assert_eq!(store.read("k", None, 7..9).await.unwrap().unwrap(), "");
        put(store, "k", "newer", Precondition::None).await.unwrap();
        assert!(store.read_whole("k", Some(&old)).await.unwrap().is_none());
        assert!(matches!(store.read("k", Some(&old), 0..1).await, Err(StoreError::Changed)));
        store.delete("k").await.unwrap();
        assert!(matches!(store.read("k", Some(&old), 0..1).await, Err(StoreError::Changed)));
    });
}

#[test]
fn a_missing_object_or_a_folder_is_absent_and_no_error() {
    on_both_stores(async |store| {
        assert!(store.list("a/", None).await.unwrap().entries.is_empty());
        store.delete("a/absent").await.unwrap();
        put(store, "a/k", "1", Precondition::None).await.unwrap();
        for key in ["a", "a/absent", "a/k/below"] {
            assert!(store.head(key).await.unwrap().is_none() && content(store, key).await.is_none(), "{key}");
            assert!(store.read(key, None, 0..1).await.unwrap().is_none(), "{key}");
        }
    });
}

#[test]
fn a_listing_gives_the_keys_with_any_prefix_in_order() {
    on_both_stores(async |store| {
        let mut keys: Vec<_> =
            (0..12).map(|n| format!("a/b{n}")).chain(["a/b/c d+é", "a/b-/x"].map(String::from)).collect();
        for key in keys.iter().map(String::as_str).chain(["a/c", "ab"]) {
            put(store, key, "1", Precondition::None).await.unwrap();
        }
        let (mut listing, mut listed) = (Listing::new(store, "a/b"), Vec::new());
        while let Some(page) = listing.next_keys().await.unwrap() {
            listed.extend(page);
        }
        keys.sort_unstable();
        assert_eq!(listed, keys);
    });
}

#[test]
fn only_the_version_that_was_seen_is_copied_or_deleted() {
    on_both_stores(async |store| {
        let listed = async || store.list("k", None).await.unwrap().entries.remove(0);
        put(store, "k", "old", Precondition::None).await.unwrap();
        let old = listed().await;
        put(store, "k", "newer", Precondition::None).await.unwrap();
        assert!(
            !store.copy_version(&old, "copy").await.unwrap()
                && !store.delete_version("k", &old.version()).await.unwrap()
        );
        let new = listed().await;
        assert!(
            store.copy_version(&new, "copy").await.unwrap() && store.delete_version("k", &new.version()).await.unwrap()
        );
        assert_eq!((content(store, "k").await, content(store, "copy").await), (None, Some("newer".into())));
    });
}

#[test]
fn an_upload_is_invisible_until_it_is_completed_and_is_copied_only_to_a_free_key() {
    on_both_stores(async |store| {
        let [upload, aborted] = [
            store.start_upload("k", &attributes()).await.unwrap(),
            store.start_upload("x", &attributes()).await.unwrap(),
        ];
        let part = store.put_part(&upload, 1, 0, &payload("part")).await.unwrap();
        store.abort_upload(&aborted).await.unwrap();
        assert!(store.list("", None).await.unwrap().entries.is_empty());
        store.complete_upload(&upload, &[part]).await.unwrap();
        put(store, "taken", "theirs", Precondition::None).await.unwrap();
        assert!(matches!(
            store.copy_if_absent(&upload, &attributes(), "taken").await,
            Err(StoreError::PreconditionFailed)
        ));
        store.copy_if_absent(&upload, &attributes(), "free").await.unwrap();
        store.delete("k").await.unwrap();
        assert_eq!([content(store, "taken").await.unwrap(), content(store, "free").await.unwrap()], ["theirs", "part"]);
    });
}

#[test]
fn a_request_is_tried_for_five_minutes_and_then_fails_as_transient() {
    let gcs = FakeGcs::start();
    gcs.always_fail(Op::Put, Fault::UNAVAILABLE);
    let store = open(&gcs, RetryPolicy::UNATTENDED);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap();
    let (error, elapsed) = runtime.block_on(async {
        let started = tokio::time::Instant::now();
        // The clock stands still while a blocking task runs, and then moves by one second.
        let pass_time = async {
            loop {
                tokio::task::spawn_blocking(|| std::thread::sleep(Duration::from_millis(5))).await.unwrap();
                tokio::time::advance(Duration::from_secs(1)).await;
            }
        };
        tokio::select! {
            result = put(&*store, "k", "1", Precondition::None) => (result.unwrap_err(), started.elapsed().as_secs()),
            never = pass_time => never,
        }
    });
    let error = gcs_connector::error::Error::from(error);
    assert!(elapsed > 280 && error.failure == gcs_connector::error::Failure::Transient, "{elapsed} s: {error}");
    assert_mentions(&error.message, &["GCS", "attempts"]);
    assert!(gcs.calls_of(Op::Put).len() > 5);
}
