use firn_auth::Action;
use firn_kafka_wire::ErrorCode;
use firn_kafka_wire::offset_for_leader_epoch::{
    EpochEndOffset, OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse, OffsetForLeaderPartition,
    OffsetForLeaderTopicResult,
};
use firn_records::Epoch;

use super::Api;
use super::partitions::{check_leader_epoch, find_partition, find_topic};
use crate::call::Call;
use crate::close::Close;

impl Api for OffsetForLeaderEpochRequest {
    /// A client that is beyond the end of its epoch has read records that a restore has lost.
    async fn serve(self, call: &mut Call) -> Result<Option<OffsetForLeaderEpochResponse>, Close> {
        let (engine, mut topics, mut ids) = (call.engine(), Vec::new(), Vec::new());
        let catalog = engine.catalog();
        for asked in self.topics {
            let topic = find_topic(&catalog, &call.access, Action::Describe, &asked.topic, None);
            let prepare = |OffsetForLeaderPartition { partition, current_leader_epoch, leader_epoch }| {
                let id = find_partition(topic, partition);
                let id = id.and_then(|id| check_leader_epoch(engine, current_leader_epoch).map(|()| id));
                let known = id.ok().filter(|_| leader_epoch >= 0);
                ids.extend(known);
                let (error_code, leader_epoch) = (id.err().unwrap_or_default(), known.map_or(-1, |_| leader_epoch));
                EpochEndOffset { error_code, partition, leader_epoch, end_offset: -1 }
            };
            let partitions = asked.partitions.into_iter().map(prepare).collect();
            topics.push(OffsetForLeaderTopicResult { topic: asked.topic, partitions });
        }
        let partitions = topics.iter_mut().flat_map(|topic| &mut topic.partitions);
        for (partition, epochs) in partitions.filter(|it| it.leader_epoch >= 0).zip(engine.epochs(ids).await?) {
            let asked = Epoch(std::mem::replace(&mut partition.leader_epoch, -1) as u32);
            match epochs.map(|epochs| epochs.end_of(asked)) {
                Some(Some((epoch, end))) => {
                    (partition.leader_epoch, partition.end_offset) = (epoch.0 as i32, end.0 as i64)
                }
                Some(None) => {}
                None => partition.error_code = ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            }
        }
        Ok(Some(OffsetForLeaderEpochResponse { topics, ..Default::default() }))
    }
}
