//! A consumer that verifies what it reads, on one thread.
//!
//! It keeps one fetch in flight to each broker, and sends the next before it verifies the last.

use std::ops::Range;
use std::time::{Duration, Instant};

use firn_records::Batch;
use firn_settings::Size;
use indicatif::ProgressBar;

use crate::client::{Cluster, Fault, FetchLimits, Fetched, Route};
use crate::error::require;
use crate::meter::Meter;
use crate::pacing::{Throttle, unix_ns};
use crate::record::WriterId;
use crate::report::Span;
use crate::signals::{LOOK_INTERVAL, Signals};
use crate::verifier::Verifier;
use crate::{Error, Finding};

pub const DEFAULT_FETCH_BYTES: Size = Size(1 << 20);
pub const FETCH_BYTES_MAX: i64 = 64 << 20;

/// As in Kafka's Java consumer.
const REPLY_BYTES: u64 = 50 << 20;
/// The sockets are served after verifying this much, so that verifying hardly counts in the next fetch's latency.
const VERIFY_SLICE_BYTES: usize = 128 << 10;

pub fn check_fetch_bytes(fetch_bytes: Size) -> Result<(), Error> {
    require((1..=FETCH_BYTES_MAX).contains(&fetch_bytes.0), "--fetch-bytes must be from 1 to 64MiB")
}

/// What to read. A run ends at the first limit that it meets, and verifies and counts all that it has fetched.
pub struct Reading<'a> {
    pub topic: &'a str,
    /// Partitions in rising order, each with the offsets to read.
    pub ranges: Vec<(usize, Range<u64>)>,
    pub records: Option<u64>,
    /// No fetch is sent once this much has come.
    pub bytes: Option<u64>,
    pub deadline: Option<Instant>,
    pub fetch_bytes: Size,
    /// [`Span::Fetch`], [`Span::FirstRecord`] or [`Span::DueToRead`].
    pub span: Span,
    /// When the first fetch was due, if that is not when it is sent.
    pub due: Option<Instant>,
    pub throttle: Option<&'a mut Throttle>,
    /// Whether the ranges end where [`Signals::final_ends`] will say.
    pub follows_producers: bool,
    /// The writer of every record, if there is only one.
    pub sole_writer: Option<WriterId>,
}

impl<'a> Reading<'a> {
    /// All of `ranges`, flat out.
    pub fn new(topic: &'a str, ranges: Vec<(usize, Range<u64>)>, fetch_bytes: Size, span: Span) -> Self {
        Self {
            topic,
            ranges,
            records: None,
            bytes: None,
            deadline: None,
            fetch_bytes,
            span,
            due: None,
            throttle: None,
            follows_producers: false,
            sole_writer: None,
        }
    }
}

/// A *slot* is an index into the reading's ranges.
pub struct Consumer<'a> {
    reading: Reading<'a>,
    meter: &'a mut Meter,
    signals: &'a Signals,
    verifiers: Vec<Verifier>,
    /// These run ahead of the verifiers by what has been received and not yet checked.
    positions: Vec<u64>,
    unfinished_slots: usize,
    records: u64,
    bytes: u64,
    last_record_at: Instant,
}

/// The fetches to one leader.
#[derive(Clone, Default)]
struct Feed {
    slots: Vec<usize>,
    is_fetching: bool,
    /// When the wait for the next records began.
    asked_at: Option<Instant>,
}

impl<'a> Consumer<'a> {
    pub fn new(reading: Reading<'a>, meter: &'a mut Meter, signals: &'a Signals) -> Self {
        let verifier = |(partition, range): &(usize, Range<u64>)| {
            Verifier::new(*partition as i32, range.start, reading.sole_writer)
        };
        let verifiers = reading.ranges.iter().map(verifier).collect();
        let (positions, last_record_at) = (Vec::new(), Instant::now());
        Self {
            reading,
            meter,
            signals,
            verifiers,
            positions,
            unfinished_slots: 0,
            records: 0,
            bytes: 0,
            last_record_at,
        }
    }

