//! What every program does around its work: threads, signals and the exit code.

use std::process::ExitCode;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result};

/// Runs `work`, and hands its error or a panic to `report`.
pub fn run(report: fn(&Error), work: impl Future<Output = Result<()>>) -> ExitCode {
    std::panic::set_hook(Box::new(move |panic| {
        // The panic's own text could quote a record.
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        report(&Error::system(format!("Internal error at {place}. This is a bug in gcs-connector; please report it.")));
        std::process::exit(1);
    }));
    // Buffers are wanted again within moments, and memory that was given back costs a page fault for each page.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 5_000);
    // Failing here means that no thread can be started, which the next step reports.
    let _ = rayon::ThreadPoolBuilder::new().thread_name(|_| "encode".into()).build_global();
    // These threads only sign, checksum and send; encoding has a pool of its own.
    let threads = cores().min(8);
    let result = match tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads)
        .thread_name("upload")
        .enable_all()
        .build()
    {
        Ok(runtime) => {
            let result = runtime.block_on(work);
            runtime.shutdown_background();
            result
        }
        Err(error) => Err(Error::system(format!("Cannot start threads: {error}. Raise the process limits."))),
    };
    result.inspect_err(report).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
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

/// Starts `work` on the CPU pool at once. Jobs start in the order in which they were given.
pub fn compute<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> tokio::sync::oneshot::Receiver<T> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    rayon::spawn(move || drop(sender.send(work())));
    receiver
}
