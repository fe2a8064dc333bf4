//! Commits plain objects: an object counts once it is visible, and an overwrite then deletes those that it replaces.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use async_trait::async_trait;
use foldhash::quality::RandomState;
use futures_util::future::{BoxFuture, Shared};
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use hashbrown::{HashMap, HashSet};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::committer::{CommittedObject, Committer, ObjectKind, StoredObject, StreamCommit};
use super::deletion::{DeleteDecision, Objection, Owner, decide};
use super::evidence::{DeletePolicy, Evidence};
use super::held::HeldObjects;
use super::inventory::{Inventory, PARALLEL_REQUESTS, Scanner};
use super::messages;
use super::tags::{RunId, Tags};
use crate::destination::plan::{KeyMatch, Mode, SyncPlan, UnconfirmedOverwrite};
use crate::destination::services::Services;
use crate::error::Result;
use crate::store::{Metadata, Store, Version};

pub struct ObjectCommitter {
    plan: Arc<SyncPlan>,
    store: Arc<dyn Store>,
    scanner: Arc<Scanner>,
    /// The streams that are all or nothing.
    overwrites: HashMap<usize, Overwrite>,
    has_statuses: AtomicBool,
    /// The keys that this run published, as hashes to save memory. A collision only keeps an object.
    published: Mutex<HashSet<u64>>,
    hasher: RandomState,
}

struct Overwrite {
    start: Shared<BoxFuture<'static, Result<Arc<Start>>>>,
    held: Mutex<HeldObjects>,
    /// Whether an object has been tagged as the one to publish last.
    has_last_object: AtomicBool,
}

/// What an overwrite found when it began.
struct Start {
    inventory: Inventory,
    has_objects: bool,
    run: RunId,
}

impl Start {
    async fn find(scanner: Arc<Scanner>, stream: usize, clock: i64) -> Result<Arc<Self>> {
        let inventory = scanner.scan(stream, None, |_| false).await?;
        let objects = || inventory.values().map(|item| item.object);
        // Whatever the clocks say, a copy that is already there is the earlier one.
        let after_others = objects().filter_map(|object| object.tags.run).map(|run| run.sequence.saturating_add(1));
        let run = RunId { sequence: after_others.fold(clock, i64::max), nonce: uuid::Uuid::new_v4().as_u64_pair().1 };
        let has_objects =
            objects().any(|object| object.key_match == KeyMatch::Records && object.owner != Owner::MaybeAnother);
        Ok(Arc::new(Self { inventory, has_objects, run }))
    }
}

impl ObjectCommitter {
    pub fn new(plan: &Arc<SyncPlan>, services: &Services) -> Self {
        let scanner = Arc::new(Scanner::new(plan.clone(), services.store.clone()));
        let begin = |stream| {
            let scan = AbortOnDropHandle::new(tokio::spawn(Start::find(
                scanner.clone(),
                stream,
                plan.started.timestamp_micros(),
            )));
            let start = scan.map(|start| start?).boxed().shared();
            (stream, Overwrite { start, held: Mutex::default(), has_last_object: AtomicBool::new(false) })
        };
        Self {
            overwrites: (0..plan.streams.len())
                .filter(|stream| plan.streams[*stream].mode == Mode::Overwrite)
                .map(begin)
                .collect(),
            plan: plan.clone(),
            store: services.store.clone(),
            scanner,
            has_statuses: AtomicBool::new(false),
            published: Mutex::default(),
            hasher: RandomState::default(),
        }
    }

    /// `start` is that of an all-or-nothing stream.
    fn own_tags(&self, stream: usize, start: Option<&Start>) -> Tags {
        Tags {
            generation: self.plan.streams[stream].generation_id,
            run: start.map(|start| start.run),
            job_id: start.and(self.plan.job_id),
            is_published_last: false,
        }
    }

    async fn publish(&self, object: StoredObject) -> Result<CommittedObject> {
        let rows = if object.kind == ObjectKind::Records { object.items() } else { 0 };
        let StoredObject { stream, counts, size, publish, .. } = object;
        let key = publish.await?;
        self.published.lock().insert(self.hasher.hash_one(&*key));
        Ok(CommittedObject { stream, key, rows, size, counts })
    }

    /// Looks at the bucket as it is now. The run's own objects are left out, unless `with_own` is set.
    async fn review(
        &self,
        stream: usize,
        evidence: &Evidence,
        start: Option<&Start>,
        with_own: bool,
    ) -> Result<Review> {
        let is_own = |key: &str| !with_own && self.published.lock().contains(&self.hasher.hash_one(key));
        let inventory = self.scanner.scan(stream, start.map(|start| &start.inventory), is_own).await?;
        let (objects, versions): (Vec<_>, Vec<_>) =
            inventory.into_iter().map(|(key, item)| (item.object, (key, item.version))).unzip();
        let verdict = decide(evidence, self.own_tags(stream, start), &objects);
        let obsolete = versions.into_iter().zip(&verdict.decisions).filter(|(_, to)| **to == DeleteDecision::Delete);
        Ok(Review {
            obsolete: obsolete.map(|(object, _)| object).collect(),
            objection: verdict.objection,
            decisions: verdict.decisions,
        })
    }

