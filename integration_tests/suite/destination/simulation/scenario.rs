//! A random connection: who calls, with which streams and settings, and what the bucket holds already.

use fastrand::Rng;

use crate::destination::prelude::*;
use crate::support::seeds::{one_in, pick};

/// The content of an earlier sync's object, which an overwrite replaces.
pub const OLD: &[u8] = b"old";
/// The content of an object that no sync may touch.
pub const BYSTANDER: &[u8] = b"bystander";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    /// Gives ids and statuses.
    Platform,
    /// Gives neither, and its user has accepted unconfirmed overwrites.
    Custom,
    /// Gives constant ids, and statuses.
    PyAirbyte,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Stream,
    Global,
    Legacy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight {
    Light,
    /// Objects fill up in mid-run.
    Rolling,
    /// One object, in parts.
    Multipart,
}

#[derive(Clone, Debug)]
pub struct Table {
    pub rows: u64,
    pub replaces: bool,
    /// An overwrite with no generations cannot resume.
    pub starts_over: bool,
}

#[derive(Clone, Debug)]
pub struct Scenario {
    pub caller: Caller,
    pub scope: Scope,
    pub weight: Weight,
    pub tables: Vec<Table>,
    /// Zero for stdin.
    pub sockets: usize,
    pub has_timer: bool,
    partitioned: bool,
    dated: bool,
    format: Value,
    extension: &'static str,
}

impl Scenario {
    pub fn generate(rng: &mut Rng) -> Self {
        let caller = *pick(rng, &[Caller::Platform, Caller::Platform, Caller::Custom, Caller::PyAirbyte]);
        let sockets = if caller == Caller::Platform && rng.bool() { rng.usize(1..4) } else { 0 };
        let scopes = [Scope::Stream, Scope::Stream, Scope::Global, Scope::Legacy];
        let (weight, table_count, rows) = match rng.u32(..40) {
            0 => (Weight::Multipart, 1, ROWS_FOR_PARTS..ROWS_FOR_PARTS + 1),
            1..6 => (Weight::Rolling, rng.usize(1..3), 20..45),
            _ => (Weight::Light, rng.usize(1..5), 1..60),
        };
        let formats = if weight == Weight::Light { every_format().to_vec() } else { every_format()[4..].to_vec() };
        let (format, extension) = pick(rng, &formats).clone();
        let table = |_| {
            let replaces = rng.bool();
            Table { rows: rng.u64(rows.clone()), replaces, starts_over: replaces && caller != Caller::Platform }
        };
        Self {
            tables: (0..table_count).map(table).collect(),
            scope: *pick(rng, &scopes[..if sockets > 0 { 3 } else { 4 }]),
            has_timer: weight != Weight::Multipart && one_in(rng, 4),
            partitioned: weight == Weight::Light && one_in(rng, 3),
            dated: rng.bool(),
            caller,
            weight,
            sockets,
            format,
            extension,
        }
    }

    pub fn stream(&self, table: usize) -> Stream {
        let columns = ["table", "id", "attempt", "bin"].map(|name| (name, json!({"type": "integer"})));
        let columns = columns.into_iter().collect::<Value>().with("note.type", "string");
        let stream = stream(&format!("t{table}")).columns(columns).with("stream.is_resumable", true);
        match (self.caller, self.tables[table].replaces) {
            (Caller::Platform, false) => stream,
            (Caller::Platform, true) => stream.truncating(),
            (Caller::Custom, false) => stream.without_ids(),
            (Caller::Custom, true) => stream.without_ids().mode("overwrite"),
            (Caller::PyAirbyte, false) => stream.with_constant_ids(),
            (Caller::PyAirbyte, true) => stream.with_constant_ids().mode("overwrite"),
        }
    }

    /// The path under the stream's folder, given the text of its two optional variables.
    fn path(&self, bin: &str, epoch: &str) -> String {
        let bin = if self.partitioned { format!("bin={bin}/") } else { String::new() };
        if self.dated { format!("{bin}{epoch}_") } else { bin }
    }

    fn folder(&self, table: usize) -> String {
        format!("out/t{table}/{}", self.path("0", "5"))
    }

    pub fn old_key(&self, table: usize) -> String {
        format!("{}1-1{}", self.folder(table), self.extension)
    }

    pub fn table_of(&self, key: &str) -> usize {
        (0..self.tables.len()).find(|table| key.starts_with(&format!("out/t{table}/"))).unwrap()
    }

    pub fn destination(&self, rng: &mut Rng) -> Destination {
        let out = destination(self.format.clone())
            .with("gcs_path_format", format!("${{STREAM_NAME}}/{}", self.path("${FIELD:bin}", "${EPOCH}")))
            .with("unconfirmed_overwrite", (self.caller == Caller::Custom).then_some("replace"))
            .with("max_object_size_mb", (self.weight == Weight::Rolling).then_some(1))
            .with("checkpoint_interval_seconds", self.has_timer.then_some(1));
        for table in 0..self.tables.len() {
            let tags = [("ab-generation-id", "1")];
            out.gcs.put(&self.old_key(table), OLD, &tags[..rng.usize(..2)]);
            let bystander = format!("{}0", self.folder(table));
            out.gcs.put(&format!("{bystander}.txt"), BYSTANDER, &[]);
            out.gcs.put(
                &format!("{bystander}{}", self.extension),
                BYSTANDER,
                &[("ab-stream", &stream_tag("app", "another"))],
            );
        }
        if one_in(rng, 3) {
            out.gcs.hide_checksums();
        }
        if rng.bool() {
            out.gcs.forget_completed_uploads();
        }
        if self.sockets > 0 { out.with_sockets(self.sockets) } else { out }
    }
}
