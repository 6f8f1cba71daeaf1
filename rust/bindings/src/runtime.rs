//! Threads, the GIL, signals, progress and error conversion, for every binding.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use geosieve::{Control, Error};
use pyo3::exceptions::{PyKeyboardInterrupt, PyRuntimeError};
use pyo3::prelude::*;

pyo3::import_exception!(geosieve.errors, DataError);
pyo3::import_exception!(geosieve.errors, ConvergenceError);

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The Python exception for an error of the core.
pub fn to_py_err(error: Error) -> PyErr {
    match error {
        Error::Input(message) => DataError::new_err(message),
        Error::Convergence(message) => ConvergenceError::new_err(message),
        Error::Stopped => PyKeyboardInterrupt::new_err(()),
    }
}

fn convert_panic(payload: &(dyn Any + Send)) -> PyErr {
    let formatted = payload.downcast_ref::<String>().map(String::as_str);
    let message = formatted.or_else(|| payload.downcast_ref::<&str>().copied()).unwrap_or("no message");
    PyRuntimeError::new_err(format!("Internal error in geosieve's core: {message}. Please report it."))
}

/// Runs `job` on `thread_count` threads (every core if `None`) with the GIL released.
///
/// The calling thread polls for signals, which only the main thread receives, and calls
/// `progress(done, total)`. The pool lives for one call, because a pool inherited by a forked child hangs.
pub fn run<T: Send>(
    py: Python<'_>,
    thread_count: Option<usize>,
    progress: Option<&Bound<'_, PyAny>>,
    job: impl FnOnce(&Control) -> geosieve::Result<T> + Send,
) -> PyResult<T> {
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(thread_count.unwrap_or(0))
        .build()
        .map_err(|error| PyRuntimeError::new_err(format!("could not start worker threads: {error}")))?;
    let control = &Control::default();
    let (sender, receiver) = mpsc::channel();
    let receiver = Mutex::new(receiver);
    let receive_outcome = || receiver.lock().expect("only this thread locks it").recv_timeout(POLL_INTERVAL);
    let poll_caller = || {
        py.check_signals()?;
        progress.map(|report| report.call1(control.progress())).transpose().map(drop)
    };
    pool.in_place_scope(|scope| {
        scope.spawn(move |_| drop(sender.send(catch_unwind(AssertUnwindSafe(|| job(control))))));
        loop {
            match py.detach(receive_outcome) {
                Ok(Ok(outcome)) => return outcome.map_err(to_py_err),
                Ok(Err(payload)) => return Err(convert_panic(&*payload)),
                Err(_) => poll_caller().inspect_err(|_| control.stop())?,
            }
        }
    })
}
