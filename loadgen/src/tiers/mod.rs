//! The `tiers` command: one partition, written once and read back from each place that holds it.

mod counters;
mod labels;
mod layout;
mod options;

use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;

use self::counters::{Counters, MetricsPage, Source};
use self::labels::{append_row, read_row};
use self::layout::Layout;
pub use self::options::TiersOptions;
use crate::client::{Cluster, Landmark};
use crate::consumer::{Consumer, Reading};
use crate::meter::{Clock, Meter, Tally};
use crate::pacing::{Lane, records_in};
use crate::producer::{Load, Producer};
use crate::record::WriterId;
use crate::report::{Row, Span};
use crate::signals::Signals;
use crate::{Error, Progress, Report, Target};

/// The topic is left for inspection, and empties itself after a day.
const RETENTION_MS: u64 = 86_400_000;
const EVICTION_POLL_INTERVAL: Duration = Duration::from_millis(50);
const REPEATED_PASSES_MAX: u64 = 32;

/// Creates and fills a tiered topic, waits for eviction, and measures appends and reads of each tier.
///
/// A row that the node's counters contradict is relabelled, and [`Report::passed`] is then false.
pub fn tiers(target: &Target, options: &TiersOptions, progress: Progress) -> Result<Report, Error> {
    options.check()?;
    let mut cluster = Cluster::connect(target)?;
    if !cluster.can_find(Landmark::LocalStart) {
        return Err(Error::CannotRun("the broker is too old to tell its first local offset (ListOffsets 8)".into()));
    }
    let page = options.metrics.as_ref().map(|url| MetricsPage::new(url, target)).transpose()?;
    let layout = Layout::new(options, page.as_ref().map(MetricsPage::caches).transpose()?);
    let topic = options.topic.clone().unwrap_or_else(|| format!("firn-tiers-{:08x}", fastrand::u32(..)));
    create_topic(&mut cluster, &topic, options, &layout)?;
    let mut producer = Producer::new(&mut cluster, &topic, &options.shape.into(), Lane::ONLY)?;

    let run = Run { target, options, topic: &topic, writer: producer.writer(), layout, page, progress };
    let fill = run.fill(&mut cluster, &mut producer)?;
    let boundary = run.wait_for_eviction(&mut cluster)?;
    let local = run.read_local(&mut cluster)?;
    let cold = run.read_cold(&mut cluster, boundary)?;
    let repeated = run.read_repeatedly(&mut cluster, boundary)?;
    // Last, because these appends move the boundary.
    let [appends, tail] = run.append_and_follow(&mut cluster, &mut producer)?;

    let notes = run.notes(boundary);
    Ok(Report { topic, rows: vec![appends, fill, tail, local, cold, repeated], notes })
}

fn create_topic(cluster: &mut Cluster, topic: &str, options: &TiersOptions, layout: &Layout) -> Result<(), Error> {
    if cluster.has_topic(topic)? {
        return Err(Error::CannotRun(format!("topic {topic:?} exists, and only a new one is surely cold")));
    }
    let settings = [
        ("remote.storage.enable", "true".to_owned()),
        ("segment.bytes", options.segment_bytes.0.to_string()),
        ("local.retention.bytes", layout.local_retention_bytes.to_string()),
        ("local.retention.ms", RETENTION_MS.to_string()),
        ("retention.bytes", "-1".to_owned()),
        ("retention.ms", RETENTION_MS.to_string()),
    ];
    cluster.create_topic(topic, 1, &settings)
}

struct Run<'a> {
    target: &'a Target,
    options: &'a TiersOptions,
    topic: &'a str,
    writer: WriterId,
    layout: Layout,
    page: Option<MetricsPage>,
    progress: Progress,
}

