//! Creating, listing and deleting subscriptions, and moving their cursors.

use std::collections::BTreeSet;

use firn_catalog::TopicPath;
use firn_io::wall_ms;
use firn_records::PartitionId;
use firn_subscriptions::{Error, Properties, Target as Place};
use futures_util::{StreamExt, TryFutureExt, TryStreamExt};
use hyper::StatusCode;
use serde::Deserialize;

use super::call::{Call, conflict, not_found, parse, unmet, unsupported};
use super::target::{Target, each};
use super::{ids, messages, topics};
use crate::reply::{Outcome, Refusal, Response, no_content, ok};
use crate::stats::MessageId;

/// Entries that are skipped have to be read, to be counted.
const SKIP_MAX: u64 = 1_000_000;

#[derive(Deserialize)]
struct Cursor {
    #[serde(flatten)]
    id: MessageId,
    #[serde(default, alias = "isExcluded")]
    excluded: bool,
    properties: Option<Properties>,
}

pub(super) async fn route(call: &Call, path: TopicPath, name: &str, rest: &[&str]) -> Outcome<Response> {
    if let ("PUT", []) = (call.method.as_str(), rest) {
        return create(call, path, name).await;
    }
    let (target, all) = (Target::find(call, path).await?, &call.services.subscriptions);
    match (call.method.as_str(), rest) {
        ("GET", ["position", position]) => return messages::peek(call, &target, name, position).await,
        ("GET", ["properties"]) => return properties(call, &target, name).await,
        ("PUT", ["properties"]) => {
            let properties = call.json::<Option<Properties>>()?.unwrap_or_default();
            wherever_it_is(&target, |id| all.set_properties(id, name.into(), properties.clone())).await
        }
        ("DELETE", []) => delete(call, &target, name, call.has_flag("force")?).await,
        ("POST", ["skip_all"]) => wherever_it_is(&target, |id| all.skip(id, name.into(), None)).await,
        ("POST", ["skip", count]) => match parse("the count", count)? {
            count @ ..=SKIP_MAX => Ok(all.skip(target.only_partition("skipping")?, name.into(), Some(count)).await?),
            _ => Err(unmet(format!("at most {SKIP_MAX} entries are skipped at once: use skip_all or resetcursor"))),
        },
        ("POST", ["resetcursor", time_ms @ ..]) if time_ms.len() <= 1 => {
            let place = match time_ms {
                [time_ms] => Place::Time(parse("the time", time_ms)?),
                _ => call.json().and_then(|Cursor { id, excluded, .. }| place_in(&target, id, excluded))?,
            };
            wherever_it_is(&target, |id| all.reset(id, name.into(), place.clone())).await
        }
        ("POST", ["expireMessages", seconds @ ..]) if seconds.len() <= 1 => {
            let place = match seconds {
                [seconds] => older_than(seconds)?,
                _ => call.json().and_then(|Cursor { id, excluded, .. }| place_in(&target, id, !excluded))?,
            };
            wherever_it_is(&target, |id| all.expire(id, name.into(), place.clone()).map_ok(drop)).await
        }
        _ => call.unserved(),
    }?;
    no_content()
}

pub(super) async fn list(call: &Call, path: TopicPath) -> Outcome<Response> {
    let partitions = Target::find(call, path).await?.partitions();
    let (mut lists, mut names) = (each(partitions, |id| call.services.subscriptions.names(id)), BTreeSet::new());
    while let Some(list) = lists.try_next().await? {
        names.extend(list);
    }
    ok(&names)
}

pub(super) async fn expire_all(call: &Call, path: TopicPath, seconds: &str) -> Outcome<Response> {
    let (place, all) = (older_than(seconds)?, &call.services.subscriptions);
    let expire = |id, name| all.expire(id, name, place.clone()).map_ok(drop);
    for_every(call, Target::find(call, path).await?.partitions(), None, expire).await
}

/// Of every subscription, or of those with a name.
pub(super) async fn clear(call: &Call, partitions: Vec<PartitionId>, name: Option<&str>) -> Outcome<Response> {
    for_every(call, partitions, name, |id, name| call.services.subscriptions.skip(id, name, None)).await
}

pub(super) async fn unsubscribe(call: &Call, partitions: Vec<PartitionId>, name: &str) -> Outcome<Response> {
    for_every(call, partitions, Some(name), |id, name| call.services.subscriptions.delete(id, name, false)).await
}

