//! The ranges of a workload's keys, and which of them go together.

use super::{Acks, Kind, PRODUCERS_NAME, Producers, Readers, Workload};
use crate::Start;
use crate::consumer::FETCH_BYTES_MAX;
use crate::producer::{BATCH_BYTES_MAX, IN_FLIGHT_MAX};
use crate::record::RECORD_BYTES_MIN;

const TIME_MS_MAX: i64 = 30 * 86_400_000;
pub const RATE_MAX: u64 = 1_000_000_000;

/// A key, and what is wrong with it.
pub struct Flaw {
    pub key: String,
    pub complaint: &'static str,
}

impl std::fmt::Display for Flaw {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.key.escape_debug(), self.complaint)
    }
}

/// The first rule that does not hold. Each is a condition, a key after `prefix`, and a complaint.
fn first_flaw(prefix: &str, rules: &[(bool, &str, &'static str)]) -> Result<(), Flaw> {
    let broken = rules.iter().find(|(holds, ..)| !holds);
    broken.map_or(Ok(()), |(_, key, complaint)| Err(Flaw { key: format!("{prefix}{key}"), complaint }))
}

impl Workload {
    pub(crate) fn check(&self) -> Result<(), Flaw> {
        let produces = self.producers.count > 0;
        first_flaw(
            "",
            &[
                ((0..=TIME_MS_MAX).contains(&self.warmup.0.0), "warmup", "must be at most 30d"),
                (
                    self.duration.is_none_or(|time| (1..=TIME_MS_MAX).contains(&time.0.0)),
                    "duration",
                    "must be from 1ms to 30d",
                ),
                (produces || self.records.is_none(), "records", "counts what is produced, and there are no producers"),
                ((1..=1_000_000).contains(&self.topic.partitions), "topic.partitions", "must be from 1 to 1000000"),
            ],
        )?;
        self.producers.check()?;
        self.readers.iter().try_for_each(|(name, readers)| readers.check(name))?;
        let has_work = produces || self.reader_groups().next().is_some();
        first_flaw("", &[(has_work, "producers.count", "is 0, and there are no readers")])
    }
}

impl Producers {
    fn check(&self) -> Result<(), Flaw> {
        let record_sizes = RECORD_BYTES_MIN as u64..=BATCH_BYTES_MAX;
        first_flaw(
            "producers.",
            &[
                (self.count <= 10_000, "count", "must be at most 10000"),
                ((1..=self.count.max(1)).contains(&self.threads), "threads", "must be from 1 to producers.count"),
                (self.rate <= RATE_MAX, "rate", "must be at most 1000000000"),
                (record_sizes.contains(&self.record_bytes.bytes()), "record_bytes", "must be from 40 to 64MiB"),
                (self.batch_bytes.bytes() <= BATCH_BYTES_MAX, "batch_bytes", "must be at most 64MiB"),
                (self.linger.0.0 <= 60_000, "linger", "must be at most 1m"),
                (self.in_flight > 0, "in_flight", "must be at least 1"),
                (
                    !self.idempotent || self.in_flight <= IN_FLIGHT_MAX.into(),
                    "in_flight",
                    "above 5 needs idempotent = false",
                ),
                (!self.idempotent || *self.acks == Acks::All, "acks", "other than all needs idempotent = false"),
                ((1..=10_000_000).contains(&self.key_count), "key_count", "must be from 1 to 10000000"),
            ],
        )
    }
}

impl Readers {
    fn check(&self, name: &str) -> Result<(), Flaw> {
        let is_plain = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let naming = "needs a name of letters, digits, - and _, other than producers";
        first_flaw("readers.", &[(is_plain && name != PRODUCERS_NAME, name, naming)])?;
        let kind = self.kind(name);
        let (catches_up, jumps) = (kind == Some(Kind::CatchUp), kind == Some(Kind::Random));
        let (not_tail, only_catch_up, only_random) =
            ("is not for tail readers", "is for catch-up readers only", "is for random readers only");
        let is_rate = |rate: f64| rate == 0.0 || (0.001..=1e6).contains(&rate);
        first_flaw(
            &format!("readers.{name}."),
            &[
                (kind.is_some(), "kind", "must be tail, catch-up or random"),
                (self.count <= 1_000, "count", "must be at most 1000"),
                (
                    self.fetch_bytes.is_none_or(|size| (1..=FETCH_BYTES_MAX).contains(&size.0.0)),
                    "fetch_bytes",
                    "must be from 1 to 64MiB",
                ),
                (catches_up || jumps || self.topic.is_none(), "topic", not_tail),
                (catches_up || jumps || self.from.is_none(), "from", not_tail),
                (catches_up || jumps || self.to.is_none(), "to", not_tail),
                (catches_up || jumps || self.bytes.is_none(), "bytes", not_tail),
                (catches_up || self.mb_per_second.is_none(), "mb_per_second", only_catch_up),
                (catches_up || self.repeat.is_none(), "repeat", only_catch_up),
                (jumps || self.reads.is_none(), "reads", only_random),
                (jumps || self.rate.is_none(), "rate", only_random),
                (self.from.as_deref() != Some(&Start::Latest), "from", "must be earliest or an offset"),
                (self.to.is_none_or(|to| to > self.first_offset()), "to", "must be above from"),
                (self.bytes.is_none_or(|size| size.bytes() > 0), "bytes", "must be above 0"),
                (
                    self.mb_per_second.is_none_or(is_rate),
                    "mb_per_second",
                    "must be from 0.001 to 1000000, or 0 for flat out",
                ),
                (self.rate.is_none_or(|rate| rate <= RATE_MAX), "rate", "must be at most 1000000000"),
                ((1..=1_000_000).contains(&self.permits()), "permits", "must be from 1 to 1000000"),
                (
                    self.ack_interval.is_none_or(|time| (0..=10_000).contains(&time.0.0)),
                    "ack_interval",
                    "must be at most 10s",
                ),
            ],
        )
    }
}
