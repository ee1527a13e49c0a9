//! One reader of a workload: which offsets it hands to the consumer, and when.

use std::ops::Range;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;

use crate::client::{Cluster, Landmark};
use crate::consumer::{Consumer, Reading};
use crate::error::require;
use crate::meter::{Clock, Meter};
use crate::pacing::{Lane, PreciseTimers, Schedule, Throttle};
use crate::signals::{LOOK_INTERVAL, Signals};
use crate::workload::{Kind, Readers};
use crate::{Error, Span, Target};

/// How often a random reader asks where the partitions now begin and end.
const BOUNDS_INTERVAL: Duration = Duration::from_secs(1);

type Ranges = Vec<(usize, Range<u64>)>;

pub struct Reader<'a> {
    cluster: Cluster,
    topic: &'a str,
    kind: Kind,
    settings: &'a Readers,
    lane: Lane,
    has_producers: bool,
    /// What there was to read when it last looked.
    ranges: Ranges,
}

impl<'a> Reader<'a> {
    /// `has_producers` says whether this run writes to `topic`.
    pub fn connect(
        target: &Target,
        topic: &'a str,
        kind: Kind,
        settings: &'a Readers,
        lane: Lane,
        has_producers: bool,
    ) -> Result<Self, Error> {
        let mut cluster = Cluster::connect(target)?;
        require(cluster.has_topic(topic)?, &format!("there is no topic {topic:?} to read"))?;
        let mut reader = Self { cluster, topic, kind, settings, lane, has_producers, ranges: Vec::new() };
        reader.look()?;
        let will_grow = has_producers && (kind == Kind::Random || settings.repeat == Some(true));
        let complaint =
            format!("a reader has no records to read in its partitions and offsets of {topic:?}; fill it first");
        require(will_grow || !reader.ranges.is_empty(), &complaint)?;
        Ok(reader)
    }

    pub fn run(mut self, clock: Clock, deadline: Option<Instant>, signals: &Signals) -> Result<Meter, Error> {
        let _timers = PreciseTimers::enable();
        let mut meter = Meter::new(clock);
        match self.kind {
            Kind::CatchUp => self.catch_up(&mut meter, deadline, signals)?,
            Kind::Random => self.jump_about(&mut meter, deadline, signals)?,
            Kind::Tail | Kind::Produce => {
                let (follows_producers, deadline) = (self.has_producers, deadline.filter(|_| !self.has_producers));
                let reading = self.reading(self.ranges.clone(), Span::DueToRead, deadline);
                self.read(Reading { follows_producers, ..reading }, &mut meter, signals)?;
            }
        }
        Ok(meter)
    }

    fn catch_up(&mut self, meter: &mut Meter, deadline: Option<Instant>, signals: &Signals) -> Result<(), Error> {
        let bytes_per_second = self.settings.mb_per_second().map(|rate| rate * 1e6 / self.lane.count as f64);
        let mut throttle =
            bytes_per_second.map(|bytes_per_second| Throttle { bytes_per_second, open_at: meter.clock.start });
        loop {
            if self.ranges.is_empty() {
                signals.sleep_until(Instant::now() + LOOK_INTERVAL);
            }
            let reading = self.reading(self.ranges.clone(), Span::Fetch, deadline);
            self.read(Reading { throttle: throttle.as_mut(), ..reading }, meter, signals)?;
            if self.settings.repeat != Some(true) || is_over(deadline, signals) {
                return Ok(());
            }
            self.look()?;
        }
    }

    fn jump_about(&mut self, meter: &mut Meter, deadline: Option<Instant>, signals: &Signals) -> Result<(), Error> {
        let (start, lane) = (meter.clock.start, self.lane);
        let schedule =
            self.settings.jumps_per_second().map(|records_per_second| Schedule { start, records_per_second, lane });
        let (mut looked_at, mut jump) = (start, 0);
        while self.settings.reads.is_none_or(|reads| meter.measured.latencies_ns.len() < reads.get()) {
            if self.ranges.is_empty() || looked_at.elapsed() >= BOUNDS_INTERVAL {
                self.look()?;
                looked_at = Instant::now();
            }
            let due = schedule.map(|schedule| schedule.due_at(jump));
            if let Some(wake_at) = if self.ranges.is_empty() { Some(looked_at + LOOK_INTERVAL) } else { due } {
                signals.sleep_until(deadline.map_or(wake_at, |deadline| deadline.min(wake_at)));
            }
            if is_over(deadline, signals) {
                break;
            }
            let Some((partition, range)) = fastrand::choice(&self.ranges) else {
                // Jumps that fall due while there is nothing to read are not owed.
                jump = schedule.map_or(0, |schedule| schedule.due_by(Instant::now()));
                continue;
            };
            let ranges = vec![(*partition, fastrand::u64(range.clone())..range.end)];
            let reading = self.reading(ranges, Span::FirstRecord, deadline);
            self.read(Reading { due, bytes: reading.bytes.or(Some(1)), ..reading }, meter, signals)?;
            jump += 1;
        }
        Ok(())
    }

    /// Asks the broker what there is to read in this reader's partitions.
    fn look(&mut self) -> Result<(), Error> {
        let firsts = self.cluster.offsets(self.topic, Landmark::Start)?;
        let ends = self.cluster.offsets(self.topic, Landmark::End)?;
        let sharers = ends.len().min(self.lane.count as usize);
        let range = |(first, end): (u64, u64)| match self.kind {
            Kind::Tail => end..u64::MAX,
            _ => first.max(self.settings.first_offset())..end.min(self.settings.to.unwrap_or(u64::MAX)),
        };
        let all = firsts.into_iter().zip(ends).map(range).enumerate();
        let own = all.skip(self.lane.index as usize % sharers).step_by(sharers);
        self.ranges = own.filter(|(_, range)| !range.is_empty()).collect();
        Ok(())
    }

    fn reading(&self, ranges: Ranges, span: Span, deadline: Option<Instant>) -> Reading<'a> {
        let bytes = self.settings.bytes.map(|size| size.bytes());
        Reading { deadline, bytes, ..Reading::new(self.topic, ranges, self.settings.fetch_bytes(self.kind), span) }
    }

    fn read(&mut self, reading: Reading, meter: &mut Meter, signals: &Signals) -> Result<(), Error> {
        Consumer::new(reading, meter, signals).run(&mut self.cluster, &ProgressBar::hidden())
    }
}

fn is_over(deadline: Option<Instant>, signals: &Signals) -> bool {
    signals.is_over() || deadline.is_some_and(|deadline| Instant::now() >= deadline)
}
