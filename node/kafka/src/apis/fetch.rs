use std::time::Duration;

use firn_engine::{Fetched, Read, ReadError, ReadLimits};
use firn_io::{Moment, Stopped, now, yield_if_needed};
use firn_kafka_wire::ErrorCode;
use firn_kafka_wire::fetch::{FetchRequest, FetchResponse, FetchTopic, FetchedPartition, FetchedTopic};
use firn_records::{Codec, Offset};

use super::Api;
use super::errors::read_error;
use super::partitions::{check_leader_epoch, find_partition, find_topic};
use crate::call::Call;
use crate::close::Close;

const STORAGE_ERROR_FROM: i16 = 6;
const ZSTD_FROM: i16 = 10;
const TOPIC_IDS_FROM: i16 = 13;
const READ_COMMITTED: i8 = 1;

type Outcome = Result<Fetched, ReadError>;

impl Api for FetchRequest {
    async fn serve(self, call: &mut Call) -> Result<Option<FetchResponse>, Close> {
        // A request for a new session is answered with session 0, which says that there is none.
        if !matches!(self.session_epoch, -1 | 0) {
            return Ok(Some(FetchResponse { error_code: ErrorCode::FETCH_SESSION_ID_NOT_FOUND, ..Default::default() }));
        }
        let (mut responses, reads) = prepare(self.topics, call).await;
        let has_refusals = responses.iter().map(|topic| topic.partitions.len()).sum::<usize>() > reads.len();
        let wait = Duration::from_millis(if has_refusals { 0 } else { at_least_zero(self.max_wait_ms) as u64 });
        let max_bytes = at_least_zero(self.max_bytes).min(call.settings().max_fetch_bytes.bytes() as usize);
        let outcomes = gather(call, &reads, at_least_zero(self.min_bytes), max_bytes, wait).await?;

        let partitions = responses.iter_mut().flat_map(|topic| &mut topic.partitions);
        for (partition, outcome) in partitions.filter(|partition| !partition.error_code.is_error()).zip(outcomes) {
            match outcome {
                Ok(fetched)
                    if call.version < ZSTD_FROM && fetched.batches.iter().any(|it| it.codec() == Codec::Zstd) =>
                {
                    partition.error_code = ErrorCode::UNSUPPORTED_COMPRESSION_TYPE;
                }
                Ok(fetched) => {
                    partition.high_watermark = fetched.bounds.end.0 as i64;
                    // Without transactions every record is stable.
                    partition.last_stable_offset = partition.high_watermark;
                    partition.log_start_offset = fetched.bounds.start.0 as i64;
                    partition.aborted_transactions = (self.isolation_level == READ_COMMITTED).then(Vec::new);
                    partition.records = fetched.batches.into();
                }
                Err(error) => partition.error_code = read_error(&error, call.version >= STORAGE_ERROR_FROM),
            }
        }
        Ok(Some(FetchResponse { responses, ..Default::default() }))
    }
}

/// The reply with the refusals filled in, and a read for each of its other partitions.
async fn prepare(topics: Vec<FetchTopic>, call: &Call) -> (Vec<FetchedTopic>, Vec<Read>) {
    let catalog = call.engine().catalog();
    let mut responses = Vec::with_capacity(topics.len());
    let mut reads = Vec::with_capacity(topics.iter().map(|topic| topic.partitions.len()).sum());
    for asked in topics {
        let topic = find_topic(&catalog, &asked.topic, (call.version >= TOPIC_IDS_FROM).then_some(asked.topic_id));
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
async fn gather(
    call: &mut Call,
    reads: &[Read],
    min_bytes: usize,
    max_bytes: usize,
    wait: Duration,
) -> Result<Vec<Outcome>, Stopped> {
    let max_bytes = max_bytes.min(call.reply_room_bytes());
    let outcomes = match call.peer.park(read(call, reads, min_bytes, max_bytes, now() + wait)).await {
        Some(outcomes) => outcomes?,
        None => read(call, reads, 0, max_bytes, now()).await?,
    };
    let size_bytes = outcomes.iter().flatten().map(Fetched::size_bytes).sum();
    if size_bytes == 0 || call.try_reserve_reply(size_bytes) {
        return Ok(outcomes);
    }
    drop(outcomes);
    call.reserve_reply(size_bytes).await;
    read(call, reads, 0, size_bytes.min(max_bytes), now()).await
}

async fn read(
    call: &Call,
    reads: &[Read],
    min_bytes: usize,
    max_bytes: usize,
    deadline: Moment,
) -> Result<Vec<Outcome>, Stopped> {
    let limits = ReadLimits { max_bytes, min_bytes, deadline, memory: &call.peer.front.memory.cold_reads };
    // The lease ends here: before the caller next yields, it has charged for the records or dropped them.
    Ok(call.engine().read(reads, limits).await?.0)
}

fn at_least_zero(number: i32) -> usize {
    number.max(0) as usize
}
