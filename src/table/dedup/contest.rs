//! Lets the rows of new and stored files compete for their keys.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, RecordBatch};
use hashbrown::HashMap;
use iceberg::arrow::arrow_primitive_to_literal;
use iceberg::spec::NestedFieldRef;
use parking_lot::Mutex;
use roaring::RoaringBitmap;

use super::buckets::{Buckets, Outbox, Place, Winner};
use super::entries::{Columns, FileRules, Sink, THIS_RUN};
use super::filter::{HashFilter, KeyRanges};
use super::key::{DELETED_AT, Dedup};
use crate::error::{Error, Result};
use crate::memory::{ByteSemaphore, MIB};
use crate::runtime::{compute, stopped};
use crate::table::errors::unreadable_data;
use crate::table::files::{ColumnRange, Projection, column_by_id, file_range};
use crate::table::handle::Table;
use crate::table::schema::{Fields, Ids, pair, prune, source_name};
use crate::table::snapshot::{Deletes, TableFile};
use crate::table::storage::in_parallel;

/// What one table's entries may take before they spill.
const MAX_HELD: usize = 64 * MIB;
const BYTES_PER_ENTRY: u64 = 100;
/// Up to this many incoming keys, stored files are ruled out by each key, and past it by the bounds of whole files.
const MAX_LISTED_KEYS: u64 = 10_000;
const PARALLEL_BUCKETS: usize = 4;

/// Bounds the entries of all tables together.
static HELD: LazyLock<ByteSemaphore> = LazyLock::new(|| ByteSemaphore::new(2 * MAX_HELD));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The table has it. It is recent if it was committed during this run.
    Stored { is_recent: bool },
    /// An earlier attempt at a refresh left it. Attempts are numbered from 1.
    Staged { attempt: u32 },
    /// This run wrote it, and no commit has taken it.
    New,
    /// Tombstones that an earlier commit of this run has applied.
    Applied,
}

/// A file whose columns have the ids of the table's next schema.
pub struct Entrant<'a> {
    pub file: &'a TableFile,
    pub origin: Origin,
    /// Rows that are to go anyway, besides those that the table's delete files name.
    pub obsolete: &'a RoaringBitmap,
    /// The parts of the key, by their place in it, that must not be null in any row.
    pub required_parts: Vec<usize>,
}

pub struct Contest<'a> {
    pub table: &'a Table,
    pub dedup: &'a Dedup,
    /// The columns that this run writes, and those of the table's next schema.
    pub written: &'a Fields,
    pub columns: &'a Fields,
    pub deletes: &'a Deletes,
    /// Whether the stored rows compete among themselves too.
    pub is_whole: bool,
    pub run_start: uuid::Uuid,
}

type SharedRanges = Arc<Mutex<Vec<KeyRanges>>>;