    /// Reads until a limit is met or the run is over.
    pub fn run(mut self, cluster: &mut Cluster, bar: &ProgressBar) -> Result<(), Error> {
        let ((), retries) = cluster.drive(self.reading.topic, |route| self.attempt(route, bar))?;
        self.meter.measured.retries += retries;
        Ok(())
    }

    fn attempt(&mut self, route: &mut Route, bar: &ProgressBar) -> Result<(), Fault> {
        self.positions = self.verifiers.iter().map(Verifier::next_offset).collect();
        self.count_unfinished();
        let asked_at = self.reading.due.filter(|_| self.records == 0);
        let mut feeds = vec![Feed { asked_at, ..Feed::default() }; route.leader_count()];
        for (slot, (partition, _)) in self.reading.ranges.iter().enumerate() {
            feeds[route.leader_of(*partition)].slots.push(slot);
        }
        while !self.is_done() {
            self.check_starvation(route.timeout())?;
            let throttled_until = self.throttled_until();
            for (link, feed) in feeds.iter_mut().enumerate() {
                self.send_fetch(route, link, feed)?;
            }
            let look_at = Instant::now() + LOOK_INTERVAL;
            route.wait([self.reading.deadline, throttled_until, Some(look_at)].into_iter().flatten().min())?;
            for (link, feed) in feeds.iter_mut().enumerate() {
                self.receive(route, link, feed)?;
            }
            bar.set_position(self.records);
        }
        Ok(())
    }

    fn receive(&mut self, route: &mut Route, link: usize, feed: &mut Feed) -> Result<(), Fault> {
        let Some((parts, received_at)) = route.take_fetched(link)? else { return Ok(()) };
        feed.is_fetching = false;
        let asked_at = feed.asked_at.unwrap_or(received_at);
        let (batches, is_behind) = self.split(parts)?;
        let is_sample =
            self.reading.span == Span::Fetch || (self.reading.span == Span::FirstRecord && self.records == 0);
        if is_sample && !batches.is_empty() {
            self.meter.sample(asked_at, received_at, 1);
        }
        // A broker that is slow to reach old records answers with none. That wait belongs to the next reply.
        if !batches.is_empty() || !is_behind {
            feed.asked_at = None;
            route.note_progress();
        }
        self.send_fetch(route, link, feed)?;
        self.verify(route, &batches, asked_at, received_at)
    }

