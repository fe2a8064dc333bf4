//! Input that the bucket cannot take yet waits at the source or on disk, not in memory.

use super::prelude::*;

#[test]
fn parts_go_up_side_by_side_and_a_stalled_bucket_stops_the_reading() {
    let (out, users) = (destination(jsonl()), stream("users"));
    out.gcs.always_fail(Op::Part, Fault::Stall);
    let run = out.start(&[&users]);
    let mebibyte = input![users.heavy_rows(0..16)];
    (0..300).for_each(|_| run.send(mebibyte.clone()));
    wait_until("two parts are in flight", || out.gcs.calls_of(Op::Part).len() >= 2);
    let mut unread = usize::MAX;
    wait_until("the reading stops", || {
        (0..3).for_each(|_| linger());
        std::mem::replace(&mut unread, run.unread()) == unread
    });
    assert!(unread > 44 * MIB, "it read more than it may hold");
}

#[cfg(target_os = "linux")]
#[test]
fn past_the_budget_open_objects_spill_to_a_nameless_file_and_stay_whole() {
    const ROWS: u64 = 56;
    let out = destination(parquet()).with_plain_keys().env("TMPDIR", "/absent");
    let streams: Vec<_> = (0..64).map(|index| stream(&format!("s{index}"))).collect();
    let mut run = out.start(&streams.iter().collect::<Vec<_>>());
    for ids in [0..ROWS / 2, ROWS / 2..ROWS] {
        streams.iter().for_each(|stream| run.send_and_wait(input![stream.heavy_rows(ids.clone())]));
    }
    let folder = out.path("").canonicalize().unwrap();
    let is_spill = |file: std::path::PathBuf| file.starts_with(&folder) && !file.exists();
    wait_until("it spills to its working folder", || {
        let open_files = std::fs::read_dir(format!("/proc/{}/fd", run.id())).unwrap();
        open_files.flatten().filter_map(|file| file.path().read_link().ok()).any(is_spill)
    });
    run.send(input![streams.iter().map(Stream::complete).collect::<Vec<_>>()]);
    run.finish().succeeded();
    assert_eq!(out.gcs.keys().len(), streams.len());
    for stream in &streams {
        let rows = out.rows_under(&format!("out/{}/", stream.name()));
        assert!(rows.iter().map(|row| row["note"].as_str().unwrap()).eq((0..ROWS).map(heavy_note)));
    }
}
