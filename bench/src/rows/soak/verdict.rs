//! The soak's targets: what must stay bounded, and what a run must have met to count.

use super::MEMORY_MIB;
use super::life::{Levels, Life};
use super::topic::{RECORD_BYTES, RECORDS_PER_SECOND};
use crate::options::Effort;
use crate::report::{Limit, Row, Section, Series};

/// Room for the connections to the bucket that a burst leaves open, and for a few seconds of segments.
const MORE_FILES: f64 = 24.0;
const MORE_DISK_MIB: f64 = 32.0;

/// Of a run in which every reader verified all that was acknowledged.
pub struct Outcome {
    pub lives: Vec<Life>,
    /// The peak of each life.
    pub memory: Series,
    /// Records, by topic.
    pub acknowledged: Vec<u64>,
    pub expired: Vec<u64>,
    pub faults: u64,
}

impl Outcome {
    pub fn rows(self, effort: &Effort) -> Vec<Row> {
        let Self { lives, memory, acknowledged, expired, faults } = self;
        let memory = Row::new(Section::Soak, "peak resident memory", memory).by_highest();
        let mut rows = vec![memory.target(Limit::AtMost(1.25 * f64::from(MEMORY_MIB)), "1.25 times --memory")];
        let levels = |of: fn(&Life) -> Levels| Vec::from_iter(lives.iter().map(of));
        rows.extend(growth("open files", "", &levels(|life| life.open_files), MORE_FILES));
        rows.extend(growth("disk use", "MiB", &levels(|life| life.disk_mib), MORE_DISK_MIB));

        let least = |counts: &[u64]| counts.iter().min().map_or(0.0, |&count| count as f64);
        let least_of_lives = |of: fn(&Life) -> u64| least(&Vec::from_iter(lives.iter().map(of)));
        let due_records = (effort.soak_lives * effort.soak_life_seconds * RECORDS_PER_SECOND) as f64;
        let written_bytes = (acknowledged.iter().sum::<u64>() * RECORD_BYTES) as f64;
        let bucket_read_bytes: f64 = lives.iter().map(|life| life.bucket_read_bytes).sum();
        let restarts = lives.iter().skip(1).filter(|life| life.records > 0).count() as f64;
        let counts = [
            ("records acknowledged and read back, fewest of a topic", least(&acknowledged), 0.9 * due_records),
            ("records expired, fewest of a topic", least(&expired), 1.0),
            ("bytes read from the bucket", bucket_read_bytes, 0.1 * written_bytes),
            ("restarts after which every producer went on", restarts, (effort.soak_lives - 1).max(2) as f64),
            ("faults of the bucket", faults as f64, 1.0),
            ("requests in an outage, fewest of a life", least_of_lives(|life| life.requests_in_outage), 1.0),
            ("passing clients of each protocol, fewest of a life", least_of_lives(|life| life.visits), 1.0),
            ("bad requests, fewest of a life", least_of_lives(|life| life.bad_requests), 1.0),
        ];
        rows.extend(counts.map(|(what, count, limit)| {
            Row::new(Section::Soak, what, Series::of("", [count])).target(Limit::AtLeast(limit), "")
        }));
        rows
    }
}

/// A restart hides what a process leaks, and one life what restarts leave behind.
fn growth(what: &str, unit: &'static str, lives: &[Levels], allowed: f64) -> [Row; 2] {
    let first = lives.first().map_or(f64::NAN, |life| life.early);
    let within = Series::of(unit, lives.iter().map(|life| life.late - life.early));
    let across = Series::of(unit, lives.iter().map(|life| life.late - first));
    [("within a life", within), ("since the first life", across)].map(|(span, series)| {
        let row = Row::new(Section::Soak, format!("{what}: growth {span}"), series);
        row.by_highest().target(Limit::AtMost(allowed), "")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Verdict::{self, Holds, Misses};

    fn verdicts(lives: [(f64, f64); 2]) -> [Verdict; 2] {
        growth("files", "", &lives.map(|(early, late)| Levels { early, late }), 10.0).map(|row| row.verdict)
    }

    #[test]
    fn growth_in_one_life_or_from_life_to_life_misses() {
        assert_eq!(verdicts([(50.0, 55.0), (52.0, 48.0)]), [Holds, Holds]);
        assert_eq!(verdicts([(50.0, 50.0), (30.0, 50.0)]), [Misses, Holds]);
        assert_eq!(verdicts([(50.0, 50.0), (70.0, 70.0)]), [Holds, Misses]);
    }
}
