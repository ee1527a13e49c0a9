use std::collections::HashMap;
use std::time::Duration;

use firn_auth::Action;
use firn_engine::{Epochs, Found, Query, ReadError};
use firn_io::{timeout, yield_if_needed};
use firn_kafka_wire::ErrorCode;
use firn_kafka_wire::list_offsets::{
    EARLIEST, EARLIEST_LOCAL, EARLIEST_PENDING_UPLOAD, LATEST, LATEST_TIERED, ListOffsetsRequest, ListOffsetsResponse,
    ListedPartition, ListedTopic, MAX_TIMESTAMP,
};
use firn_records::PartitionId;

use super::Api;
use super::errors::read_error;
use super::partitions::{check_leader_epoch, find_partition, find_topic};
use crate::call::Call;
use crate::close::Close;

/// How long a search by time may take, unless the request allows less.
const MAX_SEARCH: Duration = Duration::from_secs(30);

/// Queries, each with the places of its topic and partition in the reply.
type Questions = (Vec<(usize, usize)>, Vec<(PartitionId, Query)>);

impl Api for ListOffsetsRequest {
    async fn serve(self, call: &mut Call) -> Result<Option<ListOffsetsResponse>, Close> {
        let (mut topics, landmarks, searches) = prepare(&self, call).await;
        let asked = u64::try_from(self.timeout_ms).ok().filter(|ms| *ms > 0).map(Duration::from_millis);
        let search_patience = asked.unwrap_or(MAX_SEARCH).min(MAX_SEARCH);
        // Landmarks are known at once, so a silent bucket fails the searches alone.
        for ((places, queries), patience) in [(searches, search_patience), (landmarks, Duration::MAX)] {
            if queries.is_empty() {
                continue;
            }
            // Until a restore there is one epoch, and no need to ask the shards.
            let asked = queries.iter().map(|(partition, _)| *partition).filter(|_| call.engine().epoch().0 > 0);
            let mut histories = call.engine().epochs(asked.collect()).await?.into_iter();
            let outcomes = timeout(patience, call.engine().look_up(queries)).await.transpose()?;
            let mut outcomes = outcomes.into_iter().flatten();
            for (topic, partition) in places {
                fill(&mut topics[topic].partitions[partition], outcomes.next(), histories.next().flatten());
            }
        }
        Ok(Some(ListOffsetsResponse { topics, ..Default::default() }))
    }
}

/// The reply with the refusals filled in, the queries for landmarks, and those that have to read records.
async fn prepare(request: &ListOffsetsRequest, call: &Call) -> (Vec<ListedTopic>, Questions, Questions) {
    let mut mentions: HashMap<(&str, i32), usize> = HashMap::new();
    for topic in &request.topics {
        // The name is cut, so that one of 32 KiB is not hashed for each of its partitions. No such topic exists.
        let name = &topic.name[..topic.name.floor_char_boundary(256)];
        topic.partitions.iter().for_each(|asked| *mentions.entry((name, asked.partition_index)).or_default() += 1);
        yield_if_needed().await;
    }
    let catalog = call.engine().catalog();
    let (mut topics, mut landmarks, mut searches) = (Vec::new(), Questions::default(), Questions::default());
    for named in &request.topics {
        let (topic, mut partitions) =
            (find_topic(&catalog, &call.access, Action::Describe, &named.name, None), Vec::new());
        for asked in &named.partitions {
            let question = find_partition(topic, asked.partition_index).and_then(|partition| {
                if mentions.get(&(&named.name, asked.partition_index)) != Some(&1) {
                    return Err(ErrorCode::INVALID_REQUEST);
                }
                check_leader_epoch(call.engine(), asked.current_leader_epoch)?;
                Ok((partition, query(asked.timestamp, call.version).ok_or(ErrorCode::UNSUPPORTED_VERSION)?))
            });
            if let Ok(question @ (_, query)) = question {
                let is_search = matches!(query, Query::Time(_) | Query::MaxTimestamp);
                let (places, queries) = if is_search { &mut searches } else { &mut landmarks };
                places.push((topics.len(), partitions.len()));
                queries.push(question);
            }
            let (partition_index, error_code) = (asked.partition_index, question.err().unwrap_or_default());
            partitions.push(ListedPartition { partition_index, error_code, ..Default::default() });
        }
        topics.push(ListedTopic { name: named.name.clone(), partitions });
        yield_if_needed().await;
    }
    (topics, landmarks, searches)
}

fn query(timestamp: i64, version: i16) -> Option<Query> {
    match (timestamp, version) {
        (0.., _) => Some(Query::Time(timestamp)),
        (LATEST, _) => Some(Query::End),
        (EARLIEST, _) => Some(Query::Start),
        (MAX_TIMESTAMP, 7..) => Some(Query::MaxTimestamp),
        (EARLIEST_LOCAL, 8..) => Some(Query::Local),
        (LATEST_TIERED, 9..) => Some(Query::LastOffloaded),
        (EARLIEST_PENDING_UPLOAD, 11..) => Some(Query::FirstToOffload),
        _ => None,
    }
}

/// `outcome` is `None` if the time ran out.
fn fill(partition: &mut ListedPartition, outcome: Option<Result<Option<Found>, ReadError>>, epochs: Option<Epochs>) {
    match outcome {
        Some(Ok(Some(found))) => {
            partition.offset = found.offset.0 as i64;
            partition.timestamp = found.timestamp_ms.unwrap_or(-1);
            partition.leader_epoch = epochs.map_or(0, |epochs| epochs.at(found.offset).0 as i32);
        }
        Some(Ok(None)) => {}
        Some(Err(error)) => partition.error_code = read_error(&error, true),
        None => partition.error_code = ErrorCode::REQUEST_TIMED_OUT,
    }
}
