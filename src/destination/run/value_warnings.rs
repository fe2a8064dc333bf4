//! The closing warnings about values and fields that were not stored as they came. None of them quotes a value.

use std::collections::{BTreeMap, HashSet};

use indicatif::HumanCount;

use crate::destination::input::{Problem, WarningCounts};
use crate::destination::plan::SyncPlan;
use crate::format::{Loss, OnInvalid};
use crate::protocol::output::{self, list};

pub fn report(plan: &SyncPlan, counts: &WarningCounts) {
    let originals = match plan.on_invalid {
        OnInvalid::Keep | OnInvalid::Fail => "`_airbyte_meta.changes` keeps each original",
        OnInvalid::Null => "set `on_invalid_value` to `keep` to keep the originals",
    };
    warn_of_values(plan, counts, originals);
    warn_of_undeclared_fields(plan, counts, originals);
}

fn warn_of_values(plan: &SyncPlan, counts: &WarningCounts, originals: &str) {
    // A path may use one field several times, as for its year and its month.
    let mut partition_fields = HashSet::new();
    for (&(index, problem), &count) in counts.values.iter().collect::<BTreeMap<_, _>>() {
        let (stream, values) = (&plan.streams[index], counted(count, "value"));
        let describe = |field| (stream.encoder.field_path(field), stream.encoder.field_type(field));
        let (path, outcome) = match problem {
            Problem::Invalid { field } => {
                let (path, expected) = describe(field);
                (path, format!("{values} did not fit the type {expected} and became null; {originals}."))
            }
            Problem::Truncated { field, loss } => {
                let (path, stored_as) = describe(field);
                let remedy = match loss {
                    Loss::LoneSurrogate => "They hold half of a UTF-16 surrogate pair, which UTF-8 cannot spell.",
                    Loss::Precision => "To store them exactly, choose a decimal or a string in `column_types`.",
                };
                (path, format!("the type {stored_as} holds {values} less exactly than sent; {originals}. {remedy}"))
            }
            Problem::PartitionNotADate { place } => {
                let field =
                    stream.keys.fields().nth(place).filter(|field| partition_fields.insert((index, &field.name)));
                let Some(field) = field else { continue };
                let outcome =
                    "could not be read as a date, a timestamp or an epoch, and went to the default partition.";
                (field.name.clone(), format!("{values} {outcome}"))
            }
        };
        output::warn(&format!("Stream `{}`, field `{path}`: {outcome}", stream.name));
    }
}

fn warn_of_undeclared_fields(plan: &SyncPlan, counts: &WarningCounts, originals: &str) {
    let mut by_stream = BTreeMap::<usize, Vec<_>>::new();
    for (&(stream, object), keys) in &counts.undeclared {
        by_stream.entry(stream).or_default().push((object, keys));
    }
    for (stream, objects) in by_stream {
        let (stream, mut paths) = (&plan.streams[stream], Vec::new());
        for (object, keys) in &objects {
            let parent = object.map(|field| stream.encoder.field_path(field) + ".").unwrap_or_default();
            paths.extend(keys.iter().map(|key| format!("`{parent}{}`", String::from_utf8_lossy(key))));
        }
        paths.sort_unstable();
        let has_nested = objects.iter().any(|(object, _)| object.is_some());
        let nested = if has_nested { format!(" For the nested ones, {originals}.") } else { String::new() };
        output::warn(&format!(
            "Stream `{}`: fields that the catalog does not declare got no column: {}.{nested} To give them one, refresh the \
             source's schema and select them.",
            stream.name,
            list(&paths)
        ));
    }
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}
