//! Turns a group's counts into its part of the report, and says what should make a reader doubt it.

use std::time::Duration;

use super::report::{CurvePoint, Generator, Group, SeriesPoint};
use super::usage::Usage;
use crate::meter::{Clock, Meter};
use crate::report::{Latency, Span};
use crate::workload::{Acks, Kind, PRODUCERS_NAME, Producers, Readers};

/// A rate holds if this share of it is reached.
const SUSTAINED_SHARE: f64 = 0.97;
const SATURATED_SHARE: f64 = 0.9;
/// The scheduler's counts say little about a shorter run.
const JUDGED_TIME_MIN: Duration = Duration::from_millis(200);
/// Late sends matter when they are above a wake-up's usual cost and are this share of the p99.
const SEND_DELAY_MS_MIN: f64 = 0.25;
const SEND_DELAY_SHARE: f64 = 0.25;

/// The threads of one group, added up.
pub struct Crew {
    pub name: String,
    kind: Kind,
    count: u64,
    span: Span,
    /// The rate that was asked for, in the unit of the kind: records, MB or jumps a second.
    target: Option<f64>,
    pub meter: Meter,
    usages: Vec<Usage>,
}

impl Crew {
    pub fn producers(settings: &Producers, clock: Clock) -> Self {
        let span = match (*settings.acks, settings.rate) {
            (Acks::None, _) => Span::DueToSend,
            (_, 0) => Span::SendToAck,
            _ => Span::DueToAck,
        };
        let (name, target) = (PRODUCERS_NAME.to_owned(), (settings.rate > 0).then_some(settings.rate as f64));
        Self {
            name,
            kind: Kind::Produce,
            count: settings.count,
            span,
            target,
            meter: Meter::new(clock),
            usages: Vec::new(),
        }
    }

    pub fn readers(name: &str, kind: Kind, settings: &Readers, clock: Clock) -> Self {
        let (span, target) = match kind {
            Kind::CatchUp => (Span::Fetch, settings.mb_per_second()),
            Kind::Random => (Span::FirstRecord, settings.jumps_per_second().map(|rate| rate.get() as f64)),
            Kind::Tail | Kind::Produce => (Span::DueToRead, None),
        };
        Self {
            name: name.to_owned(),
            kind,
            count: settings.count,
            span,
            target,
            meter: Meter::new(clock),
            usages: Vec::new(),
        }
    }

    pub fn add(&mut self, meter: Meter, usage: Usage) {
        self.meter.merge(meter);
        self.usages.push(usage);
    }

    /// Adds what this group cost to `generator`, and its doubts to `warnings`.
    pub fn judge(&self, generator: &mut Generator, warnings: &mut Vec<String>) -> Group {
        let Self { name, meter: Meter { measured, seconds: series, .. }, .. } = self;
        let seconds = measured.elapsed.as_secs_f64();
        let per_second = |amount: u64| if seconds > 0.0 { amount as f64 / seconds } else { 0.0 };
        let (records_per_second, mb_per_second) = (per_second(measured.records), per_second(measured.bytes) / 1e6);
        let (reached, unit) = match self.kind {
            Kind::CatchUp => (mb_per_second, "MB/s"),
            Kind::Random => (per_second(measured.latencies_ns.len()), "jumps/s"),
            Kind::Produce | Kind::Tail => (records_per_second, "records/s"),
        };
        let sustained = self.target.map(|target| reached >= target * SUSTAINED_SHARE);
        if let (Some(target), Some(false)) = (self.target, sustained) {
            warnings.push(format!("The rate was not sustained: {name} reached {reached:.1} of {target} {unit}."));
        }
        let latency = Latency::of(&measured.latencies_ns);
        if latency.is_none() {
            warnings.push(format!("Nothing was measured for {name}: no records came after the warm-up."));
        }
        if measured.retries > 0 {
            warnings.push(format!("Reconnections or repeated requests by {name}: {}.", measured.retries));
        }
        self.judge_generator(latency, generator, warnings);
        Group {
            name: name.clone(),
            kind: self.kind,
            count: self.count,
            span: self.span,
            records: measured.records,
            bytes: measured.bytes,
            seconds,
            total_records: series.iter().map(|second| second.records).sum(),
            total_bytes: series.iter().map(|second| second.bytes).sum(),
            records_per_second,
            mb_per_second,
            target_records_per_second: self.target.filter(|_| self.kind == Kind::Produce),
            target_mb_per_second: self.target.filter(|_| self.kind == Kind::CatchUp),
            sustained,
            retries: measured.retries,
            latency,
            curve: CurvePoint::curve(&measured.latencies_ns),
            series: (0..).zip(series).map(|(second, counted)| SeriesPoint::new(second, counted)).collect(),
        }
    }

    fn judge_generator(&self, latency: Option<Latency>, generator: &mut Generator, warnings: &mut Vec<String>) {
        for usage in &self.usages {
            generator.cpu_seconds += usage.running.as_secs_f64();
            generator.busiest_thread_share = generator.busiest_thread_share.max(usage.running_share());
        }
        let mut blame = |why: String| {
            generator.bottleneck = true;
            warnings.push(format!("The load generator was a bottleneck: {why}."));
        };
        let is_saturated = |usage: &&Usage| usage.elapsed >= JUDGED_TIME_MIN && usage.awake_share() >= SATURATED_SHARE;
        if let Some(usage) = self.usages.iter().find(is_saturated) {
            let (running, waiting) =
                (usage.running_share() * 100.0, (usage.awake_share() - usage.running_share()) * 100.0);
            blame(format!(
                "a thread of {} ran for {running:.0}% of the time and waited for a core for {waiting:.0}%",
                self.name
            ));
        }
        if let Some((delay, latency)) = Latency::of(&self.meter.send_delays_ns).zip(latency) {
            // With acks=0, the delay is all that the latency is meant to show.
            if self.span != Span::DueToSend && delay.p99_ms >= SEND_DELAY_MS_MIN.max(latency.p99_ms * SEND_DELAY_SHARE)
            {
                blame(format!(
                    "1% of sends left {:.2} ms or more late because it was busy or had no core, against a p99 of {:.2} ms",
                    delay.p99_ms, latency.p99_ms
                ));
            }
            generator.send_delay_p99_ms = Some(delay.p99_ms);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    /// Of 1,000 records asked for in a second, with a latency of 4 ms.
    fn judged(records: u64, send_delay: Duration, running: Duration) -> (Option<bool>, bool, usize) {
        let clock = Clock::starting_now();
        let mut meter = Meter::new(clock);
        meter.sample(clock.start, clock.start + 4 * MS, records);
        meter.count(clock.start + 1000 * MS, 1, records, records);
        crate::meter::record(&mut meter.send_delays_ns, send_delay, 1);
        let mut crew = Crew::producers(&Producers { rate: 1000, ..Producers::default() }, clock);
        crew.add(meter, Usage { elapsed: 1000 * MS, running, waiting: 100 * MS });
        let (mut generator, mut warnings) = (Generator::default(), Vec::new());
        (crew.judge(&mut generator, &mut warnings).sustained, generator.bottleneck, warnings.len())
    }

    #[test]
    fn a_slow_broker_is_told_from_a_slow_generator() {
        assert_eq!(judged(1000, MS / 10, 100 * MS), (Some(true), false, 0));
        assert_eq!(judged(900, MS / 10, 100 * MS), (Some(false), false, 1));
        assert_eq!(judged(1000, 2 * MS, 100 * MS), (Some(true), true, 1));
        assert_eq!(judged(900, MS / 10, 850 * MS), (Some(false), true, 2));
    }
}
