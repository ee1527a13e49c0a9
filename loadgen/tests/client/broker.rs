//! Two in-memory brokers that share one topic, and misbehave on cue.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use bytes::Bytes;
use firn_kafka_wire::api_versions::*;
use firn_kafka_wire::fetch::*;
use firn_kafka_wire::init_producer_id::*;
use firn_kafka_wire::list_offsets::*;
use firn_kafka_wire::metadata::*;
use firn_kafka_wire::produce::*;
use firn_kafka_wire::{ApiKey, ErrorCode, Request, RequestHeader, encode_response};
use firn_records::{Batch, Epoch, Offset};

pub const PARTITIONS: usize = 3;

#[derive(Default)]
pub struct State {
    pub logs: [Vec<Batch>; PARTITIONS],
    /// Every so many appends and fetches, the leaders change places.
    pub move_leaders_every: Option<usize>,
    /// Every so many appends and fetches, the work is done and the connection is closed with no reply.
    pub hang_up_every: Option<usize>,
    pub refuse_with: Option<ErrorCode>,
    pub is_silent: bool,
    /// Acknowledges appends, and keeps none.
    pub forgets: bool,
    producer_count: i64,
    /// By producer and partition.
    next_sequences: HashMap<(i64, i32), u64>,
    ports: [u16; 2],
    data_requests: usize,
}

/// Returns the address of one broker. Both live as long as the process.
pub fn start(mut state: State) -> (String, Arc<Mutex<State>>) {
    let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    state.ports = listeners.each_ref().map(|listener| listener.local_addr().unwrap().port());
    let address = format!("127.0.0.1:{}", state.ports[0]);
    let state = Arc::new(Mutex::new(state));
    for (broker, listener) in listeners.into_iter().enumerate() {
        let state = state.clone();
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let state = state.clone();
                thread::spawn(move || serve(socket, broker, &state));
            }
        });
    }
    (address, state)
}

fn serve(mut socket: TcpStream, broker: usize, state: &Mutex<State>) -> io::Result<()> {
    socket.set_nodelay(true)?;
    loop {
        let mut size = [0; 4];
        socket.read_exact(&mut size)?;
        let mut frame = vec![0; u32::from_be_bytes(size) as usize];
        socket.read_exact(&mut frame)?;
        let Some(reply) = state.lock().unwrap().answer(broker, frame.into()) else { return Ok(()) };
        socket.write_all(&reply)?;
    }
}

fn reply<R: Request>(header: &RequestHeader, body: &Bytes, answer: impl FnOnce(R) -> R::Response) -> Bytes {
    let response = answer(header.decode_body(body, 1 << 20).unwrap());
    encode_response(header.correlation_id, header.api_version, &response).unwrap().to_bytes()
}

impl State {
    fn answer(&mut self, broker: usize, mut body: Bytes) -> Option<Bytes> {
        let header = RequestHeader::decode(&mut body).unwrap();
        let data_reply = match header.api_key {
            ApiKey::API_VERSIONS => return Some(reply(&header, &body, |_: ApiVersionsRequest| versions(broker))),
            ApiKey::METADATA => return Some(reply(&header, &body, |_: MetadataRequest| self.metadata())),
            ApiKey::LIST_OFFSETS => return Some(reply(&header, &body, |request| self.list_offsets(request))),
            ApiKey::INIT_PRODUCER_ID => {
                self.producer_count += 1;
                let id = InitProducerIdResponse { producer_id: self.producer_count, ..Default::default() };
                return Some(reply(&header, &body, |_: InitProducerIdRequest| id));
            }
            _ if self.is_silent => return Some(Bytes::new()),
            ApiKey::PRODUCE => {
                let acks = header.decode_body::<ProduceRequest>(&body, 1 << 20).unwrap().acks;
                let reply = reply(&header, &body, |request| self.produce(broker, request));
                if acks == 0 { Bytes::new() } else { reply }
            }
            _ => reply(&header, &body, |request| self.fetch(broker, request)),
        };
        self.data_requests += 1;
        self.hang_up_every.is_none_or(|every| !self.data_requests.is_multiple_of(every)).then_some(data_reply)
    }

    fn leader(&self, partition: usize) -> usize {
        (partition + self.move_leaders_every.map_or(0, |every| self.data_requests / every)) % 2
    }

