//! Creating, listing, growing and deleting topics.

use std::collections::BTreeMap;
use std::sync::Arc;

use firn_auth::Action;
use firn_catalog::{Alteration, Catalog, Change, NewTopic, Topic, TopicPath};
use firn_io::random_id;
use firn_records::TopicId;
use futures_util::TryStreamExt;
use hyper::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::{Call, conflict, unmet, unsupported};
use super::namespaces;
use super::target::{Target, each, refusal};
use crate::reply::{Outcome, Refusal, Response, no_content, ok};
use crate::topics::confirm_subscriptions;

type Properties = Option<BTreeMap<String, String>>;

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a count of partitions")]
enum Partitions {
    Count(i32),
    Metadata { partitions: i32, properties: Properties },
}

/// A partitioned topic is listed as its partitions. `None` lists both domains.
pub(super) async fn list(call: &Call, namespace: String, is_persistent: Option<bool>) -> Outcome<Response> {
    let mut names = Vec::new();
    for topic in namespaces::topics(call, namespace).await? {
        match topic.path() {
            path if is_persistent.is_some_and(|wanted| wanted != path.is_persistent) => {}
            path if topic.is_partitioned() => {
                names.extend((0..topic.partitions).map(|index| path.partition(index).to_string()));
            }
            path => names.push(path.to_string()),
        }
    }
    ok(&names)
}

pub(super) async fn list_partitioned(call: &Call, namespace: String, is_persistent: bool) -> Outcome<Response> {
    let topics = namespaces::topics(call, namespace).await?;
    let paths = topics.iter().filter(|topic| topic.is_partitioned()).map(|topic| topic.path());
    ok(&Vec::from_iter(paths.filter(|path| path.is_persistent == is_persistent).map(|path| path.to_string())))
}

pub(super) async fn create(call: &Call, path: TopicPath) -> Outcome<Response> {
    check_no_properties(call.json()?)?;
    call.edit(move |catalog| create_in(catalog, &path, None)).await?;
    no_content()
}

pub(super) async fn create_partitioned(call: &Call, path: TopicPath) -> Outcome<Response> {
    let count = partition_count(call)?;
    call.edit(move |catalog| create_in(catalog, &path, Some(count))).await?;
    no_content()
}

/// A client that is about to use a missing topic is told how it would be created.
pub(super) async fn metadata(call: &Call, path: TopicPath) -> Outcome<Response> {
    if !call.has_flag("checkAllowAutoCreation")? {
        return ok(&metadata_of(&Target::find(call, path).await?));
    }
    let asked = path.clone();
    let would_be_plain = move |catalog: &Catalog| {
        namespaces::require(catalog, &asked.namespace_name())?;
        let may_create = catalog.settings.auto_create && asked.split_partition().is_none();
        Ok(may_create && catalog.settings.default_partitions == 1 && catalog.locate(&asked).is_none())
    };
    // A partitioned one has to be there before the client asks for its partitions.
    match call.catalog(would_be_plain).await? {
        true => ok(&json!({"partitions": 0, "deleted": false})),
        false => ok(&metadata_of(&find_or_create(call, path).await?)),
    }
}

pub(super) fn metadata_of(target: &Target) -> Value {
    json!({"partitions": if target.is_partitioned() { target.topic.partitions } else { 0 }, "deleted": false})
}

/// Creates a missing topic if `auto.create.topics.enable` allows and the user may write to it.
pub(super) async fn find_or_create(call: &Call, path: TopicPath) -> Outcome<Target> {
    if let Ok(target) = Target::find(call, path.clone()).await {
        return Ok(target);
    }
    let principal = call.caller.principal.clone();
    let create = move |catalog: &mut Catalog| {
        let may_create = catalog.settings.auto_create && principal.check_path(Action::Write, catalog, &path).is_ok();
        if may_create && path.split_partition().is_none() && catalog.locate(&path).is_none() {
            create_in(catalog, &path, Some(catalog.settings.default_partitions).filter(|count| *count > 1))?;
        }
        Target::locate(catalog, path)
    };
    call.edit(create).await
}

