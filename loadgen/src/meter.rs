//! Counts what one thread moves and how long it takes: in the measured part, in all, and second by second.

use std::time::{Duration, Instant};

use hdrhistogram::Histogram;
use hdrhistogram::serialization::{Deserializer, Serializer, V2Serializer};

/// Three significant digits. It grows to fit.
pub fn new_histogram() -> Histogram<u64> {
    Histogram::new(3).expect("three digits are supported")
}

pub fn record(histogram: &mut Histogram<u64>, latency: Duration, count: u64) {
    histogram.record_n(latency.as_nanos().min(1 << 62) as u64, count).expect("the histogram grows to fit");
}

/// What has been moved, and how long each piece took.
#[derive(Clone, Debug)]
pub struct Tally {
    pub records: u64,
    /// Whole batches, as they are on the wire.
    pub bytes: u64,
    pub elapsed: Duration,
    pub retries: u64,
    pub latencies_ns: Histogram<u64>,
}

impl Default for Tally {
    fn default() -> Self {
        Self { records: 0, bytes: 0, elapsed: Duration::ZERO, retries: 0, latencies_ns: new_histogram() }
    }
}

impl Tally {
    /// Records `count` samples of one latency.
    pub fn sample(&mut self, latency: Duration, count: u64) {
        record(&mut self.latencies_ns, latency, count);
    }

    /// Adds a run that came after this one.
    pub fn extend(&mut self, later: &Self) {
        self.records += later.records;
        self.bytes += later.bytes;
        self.elapsed += later.elapsed;
        self.retries += later.retries;
        self.latencies_ns.add(&later.latencies_ns).expect("the histogram grows to fit");
    }
}

/// When a run begins, and how much of it is not measured.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    pub start: Instant,
    pub warmup: Duration,
}

impl Clock {
    pub fn starting_now() -> Self {
        Self { start: Instant::now(), warmup: Duration::ZERO }
    }

    pub fn measured_from(&self) -> Instant {
        self.start + self.warmup
    }

    /// Work belongs to the part in which it fell due, so a warm-up's backlog stays out and a late finish stays in.
    pub fn measures(&self, due: Instant) -> bool {
        self.warmup.is_zero() || due >= self.measured_from()
    }
}

/// What was completed in one second.
#[derive(Clone, Debug, Default)]
pub struct Second {
    pub records: u64,
    pub bytes: u64,
    /// A histogram for each thread, encoded: a live one takes over 100 KiB.
    encoded_latencies: Vec<Vec<u8>>,
}

impl Second {
    pub fn latencies_ns(&self) -> Histogram<u64> {
        let mut all = new_histogram();
        for encoded in &self.encoded_latencies {
            let part: Histogram<u64> =
                Deserializer::new().deserialize(&mut encoded.as_slice()).expect("it was encoded here");
            all.add(part).expect("the histogram grows to fit");
        }
        all
    }
}

/// Times given to it as `at` do not go back by much: a late one counts in the present second.
pub struct Meter {
    pub clock: Clock,
    pub measured: Tally,
    /// From when the first measured work was due until the last was done.
    pub measured_span: Option<(Instant, Instant)>,
    /// How late paced sends left, not counting any wait for the broker.
    pub send_delays_ns: Histogram<u64>,
    /// From the start of the warm-up. The latencies of the last are complete only after [`Meter::close_second`].
    pub seconds: Vec<Second>,
    open_latencies_ns: Histogram<u64>,
    open_until: Instant,
}

impl Meter {
    pub fn new(clock: Clock) -> Self {
        Self {
            clock,
            measured: Tally::default(),
            measured_span: None,
            send_delays_ns: new_histogram(),
            seconds: vec![Second::default()],
            open_latencies_ns: new_histogram(),
            open_until: clock.start + Duration::from_secs(1),
        }
    }

    /// Records `count` latencies from `due` to `at`, and returns how many of them are measured.
    pub fn sample(&mut self, due: Instant, at: Instant, count: u64) -> u64 {
        self.advance(at);
        record(&mut self.open_latencies_ns, at - due, count);
        if !self.clock.measures(due) {
            return 0;
        }
        self.measured.sample(at - due, count);
        self.widen(due, at);
        count
    }

    /// Counts a batch of `bytes` and `records`, of which `measured_records` belong to the measured part.
    pub fn count(&mut self, at: Instant, bytes: u64, records: u64, measured_records: u64) {
        self.advance(at);
        let second = self.seconds.last_mut().expect("one second is always open");
        second.records += records;
        second.bytes += bytes;
        if measured_records > 0 {
            self.measured.records += measured_records;
            self.measured.bytes += bytes * measured_records / records;
            self.widen(at, at);
        }
    }

    pub fn close_second(&mut self) {
        if self.open_latencies_ns.is_empty() {
            return;
        }
        let mut encoded = Vec::new();
        V2Serializer::new().serialize(&self.open_latencies_ns, &mut encoded).expect("counts are far below 2^63");
        self.seconds.last_mut().expect("one second is always open").encoded_latencies.push(encoded);
        self.open_latencies_ns.reset();
    }

    /// Adds a thread that ran beside this one. Nothing may be recorded afterwards.
    pub fn merge(&mut self, mut other: Self) {
        other.close_second();
        self.measured.extend(&Tally { elapsed: Duration::ZERO, ..other.measured });
        if let Some((first, last)) = other.measured_span {
            self.widen(first, last);
        }
        self.send_delays_ns.add(other.send_delays_ns).expect("the histogram grows to fit");
        self.seconds.resize_with(self.seconds.len().max(other.seconds.len()), Second::default);
        for (second, other) in self.seconds.iter_mut().zip(other.seconds) {
            second.records += other.records;
            second.bytes += other.bytes;
            second.encoded_latencies.extend(other.encoded_latencies);
        }
    }

    fn advance(&mut self, at: Instant) {
        while at >= self.open_until {
            self.close_second();
            self.seconds.push(Second::default());
            self.open_until += Duration::from_secs(1);
        }
    }

    fn widen(&mut self, from: Instant, to: Instant) {
        let (first, last) = self.measured_span.map_or((from, to), |(first, last)| (first.min(from), last.max(to)));
        self.measured_span = Some((first, last));
        self.measured.elapsed = last - first;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_is_measured_by_when_it_was_due_and_plotted_by_when_it_was_done() {
        let clock = Clock { start: Instant::now(), warmup: Duration::from_secs(1) };
        let at = |ms| clock.start + Duration::from_millis(ms);
        let mut all = Meter::new(clock);
        for (due_ms, done_ms) in [(900, 1_200), (1_000, 3_500), (1_100, 1_300)] {
            let mut meter = Meter::new(clock);
            let measured = meter.sample(at(due_ms), at(done_ms), 2);
            meter.count(at(done_ms), 100, 2, measured);
            all.merge(meter);
        }
        assert_eq!((all.measured.records, all.measured.bytes, all.measured.elapsed.as_millis()), (4, 200, 2_500));
        let seconds: Vec<_> = all.seconds.iter().map(|second| (second.records, second.latencies_ns().len())).collect();
        assert_eq!(seconds, [(0, 0), (4, 4), (0, 0), (2, 2)]);
    }
}
