use firn_auth::Action;
use firn_front::Access;
use firn_groups::{Caller, Commit, Coordinator};
use firn_kafka_wire::offset_commit::{
    OffsetCommitRequest, OffsetCommitResponse, OffsetCommitResponsePartition, OffsetCommitResponseTopic,
};

use super::errors::{code, code_of};
use crate::apis::Api;
use crate::apis::partitions::{find_partition, find_topic};
use crate::apis::permissions::deny_group;
use crate::call::Call;
use crate::close::Close;

impl Api for OffsetCommitRequest {
    async fn serve(self, call: &mut Call) -> Result<Option<OffsetCommitResponse>, Close> {
        let (shard, version, access) = (call.coordinator_of(&self.group_id), call.version, call.access.clone());
        Ok(Some(call.coordinate(shard, move |coordinator| commit(&self, version, &access, coordinator)).await?))
    }
}

fn commit(
    request: &OffsetCommitRequest,
    version: i16,
    access: &Access,
    coordinator: &mut Coordinator,
) -> OffsetCommitResponse {
    let (mut topics, mut commits) = (Vec::new(), Vec::new());
    let denial = deny_group(access, Action::Read, &request.group_id);
    for named in &request.topics {
        let id = (version >= 10).then_some(named.topic_id);
        let topic =
            denial.map_or_else(|| find_topic(coordinator.catalog(), access, Action::Read, &named.name, id), Err);
        let partitions = named.partitions.iter().map(|asked| {
            let found = find_partition(topic, asked.partition_index);
            commits.extend(found.map(|partition| Commit {
                partition,
                offset: asked.committed_offset,
                leader_epoch: asked.committed_leader_epoch,
                metadata: asked.committed_metadata.as_deref().unwrap_or_default(),
                retention_ms: Some(request.retention_time_ms).filter(|retention_ms| *retention_ms != -1),
            }));
            OffsetCommitResponsePartition {
                partition_index: asked.partition_index,
                error_code: found.err().unwrap_or_default(),
            }
        });
        topics.push(OffsetCommitResponseTopic {
            name: named.name.clone(),
            topic_id: named.topic_id,
            partitions: partitions.collect(),
        });
    }
    if denial.is_some() {
        return OffsetCommitResponse { topics, ..Default::default() };
    }
    let (instance_id, epoch) = (request.group_instance_id.as_deref(), request.generation_id_or_member_epoch);
    let caller = Caller { member_id: &request.member_id, instance_id, epoch };
    let outcomes = coordinator.commit(&request.group_id, caller, version >= 9, &commits);
    let found = topics.iter_mut().flat_map(|topic| &mut topic.partitions).filter(|it| !it.error_code.is_error());
    for (place, partition) in found.enumerate() {
        partition.error_code = outcomes.as_ref().map_or_else(code, |outcomes| code_of(&outcomes[place]));
    }
    OffsetCommitResponse { topics, ..Default::default() }
}
