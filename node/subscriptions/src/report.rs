//! How a partition, its producers and its subscriptions stand. What a report says is acknowledged is durably so.

use std::ops::Range;
use std::rc::Rc;

use firn_records::{Batch, Offset, PartitionId};

use crate::dispatcher::{Kind, Seat};
use crate::error::Error;
use crate::host::{Profile, Properties, Subscriptions};
use crate::locate::MessageId;
use crate::meter::Flow;
use crate::partition::Partition;
use crate::producers::{Access, Producer};
use crate::subscription::Subscription;

/// A backlog's entries are counted up to this much of it, and estimated beyond.
const SAMPLE_BYTES: usize = 256 << 10;
const SHOWN_RANGES: usize = 100;

#[derive(Clone, Debug)]
pub struct PartitionReport {
    /// By any protocol.
    pub intake: Flow,
    pub output: Flow,
    /// In both tiers, each segment once.
    pub storage_bytes: u64,
    /// Of the durable subscription that is furthest behind. Sizes of backlogs are estimates.
    pub backlog_bytes: u64,
    pub producer_epoch: Option<u64>,
    pub waiting_producers: usize,
    pub producers: Vec<ProducerReport>,
    pub subscriptions: Vec<SubscriptionReport>,
}

#[derive(Clone, Debug)]
pub struct ProducerReport {
    pub number: u64,
    pub profile: Profile,
    pub access: Access,
    pub connected_ms: i64,
    pub intake: Flow,
}

#[derive(Clone, Debug)]
pub struct SubscriptionReport {
    pub name: String,
    /// `None` until it has had a consumer since the node started.
    pub kind: Option<Kind>,
    pub is_durable: bool,
    pub properties: Properties,
    pub backlog_messages: u64,
    /// A batch is one.
    pub backlog_entries: u64,
    pub backlog_bytes: u64,
    /// When the backlog's first message was appended.
    pub oldest_ms: Option<i64>,
    /// Messages that are at consumers.
    pub unacked: u64,
    /// Entries that have been read and wait for their time.
    pub delayed: u64,
    /// It is at its limit of unacknowledged messages.
    pub is_blocked: bool,
    pub output: Flow,
    pub acks: Flow,
    pub redelivered: Flow,
    pub expired: Flow,
    pub consumers: Vec<ConsumerReport>,
}

#[derive(Clone, Debug)]
pub struct ConsumerReport {
    pub profile: Profile,
    /// It is the one that gets everything.
    pub is_active: bool,
    pub permits: i64,
    /// Counted only where messages are shared.
    pub unacked: u64,
    pub is_blocked: bool,
    pub connected_ms: i64,
    /// Zero for never.
    pub last_dealt_ms: i64,
    pub last_acked_ms: i64,
    pub output: Flow,
    pub acks: Flow,
    pub redelivered: Flow,
}

#[derive(Clone, Debug)]
pub struct CursorReport {
    pub name: String,
    pub has_consumers: bool,
    /// The last entry up to which everything is acknowledged.
    pub acknowledged: MessageId,
    pub first_unread: MessageId,
    /// How many runs of acknowledged messages lie after a hole.
    pub range_count: u64,
    /// The first of those, each as the place before it and its last.
    pub ranges: Vec<(MessageId, MessageId)>,
}

impl Subscriptions {
    pub async fn report(&self, partition: PartitionId) -> Result<PartitionReport, Error> {
        self.on_partition(partition, Partition::report).await
    }

    pub async fn cursors(&self, partition: PartitionId) -> Result<Vec<CursorReport>, Error> {
        self.on_partition(partition, async |partition| {
            let mut cursors = Vec::new();
            for subscription in partition.subscriptions() {
                cursors.push(subscription.report_cursor().await?);
            }
            Ok(cursors)
        })
        .await
    }
}

impl Partition {
    async fn report(self: Rc<Self>) -> Result<PartitionReport, Error> {
        let mut subscriptions = Vec::new();
        for subscription in self.subscriptions() {
            subscriptions.push(subscription.report(None).await?);
        }
        let (producers, intake) = (self.producers.borrow(), self.own.intake());
        let describe = |producer: &Producer| ProducerReport {
            number: producer.asked.number,
            profile: producer.asked.profile.clone(),
            access: producer.asked.access,
            connected_ms: producer.connected_ms,
            intake: producer.intake.read(),
        };
        self.intake.set((intake.records, intake.size_bytes));
        Ok(PartitionReport {
            intake: self.intake.read(),
            output: self.output.read(),
            storage_bytes: self.own.bytes_from(Offset(0)),
            backlog_bytes: self.floor().map_or(0, |floor| self.own.bytes_from(Offset(floor))),
            producer_epoch: producers.epoch,
            waiting_producers: producers.waiting.len(),
            producers: producers.attached.values().map(describe).collect(),
            subscriptions,
        })
    }
}

