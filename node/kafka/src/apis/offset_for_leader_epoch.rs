use firn_kafka_wire::ErrorCode;
use firn_kafka_wire::offset_for_leader_epoch::{
    EpochEndOffset, OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse, OffsetForLeaderPartition,
    OffsetForLeaderTopicResult,
};

use super::Api;
use super::partitions::{check_leader_epoch, find_partition, find_topic, leader_epoch};
use crate::call::Call;
use crate::close::Close;

impl Api for OffsetForLeaderEpochRequest {
    /// A data directory has had one epoch, which ends where the log does. Any other is answered as unknown.
    async fn serve(self, call: &mut Call) -> Result<Option<OffsetForLeaderEpochResponse>, Close> {
        let (engine, mut topics, mut ids) = (call.engine(), Vec::new(), Vec::new());
        let (catalog, epoch) = (engine.catalog(), leader_epoch(engine));
        for asked in self.topics {
            let topic = find_topic(&catalog, &asked.topic, None);
            let prepare = |OffsetForLeaderPartition { partition, current_leader_epoch, leader_epoch }| {
                let id = find_partition(topic, partition);
                let id = id.and_then(|id| check_leader_epoch(engine, current_leader_epoch).map(|()| id));
                let known = id.ok().filter(|_| leader_epoch == epoch);
                ids.extend(known);
                let (error_code, leader_epoch) = (id.err().unwrap_or_default(), known.map_or(-1, |_| epoch));
                EpochEndOffset { error_code, partition, leader_epoch, end_offset: -1 }
            };
            let partitions = asked.partitions.into_iter().map(prepare).collect();
            topics.push(OffsetForLeaderTopicResult { topic: asked.topic, partitions });
        }
        let partitions = topics.iter_mut().flat_map(|topic| &mut topic.partitions);
        for (partition, held) in partitions.filter(|it| it.leader_epoch == epoch).zip(engine.holdings(ids).await?) {
            match held {
                Some(held) => partition.end_offset = held.bounds.end.0 as i64,
                None => (partition.error_code, partition.leader_epoch) = (ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, -1),
            }
        }
        Ok(Some(OffsetForLeaderEpochResponse { topics, ..Default::default() }))
    }
}
