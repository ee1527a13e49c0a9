//! Latency distributions: coarse buckets since the start, and a precise view of the recent past.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;

use crate::number::Padded;

/// Percentiles cover the window being filled and the one before it.
const WINDOW: Duration = Duration::from_secs(60);

/// With two significant digits and 32-bit counts, this span costs 14 KiB a window.
const RESOLUTION_NS: u64 = 64;
const LONGEST_NS: u64 = 1_000_000_000_000;

/// Upper bounds of the exported buckets: from a cache hit to a bucket that is timing out.
const BOUNDS_US: [u64; 20] = [
    10, 25, 50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000,
    2_500_000, 5_000_000, 10_000_000, 60_000_000,
];

/// A distribution of durations. Clones share one cell; a default one belongs to no registry.
#[derive(Clone, Debug, Default)]
pub struct Latency(Arc<Padded<Mutex<Recorded>>>);

#[derive(Clone, Debug)]
struct Recorded {
    /// One count for each bound, and one for everything above.
    buckets: [u64; BOUNDS_US.len() + 1],
    sum: Duration,
    window_start: Instant,
    current: Histogram<u32>,
    previous: Histogram<u32>,
}

impl Latency {
    /// Never allocates. The only other holder of the lock is a scrape, for as long as it takes to copy the cell.
    pub fn record(&self, duration: Duration) {
        self.record_at(duration, Instant::now());
    }

    fn record_at(&self, duration: Duration, now: Instant) {
        let duration_ns = u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX);
        let bucket = BOUNDS_US.partition_point(|bound_us| bound_us * 1_000 < duration_ns);
        let mut recorded = self.lock();
        recorded.advance(now);
        recorded.buckets[bucket] += 1;
        recorded.sum = recorded.sum.saturating_add(duration);
        recorded.current.saturating_record(duration_ns.min(LONGEST_NS));
    }

    fn lock(&self) -> MutexGuard<'_, Recorded> {
        self.0.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Default for Recorded {
    fn default() -> Self {
        Self {
            buckets: Default::default(),
            sum: Duration::ZERO,
            window_start: Instant::now(),
            current: empty_window(),
            previous: empty_window(),
        }
    }
}

impl Recorded {
    fn advance(&mut self, now: Instant) {
        let age = now.saturating_duration_since(self.window_start);
        if age >= 2 * WINDOW {
            self.previous.reset();
            self.current.reset();
            self.window_start = now;
        } else if age >= WINDOW {
            std::mem::swap(&mut self.previous, &mut self.current);
            self.current.reset();
            self.window_start += WINDOW;
        }
    }
}

fn empty_window() -> Histogram<u32> {
    Histogram::new_with_bounds(RESOLUTION_NS, LONGEST_NS, 2).expect("the bounds are constants")
}

/// Several cells, merged for a scrape.
pub(crate) struct Merged(Recorded);

impl Merged {
    pub(crate) fn of<'a>(cells: impl Iterator<Item = &'a Latency>, now: Instant) -> Self {
        let mut merged = Recorded::default();
        for cell in cells {
            let mut copy = cell.lock().clone();
            copy.advance(now);
            merged.buckets.iter_mut().zip(copy.buckets).for_each(|(total, count)| *total += count);
            merged.sum = merged.sum.saturating_add(copy.sum);
            for window in [copy.previous, copy.current] {
                merged.current.add(window).expect("all windows have the same bounds");
            }
        }
        Self(merged)
    }

    pub(crate) fn sum_seconds(&self) -> f64 {
        self.0.sum.as_secs_f64()
    }

    pub(crate) fn count(&self) -> u64 {
        self.0.buckets.iter().sum()
    }

    /// Each upper bound in seconds, with the count between it and the one before.
    pub(crate) fn buckets(&self) -> Vec<(f64, u64)> {
        let bounds = BOUNDS_US.iter().map(|bound_us| *bound_us as f64 / 1e6);
        bounds.chain([f64::INFINITY]).zip(self.0.buckets).collect()
    }

    /// `None` when nothing was recorded lately: a zero would pass for a measurement.
    pub(crate) fn recent_seconds(&self, percentile: f64) -> Option<f64> {
        let recent = &self.0.current;
        (!recent.is_empty()).then(|| recent.value_at_percentile(percentile) as f64 / 1e9)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_forget_old_samples_and_buckets_do_not() {
        let latency = Latency::default();
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let merged = |seconds| Merged::of([&latency].into_iter(), at(seconds));
        let longest_ms = |seconds| merged(seconds).recent_seconds(100.0).map(|longest| (longest * 1e3).round());

        latency.record_at(Duration::from_millis(20), at(1));
        latency.record_at(Duration::from_millis(2), at(70));
        assert_eq!([longest_ms(71), longest_ms(130), longest_ms(200)], [Some(20.0), Some(2.0), None]);
        assert_eq!(merged(200).count(), 2);
    }

    #[test]
    fn a_bound_belongs_to_its_bucket_and_any_duration_is_counted() {
        let latency = Latency::default();
        for duration in [Duration::ZERO, Duration::from_micros(10), Duration::from_nanos(10_001), Duration::MAX] {
            latency.record(duration);
        }
        let buckets = Merged::of([&latency].into_iter(), Instant::now()).buckets();
        assert_eq!([buckets[0].1, buckets[1].1, buckets[BOUNDS_US.len()].1], [2, 1, 1]);
    }
}
