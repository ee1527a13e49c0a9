use std::collections::BTreeSet;

use firn_auth::{Action, Resource};
use firn_catalog::Catalog;
use firn_kafka_wire::ErrorCode;
use firn_kafka_wire::describe_log_dirs::{
    DescribableLogDirTopic, DescribeLogDirsPartition, DescribeLogDirsRequest, DescribeLogDirsResponse,
    DescribeLogDirsResult, DescribeLogDirsTopic,
};
use firn_records::PartitionId;

use crate::apis::Api;
use crate::apis::partitions::{find_partition, find_topic};
use crate::apis::permissions::permit;
use crate::call::Call;
use crate::close::Close;

/// What a partition takes on its way into the reply, and in it.
const PARTITION_BYTES: usize = 256;

impl Api for DescribeLogDirsRequest {
    async fn serve(self, call: &mut Call) -> Result<Option<DescribeLogDirsResponse>, Close> {
        if let Err(refusal) = permit(&call.access, Action::Read, Resource::Node) {
            return Ok(Some(DescribeLogDirsResponse { error_code: refusal.code, ..Default::default() }));
        }
        let catalog = call.engine().catalog();
        let all: usize = catalog.topics().map(|topic| topic.partitions as usize).sum();
        call.reserve_reply(if self.topics.is_none() { all * PARTITION_BYTES } else { call.request_bytes }).await;
        let ids = select(call, &catalog, self.topics.as_deref());

        let holdings = call.engine().holdings(ids.clone()).await?;
        let found: Vec<_> =
            ids.into_iter().zip(holdings).filter_map(|(id, held)| Some((id, held?.local_bytes))).collect();
        let topic = |partitions: &[(PartitionId, u64)]| {
            let partition = |&(id, size_bytes): &(PartitionId, u64)| DescribeLogDirsPartition {
                partition_index: id.index as i32,
                partition_size: size_bytes as i64,
                ..Default::default()
            };
            let name = catalog.topic_by_id(partitions[0].0.topic)?.name.as_str().into();
            Some(DescribeLogDirsTopic { name, partitions: partitions.iter().map(partition).collect() })
        };
        let (path, space) = call.engine().disk().await;
        let result = DescribeLogDirsResult {
            error_code: if space.is_some() { ErrorCode::NONE } else { ErrorCode::KAFKA_STORAGE_ERROR },
            log_dir: path.display().to_string().into(),
            topics: found.chunk_by(|(left, _), (right, _)| left.topic == right.topic).filter_map(topic).collect(),
            total_bytes: space.map_or(-1, |space| space.total_bytes as i64),
            usable_bytes: space.map_or(-1, |space| space.free_bytes as i64),
            is_cordoned: false,
        };
        Ok(Some(DescribeLogDirsResponse { results: vec![result], ..Default::default() }))
    }
}

/// Those of the named partitions that exist, or all. A topic's are in a row.
fn select(call: &Call, catalog: &Catalog, named: Option<&[DescribableLogDirTopic]>) -> Vec<PartitionId> {
    let Some(named) = named else { return catalog.topics().flat_map(|topic| topic.partition_ids()).collect() };
    let mut ids = BTreeSet::new();
    for asked in named {
        let topic = find_topic(catalog, &call.access, Action::Describe, &asked.topic, None);
        ids.extend(asked.partitions.iter().flat_map(|&index| find_partition(topic, index)));
    }
    ids.into_iter().collect()
}
