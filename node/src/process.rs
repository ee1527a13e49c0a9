//! What belongs to the whole process: panics, signals and the log.

use std::ffi::c_int;
use std::io::{self, IsTerminal};

use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::config::LogFormat;
use crate::failure::Failure;

/// A panic is a broken invariant. Without this, the other threads would serve on around the hole.
pub fn abort_on_panic() {
    let describe = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        describe(panic);
        std::process::abort();
    }));
}

/// Logs this project's events to stderr. Those of libraries are left out: what matters in them comes back as an error.
pub fn start_log(level: Level, format: LogFormat) {
    let has_colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let lines = tracing_subscriber::fmt::layer().with_writer(io::stderr).with_ansi(has_colour).with_target(false);
    // Reporting that stderr is closed, on stderr, would panic.
    let lines = lines.log_internal_errors(false);
    let lines = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).with_target(true).with_thread_names(true).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(Targets::new().with_target("firn", level)).init();
}

/// Calls `on_first` for the first of `signals` to arrive. A second one ends the process at once.
pub fn watch_signals(signals: &[c_int], on_first: impl FnOnce(c_int) + Send + 'static) -> Result<(), Failure> {
    let signals = Signals::new(signals);
    let mut signals = signals.map_err(|error| Failure::cannot_run(format!("cannot watch for signals: {error}")))?;
    spawn("firn-signals", move || {
        let mut arrivals = signals.forever();
        arrivals.next().map(on_first);
        if let Some(second) = arrivals.next() {
            let _ = emulate_default_handler(second);
        }
    })
}

pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<(), Failure> {
    std::thread::Builder::new().name(name.to_owned()).spawn(work).map(drop).map_err(no_thread)
}

pub fn no_thread(error: io::Error) -> Failure {
    Failure::cannot_run(format!("cannot start a thread ({error}): check the limits on threads and files (`ulimit -a`)"))
}
