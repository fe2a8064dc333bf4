//! The files that failed and have not been stored since. They hold back the marker.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::file::{Candidate, ContentVersion};

/// How many files a message names. The log names them all.
const MAX_NAMED: usize = 20;

#[derive(Default)]
pub struct Failures {
    by_name: BTreeMap<OsString, ContentVersion>,
    /// Finds the name under which a file failed, after it was renamed.
    by_content: HashMap<ContentVersion, OsString>,
}

impl Failures {
    pub fn count(&self) -> usize {
        self.by_name.len()
    }

    pub fn add(&mut self, folder: &Path, file: &Candidate) {
        self.clear(folder, file);
        self.by_name.insert(file.name.clone(), file.version.content);
        self.by_content.insert(file.version.content, file.name.clone());
    }

    /// Forgets what failed under this file's name, and this file's failure under a name that it no longer has.
    pub fn clear(&mut self, folder: &Path, file: &Candidate) {
        self.forget(&file.name);
        if let Some(former_name) = self.by_content.get(&file.version.content).cloned()
            && !folder.join(&former_name).exists()
        {
            self.forget(&former_name);
        }
    }

    fn forget(&mut self, name: &OsStr) {
        if let Some(content) = self.by_name.remove(name) {
            self.by_content.remove(&content);
        }
    }

    pub fn names(&self) -> String {
        let names = self.by_name.keys().take(MAX_NAMED).map(|name| name.to_string_lossy()).collect::<Vec<_>>();
        match self.count() - names.len() {
            0 => names.join(", "),
            more => format!("{} and {more} more, which the log names", names.join(", ")),
        }
    }
}
