//! From the name that a client gives to a partition, which may have to be created.

use std::sync::Arc;

use firn_auth::{Action, Resource};
use firn_catalog::{Catalog, Change, NewTopic, OFFSETS_TOPIC, Topic, TopicError, TopicPath};
use firn_engine::Engine;
use firn_front::Access;
use firn_pulsar_wire::ServerError;
use firn_records::PartitionId;

use crate::refusal::{NO_TRANSACTIONS, Refusal};

/// A client that uses transactions asks for this topic before anything else.
const COORDINATORS: &str = "persistent://pulsar/system/transaction_coordinator_assign";

/// What a producer or a consumer attaches to.
pub(crate) struct Target {
    pub topic: Arc<Topic>,
    pub partition: PartitionId,
}

/// Refuses a name that no topic can have, on which the user may not take the action, or whose namespace is missing.
pub(crate) fn parse(catalog: &Catalog, (access, action): (&Access, Action), name: &str) -> Result<TopicPath, Refusal> {
    let path = TopicPath::parse(name)?;
    if name.starts_with(COORDINATORS) {
        return Err(Refusal::not_allowed(NO_TRANSACTIONS));
    }
    let whole = path.split_partition().map(|(whole, _)| whole);
    if whole.as_ref().unwrap_or(&path).name()? == OFFSETS_TOPIC {
        return Err(Refusal::not_allowed(format!("{OFFSETS_TOPIC} is internal to Kafka's consumer groups")));
    }
    access.check_path(action, catalog, &path)?;
    match catalog.namespace(&path.namespace_name()) {
        Some(_) => Ok(path),
        None => Err(TopicError::UnknownNamespace(path.namespace_name()).into()),
    }
}

pub(crate) fn not_found(path: &TopicPath) -> Refusal {
    Refusal::new(ServerError::TopicNotFound, format!("there is no topic {path}"))
}

/// The refusal, unless a client that asks for this missing topic may have it created.
pub(crate) fn check_creatable(
    catalog: &Catalog,
    access: &Access,
    path: &TopicPath,
    is_wanted: bool,
) -> Result<(), Refusal> {
    let may_create = is_wanted && catalog.settings.auto_create && path.split_partition().is_none();
    let may_write = || path.name().is_ok_and(|name| access.principal.may(Action::Write, Resource::Topic(&name)));
    if may_create && may_write() { Ok(()) } else { Err(not_found(path)) }
}

/// Succeeds also if somebody else was first.
pub(crate) async fn create(engine: &Engine, path: &TopicPath, partitions: u32) -> Result<(), Refusal> {
    let topic = NewTopic { name: path.name()?, partitions: Some(partitions), ..Default::default() };
    match engine.change_topics(vec![Change::Create(topic)], false).await?.remove(0) {
        Ok(_) | Err(TopicError::Exists(_)) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// A missing topic gets one partition, as that is all that its client will use. The bare name of a partitioned topic
/// means its first partition.
pub(crate) async fn find_or_create(
    engine: &Engine,
    (access, action): (&Access, Action),
    name: &str,
    may_create: bool,
) -> Result<Target, Refusal> {
    let path = parse(&engine.catalog(), (access, action), name)?;
    if engine.catalog().locate(&path).is_none() {
        check_creatable(&engine.catalog(), access, &path, may_create)?;
        create(engine, &path, 1).await?;
    }
    let catalog = engine.catalog();
    let (topic, index) = catalog.locate(&path).ok_or_else(|| not_found(&path))?;
    let partition = topic.partition(index.unwrap_or(0)).ok_or_else(|| not_found(&path))?;
    Ok(Target { topic: topic.clone(), partition })
}
