//! A blocking Kafka client for setting rows up, for the single requests that are timed, and for the soak.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use firn_kafka_wire::create_topics::{CreateTopicsRequest, NewTopic, NewTopicConfig};
use firn_kafka_wire::delete_topics::DeleteTopicsRequest;
use firn_kafka_wire::fetch::{FetchPartition, FetchRequest, FetchTopic};
use firn_kafka_wire::init_producer_id::InitProducerIdRequest;
use firn_kafka_wire::list_offsets::{self, ListOffsetsPartition, ListOffsetsRequest, ListOffsetsTopic};
use firn_kafka_wire::produce::{ProducePartition, ProduceRequest, ProduceTopic};
use firn_kafka_wire::sasl_authenticate::SaslAuthenticateRequest;
use firn_kafka_wire::sasl_handshake::SaslHandshakeRequest;
use firn_kafka_wire::{ErrorCode, Request, ResponseHeader, encode_request};
use firn_records::{Batch, BatchBuilder, Codec};
use rustls::pki_types::ServerName;
use rustls::{ClientConnection, StreamOwned};

use super::security::{Security, USER};
use super::wait;
use crate::Result;

const TIMEOUT_MS: i32 = 30_000;
const MAX_REPLY_BYTES: usize = 64 << 20;

trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

pub struct Broker(Box<dyn Stream>);

impl Broker {
    pub fn connect_plain(address: SocketAddr) -> Result<Self> {
        Self::connect(address, None)
    }

