use bytes::Bytes;
use firn_auth::Action;
use firn_catalog::{OFFSETS_TOPIC, Topic};
use firn_engine::{Append, AppendError, LogAppendError, check_batch_size};
use firn_io::{off_shard, wall_ms, yield_if_needed};
use firn_kafka_wire::ErrorCode;
use firn_kafka_wire::produce::{ProduceRequest, ProduceResponse, ProducedPartition, ProducedTopic};
use firn_records::{Batch, BatchError, Checks, Codec};

use super::Api;
use super::errors::{Refusal, storage_error};
use super::partitions::{find_partition, find_topic};
use super::recoding::Recoded;
use crate::call::Call;
use crate::close::Close;

const STORAGE_ERROR_FROM: i16 = 4;
const ZSTD_FROM: i16 = 7;
const TOPIC_IDS_FROM: i16 = 13;

// Checking more than this would outlast a time slice, so it is done off the shard.
const MAX_LIGHT_BYTES: usize = 2 << 20;
const MAX_LIGHT_COMPRESSED_BYTES: usize = 16 << 10;
const MAX_LIGHT_DECOMPRESSED_BYTES: usize = 64 << 10;

impl Api for ProduceRequest {
    /// As Kafka does, which refuses versions 0 to 2 too: older librdkafka does not compress unless it sees them.
    const ADVERTISED_FROM: i16 = 0;
    const IS_PIPELINED: bool = true;

    async fn serve(self, call: &mut Call) -> Result<Option<ProduceResponse>, Close> {
        let (acks, mut recoded) = (self.acks, Recoded::default());
        let (mut responses, appends) = prepare(self, call, &mut recoded).await;
        if !appends.is_empty() {
            let durable = call.engine().append(appends, call.request_bytes);
            call.caller.is_queued.set(true);
            let outcomes = recoded.hold_until(durable).await?;
            let partitions = responses.iter_mut().flat_map(|topic| &mut topic.partition_responses);
            for (partition, outcome) in partitions.filter(|partition| !partition.error_code.is_error()).zip(outcomes) {
                match outcome {
                    Ok(appended) => {
                        partition.base_offset = appended.base_offset.0 as i64;
                        partition.log_append_time_ms = appended.timestamp_ms.unwrap_or(-1);
                        partition.log_start_offset = appended.start_offset.0 as i64;
                    }
                    Err(error) => refuse(partition, refusal(error, call.version)),
                }
            }
        }
        if acks != 0 {
            return Ok(Some(ProduceResponse { responses, ..Default::default() }));
        }
        // A closed connection makes the producer refresh its metadata.
        let mut codes = responses.iter().flat_map(|topic| &topic.partition_responses).map(|it| it.error_code);
        codes.find(|code| code.is_error()).map_or(Ok(None), |code| Err(Close::UnacknowledgedFailure(code)))
    }
}

/// The reply with the refusals filled in, and an append for each of its other partitions.
async fn prepare(request: ProduceRequest, call: &Call, recoded: &mut Recoded) -> (Vec<ProducedTopic>, Vec<Append>) {
    let catalog = call.engine().catalog();
    let mut responses = Vec::with_capacity(request.topic_data.len());
    let mut appends = Vec::with_capacity(request.topic_data.iter().map(|topic| topic.partition_data.len()).sum());
    for sent in request.topic_data {
        let topic = match request.acks {
            -1..=1 => find_topic(
                &catalog,
                &call.access,
                Action::Write,
                &sent.name,
                (call.version >= TOPIC_IDS_FROM).then_some(sent.topic_id),
            ),
            _ => Err(ErrorCode::INVALID_REQUIRED_ACKS),
        };
        let mut partition_responses = Vec::with_capacity(sent.partition_data.len());
        for data in sent.partition_data {
            let mut response = ProducedPartition { index: data.index, base_offset: -1, ..Default::default() };
            match admit(call, topic, data.index, data.records.unwrap_or_default(), recoded).await {
                Ok(append) => appends.push(append),
                Err(refusal) => refuse(&mut response, refusal),
            }
            partition_responses.push(response);
            yield_if_needed().await;
        }
        responses.push(ProducedTopic { name: sent.name, topic_id: sent.topic_id, partition_responses });
    }
    (responses, appends)
}

