//! When a shard's silence is a stall. It is told the time.

use std::time::{Duration, Instant};

/// Each look wakes this thread and the shard, which is a fair part of what an idle node costs.
const INTERVAL_MAX: Duration = Duration::from_millis(500);

/// How often a shard is looked at.
pub(super) fn interval(limit: Duration) -> Duration {
    (limit / 2).min(INTERVAL_MAX)
}

#[derive(Clone)]
pub(super) struct Stall {
    limit: Duration,
    observed: Instant,
    silence: Duration,
}

impl Stall {
    pub fn new(limit: Duration, now: Instant) -> Self {
        Self { limit, observed: now, silence: Duration::ZERO }
    }

    /// True once for each stall, when the silence reaches the limit.
    pub fn observe(&mut self, has_answered: bool, now: Instant) -> bool {
        // After a longer gap the observer has not run either: the whole process was stopped, which is no shard's fault.
        let passed = now.duration_since(self.observed).min(interval(self.limit) * 3 / 2);
        let was_stalled = self.silence >= self.limit;
        self.observed = now;
        self.silence = if has_answered { Duration::ZERO } else { self.silence + passed };
        !was_stalled && self.silence >= self.limit
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes times in milliseconds, each with whether the shard had answered, and returns those of the warnings.
    fn warnings(looks: impl IntoIterator<Item = (u64, bool)>) -> Vec<u64> {
        let start = Instant::now();
        let mut stall = Stall::new(Duration::from_secs(1), start);
        let warns = |(ms, has_answered): &(u64, bool)| stall.observe(*has_answered, start + Duration::from_millis(*ms));
        looks.into_iter().filter(warns).map(|(ms, _)| ms).collect()
    }

    #[test]
    fn silences_shorter_than_the_limit_do_not_add_up() {
        assert!(warnings((0..100).map(|look| (500 * look, look % 2 == 0))).is_empty());
    }

    #[test]
    fn each_stall_is_reported_once() {
        assert_eq!(warnings((0..100).map(|look| (500 * look, look == 0 || look == 20))), [1000, 11_000]);
    }

    #[test]
    fn a_stop_of_the_whole_process_is_no_stall() {
        assert!(warnings([(0, true), (60_000, false), (60_500, true)]).is_empty());
    }

    #[test]
    fn a_shard_that_stays_silent_after_such_a_stop_is_reported() {
        assert_eq!(warnings([(0, true), (60_000, false), (60_500, false)]), [60_500]);
    }
}
