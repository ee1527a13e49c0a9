//! Living with a full disk: a file holds some space back, and is given up when everything else has run out.

use std::cell::Cell;
use std::path::PathBuf;
use std::time::Duration;

use firn_io::{Disk, DiskError, Mode, Signal, fatal, sleep, timeout};

use crate::metrics::LogMetrics;

const RETRY: Duration = Duration::from_millis(100);
const CHECK: Duration = Duration::from_secs(1);

/// Repeats `attempt` for as long as it lacks space or descriptors. Any other failure ends the process, as the journal
/// has everything that was acknowledged and a restart is the only way to learn what the disk really holds.
pub(crate) async fn persist<T, F: Future<Output = Result<T, DiskError>>>(
    mut attempt: impl FnMut() -> F,
    on_shortage: impl Fn(),
) -> T {
    let mut has_warned = false;
    loop {
        match attempt().await {
            Ok(output) => return output,
            Err(error) if error.is_shortage() => {
                if !std::mem::replace(&mut has_warned, true) {
                    tracing::warn!("{error}; trying again until it works");
                }
                on_shortage();
                sleep(RETRY).await;
            }
            Err(error) => return fatal(format!("{error}: check the disk, then restart")).await,
        }
    }
}

#[derive(Default)]
pub(crate) struct Reserve {
    is_full: Cell<bool>,
    alarm: Signal,
}

impl Reserve {
    /// Appends are refused while this holds.
    pub fn is_full(&self) -> bool {
        self.is_full.get()
    }

    /// A call failed for lack of something: look at the free space now.
    pub fn raise_alarm(&self) {
        self.alarm.notify();
    }

    /// Holds the reserve at `path` whenever the disk has room, for as long as the shard lives.
    pub async fn keep(
        &self,
        disk: &Disk,
        path: PathBuf,
        wanted_bytes: u64,
        metrics: &LogMetrics,
        on_change: impl Fn(),
    ) {
        let directory = path.parent().expect("a file has a directory");
        let mut is_held = false;
        loop {
            let space = persist(|| disk.space(directory), || {}).await;
            metrics.disk_free_bytes.set(space.free_bytes as i64);
            let size_bytes = wanted_bytes.min(space.total_bytes / 16).max(1);
            // The two marks differ, so that taking the reserve back does not fill the disk again.
            let has_room = space.free_bytes >= if is_held { size_bytes / 4 } else { size_bytes * 3 / 2 };
            if has_room && !is_held {
                is_held = match async { disk.open(&path, Mode::Write).await?.allocate(size_bytes).await }.await {
                    Ok(()) => true,
                    Err(error) => {
                        tracing::warn!("{error}; going on without a disk reserve");
                        !error.is_shortage()
                    }
                };
            } else if !has_room && is_held {
                persist(|| disk.remove(&path), || {}).await;
                is_held = false;
            }
            if self.is_full.replace(!has_room) == has_room {
                metrics.disk_full.set(i64::from(!has_room));
                match has_room {
                    true => tracing::info!("the disk has room again: appends resume"),
                    false => tracing::error!("the disk of {} is full: appends are refused", directory.display()),
                }
                on_change();
            }
            timeout(CHECK, self.alarm.notified()).await;
        }
    }
}
