//! Reads by offset, from whichever tier has the records.
//!
//! A first round takes what the tail caches hold, and never waits. Only if some partitions are cold does a second
//! round take a lease and read the disk and the bucket, so readers of old data cannot hold up readers of new data.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use firn_io::{Class, Lease, Moment, Permits, Stopped, now, spawn_in, timeout_at};
use firn_log::Bounds;
use firn_records::{Batch, Offset, PartitionId};
use firn_tier::TierError;
use futures_channel::oneshot::Sender;
use futures_lite::future::or;
use futures_util::FutureExt;
use futures_util::future::join_all;

use crate::engine::Engine;
use crate::hosted::Hosted;
use crate::metrics::Source;

#[derive(Clone, Copy, Debug)]
pub struct Read {
    pub partition: PartitionId,
    pub offset: Offset,
    pub max_bytes: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct ReadLimits<'a> {
    /// Over all partitions. The first batch of the answer is returned even if it exceeds either limit.
    pub max_bytes: usize,
    /// With less than this, and nothing more to be had, the read waits for new records until `deadline`.
    pub min_bytes: usize,
    pub deadline: Moment,
    /// Records from the disk or the bucket are leased from here before they are read.
    pub memory: &'a Permits,
}

#[derive(Debug)]
pub struct Fetched {
    pub bounds: Bounds,
    /// From the one that holds the offset. Empty also if the bucket was slow, or the limits were used up.
    pub batches: Vec<Batch>,
    /// `None` while it is known only that the records are not in memory.
    source: Option<Source>,
    /// Of a read from the bucket, the bytes at the front that had been served before.
    repeated_bytes: usize,
    /// And those that came from the disk cache.
    disk_cache_bytes: usize,
    latency: Duration,
}

#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum ReadError {
    #[error("there is no such partition")]
    UnknownPartition,
    #[error("the partition starts at offset {} and ends at {}", .0.start, .0.end)]
    OutOfRange(Bounds),
    /// Worth trying again.
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Damaged(String),
}

type Outcome = Result<Fetched, ReadError>;

impl Fetched {
    fn new(bounds: Bounds, batches: Vec<Batch>, source: Option<Source>) -> Self {
        Self { bounds, batches, source, repeated_bytes: 0, disk_cache_bytes: 0, latency: Duration::ZERO }
    }

    pub fn size_bytes(&self) -> usize {
        self.batches.iter().map(Batch::size_bytes).sum()
    }
}

impl Engine {
    /// An outcome for each read, and the lease to hold until the records are sent. Dropping the future cancels it.
    pub async fn read(
        self: &Rc<Self>,
        reads: &[Read],
        limits: ReadLimits<'_>,
    ) -> Result<(Vec<Outcome>, Option<Lease>), Stopped> {
        let answer = self.read_unless(reads, limits, std::future::pending()).await?;
        Ok(answer.expect("nothing interrupts it"))
    }

    /// As [`Self::read`], but `None` if `interruption` completes while it waits for new records.
    pub async fn read_unless(
        self: &Rc<Self>,
        reads: &[Read],
        limits: ReadLimits<'_>,
        interruption: impl Future<Output = ()>,
    ) -> Result<Option<(Vec<Outcome>, Option<Lease>)>, Stopped> {
        let mut interruption = std::pin::pin!(interruption);
        loop {
            let started = now();
            let max_bytes = limits.max_bytes;
            let in_memory = move |engine: &Rc<Engine>, part, answer: Sender<_>| {
                drop(answer.send(engine.read_tails(part, max_bytes)))
            };
            let mut outcomes = self.scatter(reads.to_vec(), |read| read.partition, in_memory).await?;
            let tail_latency = started.elapsed();
            let cold = share_out(reads, &mut outcomes, max_bytes, true);

            let mut lease = None;
            if !cold.is_empty() {
                let has_records = outcomes.iter().flatten().any(|fetched| !fetched.batches.is_empty());
                lease = self.read_cold(cold, &mut outcomes, limits.memory, has_records).await?;
                share_out(reads, &mut outcomes, max_bytes, false);
            }
            if is_answer(reads, &outcomes, limits.min_bytes) || now() >= limits.deadline {
                let cold_bytes = self.count(&outcomes, tail_latency);
                lease.iter_mut().for_each(|lease| lease.resize(cold_bytes));
                return Ok(Some((outcomes, lease)));
            }
            let ends = reads
                .iter()
                .zip(outcomes.into_iter().flatten())
                .map(|(read, fetched)| (read.partition, fetched.bounds.end));
            let ends = ends.collect();
            drop(lease);
            let is_interrupted = or(interruption.as_mut().map(|()| true), self.grown(ends).map(|()| false));
            if timeout_at(limits.deadline, is_interrupted).await == Some(true) {
                return Ok(None);
            }
        }
    }

