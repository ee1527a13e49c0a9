//! Connections to the leaders of one topic, and the requests that go to leaders.

use std::time::{Duration, Instant};

use bytes::Bytes;
use firn_kafka_wire::fetch::{FetchPartition, FetchRequest, FetchResponse, FetchTopic};
use firn_kafka_wire::list_offsets::{ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic};
use firn_kafka_wire::produce::{ProducePartition, ProduceRequest, ProduceResponse, ProduceTopic};
use firn_kafka_wire::{ByteString, ErrorCode};
use firn_records::TopicId;

use super::connection::{self, Connection};
use super::session::Session;
use super::{Access, Fault};
use crate::Error;

const CONSUMER_REPLICA_ID: i32 = -1;
/// As in Kafka's Java consumer.
const FETCH_WAIT: Duration = Duration::from_millis(500);

/// What a fetch asks for, besides offsets.
#[derive(Clone, Copy)]
pub struct FetchLimits {
    pub partition_bytes: i32,
    pub reply_bytes: i32,
    /// Whether the same partitions will be fetched again and again, which a fetch session makes cheaper.
    pub lasting: bool,
}

/// One partition's part of a fetch.
pub struct Fetched {
    pub partition: usize,
    /// Where the partition ends at present.
    pub end_offset: u64,
    pub records: Bytes,
}

/// Holds for as long as no leader changes. A *link* is the index of one client's connection to one leader.
///
/// Links go by client and then by leader. Only Produce uses those of any client but the first.
pub struct Route {
    topic: ByteString,
    topic_id: TopicId,
    timeout: Duration,
    connections: Vec<Connection>,
    partitions_by_leader: Vec<Vec<usize>>,
    leader_by_partition: Vec<usize>,
    sessions: Vec<Session>,
    progressed: bool,
}

impl Route {
    /// `leaders` holds the address of each partition's leader.
    pub(super) fn open(
        topic: &str,
        topic_id: TopicId,
        leaders: &[&str],
        clients: usize,
        access: &Access,
        timeout: Duration,
    ) -> Result<Self, Fault> {
        let mut addresses = leaders.to_vec();
        addresses.sort_unstable();
        addresses.dedup();
        let leader_by_partition: Vec<_> =
            leaders.iter().map(|leader| addresses.partition_point(|address| address < leader)).collect();
        let led_by = |link| (0..leaders.len()).filter(|partition| leader_by_partition[*partition] == link).collect();
        let open = |address: &&str| Connection::open(address, access, timeout);
        Ok(Self {
            topic: topic.to_owned().into(),
            topic_id,
            timeout,
            connections: addresses
                .iter()
                .cycle()
                .take(clients * addresses.len())
                .map(open)
                .collect::<Result<_, _>>()?,
            partitions_by_leader: (0..addresses.len()).map(led_by).collect(),
            leader_by_partition,
            sessions: vec![Session::default(); addresses.len()],
            progressed: false,
        })
    }

    pub fn partition_count(&self) -> usize {
        self.leader_by_partition.len()
    }

    pub fn link_count(&self) -> usize {
        self.connections.len()
    }

    pub fn leader_count(&self) -> usize {
        self.partitions_by_leader.len()
    }

    pub fn leader_of(&self, partition: usize) -> usize {
        self.leader_by_partition[partition]
    }

    pub fn link(&self, client: usize, leader: usize) -> usize {
        client * self.leader_count() + leader
    }

    pub fn is_flushed(&self, link: usize) -> bool {
        self.connections[link].is_flushed()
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
        &*self.topic == topic
            && self.connections.iter().all(Connection::is_idle)
            && !self.sessions.iter().any(Session::is_open)
    }

    /// Sleeps until there is traffic or `until` has come. Without `until`, a request must be in flight.
    pub fn wait(&mut self, until: Option<Instant>) -> Result<(), Fault> {
        connection::wait(&mut self.connections, until)
    }

    /// Reads and writes what can be at once.
    pub fn serve(&mut self) -> Result<(), Fault> {
        self.wait(Some(Instant::now()))
    }

    /// Sends one request, with at most one batch for each partition.
    pub fn send_batches(
        &mut self,
        link: usize,
        acks: i16,
        batches: impl Iterator<Item = (usize, Bytes)>,
    ) -> Result<(), Fault> {
        let part = |(partition, batch)| ProducePartition { index: partition as i32, records: Some(batch) };
        let partition_data = batches.map(part).collect();
        let request = ProduceRequest {
            transactional_id: None,
            acks,
            timeout_ms: self.timeout.as_millis() as i32,
            topic_data: vec![ProduceTopic { name: self.topic.clone(), topic_id: self.topic_id, partition_data }],
        };
        let connection = &mut self.connections[link];
        if acks == 0 { connection.send_one_way(&request) } else { connection.send(&request) }
    }

    /// When the oldest request on `link`, which held `batch_count` batches, was acknowledged, if it has been.
    pub fn take_acknowledgement(&mut self, link: usize, batch_count: usize) -> Result<Option<Instant>, Fault> {
        let Some((reply, at)) = self.connections[link].take_reply::<ProduceResponse>()? else { return Ok(None) };
        let parts = || reply.responses.iter().flat_map(|topic| &topic.partition_responses);
        // A broker may answer a repeated batch so. It holds the batch.
        for part in parts().filter(|part| part.error_code != ErrorCode::DUPLICATE_SEQUENCE_NUMBER) {
            let doing = format_args!("append to partition {} of {:?}", part.index, &*self.topic);
            Fault::check(part.error_code, part.error_message.as_deref(), doing)?;
        }
        if parts().count() < batch_count {
            return Err(Error::Failed("the broker's reply to Produce leaves out a partition".into()).into());
        }
        Ok(Some(at))
    }

    /// Fetches partitions from offsets. With `lasting`, they are the same partitions each time.
    pub fn send_fetch(
        &mut self,
        link: usize,
        positions: impl Iterator<Item = (usize, u64)>,
        limits: FetchLimits,
    ) -> Result<(), Fault> {
        let session = &mut self.sessions[link];
        let ask = |(partition, offset): (usize, u64)| FetchPartition {
            partition: partition as i32,
            fetch_offset: offset as i64,
            partition_max_bytes: limits.partition_bytes,
            ..Default::default()
        };
        let partitions: Vec<_> =
            positions.filter(|(partition, offset)| session.must_name(*partition, *offset)).map(ask).collect();
        let (session_id, session_epoch) = session.next_request(limits.lasting);
        let topic = FetchTopic { topic: self.topic.clone(), topic_id: self.topic_id, partitions };
        self.connections[link].send(&FetchRequest {
            max_wait_ms: FETCH_WAIT.min(self.timeout / 2).as_millis() as i32,
            min_bytes: 1,
            max_bytes: limits.reply_bytes.max(limits.partition_bytes),
            session_id,
            session_epoch,
            topics: if topic.partitions.is_empty() { Vec::new() } else { vec![topic] },
            ..Default::default()
        })
    }

    /// The reply to the fetch on `link`, and when it arrived, if it has.
    pub fn take_fetched(&mut self, link: usize) -> Result<Option<(Vec<Fetched>, Instant)>, Fault> {
        let Some((reply, at)) = self.connections[link].take_reply::<FetchResponse>()? else { return Ok(None) };
        let topic = &*self.topic;
        Fault::check(reply.error_code, None, format_args!("read {topic:?}"))?;
        self.sessions[link].note_reply(reply.session_id);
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
        for (connection, partitions) in self.connections.iter_mut().zip(&self.partitions_by_leader) {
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
