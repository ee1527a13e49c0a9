//! Each shard's load, and whether it runs, as seen from the admin thread.

mod stall;

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use firn_engine::Handle;
use firn_io::ShardId;
use firn_metrics::{Counter, Gauge, Registry};

use self::stall::Stall;

/// `/proc` counts CPU time in hundredths of a second, whatever the kernel's own tick.
const TICK_MS: u64 = 10;

pub(crate) struct Shards {
    metrics: Registry,
    stall_limit: Duration,
    watched: OnceLock<Vec<Arc<Shard>>>,
}

struct Shard {
    id: ShardId,
    cpu_ms: Counter,
    partitions: Gauge,
    stalls: Counter,
    /// Its thread's folder in `/proc`, which only that thread can learn.
    thread: OnceLock<Option<PathBuf>>,
    /// One question at a time, so that they do not pile up on a shard that is stuck.
    is_asked: AtomicBool,
}

impl Shards {
    pub fn new(metrics: Registry, stall_limit: Duration) -> Self {
        Self { metrics, stall_limit, watched: OnceLock::new() }
    }

    pub fn declare_metrics(&self, handle: &Handle) {
        self.watched.get_or_init(|| handle.shards().map(|id| Arc::new(Shard::new(id, &self.metrics))).collect());
    }

    /// Warns of each stall, for as long as the node serves.
    pub async fn watch(&self, handle: Handle, is_serving: impl Fn() -> bool) {
        let mut stalls = vec![Stall::new(self.stall_limit, Instant::now()); self.all().len()];
        while is_serving() {
            for (shard, stall) in self.all().iter().zip(&mut stalls) {
                if stall.observe(shard.ask(&handle), Instant::now()) {
                    shard.stalls.increment();
                    tracing::warn!(
                        "shard {} has not run for {:?} (shard.stall.ms), and its clients are waiting: look for \
                         another process on its core, a CPU quota, or swapping",
                        shard.id,
                        self.stall_limit,
                    );
                }
            }
            tokio::time::sleep(stall::interval(self.stall_limit)).await;
        }
    }

    /// Before a scrape. It needs nothing of the shards, so it also tells one that spins from one that is blocked.
    pub fn measure_cpu(&self) {
        for shard in self.all() {
            if let Some(Some(thread)) = shard.thread.get()
                && let Ok(stat) = fs::read_to_string(thread.join("stat"))
                && let Some(total_ms) = cpu_ms_in(&stat)
            {
                shard.cpu_ms.add(total_ms.saturating_sub(shard.cpu_ms.get()));
            }
        }
    }

    fn all(&self) -> &[Arc<Shard>] {
        self.watched.get().map(Vec::as_slice).unwrap_or_default()
    }
}

impl Shard {
    fn new(id: ShardId, metrics: &Registry) -> Self {
        // A label lives as long as the process, and this is once for each shard.
        let number: &'static str = id.0.to_string().leak();
        let labels = &[("shard", number)];
        Self {
            id,
            cpu_ms: metrics.time("firn_shard_cpu_seconds_total", "CPU time of a shard's thread.", labels),
            partitions: metrics.gauge("firn_shard_partitions", "Partitions that a shard owns.", labels),
            stalls: metrics.counter(
                "firn_shard_stalls_total",
                "Times that a shard did not run for `shard.stall.ms`.",
                labels,
            ),
            thread: OnceLock::new(),
            is_asked: AtomicBool::new(false),
        }
    }

    /// Returns whether it has answered the last question, and if so asks another.
    fn ask(self: &Arc<Self>, handle: &Handle) -> bool {
        if self.is_asked.swap(true, Relaxed) {
            return false;
        }
        let shard = self.clone();
        handle.send(self.id, move |engine| {
            shard.thread.get_or_init(|| fs::canonicalize("/proc/thread-self").ok());
            shard.partitions.set(engine.partition_count() as i64);
            shard.is_asked.store(false, Relaxed);
        });
        true
    }
}

/// User and system time are the 12th and 13th fields after the thread's name.
fn cpu_ms_in(stat: &str) -> Option<u64> {
    let mut ticks = stat.rsplit_once(')')?.1.split_whitespace().skip(11).map(str::parse::<u64>);
    let (user, system) = (ticks.next()?.ok()?, ticks.next()?.ok()?);
    Some((user + system) * TICK_MS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_time_is_user_and_system_time() {
        assert_eq!(cpu_ms_in("71 (firn-shard-0) S 1 70 70 0 -1 4194368 902 0 3 0 120 35 7 9 20 0"), Some(1550));
        assert_eq!(cpu_ms_in("71 (firn-shard-0) S 1"), None);
    }
}
