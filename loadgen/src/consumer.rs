//! A consumer that verifies what it reads, on one thread.
//!
//! It keeps one fetch in flight to each broker, and sends the next before it verifies the last.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use firn_records::Batch;
use firn_settings::Size;
use indicatif::ProgressBar;

use crate::client::{Cluster, Fault, Fetched, Route};
use crate::error::require;
use crate::pacing::unix_ns;
use crate::record::WriterId;
use crate::report::{Span, Tally};
use crate::verifier::Verifier;
use crate::{Error, Finding};

pub const DEFAULT_FETCH_BYTES: Size = Size(1 << 20);

/// The sockets are served after verifying this much, so that verifying hardly counts in the next fetch's latency.
const VERIFY_SLICE_BYTES: usize = 128 << 10;

pub fn check_fetch_bytes(fetch_bytes: Size) -> Result<(), Error> {
    require((1..=64 << 20).contains(&fetch_bytes.0), "--fetch-bytes must be from 1 to 64MiB")
}

/// What to read. A run ends at the first limit that it meets, and verifies and counts all that it has fetched.
pub struct Reading<'a> {
    pub topic: &'a str,
    /// The offsets to read in each partition.
    pub ranges: Vec<Range<u64>>,
    pub records: Option<u64>,
    pub duration: Option<Duration>,
    pub fetch_bytes: Size,
    /// [`Span::Fetch`] or [`Span::DueToRead`].
    pub span: Span,
    /// The writer of every record, if there is only one.
    pub sole_writer: Option<WriterId>,
}

pub struct Consumer<'a> {
    reading: Reading<'a>,
    verifiers: Vec<Verifier>,
    tally: Tally,
    start: Option<Instant>,
    /// Where throughput is counted from: a reader that follows the log may wait long for its first record.
    first_unix_ns: Option<u64>,
    last_record_at: Option<Instant>,
}

impl<'a> Consumer<'a> {
    pub fn new(reading: Reading<'a>) -> Self {
        let verifier = |(index, range): (i32, &Range<u64>)| Verifier::new(index, range.start, reading.sole_writer);
        let verifiers = (0..).zip(&reading.ranges).map(verifier).collect();
        Self { reading, verifiers, tally: Tally::default(), start: None, first_unix_ns: None, last_record_at: None }
    }

    /// Reads until a limit is met, or `cancelled` is set.
    pub fn run(mut self, cluster: &mut Cluster, bar: &ProgressBar, cancelled: &AtomicBool) -> Result<Tally, Error> {
        ((), self.tally.retries) = cluster.drive(self.reading.topic, |route| self.attempt(route, bar, cancelled))?;
        Ok(self.tally)
    }

    fn attempt(&mut self, route: &mut Route, bar: &ProgressBar, cancelled: &AtomicBool) -> Result<(), Fault> {
        let start = *self.start.get_or_insert_with(Instant::now);
        let deadline = self.reading.duration.map(|duration| start + duration);
        // These run ahead of the verifiers by what has been received and not yet checked.
        let mut positions: Vec<u64> = self.verifiers.iter().map(Verifier::next_offset).collect();
        let mut asked_at = vec![Instant::now(); route.link_count()];
        for link in 0..route.link_count() {
            self.send_fetch(route, link, &positions)?;
        }
        while !self.is_done(deadline) && !cancelled.load(Ordering::Relaxed) {
            self.check_starvation(start, route.timeout())?;
            route.wait(deadline)?;
            for (link, asked_at) in asked_at.iter_mut().enumerate() {
                let Some((parts, received_at)) = route.take_fetched(link)? else { continue };
                let is_behind = parts.iter().any(|part| positions.get(part.partition) < Some(&part.end_offset));
                let batches = self.split(parts, &mut positions)?;
                if self.reading.span == Span::Fetch && !batches.is_empty() {
                    self.tally.sample(received_at - *asked_at, 1);
                    self.first_unix_ns.get_or_insert(unix_ns(*asked_at));
                }
                // A broker that is slow to reach old records answers with none. That wait belongs to the next reply.
                if !batches.is_empty() || !is_behind {
                    *asked_at = Instant::now();
                    route.note_progress();
                }
                self.send_fetch(route, link, &positions)?;
                self.verify(route, &batches, received_at)?;
                bar.set_position(self.tally.records);
            }
        }
        Ok(())
    }

    fn is_done(&self, deadline: Option<Instant>) -> bool {
        self.verifiers.iter().zip(&self.reading.ranges).all(|(verifier, range)| verifier.next_offset() >= range.end)
            || self.reading.records.is_some_and(|records| self.tally.records >= records)
            || deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    fn check_starvation(&self, start: Instant, timeout: Duration) -> Result<(), Error> {
        if self.reading.duration.is_some() || self.last_record_at.unwrap_or(start).elapsed() < timeout {
            return Ok(());
        }
        let Reading { topic, ranges, records, .. } = &self.reading;
        let expected = records.unwrap_or_else(|| ranges.iter().map(|range| range.end - range.start).sum());
        let read = self.tally.records;
        Err(Error::Failed(format!("read {read} of {expected} records of {topic:?}, then none for {timeout:?}")))
    }

    fn send_fetch(&self, route: &mut Route, link: usize, positions: &[u64]) -> Result<(), Fault> {
        let position = |partition: usize| {
            positions.get(partition).copied().filter(|position| *position < self.reading.ranges[partition].end)
        };
        route.send_fetch(link, position, self.reading.fetch_bytes.0 as i32)
    }

    /// Cuts a reply into batches by their headers alone, which is enough to know what to fetch next.
    fn split(&self, parts: Vec<Fetched>, positions: &mut [u64]) -> Result<Vec<(usize, Batch)>, Error> {
        let mut batches = Vec::new();
        for Fetched { partition, records, .. } in parts {
            let Some(position) = positions.get_mut(partition) else {
                return Err(Error::Failed(format!("the broker sent partition {partition}, which was not asked for")));
            };
            for batch in Batch::split(records) {
                let batch = batch.map_err(|error| Error::Finding {
                    partition: partition as i32,
                    offset: *position,
                    finding: Finding::Batch(error.to_string()),
                })?;
                *position = batch.end_offset().0;
                batches.push((partition, batch));
            }
        }
        Ok(batches)
    }

    fn verify(&mut self, route: &mut Route, batches: &[(usize, Batch)], received_at: Instant) -> Result<(), Fault> {
        let received_unix_ns = unix_ns(received_at);
        let mut slice_bytes = 0;
        for (partition, batch) in batches {
            if slice_bytes >= VERIFY_SLICE_BYTES {
                slice_bytes = 0;
                route.serve()?;
            }
            self.verifiers[*partition].check(batch, |_, identity| {
                self.tally.records += 1;
                if self.reading.span == Span::DueToRead {
                    self.first_unix_ns.get_or_insert(identity.due_unix_ns);
                    self.tally.sample(Duration::from_nanos(received_unix_ns.saturating_sub(identity.due_unix_ns)), 1);
                }
            })?;
            slice_bytes += batch.size_bytes();
            self.tally.bytes += batch.size_bytes() as u64;
            self.last_record_at = Some(received_at);
        }
        if let Some(first_unix_ns) = self.first_unix_ns.filter(|_| !batches.is_empty()) {
            self.tally.elapsed = Duration::from_nanos(received_unix_ns.saturating_sub(first_unix_ns));
        }
        Ok(())
    }
}
