//! Runs one of the source's formats on a file in memory, as `discover` and then `read` do.

use std::sync::Arc;

use bytes::Bytes;
use gcs_connector::protocol::settings::Settings;
use gcs_connector::source::fetch::{Content, Input, RandomAccess};
use gcs_connector::source::format::{self, Discovery};
use gcs_connector::source::record::schema::all_nullable;
use gcs_connector::source::record::{
    self, RecordSink, RecordTemplate, Selection, SelectionOptions, Step, ValidationPolicy,
};
use gcs_connector::store::Entry;
use serde_json::{Map, Value, json};

/// A small file can rightly hold billions of rows.
const MAX_OUTPUT: usize = 1 << 20;

/// Returns the first RECORD lines, each of which must be JSON. A refusal of the file is no finding.
pub fn read(format: &Value, file: &[u8]) -> Vec<String> {
    let format = format::from_settings(&Settings::root(format).unwrap()).unwrap();
    let entry = Entry { key: "a".into(), size: file.len() as u64, modified: None, generation: None, etag: None };
    let content = || Content::RandomAccess(RandomAccess::Memory(Bytes::copy_from_slice(file)));
    let input = || Input { name: "a", is_member: false, entry: &entry, uri: "gs://b/a", content: content() };

    let mut discovery = Discovery::default();
    drop(format.discover(input(), &mut discovery));
    let schema = json!({"properties": Map::from_iter(all_nullable(discovery.finish(|_| true).0))});
    let options = SelectionOptions {
        policy: ValidationPolicy::Skip,
        is_schemaless: false,
        is_typed_by_user: false,
        read_columns: None,
    };
    let template = RecordTemplate::new("s", Selection::new(options, &schema).into(), [""; 2].map(String::from), []);

    let (sender, steps) = record::steps();
    let output = std::thread::scope(|scope| {
        let output = scope.spawn(|| collect(steps));
        drop(format.read(input(), &mut RecordSink::new(Arc::new(template), "a", &sender)));
        drop(sender);
        output.join().unwrap()
    });
    let lines: Vec<_> = String::from_utf8(output).unwrap().split_terminator('\n').map(String::from).collect();
    for line in &lines {
        serde_json::from_str::<serde::de::IgnoredAny>(line).unwrap();
    }
    lines
}

fn collect(steps: impl IntoIterator<Item = Step>) -> Vec<u8> {
    let mut output = Vec::new();
    for step in steps {
        let Step::Chunks(_, chunks) = step else { continue };
        for chunk in chunks.into_iter().flatten() {
            output.extend(chunk.lines);
            if output.len() > MAX_OUTPUT {
                return output;
            }
        }
    }
    output
}
