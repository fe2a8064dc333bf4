//! How a stream's new objects relate to its old ones.

use super::keys::KeyTemplate;
use crate::error::{Error, Result};
use crate::protocol::catalog::{ConfiguredStream, SyncMode};
use crate::protocol::output;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The platform numbers each refresh of the stream, and objects of a generation below the minimum are obsolete.
    Generations {
        current: i64,
        minimum: i64,
    },
    Append,
    /// An overwrite with no generations. Its retry starts over, so it is all or nothing.
    Overwrite,
}

/// What becomes of an overwrite when the input holds no stream statuses, and so cannot show that the source succeeded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum UnconfirmedOverwrite {
    #[default]
    Refuse,
    Replace,
}

impl UnconfirmedOverwrite {
    pub const NAMES: [(&str, Self); 2] = [("refuse", Self::Refuse), ("replace", Self::Replace)];
}

/// What the ids in a catalog mean depends on who wrote it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    Platform,
    PyAirbyte,
    Other,
}

impl Caller {
    /// The platform's very first job has the same ids as PyAirbyte sends, and means them.
    pub fn of(stream: &ConfiguredStream, job_id: Option<i64>) -> Self {
        match job_id {
            Some(_) => Self::Platform,
            None if stream.has_pyairbyte_ids() => Self::PyAirbyte,
            None => Self::Other,
        }
    }
}

impl Mode {
    /// Warns if the mode is not the one that was asked for.
    pub fn of(
        stream: &ConfiguredStream,
        caller: Caller,
        unconfirmed: UnconfirmedOverwrite,
        keys: &KeyTemplate,
    ) -> Result<Self> {
        let name = stream.stream.full_name();
        let overwrites = stream.overwrites();
        if overwrites && stream.sync_mode == Some(SyncMode::Incremental) {
            if caller != Caller::PyAirbyte {
                return Err(Error::config(format!(
                    "Stream `{name}` has the sync mode `incremental`, which carries only new rows, so `overwrite` would delete \
                     all others. Use `full_refresh`, or `append`."
                )));
            }
            // PyAirbyte asks for this by default, even of a stream that can only be read in full.
            if stream.stream.supported_sync_modes.iter().flatten().any(|mode| *mode == SyncMode::Incremental) {
                output::warn(&format!(
                    "Stream `{name}` is read incrementally, so its records are appended rather than replacing older ones. To \
                     replace them, pass `force_full_refresh=True` to PyAirbyte."
                ));
                return Ok(Self::Append);
            }
        }
        let has_folder_per_job = caller == Caller::Platform && keys.has_folder_per_sync();
        Ok(match (stream.generation_id, stream.minimum_generation_id, stream.sync_id) {
            (Some(current), Some(minimum), Some(_)) if caller != Caller::PyAirbyte && !(overwrites && minimum == 0) => {
                Self::Generations { current, minimum }
            }
            // Only an earlier attempt of the same job can have written there, and a retry may build on that.
            _ if has_folder_per_job && unconfirmed == UnconfirmedOverwrite::Refuse => Self::Append,
            _ if overwrites => Self::Overwrite,
            _ => Self::Append,
        })
    }
}
