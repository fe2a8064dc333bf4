//! The files of a snapshot: reading its manifests and deletes, and writing those of the next one.

mod contents;
mod deletes;
mod draft;
mod rewrite;
mod write;

pub use contents::{Contents, ManifestCache, TableFile};
pub use deletes::{Deletes, write_deletes};
pub use draft::{Draft, can_use_spec};
pub use rewrite::rewrite;
pub use write::{Edit, PUBLISHES_STAGED, add_snapshot};