    fn refusal(&self, broker: usize, partition: usize) -> Option<ErrorCode> {
        self.refuse_with.or((self.leader(partition) != broker).then_some(ErrorCode::NOT_LEADER_OR_FOLLOWER))
    }

    pub fn end(&self, partition: usize) -> u64 {
        self.logs[partition].last().map_or(0, |batch| batch.end_offset().0)
    }

    fn metadata(&self) -> MetadataResponse {
        let broker = |(node_id, port): (i32, u16)| MetadataBroker {
            node_id,
            host: "127.0.0.1".into(),
            port: port.into(),
            rack: None,
        };
        let partition = |index| MetadataPartition {
            partition_index: index as i32,
            leader_id: self.leader(index) as i32,
            ..Default::default()
        };
        let topic = MetadataTopic { partitions: (0..PARTITIONS).rev().map(partition).collect(), ..Default::default() };
        let brokers = (0..).zip(self.ports).map(broker).collect();
        MetadataResponse { brokers, topics: vec![topic], ..Default::default() }
    }

    fn list_offsets(&self, request: ListOffsetsRequest) -> ListOffsetsResponse {
        let list = |asked: &ListOffsetsPartition| ListedPartition {
            partition_index: asked.partition_index,
            offset: if asked.timestamp == LATEST { self.end(asked.partition_index as usize) as i64 } else { 0 },
            ..Default::default()
        };
        let partitions = request.topics[0].partitions.iter().map(list).collect();
        ListOffsetsResponse { topics: vec![ListedTopic { partitions, ..Default::default() }], ..Default::default() }
    }

    fn produce(&mut self, broker: usize, request: ProduceRequest) -> ProduceResponse {
        let partition_responses =
            request.topic_data[0].partition_data.iter().map(|part| self.append(broker, part)).collect();
        ProduceResponse {
            responses: vec![ProducedTopic { partition_responses, ..Default::default() }],
            ..Default::default()
        }
    }

    fn append(&mut self, broker: usize, part: &ProducePartition) -> ProducedPartition {
        let (index, mut batch) = (part.index, Batch::from_stored(part.records.clone().unwrap()).unwrap());
        let (refusal, end) = (self.refusal(broker, index as usize), self.end(index as usize));
        let next = self.next_sequences.entry((batch.producer().map_or(-1, |stamp| stamp.id), index)).or_default();
        let sequence = batch.producer().map_or(*next, |stamp| stamp.first_sequence as u64);
        let refusal = refusal.or((sequence > *next).then_some(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));
        if refusal.is_none() && sequence == *next {
            *next += u64::from(batch.record_count());
            batch.place(Offset(end), Epoch(0));
            self.logs[index as usize].extend((!self.forgets).then_some(batch));
        }
        ProducedPartition { index, error_code: refusal.unwrap_or_default(), ..Default::default() }
    }

    fn fetch(&self, broker: usize, request: FetchRequest) -> FetchResponse {
        let read = |asked: &FetchPartition| {
            let partition = asked.partition as usize;
            let batches = self.logs[partition].iter().filter(|batch| batch.end_offset().0 > asked.fetch_offset as u64);
            FetchedPartition {
                partition_index: asked.partition,
                error_code: self.refusal(broker, partition).unwrap_or_default(),
                high_watermark: self.end(partition) as i64,
                records: batches.take(2).cloned().collect::<Vec<_>>().into(),
                ..Default::default()
            }
        };
        let partitions = request.topics[0].partitions.iter().map(read).collect();
        FetchResponse { responses: vec![FetchedTopic { partitions, ..Default::default() }], ..Default::default() }
    }
}

/// The second broker is old, and speaks only the lowest version of each API.
fn versions(broker: usize) -> ApiVersionsResponse {
    let all = [
        ApiVersion::of::<MetadataRequest>(),
        ApiVersion::of::<ListOffsetsRequest>(),
        ApiVersion::of::<InitProducerIdRequest>(),
        ApiVersion::of::<ProduceRequest>(),
        ApiVersion::of::<FetchRequest>(),
    ];
    let age = |api: ApiVersion| if broker == 0 { api } else { ApiVersion { max_version: api.min_version, ..api } };
    ApiVersionsResponse { api_keys: all.map(age).into(), ..Default::default() }
}