    fn read_tails(&self, reads: Vec<Read>, mut max_bytes: usize) -> Vec<Outcome> {
        let mut has_records = false;
        let read = |read: Read| {
            let hosted = self.hosted(read.partition).ok_or(ReadError::UnknownPartition)?;
            let bounds = in_range(&hosted, read.offset)?;
            if read.offset == bounds.end || (has_records && max_bytes == 0) {
                return Ok(Fetched::new(bounds, Vec::new(), Some(Source::TailCache)));
            }
            let tail = (read.offset >= bounds.local)
                .then(|| hosted.local.read_tail(read.offset, read.max_bytes.min(max_bytes)));
            let Some(gathered) = tail.flatten() else { return Ok(Fetched::new(bounds, Vec::new(), None)) };
            has_records = true;
            max_bytes = max_bytes.saturating_sub(gathered.size_bytes);
            Ok(Fetched::new(bounds, gathered.batches, Some(Source::TailCache)))
        };
        reads.into_iter().map(read).collect()
    }

    async fn read_cold(
        self: &Rc<Self>,
        mut cold: Vec<(usize, Read)>,
        outcomes: &mut [Outcome],
        memory: &Permits,
        has_records: bool,
    ) -> Result<Option<Lease>, Stopped> {
        // One request takes at most a quarter. Every partition gets a part of that, as long as a part is worth a read.
        const LEAST_BYTES: usize = 128 << 10;
        let limit_bytes = memory.capacity() / 4;
        cold.truncate((limit_bytes / LEAST_BYTES).max(1));
        let each_bytes = limit_bytes / cold.len();
        cold.iter_mut().for_each(|(_, read)| read.max_bytes = read.max_bytes.min(each_bytes));
        let wanted_bytes = cold.iter().map(|(_, read)| read.max_bytes.max(LEAST_BYTES)).sum();

        let wait = self.settings.remote_wait.duration();
        let lease = match has_records {
            true => timeout_at(now() + wait, memory.acquire(wanted_bytes)).await,
            false => Some(memory.acquire(wanted_bytes).await),
        };
        if lease.is_some() {
            let (places, reads): (Vec<usize>, Vec<Read>) = cold.into_iter().unzip();
            let deadline = now() + wait;
            let stored = move |engine: &Rc<Engine>, part: Vec<Read>, answer: Sender<_>| {
                let engine = engine.clone();
                spawn_in(Class::CatchUp, async move {
                    // A read returns a whole batch even if that is far above its part. Only so much of that is kept.
                    let spare_bytes = Cell::new(2 * limit_bytes);
                    let read_within = async |read: Read| {
                        let mut fetched = engine.read_stored(read, deadline).await?;
                        match fetched.size_bytes().saturating_sub(read.max_bytes) {
                            1.. if spare_bytes.get() == 0 => fetched.batches.clear(),
                            excess_bytes => spare_bytes.update(|spare| spare.saturating_sub(excess_bytes)),
                        }
                        Ok(fetched)
                    };
                    drop(answer.send(join_all(part.into_iter().map(read_within)).await));
                });
            };
            for (place, outcome) in places.into_iter().zip(self.scatter(reads, |read| read.partition, stored).await?) {
                outcomes[place] = outcome;
            }
        }
        Ok(lease)
    }

    async fn read_stored(&self, read: Read, remote_deadline: Moment) -> Outcome {
        let (started, hosted) = (now(), self.hosted(read.partition).ok_or(ReadError::UnknownPartition)?);
        loop {
            let bounds = in_range(&hosted, read.offset)?;
            let attempt = if read.offset < bounds.local {
                match timeout_at(remote_deadline, hosted.remote.read(read.offset, read.max_bytes)).await {
                    None => Ok(Fetched::new(bounds, Vec::new(), Some(Source::Bucket))),
                    Some(outcome) => outcome.map_err(Failure::from).map(|remote| {
                        let source = match (remote.bucket_bytes, remote.disk_bytes) {
                            (0, 0) => Source::ChunkCache,
                            (0, _) => Source::DiskCache,
                            _ => Source::Bucket,
                        };
                        Fetched {
                            repeated_bytes: remote.cached_bytes,
                            disk_cache_bytes: remote.disk_bytes,
                            ..Fetched::new(bounds, remote.batches, Some(source))
                        }
                    }),
                }
            } else {
                let outcome = self.log.read(&hosted.local, read.offset, read.max_bytes).await;
                outcome
                    .map_err(Failure::from)
                    .map(|gathered| Fetched::new(bounds, gathered.batches, Some(Source::Disk)))
            };
            match attempt {
                // A deleted partition's bounds are those of an empty one.
                Ok(_) if hosted.is_deleted.get() => return Err(ReadError::UnknownPartition),
                // The end is taken anew, as it must not lie before the last batch.
                Ok(fetched) => {
                    return Ok(Fetched { bounds: hosted.local.bounds(), latency: started.elapsed(), ..fetched });
                }
                Err(failure) => self.explain(&hosted, bounds, failure)?,
            }
        }
    }

