//! Attaching and closing producers.

use std::rc::Rc;

use firn_auth::{Action, Resource};
use firn_front::Charge;
use firn_io::random_u64;
use firn_pulsar_wire::{self as wire, AccessMode, CloseProducer, ProducerSuccess, Success, producer_digest};
use firn_records::TopicId;
use firn_subscriptions::{Access, Admitted, Error, Produce, ProducerEvent, ProducerId, Properties, Target};

use super::connect::NO_REQUEST;
use crate::connection::{Connection, Event, Owed};
use crate::refusal::Refusal;
use crate::slots::Key;
use crate::topics;

pub(crate) struct Producer {
    pub id: ProducerId,
    pub topic: TopicId,
    pub digest: [u8; 16],
    /// As the client wrote it.
    topic_name: String,
    /// What its latest request was told.
    success: ProducerSuccess,
}

impl Producer {
    /// Otherwise it waits for exclusive access.
    pub fn is_ready(&self) -> bool {
        self.success.producer_ready
    }

    fn admit(&mut self, Admitted { epoch, last_sequence }: Admitted) -> ProducerSuccess {
        self.success.producer_ready = true;
        self.success.topic_epoch = epoch;
        self.success.last_sequence_id = last_sequence.map_or(-1, |number| number as i64);
        self.success.clone()
    }
}

impl Connection {
    pub(super) fn create_producer(self: &Rc<Self>, request: wire::Producer, work: Charge) {
        let request_id = request.request_id;
        // A client that has lost patience asks again.
        let repeated = self.producers.find(request.producer_id, |_, producer| {
            if producer.topic_name != request.topic {
                return Err(Refusal::not_allowed("the connection has another producer with this id"));
            }
            producer.success.request_id = request_id;
            Ok(producer.success.clone())
        });
        if let Some(outcome) = repeated {
            return self.answer(request_id, outcome);
        }
        let key = self.producers.reserve(request.producer_id);
        self.spawn(work, async move |this| match this.attach_producer(key, request).await {
            Ok(producer) => {
                let (id, success) = (producer.id, producer.success.clone());
                let Some(early_events) = this.producers.fill(key, producer) else {
                    return drop(this.front.subscriptions.close_producer(id));
                };
                // After all that is owed to an earlier producer with this id.
                this.reply_in_order(success);
                early_events.into_iter().for_each(|event| this.tell_producer(key, event));
            }
            Err(refusal) => {
                this.producers.remove(key);
                this.has_lost_producer.set(true);
                this.reply(refusal.into_command(request_id));
            }
        });
    }

    async fn attach_producer(&self, key: Key, request: wire::Producer) -> Result<Producer, Refusal> {
        let access = match AccessMode::try_from(request.access_mode) {
            Ok(AccessMode::Shared) => Access::Shared,
            Ok(AccessMode::Exclusive) => Access::Exclusive,
            Ok(AccessMode::WaitForExclusive) => Access::WaitForExclusive,
            Ok(AccessMode::ExclusiveWithFencing) => Access::ExclusiveWithFencing,
            Err(_) => return Err(Refusal::unknown_value("an access mode", request.access_mode)),
        };
        let subscriptions = &self.front.subscriptions;
        let (user, initial) = (self.peer.access(), request.initial_subscription_name.filter(|name| !name.is_empty()));
        initial.iter().try_for_each(|name| user.check(Action::Read, Resource::Group(name)))?;
        let target = topics::find_or_create(&self.front.engine, (&user, Action::Write), &request.topic, true).await?;
        let schema_version = self.register_schema(target.topic.id, request.schema).await?;
        if let Some(name) = initial {
            match subscriptions.create(target.partition, name, Target::Earliest, Properties::new()).await {
                Ok(()) | Err(Error::SubscriptionExists) => {}
                Err(error) => return Err(error.into()),
            }
        }
        let given_name = request.producer_name.filter(|name| !name.is_empty());
        let is_named = given_name.is_some() && request.user_provided_producer_name;
        let producer_name = given_name.unwrap_or_else(|| format!("firn-{:016x}", random_u64()));
        let digest = producer_digest(&producer_name);
        let asked = Produce {
            number: key.id,
            access,
            epoch: request.topic_epoch,
            attempt: (!is_named).then_some(request.epoch),
            digest,
            profile: self.profile(producer_name.clone(), request.metadata),
            outlet: self.outlet(key, Event::Producer),
        };
        let (id, admitted) = subscriptions.produce(target.partition, asked).await?;
        let success = ProducerSuccess {
            request_id: request.request_id,
            producer_name,
            last_sequence_id: -1,
            schema_version,
            topic_epoch: None,
            producer_ready: false,
        };
        let mut producer = Producer { id, topic: target.topic.id, digest, topic_name: request.topic, success };
        admitted.map(|admitted| producer.admit(admitted));
        Ok(producer)
    }

    pub(super) fn close_producer(&self, CloseProducer { producer_id, request_id }: CloseProducer) {
        match self.producers.find(producer_id, |key, _| key).and_then(|key| self.remove_producer(key)) {
            Some(producer) => {
                self.owe(Owed::Closing { request_id, closed: self.front.subscriptions.close_producer(producer.id) });
            }
            None => self.reply_in_order(Success { request_id }),
        }
    }

    pub fn tell_producer(&self, key: Key, event: ProducerEvent) {
        match self.producers.admit(key, event) {
            Some(ProducerEvent::Ready(admitted)) => {
                self.producers.with(key, |producer| self.reply_in_order(producer.admit(admitted)));
            }
            Some(ProducerEvent::Closed(reason)) => self.dismiss_producer(key, reason),
            None => {}
        }
    }

    /// Its client will ask again, which is when it hears the reason, and then send all that has no receipt.
    pub(super) fn dismiss_producer(&self, key: Key, reason: Error) {
        let Some(producer) = self.remove_producer(key) else { return };
        drop(self.front.subscriptions.close_producer(producer.id));
        match producer.is_ready() {
            true => self.reply_in_order(CloseProducer { producer_id: key.id, request_id: NO_REQUEST }),
            false => self.reply_in_order(Refusal::from(reason).into_command(producer.success.request_id)),
        }
    }

    fn remove_producer(&self, key: Key) -> Option<Producer> {
        self.producers.remove(key).inspect(|_| self.has_lost_producer.set(true))
    }

    pub fn detach_producers(&self) {
        self.producers.remove_all().for_each(|producer| drop(self.front.subscriptions.close_producer(producer.id)));
    }
}