impl Subscription {
    pub async fn report(&self, only: Option<Seat>) -> Result<SubscriptionReport, Error> {
        // Operators need these figures most when records cannot be read.
        let sample = firn_io::timeout(std::time::Duration::from_secs(2), self.count_entries()).await;
        let report = self.describe(only, sample.and_then(Result::ok));
        self.settle().await.map(|()| report)
    }

    /// A backlog in messages, and about how many entries that is.
    async fn count_entries(&self) -> Result<(u64, u64), Error> {
        let state @ (_, backlog) = (self.floor(), self.backlog());
        if let Some((_, entries)) = self.counted.get().filter(|(counted, _)| *counted == state) {
            return Ok((backlog, entries));
        }
        let (mut entries, mut messages, mut size_bytes) = (0, 0, 0);
        let visit = |batch: &Batch, entry: Range<u64>| {
            entries += 1;
            messages += self.dispatcher.borrow().cursor.unacked_in(&entry);
            size_bytes +=
                batch.stored_bytes() * (entry.end - entry.start) as usize / batch.offset_count() as usize + 64;
            size_bytes < SAMPLE_BYTES
        };
        self.partition.walk(|offset| self.dispatcher.borrow().cursor.first_unacked(offset), visit).await?;
        let entries = scale(backlog, entries, messages);
        self.counted.set(Some((state, entries)));
        self.date_oldest().await.map(|()| (backlog, entries))
    }

    fn describe(&self, only: Option<Seat>, sample: Option<(u64, u64)>) -> SubscriptionReport {
        let (limits, backlog_messages) = (self.limits(), self.backlog());
        let (dispatcher, members) = (self.dispatcher.borrow(), self.members.borrow());
        let consumers = dispatcher.roster.consumers.iter().filter(|it| only.is_none_or(|seat| seat == it.seat));
        let consumers = consumers.map(|consumer| {
            let member = &members[&consumer.seat];
            ConsumerReport {
                profile: member.profile.clone(),
                is_active: dispatcher.roster.active == Some(consumer.seat),
                permits: consumer.permits,
                unacked: consumer.unacked,
                is_blocked: consumer.unacked >= limits.unacked_per_consumer,
                connected_ms: member.connected_ms,
                last_dealt_ms: member.last_dealt_ms,
                last_acked_ms: member.last_acked_ms,
                output: member.output.read(),
                acks: member.acks.read(),
                redelivered: member.redelivered.read(),
            }
        });
        let unacked = if dispatcher.roster.shares() { dispatcher.unacked() } else { 0 };
        SubscriptionReport {
            name: self.name.to_string(),
            kind: dispatcher.roster.kind,
            is_durable: self.is_durable,
            properties: self.properties.borrow().0.clone(),
            backlog_messages,
            backlog_entries: sample
                .map_or(backlog_messages, |(messages, entries)| scale(backlog_messages, entries, messages)),
            backlog_bytes: self.partition.own.bytes_from(Offset(dispatcher.cursor.floor())),
            oldest_ms: self.oldest.get().filter(|_| backlog_messages > 0).map(|oldest| oldest.appended_ms),
            unacked,
            delayed: dispatcher.delayed() as u64,
            is_blocked: unacked >= limits.unacked_per_subscription,
            output: self.output.read(),
            acks: self.acks.read(),
            redelivered: self.redelivered.read(),
            expired: self.expired.read(),
            consumers: consumers.collect(),
        }
    }

    async fn report_cursor(&self) -> Result<CursorReport, Error> {
        let (floor, first_unread, range_count, bounds) = {
            let dispatcher = self.dispatcher.borrow();
            let cursor = &dispatcher.cursor;
            let shown = cursor.holes.runs().take(SHOWN_RANGES);
            let bounds = Vec::from_iter(shown.map(|holes| (holes.end - 1, cursor.first_unacked(holes.end) - 1)));
            (cursor.floor(), dispatcher.first_unread(), cursor.holes.runs().count() as u64, bounds)
        };
        self.settle().await?;
        let (partition, mut ranges) = (&self.partition, Vec::new());
        for (before, last) in bounds {
            ranges.push((partition.id_at(before).await?, partition.id_at(last).await?));
        }
        let (acknowledged, first_unread) = (partition.id_before(floor).await?, partition.id_at(first_unread).await?);
        let (name, has_consumers) = (self.name.to_string(), !self.members.borrow().is_empty());
        Ok(CursorReport { name, has_consumers, acknowledged, first_unread, range_count, ranges })
    }
}

/// The entries of `messages`, going by a sample.
fn scale(messages: u64, sample_entries: u64, sample_messages: u64) -> u64 {
    match sample_messages {
        0 => messages,
        _ => (u128::from(messages) * u128::from(sample_entries)).div_ceil(sample_messages.into()) as u64,
    }
}
