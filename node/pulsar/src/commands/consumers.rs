//! Attaching, describing and closing consumers.

use std::ops::RangeInclusive;
use std::rc::Rc;

use firn_auth::{Action, Resource};
use firn_front::Charge;
use firn_io::wall_ms;
use firn_pulsar_wire::{
    self as wire, CloseConsumer, ConsumerStats, ConsumerStatsResponse, HashRange, InitialPosition, KeyShared,
    KeySharedMode, ServerError, SubscriptionType, Success, Unsubscribe,
};
use firn_subscriptions::{ConsumerId, Error, KeyRule, Kind, Subscribe, SubscriptionReport, Target};

use super::{ids, properties};
use crate::connection::{Connection, Event};
use crate::refusal::Refusal;
use crate::slots::Key;
use crate::topics;

pub(crate) struct Consumer {
    pub id: ConsumerId,
    /// If its topic is partitioned.
    pub partition: Option<i32>,
    /// Its topic and subscription, as the client wrote them.
    names: (String, String),
    /// Its seeks that are under way.
    pub seeks: usize,
    /// It was closed during one of those, and has not been told.
    pub is_closed: bool,
    /// What it has told its partition since that was last known to have kept up.
    pub told_bytes: usize,
}

impl Connection {
    pub(super) fn subscribe(self: &Rc<Self>, request: wire::Subscribe, work: Charge) {
        let request_id = request.request_id;
        // A client that has lost patience asks again.
        let repeated = self.consumers.find(request.consumer_id, |_, Consumer { names, .. }| {
            let is_same = names.0 == request.topic && names.1 == request.subscription;
            if is_same { Ok(()) } else { Err(Refusal::not_allowed("the connection has another consumer with this id")) }
        });
        if let Some(outcome) = repeated {
            return self.conclude(request_id, outcome);
        }
        let key = self.consumers.reserve(request.consumer_id);
        self.spawn(work, async move |this| match this.attach_consumer(key, request).await {
            Ok(consumer) => {
                let id = consumer.id;
                let Some(early_events) = this.consumers.fill(key, consumer) else {
                    return drop(this.front.subscriptions.leave(id));
                };
                this.reply(Success { request_id });
                for event in early_events {
                    this.tell_consumer(key, event).await;
                }
            }
            Err(refusal) => {
                this.consumers.remove(key);
                this.reply(refusal.into_command(request_id));
            }
        });
    }

    async fn attach_consumer(&self, key: Key, request: wire::Subscribe) -> Result<Consumer, Refusal> {
        let kind = match SubscriptionType::try_from(request.kind) {
            Ok(SubscriptionType::Exclusive) => Kind::Exclusive,
            Ok(SubscriptionType::Shared) => Kind::Shared,
            Ok(SubscriptionType::Failover) => Kind::Failover,
            Ok(SubscriptionType::KeyShared) => Kind::KeyShared,
            Err(_) => return Err(Refusal::unknown_value("a type of subscription", request.kind)),
        };
        if request.subscription.trim().is_empty() {
            return Err(Refusal::not_allowed("a subscription needs a name"));
        }
        if request.read_compacted && matches!(kind, Kind::Shared | Kind::KeyShared) {
            return Err(Refusal::not_allowed("only an exclusive or a failover subscription can read compacted"));
        }
        let (start, keys) = (start(&request)?, request.key_shared.map(key_rule).transpose()?.unwrap_or_default());
        let (user, may_create) = (self.peer.access(), request.force_topic_creation);
        // There every subscription is like a reader's, so nothing else would keep one out of another's.
        let is_non_persistent = request.topic.starts_with("non-persistent://");
        if request.durable || is_non_persistent {
            user.check(Action::Read, Resource::Group(&request.subscription))?;
        }
        let target =
            topics::find_or_create(&self.front.engine, (&user, Action::Read), &request.topic, may_create).await?;
        self.check_consumer_schema(&target, request.schema).await?;
        let asked = Subscribe {
            subscription: request.subscription.clone(),
            kind,
            is_durable: request.durable,
            start,
            properties: properties(request.subscription_properties),
            priority: request.priority_level,
            keys,
            epoch: request.consumer_epoch,
            profile: self.profile(request.consumer_name.unwrap_or_default(), request.metadata),
            outlet: self.outlet(key, Event::Consumer),
        };
        Ok(Consumer {
            id: self.front.subscriptions.subscribe(target.partition, asked).await?,
            partition: target.topic.is_partitioned().then_some(target.partition.index as i32),
            names: (request.topic, request.subscription),
            seeks: 0,
            is_closed: false,
            told_bytes: 0,
        })
    }

    pub(super) fn find_consumer(&self, id: u64) -> Result<(Key, ConsumerId), Refusal> {
        let missing = || Refusal::new(ServerError::ConsumerNotFound, format!("the connection has no consumer {id}"));
        self.consumers.find(id, |key, consumer| (key, consumer.id)).ok_or_else(missing)
    }

