use firn_auth::Action;
use firn_engine::OrderError;
use firn_kafka_wire::ErrorCode;
use firn_kafka_wire::delete_records::{
    DeleteRecordsPartition, DeleteRecordsPartitionResult, DeleteRecordsRequest, DeleteRecordsResponse,
    DeleteRecordsTopicResult,
};
use firn_records::Offset;

use crate::apis::Api;
use crate::apis::partitions::{find_partition, find_topic};
use crate::call::Call;
use crate::close::Close;

/// Stands for the end of the partition.
const HIGH_WATERMARK: i64 = -1;
/// What a partition takes while its new start becomes durable.
const PARTITION_BYTES: usize = 512;

impl Api for DeleteRecordsRequest {
    async fn serve(self, call: &mut Call) -> Result<Option<DeleteRecordsResponse>, Close> {
        call.reserve_reply(self.topics.iter().map(|topic| topic.partitions.len() * PARTITION_BYTES).sum()).await;
        let (catalog, mut topics, mut starts) = (call.engine().catalog(), Vec::new(), Vec::new());
        for asked in self.topics {
            let topic = find_topic(&catalog, &call.access, Action::Admin, &asked.name, None);
            let prepare = |DeleteRecordsPartition { partition_index, offset }| {
                let start = find_partition(topic, partition_index).and_then(|partition| match offset {
                    HIGH_WATERMARK => Ok((partition, None)),
                    0.. => Ok((partition, Some(Offset(offset as u64)))),
                    _ => Err(ErrorCode::OFFSET_OUT_OF_RANGE),
                });
                starts.extend(start);
                let error_code = start.err().unwrap_or_default();
                DeleteRecordsPartitionResult { partition_index, low_watermark: -1, error_code }
            };
            let partitions = asked.partitions.into_iter().map(prepare).collect();
            topics.push(DeleteRecordsTopicResult { name: asked.name, partitions });
        }
        let outcomes = call.engine().expire_before(starts).await?;
        let partitions = topics.iter_mut().flat_map(|topic| &mut topic.partitions);
        for (partition, outcome) in partitions.filter(|partition| !partition.error_code.is_error()).zip(outcomes) {
            match outcome {
                Ok(start) => partition.low_watermark = start.0 as i64,
                Err(OrderError::UnknownPartition) => partition.error_code = ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
                Err(OrderError::BeyondEnd(_)) => partition.error_code = ErrorCode::OFFSET_OUT_OF_RANGE,
                Err(OrderError::Stopping) => partition.error_code = ErrorCode::NOT_LEADER_OR_FOLLOWER,
                Err(_) => partition.error_code = ErrorCode::POLICY_VIOLATION,
            }
        }
        Ok(Some(DeleteRecordsResponse { topics, ..Default::default() }))
    }
}
