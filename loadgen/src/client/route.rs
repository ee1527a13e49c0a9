//! Connections to the leaders of one topic, and the requests that go to leaders.

use std::time::{Duration, Instant};

use bytes::Bytes;
use firn_kafka_wire::fetch::{FetchPartition, FetchRequest, FetchResponse, FetchTopic};
use firn_kafka_wire::list_offsets::{ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic};
use firn_kafka_wire::produce::{ProducePartition, ProduceRequest, ProduceResponse, ProduceTopic};
use firn_kafka_wire::{ByteString, ErrorCode};
use firn_records::TopicId;

use super::Fault;
use super::connection::{self, Connection};
use crate::Error;

const ACKS_ALL: i16 = -1;
const CONSUMER_REPLICA_ID: i32 = -1;
/// Both as in Kafka's Java consumer.
const FETCH_WAIT: Duration = Duration::from_millis(500);
const FETCH_REPLY_BYTES: i32 = 50 << 20;

/// One partition's part of a fetch.
pub struct Fetched {
    pub partition: usize,
    /// Where the partition ends at present.
    pub end_offset: u64,
    pub records: Bytes,
}

/// Holds for as long as no leader changes. A *link* is the index of one leader's connection.
pub struct Route {
    topic: ByteString,
    topic_id: TopicId,
    timeout: Duration,
    connections: Vec<Connection>,
    partitions_by_link: Vec<Vec<usize>>,
    link_by_partition: Vec<usize>,
    progressed: bool,
}

impl Route {
    /// `leaders` holds the address of each partition's leader.
    pub(super) fn open(topic: &str, topic_id: TopicId, leaders: &[&str], timeout: Duration) -> Result<Self, Fault> {
        let mut addresses = leaders.to_vec();
        addresses.sort_unstable();
        addresses.dedup();
        let link_by_partition: Vec<_> =
            leaders.iter().map(|leader| addresses.partition_point(|address| address < leader)).collect();
        let led_by = |link| (0..leaders.len()).filter(|partition| link_by_partition[*partition] == link).collect();
        let open = |address: &&str| Connection::open(address, timeout);
        Ok(Self {
            topic: topic.to_owned().into(),
            topic_id,
            timeout,
            connections: addresses.iter().map(open).collect::<Result<_, _>>()?,
            partitions_by_link: (0..addresses.len()).map(led_by).collect(),
            link_by_partition,
            progressed: false,
        })
    }

    pub fn partition_count(&self) -> usize {
        self.link_by_partition.len()
    }

    pub fn link_count(&self) -> usize {
        self.connections.len()
    }