async fn admit(
    call: &Call,
    topic: Result<&Topic, ErrorCode>,
    index: i32,
    records: Bytes,
    recoded: &mut Recoded,
) -> Result<Append, Refusal> {
    let (partition, settings) = (find_partition(topic, index)?, &topic?.settings);
    if topic?.name == OFFSETS_TOPIC {
        return Err(Refusal::new(ErrorCode::INVALID_TOPIC_EXCEPTION, "clients cannot write to an internal topic"));
    }
    let check_size = |size_bytes| check_batch_size(size_bytes, settings).map_err(|error| refusal(error, call.version));
    check_size(records.len())?;
    let (min_timestamp_ms, max_timestamp_ms) = settings.timestamps(wall_ms()).into_inner();
    let checks = Checks {
        compressed: call.settings().checks_compressed,
        max_decompressed_bytes: call.front().memory.max_decompressed_bytes,
        needs_keys: settings.cleanup_policy.compacts,
        min_timestamp_ms,
        max_timestamp_ms,
        recoding: settings.recoding(),
    };
    let recodes = Batch::check_recodes(&records, checks);
    if recodes {
        recoded.make_room(&call.front().memory.recoded).await?;
    }
    let batch = check(call, records, checks).await.map_err(|error| {
        if matches!(error, BatchError::TooLarge { .. }) {
            call.front().memory.decompression_refusals.increment();
        }
        Refusal::new((&error).into(), error)
    })?;
    if recodes {
        check_size(batch.size_bytes())?;
        recoded.add(batch.size_bytes());
    }
    if call.version < ZSTD_FROM && batch.codec() == Codec::Zstd && checks.recoding.is_none() {
        return Err(ErrorCode::UNSUPPORTED_COMPRESSION_TYPE.into());
    }
    Ok(Append { partition, batch })
}

async fn check(call: &Call, records: Bytes, checks: Checks) -> Result<Batch, BatchError> {
    let memory = &call.front().memory;
    if Batch::check_recodes(&records, checks) {
        // Compressing can be slow at any size.
    } else if !Batch::check_decompresses(&records, checks) {
        if records.len() <= MAX_LIGHT_BYTES {
            return Batch::check(records, checks);
        }
    } else if records.len() <= MAX_LIGHT_COMPRESSED_BYTES {
        match Batch::check(records.clone(), Checks { max_decompressed_bytes: MAX_LIGHT_DECOMPRESSED_BYTES, ..checks }) {
            Err(BatchError::TooLarge { .. }) => {}
            outcome => return outcome,
        }
    }
    // Boxed, so that the future of every small request does not carry room for it.
    Box::pin(async {
        let _turn = memory.heavy_checks.acquire(1).await;
        off_shard(move || Batch::check(records, checks)).await
    })
    .await
}

fn refuse(partition: &mut ProducedPartition, refusal: Refusal) {
    (partition.error_code, partition.error_message) = (refusal.code, refusal.message);
}

fn refusal(error: AppendError, version: i16) -> Refusal {
    let code = match error {
        AppendError::UnknownPartition => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
        AppendError::TooLarge { .. } => ErrorCode::MESSAGE_TOO_LARGE,
        AppendError::LargerThanSegment { .. } => ErrorCode::RECORD_LIST_TOO_LARGE,
        AppendError::Terminated => ErrorCode::POLICY_VIOLATION,
        AppendError::Log(LogAppendError::OutOfOrderSequence { .. }) => ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER,
        AppendError::Log(LogAppendError::StaleProducerEpoch { .. }) => ErrorCode::INVALID_PRODUCER_EPOCH,
        AppendError::Log(LogAppendError::DiskFull) => storage_error(version >= STORAGE_ERROR_FROM),
        AppendError::Log(LogAppendError::Stopping) => ErrorCode::NOT_LEADER_OR_FOLLOWER,
    };
    Refusal::new(code, error)
}
