use chrono::DateTime;
use serde_json::json;

use super::*;

const LATENESS: TimeDelta = TimeDelta::days(3);

fn file(name: impl ToString, age: TimeDelta) -> Arc<Entry> {
    let modified = DateTime::from_timestamp_millis((Utc::now() - age).timestamp_millis());
    Arc::new(Entry { key: name.to_string(), size: 1, modified, generation: Some(fastrand::u64(1..)), etag: None })
}

fn history(state: &Value) -> History {
    History::new("s", Some(state)).unwrap()
}

fn unread(progress: &Progress) -> Vec<&str> {
    progress.with_status(FileStatus::Unread).map(|(_, file)| file.key.as_str()).collect()
}

#[test]
fn a_state_of_any_number_of_files_stays_small_and_finds_a_late_one() {
    let mut files: Files = (0..150_000).map(|index| file(index, TimeDelta::seconds(index * 7))).collect();
    let mut progress = History::default().classify(files.clone(), LATENESS);
    progress.statuses.fill(FileStatus::Read);
    let state = progress.state(None);
    assert!(state.to_string().len() < 1_000_000);
    assert!(unread(&history(&state).classify(files.clone(), LATENESS)).is_empty());

    files.push(file("late", TimeDelta::days(11)));
    let next = history(&state).classify(files, LATENESS);
    assert!(unread(&next).contains(&"late") && unread(&next).len() < 40);
}

#[test]
fn no_recent_file_counts_as_read_and_none_may_be_deleted_unless_it_was_read() {
    for seed in 0..40 {
        fastrand::seed(seed);
        let (mut files, mut state, mut read) = (Files::new(), json!({}), Vec::new());
        for sync in 0..6 {
            files.retain(|_| fastrand::u8(..30) > 0);
            files.extend(
                (0..1500).map(|index| file(format!("{sync}/{index}"), TimeDelta::hours(fastrand::i64(0..144)))),
            );
            let mut progress = history(&state).classify(files.clone(), LATENESS);
            read.sort_unstable();
            for (file, status) in progress.files.iter().zip(&progress.statuses) {
                let is_old = file.modified < Some(Utc::now() - LATENESS);
                let is_allowed = *status == FileStatus::Unread || (*status == FileStatus::PassedOver && is_old);
                assert!(is_allowed || read.binary_search(&file.key).is_ok(), "seed {seed}");
            }
            let pending: Vec<_> = progress.with_status(FileStatus::Unread).map(|(at, _)| at).collect();
            for at in &pending[..pending.len() - fastrand::usize(..20)] {
                progress.statuses[*at] = FileStatus::Read;
                read.push(progress.files[*at].key.clone());
            }
            state = progress.own(None, 100).encode();
        }
    }
}

#[test]
fn a_state_of_version_1_keeps_opening() {
    let state = json!({"version": 1, "files": "aPq5HzXBbuA=", "folds": "", "passed_over_until": "0", "sync_id": null});
    let at = |generation| Arc::new(Entry { generation: Some(generation), ..(*file("in/a.csv", LATENESS)).clone() });
    assert_eq!(history(&state).classify(vec![at(7), at(8)], LATENESS).statuses, [FileStatus::Read, FileStatus::Unread]);
}

#[test]
fn a_full_upstream_history_is_read_as_upstream_reads_it() {
    let listed: Files = (0..10_000).map(|index| file(format!("{index} é"), TimeDelta::days(1))).collect();
    let urls = listed.iter().map(|file| (format!("gs://b/{}", file.key), json!(listing::timestamp(file))));
    let history = history(&json!({"history": serde_json::Map::from_iter(urls)}));
    let others = [("new", 0), ("recent", 2), ("old", 4)].map(|(name, days)| file(name, TimeDelta::days(days)));
    assert_eq!(unread(&history.classify([listed, others.into()].concat(), LATENESS)), ["new", "recent"]);
}
