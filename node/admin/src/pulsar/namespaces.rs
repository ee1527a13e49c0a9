//! Namespaces, and all of a namespace's policies as one object.

use std::sync::Arc;

use firn_catalog::{CLUSTER, Catalog, Change, NamespaceError, Topic, TopicError};
use firn_records::PartitionId;
use hyper::StatusCode;
use serde_json::{Map, Value, json};

use super::call::{Call, conflict, not_found, unmet, unsupported};
use super::cluster::{BUNDLE, check_only_ours};
use super::policies::{self, Edits, Layer, POLICIES, Scope, typed};
use super::{closing, subscriptions, topics};
use crate::reply::{Outcome, Refusal, Response, no_content, ok};
use crate::services::Bucket;

/// A lone node has no use for these, and its grants are those of `firn user`.
const INERT_FIELDS: [&str; 3] = ["auth_policies", "bundles", "persistence"];

pub(super) async fn route(call: &Call, name: String, rest: &[&str]) -> Outcome<Response> {
    match (call.method.as_str(), rest) {
        ("PUT", []) => create(call, name).await,
        ("GET", []) => describe(call, name).await,
        ("DELETE", []) => {
            let is_forced = call.has_flag("force")?;
            call.edit(move |catalog| delete(catalog, &name, is_forced)).await?;
            no_content()
        }
        ("GET", ["topics"]) => {
            let is_persistent = match call.parameter::<String>("mode")?.as_deref() {
                None | Some("PERSISTENT") => Some(true),
                Some("NON_PERSISTENT") => Some(false),
                Some("ALL") => None,
                Some(_) => {
                    return Err(Refusal::new(StatusCode::BAD_REQUEST, "mode is PERSISTENT, NON_PERSISTENT or ALL"));
                }
            };
            topics::list(call, name, is_persistent).await
        }
        (method @ ("GET" | "POST"), [what @ ("replication" | "bundles")]) => {
            call.catalog(move |catalog| require(catalog, &name)).await?;
            match (method, *what) {
                ("GET", "bundles") => ok(&fixed_policies()["bundles"]),
                ("GET", _) => ok(&[CLUSTER]),
                (_, "replication") => check_only_ours(&call.json::<Vec<String>>()?).and_then(|()| no_content()),
                _ => call.unserved(),
            }
        }
        ("POST", ["clearBacklog"]) => subscriptions::clear(call, partitions(call, name).await?, None).await,
        ("POST", ["clearBacklog", only]) => subscriptions::clear(call, partitions(call, name).await?, Some(only)).await,
        ("POST", ["unsubscribe", only]) => subscriptions::unsubscribe(call, partitions(call, name).await?, only).await,
        ("PUT", ["unload"]) => closing::unload(call, partitions(call, name).await?).await,
        (_, [policy]) => policies::route(call, Scope::Namespace(name), policy).await,
        _ => call.unserved(),
    }
}

pub(super) async fn list(call: &Call, tenant: &str) -> Outcome<Response> {
    let tenant = tenant.to_owned();
    let names = move |catalog: &Catalog| {
        catalog.tenant(&tenant).ok_or(NamespaceError::UnknownTenant)?;
        Ok(Vec::from_iter(catalog.namespaces_of(&tenant).map(str::to_owned)))
    };
    ok(&call.catalog(names).await?)
}

pub(super) fn require(catalog: &Catalog, name: &str) -> Outcome<()> {
    Ok(catalog.namespace(name).map(drop).ok_or_else(|| TopicError::UnknownNamespace(name.to_owned()))?)
}

pub(super) async fn topics(call: &Call, name: String) -> Outcome<Vec<Arc<Topic>>> {
    call.catalog(move |catalog| require(catalog, &name).map(|()| catalog.topics_in(&name).cloned().collect())).await
}

async fn partitions(call: &Call, name: String) -> Outcome<Vec<PartitionId>> {
    Ok(topics(call, name).await?.iter().flat_map(|topic| topic.partition_ids()).collect())
}

pub(super) fn delete(catalog: &mut Catalog, name: &str, is_forced: bool) -> Outcome<()> {
    if is_forced {
        for id in Vec::from_iter(catalog.topics_in(name).map(|topic| topic.id)) {
            topics::change(catalog, Change::Delete(id))?;
        }
    }
    Ok(catalog.delete_namespace(name)?)
}

async fn create(call: &Call, name: String) -> Outcome<Response> {
    let edits = initial_edits(call.json::<Option<_>>()?.unwrap_or_default(), &call.services.bucket)?;
    let create = move |catalog: &mut Catalog| {
        catalog.create_namespace(&name)?;
        Ok(catalog.edit_namespace(&name, edits)?)
    };
    call.edit(create).await?;
    no_content()
}

/// Clients send every field that they know, most of them with a value that asks for nothing.
fn initial_edits(mut fields: Map<String, Value>, bucket: &Bucket) -> Outcome<Edits> {
    let (fixed, mut edits) = (fixed_policies(), Edits::new());
    fields.retain(|field, value| !INERT_FIELDS.contains(&field.as_str()) && *value != fixed[field] && *value != -1);
    for policy in POLICIES {
        if let Some(value) = fields.remove(policy.field).filter(|value| !value.is_null() && *value != "") {
            edits.extend((policy.edits)(Some(&value), bucket)?);
        }
    }
    for field in ["replication_clusters", "allowed_clusters"] {
        let clusters = fields.remove(field).filter(|value| !value.is_null());
        check_only_ours(&typed::<Vec<String>>(clusters.as_ref())?.unwrap_or_default())?;
    }
    let blanks = [json!(null), json!(false), json!(0), json!(""), json!([]), json!({})];
    match fields.iter().find(|(_, value)| !blanks.contains(value)) {
        Some((field, _)) => Err(unsupported(format!("the policy {field}"))),
        None => Ok(edits),
    }
}

async fn describe(call: &Call, name: String) -> Outcome<Response> {
    let (layer, mut all) = (Layer::of(call, Scope::Namespace(name), false).await?, fixed_policies());
    for policy in POLICIES {
        if let Some(value) = (policy.show)(&layer, &call.services.bucket) {
            all[policy.field] = value;
        }
    }
    ok(&all)
}

/// Those that are the same for every namespace.
fn fixed_policies() -> Value {
    json!({
        "auth_policies": {"namespace_auth": {}, "destination_auth": {}, "subscription_auth_roles": {}},
        "replication_clusters": [CLUSTER],
        "bundles": {"boundaries": BUNDLE, "numBundles": 1},
        "deleted": false,
        "encryption_required": false,
        "subscription_auth_mode": "None",
        "schema_auto_update_compatibility_strategy": "Full",
        "schema_compatibility_strategy": "UNDEFINED",
        "is_allow_auto_update_schema": true,
        "schema_validation_enforced": false,
        "properties": {},
    })
}

impl From<NamespaceError> for Refusal {
    fn from(error: NamespaceError) -> Self {
        match error {
            NamespaceError::UnknownTenant | NamespaceError::UnknownNamespace => not_found(error),
            NamespaceError::Exists(_) | NamespaceError::NotEmpty(_) | NamespaceError::Permanent(_) => conflict(error),
            NamespaceError::Invalid(_) | NamespaceError::InvalidSetting(_) | NamespaceError::TooMany { .. } => {
                unmet(error)
            }
        }
    }
}
