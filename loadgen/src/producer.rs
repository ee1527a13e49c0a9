//! An idempotent producer that keeps to a schedule, on one thread.
//!
//! It never lingers: a batch holds whatever is due when a request may be sent. After any retriable failure it looks
//! up the leaders again and repeats what was not acknowledged, which idempotence makes safe.

use std::collections::VecDeque;
use std::num::NonZeroU64;
use std::ops::Range;
use std::time::{Duration, Instant};

use bytes::Bytes;
use firn_records::{BatchBuilder, Codec};
use firn_settings::Size;
use indicatif::ProgressBar;

use crate::Error;
use crate::client::{Cluster, Fault, ProducerId, Route};
use crate::error::require;
use crate::pacing::{PreciseTimers, Schedule, unix_ns};
use crate::record::{Identity, RECORD_BYTES_MIN, WriterId};
use crate::report::Tally;

/// A broker remembers this many batches of a producer and partition. More in flight could not be repeated safely.
const IN_FLIGHT_MAX: u8 = 5;
const BATCH_BYTES_MAX: u64 = 64 << 20;
/// At most this much is added to a value to make it a record, and to records to make them a stored batch.
const RECORD_OVERHEAD_BYTES: u64 = 24;
const BATCH_OVERHEAD_BYTES: u64 = 128;

/// The size of records and requests.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Shape {
    /// The size of a record's value
    #[arg(long, default_value_t = Self::default().record_bytes, value_name = "SIZE")]
    pub record_bytes: Size,
    /// The most that one batch holds
    #[arg(long, default_value_t = Self::default().batch_bytes, value_name = "SIZE")]
    pub batch_bytes: Size,
    /// Requests in flight to each broker, from 1 to 5
    #[arg(long, default_value_t = Self::default().in_flight, value_name = "N")]
    pub in_flight: u8,
}

impl Default for Shape {
    fn default() -> Self {
        Self { record_bytes: Size(1 << 10), batch_bytes: Size(256 << 10), in_flight: IN_FLIGHT_MAX }
    }
}

impl Shape {
    pub(crate) fn check(&self) -> Result<(), Error> {
        let sizes = RECORD_BYTES_MIN as u64..=BATCH_BYTES_MAX;
        require(sizes.contains(&self.record_bytes.bytes()), "--record-bytes must be from 40 to 64MiB")?;
        require(self.batch_bytes.bytes() <= BATCH_BYTES_MAX, "--batch-bytes must be at most 64MiB")?;
        require((1..=IN_FLIGHT_MAX).contains(&self.in_flight), "--in-flight must be from 1 to 5")
    }

    /// How many records a full batch holds. A record larger than a batch travels alone.
    pub(crate) fn batch_records(&self) -> u64 {
        let room_bytes = self.batch_bytes.bytes().saturating_sub(BATCH_OVERHEAD_BYTES);
        (room_bytes / (self.record_bytes.bytes() + RECORD_OVERHEAD_BYTES)).max(1)
    }

    /// The most room that `records` records take in a log, if they are sent in full batches.
    pub(crate) fn stored_bytes_max(&self, records: u64) -> u64 {
        let batches = records.div_ceil(self.batch_records());
        records * (self.record_bytes.bytes() + RECORD_OVERHEAD_BYTES) + batches * BATCH_OVERHEAD_BYTES
    }
}

/// How fast and for how long to write. A run ends at the first limit that it meets.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    /// Records a second; `None` is flat out.
    pub rate: Option<NonZeroU64>,
    pub records: Option<u64>,
    pub duration: Option<Duration>,
}

/// One writer to one topic. Its sequences go on from one run to the next.
pub struct Producer {
    topic: String,
    shape: Shape,
    id: ProducerId,
    writer: WriterId,
    partitions: Vec<Partition>,
    next_partition: usize,
    value: Vec<u8>,
}

#[derive(Clone, Default)]
struct Partition {
    next_sequence: u64,
    /// Oldest first.
    unacknowledged: VecDeque<Made>,
    /// How many of those the present connection has been given.
    sent: usize,
    /// A broker lets an unknown producer begin at any sequence, so a second batch could overtake a refused first one.
    known_to_broker: bool,
}

