//! The guarantees of `source-gcs` that hold for every format, by topic.

mod archives;
mod check;
mod columns;
mod config;
mod credentials;
mod discover;
mod downloads;
mod follow;
mod post_sync;
mod preview;
mod projection;
mod selection;
mod simulation;
mod spec;
mod states;
mod streams;
mod whole_files;

/// What nearly every test here needs.
mod prelude {
    pub use serde_json::{Value, json};

    pub use crate::support::gcs::{BUCKET, Fault, Op};
    pub use crate::support::messages::{Stream, With};
    pub use crate::support::outcome::Outcome;
    pub use crate::support::process::{Process, Signal};
    pub use crate::support::source::{Source, incremental, source};
    pub use crate::support::{CONFIG_ERROR, MIB, TRANSIENT_ERROR, assert_mentions, concurrently, linger, wait_until};

    pub const NONE: [&str; 0] = [];

    /// A CSV source whose files have one row, with their name as its `id`.
    pub fn seeded(keys: &[&str]) -> Source {
        let source = source("csv");
        source.seed(keys);
        source
    }

    pub fn full_refresh(name: &str) -> Stream {
        incremental(name).with("sync_mode", "full_refresh")
    }

    /// The state of Airbyte's own source for the stream `items`.
    pub fn upstream_state(history: Value) -> Value {
        let stream = json!({"stream_descriptor": {"name": "items"}, "stream_state": {"history": history}});
        json!({"type": "STREAM", "stream": stream})
    }

    /// CSV of about 5 MiB, which is downloaded in three pieces, and its ids.
    pub fn large_csv() -> (String, Vec<String>) {
        let ids: Vec<_> = (0..80).map(|id| id.to_string()).collect();
        let rows = (0..).zip(&ids).map(|(index, id)| format!("{id},{}\n", crate::support::messages::heavy_note(index)));
        (format!("id,note\n{}", rows.collect::<String>()), ids)
    }

    pub fn gzip(data: impl AsRef<[u8]>) -> Vec<u8> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        std::io::Write::write_all(&mut encoder, data.as_ref()).unwrap();
        encoder.finish().unwrap()
    }

    /// Stores an object as `gcloud storage cp --gzip-local` does.
    pub fn put_gzip_encoded(source: &Source, key: &str, data: impl AsRef<[u8]>) {
        source.put(key, gzip(data));
        source.gcs().bucket().edit(key, |object| object.content_encoding = Some("gzip".into()));
    }

    /// Gives the fault to every request of this kind for this key.
    pub fn spoil(source: &Source, op: Op, key: &'static str, fault: Fault) {
        source.gcs().script(move |call| (call.op == op && call.key == key).then_some(fault));
    }

    /// Writes the object anew just before the `nth` request of this kind for it takes effect.
    pub fn replace_at(source: &Source, op: Op, nth: usize, key: &'static str, data: &str) {
        let (bucket, data, mut seen) = (source.gcs().bucket(), data.to_owned(), 0);
        source.gcs().script(move |call| {
            seen += usize::from(call.op == op && call.key.contains(key));
            if seen == nth {
                bucket.put(key, data.clone());
                seen += 1;
            }
            None
        });
    }
}