    /// `Ok` if the records have moved since `before` was taken, so that it is worth looking again.
    pub(crate) fn explain(&self, hosted: &Hosted, before: Bounds, failure: Failure) -> Result<(), ReadError> {
        let bounds = hosted.local.bounds();
        let error = match failure {
            _ if hosted.is_deleted.get() => return Err(ReadError::UnknownPartition),
            Failure::Moved if (bounds.start, bounds.local) != (before.start, before.local) => return Ok(()),
            Failure::Moved => {
                ReadError::Damaged(format!("neither tier holds records from before offset {}", bounds.local))
            }
            Failure::Failed(error) => error,
        };
        self.metrics.read_errors.increment();
        hosted.complain(&error);
        Err(error)
    }

    /// Counts an answer in the metrics, and returns how much of it is not from a tail cache.
    fn count(&self, outcomes: &[Outcome], tail_latency: Duration) -> usize {
        let (mut cold_bytes, mut tail_bytes) = (0, 0);
        for fetched in outcomes.iter().flatten().filter(|fetched| !fetched.batches.is_empty()) {
            let (size_bytes, source) = (fetched.size_bytes(), fetched.source.expect("records have a source"));
            if source == Source::TailCache {
                tail_bytes += size_bytes;
                continue;
            }
            let repeated_bytes = fetched.repeated_bytes.min(size_bytes);
            self.metrics.read_bytes[Source::ChunkCache as usize].add(repeated_bytes as u64);
            let disk_cache_bytes = fetched.disk_cache_bytes.min(size_bytes - repeated_bytes);
            self.metrics.read_bytes[Source::DiskCache as usize].add(disk_cache_bytes as u64);
            self.metrics.read_bytes[source as usize].add((size_bytes - repeated_bytes - disk_cache_bytes) as u64);
            self.metrics.read_latency[source as usize].record(fetched.latency);
            cold_bytes += size_bytes;
        }
        if tail_bytes > 0 {
            self.metrics.read_bytes[Source::TailCache as usize].add(tail_bytes as u64);
            self.metrics.read_latency[Source::TailCache as usize].record(tail_latency);
        }
        cold_bytes
    }
}

/// A failed read of either tier.
pub(crate) enum Failure {
    Moved,
    Failed(ReadError),
}

impl From<firn_log::ReadError> for Failure {
    fn from(error: firn_log::ReadError) -> Self {
        match error {
            firn_log::ReadError::Moved => Self::Moved,
            firn_log::ReadError::Damaged { .. } => Self::Failed(ReadError::Damaged(error.to_string())),
            firn_log::ReadError::Disk(_) => Self::Failed(ReadError::Unavailable(error.to_string())),
        }
    }
}

impl From<TierError> for Failure {
    fn from(error: TierError) -> Self {
        match error {
            TierError::Moved => Self::Moved,
            TierError::Damaged { .. } => Self::Failed(ReadError::Damaged(error.to_string())),
            _ => Self::Failed(ReadError::Unavailable(error.to_string())),
        }
    }
}

fn in_range(hosted: &Hosted, offset: Offset) -> Result<Bounds, ReadError> {
    let bounds = hosted.local.bounds();
    if (bounds.start..=bounds.end).contains(&offset) { Ok(bounds) } else { Err(ReadError::OutOfRange(bounds)) }
}

/// Applies the limits in the order of the request, and returns what the partitions that have yet to be read may take.
/// Those are likely to use all of it, so it is set aside for them if `sets_aside`.
fn share_out(reads: &[Read], outcomes: &mut [Outcome], mut left_bytes: usize, sets_aside: bool) -> Vec<(usize, Read)> {
    let (mut cold, mut is_first) = (Vec::new(), true);
    for (place, (read, outcome)) in reads.iter().zip(outcomes).enumerate() {
        let Ok(fetched) = outcome else { continue };
        let mut allowed_bytes = read.max_bytes.min(left_bytes);
        if sets_aside && fetched.source.is_none() && (allowed_bytes > 0 || (is_first && cold.is_empty())) {
            cold.push((place, Read { max_bytes: allowed_bytes, ..*read }));
            left_bytes -= allowed_bytes;
        }
        let fits = |batch: &&Batch| {
            let fits = std::mem::take(&mut is_first) || batch.size_bytes() <= allowed_bytes;
            if fits {
                allowed_bytes = allowed_bytes.saturating_sub(batch.size_bytes());
                left_bytes = left_bytes.saturating_sub(batch.size_bytes());
            }
            fits
        };
        let count = fetched.batches.iter().take_while(fits).count();
        fetched.batches.truncate(count);
    }
    cold
}

/// Whether there is no point in waiting: there is enough, or an error, or more than the limits let through.
fn is_answer(reads: &[Read], outcomes: &[Outcome], min_bytes: usize) -> bool {
    let mut size_bytes = 0;
    for (read, outcome) in reads.iter().zip(outcomes) {
        let Ok(fetched) = outcome else { return true };
        if fetched.batches.last().map_or(read.offset, Batch::end_offset) < fetched.bounds.end {
            return true;
        }
        size_bytes += fetched.size_bytes();
    }
    size_bytes >= min_bytes
}