impl Contest<'_> {
    /// The positions of the rows that must go, for each entrant.
    pub async fn run(&self, entrants: &[Entrant<'_>]) -> Result<Vec<RoaringBitmap>> {
        let numbered = || (0..).zip(entrants);
        let (incoming, others): (Vec<_>, Vec<_>) =
            numbered().partition(|(_, entrant)| self.is_incoming(entrant.origin));
        let rows: u64 = incoming.iter().map(|(_, entrant)| entrant.file.file.record_count()).sum();
        if rows == 0 {
            return Ok(vec![RoaringBitmap::new(); entrants.len()]);
        }
        // A few in a hundred of the other rows get past the filter by chance.
        let expected = 2 * rows + others.iter().map(|(_, entrant)| entrant.file.file.record_count() / 100).sum::<u64>();
        let budget = ((expected * BYTES_PER_ENTRY) as usize).clamp(MIB, MAX_HELD);
        let _memory = HELD.acquire(budget).await;
        let filter = (!others.is_empty()).then(|| HashFilter::new(rows));
        let (columns, run_start) = (self.deciding_columns()?, self.run_start.into_bytes());
        let sink = Arc::new(Sink { columns, buckets: Buckets::new(expected, budget), filter, run_start });

        let key = &sink.columns.key;
        let ranges = SharedRanges::new(Mutex::new(key.iter().map(|_| KeyRanges::default()).collect()));
        let listed = Some(&ranges).filter(|_| rows <= MAX_LISTED_KEYS && !others.is_empty());
        in_parallel(incoming.iter().map(|(number, entrant)| self.read(&sink, *number, entrant, &[], listed))).await?;
        let mut ranges = std::mem::take(&mut *ranges.lock());
        for (field, ranges) in key.iter().zip(&mut ranges) {
            if listed.is_none() || field.field_type.is_nested() {
                incoming.iter().for_each(|(_, entrant)| ranges.add(file_range(&entrant.file.file, field.id)));
            }
            ranges.sort();
        }
        let may_match = |file: &TableFile| {
            key.iter().zip(&ranges).all(|(field, ranges)| ranges.may_match(&file_range(&file.file, field.id)))
        };
        let matching = others.iter().filter(|(_, entrant)| may_match(entrant.file));
        in_parallel(matching.map(|(number, entrant)| self.read(&sink, *number, entrant, &ranges, None))).await?;
        settle(sink, entrants.len()).await
    }

    fn is_incoming(&self, origin: Origin) -> bool {
        match origin {
            Origin::Stored { .. } => self.is_whole,
            Origin::Staged { .. } | Origin::New => true,
            Origin::Applied => false,
        }
    }

    fn deciding_columns(&self) -> Result<Columns> {
        let in_table: HashMap<_, _> =
            pair(self.written, self.columns).into_iter().map(|(own, stored)| (own.id, stored)).collect();
        let stored = |field: &NestedFieldRef| in_table.get(&field.id).cloned().ok_or_else(unreadable_data);
        let (key, cursor) = self.dedup.columns(self.written)?;
        let [raw_id, extracted_at, meta] = [0, 1, 2].map(|place| stored(&self.written[place]).map(|field| field.id));
        Ok(Columns {
            key: key.iter().map(stored).collect::<Result<_>>()?,
            cursor: cursor.as_ref().map(stored).transpose()?,
            cursor_order: self.dedup.cursor_order.clone(),
            key_paths: self.dedup.key.iter().map(|path| path.join(".")).collect(),
            table: self.table.name.to_string(),
            has_log_cursor: self.dedup.has_log_cursor,
            raw_id: raw_id?,
            extracted_at: extracted_at?,
            meta: meta?,
            deleted_at: self.columns.iter().find(|field| source_name(field) == DELETED_AT).map(|field| field.id),
        })
    }

    /// Adds the file's rows to the sink, and their keys to `listed`. It skips the row groups that `ranges` rule out.
    async fn read(
        &self,
        sink: &Arc<Sink>,
        number: u32,
        entrant: &Entrant<'_>,
        ranges: &[KeyRanges],
        listed: Option<&SharedRanges>,
    ) -> Result<()> {
        let (file, mut deleted) = tokio::try_join!(
            self.table.open_file(&entrant.file.file),
            self.deletes.positions(self.table, entrant.file)
        )?;
        deleted |= entrant.obsolete;
        let rules = Arc::new(FileRules {
            number,
            deleted,
            era: match entrant.origin {
                Origin::Stored { .. } => 0,
                Origin::Staged { attempt } => attempt,
                Origin::New | Origin::Applied => THIS_RUN,
            },
            is_incoming: self.is_incoming(entrant.origin),
            is_recent: entrant.origin == Origin::Stored { is_recent: true },
            is_change_log: match entrant.origin {
                Origin::Stored { .. } => self.is_whole,
                Origin::Staged { .. } => true,
                Origin::New | Origin::Applied => false,
            },
        });
        let columns = &sink.columns;
        let mut ids: Ids = columns.key.iter().chain(&columns.cursor).map(|field| field.id).collect();
        ids.insert(columns.extracted_at);
        ids.extend(rules.needs_raw_ids().then_some(columns.raw_id));
        ids.extend([Some(columns.meta), columns.deleted_at].into_iter().flatten().filter(|_| rules.is_change_log));
        let projection = Projection::new(&prune(self.columns, &ids))?;

        let may_match = |row_group: &usize| {
            let range =
                |field: &NestedFieldRef| file.range(*row_group, field.id, field.field_type.as_primitive_type()?);
            columns
                .key
                .iter()
                .zip(ranges)
                .all(|(field, ranges)| range(field).is_none_or(|range| ranges.may_match(&range)))
        };
        let scan = |row_group| {
            let (sink, rules, listed) = (sink.clone(), rules.clone(), listed.cloned());
            let required: Vec<_> =
                entrant.required_parts.iter().map(|part| (columns.key[*part].id, self.null_key_error(*part))).collect();
            let visit = move |outbox: &mut Option<Outbox>, batch: RecordBatch, first: u32| {
                for (id, error) in &required {
                    let column = column_by_id(&batch, *id)?;
                    let is_null = |row: usize| column.is_null(row) && !rules.deleted.contains(first + row as u32);
                    if column.null_count() > 0 && (0..column.len()).any(is_null) {
                        return Err(error.clone());
                    }
                }
                if let Some(listed) = &listed {
                    list_keys(&sink.columns.key, &batch, &mut listed.lock())?;
                }
                sink.add(&rules, &batch, first, outbox.get_or_insert_with(|| sink.buckets.outbox()))
            };
            let scanned = file.scan(row_group, &projection, None, visit);
            async { scanned.await.map(drop) }
        };
        in_parallel(file.row_groups().filter(may_match).map(scan)).await.map(drop)
    }

    fn null_key_error(&self, part: usize) -> Error {
        Error::config(format!(
            "The field `{}` is new in the `primary_key` of table `{}`, and is null in stored rows, which would merge. Refresh \
             the stream and remove its records, or choose a key that the stored rows have.",
            self.dedup.key[part].join("."),
            self.table.name
        ))
    }
}