pub(super) async fn grow(call: &Call, path: TopicPath) -> Outcome<Response> {
    let count = partition_count(call)?;
    let grow = move |catalog: &mut Catalog| {
        let refuse = || conflict(format!("{path} is not a partitioned topic"));
        let Target { topic, .. } =
            Target::locate(catalog, path.clone()).ok().filter(Target::is_partitioned).ok_or_else(refuse)?;
        let alteration = Alteration { partitions: Some(count), ..Alteration::default() };
        if count != topic.partitions {
            change(catalog, Change::Alter(topic.id, alteration))?;
        }
        Ok(topic)
    };
    let old = call.edit(grow).await?;
    // The same count again finishes a growth that was cut short after its commit.
    let first = if count == old.partitions { 1 } else { old.partitions };
    confirm_subscriptions(&call.services.subscriptions, old.id, first..count).await?;
    no_content()
}

/// No partition of a topic is ever missing.
pub(super) async fn confirm_partitions(call: &Call, path: TopicPath) -> Outcome<Response> {
    Target::find(call, path).await?;
    no_content()
}

pub(super) async fn delete(call: &Call, path: TopicPath, as_partitioned: bool) -> Outcome<Response> {
    let target = Target::find(call, path).await?;
    let path = &target.path;
    match (target.index, target.is_partitioned(), as_partitioned) {
        (Some(_), ..) => Err(conflict(format!("{path} is a partition, which goes only with its whole topic"))),
        (_, true, false) => Err(conflict(format!("{path} is a partitioned topic: use delete-partitioned-topic"))),
        (_, false, true) => Err(conflict(format!("{path} is not a partitioned topic: use delete"))),
        _ => Ok(()),
    }?;
    if !call.has_flag("force")? {
        let uses = each(target.partitions(), |id| call.services.subscriptions.is_in_use(id));
        if uses.try_any(std::future::ready).await? {
            return Err(unmet(format!("{path} has producers or consumers connected: close them, or use force")));
        }
    }
    call.edit(move |catalog| change(catalog, Change::Delete(target.topic.id))).await?;
    no_content()
}

pub(super) fn change(catalog: &mut Catalog, change: Change) -> Outcome<Arc<Topic>> {
    catalog.change(change, TopicId(random_id())).map_err(refusal)
}

/// `partitions` is `None` for a plain topic.
fn create_in(catalog: &mut Catalog, path: &TopicPath, partitions: Option<u32>) -> Outcome<Arc<Topic>> {
    namespaces::require(catalog, &path.namespace_name())?;
    if catalog.locate(path).is_some() {
        return Err(conflict("This topic already exists"));
    }
    if path.split_partition().is_some() {
        return Err(unmet(format!("{path} cannot be created: only a partition's name ends in -partition-N")));
    }
    let (name, is_partitioned) = (path.name().map_err(refusal)?, partitions.is_some());
    let new = NewTopic { name, partitions: partitions.or(Some(1)), is_partitioned, ..NewTopic::default() };
    change(catalog, Change::Create(new))
}

fn partition_count(call: &Call) -> Outcome<u32> {
    let count = match call.json()? {
        Partitions::Count(count) => count,
        Partitions::Metadata { partitions, properties } => check_no_properties(properties).map(|()| partitions)?,
    };
    let refuse = || Refusal::new(StatusCode::NOT_ACCEPTABLE, "a partitioned topic needs at least one partition");
    u32::try_from(count).ok().filter(|count| *count > 0).ok_or_else(refuse)
}

fn check_no_properties(properties: Properties) -> Outcome<()> {
    if properties.unwrap_or_default().is_empty() { Ok(()) } else { Err(unsupported("properties on a topic")) }
}