#[derive(Clone)]
struct Made {
    batch: Bytes,
    /// The places of its records in the run's schedule.
    indexes: Range<u64>,
    at: Instant,
}

/// The state of one run.
struct Run<'a> {
    load: Load,
    start: Instant,
    made_records: u64,
    tally: Tally,
    bar: &'a ProgressBar,
}

impl Run<'_> {
    fn schedule(&self) -> Option<Schedule> {
        self.load.rate.map(|records_per_second| Schedule { start: self.start, records_per_second })
    }

    fn records_left(&self, now: Instant) -> u64 {
        if self.load.duration.is_some_and(|duration| now - self.start >= duration) {
            return 0;
        }
        self.load.records.unwrap_or(u64::MAX) - self.made_records
    }

    fn records_due(&self, now: Instant) -> u64 {
        let due = self.schedule().map_or(u64::MAX, |schedule| schedule.due_by(now) - self.made_records);
        due.min(self.records_left(now))
    }

    fn acknowledge(&mut self, made: Made, at: Instant) {
        let records = made.indexes.end - made.indexes.start;
        match self.schedule() {
            Some(schedule) => made.indexes.for_each(|index| self.tally.sample(at - schedule.due_at(index), 1)),
            None => self.tally.sample(at - made.at, records),
        }
        self.tally.records += records;
        self.tally.bytes += made.batch.len() as u64;
        self.tally.elapsed = at - self.start;
        self.bar.inc(records);
    }
}

impl Producer {
    pub fn new(cluster: &mut Cluster, topic: &str, shape: Shape) -> Result<Self, Error> {
        let partition_count = cluster.prepare(topic)?;
        Ok(Self {
            topic: topic.to_owned(),
            shape,
            id: cluster.new_producer_id()?,
            writer: WriterId(fastrand::u64(..)),
            partitions: vec![Partition::default(); partition_count],
            next_partition: 0,
            value: vec![0; shape.record_bytes.bytes() as usize],
        })
    }

    pub fn writer(&self) -> WriterId {
        self.writer
    }

    /// Writes `load`, and returns once all of it is acknowledged.
    pub fn run(&mut self, cluster: &mut Cluster, load: Load, bar: &ProgressBar) -> Result<Tally, Error> {
        let _timers = PreciseTimers::enable();
        let topic = self.topic.clone();
        let mut run = None;
        let ((), retries) = cluster.drive(&topic, |route| {
            // The clock starts once the first connections stand, and runs on through failures.
            let begin = || Run { load, start: Instant::now(), made_records: 0, tally: Tally::default(), bar };
            self.attempt(route, run.get_or_insert_with(begin))
        })?;
        let mut tally = run.expect("an attempt succeeded").tally;
        tally.retries = retries;
        Ok(tally)
    }

    fn attempt(&mut self, route: &mut Route, run: &mut Run) -> Result<(), Fault> {
        // For each link, the partitions of the requests in flight, in the order in which they will be answered.
        let mut in_flight = vec![VecDeque::new(); route.link_count()];
        for index in 0..self.partitions.len() {
            self.partitions[index].sent = 0;
            self.send_made(route, &mut in_flight, index)?;
        }
        loop {
            let wake_at = self.send_due(route, &mut in_flight, run)?;
            if run.records_left(Instant::now()) == 0 && in_flight.iter().all(VecDeque::is_empty) {
                return Ok(());
            }
            route.wait(wake_at)?;
            for (link, in_flight) in in_flight.iter_mut().enumerate() {
                while let Some(at) = route.take_acknowledgement(link)? {
                    let partition = &mut self.partitions[in_flight.pop_front().expect("a reply has a request")];
                    run.acknowledge(partition.unacknowledged.pop_front().expect("a request has a batch"), at);
                    partition.sent -= 1;
                    partition.known_to_broker = true;
                    route.note_progress();
                }
            }
        }
    }

