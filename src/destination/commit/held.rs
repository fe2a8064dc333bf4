//! The objects of an all-or-nothing overwrite, while they wait for their stream to end well.

use hashbrown::HashMap;

use super::committer::{ObjectKind, StoredObject};
use super::tags::Tags;

#[derive(Default)]
pub struct HeldObjects {
    records: Vec<StoredObject>,
    /// By key.
    files: HashMap<String, StoredObject>,
    last: Option<StoredObject>,
}

impl HeldObjects {
    pub fn push(&mut self, mut object: StoredObject) {
        match object.kind.clone() {
            ObjectKind::Records if Tags::read(&object.metadata).is_published_last => self.last = Some(object),
            ObjectKind::Records => self.records.push(object),
            ObjectKind::File { key } => {
                // Of a file that came twice, the later version stands for both.
                object.counts.extend(self.files.remove(&key).into_iter().flat_map(|earlier| earlier.counts));
                self.files.insert(key, object);
            }
        }
    }

    /// The objects that may be published in any order, and then the one that must follow them.
    pub fn into_steps(self) -> [Vec<StoredObject>; 2] {
        [self.files.into_values().chain(self.records).collect(), self.last.into_iter().collect()]
    }
}
