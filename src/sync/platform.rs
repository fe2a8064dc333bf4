//! What the destination's pipeline sees of a sync: a source's output to read, and a lease that saves its states.

use std::os::fd::OwnedFd;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::Deserialize;

use super::lease::Lease;
use super::process::Process;
use super::source::{Findings, Source};
use super::state::StateMessage;
use crate::destination::plan::SyncPlan;
use crate::destination::platform::{Platform, SourceExit};
use crate::error::{Error, Result};

pub struct SyncPlatform {
    plan: Arc<SyncPlan>,
    source: Arc<Source>,
    pub process: Process,
    lease: Arc<Lease>,
    unreadable_state: OnceLock<Error>,
    findings: Mutex<Findings>,
}

impl SyncPlatform {
    pub fn new(plan: Arc<SyncPlan>, source: Arc<Source>, process: Process, lease: Arc<Lease>) -> Self {
        Self { plan, source, process, lease, unreadable_state: OnceLock::new(), findings: Mutex::default() }
    }

    pub fn has_logged_error(&self) -> bool {
        self.findings.lock().logged_error
    }
}

#[async_trait]
impl Platform for SyncPlatform {
    fn acknowledge(&self, echoes: &[u8]) {
        #[derive(Deserialize)]
        struct Echo {
            state: StateMessage,
        }
        let mut saved = self.lease.change();
        for echo in serde_json::Deserializer::from_slice(echoes).into_iter() {
            match echo {
                Ok(Echo { state }) => saved.checkpoint(state, |stream| self.plan.index.find_described(stream)),
                Err(_) => {
                    let message =
                        "The source sent a STATE that does not follow the Airbyte protocol. Check the source.";
                    return drop(self.unreadable_state.set(Error::system(message)));
                }
            }
        }
    }

    fn is_busy(&self) -> bool {
        false
    }

    fn ensure_running(&self) -> Result<()> {
        self.lease.ensure_held()?;
        self.unreadable_state.get().cloned().map_or(Ok(()), Err)?;
        let abandoned = self.process.abandoned().map_or(Ok(()), |exit| exit.check());
        abandoned.map_err(|error| Error { message: format!("The source failed: {error}."), ..error })
    }

    fn input(&self) -> Option<Arc<OwnedFd>> {
        Some(self.process.stdout.clone())
    }

    fn note_input(&self) {
        self.process.activity.note();
    }

    fn relay(&self, message: &[u8]) {
        self.source.handle(message, &mut self.findings.lock());
    }

    async fn end_input(&self, was_read_to_end: bool) -> SourceExit {
        if !was_read_to_end {
            self.process.stop();
            return SourceExit::Unknown;
        }
        match self.process.exit().await.check() {
            Ok(()) => SourceExit::Succeeded {
                usually_sends_statuses: self.lease.change().saved.source_sends_statuses,
                logged_error: self.has_logged_error(),
            },
            Err(error) => SourceExit::Failed(error),
        }
    }

    /// The save also shows, whatever the clocks say, that no other run has taken over.
    async fn prepare_to_replace(&self, streams: &[usize]) -> Result<()> {
        streams.iter().for_each(|stream| self.lease.change().begin_replacing(*stream));
        self.lease.save().await
    }
}