    /// Sends until nothing is due or a window is full. In the first case, returns when the next record is due.
    fn send_due(
        &mut self,
        route: &mut Route,
        in_flight: &mut [VecDeque<usize>],
        run: &mut Run,
    ) -> Result<Option<Instant>, Fault> {
        loop {
            let (index, now) = (self.next_partition, Instant::now());
            let partition = &self.partitions[index];
            let window_is_full = in_flight[route.link_of(index)].len() >= self.shape.in_flight.into()
                || (partition.sent > 0 && !partition.known_to_broker);
            if window_is_full || run.records_left(now) == 0 {
                return Ok(None);
            }
            let records = run.records_due(now).min(self.shape.batch_records());
            if records == 0 {
                return Ok(run.schedule().map(|schedule| schedule.due_at(run.made_records)));
            }
            self.make_batch(index, run.made_records..run.made_records + records, run.schedule(), now);
            run.made_records += records;
            self.next_partition = (index + 1) % self.partitions.len();
            self.send_made(route, in_flight, index)?;
        }
    }

    fn send_made(&mut self, route: &mut Route, in_flight: &mut [VecDeque<usize>], index: usize) -> Result<(), Fault> {
        let partition = &mut self.partitions[index];
        while let Some(made) = partition.unacknowledged.get(partition.sent) {
            route.send_batch(index, made.batch.clone())?;
            in_flight[route.link_of(index)].push_back(index);
            partition.sent += 1;
        }
        Ok(())
    }

    fn make_batch(&mut self, index: usize, indexes: Range<u64>, schedule: Option<Schedule>, now: Instant) {
        let partition = &mut self.partitions[index];
        let capacity_bytes = self.shape.stored_bytes_max(indexes.end - indexes.start);
        let mut builder = BatchBuilder::with_capacity(Codec::None, capacity_bytes as usize);
        // Kafka's sequence wraps from i32::MAX to 0.
        builder.producer(self.id.id, self.id.epoch, partition.next_sequence as i32 & i32::MAX);
        let now_unix_ns = unix_ns(now);
        for place in indexes.clone() {
            let due_unix_ns = schedule.map_or(now_unix_ns, |schedule| unix_ns(schedule.due_at(place)));
            Identity { writer: self.writer, partition: index as i32, sequence: partition.next_sequence, due_unix_ns }
                .write(&mut self.value);
            builder.push((due_unix_ns / 1_000_000) as i64, None, Some(&self.value), &[]);
            partition.next_sequence += 1;
        }
        partition.unacknowledged.push_back(Made { batch: builder.finish(), indexes, at: now });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn latency_counts_from_when_a_record_was_due_and_not_from_when_it_was_sent() {
        let (start, bar) = (Instant::now(), ProgressBar::hidden());
        let load = Load { rate: NonZeroU64::new(10), records: Some(20), duration: None };
        let mut run = Run { load, start, made_records: 0, tally: Tally::default(), bar: &bar };
        let after_stall = start + Duration::from_secs(1);
        assert_eq!(run.records_due(after_stall), 11);
        assert_eq!(run.records_due(start + Duration::from_secs(60)), 20);

        run.acknowledge(Made { batch: Bytes::new(), indexes: 0..11, at: after_stall }, after_stall);
        let latency = crate::Row::new("", "", crate::Span::DueToAck, &run.tally).latency.unwrap();
        assert_eq!((latency.p50_ms.floor(), latency.max_ms.floor()), (500.0, 1000.0));
    }

    #[test]
    fn a_full_batch_stays_within_its_limit() {
        for record_bytes in [40, 1 << 10, 100_000] {
            let shape = Shape { record_bytes: Size(record_bytes), ..Shape::default() };
            let mut builder = BatchBuilder::new(Codec::None);
            for index in 0..shape.batch_records() {
                builder.push(index as i64 * 1_000_000, None, Some(&vec![0; record_bytes as usize]), &[]);
            }
            let bound_bytes = shape.stored_bytes_max(shape.batch_records());
            assert!(builder.size_bytes() as u64 <= bound_bytes && bound_bytes <= shape.batch_bytes.bytes());
        }
    }
}
