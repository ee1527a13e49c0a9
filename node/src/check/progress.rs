//! The bar that a check draws on stderr, if that is a terminal.

use std::time::Duration;

use firn_admin::check::Tally;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::report::{counted, size};

pub const INTERVAL: Duration = Duration::from_millis(100);

/// Dropping it clears the line.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn new() -> Self {
        let style =
            ProgressStyle::with_template("{elapsed:>3} {bar:24} {human_pos}/{human_len} partitions, {wide_msg}");
        let bar = ProgressBar::new(0).with_style(style.expect("the template is valid"));
        Self(bar.with_finish(ProgressFinish::AndClear))
    }

    pub fn show(&self, tally: &Tally) {
        self.0.set_length(tally.partitions_in_scope);
        self.0.set_position(tally.partitions);
        let segments = counted(tally.local_segments + tally.remote_segments, "segment");
        self.0.set_message(format!("{segments}, {} read", size(tally.read_bytes)));
    }
}
