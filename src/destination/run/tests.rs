//! Runs whose faults cannot be caused from outside the process, or that take minutes on a real clock.

use std::io::Write;
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::json;
use tempfile::TempDir;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::phases::run;
use crate::destination::commit::{
    CommittedObject, Committer, Evidence, ObjectKind, StoredObject, StreamCommit, committer,
};
use crate::destination::plan::{Channels, Config, SyncPlan};
use crate::destination::platform::Platform;
use crate::destination::services::Services;
use crate::error::{Failure, Result};
use crate::store::gcs::RetryPolicy;
use crate::store::{Metadata, Version};

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Stall,
    Panic,
}

/// Spoils the objects of the first stream, once they are uploaded.
struct Faulty {
    inner: Arc<dyn Committer>,
    fault: Fault,
    has_struck: Notify,
}

#[async_trait]
impl Committer for Faulty {
    fn is_all_or_nothing(&self, stream: usize) -> bool {
        self.inner.is_all_or_nothing(stream)
    }

    fn expect_statuses(&self) {}

    async fn tags_for(&self, stream: usize, kind: &ObjectKind) -> Result<Metadata> {
        self.inner.tags_for(stream, kind).await
    }

    async fn add(&self, object: StoredObject) -> Result<Vec<CommittedObject>> {
        if object.stream == 0 {
            self.has_struck.notify_one();
            assert!(self.fault != Fault::Panic, "a scripted panic");
            std::future::pending().await
        }
        self.inner.add(object).await
    }

    async fn end_stream(&self, stream: usize, evidence: Evidence) -> Result<StreamCommit> {
        self.inner.end_stream(stream, evidence).await
    }

    async fn delete(&self, obsolete: &[(String, Version)]) -> Result<()> {
        self.inner.delete(obsolete).await
    }
}

#[derive(Default)]
struct Echoes(Mutex<Vec<u8>>);

impl Platform for Echoes {
    fn acknowledge(&self, echoes: &[u8]) {
        self.0.lock().extend(echoes);
    }

    fn is_busy(&self) -> bool {
        false
    }

    fn ensure_running(&self) -> Result<()> {
        Ok(())
    }
}

/// Sends a large record and a state for each of two streams, completes `spoiled`, and leaves the input open.
///
/// Checks that only the other stream's state is echoed and no upload is left, and returns the failure and its delay.
async fn run_with(fault: Fault) -> (Failure, Duration) {
    let folder = TempDir::new().unwrap();
    let config = json!({"format": {"format_type": "Avro"}});
    let config = Config::new(&config, Some(folder.path().into())).unwrap();
    let catalog =
        serde_json::from_str(r#"{"streams":[{"stream":{"name":"spoiled"}},{"stream":{"name":"sound"}}]}"#).unwrap();
    let mut channels = Channels::default();
    channels.sockets.push(folder.path().join("socket"));
    let listener = UnixListener::bind(&channels.sockets[0]).unwrap();
    let plan = Arc::new(SyncPlan::new(&config, catalog, channels, None).unwrap());
    let services = Services::new(config.store.open(RetryPolicy::UNATTENDED).unwrap(), &plan.budget);
    let committer = Arc::new(Faulty { inner: committer(&plan, &services), fault, has_struck: Notify::new() });
    let (echoes, signal) = (Arc::<Echoes>::default(), CancellationToken::new());

    let source = tokio::task::spawn_blocking(move || {
        let mut socket = listener.accept().unwrap().0;
        for name in ["sound", "spoiled"] {
            let record = json!({"stream": name, "partition_id": name, "data": {"text": "x".repeat(200_000)}});
            let stream = json!({"stream_descriptor": {"name": name}});
            let state = json!({"type": "STREAM", "stream": stream, "id": 1, "partition_id": name, "sourceStats": {"recordCount": 1}});
            writeln!(
                socket,
                "{}\n{}",
                json!({"type": "RECORD", "record": record}),
                json!({"type": "STATE", "state": state})
            )
            .unwrap();
        }
        let status = json!({"stream_descriptor": {"name": "spoiled"}, "status": "COMPLETE"});
        writeln!(socket, "{}", json!({"type": "TRACE", "trace": {"stream_status": status}})).unwrap();
        socket
    });
    let stop_a_stalled_run = async {
        committer.has_struck.notified().await;
        let struck = Instant::now();
        if fault == Fault::Stall {
            signal.cancel();
            while echoes.0.lock().is_empty() {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            // From here on, the clock jumps to the next timer whenever nothing else is left to do.
            tokio::time::pause();
        }
        struck
    };
    let (outcome, struck) =
        tokio::join!(run(plan, services, committer.clone(), echoes.clone(), signal.clone()), stop_a_stalled_run);
    drop(source);

    let echoes = String::from_utf8(echoes.0.lock().clone()).unwrap();
    assert!(echoes.contains("sound") && !echoes.contains("spoiled"), "{echoes}");
    assert_eq!(folder.path().join(".gcs-connector/uploads").read_dir().unwrap().count(), 0);
    (outcome.result.unwrap_err().failure, struck.elapsed())
}

#[tokio::test]
async fn a_stopped_run_gives_up_on_a_silent_bucket_after_45_seconds_and_aborts_its_upload() {
    let (failure, delay) = run_with(Fault::Stall).await;
    assert!(failure == Failure::Transient && (45..60).contains(&delay.as_secs()), "{failure:?} {delay:?}");
}

#[tokio::test]
async fn a_panic_is_a_failure_that_saves_the_progress_and_aborts_the_upload() {
    assert_eq!(run_with(Fault::Panic).await.0, Failure::System);
}
