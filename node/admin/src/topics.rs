//! What the topic routes do. This runs on a shard.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use firn_auth::{Action, Principal, Resource};
use firn_catalog::{Alteration, Change, Edit, Topic, TopicError};
use firn_engine::{Engine, Holdings, OrderError, ReadError};
use firn_io::Stopped;
use firn_records::{Offset, PartitionId, TopicId};
use firn_subscriptions::Subscriptions;
use hyper::StatusCode;

use crate::messages::{self, NewTopic, Offload, Page, Partition, Segment, Tier, TopicChange};
use crate::reply::{Outcome, Refusal};

const PAGE_ITEMS: usize = 1000;

/// Those that the user may see.
pub(crate) fn list(engine: &Engine, principal: &Principal, from: Option<String>) -> Page<messages::Topic> {
    let catalog = engine.catalog();
    let topics = catalog.topics_from(from.as_deref().unwrap_or_default());
    let mut topics = topics.filter(|topic| principal.may(Action::Describe, Resource::Topic(&topic.name)));
    let items = topics.by_ref().take(PAGE_ITEMS).map(|topic| describe(topic)).collect();
    Page { items, next: topics.next().map(|topic| topic.name.clone()) }
}

pub(crate) fn get(engine: &Engine, name: &str) -> Outcome<messages::Topic> {
    Ok(describe(&*find(engine, name)?))
}

pub(crate) async fn create(engine: Rc<Engine>, new: NewTopic) -> Outcome<messages::Topic> {
    let NewTopic { name, partitions, settings } = new;
    change(&engine, Change::Create(firn_catalog::NewTopic { name, partitions, settings, is_partitioned: false })).await
}

pub(crate) async fn alter(
    engine: Rc<Engine>,
    subscriptions: Subscriptions,
    name: String,
    asked: TopicChange,
) -> Outcome<messages::Topic> {
    let edits = asked.settings.into_iter().map(|(key, text)| (key, text.map_or(Edit::Unset, Edit::Set))).collect();
    let alteration = Alteration { partitions: asked.partitions, edits, ..Default::default() };
    let old = find(&engine, &name)?;
    let altered = change(&engine, Change::Alter(old.id, alteration)).await?;
    confirm_subscriptions(&subscriptions, old.id, old.partitions..altered.partitions).await?;
    Ok(altered)
}

/// A growth succeeds even if the new partitions cannot inherit the subscriptions. Trying again tells the operator why.
pub(crate) async fn confirm_subscriptions(all: &Subscriptions, topic: TopicId, indexes: Range<u32>) -> Outcome<()> {
    all.inherit(topic, indexes).await.map_err(|error| {
        let reason = format!("the topic has grown, but not every partition has its subscriptions: {error}");
        Refusal::new(StatusCode::SERVICE_UNAVAILABLE, reason)
    })
}

pub(crate) async fn delete(engine: Rc<Engine>, name: String) -> Outcome<messages::Topic> {
    change(&engine, Change::Delete(find(&engine, &name)?.id)).await
}

pub(crate) async fn offload(engine: Rc<Engine>, name: String) -> Outcome<Offload> {
    let outcomes = engine.offload_now(find(&engine, &name)?.partition_ids().collect()).await?;
    Ok(Offload { ends: outcomes.into_iter().map(|end| end.map(|end| end.0)).collect::<Result<_, _>>()? })
}

pub(crate) async fn partitions(engine: Rc<Engine>, name: String, from: u32) -> Outcome<Page<Partition>> {
    let topic = find(&engine, &name)?;
    let end = from.saturating_add(PAGE_ITEMS as u32).min(topic.partitions);
    let holdings = engine.holdings((from..end).map(|index| PartitionId { topic: topic.id, index }).collect()).await?;
    let describe = |(index, held): (u32, Option<Holdings>)| Some(describe_partition(index, held?));
    let items = (from..end).zip(holdings).map(describe).collect::<Option<_>>().ok_or_else(|| missing(&name))?;
    Ok(Page { items, next: (end < topic.partitions).then(|| end.to_string()) })
}

pub(crate) fn describe_partition(index: u32, held: Holdings) -> Partition {
    let Holdings { bounds, local_bytes, remote, remote_bytes, .. } = held;
    Partition {
        partition: index,
        earliest: bounds.start.0,
        earliest_local: bounds.local.0,
        latest_tiered: remote.and_then(|offsets| offsets.end.0.checked_sub(1)),
        latest: bounds.end.0,
        local_bytes,
        remote_bytes,
    }
}

pub(crate) async fn segments(engine: Rc<Engine>, name: String, partition: u32, from: u64) -> Outcome<Page<Segment>> {
    let id = PartitionId { topic: find(&engine, &name)?.id, index: partition };
    let found = engine.segments(id, Offset(from), PAGE_ITEMS).await?.map_err(|error| match error {
        ReadError::UnknownPartition => {
            Refusal::new(StatusCode::NOT_FOUND, format!("{name} has no partition {partition}"))
        }
        _ => Refusal::new(StatusCode::SERVICE_UNAVAILABLE, error),
    })?;
    let describe = |segment: &firn_engine::Segment| Segment {
        partition,
        number: segment.summary.number.0,
        first_offset: segment.summary.base_offset.0,
        last_offset: segment.summary.end_offset.0 - 1,
        size_bytes: segment.summary.size_bytes,
        tier: match (segment.is_local, segment.is_remote) {
            (true, true) => Tier::Both,
            (true, false) => Tier::Local,
            (false, _) => Tier::Remote,
        },
        sealed: segment.is_sealed,
    };
    let next = found.get(PAGE_ITEMS - 1).map(|last| last.summary.end_offset.to_string());
    Ok(Page { items: found.iter().map(describe).collect(), next })
}

async fn change(engine: &Engine, change: Change) -> Outcome<messages::Topic> {
    Ok(describe(&*engine.change_topics(vec![change], false).await?.remove(0)?))
}

fn find(engine: &Engine, name: &str) -> Outcome<Arc<Topic>> {
    engine.catalog().topic(name).cloned().ok_or_else(|| missing(name))
}

fn missing(name: &str) -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, format!("there is no topic {name:?}"))
}

fn describe(topic: &Topic) -> messages::Topic {
    messages::Topic {
        name: topic.name.clone(),
        id: topic.id.to_string(),
        partitions: topic.partitions,
        tiered: topic.settings.is_tiered,
        settings: topic.overrides.clone(),
    }
}

impl From<Stopped> for Refusal {
    fn from(error: Stopped) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, error)
    }
}

impl From<TopicError> for Refusal {
    fn from(error: TopicError) -> Self {
        let status = match error {
            TopicError::Unknown | TopicError::UnknownPartition(_) | TopicError::UnknownNamespace(_) => {
                StatusCode::NOT_FOUND
            }
            TopicError::Exists(_) | TopicError::TooManyPartitions { .. } => StatusCode::CONFLICT,
            TopicError::DeletionDisabled => StatusCode::FORBIDDEN,
            _ => StatusCode::BAD_REQUEST,
        };
        Self::new(status, error)
    }
}

impl From<OrderError> for Refusal {
    fn from(error: OrderError) -> Self {
        Self::new(
            if error == OrderError::UnknownPartition { StatusCode::NOT_FOUND } else { StatusCode::CONFLICT },
            error,
        )
    }
}
