//! How much processor time a thread takes, as Linux's scheduler counts it.

use std::fs;
use std::time::{Duration, Instant};

/// The unit of the times in `/proc/PID/stat`.
const TICK: Duration = Duration::from_millis(10);

/// What one thread did with its time. Without `/proc`, it seems never to have run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub elapsed: Duration,
    pub running: Duration,
    /// Ready to run, with no core free.
    pub waiting: Duration,
}

impl Usage {
    pub fn of<T>(work: impl FnOnce() -> T) -> (T, Self) {
        let (start, before) = (Instant::now(), times());
        let outcome = work();
        let after = times();
        let [running, waiting] = [0, 1].map(|index| after[index].saturating_sub(before[index]));
        (outcome, Self { elapsed: start.elapsed(), running, waiting })
    }

    pub fn running_share(&self) -> f64 {
        self.share(self.running)
    }

    /// The share of its time in which the thread had work to do.
    pub fn awake_share(&self) -> f64 {
        self.share(self.running + self.waiting)
    }

    fn share(&self, part: Duration) -> f64 {
        (part.as_secs_f64() / self.elapsed.as_secs_f64().max(1e-9)).min(1.0)
    }
}

/// This thread's time running and waiting to run. Not every kernel keeps the second.
fn times() -> [Duration; 2] {
    let exact = || {
        let text = fs::read_to_string("/proc/thread-self/schedstat").ok()?;
        let mut fields = text.split_whitespace().map(|field| field.parse().ok().map(Duration::from_nanos));
        Some([fields.next()??, fields.next()??])
    };
    let coarse = || {
        let text = fs::read_to_string("/proc/thread-self/stat").ok()?;
        let user_and_system = text.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
        Some([TICK * user_and_system.map(|field| field.parse::<u32>().ok()).sum::<Option<u32>>()?, Duration::ZERO])
    };
    exact().or_else(coarse).unwrap_or_default()
}
