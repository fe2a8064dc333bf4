//! What the stages share that has a state of its own: the store, its uploads, and the spill file.

use std::sync::Arc;

use crate::memory::{Budget, SpillPool};
use crate::store::{Store, Uploader};

#[derive(Clone)]
pub struct Services {
    pub store: Arc<dyn Store>,
    pub uploader: Arc<Uploader>,
    pub spill: Arc<SpillPool>,
}

impl Services {
    pub fn new(store: Arc<dyn Store>, budget: &Budget) -> Self {
        let spill = SpillPool::new(budget.held);
        Self { uploader: Uploader::new(store.clone(), spill.clone(), budget.uploading), store, spill }
    }
}