    async fn end_overwrite(
        &self,
        stream: usize,
        overwrite: &Overwrite,
        evidence: &Evidence,
    ) -> Result<(Vec<CommittedObject>, Review)> {
        let (start, name) = (overwrite.start.clone().await?, &self.plan.streams[stream].name);
        let held = std::mem::take(&mut *overwrite.held.lock());
        // Even if they have gone since: `tags_for` has counted on this run being refused unless it is confirmed.
        if start.has_objects && evidence.delete_policy() == Some(DeletePolicy::FirstWriteOnly) {
            return Err(Objection::Unconfirmed.error(name));
        }
        if let Some(objection) = self.review(stream, evidence, Some(&start), false).await?.objection {
            return Err(objection.error(name));
        }
        let mut committed = Vec::new();
        for objects in held.into_steps() {
            let publishing =
                stream::iter(objects).map(|object| self.publish(object)).buffer_unordered(PARALLEL_REQUESTS);
            committed.extend(publishing.try_collect::<Vec<_>>().await?);
        }
        // Of two runs that publish at once and look afterwards, at least one sees the other's whole copy.
        let mut review = self.review(stream, evidence, Some(&start), false).await?;
        if review.objection == Some(Objection::Superseded) {
            review = self.review(stream, evidence, Some(&start), true).await?;
            if review.objection == Some(Objection::Superseded) {
                self.delete(&review.obsolete).await?;
            }
            return Err(Objection::Superseded.error(name));
        }
        Ok((committed, review))
    }
}

struct Review {
    objection: Option<Objection>,
    decisions: Vec<DeleteDecision>,
    obsolete: Vec<(String, Version)>,
}

#[async_trait]
impl Committer for ObjectCommitter {
    fn is_all_or_nothing(&self, stream: usize) -> bool {
        self.overwrites.contains_key(&stream)
    }

    fn expect_statuses(&self) {
        self.has_statuses.store(true, SeqCst);
    }

    async fn tags_for(&self, stream: usize, kind: &ObjectKind) -> Result<Metadata> {
        let mut tags = self.own_tags(stream, None);
        if let Some(overwrite) = self.overwrites.get(&stream) {
            let start = overwrite.start.clone().await?;
            // An unconfirmed first write may be a part of its stream, so other runs must not take it for a whole copy.
            let may_be_first_write = self.plan.unconfirmed_overwrite == UnconfirmedOverwrite::Refuse
                && !self.has_statuses.load(SeqCst)
                && !start.has_objects;
            // Metadata is fixed when an upload starts, so the first object is chosen to be published last.
            let is_published_last =
                *kind == ObjectKind::Records && !may_be_first_write && !overwrite.has_last_object.swap(true, SeqCst);
            tags = Tags { is_published_last, ..self.own_tags(stream, Some(&start)) };
        }
        Ok(tags.write(&self.plan.streams[stream]))
    }

    async fn add(&self, object: StoredObject) -> Result<Vec<CommittedObject>> {
        let Some(overwrite) = self.overwrites.get(&object.stream) else { return Ok(vec![self.publish(object).await?]) };
        overwrite.held.lock().push(object);
        Ok(Vec::new())
    }

    async fn end_stream(&self, stream: usize, evidence: Evidence) -> Result<StreamCommit> {
        let plan = &self.plan.streams[stream];
        let (committed, review) = match (evidence.delete_policy(), self.overwrites.get(&stream)) {
            (None | Some(DeletePolicy::Nothing), _) => return Ok(StreamCommit::default()),
            (Some(DeletePolicy::NothingIfSkipped), _) => {
                messages::warn_of_skipped_stream(&plan.name);
                return Ok(StreamCommit::default());
            }
            (Some(_), Some(overwrite)) => self.end_overwrite(stream, overwrite, &evidence).await?,
            (Some(_), None) => (Vec::new(), self.review(stream, &evidence, None, false).await?),
        };
        messages::warn_of_kept_objects(&plan.name, &self.store.locate(plan.keys.common_folder()), &review.decisions);
        Ok(StreamCommit { committed, obsolete: review.obsolete })
    }

    async fn delete(&self, obsolete: &[(String, Version)]) -> Result<()> {
        let deletes = obsolete.iter().map(|(key, version)| self.store.delete_version(key, version));
        let deletes: Vec<_> = deletes.collect();
        Ok(stream::iter(deletes).buffer_unordered(PARALLEL_REQUESTS).map_ok(drop).try_collect().await?)
    }
}