    pub(super) fn close_consumer(
        self: &Rc<Self>,
        CloseConsumer { consumer_id, request_id }: CloseConsumer,
        work: Charge,
    ) {
        let Ok((key, id)) = self.find_consumer(consumer_id) else { return self.reply(Success { request_id }) };
        self.consumers.remove(key);
        let left = self.front.subscriptions.leave(id);
        self.spawn(work, async move |this| {
            this.conclude(
                request_id,
                left.await.or_else(|error| if error == Error::Detached { Ok(()) } else { Err(error) }),
            );
        });
    }

    pub(super) fn unsubscribe(
        self: &Rc<Self>,
        Unsubscribe { consumer_id, request_id, force }: Unsubscribe,
        work: Charge,
    ) {
        let found = self.find_consumer(consumer_id);
        let started = found.map(|(key, id)| (key, self.front.subscriptions.unsubscribe(id, force)));
        self.spawn(work, async move |this| {
            let outcome = async {
                let (key, removed) = started?;
                removed.await?;
                this.consumers.remove(key);
                Ok::<_, Refusal>(())
            };
            this.conclude(request_id, outcome.await);
        });
    }

    pub(super) fn describe_consumer(
        self: &Rc<Self>,
        ConsumerStats { request_id, consumer_id }: ConsumerStats,
        work: Charge,
    ) {
        let asked = self.find_consumer(consumer_id).map(|(_, id)| self.front.subscriptions.consumer_report(id));
        self.spawn(work, async move |this| {
            let response = async { statistics(asked?.await?) }.await.unwrap_or_else(|refusal| {
                let (error, message) = refusal.into_fields();
                ConsumerStatsResponse { error, message, ..Default::default() }
            });
            this.reply(ConsumerStatsResponse { request_id, ..response });
        });
    }

    pub fn detach_consumers(&self) {
        self.consumers.remove_all().for_each(|consumer| drop(self.front.subscriptions.leave(consumer.id)));
    }
}

fn start(request: &wire::Subscribe) -> Result<Target, Refusal> {
    let rollback_ms =
        i64::try_from(request.start_message_rollback_duration_sec).unwrap_or(i64::MAX).saturating_mul(1000);
    match (&request.start_message_id, InitialPosition::try_from(request.initial_position)) {
        _ if rollback_ms > 0 => Ok(Target::Time(wall_ms().saturating_sub(rollback_ms))),
        (Some(id), _) if !request.durable => Ok(ids::target(id)),
        (_, Ok(InitialPosition::Earliest)) => Ok(Target::Earliest),
        (_, Ok(InitialPosition::Latest)) => Ok(Target::Latest),
        (_, Err(_)) => Err(Refusal::unknown_value("an initial position", request.initial_position)),
    }
}

fn key_rule(KeyShared { mode, hash_ranges, allow_out_of_order_delivery }: KeyShared) -> Result<KeyRule, Refusal> {
    let range = |HashRange { start, end }| match (u16::try_from(start), u16::try_from(end)) {
        (Ok(start), Ok(end)) => Ok(start..=end),
        _ => Err(Refusal::new(ServerError::ConsumerAssign, "a hash range must lie within 0 to 65535")),
    };
    let slots: Option<Vec<RangeInclusive<u16>>> = match KeySharedMode::try_from(mode) {
        Ok(KeySharedMode::AutoSplit) => None,
        Ok(KeySharedMode::Sticky) => Some(hash_ranges.into_iter().map(range).collect::<Result<_, _>>()?),
        Err(_) => return Err(Refusal::unknown_value("a way to share keys", mode)),
    };
    Ok(KeyRule { slots, may_overtake: allow_out_of_order_delivery })
}

fn statistics(mut subscription: SubscriptionReport) -> Result<ConsumerStatsResponse, Refusal> {
    let consumer = subscription.consumers.pop().ok_or(Error::Detached)?;
    let subscription_type = match subscription.kind {
        Some(Kind::Exclusive) | None => "Exclusive",
        Some(Kind::Failover) => "Failover",
        Some(Kind::Shared) => "Shared",
        Some(Kind::KeyShared) => "Key_Shared",
    };
    Ok(ConsumerStatsResponse {
        message_rate_out: consumer.output.messages_per_second,
        throughput_out: consumer.output.bytes_per_second,
        redelivery_rate: consumer.redelivered.messages_per_second,
        consumer_name: consumer.profile.name,
        available_permits: consumer.permits.max(0) as u64,
        unacked_messages: consumer.unacked,
        is_blocked_on_unacked: consumer.is_blocked,
        address: consumer.profile.address,
        connected_since: wire::date(consumer.connected_ms).unwrap_or_default(),
        subscription_type: subscription_type.into(),
        expiry_rate: subscription.expired.messages_per_second,
        backlog: subscription.backlog_entries,
        ack_rate: consumer.acks.messages_per_second,
        ..Default::default()
    })
}
