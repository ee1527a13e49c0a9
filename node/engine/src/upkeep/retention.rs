//! The rule that expiry and eviction share.

use firn_catalog::Retention;
use firn_log::Summary;
use firn_records::Offset;

/// What is beyond a retention. A segment goes if it is the oldest, and either too old or not needed to reach the size.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) struct Surplus {
    pub bytes: u64,
    pub before_ms: i64,
}

impl Surplus {
    /// `size_bytes` is asked only if there is a limit on it.
    pub fn of(retention: Retention, now_ms: i64, size_bytes: impl FnOnce() -> u64) -> Self {
        Self {
            bytes: retention.bytes.map_or(0, |limit| size_bytes().saturating_sub(limit)),
            before_ms: retention.ms.map_or(i64::MIN, |limit| now_ms.saturating_sub(limit)),
        }
    }

    /// The end of the last segment that goes, if any does. None does after one that ends beyond `limit`, which is
    /// itself the last to be considered.
    pub fn reach<'a>(mut self, segments: impl Iterator<Item = &'a Summary>, limit: Offset) -> Option<Offset> {
        let mut reached = None;
        for segment in segments.take_while(|segment| segment.base_offset <= limit) {
            if segment.size_bytes > self.bytes && segment.newest_ms() >= self.before_ms {
                break;
            }
            self.bytes = self.bytes.saturating_sub(segment.size_bytes);
            reached = Some(segment.end_offset);
        }
        reached
    }
}

#[cfg(test)]
mod tests {
    use firn_log::SegmentNumber;

    use super::*;

    const HOUR_MS: i64 = 3_600_000;

    /// Segments of ten offsets and 100 bytes, appended at time 1000.
    fn reach(timestamps: &[i64], bytes: Option<u64>, ms: Option<i64>, now_ms: i64) -> Option<u64> {
        let segment = |(place, &max_timestamp_ms): (u64, &i64)| Summary {
            number: SegmentNumber(place),
            base_offset: Offset(place * 10),
            end_offset: Offset(place * 10 + 10),
            size_bytes: 100,
            max_timestamp_ms,
            first_append_ms: 1000,
            last_append_ms: 1000,
        };
        let segments: Vec<Summary> = (0..).zip(timestamps).map(segment).collect();
        let surplus = Surplus::of(Retention { bytes, ms }, now_ms, || 100 * segments.len() as u64);
        surplus.reach(segments.iter(), Offset(u64::MAX)).map(|offset| offset.0)
    }

    #[test]
    fn size_retention_keeps_at_least_its_limit() {
        let sizes = [None, Some(301), Some(300), Some(201), Some(200), Some(1)];
        assert_eq!(
            sizes.map(|bytes| reach(&[0; 4], bytes, None, 0)),
            [None, None, Some(10), Some(10), Some(20), Some(30)]
        );
    }

    #[test]
    fn time_retention_stops_at_the_first_recent_segment() {
        assert_eq!(reach(&[10, 20, 900, 30], None, Some(500), 1000), Some(20));
    }

    #[test]
    fn a_huge_retention_expires_nothing() {
        assert_eq!(reach(&[0, 1], None, Some(i64::MAX), 1000), None);
    }

    #[test]
    fn a_missing_or_far_future_timestamp_counts_from_the_append() {
        assert_eq!(reach(&[-1, i64::MAX], None, Some(500), 1400), None);
        assert_eq!(reach(&[-1, i64::MAX], None, Some(500), 1600), Some(10));
        assert_eq!(reach(&[-1, i64::MAX], None, Some(500), 1600 + HOUR_MS), Some(20));
    }
}
