//! One in-memory bucket on loopback, as strict as GCS's XML API is documented or reported to be.
//!
//! `s3s` checks signatures and speaks the XML; `front` adds what GCS does differently, and the scripted faults.

mod bucket;
mod calls;
mod faults;
mod front;
mod goog4;
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

pub use bucket::{Bucket, Object};
pub use calls::{Call, Op};
pub use faults::Fault;

use super::loopback::Server;
use front::Front;

pub const BUCKET: &str = "test-bucket";
pub const ACCESS_ID: &str = "GOOG1TESTACCESSID";
pub const SECRET: &str = "made-up/secret+for-loopback";

pub type Objects = BTreeMap<String, Object>;

pub struct FakeGcs {
    front: Arc<Front>,
    server: Server,
}

impl FakeGcs {
    pub fn start() -> Self {
        let front = Arc::new(Front::new(Bucket::default()));
        Self { server: Server::start(front.clone()), front }
    }

    pub fn endpoint(&self) -> String {
        self.server.url()
    }

    /// Stores an object as another program would have.
    pub fn put(&self, key: &str, data: impl Into<Bytes>, metadata: &[(&str, &str)]) {
        let metadata = metadata.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        self.front.bucket.lock().store(key, Object { data: data.into(), metadata, ..Object::default() });
    }

    /// Makes the objects under a prefix seem to have been stored this long ago.
    pub fn backdate(&self, prefix: &str, age: std::time::Duration) {
        for (_, object) in self.front.bucket.lock().objects.iter_mut().filter(|(key, _)| key.starts_with(prefix)) {
            object.modified = (std::time::SystemTime::now() - age).into();
        }
    }

    pub fn objects(&self) -> Objects {
        self.front.bucket.lock().objects.clone()
    }

    /// Lets another thread look at the bucket.
    pub fn viewer(&self) -> impl Fn() -> Objects + Send + Sync + use<> {
        let bucket = self.front.bucket.clone();
        move || bucket.lock().objects.clone()
    }

    /// Lets a test, or a rule in the midst of a run, change the objects as another program would.
    pub fn bucket(&self) -> Bucket {
        self.front.bucket.clone()
    }

    pub fn keys(&self) -> Vec<String> {
        self.objects().into_keys().collect()
    }

    /// The number of parts in each upload that was neither completed nor aborted.
    pub fn open_uploads(&self) -> Vec<usize> {
        self.front.bucket.lock().uploads.values().map(|upload| upload.parts.len()).collect()
    }

    /// Every request so far, in order of arrival.
    pub fn calls(&self) -> Vec<Call> {
        self.front.calls.lock().clone()
    }

    pub fn calls_of(&self, op: Op) -> Vec<Call> {
        self.calls().into_iter().filter(|call| call.op == op).collect()
    }

    /// Waits until a program that has ended can change the bucket no more.
    pub fn settle(&self) {
        super::wait_until("every connection has closed", || self.server.is_idle());
    }

    /// Leaves `x-goog-hash` out of replies, as under a customer-managed key.
    pub fn hide_checksums(&self) {
        self.front.settings.lock().hides_checksums = true;
    }

    /// Answers a repeated Complete with 404, where the default is 200 again. GCS is said to do both.
    pub fn forget_completed_uploads(&self) {
        self.front.bucket.lock().forgets_completed = true;
    }

    /// Takes away a permission such as `storage.objects.delete`.
    pub fn deny(&self, permission: &'static str) {
        self.front.settings.lock().denied.push(permission);
    }

    /// Decides which Bearer tokens are valid. None is, at first.
    pub fn accept_tokens(&self, is_valid: impl Fn(&str) -> bool + Send + 'static) {
        self.front.settings.lock().accepts_token = Some(Box::new(is_valid));
    }

    /// Spoils the next `times` requests of this kind.
    pub fn fail(&self, op: Op, times: usize, fault: Fault) {
        let mut faults = std::iter::repeat_n(fault, times);
        self.script(move |call| if call.op == op { faults.next() } else { None });
    }

    pub fn always_fail(&self, op: Op, fault: Fault) {
        self.fail(op, usize::MAX, fault);
    }

    /// Adds a rule that sees each request before it takes effect. The first rule to give a fault decides.
    pub fn script(&self, rule: impl FnMut(&Call) -> Option<Fault> + Send + 'static) {
        self.front.script.add(Box::new(rule));
    }

    /// Drops every rule, and lets stalled requests go on.
    pub fn heal(&self) {
        self.front.script.clear();
    }
}
