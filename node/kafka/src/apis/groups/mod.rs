//! Consumer groups. A handler takes its request to the shard that has the group, and answers it there.

mod consumer_group_describe;
mod consumer_group_heartbeat;
mod delete_groups;
mod describe_groups;
mod embedded;
mod errors;
mod find_coordinator;
mod heartbeat;
mod join_group;
mod leave_group;
mod list_groups;
mod offset_commit;
mod offset_delete;
mod offset_fetch;
mod routing;
mod sync_group;

use firn_groups::Client;
use firn_kafka_wire::ByteString;
use firn_records::{PartitionId, TopicId};

pub use self::embedded::EMBEDDED;
use crate::call::Call;

/// The host is written as Kafka writes it.
fn client(call: &Call) -> Client {
    Client {
        id: call.client_id.to_string(),
        host: format!("/{}", call.peer().stream.peer_address().ip().to_canonical()),
    }
}

fn copy(text: &Option<ByteString>) -> Option<String> {
    text.as_deref().map(str::to_owned)
}

/// The partitions must come topic by topic.
fn by_topic(partitions: impl IntoIterator<Item = PartitionId>) -> Vec<(TopicId, Vec<i32>)> {
    let mut topics: Vec<(TopicId, Vec<i32>)> = Vec::new();
    for PartitionId { topic, index } in partitions {
        match topics.last_mut().filter(|(last, _)| *last == topic) {
            Some((_, indexes)) => indexes.push(index as i32),
            None => topics.push((topic, vec![index as i32])),
        }
    }
    topics
}
