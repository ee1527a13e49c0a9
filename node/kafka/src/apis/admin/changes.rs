//! What the requests that change topics have in common.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use firn_auth::{Action, Resource};
use firn_catalog::{Catalog, Change, Topic};
use firn_io::{Stopped, yield_if_needed};
use firn_kafka_wire::ErrorCode;

use crate::apis::errors::Refusal;
use crate::apis::permissions::permit;
use crate::call::Call;

pub(super) type Outcome = Result<Arc<Topic>, Refusal>;

/// Makes the change that each entry of a request comes to. Entries with the same key are refused, and answered once.
pub(super) async fn change_each<'a, A, K: Eq + Hash>(
    call: &Call,
    entries: &'a [A],
    is_trial: bool,
    key: impl Fn(&'a A) -> K,
    translate: impl Fn(&A, &Catalog) -> Result<Change, Refusal>,
) -> Result<Vec<(&'a A, Outcome)>, Stopped> {
    let mut mentions: HashMap<K, usize> = HashMap::new();
    entries.iter().for_each(|entry| *mentions.entry(key(entry)).or_default() += 1);

    let (catalog, mut refusals, mut changes) = (call.engine().catalog(), Vec::new(), Vec::new());
    for entry in entries {
        let change = match mentions.remove(&key(entry)) {
            Some(1) => translate(entry, &catalog),
            Some(_) => Err(Refusal::new(ErrorCode::INVALID_REQUEST, "the request names this more than once")),
            None => continue,
        };
        refusals.push((entry, change.map(|change| changes.push(change)).err()));
        yield_if_needed().await;
    }
    let mut outcomes = call.engine().change_topics(changes, is_trial).await?.into_iter();
    let mut next = || Ok(outcomes.next().expect("each change has an outcome")?);
    Ok(refusals.into_iter().map(|(entry, refusal)| (entry, refusal.map_or_else(&mut next, Err))).collect())
}

/// A user who may not take the action is not told whether the topic exists.
pub(super) fn existing<'a>(
    call: &Call,
    action: Action,
    catalog: &'a Catalog,
    name: &str,
) -> Result<&'a Topic, Refusal> {
    permit(&call.access, action, Resource::Topic(name))?;
    let missing = || Refusal::new(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, format_args!("there is no topic {name:?}"));
    Ok(catalog.topic(name).ok_or_else(missing)?)
}

pub(super) fn check_replicas(broker_ids: &[i32], node_id: i32) -> Result<(), Refusal> {
    let reason = format_args!("every partition must be assigned to the cluster's one node, {node_id}, alone");
    if broker_ids == [node_id] { Ok(()) } else { Err(Refusal::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, reason)) }
}
