//! Builds the commit that makes a run's rows visible: the next columns, converted files, deletes, and the snapshot.

use std::sync::Arc;

use hashbrown::HashSet;
use iceberg::spec::{MAIN_BRANCH, NestedFieldRef, PrimitiveLiteral, SchemaRef, Struct};
use roaring::RoaringBitmap;

use super::intent::{Replacement, RunFiles, StreamTable};
use super::staging::{StagedFile, branches, ensure_still_staged, remove_branches};
use super::survey::Survey;
use crate::destination::commit::Objection;
use crate::error::{Error, Result};
use crate::protocol::output;
use crate::schema::names::METADATA_FIELDS;
use crate::table::catalog::Head;
use crate::table::dedup::{Contest, Dedup, Entrant, Origin};
use crate::table::files::{Conversion, FileKind, file_range, parse_name};
use crate::table::schema::{Fields, Ids, children, pair, source_paths, to_schema, with_temporary_names};
use crate::table::snapshot::{
    Deletes, Draft, Edit, PUBLISHES_STAGED, TableFile, add_snapshot, can_use_spec, rewrite, write_deletes,
};
use crate::table::storage::in_parallel;

/// A data file whose rows may be in the next snapshot.
struct Candidate {
    file: TableFile,
    /// The columns that it is read by.
    schema: SchemaRef,
    origin: Origin,
    /// The current snapshot has this very file.
    is_listed: bool,
    /// Rows that go in this commit.
    obsolete: RoaringBitmap,
}

pub async fn publish(target: &StreamTable, run: &RunFiles, head: &Head, replacement: Replacement) -> Result<Draft> {
    let (table, written) = (&target.table, target.schema.as_struct().fields());
    target.ensure_not_superseded(head)?;
    let survey = Survey::take(table, head, target.intent, replacement).await?;
    refuse_unsafe(target, head, &survey, replacement)?;
    ensure_still_staged(target, run, survey.staged.iter().map(|staged| &staged.file))?;
    let columns = survey.columns(table, head, written, &target.pinned).await?;
    refuse_required_columns(target, &columns)?;

    let draft = match table.warehouse.catalog.can_reuse_column_names() {
        true => Draft::of(head).set_columns(&columns)?,
        false => Draft::of(head)
            .set_columns(&with_temporary_names(head.metadata.current_schema().as_struct().fields(), &columns))?,
    };
    let draft = target.partitioning.adopt(draft, written)?;
    let (draft, mut candidates) = gather(target, run, head, &survey, draft)?;
    let mut draft = convert(target, &survey.deletes, &columns, &mut candidates, draft).await?;

    let mut is_whole = false;
    if let Some(dedup) = &target.dedup {
        is_whole = !dedup.holds_for(head);
        deduplicate(target, dedup, head, &survey, &columns, is_whole, &mut candidates).await?;
        candidates.retain(|candidate| kind_of(&candidate.file) != FileKind::Tombstones);
    }
    let mut edit = edit_for(target, &survey, candidates).await?;
    edit.summary.extend((!survey.staged.is_empty()).then(|| (PUBLISHES_STAGED, "true".into())));
    if !edit.added.is_empty() || !edit.removed.is_empty() {
        let schema = draft.metadata.current_schema().clone();
        draft = add_snapshot(table, draft, MAIN_BRANCH, &schema, &survey.contents, &edit).await?;
    }
    if let Some(dedup) = target.dedup.as_ref().filter(|_| is_whole || draft.has_snapshot()) {
        draft = dedup.mark(draft)?;
    } else if draft.has_snapshot() {
        draft = Dedup::forget_absent_parts(draft, head, written)?;
    }
    warn_of_later_generations(target, head, &survey, replacement);
    target.set_properties(remove_branches(draft, head, i64::MIN..=target.intent.staged_generations().1)?, replacement)
}

fn kind_of(file: &TableFile) -> FileKind {
    parse_name(file.path()).map_or(FileKind::Data, |(_, kind)| kind)
}

fn refuse_unsafe(target: &StreamTable, head: &Head, survey: &Survey, replacement: Replacement) -> Result<()> {
    let has_rows =
        || survey.contents.files().any(TableFile::is_data) || !branches(head, i64::MIN..=i64::MAX).is_empty();
    if replacement == Replacement::OnlyIfEmpty && has_rows() {
        return Err(Objection::Unconfirmed.error(&target.stream));
    }
    if target.dedup.is_some() && survey.kept.iter().any(|(file, _)| survey.deletes.has_equality_deletes_for(file)) {
        return Err(equality_deletes(target, "deduplicated"));
    }
    Ok(())
}