impl Run<'_> {
    fn fill(&self, cluster: &mut Cluster, producer: &mut Producer) -> Result<Row, Error> {
        let load = Load { rate: None, records: Some(self.layout.total_records), duration: None };
        let bar = self.progress.step("Filling the topic", load.records);
        let (tally, counted) = self.counting(|| self.append(cluster, producer, load, &bar))?;
        Ok(append_row(false, &tally, counted))
    }

    /// Returns the first local offset. Offload is awaited too, so that uploads do not disturb the reads.
    fn wait_for_eviction(&self, cluster: &mut Cluster) -> Result<u64, Error> {
        let Layout { evicted_before_min, offloaded_before_min, .. } = self.layout;
        let bar = self.progress.step("Waiting for offload and eviction", Some(offloaded_before_min));
        let (mut last_seen, mut moved_at) = ((0, 0), Instant::now());
        loop {
            let offloaded = match cluster.can_find(Landmark::RemoteEnd) {
                true => Some(self.offset(cluster, Landmark::RemoteEnd)?),
                false => None,
            };
            let evicted = self.offset(cluster, Landmark::LocalStart)?;
            if evicted >= evicted_before_min && offloaded.is_none_or(|offloaded| offloaded >= offloaded_before_min) {
                return Ok(evicted);
            }
            let offloaded = offloaded.unwrap_or(evicted);
            if (offloaded, evicted) != last_seen {
                (last_seen, moved_at) = ((offloaded, evicted), Instant::now());
            } else if moved_at.elapsed() >= self.options.eviction_timeout.duration() {
                return Err(Error::Failed(format!(
                    "for {}, offload has stood at offset {offloaded} of {offloaded_before_min} and eviction at \
                     {evicted} of {evicted_before_min}; check that the broker can reach its remote storage",
                    self.options.eviction_timeout
                )));
            }
            bar.set_position(offloaded);
            thread::sleep(EVICTION_POLL_INTERVAL);
        }
    }

    fn read_local(&self, cluster: &mut Cluster) -> Result<Row, Error> {
        let range = &self.layout.local;
        let bar = self.progress.step("Reading the local tier", Some(range.end - range.start));
        let (tally, counted) = self.counting(|| self.read(cluster, range.clone(), &bar))?;
        let boundary = self.offset(cluster, Landmark::LocalStart)?;
        if boundary > range.start {
            return Err(Error::Failed(format!(
                "the broker evicted up to offset {boundary}, though local.retention.bytes should keep {} onwards",
                range.start
            )));
        }
        Ok(read_row(Source::Disk, &tally, counted))
    }

    fn read_cold(&self, cluster: &mut Cluster, boundary: u64) -> Result<Row, Error> {
        let range = self.layout.cold(boundary);
        let bar = self.progress.step("Reading the remote tier", Some(range.end));
        let (tally, counted) = self.counting(|| self.read(cluster, range, &bar))?;
        Ok(read_row(Source::Bucket, &tally, counted))
    }

    fn read_repeatedly(&self, cluster: &mut Cluster, boundary: u64) -> Result<Row, Error> {
        let range = self.layout.repeated(boundary);
        let records = range.end - range.start;
        // About as many bytes as the cold row, so that the two have as many samples.
        let passes = (range.end / records).min(REPEATED_PASSES_MAX);
        let bar = self.progress.step("Reading the remote tier again", Some(passes * records));
        let unseen = ProgressBar::hidden();
        // Unmeasured, and through the margin, so that whatever a later fetch brings has been served before.
        self.read(cluster, range.start..boundary, &unseen)?;
        let (tally, counted) = self.counting(|| {
            let mut tally = Tally::default();
            for _ in 0..passes {
                tally.extend(&self.read(cluster, range.clone(), &unseen)?);
                bar.inc(records);
            }
            Ok(tally)
        })?;
        Ok(read_row(Source::ChunkCache, &tally, counted))
    }

    fn append_and_follow(&self, cluster: &mut Cluster, producer: &mut Producer) -> Result<[Row; 2], Error> {
        let records = records_in(self.options.duration.duration(), self.options.rate).max(1);
        let load = Load { rate: Some(self.options.rate), records: Some(records), duration: None };
        let start = self.layout.total_records;
        let bar = self.progress.step("Appending and following the tail", Some(records));
        let range = start..start.saturating_add(records);
        let mut follower_cluster = Cluster::connect(self.target)?;
        // Both are connected before the first record is due.
        follower_cluster.prepare(self.topic)?;
        cluster.prepare(self.topic)?;
        let signals = Signals::default();

        let ((appended, followed), counted) = self.counting(|| {
            thread::scope(|scope| {
                let following = scope.spawn(|| {
                    self.consume(&mut follower_cluster, range, Span::DueToRead, &signals, &ProgressBar::hidden())
                });
                let appended = signals.cancel_on_error(self.append(cluster, producer, load, &bar));
                let followed = following.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                Ok((appended?, followed?))
            })
        })?;
        Ok([append_row(true, &appended, counted), read_row(Source::TailCache, &followed, counted)])
    }

    fn notes(&self, boundary: u64) -> Vec<String> {
        let TiersOptions { shape, rate, fetch_bytes, .. } = self.options;
        let setting = format!(
            "One partition of {}, remote below offset {boundary}; records of {}, paced at {rate}/s; fetches of {fetch_bytes}.",
            self.topic, shape.record_bytes
        );
        let trust = match self.page {
            Some(_) => "Verified: the share of a row's bytes that the node's own counters put at the intended source.",
            None => "Without --metrics only the tier of a read is known: any of them may have been served from memory.",
        };
        vec![setting, trust.to_owned()]
    }

    /// Does `work`, and returns also how the node's counters grew meanwhile.
    fn counting<T>(&self, work: impl FnOnce() -> Result<T, Error>) -> Result<(T, Option<Counters>), Error> {
        let Some(page) = &self.page else { return Ok((work()?, None)) };
        let before = page.counters()?;
        Ok((work()?, Some(page.counters()?.since(&before))))
    }

    fn read(&self, cluster: &mut Cluster, range: Range<u64>, bar: &ProgressBar) -> Result<Tally, Error> {
        self.consume(cluster, range, Span::Fetch, &Signals::default(), bar)
    }

    fn consume(
        &self,
        cluster: &mut Cluster,
        range: Range<u64>,
        span: Span,
        signals: &Signals,
        bar: &ProgressBar,
    ) -> Result<Tally, Error> {
        let reading = Reading::new(self.topic, vec![(0, range)], self.options.fetch_bytes, span);
        let mut meter = Meter::new(Clock::starting_now());
        Consumer::new(Reading { sole_writer: Some(self.writer), ..reading }, &mut meter, signals).run(cluster, bar)?;
        Ok(meter.measured)
    }

    fn append(
        &self,
        cluster: &mut Cluster,
        producer: &mut Producer,
        load: Load,
        bar: &ProgressBar,
    ) -> Result<Tally, Error> {
        Ok(producer.run(cluster, load, Clock::starting_now(), &Signals::default(), bar)?.measured)
    }

    fn offset(&self, cluster: &mut Cluster, landmark: Landmark) -> Result<u64, Error> {
        Ok(cluster.offsets(self.topic, landmark)?[0])
    }
}