async fn create(call: &Call, path: TopicPath, name: &str) -> Outcome<Response> {
    if call.has_flag("replicated")? {
        return Err(unsupported("replicated subscriptions"));
    }
    let Cursor { id, excluded, properties } =
        call.json::<Option<_>>()?.unwrap_or(Cursor { id: MessageId::LATEST, excluded: false, properties: None });
    let target = topics::find_or_create(call, path).await?;
    let (start, properties) = (place_in(&target, id, excluded)?, properties.unwrap_or_default());
    let create = |id| call.services.subscriptions.create(id, name.into(), start.clone(), properties.clone());
    match count_done(target.partitions(), &Error::SubscriptionExists, create).await? {
        0 => Err(Error::SubscriptionExists.into()),
        _ => no_content(),
    }
}

async fn delete(call: &Call, target: &Target, name: &str, is_forced: bool) -> Outcome<()> {
    let all = &call.services.subscriptions;
    // Asked first, so that a refusal for one partition does not leave the others without the subscription.
    if !is_forced && target.is_partitioned() {
        let mut reports = each(target.partitions(), |id| all.report(id));
        while let Some(report) = reports.try_next().await? {
            if report.subscriptions.iter().any(|it| it.name == name && !it.consumers.is_empty()) {
                return Err(unmet("the subscription has active connected consumers"));
            }
        }
    }
    wherever_it_is(target, |id| all.delete(id, name.into(), is_forced)).await
}

async fn properties(call: &Call, target: &Target, name: &str) -> Outcome<Response> {
    let mut reports = each(target.partitions(), |id| call.services.subscriptions.report(id));
    while let Some(report) = reports.try_next().await? {
        if let Some(found) = report.subscriptions.iter().find(|it| it.name == name) {
            return ok(&found.properties);
        }
    }
    Err(Error::UnknownSubscription.into())
}

/// Only the two ends mean the same in every partition.
fn place_in(target: &Target, id: MessageId, is_after: bool) -> Outcome<Place> {
    match ids::place(id, is_after) {
        end @ (Place::Earliest | Place::Latest) => Ok(end),
        place => target.only_partition("a message's id").map(|_| place),
    }
}

fn older_than(seconds: &str) -> Outcome<Place> {
    Ok(Place::Time(wall_ms() + 1 - 1000 * i64::from(parse::<u32>("the age in seconds", seconds)?)))
}

/// A subscription may be missing from some partitions of a topic, but not from all.
async fn wherever_it_is<F: Future<Output = Result<(), Error>>>(
    target: &Target,
    change: impl Fn(PartitionId) -> F,
) -> Outcome<()> {
    match count_done(target.partitions(), &Error::UnknownSubscription, change).await? {
        0 => Err(not_found(format!("{} has no such subscription", target.path))),
        _ => Ok(()),
    }
}

async fn for_every<F: Future<Output = Result<(), Error>>>(
    call: &Call,
    partitions: Vec<PartitionId>,
    only: Option<&str>,
    change: impl Fn(PartitionId, String) -> F,
) -> Outcome<Response> {
    let change_all = async |id| {
        let names = call.services.subscriptions.names(id).await?;
        for name in names.into_iter().filter(|name| only.is_none_or(|only| only == name)) {
            change(id, name)
                .await
                .or_else(|error| if error == Error::UnknownSubscription { Ok(()) } else { Err(error) })?;
        }
        Ok(())
    };
    count_done(partitions, &Error::UnknownPartition, change_all).await?;
    no_content()
}

/// Tries every partition, and then reports the first error other than `harmless`.
async fn count_done<F: Future<Output = Result<(), Error>>>(
    partitions: Vec<PartitionId>,
    harmless: &Error,
    change: impl Fn(PartitionId) -> F,
) -> Result<usize, Error> {
    let outcomes: Vec<_> = each(partitions, change).collect().await;
    outcomes.into_iter().filter(|outcome| outcome.as_ref().err() != Some(harmless)).map(|it| it.map(|()| 1)).sum()
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::UnknownPartition | Error::UnknownSubscription => not_found(error),
            Error::SubscriptionExists => conflict(error),
            Error::Invalid(_) => Self::new(StatusCode::BAD_REQUEST, error),
            Error::OutOfMemory | Error::Storage(_) | Error::Stopping => {
                Self::new(StatusCode::SERVICE_UNAVAILABLE, error)
            }
            _ => unmet(error),
        }
    }
}