fn equality_deletes(target: &StreamTable, action: &str) -> Error {
    Error::config(format!(
        "Table `{}` has equality deletes from another writer, so it cannot be {action} safely. Rewrite its data files with \
         that engine, or refresh the stream and remove its records.",
        target.table.name
    ))
}

/// Any value of a record may be null.
fn refuse_required_columns(target: &StreamTable, columns: &Fields) -> Result<()> {
    let written = pair(target.schema.as_struct().fields(), columns).into_iter().map(|(_, column)| column);
    let members = written.filter(|column| column.name != METADATA_FIELDS[2]).flat_map(|column| children(&column));
    let is_metadata = |column: &NestedFieldRef| METADATA_FIELDS.contains(&column.name.as_str());
    match columns.iter().filter(|column| !is_metadata(column)).cloned().chain(members).find(|column| column.required) {
        None => Ok(()),
        Some(column) => Err(Error::config(format!(
            "Table `{}` has the required column `{}`, which a record may leave null. Make it optional with `ALTER TABLE … \
             ALTER COLUMN … DROP NOT NULL`.",
            target.table.name, column.name
        ))),
    }
}

fn gather(
    target: &StreamTable,
    run: &RunFiles,
    head: &Head,
    survey: &Survey,
    draft: Draft,
) -> Result<(Draft, Vec<Candidate>)> {
    let unlisted = |file: TableFile, schema: &SchemaRef, origin| Candidate {
        file,
        schema: schema.clone(),
        origin,
        is_listed: false,
        obsolete: RoaringBitmap::new(),
    };
    let stored = survey.kept.iter().map(|(file, obsolete)| Candidate {
        is_listed: true,
        obsolete: obsolete.clone(),
        ..unlisted(
            file.clone(),
            head.metadata.current_schema(),
            Origin::Stored { is_recent: file.sequence > target.first_sequence },
        )
    });
    let earlier = survey.staged.iter().filter(|staged| !target.table.new_files.is_own(staged.file.path()));
    let earlier = earlier.map(|StagedFile { file, schema, attempt }| {
        unlisted(file.clone(), schema, Origin::Staged { attempt: *attempt })
    });
    let new_count = run.staged.len() + run.uncommitted.len();
    let own: Vec<_> = run.staged.iter().chain(&run.uncommitted).chain(&run.applied_tombstones).collect();
    let (draft, own) = target.partitioning.place(draft, target.schema.as_struct().fields(), &own)?;
    let own = own.into_iter().enumerate().map(|(place, file)| {
        unlisted(file, &target.schema, if place < new_count { Origin::New } else { Origin::Applied })
    });
    Ok((draft, stored.chain(earlier).chain(own).collect()))
}

/// Replaces each file that readers of the next columns would misread with a converted copy.
async fn convert(
    target: &StreamTable,
    deletes: &Deletes,
    columns: &Fields,
    candidates: &mut [Candidate],
    mut draft: Draft,
) -> Result<Draft> {
    let (table, written) = (&target.table, target.schema.as_struct().fields());
    let key = target.dedup.as_ref().map(|dedup| dedup.compared_as_stored(written)).transpose()?.unwrap_or_default();
    let key_ids: Ids =
        pair(written, columns).into_iter().filter(|(own, _)| key.contains(own)).map(|(_, column)| column.id).collect();
    let (mut conversions, mut jobs) = (Vec::<(SchemaRef, Option<Arc<Conversion>>)>::new(), Vec::new());
    for candidate in candidates {
        if conversions.last().is_none_or(|(schema, _)| !Arc::ptr_eq(schema, &candidate.schema)) {
            let from = candidate.schema.as_struct().fields();
            let conversion =
                Conversion::is_needed(from, columns).then(|| Conversion::new(from, columns, key_ids.clone()));
            conversions.push((candidate.schema.clone(), conversion.transpose()?.map(Arc::new)));
        }
        let Some((_, Some(conversion))) = conversions.last() else { continue };
        if deletes.has_equality_deletes_for(&candidate.file) {
            return Err(equality_deletes(target, "converted to its new column types"));
        }
        let (mut spec_id, mut partition) = (candidate.file.spec_id, candidate.file.file.partition().clone());
        if !can_use_spec(&draft.metadata, spec_id) {
            ((draft, spec_id), partition) = (draft.with_spec(&[])?, Struct::empty());
        }
        jobs.push((candidate, conversion.clone(), spec_id, partition));
    }
    if jobs.is_empty() {
        return Ok(draft);
    }
    output::info(&format!(
        "The columns of table `{}` have changed, so {} file(s) are converted.",
        table.name,
        jobs.len()
    ));
    let schema = &Arc::new(to_schema(columns)?);
    let mut rewrites = Vec::new();
    for (candidate, conversion, spec_id, partition) in jobs {
        rewrites.push(async move {
            let gone = deletes.positions(table, &candidate.file).await? | std::mem::take(&mut candidate.obsolete);
            let copy =
                rewrite(table, vec![(&candidate.file, gone)], &conversion, schema, kind_of(&candidate.file), partition)
                    .await?;
            (candidate.file, candidate.is_listed) = (TableFile::new(copy, spec_id), false);
            Ok(())
        });
    }
    in_parallel(rewrites).await.map(|_| draft)
}

