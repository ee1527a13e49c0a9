//! The producers and readers, which go on across restarts.

use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant, SystemTime};

use firn_pulsar_wire::{Ack, BatchMessages, Command, Flow, Message, MessageId, MessageMetadata, Payload, Protobuf};
use firn_records::{BatchBuilder, Codec};

use super::crew::{Crew, Job};
use super::topic::{RECORDS_PER_SECOND, Reader, Topic};
use crate::Result;
use crate::rig::{Broker, PulsarClient, Server, wait};

const BATCH_RECORDS: u64 = 30;
const BATCH_INTERVAL: Duration = Duration::from_millis(1000 * BATCH_RECORDS / RECORDS_PER_SECOND);
const RETRY_PAUSE: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_BATCH_BYTES: usize = 1 << 20;

pub fn producers<'a>(server: &Server, topics: &'a [Topic]) -> Result<Vec<Job<'a>>> {
    let (kafka, pulsar, mut jobs) = (server.address, server.pulsar_address(), Vec::new());
    for topic in topics {
        let name = format!("the producer of {}", topic.name);
        jobs.push(if topic.has_pulsar_producer {
            let connect = move || PulsarClient::connect(pulsar)?.with_producer(topic.name, "soak");
            Job::new(name, move |crew| produce(crew, topic, connect, PulsarClient::publish))
        } else {
            let producer = server.broker()?.new_producer()?;
            Job::new(name, move |crew| produce_to_kafka(crew, topic, kafka, producer))
        });
    }
    Ok(jobs)
}

pub fn readers<'a>(server: &Server, topics: &'a [Topic]) -> Vec<Job<'a>> {
    let (kafka, pulsar, mut jobs) = (server.address, server.pulsar_address(), Vec::new());
    for topic in topics {
        let name = |role: &str| format!("the {role} of {}", topic.name);
        jobs.extend([
            Job::new(name("tailing reader"), move |crew| fetch(crew, topic, kafka, Reader::Tail)),
            Job::new(name("late reader"), move |crew| fetch(crew, topic, kafka, Reader::Late)),
            Job::new(name("subscription"), move |crew| subscribe(crew, topic, pulsar)),
        ]);
    }
    jobs
}

/// Repeats `step`, on a new connection after each [`io::Error`]. Any other error is a finding.
fn persist<C>(crew: &Crew, connect: impl Fn() -> Result<C>, mut step: impl FnMut(&mut C) -> Result<()>) -> Result<()> {
    let (mut connection, mut served_at): (Option<C>, _) = (None, Instant::now());
    while crew.is_wanted() {
        match connection.take().map_or_else(&connect, Ok).and_then(|mut open| step(&mut open).map(|()| open)) {
            Ok(open) => (connection, served_at) = (Some(open), Instant::now()),
            Err(error) if !error.is::<io::Error>() => return Err(error),
            Err(_) if served_at.elapsed() < PATIENCE => wait::pause(RETRY_PAUSE)?,
            Err(error) => return Err(format!("it was not served for {PATIENCE:?}: {error}").into()),
        }
    }
    Ok(())
}

/// Sends each batch when it is due, and again until it is acknowledged. `send` gets the number of its first record.
fn produce<C>(
    crew: &Crew,
    topic: &Topic,
    connect: impl Fn() -> Result<C>,
    send: impl Fn(&mut C, u64, &[Vec<u8>]) -> Result<()>,
) -> Result<()> {
    let start = Instant::now();
    persist(crew, connect, |connection| {
        let first = topic.acknowledged();
        wait::pause((BATCH_INTERVAL * (first / BATCH_RECORDS) as u32).saturating_sub(start.elapsed()))?;
        let values: Vec<Vec<u8>> = (first..first + BATCH_RECORDS).map(|number| topic.value(number)).collect();
        send(connection, first, &values)?;
        topic.note_acknowledged(BATCH_RECORDS);
        Ok(())
    })
}

fn produce_to_kafka(crew: &Crew, topic: &Topic, address: SocketAddr, (id, epoch): (i64, i16)) -> Result<()> {
    let send = |broker: &mut Broker, first: u64, values: &[Vec<u8>]| -> Result<()> {
        let (mut batch, now_ms) = (BatchBuilder::new(Codec::None), SystemTime::UNIX_EPOCH.elapsed()?.as_millis());
        batch.producer(id, epoch, first as i32);
        for value in values {
            batch.push(now_ms as i64, None, Some(value.as_slice()), &[]);
        }
        let offset = broker.produce(topic.name, 1, batch.finish())?;
        if offset == first { Ok(()) } else { Err(format!("record {first} was stored at offset {offset}").into()) }
    };
    produce(crew, topic, || Broker::connect_plain(address), send)
}

fn fetch(crew: &Crew, topic: &Topic, address: SocketAddr, reader: Reader) -> Result<()> {
    let step = |broker: &mut Broker| -> Result<()> {
        if topic.holds_back(reader) {
            return wait::pause(RETRY_PAUSE);
        }
        for batch in broker.batches(topic.name, topic.position(reader))? {
            let batch = batch?;
            batch.verify_crc()?;
            let records = batch.records(MAX_BATCH_BYTES)?;
            for record in records.iter() {
                let (number, offset) = (topic.identify(record.value.unwrap_or_default())?, record.offset.0);
                if number != offset {
                    return Err(format!("record {number} is at offset {offset}").into());
                }
                topic.note_read(reader, number)?;
            }
        }
        Ok(())
    };
    persist(crew, || Broker::connect_plain(address), step)
}

/// A record may come again, unless there was a receipt for its acknowledgement.
fn subscribe(crew: &Crew, topic: &Topic, address: SocketAddr) -> Result<()> {
    let (position, mut confirmed_end) = (|| topic.position(Reader::Subscription), 0_u64);
    let step = |client: &mut PulsarClient| -> Result<()> {
        let (goal, mut ids, mut permits, mut end) = (topic.acknowledged(), Vec::new(), 0, 0);
        while position() < goal && permits < PulsarClient::PERMITS / 2 {
            let frame = client.receive()?;
            match frame.command {
                Command::Message(Message { message_id: id, .. }) => ids.push(MessageId::new(id.ledger_id, id.entry_id)),
                Command::AckResponse(receipt) if receipt.error.is_none() => {
                    confirmed_end = confirmed_end.max(receipt.request_id);
                    continue;
                }
                other => return Err(io::Error::other(format!("the broker sent {other:?}")).into()),
            }
            for number in numbers_in(topic, &frame.payload)? {
                if !(confirmed_end..position()).contains(&number) {
                    topic.note_read(Reader::Subscription, number)?;
                }
                (permits, end) = (permits + 1, number + 1);
            }
        }
        if ids.is_empty() {
            return wait::pause(BATCH_INTERVAL);
        }
        // By its request id, the receipt says how far it reaches.
        client.send(Ack { ids: ids.into_iter().collect(), request_id: Some(end), ..Default::default() })?;
        client.send(Flow { consumer_id: 0, permits })
    };
    persist(crew, || PulsarClient::connect(address)?.with_consumer(topic.name, "soak", true), step)
}

/// The records of one entry.
fn numbers_in(topic: &Topic, payload: &[u8]) -> Result<Vec<u64>> {
    let payload = Payload::decode(payload)?;
    if MessageMetadata::decode(payload.metadata)?.num_messages_in_batch.is_none() {
        return Ok(vec![topic.identify(payload.body)?]);
    }
    BatchMessages(payload.body).map(|message| topic.identify(message?.body)).collect()
}
