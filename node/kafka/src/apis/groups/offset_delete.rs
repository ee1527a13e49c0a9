use firn_auth::Action;
use firn_front::Access;
use firn_groups::Coordinator;
use firn_kafka_wire::offset_delete::{
    OffsetDeleteRequest, OffsetDeleteResponse, OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};

use super::errors::{code, code_of};
use crate::apis::Api;
use crate::apis::partitions::{find_partition, find_topic};
use crate::apis::permissions::deny_group;
use crate::call::Call;
use crate::close::Close;

impl Api for OffsetDeleteRequest {
    async fn serve(self, call: &mut Call) -> Result<Option<OffsetDeleteResponse>, Close> {
        if let Some(error_code) = deny_group(&call.access, Action::Admin, &self.group_id) {
            return Ok(Some(OffsetDeleteResponse { error_code, ..Default::default() }));
        }
        let (shard, access) = (call.coordinator_of(&self.group_id), call.access.clone());
        Ok(Some(call.coordinate(shard, move |coordinator| delete(&self, &access, coordinator)).await?))
    }
}

fn delete(request: &OffsetDeleteRequest, access: &Access, coordinator: &mut Coordinator) -> OffsetDeleteResponse {
    let (mut topics, mut doomed) = (Vec::new(), Vec::new());
    for named in &request.topics {
        let topic = find_topic(coordinator.catalog(), access, Action::Read, &named.name, None);
        let partitions = named.partitions.iter().map(|asked| {
            let found = find_partition(topic, asked.partition_index);
            doomed.extend(found);
            OffsetDeleteResponsePartition {
                partition_index: asked.partition_index,
                error_code: found.err().unwrap_or_default(),
            }
        });
        topics.push(OffsetDeleteResponseTopic { name: named.name.clone(), partitions: partitions.collect() });
    }
    match coordinator.delete_offsets(&request.group_id, &doomed) {
        Ok(outcomes) => {
            let found =
                topics.iter_mut().flat_map(|topic| &mut topic.partitions).filter(|it| !it.error_code.is_error());
            found.zip(&outcomes).for_each(|(partition, outcome)| partition.error_code = code_of(outcome));
            OffsetDeleteResponse { topics, ..Default::default() }
        }
        Err(error) => OffsetDeleteResponse { error_code: code(&error), ..Default::default() },
    }
}
