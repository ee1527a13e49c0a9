//! Shows on stderr what a run is doing.

use std::io::{IsTerminal, Write, stderr};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

/// Drawing takes processor time from the broker under test.
const REDRAWS_PER_SECOND: u8 = 4;

/// Whether to show progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// A bar on a terminal; elsewhere, one line for each step.
    Stderr,
    Hidden,
}

impl Progress {
    /// Begins a step of `records` records, if that is known. The bar goes when it is dropped.
    pub(crate) fn step(self, what: &str, records: Option<u64>) -> ProgressBar {
        if self == Self::Hidden {
            return ProgressBar::hidden();
        }
        if !stderr().is_terminal() {
            // A closed stderr is no reason to stop measuring.
            let _ = writeln!(stderr(), "{what}");
            return ProgressBar::hidden();
        }
        let template = match records {
            Some(_) => "{msg:34} {bar:30} {percent:>3}% {elapsed}",
            None => "{msg:34} {human_pos} records {elapsed}",
        };
        let bar = ProgressBar::with_draw_target(records, ProgressDrawTarget::stderr_with_hz(REDRAWS_PER_SECOND))
            .with_style(ProgressStyle::with_template(template).expect("the templates are constants"))
            .with_message(what.to_owned())
            .with_finish(ProgressFinish::AndClear);
        bar.tick();
        bar
    }
}
