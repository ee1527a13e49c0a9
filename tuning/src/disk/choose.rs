//! From measurements to a limit on the bytes in flight.

use super::{Latency, Point};

const ENOUGH_SHARE: f64 = 0.9;
const TOLERABLE_SHARE: f64 = 0.75;

/// The least depth with 90% of the best bandwidth.
///
/// For as long as commits take more than twice as long as `alone`, a smaller depth that cuts their p99 by a third
/// and keeps 75% of the best bandwidth is the better trade. `points` are in rising depth; `None` if there are none.
pub fn choose_in_flight_bytes(points: &[Point], alone: &Latency) -> Option<u64> {
    let best = points.iter().map(|point| point.bytes_per_second).max()?;
    let reaches = |point: &Point, share: f64| point.bytes_per_second as f64 >= best as f64 * share;
    let place = points.iter().position(|point| reaches(point, ENOUGH_SHARE))?;
    let mut chosen = &points[place];
    for smaller in points[..place].iter().rev().filter(|point| reaches(point, TOLERABLE_SHARE)) {
        let p99_us = chosen.commit.p99_us;
        if p99_us > 2 * alone.p99_us && 3 * smaller.commit.p99_us <= 2 * p99_us {
            chosen = smaller;
        }
    }
    Some(chosen.in_flight_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From the bandwidth and p99 at depths 1, 2, 4 and so on. A commit alone has a p99 of 100.
    fn choose(curve: &[(u64, u64)]) -> Option<u64> {
        let latency = |p99_us| Latency { commits: 1000, p50_us: 50, p99_us };
        let point = |(step, &(bytes_per_second, p99_us))| Point {
            in_flight_bytes: 1u64 << step,
            bytes_per_second,
            commit: latency(p99_us),
        };
        choose_in_flight_bytes(&(0u32..).zip(curve).map(point).collect::<Vec<_>>(), &latency(100))
    }

    #[test]
    fn the_least_depth_with_most_of_the_bandwidth_wins() {
        assert_eq!(choose(&[(300, 110), (600, 120), (900, 150), (1000, 400), (990, 900)]), Some(4));
        assert_eq!(choose(&[(125, 900), (125, 1800), (126, 3600)]), Some(1), "a throttled volume");
        assert_eq!(choose(&[(100, 100), (200, 100), (400, 100)]), Some(4), "a device that never saturates");
        assert_eq!(choose(&[(500, 100), (1000, 100), (400, 100)]), Some(2), "a device that collapses");
        assert_eq!(choose(&[]), None);
    }

    #[test]
    fn a_little_bandwidth_is_traded_for_much_latency() {
        assert_eq!(choose(&[(760, 250), (800, 300), (1000, 900)]), Some(2));
        assert_eq!(choose(&[(700, 130), (830, 210), (850, 800), (880, 1600), (1000, 2900)]), Some(2), "step by step");
        assert_eq!(choose(&[(760, 200), (800, 800), (1000, 900)]), Some(1));
    }

    #[test]
    fn bandwidth_is_kept_where_the_trade_is_poor() {
        assert_eq!(choose(&[(700, 100), (1000, 900)]), Some(2), "too much bandwidth lost");
        assert_eq!(choose(&[(800, 700), (1000, 900)]), Some(2), "too little latency won");
        assert_eq!(choose(&[(800, 100), (1000, 200)]), Some(2), "commits are quick anyway");
    }
}
