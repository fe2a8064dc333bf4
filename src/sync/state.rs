//! What a sync remembers between runs, and the rules that read and change it. There is no I/O here.
//!
//! This is stored data. `docs/sync.md` shows the format, and a change to it needs a new `VERSION`.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::catalog::{Mode, SyncStream};
use crate::error::{Error, Result};
use crate::protocol::catalog::{Descriptor, StreamName};
use crate::protocol::output;

const VERSION: u64 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedState {
    version: u64,
    /// That of the latest run.
    pub sync_id: i64,
    /// Whether that run held the lease when it saved this.
    pub running: bool,
    /// Whether the source has ever sent a stream status.
    pub source_sends_statuses: bool,
    shared: Option<SharedState>,
    streams: Vec<SavedStream>,
}

/// One position for several streams, such as a place in a database's log.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum SharedState {
    /// The `shared_state` of a GLOBAL state.
    Global(Box<RawValue>),
    /// The `data` of a LEGACY state.
    Legacy(Box<RawValue>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct SavedStream {
    namespace: String,
    name: String,
    /// `None` until a run has appended to the stream, or may have, or has overwritten it.
    mode: Option<Mode>,
    /// Whether a refresh may have published objects that `state` does not account for.
    refreshing: bool,
    /// Whether the shared state covers this stream.
    shares_state: bool,
    /// The stream's descriptor and state, as the source sent them.
    state: Option<Box<RawValue>>,
}

/// The saved state, as one run reads and changes it.
pub struct RunState {
    pub saved: SavedState,
    /// In the order of the catalog.
    streams: Vec<RunStream>,
}

struct RunStream {
    /// Its position in `SavedState::streams`.
    saved: usize,
    mode: Mode,
    is_incremental: bool,
    is_refreshed: bool,
}

/// The body of a STATE message, reduced to what a source needs back.
#[derive(Default, Serialize, Deserialize)]
pub struct StateMessage {
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    global: Option<GlobalState>,
    #[serde(skip_serializing)]
    data: Option<Box<RawValue>>,
}

#[derive(Serialize, Deserialize)]
struct GlobalState {
    shared_state: Option<Box<RawValue>>,
    stream_states: Option<Vec<Box<RawValue>>>,
}

impl Default for SavedState {
    fn default() -> Self {
        Self {
            version: VERSION,
            sync_id: 0,
            running: false,
            source_sends_statuses: false,
            shared: None,
            streams: Vec::new(),
        }
    }
}

impl SavedState {
    /// `location` names the object in errors, which quote none of its content.
    pub fn parse(bytes: &[u8], location: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let damaged = |error: serde_json::Error| {
            Error::config(format!(
                "The saved state {location} is damaged at line {}, column {}. Restore it, or delete it and run once with \
                 `--full-refresh`.",
                error.line(),
                error.column()
            ))
        };
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        match serde_json::from_slice::<Versioned>(bytes).map_err(damaged)?.version {
            VERSION => serde_json::from_slice(bytes).map_err(damaged),
            other => Err(Error::config(format!(
                "The saved state {location} has version {other}, and this release reads only version {VERSION}. Use the \
                 release that wrote it, or a later one."
            ))),
        }
    }
}

impl SavedStream {
    fn full_name(&self) -> StreamName {
        StreamName { namespace: self.namespace.clone(), name: self.name.clone() }
    }
}

impl RunState {
    /// Decides which streams are refreshed, or refuses a run that would lose data. `dropped` tells whether the source
    /// no longer has a stream.
    pub fn new(
        mut saved: SavedState,
        chosen: &[SyncStream],
        full_refresh: bool,
        dropped: impl Fn(&StreamName) -> bool,
    ) -> Result<Self> {
        let positions: HashMap<_, _> = saved.streams.iter().map(SavedStream::full_name).zip(0..).collect();
        let mut streams = Vec::new();
        for &SyncStream { ref name, mode, is_incremental, .. } in chosen {
            let position = positions.get(name).copied().unwrap_or_else(|| {
                let StreamName { namespace, name } = name.clone();
                saved.streams.push(SavedStream {
                    namespace,
                    name,
                    mode: None,
                    refreshing: false,
                    shares_state: false,
                    state: None,
                });
                saved.streams.len() - 1
            });
            let before = &mut saved.streams[position];
            if mode == Mode::Append {
                before.mode.get_or_insert(mode);
            }
            if (before.mode, mode) == (Some(Mode::Append), Mode::Overwrite) && !full_refresh {
                return Err(Error::config(format!(
                    "Stream `{name}` has been appended to, and would now be overwritten, which deletes its history. If \
                     you want that, run once with `--full-refresh`. Otherwise give it an appending mode with `--catalog`."
                )));
            }
            let is_refreshed = full_refresh || before.refreshing || before.mode.is_some_and(|before| before != mode);
            streams.push(RunStream { saved: position, mode, is_incremental, is_refreshed });
        }
        let state = Self { saved, streams };
        state.check_shared_state(dropped)?;
        Ok(state)
    }

    fn check_shared_state(&self, dropped: impl Fn(&StreamName) -> bool) -> Result<()> {
        let in_run: HashSet<_> = self.streams.iter().map(|stream| stream.saved).collect();
        let sharing = || self.saved.streams.iter().enumerate().filter(|(_, stream)| stream.shares_state);
        // A source that has none of these streams is another source, and has not dropped them.
        let is_same_source = sharing().any(|(position, _)| in_run.contains(&position));
        let left_out: Vec<_> = sharing()
            .filter(|(position, _)| !in_run.contains(position))
            .filter(|(_, stream)| !(is_same_source && dropped(&stream.full_name())))
            .map(|(_, stream)| format!("`{}`", stream.full_name()))
            .collect();
        if !left_out.is_empty() {
            return Err(Error::config(format!(
                "This sync keeps one position for all its streams, so a run that leaves out {} would skip their changes \
                 for good. Include them, or give this selection a sync of its own with `--name`.",
                output::list(&left_out)
            )));
        }
        let refreshes_some = self.streams.iter().any(|stream| stream.is_refreshed && stream.is_incremental);
        if refreshes_some && self.resumes_shared_state() && sharing().all(|(_, stream)| stream.state.is_none()) {
            return Err(Error::config(
                "A stream must be read from the start, but this source's state cannot be reset for one stream alone. Run \
                 once with `--full-refresh`, which replaces all streams.",
            ));
        }
        Ok(())
    }

    pub fn refreshed(&self) -> Vec<bool> {
        self.streams.iter().map(|stream| stream.is_refreshed).collect()
    }

    /// The streams that go on from where they were.
    fn resumed(&self) -> impl Iterator<Item = &SavedStream> {
        let resumed = self.streams.iter().filter(|stream| stream.is_incremental && !stream.is_refreshed);
        resumed.map(|stream| &self.saved.streams[stream.saved])
    }

    fn resumes_shared_state(&self) -> bool {
        self.resumed().any(|stream| stream.shares_state)
    }

    /// The text of the source's `--state` file, or `None` if every stream starts from nothing.
    pub fn for_source(&self) -> serde_json::Result<Option<String>> {
        let entries = |shared| {
            self.resumed().filter(move |stream| stream.shares_state == shared).flat_map(|stream| stream.state.clone())
        };
        let message = |kind: &str| StateMessage { kind: Some(kind.into()), ..StateMessage::default() };
        let messages: Vec<_> = match self.saved.shared.as_ref().filter(|_| self.resumes_shared_state()) {
            Some(SharedState::Legacy(data)) => return self.without_full_reads(data).map(Some),
            Some(SharedState::Global(shared)) => {
                let global =
                    GlobalState { shared_state: Some(shared.clone()), stream_states: Some(entries(true).collect()) };
                vec![StateMessage { global: Some(global), ..message("GLOBAL") }]
            }
            None => entries(false).map(|entry| StateMessage { stream: Some(entry), ..message("STREAM") }).collect(),
        };
        (!messages.is_empty()).then(|| serde_json::to_string(&messages)).transpose()
    }

    /// A LEGACY state usually has a key for each stream. A stream that is read in full must not resume from its key.
    fn without_full_reads(&self, legacy: &RawValue) -> serde_json::Result<String> {
        let mut members: IndexMap<String, &RawValue> = serde_json::from_str(legacy.get()).unwrap_or_default();
        let (count, read_in_full) = (members.len(), self.streams.iter().filter(|stream| !stream.is_incremental));
        let names: HashSet<_> = read_in_full.map(|stream| &self.saved.streams[stream.saved].name).collect();
        members.retain(|key, _| !names.contains(key));
        if members.len() == count { Ok(legacy.get().into()) } else { serde_json::to_string(&members) }
    }

    /// Takes in a state whose rows are all stored. `find` gives a stream's position in the catalog.
    pub fn checkpoint(&mut self, message: StateMessage, find: impl Fn(&Descriptor) -> Option<usize>) {
        #[derive(Deserialize)]
        struct Entry {
            stream_descriptor: Descriptor,
        }
        let locate = |entry: Box<RawValue>| {
            Some((find(&serde_json::from_str::<Entry>(entry.get()).ok()?.stream_descriptor)?, entry))
        };
        match (message.kind.as_deref(), message.global, message.data) {
            (Some("STREAM"), ..) => {
                if let Some((stream, entry)) = message.stream.and_then(locate) {
                    self.set_state(stream, Some(entry), false);
                }
            }
            (Some("GLOBAL") | None, Some(GlobalState { shared_state, stream_states }), _) => {
                let shared = SharedState::Global(shared_state.unwrap_or_else(|| RawValue::NULL.to_owned()));
                self.set_shared_state(shared, stream_states.into_iter().flatten().filter_map(locate).collect());
            }
            (.., Some(data)) => self.set_shared_state(SharedState::Legacy(data), HashMap::new()),
            _ => {}
        }
    }

    fn set_shared_state(&mut self, shared: SharedState, mut entries: HashMap<usize, Box<RawValue>>) {
        self.saved.shared = Some(shared);
        // A stream that the source has dropped falls behind the new position, and must start anew if it comes back.
        for stream in self.saved.streams.iter_mut().filter(|stream| stream.shares_state) {
            (stream.shares_state, stream.state) = (false, None);
        }
        (0..self.streams.len()).for_each(|stream| self.set_state(stream, entries.remove(&stream), true));
    }

    /// A stream that is read in full starts from nothing on each run, so its states are not kept.
    fn set_state(&mut self, stream: usize, entry: Option<Box<RawValue>>, is_shared: bool) {
        let stream = &self.streams[stream];
        if stream.is_incremental {
            let saved = &mut self.saved.streams[stream.saved];
            // A refreshed stream's states come only after its old objects are gone.
            (saved.state, saved.shares_state, saved.refreshing) = (entry, is_shared, false);
        }
    }

    /// Notes that a stream's objects are about to be replaced. That must be saved before it goes ahead.
    pub fn begin_replacing(&mut self, stream: usize) {
        let stream = &self.streams[stream];
        let saved = &mut self.saved.streams[stream.saved];
        saved.mode = Some(stream.mode);
        if stream.is_refreshed {
            saved.refreshing = stream.mode == Mode::Append;
            if !stream.is_incremental {
                (saved.state, saved.shares_state) = (None, false);
            }
        }
    }

    /// Ends the refresh of a stream that keeps no state, so that no later run replaces it unasked. The refresh of any other
    /// stream ends with its next checkpoint, since a run with no state reads it from the start.
    pub fn finish_replacing(&mut self, stream: usize, had_state: bool, run_succeeded: bool) {
        let stream = &self.streams[stream];
        let saved = &mut self.saved.streams[stream.saved];
        // A run that failed may have ended before the stream's state came.
        let expects_state = had_state || (!run_succeeded && (saved.state.is_some() || saved.shares_state));
        if saved.refreshing && !(stream.is_incremental && expects_state) {
            (saved.state, saved.shares_state, saved.refreshing) = (None, false, false);
        }
    }
}
