//! The commands. SEND, ACK and FLOW are carried out in place, and what one read brings of them is passed on together.

mod acks;
mod connect;
mod consumers;
mod cursors;
mod deliveries;
mod ids;
mod lookups;
mod producers;
mod schemas;
mod sends;

use std::rc::Rc;

use firn_front::{Charge, Close, Purpose, Received};
use firn_pulsar_wire::{Command, Frame, KeyValue, MAX_COMMAND_ELEMENTS, Pong, ServerError};
use firn_subscriptions::{Ack, ConsumerId, Properties};

pub(crate) use self::consumers::Consumer;
pub(crate) use self::producers::Producer;
use self::sends::Run;
use crate::connection::Connection;
use crate::refusal::{NO_TRANSACTIONS, malformed, unsupported};

/// A slow command's task and channels.
const BASE_WORK_BYTES: usize = 4 << 10;

/// What has yet to be passed on. It is empty whenever the connection waits, so nothing changes under it.
#[derive(Default)]
pub(crate) struct Gathered {
    runs: Vec<Run>,
    acks: Vec<(ConsumerId, Vec<Ack>)>,
    size_bytes: usize,
}

impl Gathered {
    /// The lists are searched for each command, and other connections wait while they are filled.
    pub fn is_full(&self) -> bool {
        self.runs.len() + self.acks.len() >= 64 || self.size_bytes >= 512 << 10
    }
}

enum Member {
    Producer(u64),
    Consumer(u64),
}

impl Connection {
    pub fn pass_on(&self, gathered: &mut Gathered) {
        let Gathered { runs, acks, .. } = std::mem::take(gathered);
        runs.into_iter().for_each(|run| self.publish(run));
        acks.into_iter().for_each(|(consumer, acks)| self.front.subscriptions.acknowledge(consumer, acks, false));
    }

    pub async fn handle(self: &Rc<Self>, frame: Received, gathered: &mut Gathered) -> Result<(), Close> {
        let (size_bytes, charge) = (frame.bytes.len(), frame.charge);
        let decoded = Frame::decode(frame.bytes);
        let Frame { command, payload } =
            decoded.map_err(|error| malformed(format!("its command cannot be decoded: {error}")))?;
        if self.client_version.get().is_none() {
            return Box::pin(self.connect(command)).await;
        }
        // Commands take effect in order, so one that names a producer or a consumer waits until that has attached.
        let member = member_of(&command);
        if self.is_attaching(&member) {
            self.pass_on(gathered);
            self.pause_until(|| !self.is_attaching(&member)).await;
        }
        match command {
            Command::SendMessage(send) => self.send(send, payload, charge, gathered).await?,
            Command::Ack(ack) => self.acknowledge(ack, size_bytes, gathered).await?,
            Command::Flow(flow) => self.grant(flow, gathered).await,
            command => {
                self.pass_on(gathered);
                // Boxed, so that an idle connection does not carry room for it.
                Box::pin(self.handle_rare(command, size_bytes)).await?;
            }
        }
        Ok(())
    }

    async fn handle_rare(self: &Rc<Self>, command: Command, size_bytes: usize) -> Result<(), Close> {
        let decoded_bytes = 2 * size_bytes + size_bytes.min(MAX_COMMAND_ELEMENTS) * size_of::<KeyValue>();
        let work = self.reserve_work(decoded_bytes);
        match command {
            Command::Ping(_) => self.reply(Pong {}),
            Command::Pong(_) => {}
            Command::Lookup(lookup) => self.look_up(lookup),
            Command::PartitionedMetadata(request) => {
                self.spawn(work.await, async |this| this.describe_partitions(request).await);
            }
            Command::GetTopicsOfNamespace(request) => {
                self.spawn(work.await, async |this| this.answer(request.request_id, this.list_topics(request).await));
            }
            Command::GetSchema(request) => self.get_schema(request),
            Command::GetOrCreateSchema(request) => self.spawn(work.await, async |this| this.add_schema(request).await),
            Command::Producer(request) => self.create_producer(*request, work.await),
            Command::CloseProducer(request) => self.close_producer(request),
            Command::Subscribe(request) => self.subscribe(*request, work.await),
            Command::CloseConsumer(request) => self.close_consumer(request, work.await),
            Command::Unsubscribe(request) => self.unsubscribe(request, work.await),
            Command::Redeliver(request) => self.redeliver(request, size_bytes).await?,
            Command::Seek(request) => self.seek(request, work.await),
            Command::GetLastMessageId(request) => self.get_last_id(request, work.await),
            Command::ConsumerStats(request) => self.describe_consumer(request, work.await),
            Command::TransactionRequest(request) => {
                self.reply(request.refuse(ServerError::NotAllowed, NO_TRANSACTIONS))
            }
            Command::Connect(_) => return Err(malformed("it sent Connect twice")),
            Command::Unknown(number) => {
                return Err(unsupported(format!("it sent a command of type {number}, which firn does not serve")));
            }
            other => return Err(malformed(format!("it sent {}, which only a broker sends", other.name()))),
        }
        Ok(())
    }

    /// The memory of a task that holds `size_bytes`.
    async fn reserve_work(&self, size_bytes: usize) -> Charge {
        Charge::acquire(&self.peer, Purpose::Work, BASE_WORK_BYTES + size_bytes).await
    }

    fn is_attaching(&self, member: &Option<Member>) -> bool {
        match *member {
            Some(Member::Producer(id)) => self.producers.is_attaching(id),
            Some(Member::Consumer(id)) => self.consumers.is_attaching(id),
            None => false,
        }
    }
}

fn member_of(command: &Command) -> Option<Member> {
    Some(match command {
        Command::SendMessage(it) => Member::Producer(it.producer_id),
        Command::Producer(it) => Member::Producer(it.producer_id),
        Command::CloseProducer(it) => Member::Producer(it.producer_id),
        Command::Ack(it) => Member::Consumer(it.consumer_id),
        Command::Flow(it) => Member::Consumer(it.consumer_id),
        Command::Subscribe(it) => Member::Consumer(it.consumer_id),
        Command::CloseConsumer(it) => Member::Consumer(it.consumer_id),
        Command::Unsubscribe(it) => Member::Consumer(it.consumer_id),
        Command::Redeliver(it) => Member::Consumer(it.consumer_id),
        Command::Seek(it) => Member::Consumer(it.consumer_id),
        Command::GetLastMessageId(it) => Member::Consumer(it.consumer_id),
        Command::ConsumerStats(it) => Member::Consumer(it.consumer_id),
        _ => return None,
    })
}

fn properties(pairs: Vec<KeyValue>) -> Properties {
    pairs.into_iter().map(|KeyValue { key, value }| (key, value)).collect()
}
