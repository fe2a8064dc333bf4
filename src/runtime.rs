//! What every program does around its work: threads, signals and the exit code.

use std::cell::Cell;
use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::{ExitCode, Termination};
use std::sync::OnceLock;

use futures_util::FutureExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinError;
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result};
use crate::machine::workers;

/// For threads that run parsers which recurse.
pub const STACK_SIZE: usize = 32 << 20;

thread_local! {
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// The error for the first panic.
static PANIC: OnceLock<Error> = OnceLock::new();
/// What a panic cancels, in place of ending the process.
static STOP_ON_PANIC: OnceLock<CancellationToken> = OnceLock::new();

/// Runs `work`, and hands its error or a panic to `report`.
pub fn run(report: fn(&Error), work: impl Future<Output = Result<impl Termination>>) -> ExitCode {
    std::panic::set_hook(Box::new(move |panic| {
        if IS_CATCHING.get() {
            return;
        }
        // The panic's own text could quote a record.
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        let error = PANIC.get_or_init(|| internal_error(&format!(" at {place}")));
        match STOP_ON_PANIC.get() {
            Some(stop) => stop.cancel(),
            None => {
                report(error);
                std::process::exit(1);
            }
        }
    }));
    crate::memory::tune_allocator();
    // Failing here means that no thread can be started, which the next step reports.
    let _ = rayon::ThreadPoolBuilder::new()
        .num_threads(workers())
        .thread_name(|_| "encode".into())
        .stack_size(STACK_SIZE)
        .panic_handler(drop)
        .build_global();
    // These threads only sign, checksum and send; encoding has a pool of its own.
    let threads = workers().min(4);
    let result = match tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name("upload")
        .thread_stack_size(STACK_SIZE)
        .enable_all()
        .build()
    {
        Ok(runtime) => {
            let result = runtime.block_on(catch_panic(work));
            runtime.shutdown_background();
            result
        }
        Err(error) => Err(no_threads(error)),
    };
    result.inspect_err(report).map_or(ExitCode::FAILURE, Termination::report)
}

/// From now on, a panic on any thread cancels `stop`, so that the run can save its progress and abort its uploads.
pub fn stop_on_panic(stop: &CancellationToken) {
    let _ = STOP_ON_PANIC.set(stop.clone());
}

/// The error to end the run with, if any thread has panicked.
pub fn panic_error() -> Option<Error> {
    PANIC.get().cloned()
}

/// Turns a panic of `work` into its error.
pub async fn catch_panic<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let result = AssertUnwindSafe(work).catch_unwind().await;
    result.unwrap_or_else(|_| Err(panic_error().unwrap_or_else(|| internal_error(""))))
}

fn internal_error(place: &str) -> Error {
    Error::system(format!("Internal error{place}. This is a bug in gcs-connector; please report it."))
}

/// The error for a task or job that ended without a result, because it was cancelled or it panicked.
pub fn stopped<E>(_: E) -> Error {
    panic_error().unwrap_or_else(|| Error::transient("The run was stopped before its work was done. Run it again."))
}

impl From<JoinError> for Error {
    fn from(error: JoinError) -> Self {
        stopped(error)
    }
}

pub fn no_threads(error: std::io::Error) -> Error {
    Error::system(format!("Cannot start threads: {error}. Raise the process limits."))
}

/// Runs a library on a file that may be damaged. The error for a panic completes "Cannot read FILE: ".
pub fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let was_catching = IS_CATCHING.replace(true);
    let result = catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(was_catching);
    let message = "its reader failed on it, so it is damaged or of an unsupported kind. Replace the file, or leave it out with `globs`.";
    result.unwrap_or_else(|_| Err(Error::config(message)))
}

/// A token that SIGTERM and SIGINT cancel, in place of ending the process.
pub fn stop_signal() -> Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let mut signals =
            signal(kind).map_err(|error| Error::system(format!("Cannot listen for signals: {error}.")))?;
        let stop = stop.clone();
        tokio::spawn(async move {
            signals.recv().await;
            stop.cancel();
        });
    }
    Ok(stop)
}

/// For work at the start of a run, which a signal may cut short. Work that is done at once is not cut.
pub async fn unless_stopped<T>(stop: &CancellationToken, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        biased;
        result = work => result,
        () = stop.cancelled() => Err(Error::transient("The run was stopped by SIGTERM or SIGINT, before it had changed anything.")),
    }
}

/// Starts `work` on the CPU pool at once. Jobs start in the order in which they were given.
pub fn compute<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> tokio::sync::oneshot::Receiver<T> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    rayon::spawn(move || drop(sender.send(work())));
    receiver
}

/// Returns whether it could. The default of 64 KiB makes both ends sleep and wake for every few records.
#[cfg(target_os = "linux")]
pub fn widen_pipe(pipe: impl AsFd) -> bool {
    rustix::pipe::fcntl_setpipe_size(pipe, crate::memory::MIB).is_ok()
}

#[cfg(not(target_os = "linux"))]
pub fn widen_pipe(_: impl AsFd) -> bool {
    false
}
