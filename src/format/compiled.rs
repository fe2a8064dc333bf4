//! A stream's schema, compiled for its format, and the cache that bounds the memory of all such schemas.
//!
//! A compiled schema takes some hundred bytes for each field, and a catalog can have millions of fields. So a stream is
//! compiled at its first record. The first streams stay compiled, and those past a limit take turns in a cache.

use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, OnceLock};

use bytes::Bytes;
use indexmap::IndexMap;
use parking_lot::Mutex;

use super::container::Container;
use super::row::csv::CsvRows;
use super::row::encode::TypedRows;
use super::row::jsonl::JsonlRows;
use super::row::plan::Plan;
use super::row::protobuf::Slots;
use crate::machine;
use crate::memory::MIB;

/// The bytes that all compiled schemas may take: a tenth of a small container's memory, or else 64 MiB.
static MEMORY: LazyLock<usize> = LazyLock::new(|| (machine::memory_limit().unwrap_or(usize::MAX) / 10).min(64 * MIB));
/// The bytes of the schemas that stay compiled. Reaching one of those takes no lock.
static RESIDENT_SIZE: AtomicUsize = AtomicUsize::new(0);
static NEXT_ID: AtomicUsize = AtomicUsize::new(0);
static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);

pub struct Compiled {
    pub rows: RowFormat,
    /// Only for a stream that comes as protobuf.
    pub slots: Option<Slots>,
    pub container: Container,
    /// What each object starts with, before any compression of the whole.
    pub header: Bytes,
}

pub enum RowFormat {
    Jsonl(JsonlRows),
    Csv(CsvRows),
    Typed(TypedRows),
}

/// Where one stream's compiled schema is found.
pub struct CompiledCell {
    id: usize,
    resident: OnceLock<Box<Compiled>>,
    /// Lets one thread compile while the others wait for it.
    compiling: Mutex<()>,
}

pub enum CompiledRef<'a> {
    Resident(&'a Compiled),
    Cached(Arc<Compiled>),
}

#[derive(Default)]
struct Cache {
    /// By the id of the cell, each with its size.
    entries: IndexMap<usize, (Arc<Compiled>, usize)>,
    size: usize,
}

impl Compiled {
    #[inline(always)]
    pub fn slots(&self) -> &Slots {
        self.slots.as_ref().expect("frames come only to an encoder that expects them")
    }
}

impl RowFormat {
    #[inline(always)]
    pub fn plan(&self) -> Option<&Plan> {
        match self {
            Self::Jsonl(_) => None,
            Self::Csv(CsvRows { plan, .. }) | Self::Typed(TypedRows { plan, .. }) => plan.as_ref(),
        }
    }
}

impl CompiledCell {
    pub fn new() -> Self {
        Self { id: NEXT_ID.fetch_add(1, Relaxed), resident: OnceLock::new(), compiling: Mutex::new(()) }
    }

    /// `compile` must give the same result each time.
    #[inline(always)]
    pub fn get(&self, compile: impl FnOnce() -> Compiled) -> CompiledRef<'_> {
        match self.resident.get() {
            Some(compiled) => CompiledRef::Resident(compiled),
            None => self.find_or_compile(compile),
        }
    }

    #[cold]
    #[inline(never)]
    fn find_or_compile(&self, compile: impl FnOnce() -> Compiled) -> CompiledRef<'_> {
        let _turn = self.compiling.lock();
        if let Some(compiled) = self.resident.get() {
            return CompiledRef::Resident(compiled);
        }
        if let Some((compiled, _)) = CACHE.lock().entries.get(&self.id) {
            return CompiledRef::Cached(compiled.clone());
        }
        let compiled = compile();
        let size = compiled.rows.plan().map_or(0, Plan::memory)
            + compiled.slots.as_ref().map_or(0, Slots::memory)
            + compiled.container.memory()
            + compiled.header.len();
        let with_this = |total: usize| Some(total + size).filter(|total| *total <= *MEMORY / 3 * 2);
        if RESIDENT_SIZE.try_update(Relaxed, Relaxed, with_this).is_ok() {
            return CompiledRef::Resident(self.resident.get_or_init(|| compiled.into()));
        }
        let compiled = Arc::new(compiled);
        CACHE.lock().insert(self.id, compiled.clone(), size);
        CompiledRef::Cached(compiled)
    }
}

impl Cache {
    fn insert(&mut self, id: usize, compiled: Arc<Compiled>, size: usize) {
        self.size += size;
        // Streams often come in rotation, and evicting the oldest would then miss every time.
        while self.size > *MEMORY / 3 && !self.entries.is_empty() {
            let evicted = self.entries.swap_remove_index(fastrand::usize(..self.entries.len()));
            self.size -= evicted.map_or(0, |(_, (_, size))| size);
        }
        self.entries.insert(id, (compiled, size));
    }
}

impl Deref for CompiledRef<'_> {
    type Target = Compiled;

    #[inline(always)]
    fn deref(&self) -> &Compiled {
        match self {
            Self::Resident(compiled) => compiled,
            Self::Cached(compiled) => compiled,
        }
    }
}