    fn is_done(&mut self) -> bool {
        if let Some(ends) = self.signals.final_ends.get() {
            if self.reading.span != Span::DueToRead {
                return true;
            }
            if std::mem::take(&mut self.reading.follows_producers) {
                self.reading.ranges.iter_mut().for_each(|(partition, range)| range.end = ends[*partition]);
                self.count_unfinished();
                self.last_record_at = Instant::now();
            }
        }
        self.unfinished_slots == 0
            || self.signals.is_cancelled()
            || self.has_enough_bytes()
            || self.reading.records.is_some_and(|records| self.records >= records)
            || self.reading.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    fn has_enough_bytes(&self) -> bool {
        self.reading.bytes.is_some_and(|bytes| self.bytes >= bytes)
    }

    fn is_unfinished(&self, slot: usize) -> bool {
        self.positions[slot] < self.reading.ranges[slot].1.end
    }

    fn count_unfinished(&mut self) {
        self.unfinished_slots = (0..self.positions.len()).filter(|slot| self.is_unfinished(*slot)).count();
    }

    fn throttled_until(&self) -> Option<Instant> {
        self.reading.throttle.as_ref().map(|throttle| throttle.open_at).filter(|at| *at > Instant::now())
    }

    fn check_starvation(&self, timeout: Duration) -> Result<(), Error> {
        let Reading { topic, ranges, records, deadline, throttle, follows_producers, .. } = &self.reading;
        let waiting_since = throttle.iter().map(|throttle| throttle.open_at).fold(self.last_record_at, Instant::max);
        if deadline.is_some() || *follows_producers || waiting_since.elapsed() < timeout {
            return Ok(());
        }
        let expected = records.unwrap_or_else(|| ranges.iter().map(|(_, range)| range.end - range.start).sum());
        let read = self.records;
        Err(Error::Failed(format!("read {read} of {expected} records of {topic:?}, then none for {timeout:?}")))
    }

    /// Does nothing if a fetch is in flight, or none is wanted now.
    fn send_fetch(&self, route: &mut Route, link: usize, feed: &mut Feed) -> Result<(), Fault> {
        let is_held = feed.is_fetching || self.has_enough_bytes() || self.throttled_until().is_some();
        if is_held || !feed.slots.iter().any(|slot| self.is_unfinished(*slot)) {
            return Ok(());
        }
        let reply_bytes = match self.reading.throttle {
            // Large replies would turn a steady rate into bursts.
            Some(_) => 0,
            None => self.reading.bytes.map_or(REPLY_BYTES, |bytes| REPLY_BYTES.min(bytes - self.bytes)),
        };
        let lasting = self.reading.span == Span::DueToRead;
        let limits = FetchLimits {
            partition_bytes: self.reading.fetch_bytes.0 as i32,
            reply_bytes: reply_bytes as i32,
            lasting,
        };
        // A broker fills its reply in the order asked, so a fixed order could starve the last partitions.
        feed.slots.rotate_left(1);
        let slots = feed.slots.iter().filter(|slot| lasting || self.is_unfinished(**slot));
        feed.is_fetching = true;
        feed.asked_at.get_or_insert_with(Instant::now);
        route.send_fetch(link, slots.map(|slot| (self.reading.ranges[*slot].0, self.positions[*slot])), limits)
    }

    /// Cuts a reply into batches by their headers alone, which is enough to know what to fetch next.
    ///
    /// Returns also whether the broker has more.
    fn split(&mut self, parts: Vec<Fetched>) -> Result<(Vec<(usize, Batch)>, bool), Error> {
        let (mut batches, mut is_behind, bytes_before) = (Vec::new(), false, self.bytes);
        for Fetched { partition, records, end_offset } in parts {
            let Ok(slot) = self.reading.ranges.binary_search_by_key(&partition, |(partition, _)| *partition) else {
                return Err(Error::Failed(format!("the broker sent partition {partition}, which was not asked for")));
            };
            let was_unfinished = self.is_unfinished(slot);
            for batch in Batch::split(records) {
                let batch = batch.map_err(|error| Error::Finding {
                    partition: partition as i32,
                    offset: self.positions[slot],
                    finding: Finding::Batch(error.to_string()),
                })?;
                self.positions[slot] = batch.end_offset().0;
                self.bytes += batch.size_bytes() as u64;
                batches.push((slot, batch));
            }
            self.unfinished_slots -= usize::from(was_unfinished && !self.is_unfinished(slot));
            is_behind |= self.positions[slot] < end_offset;
        }
        if let Some(throttle) = &mut self.reading.throttle {
            throttle.spend(self.bytes - bytes_before, Instant::now());
        }
        Ok((batches, is_behind))
    }

    fn verify(
        &mut self,
        route: &mut Route,
        batches: &[(usize, Batch)],
        asked_at: Instant,
        received_at: Instant,
    ) -> Result<(), Fault> {
        let received_unix_ns = unix_ns(received_at);
        let is_measured = u64::from(self.meter.clock.measures(asked_at));
        // A failure of the sockets waits until the reply is checked, so that its bytes are not counted twice.
        let (mut slice_bytes, mut served) = (0, Ok(()));
        for (slot, batch) in batches {
            if slice_bytes >= VERIFY_SLICE_BYTES {
                slice_bytes = 0;
                served = served.and_then(|()| route.serve());
            }
            let (mut records, mut measured_records) = (0, 0);
            self.verifiers[*slot].check(batch, |_, identity| {
                records += 1;
                measured_records += match self.reading.span {
                    Span::DueToRead => {
                        let age = Duration::from_nanos(received_unix_ns.saturating_sub(identity.due_unix_ns));
                        self.meter.sample(received_at.checked_sub(age).unwrap_or(received_at), received_at, 1)
                    }
                    _ => is_measured,
                };
            })?;
            self.meter.count(received_at, batch.size_bytes() as u64, records, measured_records);
            slice_bytes += batch.size_bytes();
            self.records += records;
            self.last_record_at = received_at;
        }
        served
    }
}
