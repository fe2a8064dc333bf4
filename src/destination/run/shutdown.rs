//! Whether the run has failed, and how long it may still take.

use std::time::Duration;

use tokio::time::Instant;

use crate::error::{Error, Result};

/// How long a failed run spends on saving its progress. The platform kills it after 60 s.
pub const SALVAGE_TIME: Duration = Duration::from_secs(45);

/// A run only ever moves down this list, and keeps its first error.
pub enum Shutdown {
    Running,
    /// The input was bad or ended early. The deadline binds only the streams that did not end well.
    Failed {
        error: Error,
        deadline: Instant,
    },
    /// A signal came, or the bucket or the platform failed. The deadline binds everything.
    Aborted {
        error: Error,
        deadline: Instant,
    },
}

impl Shutdown {
    pub fn fail(&mut self, error: Error) {
        if self.is_running() {
            *self = Self::Failed { error, deadline: Instant::now() + SALVAGE_TIME };
        }
    }

    pub fn abort(&mut self, error: Error) {
        self.fail(error);
        if let Self::Failed { error, deadline } = self {
            *self = Self::Aborted { error: error.clone(), deadline: *deadline };
        }
    }

    /// Gives up on saving the progress.
    pub fn expire(&mut self) {
        if let Self::Aborted { deadline, .. } = self {
            *deadline = Instant::now();
        }
    }

    pub fn is_running(&self) -> bool {
        matches!(self, Self::Running)
    }

    /// Whether it is too late to go on with a stream that has, or has not, ended well.
    pub fn is_overdue(&self, has_ended_well: bool) -> bool {
        match self {
            Self::Running => false,
            Self::Failed { deadline, .. } => !has_ended_well && Instant::now() >= *deadline,
            Self::Aborted { deadline, .. } => Instant::now() >= *deadline,
        }
    }

    pub fn into_result(self) -> Result<()> {
        match self {
            Self::Running => Ok(()),
            Self::Failed { error, .. } | Self::Aborted { error, .. } => Err(error),
        }
    }
}