fn list_keys(key: &Fields, batch: &RecordBatch, ranges: &mut [KeyRanges]) -> Result<()> {
    for (field, ranges) in key.iter().zip(ranges).filter(|(field, _)| field.field_type.is_primitive()) {
        for value in arrow_primitive_to_literal(&column_by_id(batch, field.id)?, &field.field_type)? {
            let bounds =
                value.as_ref().and_then(|value| value.as_primitive_literal()).map(|value| (value.clone(), value));
            ranges.add(ColumnRange { may_have_nulls: value.is_none(), may_have_values: value.is_some(), bounds });
        }
    }
    Ok(())
}

async fn settle(sink: Arc<Sink>, file_count: usize) -> Result<Vec<RoaringBitmap>> {
    let losers = Arc::new(Mutex::new(vec![RoaringBitmap::new(); file_count]));
    let share = |first: usize| {
        let (sink, losers) = (sink.clone(), losers.clone());
        compute(move || {
            let lose = |places: &mut Vec<Place>| {
                let mut losers = losers.lock();
                for (file, position) in places.drain(..) {
                    losers[file as usize].insert(position);
                }
            };
            let mut deleted = Vec::new();
            for bucket in (first..sink.buckets.count()).step_by(PARALLEL_BUCKETS) {
                sink.buckets.settle(bucket, lose, |Winner { place, last_byte }| {
                    deleted.extend((last_byte == 1).then_some(place))
                })?;
                lose(&mut deleted);
            }
            Ok::<_, Error>(())
        })
    };
    for settled in futures_util::future::join_all((0..PARALLEL_BUCKETS).map(share)).await {
        settled.map_err(stopped)??;
    }
    Ok(std::mem::take(&mut *losers.lock()))
}
