//! Where a table's current metadata is found, and how it is replaced in one step.

mod folder;
mod head;
mod interface;
mod login;
mod rest;

pub use folder::FolderCatalog;
pub use head::{Head, to_json};
pub use interface::{Catalog, Change, Outcome, TableName};
pub use rest::{RestCatalog, RestConfig};