    pub fn link_of(&self, partition: usize) -> usize {
        self.link_by_partition[partition]
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// Says that the route has done useful work, so that a later failure starts a new time-out.
    pub fn note_progress(&mut self) {
        self.progressed = true;
    }

    pub(super) fn take_progress(&mut self) -> bool {
        std::mem::take(&mut self.progressed)
    }

    /// Whether new work on `topic` can use this route.
    pub(super) fn is_free_for(&self, topic: &str) -> bool {
        &*self.topic == topic && self.connections.iter().all(Connection::is_idle)
    }

    /// Sleeps until there is traffic or `until` has come. Without `until`, a request must be in flight.
    pub fn wait(&mut self, until: Option<Instant>) -> Result<(), Fault> {
        connection::wait(&mut self.connections, until)
    }

    /// Reads and writes what can be at once.
    pub fn serve(&mut self) -> Result<(), Fault> {
        self.wait(Some(Instant::now()))
    }

    pub fn send_batch(&mut self, partition: usize, batch: Bytes) -> Result<(), Fault> {
        let partition_data = vec![ProducePartition { index: partition as i32, records: Some(batch) }];
        let request = ProduceRequest {
            transactional_id: None,
            acks: ACKS_ALL,
            timeout_ms: self.timeout.as_millis() as i32,
            topic_data: vec![ProduceTopic { name: self.topic.clone(), topic_id: self.topic_id, partition_data }],
        };
        self.connections[self.link_by_partition[partition]].send(&request)
    }

    /// When the oldest batch on `link` was acknowledged, if it has been.
    pub fn take_acknowledgement(&mut self, link: usize) -> Result<Option<Instant>, Fault> {
        let Some((reply, at)) = self.connections[link].take_reply::<ProduceResponse>()? else { return Ok(None) };
        let part = reply.responses.first().and_then(|topic| topic.partition_responses.first());
        let part = part.ok_or_else(|| Error::Failed("the broker's reply to Produce names no partition".into()))?;
        // A broker may answer a repeated batch so. It holds the batch.
        if part.error_code != ErrorCode::DUPLICATE_SEQUENCE_NUMBER {
            let doing = format_args!("append to partition {} of {:?}", part.index, &*self.topic);
            Fault::check(part.error_code, part.error_message.as_deref(), doing)?;
        }
        Ok(Some(at))
    }

    /// Fetches those partitions of `link` that `position` gives an offset for, if there are any.
    pub fn send_fetch(
        &mut self,
        link: usize,
        position: impl Fn(usize) -> Option<u64>,
        partition_max_bytes: i32,
    ) -> Result<(), Fault> {
        // A broker fills its reply in the order asked, so a fixed order could starve the last partitions.
        self.partitions_by_link[link].rotate_left(1);
        let ask = |&partition: &usize| {
            let (partition, fetch_offset) = (partition as i32, position(partition)? as i64);
            Some(FetchPartition { partition, fetch_offset, partition_max_bytes, ..Default::default() })
        };
        let partitions: Vec<_> = self.partitions_by_link[link].iter().filter_map(ask).collect();
        if partitions.is_empty() {
            return Ok(());
        }
        self.connections[link].send(&FetchRequest {
            max_wait_ms: FETCH_WAIT.min(self.timeout / 2).as_millis() as i32,
            min_bytes: 1,
            max_bytes: FETCH_REPLY_BYTES.max(partition_max_bytes),
            topics: vec![FetchTopic { topic: self.topic.clone(), topic_id: self.topic_id, partitions }],
            ..Default::default()
        })
    }

    /// The reply to the fetch on `link`, and when it arrived, if it has.
    pub fn take_fetched(&mut self, link: usize) -> Result<Option<(Vec<Fetched>, Instant)>, Fault> {
        let Some((reply, at)) = self.connections[link].take_reply::<FetchResponse>()? else { return Ok(None) };
        let topic = &*self.topic;
        Fault::check(reply.error_code, None, format_args!("read {topic:?}"))?;
        let mut parts = Vec::new();
        for part in reply.responses.into_iter().flat_map(|topic| topic.partitions) {
            Fault::check(part.error_code, None, format_args!("read partition {} of {topic:?}", part.partition_index))?;
            parts.push(Fetched {
                partition: part.partition_index as usize,
                end_offset: part.high_watermark.max(0) as u64,
                records: part.records.to_bytes(),
            });
        }
        Ok(Some((parts, at)))
    }

    /// Each partition's answer to ListOffsets.
    pub(super) fn list_offsets(&mut self, timestamp: i64) -> Result<Vec<i64>, Fault> {
        let mut offsets = vec![None; self.partition_count()];
        for (connection, partitions) in self.connections.iter_mut().zip(&self.partitions_by_link) {
            let ask = |&index| ListOffsetsPartition { partition_index: index as i32, timestamp, ..Default::default() };
            let partitions = partitions.iter().map(ask).collect();
            let reply = connection.call(&ListOffsetsRequest {
                replica_id: CONSUMER_REPLICA_ID,
                topics: vec![ListOffsetsTopic { name: self.topic.clone(), partitions }],
                timeout_ms: self.timeout.as_millis() as i32,
                ..Default::default()
            })?;
            for part in reply.topics.iter().flat_map(|topic| &topic.partitions) {
                let doing = format_args!("list offsets of partition {} of {:?}", part.partition_index, &*self.topic);
                Fault::check(part.error_code, None, doing)?;
                if let Some(offset) = offsets.get_mut(part.partition_index as usize) {
                    *offset = Some(part.offset);
                }
            }
        }
        let offsets: Option<_> = offsets.into_iter().collect();
        Ok(offsets.ok_or_else(|| Error::Failed("the broker's reply to ListOffsets leaves out a partition".into()))?)
    }
}
