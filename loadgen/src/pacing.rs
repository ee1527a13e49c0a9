//! When records are due, and the clock that they carry.

use std::num::NonZeroU64;
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime};

const NS_PER_SECOND: u128 = 1_000_000_000;

/// An open-loop schedule: record `n` is due `n / rate` after the start, however the broker behaves.
///
/// Each time is computed from the index, so rounding never accumulates. Indexes count the records of one lane.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    pub start: Instant,
    pub records_per_second: NonZeroU64,
    pub lane: Lane,
}

/// One thread's share of some work: every `count`th piece, beginning with piece `index`.
#[derive(Clone, Copy, Debug)]
pub struct Lane {
    pub index: u64,
    pub count: u64,
}

impl Lane {
    pub const ONLY: Self = Self { index: 0, count: 1 };

    /// How many of the first `pieces` pieces are this lane's.
    pub fn share(self, pieces: u64) -> u64 {
        pieces.saturating_sub(self.index).div_ceil(self.count)
    }
}

impl Schedule {
    pub fn due_at(&self, index: u64) -> Instant {
        let index = index.saturating_mul(self.lane.count).saturating_add(self.lane.index);
        let offset_ns = (u128::from(index) * NS_PER_SECOND).div_ceil(self.records_per_second.get().into());
        self.start + Duration::from_nanos(offset_ns.try_into().unwrap_or(u64::MAX))
    }

    /// How many records are due at or before `now`.
    pub fn due_by(&self, now: Instant) -> u64 {
        now.checked_duration_since(self.start)
            .map_or(0, |elapsed| self.lane.share(records_in(elapsed, self.records_per_second).saturating_add(1)))
    }

    /// How many records are due before `end`.
    pub fn due_before(&self, end: Instant) -> u64 {
        self.due_by(end - Duration::from_nanos(1))
    }
}

/// How many whole intervals between records fit in `span`.
pub fn records_in(span: Duration, records_per_second: NonZeroU64) -> u64 {
    let records = span.as_nanos().saturating_mul(records_per_second.get().into()) / NS_PER_SECOND;
    records.try_into().unwrap_or(u64::MAX)
}

/// Holds a reader to a number of bytes a second.
#[derive(Debug)]
pub struct Throttle {
    pub bytes_per_second: f64,
    /// When the next fetch may leave.
    pub open_at: Instant,
}

impl Throttle {
    /// A stall is made up for, but by no more than a second's worth.
    pub fn spend(&mut self, bytes: u64, now: Instant) {
        let earliest = now.checked_sub(Duration::from_secs(1)).unwrap_or(now);
        self.open_at = self.open_at.max(earliest) + Duration::from_secs_f64(bytes as f64 / self.bytes_per_second);
    }
}

/// `instant` as nanoseconds since 1970.
///
/// The wall clock is read once, so within a process a step of it cannot bend a latency.
pub fn unix_ns(instant: Instant) -> u64 {
    static ANCHOR: LazyLock<(Instant, Duration)> =
        LazyLock::new(|| (Instant::now(), SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()));
    let (anchor, unix) = *ANCHOR;
    let unix = match instant.checked_duration_since(anchor) {
        Some(after) => unix + after,
        None => unix.saturating_sub(anchor - instant),
    };
    unix.as_nanos() as u64
}

/// While it lives, this thread's timers fire on time rather than up to 50 µs late, which would count as latency.
pub struct PreciseTimers(Option<NonZeroU64>);

impl PreciseTimers {
    pub fn enable() -> Self {
        let slack_before_ns = rustix::thread::current_timer_slack().ok().and_then(NonZeroU64::new);
        // Where this is forbidden, pacing is merely coarser.
        let _ = rustix::thread::set_current_timer_slack(Some(NonZeroU64::MIN));
        Self(slack_before_ns)
    }
}

impl Drop for PreciseTimers {
    fn drop(&mut self) {
        let _ = rustix::thread::set_current_timer_slack(self.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule(records_per_second: u64) -> Schedule {
        Schedule {
            start: Instant::now(),
            records_per_second: NonZeroU64::new(records_per_second).unwrap(),
            lane: Lane::ONLY,
        }
    }

    #[test]
    fn lanes_take_the_records_of_one_schedule_in_turn() {
        let whole = schedule(1_000);
        let lanes = [0, 1, 2].map(|index| Schedule { lane: Lane { index, count: 3 }, ..whole });
        assert_eq!(lanes[2].due_at(5), whole.due_at(17));
        assert_eq!(lanes.map(|lane| lane.due_before(whole.start + Duration::from_secs(1))), [334, 333, 333]);
    }

    #[test]
    fn a_rate_that_does_not_divide_a_second_does_not_drift() {
        let schedule = schedule(3);
        assert_eq!(schedule.due_at(0), schedule.start);
        assert_eq!(schedule.due_at(3 * 86_400) - schedule.start, Duration::from_secs(86_400));
    }

    #[test]
    fn a_record_is_counted_from_the_very_nanosecond_it_is_due() {
        for schedule in [1, 3, 7_001, 999_983].map(schedule) {
            for index in [0, 1, 2, 1_000, 123_456_789] {
                let due = schedule.due_at(index);
                assert_eq!(schedule.due_by(due), index + 1);
                assert_eq!(schedule.due_by(due - Duration::from_nanos(1)), index);
            }
        }
    }

    #[test]
    fn a_stall_leaves_a_backlog_instead_of_moving_the_schedule() {
        let schedule = schedule(1_000);
        assert_eq!(schedule.due_by(schedule.start + Duration::from_secs(2)), 2_001);
        assert_eq!(schedule.due_at(1) - schedule.start, Duration::from_millis(1));
    }

    #[test]
    fn the_clock_in_records_keeps_intervals_exactly() {
        let now = Instant::now();
        let second = Duration::from_secs(1);
        assert_eq!(unix_ns(now + 3600 * second) - unix_ns(now - second), 3_601_000_000_000);
    }
}
