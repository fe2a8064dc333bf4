//! Seeded runs with a writer still appending, request faults and SIGKILL. `MOVER_SEEDS` sets how many, or which.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::{self, sleep};
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;

use super::prelude::*;
use crate::support::gcs::Objects;
use crate::support::seeds::{for_each_seed, one_in, pick};

/// Contents by key. Every name ends in `.dgz`, and so is its own key with or without gzip.
type Files = BTreeMap<String, Vec<u8>>;

#[test]
fn every_file_arrives_whole_and_the_marker_last_whatever_happens() {
    for_each_seed("MOVER_SEEDS", 8, 8, |seed| {
        let mut rng = Rng::with_seed(seed);
        let (zipped, removes) = (rng.bool(), !one_in(&mut rng, 4));
        let mover = mover().with("gzipFiles", zipped).with("removeFiles", removes).with("maxThreads", rng.u8(1..12));
        let mover = if rng.bool() { mover.with_least_permissions() } else { mover };
        if one_in(&mut rng, 3) {
            mover.gcs.hide_checksums();
        }
        let files = Arc::new(some_files(&mut rng, zipped));
        let early_markers = spoil_requests(&mover, rng.fork(), &files);

        thread::scope(|scope| {
            let (writer_rng, mover, files) = (rng.fork(), &mover, &files);
            let writer = scope.spawn(move || extract(mover, files, writer_rng));
            let mut kills_after_writing = rng.u8(2..7);
            while kills_after_writing > 0 {
                let is_writing = !writer.is_finished();
                let mut running = mover.start();
                // Timed by requests, a kill falls amid the work however fast the machine is.
                let enough = mover.gcs.calls().len() + rng.usize(2..25);
                wait_until("it is time to kill", || {
                    mover.gcs.calls().len() >= enough || running.has_ended() || (is_writing && writer.is_finished())
                });
                sleep(Duration::from_micros(rng.u64(..5_000)));
                running.signal(Signal::KILL);
                let outcome = running.finish();
                assert!(matches!(outcome.code, None | Some(0)), "{}", outcome.stderr);
                mover.gcs.settle();
                assert_all_whole(&mover.gcs.objects(), files, zipped);
                if !is_writing {
                    let keys = mover.gcs.keys();
                    assert!(
                        files.keys().all(|name| mover.path(name).exists() || keys.contains(name)),
                        "a file is lost"
                    );
                    kills_after_writing -= 1;
                }
                if mover.gcs.objects().contains_key(MARKER) && !mover.path(MARKER).exists() && mover.left().is_empty() {
                    return;
                }
            }
            assert_ends(mover.start().finish(), 0);
        });

        let mut objects = mover.gcs.objects();
        objects.retain(|key, _| !is_temporary(key));
        assert_all_whole(&objects, &files, zipped);
        assert_eq!((objects.len(), *early_markers.lock()), (files.len() + 1, 0));
        assert!(objects.values().all(|object| object.generation <= objects[MARKER].generation));
        assert_eq!(mover.left().len(), if removes { 0 } else { files.len() });
    });
}

fn some_files(rng: &mut Rng, zipped: bool) -> Files {
    let big = one_in(rng, 4).then_some(if zipped { 6 * MIB } else { 16 * MIB });
    let sizes: Vec<_> = (0..rng.usize(5..30)).map(|_| rng.usize(..MIB) >> rng.u8(..21)).chain(big).collect();
    sizes.into_iter().enumerate().map(|(number, size)| (format!("t{number}.dgz"), noise(size))).collect()
}

/// Counts the times that the marker is sent while a file is missing.
fn spoil_requests(mover: &Mover, mut rng: Rng, files: &Arc<Files>) -> Arc<Mutex<u32>> {
    let early_markers = Arc::new(Mutex::new(0));
    let (count, files, bucket) = (early_markers.clone(), files.clone(), mover.gcs.viewer());
    let faults = [&Fault::PASSING[..], &[Fault::CorruptBody, Fault::Delay(Duration::from_millis(40))]].concat();
    mover.gcs.script(move |call| {
        if call.op.stores() && call.key == MARKER {
            let objects = bucket();
            *count.lock() += u32::from(!files.keys().all(|key| objects.contains_key(key)));
        }
        one_in(&mut rng, 6).then(|| *pick(&mut rng, &faults))
    });
    early_markers
}

/// Writes each file in two steps. A few stay open for longer than the quiet time, and past the marker.
fn extract(mover: &Mover, files: &Files, mut rng: Rng) {
    let mut unfinished = Vec::new();
    for (name, content) in files {
        let (mut file, (front, back)) = (mover.append_to(name), content.split_at(rng.usize(..=content.len())));
        file.write_all(front).unwrap();
        sleep(Duration::from_millis(rng.u64(..60)));
        if one_in(&mut rng, 4) { unfinished.push((file, back)) } else { file.write_all(back).unwrap() }
    }
    sleep(Duration::from_millis(rng.u64(1_500..3_000)));
    mover.save(MARKER, "");
    for (mut file, back) in unfinished {
        sleep(Duration::from_millis(rng.u64(..200)));
        file.write_all(back).unwrap();
    }
}

/// A kill can leave such an object, which a later run deletes.
fn is_temporary(key: &str) -> bool {
    key.starts_with(".uploads/")
}

fn assert_all_whole(objects: &Objects, files: &Files, zipped: bool) {
    for (key, object) in objects.iter().filter(|(key, _)| *key != MARKER && !is_temporary(key)) {
        let content = if zipped { gunzip(&object.data) } else { object.data.to_vec() };
        assert!(content == files[key], "{key} is not whole");
    }
}
