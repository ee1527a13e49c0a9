//! A blocking Pulsar client with at most one producer and one consumer.

use std::io::{self, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, SystemTime};

use firn_pulsar_wire::{Command, Connect, Flow, Frame, InitialPosition, MessageMetadata, Pong, Producer};
use firn_pulsar_wire::{SIZE_BYTES, SendMessage, SingleMessageMetadata, Subscribe};

use crate::Result;

const PROTOCOL_VERSION: i32 = 21;
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_FRAME_BYTES: usize = 8 << 20;

pub struct PulsarClient {
    stream: BufReader<TcpStream>,
    producer_name: String,
}

impl PulsarClient {
    /// How many messages a new consumer asks for.
    pub const PERMITS: u32 = 1000;

    pub fn connect(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        let mut client = Self { stream: BufReader::new(stream), producer_name: String::new() };
        let client_version = "firn-bench".to_owned();
        client.send(Connect { client_version, protocol_version: PROTOCOL_VERSION, ..Default::default() })?;
        client.await_answer(|answer| matches!(answer, Command::Connected(_)))?;
        Ok(client)
    }

    pub fn with_producer(mut self, topic: &str, name: &str) -> Result<Self> {
        self.producer_name = name.to_owned();
        self.send(Producer { topic: full_name(topic), producer_name: Some(name.to_owned()), ..Default::default() })?;
        self.await_answer(|answer| matches!(answer, Command::ProducerSuccess(_)))?;
        Ok(self)
    }

    /// An Exclusive one. A new subscription begins at the start of the topic if it is durable, and else at the end.
    pub fn with_consumer(mut self, topic: &str, subscription: &str, is_durable: bool) -> Result<Self> {
        let start = if is_durable { InitialPosition::Earliest } else { InitialPosition::Latest };
        self.send(Subscribe {
            topic: full_name(topic),
            subscription: subscription.to_owned(),
            request_id: 1,
            durable: is_durable,
            initial_position: start.into(),
            ..Default::default()
        })?;
        self.await_answer(|answer| matches!(answer, Command::Success(_)))?;
        self.send(Flow { consumer_id: 0, permits: Self::PERMITS })?;
        Ok(self)
    }

    /// Sends one batch, whose messages are numbered from `sequence_id`, and waits for its receipt.
    pub fn publish(&mut self, sequence_id: u64, values: &[Vec<u8>]) -> Result<()> {
        let mut body = Vec::new();
        for value in values {
            let single = SingleMessageMetadata { payload_size: value.len() as i32, ..Default::default() };
            single.append_to_batch(value, &mut body);
        }
        let (num_messages, highest_sequence_id) = (values.len() as i32, Some(sequence_id + values.len() as u64 - 1));
        let metadata = MessageMetadata {
            producer_name: self.producer_name.clone(),
            sequence_id,
            highest_sequence_id,
            publish_time_ms: SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as u64,
            uncompressed_size: Some(body.len() as u32),
            num_messages_in_batch: Some(num_messages),
            ..Default::default()
        };
        let send = SendMessage { sequence_id, num_messages, highest_sequence_id, ..Default::default() };
        let mut frame = Vec::new();
        Command::from(send).encode_with(&metadata, &body, &mut frame);
        self.stream.get_mut().write_all(&frame)?;
        self.await_answer(
            |answer| matches!(answer, Command::SendReceipt(receipt) if receipt.sequence_id == sequence_id),
        )
    }

    pub fn send(&mut self, command: impl Into<Command>) -> Result<()> {
        let mut frame = Vec::new();
        command.into().encode(&mut frame);
        Ok(self.stream.get_mut().write_all(&frame)?)
    }

    /// Answers pings on the way. A refusal or dismissal is an [`io::Error`], as a lost connection is.
    pub fn receive(&mut self) -> Result<Frame> {
        loop {
            let mut size = [0; SIZE_BYTES];
            self.stream.read_exact(&mut size)?;
            let size_bytes = u32::from_be_bytes(size) as usize;
            if size_bytes > MAX_FRAME_BYTES {
                return Err(format!("the broker announced a frame of {size_bytes} bytes").into());
            }
            let mut bytes = vec![0; size_bytes];
            self.stream.read_exact(&mut bytes)?;
            let frame = Frame::decode(bytes.into())?;
            match frame.command {
                Command::Ping(_) => self.send(Pong {})?,
                Command::Failure(_) | Command::SendError(_) | Command::CloseProducer(_) | Command::CloseConsumer(_) => {
                    return Err(io::Error::other(format!("the broker sent {:?}", frame.command)).into());
                }
                _ => return Ok(frame),
            }
        }
    }

    fn await_answer(&mut self, is_expected: impl FnOnce(&Command) -> bool) -> Result<()> {
        let answer = self.receive()?.command;
        if is_expected(&answer) { Ok(()) } else { Err(format!("the broker sent {answer:?} out of turn").into()) }
    }
}

fn full_name(topic: &str) -> String {
    format!("persistent://public/default/{topic}")
}