    pub(super) fn connect(address: SocketAddr, security: Option<&Security>) -> Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(Duration::from_millis(TIMEOUT_MS as u64)))?;
        let Some(Security { tls, password, .. }) = security else { return Ok(Self(Box::new(stream))) };
        let tls = ClientConnection::new(Arc::clone(tls), ServerName::from(address.ip()))?;
        let mut broker = Self(Box::new(StreamOwned::new(tls, stream)));
        let agreed = broker.call(1, &SaslHandshakeRequest { mechanism: "PLAIN".into() })?;
        let proved = broker.call(2, &SaslAuthenticateRequest { auth_bytes: format!("\0{USER}\0{password}").into() })?;
        check("sign in as", USER, [agreed.error_code, proved.error_code].into_iter())?;
        Ok(broker)
    }

    /// Makes sure that the topic exists, and waits until each of its partitions answers.
    pub fn create_topic(&mut self, topic: &str, partitions: i32, settings: &[(&str, &str)]) -> Result<()> {
        let setting = |&(name, value): &(&str, &str)| NewTopicConfig { name: name.into(), value: Some(value.into()) };
        let new_topic = NewTopic {
            name: topic.into(),
            num_partitions: partitions,
            replication_factor: 1,
            configs: settings.iter().map(setting).collect(),
            ..Default::default()
        };
        let reply = self.call(7, &CreateTopicsRequest { topics: vec![new_topic], ..Default::default() })?;
        let codes = reply.topics.iter().map(|topic| topic.error_code);
        check("create", topic, codes.filter(|&code| code != ErrorCode::TOPIC_ALREADY_EXISTS))?;
        wait::until(&format!("the partitions of {topic}"), 5 + partitions as u64 / 10, || {
            let offsets = self.list_offsets(topic, partitions, list_offsets::LATEST)?;
            Ok(offsets.iter().all(|(code, _)| *code == ErrorCode::NONE).then_some(()))
        })
    }

    pub fn delete_topic(&mut self, topic: &str) -> Result<()> {
        let request = DeleteTopicsRequest { topic_names: vec![topic.into()], timeout_ms: TIMEOUT_MS, topics: vec![] };
        check("delete", topic, self.call(5, &request)?.responses.iter().map(|topic| topic.error_code))
    }

    /// Appends one small record to each of the first `partitions`, and waits for the acknowledgement.
    pub fn append(&mut self, topic: &str, partitions: i32) -> Result<()> {
        let mut batch = BatchBuilder::new(Codec::None);
        batch.push(SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as i64, None, Some(&[0; 100]), &[]);
        self.produce(topic, partitions, batch.finish()).map(drop)
    }

    /// The id and epoch of a new idempotent producer.
    pub fn new_producer(&mut self) -> Result<(i64, i16)> {
        let reply = self.call(4, &InitProducerIdRequest::default())?;
        check("get", "a producer id", [reply.error_code].into_iter())?;
        Ok((reply.producer_id, reply.producer_epoch))
    }

    /// Appends `batch` to each of the first `partitions`, and returns its offset in one of them.
    pub fn produce(&mut self, topic: &str, partitions: i32, batch: Bytes) -> Result<u64> {
        let partition_data =
            (0..partitions).map(|index| ProducePartition { index, records: Some(batch.clone()) }).collect();
        let topic_data = vec![ProduceTopic { name: topic.into(), partition_data, ..Default::default() }];
        let request = ProduceRequest { acks: -1, timeout_ms: TIMEOUT_MS, topic_data, ..Default::default() };
        let reply = self.call(9, &request)?;
        let mut partitions = reply.responses.iter().flat_map(|topic| &topic.partition_responses);
        check("append to", topic, partitions.clone().map(|partition| partition.error_code))?;
        let first = partitions.next().ok_or_else(|| format!("the answer to an append to {topic} is empty"))?;
        Ok(first.base_offset as u64)
    }

    /// One fetch from partition 0, with the limits of Kafka's own consumer.
    pub fn batches(&mut self, topic: &str, offset: u64) -> Result<impl Iterator<Item = Result<Batch>> + use<>> {
        let partition =
            FetchPartition { fetch_offset: offset as i64, partition_max_bytes: 1 << 20, ..Default::default() };
        let topics = vec![FetchTopic { topic: topic.into(), partitions: vec![partition], ..Default::default() }];
        let request = FetchRequest {
            replica_id: -1,
            max_wait_ms: 500,
            min_bytes: 1,
            max_bytes: 50 << 20,
            topics,
            ..Default::default()
        };
        let reply = self.call(12, &request)?;
        let mut partitions = reply.responses.iter().flat_map(|topic| &topic.partitions);
        check("fetch from", topic, partitions.clone().map(|partition| partition.error_code))?;
        let records = partitions.next().map(|partition| partition.records.to_bytes()).unwrap_or_default();
        Ok(Batch::split(records).map(|batch| -> Result<Batch> { Ok(batch?) }))
    }

    /// Fetches until a reply holds the record at `offset`.
    pub fn fetch(&mut self, topic: &str, offset: u64) -> Result<()> {
        let batch =
            wait::until(&format!("offset {offset} of {topic}"), 0, || self.batches(topic, offset)?.next().transpose())?;
        batch.verify_crc()?;
        if !(batch.base_offset().0..batch.end_offset().0).contains(&offset) {
            return Err(format!("a fetch from {topic} at offset {offset} returned other records").into());
        }
        Ok(())
    }

    /// How many records have ever been appended to the topic.
    pub fn records(&mut self, topic: &str, partitions: i32) -> Result<u64> {
        self.sum_offsets(topic, partitions, list_offsets::LATEST)
    }

    /// The offset before which partition 0 has expired.
    pub fn first_offset(&mut self, topic: &str) -> Result<u64> {
        self.sum_offsets(topic, 1, list_offsets::EARLIEST)
    }

    /// The offset before which partition 0 is in the bucket alone.
    pub fn first_local_offset(&mut self, topic: &str) -> Result<u64> {
        self.sum_offsets(topic, 1, list_offsets::EARLIEST_LOCAL)
    }

    fn sum_offsets(&mut self, topic: &str, partitions: i32, landmark: i64) -> Result<u64> {
        let offsets = self.list_offsets(topic, partitions, landmark)?;
        check("list the offsets of", topic, offsets.iter().map(|(code, _)| *code))?;
        Ok(offsets.iter().map(|(_, offset)| *offset as u64).sum())
    }

    fn list_offsets(&mut self, topic: &str, partitions: i32, timestamp: i64) -> Result<Vec<(ErrorCode, i64)>> {
        let partition = |partition_index| ListOffsetsPartition { partition_index, timestamp, ..Default::default() };
        let topics =
            vec![ListOffsetsTopic { name: topic.into(), partitions: (0..partitions).map(partition).collect() }];
        let reply = self.call(8, &ListOffsetsRequest { replica_id: -1, topics, ..Default::default() })?;
        let partitions = reply.topics.iter().flat_map(|topic| &topic.partitions);
        Ok(partitions.map(|partition| (partition.error_code, partition.offset)).collect())
    }

    fn call<R: Request>(&mut self, version: i16, request: &R) -> Result<R::Response> {
        let mut reply = self.exchange(&encode_request(0, version, "firn-bench", request)?.to_bytes())?;
        Ok(ResponseHeader::decode(&mut reply)?.decode_body(&reply, version, MAX_REPLY_BYTES)?)
    }

    fn exchange(&mut self, request: &[u8]) -> Result<Bytes> {
        self.0.write_all(request)?;
        let mut size = [0; 4];
        self.0.read_exact(&mut size)?;
        let size_bytes = u32::from_be_bytes(size) as usize;
        if size_bytes > MAX_REPLY_BYTES {
            return Err(format!("the broker announced a reply of {size_bytes} bytes").into());
        }
        let mut reply = vec![0; size_bytes];
        self.0.read_exact(&mut reply)?;
        Ok(reply.into())
    }
}

/// A refusal that may pass is an [`io::Error`], as a lost connection is.
fn check(action: &str, topic: &str, mut codes: impl Iterator<Item = ErrorCode>) -> Result<()> {
    let Some(code) = codes.find(|&code| code != ErrorCode::NONE) else { return Ok(()) };
    let why = format!("cannot {action} {topic}: {code:?}");
    Err(if code.is_retriable() { io::Error::other(why).into() } else { why.into() })
}
