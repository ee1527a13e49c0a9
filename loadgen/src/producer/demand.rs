//! How many records one thread owes at each moment, and what it counts when they are acknowledged.

use std::num::NonZeroU64;
use std::ops::Range;
use std::time::{Duration, Instant};

use crate::meter::{self, Clock, Meter};
use crate::pacing::{Lane, Schedule};

/// How fast and for how long all lanes together write. The limits are of the measured part; the first ends it.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    /// Records a second; `None` is flat out.
    pub rate: Option<NonZeroU64>,
    pub records: Option<u64>,
    pub duration: Option<Duration>,
}

/// What to do next.
#[derive(Debug, PartialEq, Eq)]
pub enum Owed {
    Records(u64),
    NothingUntil(Instant),
    NothingMore,
}

pub struct Demand {
    pub meter: Meter,
    schedule: Option<Schedule>,
    request_records: u64,
    linger: Duration,
    /// The index of the next record to make.
    pub next_index: u64,
    /// The index at which to stop. Flat out, it is known only once the warm-up is over.
    end_index: Option<u64>,
    measured_records_max: u64,
    deadline: Option<Instant>,
}

impl Demand {
    pub fn new(load: Load, clock: Clock, lane: Lane, request_records: u64, linger: Duration) -> Self {
        let schedule = load.rate.map(|records_per_second| Schedule { start: clock.start, records_per_second, lane });
        let deadline = load.duration.map(|duration| clock.measured_from() + duration);
        let measured_records_max = load.records.map_or(u64::MAX, |records| lane.share(records));
        // Every record that falls due before the deadline is sent, however late: dropping them would hide a stall.
        let end_index = schedule.map(|schedule| {
            let by_count = schedule.due_before(clock.measured_from()).saturating_add(measured_records_max);
            by_count.min(deadline.map_or(u64::MAX, |deadline| schedule.due_before(deadline)))
        });
        let meter = Meter::new(clock);
        Self { meter, schedule, request_records, linger, next_index: 0, end_index, measured_records_max, deadline }
    }

    /// No more than fit in a request.
    pub fn owed(&mut self, now: Instant) -> Owed {
        if self.end_index.is_none() && self.meter.clock.measures(now) {
            self.end_index = Some(self.next_index.saturating_add(self.measured_records_max));
        }
        let room = self.room();
        match self.schedule {
            _ if room == 0 => Owed::NothingMore,
            None if self.deadline.is_some_and(|deadline| now >= deadline) => Owed::NothingMore,
            None => Owed::Records(room),
            Some(schedule) => match self.ready_at(schedule) {
                ready_at if now < ready_at => Owed::NothingUntil(ready_at),
                _ => Owed::Records(room.min(schedule.due_by(now) - self.next_index)),
            },
        }
    }

    /// When the next request should leave, if the load is paced.
    pub fn next_ready_at(&self) -> Option<Instant> {
        self.schedule.map(|schedule| self.ready_at(schedule))
    }

    pub fn note_send(&mut self, could_leave_at: Instant) {
        if self.meter.clock.measures(could_leave_at) {
            meter::record(&mut self.meter.send_delays_ns, could_leave_at.elapsed(), 1);
        }
    }

    pub fn due_at(&self, index: u64) -> Option<Instant> {
        self.schedule.map(|schedule| schedule.due_at(index))
    }

    pub fn acknowledge(&mut self, indexes: &[Range<u64>], bytes: u64, made_at: Instant, at: Instant) -> u64 {
        let records = indexes.iter().map(|range| range.end - range.start).sum();
        let measured_records = match self.schedule {
            Some(schedule) => {
                indexes.iter().cloned().flatten().map(|index| self.meter.sample(schedule.due_at(index), at, 1)).sum()
            }
            None => self.meter.sample(made_at, at, records),
        };
        self.meter.count(at, bytes, records, measured_records);
        records
    }

    fn room(&self) -> u64 {
        self.request_records.min(self.end_index.unwrap_or(u64::MAX) - self.next_index)
    }

    /// When the oldest record has lingered, or the request is full.
    fn ready_at(&self, schedule: Schedule) -> Instant {
        let oldest = schedule.due_at(self.next_index);
        if self.linger.is_zero() {
            return oldest;
        }
        (oldest + self.linger).min(schedule.due_at(self.next_index + self.room() - 1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn demand(rate: u64, warmup: Duration, request_records: u64, linger: Duration) -> (Demand, Instant) {
        let load = Load { rate: NonZeroU64::new(rate), records: Some(20), duration: None };
        let clock = Clock { start: Instant::now(), warmup };
        (Demand::new(load, clock, Lane::ONLY, request_records, linger), clock.start)
    }

    #[test]
    fn latency_counts_from_when_a_record_was_due_and_not_from_when_it_was_sent() {
        let (mut demand, start) = demand(10, Duration::ZERO, 100, Duration::ZERO);
        let after_stall = start + SECOND;
        assert_eq!(demand.owed(after_stall), Owed::Records(11));
        assert_eq!(demand.owed(start + 60 * SECOND), Owed::Records(20));

        demand.acknowledge(&[0..5, 5..11], 0, after_stall, after_stall);
        let latency = crate::Latency::of(&demand.meter.measured.latencies_ns).unwrap();
        assert_eq!((latency.p50_ms.floor(), latency.max_ms.floor()), (500.0, 1000.0));
    }

    #[test]
    fn a_request_lingers_until_its_time_is_up_or_it_is_full() {
        let (mut roomy, start) = demand(10, Duration::ZERO, 100, SECOND);
        assert_eq!(roomy.owed(start), Owed::NothingUntil(start + SECOND));
        let (mut narrow, start) = demand(10, Duration::ZERO, 6, SECOND);
        assert_eq!(narrow.owed(start), Owed::NothingUntil(start + SECOND / 2));
        assert_eq!(narrow.owed(start + SECOND / 2), Owed::Records(6));
    }

    #[test]
    fn the_warm_up_does_not_use_up_the_record_count() {
        let (mut paced, start) = demand(10, SECOND, 100, Duration::ZERO);
        assert_eq!(paced.owed(start + 60 * SECOND), Owed::Records(30));
        let (mut flat_out, start) = demand(0, SECOND, 100, Duration::ZERO);
        assert_eq!(flat_out.owed(start), Owed::Records(100));
        flat_out.next_index = 100;
        assert_eq!(flat_out.owed(start + SECOND), Owed::Records(20));
    }
}
