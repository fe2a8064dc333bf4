//! The ways in which a request can go wrong, and the rules that pick one.

use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::Call;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Refused with this status and error code.
    Status(u16, &'static str),
    /// The connection ends before the request takes effect.
    Reset,
    /// The request takes effect, and the connection ends with no reply.
    LostReply,
    /// One bit of the request's body flips on the way.
    CorruptBody,
    /// One bit flips after the request's digest was checked.
    CorruptStorage,
    /// One bit of the reply's body flips on the way.
    CorruptReply,
    /// The connection ends halfway through the reply's body.
    CutReply,
    /// Nothing happens until the bucket is healed.
    Stall,
    /// The request takes effect late.
    Delay(Duration),
    /// Nothing takes effect, and the reply is 200 with an `<Error>` body.
    ErrorIn200,
}

impl Fault {
    pub const DENIED: Self = Self::Status(403, "AccessDenied");
    pub const UNAVAILABLE: Self = Self::Status(503, "ServiceUnavailable");
    /// What a client must outlast on any request.
    pub const PASSING: [Self; 7] = [
        Self::Status(408, "RequestTimeout"),
        Self::Status(429, "SlowDown"),
        Self::Status(500, "InternalError"),
        Self::Status(502, "BadGateway"),
        Self::UNAVAILABLE,
        Self::Reset,
        Self::LostReply,
    ];
}

type Rule = Box<dyn FnMut(&Call) -> Option<Fault> + Send>;

#[derive(Default)]
pub(super) struct Script {
    rules: Mutex<Vec<Rule>>,
    healed: Mutex<CancellationToken>,
}

impl Script {
    pub fn add(&self, rule: Rule) {
        self.rules.lock().push(rule);
    }

    pub fn clear(&self) {
        self.rules.lock().clear();
        std::mem::take(&mut *self.healed.lock()).cancel();
    }

    /// Picks the request's fault, and sits it out if it is a wait.
    pub async fn play(&self, call: &Call) -> Option<Fault> {
        let healed = self.healed.lock().clone();
        let fault = self.rules.lock().iter_mut().find_map(|rule| rule(call));
        match fault {
            Some(Fault::Stall) => healed.cancelled().await,
            Some(Fault::Delay(delay)) => tokio::time::sleep(delay).await,
            _ => {}
        }
        fault
    }
}
