//! Reads the partitions of a fetch, and builds their part of the reply.

use std::future::pending;
use std::time::Duration;

use firn_auth::Action;
use firn_engine::{Bounds, Fetched, Read, ReadError, ReadLimits};
use firn_io::{Moment, Stopped, now, yield_if_needed};
use firn_kafka_wire::ErrorCode;
use firn_kafka_wire::fetch::{FetchRequest, FetchTopic, FetchedPartition, FetchedTopic};
use firn_records::{Codec, Offset, PartitionId};

use super::TOPIC_IDS_FROM;
use crate::apis::errors::read_error;
use crate::apis::partitions::{check_leader_epoch, find_partition, find_topic};
use crate::call::Call;

const STORAGE_ERROR_FROM: i16 = 6;
const ZSTD_FROM: i16 = 10;
const READ_COMMITTED: i8 = 1;

type Outcome = Result<Fetched, ReadError>;

/// What a request asks of all its partitions together.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    min_bytes: usize,
    max_bytes: usize,
    deadline: Moment,
    reads_committed: bool,
}

impl Limits {
    pub fn of(request: &FetchRequest, call: &Call) -> Self {
        Self {
            min_bytes: at_least_zero(request.min_bytes),
            max_bytes: at_least_zero(request.max_bytes).min(call.settings().max_fetch_bytes.bytes() as usize),
            deadline: now() + Duration::from_millis(at_least_zero(request.max_wait_ms) as u64),
            reads_committed: request.isolation_level == READ_COMMITTED,
        }
    }

    pub fn forgo_wait(&mut self) {
        self.min_bytes = 0;
    }
}

pub(super) struct Gathered {
    pub responses: Vec<FetchedTopic>,
    /// For each partition of those that has no error.
    pub bounds: Vec<(PartitionId, Bounds)>,
}

/// `None` if `interruption` completes during the wait for records.
pub(super) async fn gather(
    topics: Vec<FetchTopic>,
    mut limits: Limits,
    call: &mut Call,
    interruption: impl Future<Output = ()>,
) -> Result<Option<Gathered>, Stopped> {
    let (mut responses, reads) = prepare(topics, call).await;
    if responses.iter().map(|topic| topic.partitions.len()).sum::<usize>() > reads.len() {
        limits.forgo_wait();
    }
    let Some(outcomes) = read_reserving(call, &reads, limits, interruption).await? else { return Ok(None) };

    let mut bounds = Vec::with_capacity(reads.len());
    let partitions = responses.iter_mut().flat_map(|topic| &mut topic.partitions);
    for ((partition, outcome), read) in partitions.filter(|it| !it.error_code.is_error()).zip(outcomes).zip(reads) {
        match outcome {
            Ok(fetched) if call.version < ZSTD_FROM && fetched.batches.iter().any(|it| it.codec() == Codec::Zstd) => {
                partition.error_code = ErrorCode::UNSUPPORTED_COMPRESSION_TYPE;
            }
            Ok(fetched) => {
                bounds.push((read.partition, fetched.bounds));
                partition.high_watermark = fetched.bounds.end.0 as i64;
                // Without transactions every record is stable.
                partition.last_stable_offset = partition.high_watermark;
                partition.log_start_offset = fetched.bounds.start.0 as i64;
                partition.aborted_transactions = limits.reads_committed.then(Vec::new);
                partition.records = fetched.batches.into();
            }
            Err(error) => partition.error_code = read_error(&error, call.version >= STORAGE_ERROR_FROM),
        }
    }
    Ok(Some(Gathered { responses, bounds }))
}

/// The reply with the refusals filled in, and a read for each of its other partitions.
async fn prepare(topics: Vec<FetchTopic>, call: &Call) -> (Vec<FetchedTopic>, Vec<Read>) {
    let catalog = call.engine().catalog();
    let mut responses = Vec::with_capacity(topics.len());
    let mut reads = Vec::with_capacity(topics.iter().map(|topic| topic.partitions.len()).sum());
    for asked in topics {
        let topic = find_topic(
            &catalog,
            &call.access,
            Action::Read,
            &asked.topic,
            (call.version >= TOPIC_IDS_FROM).then_some(asked.topic_id),
        );
        let mut partitions = Vec::with_capacity(asked.partitions.len());
        for wanted in asked.partitions {
            let read = find_partition(topic, wanted.partition).and_then(|partition| {
                check_leader_epoch(call.engine(), wanted.current_leader_epoch)?;
                let offset = u64::try_from(wanted.fetch_offset).map_err(|_| ErrorCode::OFFSET_OUT_OF_RANGE)?;
                Ok(Read { partition, offset: Offset(offset), max_bytes: at_least_zero(wanted.partition_max_bytes) })
            });
            let (partition_index, error_code) = (wanted.partition, read.err().unwrap_or_default());
            partitions.push(FetchedPartition { partition_index, error_code, high_watermark: -1, ..Default::default() });
            reads.extend(read);
        }
        responses.push(FetchedTopic { topic: asked.topic, topic_id: asked.topic_id, partitions });
        yield_if_needed().await;
    }
    (responses, reads)
}

/// Reads, waiting for records if need be, and reserves the reply's memory.
///
/// A long poll reserves nothing while it waits, so what it finds may not fit. It then lets go of the records, queues
/// for the memory and reads again.
async fn read_reserving(
    call: &mut Call,
    reads: &[Read],
    limits: Limits,
    interruption: impl Future<Output = ()>,
) -> Result<Option<Vec<Outcome>>, Stopped> {
    let limits = Limits { max_bytes: limits.max_bytes.min(call.reply_room_bytes()), ..limits };
    let at_once = Limits { min_bytes: 0, ..limits };
    let outcomes = match call.peer().park(read(call, reads, limits, interruption)).await {
        Some(outcomes) => outcomes?,
        None => read(call, reads, at_once, pending()).await?,
    };
    let size_bytes = outcomes.iter().flatten().flatten().map(Fetched::size_bytes).sum();
    if size_bytes == 0 || call.try_reserve_reply(size_bytes) {
        return Ok(outcomes);
    }
    drop(outcomes);
    call.reserve_reply(size_bytes).await;
    read(call, reads, Limits { max_bytes: size_bytes.min(limits.max_bytes), ..at_once }, pending()).await
}

async fn read(
    call: &Call,
    reads: &[Read],
    Limits { min_bytes, max_bytes, deadline, .. }: Limits,
    interruption: impl Future<Output = ()>,
) -> Result<Option<Vec<Outcome>>, Stopped> {
    let limits = ReadLimits { max_bytes, min_bytes, deadline, memory: &call.front().memory.cold_reads };
    // The lease ends here: before the caller next yields, it has charged for the records or dropped them.
    Ok(call.engine().read_unless(reads, limits, interruption).await?.map(|(outcomes, _)| outcomes))
}

fn at_least_zero(number: i32) -> usize {
    number.max(0) as usize
}