async fn deduplicate(
    target: &StreamTable,
    dedup: &Dedup,
    head: &Head,
    survey: &Survey,
    columns: &Fields,
    is_whole: bool,
    candidates: &mut [Candidate],
) -> Result<()> {
    let last_key = Dedup::last_key(head);
    let required_parts = |candidate: &Candidate| {
        let known = match candidate.origin {
            Origin::Stored { .. } => last_key.clone(),
            Origin::Staged { .. } => {
                source_paths(candidate.schema.as_struct().fields()).into_iter().map(|(path, _)| path).collect()
            }
            Origin::New | Origin::Applied => return Vec::new(),
        };
        (0..dedup.key.len()).filter(|part| !known.contains(&dedup.key[*part])).collect()
    };
    let entrants: Vec<_> = candidates
        .iter()
        .map(|candidate| Entrant {
            file: &candidate.file,
            origin: candidate.origin,
            obsolete: &candidate.obsolete,
            required_parts: required_parts(candidate),
        })
        .collect();
    let (table, written) = (&target.table, target.schema.as_struct().fields());
    let contest =
        Contest { table, dedup, written, columns, deletes: &survey.deletes, is_whole, run_start: target.run_start };
    let losers = contest.run(&entrants).await?;
    candidates.iter_mut().zip(losers).for_each(|(candidate, losers)| candidate.obsolete |= losers);
    Ok(())
}

/// Writes the position deletes, and says which files come and go.
async fn edit_for(target: &StreamTable, survey: &Survey, candidates: Vec<Candidate>) -> Result<Edit> {
    let (table, deletes) = (&target.table, &survey.deletes);
    let mut jobs = Vec::new();
    for Candidate { file, is_listed, mut obsolete, .. } in candidates {
        jobs.push(async move {
            let before =
                if obsolete.is_empty() { RoaringBitmap::new() } else { deletes.positions(table, &file).await? };
            let has_changed = !obsolete.is_subset(&before);
            obsolete |= before;
            if obsolete.len() >= file.file.record_count() {
                return Ok(None);
            }
            let new_deletes = if has_changed { Some(write_deletes(table, &file, obsolete).await?) } else { None };
            Ok(Some((file, is_listed, new_deletes)))
        });
    }
    let live: Vec<_> = in_parallel(jobs).await?.into_iter().flatten().collect();
    let staying: Vec<_> = live.iter().filter(|(_, is_listed, _)| *is_listed).map(|(file, ..)| file).collect();
    let paths: HashSet<_> = staying.iter().map(|file| file.path()).collect();
    let mut edit = Edit::default();
    edit.removed.extend(
        survey
            .contents
            .files()
            .filter(|file| file.is_data() && !paths.contains(file.path()))
            .map(|file| file.path().into()),
    );
    for (file, is_listed, new_deletes) in &live {
        edit.added.extend((!is_listed).then(|| file.clone()));
        if let Some(new_deletes) = new_deletes {
            edit.added.push(new_deletes.clone());
            edit.removed.extend(deletes.own(file).map(|old| old.path().into()));
        }
    }
    if !edit.removed.is_empty() {
        edit.removed.extend(deletes.unused(&staying));
    }
    Ok(edit)
}

fn warn_of_later_generations(target: &StreamTable, head: &Head, survey: &Survey, replacement: Replacement) {
    let column = head.metadata.current_schema().field_id_by_name(METADATA_FIELDS[3]);
    let is_later = |file: &TableFile| {
        let bounds = column.and_then(|id| file_range(&file.file, id).bounds);
        bounds.is_some_and(|(_, greatest)| greatest > PrimitiveLiteral::Long(target.table.generation_id))
    };
    if replacement != Replacement::Nothing && survey.kept.iter().any(|(file, _)| is_later(file)) {
        output::warn(&format!(
            "The refresh of stream `{}` left rows of a later generation than this sync's in table `{}`. They may belong to \
             another or an earlier connection; if they are stale, drop the table and refresh again.",
            target.stream, target.table.name
        ));
    }
}
