//! `preview` is for a person.

use super::prelude::*;

/// The cells of each line that has any, joined by a bar.
fn lines(outcome: &Outcome) -> Vec<String> {
    assert_eq!((outcome.code, outcome.stderr.as_str()), (Some(0), ""));
    let cells = |line: &String| line.trim_matches('│').split('┆').map(str::trim).collect::<Vec<_>>().join("|");
    outcome.stdout.iter().map(cells).filter(|line| line.contains(char::is_alphanumeric)).collect()
}

#[test]
fn it_shows_the_files_the_schema_and_the_first_rows() {
    let source = source("csv").set("format.inference_type", "Primitive Types Only");
    source.put("in/a.csv", "n,zip\n7,007\n");
    source.stamp("in/a.csv", std::time::UNIX_EPOCH);
    let expected = [
        "Stream `items`: 1 file(s), 12 B",
        "file|bytes|modified",
        "in/a.csv|12|1970-01-01T00:00:00.000000Z",
        "Schema",
        "column|type",
        "n|integer",
        "zip|string",
        "First rows",
        "n|zip",
        "7|\"007\"",
    ];
    assert_eq!(lines(&source.run(&["preview"])), expected);
}

#[test]
fn it_stays_short_and_cannot_drive_the_terminal() {
    let source = source("csv");
    let content = format!("id\u{1b}[2J\n{}", format!("\u{9b}{}\n", "x".repeat(500)).repeat(3));
    (0..30).for_each(|index| source.put(&format!("in/\u{1b}[2J{index}.csv"), content.clone()));
    let shown = lines(&source.run(&["preview"]));
    assert_eq!(shown.len(), (2 + 10) + (2 + 1) + (2 + 10));
    assert!(shown.iter().all(|line| line.len() < 80 && !line.contains(char::is_control)), "{shown:#?}");
}

#[test]
fn it_shows_one_stream_or_all() {
    let source = seeded(&["in/a.csv", "other/b.csv"]).and_stream("other", "other/*");
    let titles = |outcome| lines(&outcome).iter().filter(|line| line.starts_with("Stream")).count();
    assert_eq!([source.run(&["preview"]), source.run(&["preview", "--stream", "other"])].map(titles), [2, 1]);
}

#[test]
fn its_errors_are_plain_words_on_stderr() {
    let unreadable = source("jsonl");
    unreadable.put("in/a.jsonl", "not JSON");
    for (outcome, words) in [
        (source("csv").run(&["preview", "--stream", "absent"]), ["`absent`", "`items`"]),
        (source("csv").run(&["preview"]), ["No file matches", "globs"]),
        (unreadable.run(&["preview"]), ["in/a.jsonl", "line 1"]),
    ] {
        assert!(outcome.code == Some(1) && outcome.stderr.starts_with("error: ") && !outcome.printed("TRACE"));
        assert_mentions(&outcome.stderr, &words);
    }
}
