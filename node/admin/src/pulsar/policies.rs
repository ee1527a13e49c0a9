//! Policies of namespaces and topics, which are other names for their settings.

use std::collections::BTreeMap;

use firn_catalog::{Alteration, Catalog, Change, Edit, NamespaceError, Overrides, TopicPath, TopicSettings};
use hyper::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::backlog_quotas::{self, Measure};
use super::call::{Call, unmet};
use super::offload_policies::{self, DELETION_LAG, THRESHOLD_BYTES, THRESHOLD_SECONDS};
use super::schema_policies;
use super::target::Target;
use super::topics;
use crate::reply::{Outcome, Refusal, Response, invalid_body, no_content, ok, respond};
use crate::services::Bucket;

const MINUTE_MS: i64 = 60_000;
const MIB: i64 = 1 << 20;

pub(super) type Edits = BTreeMap<String, Edit>;

pub(super) enum Scope {
    Namespace(String),
    Topic(TopicPath),
}

/// The settings of a namespace or a topic.
pub(super) struct Layer {
    /// Those that it was given. `None` shows the inherited ones as if they were.
    own: Option<Overrides>,
    pub settings: TopicSettings,
    pub is_topic: bool,
}

pub(super) struct Policy {
    /// The last segment of its route on a namespace.
    pub on_namespace: &'static str,
    pub on_topic: Option<&'static str>,
    /// Its name among all of a namespace's policies.
    pub field: &'static str,
    /// `None` if it is not set.
    pub show: fn(&Layer, &Bucket) -> Option<Value>,
    /// `None` removes it.
    pub edits: fn(Option<&Value>, &Bucket) -> Outcome<Edits>,
}

/// Of two that share a setting, the later one decides when a namespace is created with both.
pub(super) const POLICIES: &[Policy] = &[
    Policy {
        on_namespace: "retention",
        on_topic: Some("retention"),
        field: "retention_policies",
        show: |layer, _| show_retention(layer),
        edits: |value, _| retention_edits(value),
    },
    Policy {
        on_namespace: "messageTTL",
        on_topic: Some("messageTTL"),
        field: "message_ttl_in_seconds",
        show: |layer, _| layer.show("message.ttl.ms", in_units(layer.settings.ttl.0, 1000).max(0)),
        edits: |value, _| {
            let seconds = count(value)?;
            Ok(edit("message.ttl.ms", seconds.map(|seconds| if seconds == 0 { -1 } else { seconds * 1000 })))
        },
    },
    Policy {
        on_namespace: "backlogQuotaMap",
        on_topic: Some("backlogQuotaMap"),
        field: "backlog_quota_map",
        show: |layer, _| Some(backlog_quotas::show(layer)),
        edits: |value, _| backlog_quotas::map_edits(value.unwrap_or(&Value::Null)),
    },
    Policy {
        on_namespace: "deduplication",
        on_topic: Some("deduplicationEnabled"),
        field: "deduplicationEnabled",
        show: |layer, _| layer.show("deduplication.enable", layer.settings.deduplicates),
        edits: |value, _| Ok(edit("deduplication.enable", typed::<bool>(value)?)),
    },
    Policy {
        on_namespace: "maxUnackedMessagesPerConsumer",
        on_topic: Some("maxUnackedMessagesOnConsumer"),
        field: "max_unacked_messages_per_consumer",
        show: |layer, _| layer.show("max.unacked.per.consumer", layer.settings.max_unacked_per_consumer),
        edits: |value, _| Ok(edit("max.unacked.per.consumer", count(value)?)),
    },
    Policy {
        on_namespace: "maxUnackedMessagesPerSubscription",
        on_topic: Some("maxUnackedMessagesOnSubscription"),
        field: "max_unacked_messages_per_subscription",
        show: |layer, _| layer.show("max.unacked.per.subscription", layer.settings.max_unacked_per_subscription),
        edits: |value, _| Ok(edit("max.unacked.per.subscription", count(value)?)),
    },
    Policy {
        on_namespace: "offloadThreshold",
        on_topic: None,
        field: "offload_threshold",
        show: |layer, _| Some(json!(THRESHOLD_BYTES.show(layer).unwrap_or(-1))),
        edits: |value, _| Ok(THRESHOLD_BYTES.edit(typed(value)?)),
    },
    Policy {
        on_namespace: "offloadThresholdInSeconds",
        on_topic: None,
        field: "offload_threshold_in_seconds",
        show: |layer, _| Some(json!(THRESHOLD_SECONDS.show(layer).unwrap_or(-1))),
        edits: |value, _| Ok(THRESHOLD_SECONDS.edit(typed(value)?)),
    },
    Policy {
        on_namespace: "offloadDeletionLagMs",
        on_topic: None,
        field: "offload_deletion_lag_ms",
        show: |layer, _| DELETION_LAG.show(layer).map(Value::from),
        edits: |value, _| Ok(DELETION_LAG.edit(typed(value)?)),
    },
    Policy {
        on_namespace: "offloadPolicies",
        on_topic: Some("offloadPolicies"),
        field: "offload_policies",
        show: offload_policies::show,
        edits: offload_policies::edits,
    },
    schema_policies::OLD_COMPATIBILITY,
    schema_policies::COMPATIBILITY,
    schema_policies::ENFORCEMENT,
    schema_policies::AUTO_UPDATE,
];

pub(super) async fn route(call: &Call, scope: Scope, name: &str) -> Outcome<Response> {
    let (bucket, is_topic) = (&call.services.bucket, matches!(scope, Scope::Topic(_)));
    let policy = POLICIES.iter().find(|it| Some(name) == if is_topic { it.on_topic } else { Some(it.on_namespace) });
    let measure = || call.parameter::<Measure>("backlogQuotaType").map(Option::unwrap_or_default);
    let edits = match (call.method.as_str(), name, policy) {
        ("GET", _, Some(policy)) => {
            let layer = Layer::of(call, scope, call.has_flag("applied")?).await?;
            let unset = || Ok(respond(StatusCode::OK, "application/json", ""));
            return (policy.show)(&layer, bucket).map_or_else(unset, |value| ok(&value));
        }
        (_, "backlogQuotaMap", _) => return call.unserved(),
        ("POST" | "PUT", "backlogQuota", _) | ("POST" | "PUT", _, Some(_)) if !is_topic && call.body.is_empty() => {
            return Err(invalid_body("it is empty, and a policy is removed with DELETE"));
        }
        ("POST", "backlogQuota", _) => measure()?.edits(call.json::<Option<Value>>()?.as_ref())?,
        ("DELETE", "backlogQuota", _) => measure()?.edits(None)?,
        ("DELETE", "removeOffloadPolicies", _) => offload_policies::edits(None, bucket)?,
        ("POST", "messageTTL", Some(policy)) if is_topic => {
            let seconds = call.parameter::<i64>("messageTTL")?.map(Value::from);
            (policy.edits)(seconds.or(call.json()?).as_ref(), bucket)?
        }
        ("POST" | "PUT", _, Some(policy)) => (policy.edits)(call.json::<Option<Value>>()?.as_ref(), bucket)?,
        ("DELETE", _, Some(policy)) => (policy.edits)(None, bucket)?,
        _ => return call.unserved(),
    };
    call.edit(move |catalog| apply(catalog, scope, edits)).await?;
    no_content()
}

fn apply(catalog: &mut Catalog, scope: Scope, edits: Edits) -> Outcome<()> {
    match scope {
        Scope::Namespace(name) => Ok(catalog.edit_namespace(&name, edits)?),
        Scope::Topic(path) => {
            let id = whole_topic(catalog, path)?.topic.id;
            topics::change(catalog, Change::Alter(id, Alteration { edits, ..Alteration::default() })).map(drop)
        }
    }
}

fn whole_topic(catalog: &Catalog, path: TopicPath) -> Outcome<Target> {
    let target = Target::locate(catalog, path)?;
    match target.index {
        Some(_) => Err(unmet(format!("{} is a partition, which has the policies of its topic", target.path))),
        None => Ok(target),
    }
}

impl Layer {
    /// With `is_applied`, what is in force, from whichever layer.
    pub async fn of(call: &Call, scope: Scope, is_applied: bool) -> Outcome<Self> {
        let is_topic = matches!(scope, Scope::Topic(_));
        let look = move |catalog: &Catalog| match scope {
            Scope::Namespace(name) => {
                let found = catalog.namespace(&name).zip(catalog.namespace_settings(&name));
                let (namespace, settings) = found.ok_or(NamespaceError::UnknownNamespace)?;
                Ok((Overrides::clone(&namespace.overrides), settings))
            }
            Scope::Topic(path) => {
                whole_topic(catalog, path).map(|it| (it.topic.overrides.clone(), it.topic.settings.clone()))
            }
        };
        let (own, settings) = call.catalog(look).await?;
        Ok(Self { own: (!is_applied).then_some(own), settings, is_topic })
    }

    pub fn has(&self, key: &str) -> bool {
        self.own.as_ref().is_none_or(|own| own.contains_key(key))
    }

    pub fn show(&self, key: &str, value: impl Into<Value>) -> Option<Value> {
        self.has(key).then(|| value.into())
    }
}

/// `None` takes the setting back to what is inherited.
pub(super) fn edit(key: &str, value: Option<impl ToString>) -> Edits {
    Edits::from([(key.to_owned(), value.map_or(Edit::Unset, |value| Edit::Set(value.to_string())))])
}

pub(super) fn typed<'a, T: Deserialize<'a>>(value: Option<&'a Value>) -> Outcome<Option<T>> {
    value.map(T::deserialize).transpose().map_err(invalid_body)
}

fn count(value: Option<&Value>) -> Outcome<Option<i64>> {
    match typed::<i32>(value)? {
        Some(count @ ..0) => Err(unmet(format!("the value must be 0 or more, and is {count}"))),
        count => Ok(count.map(i64::from)),
    }
}

/// Rounds up, as zero has a meaning of its own. No limit stays -1.
fn in_units(value: i64, unit: i64) -> i64 {
    u64::try_from(value).map_or(-1, |value| value.div_ceil(unit as u64) as i64)
}

fn show_retention(layer: &Layer) -> Option<Value> {
    let minutes = in_units(layer.settings.retention_ms.0, MINUTE_MS).min(i32::MAX.into());
    let mebibytes = in_units(layer.settings.retention_bytes.0, MIB);
    let is_set = layer.has("retention.ms") || layer.has("retention.bytes");
    is_set.then(|| json!({"retentionTimeInMinutes": minutes, "retentionSizeInMB": mebibytes}))
}

fn retention_edits(value: Option<&Value>) -> Outcome<Edits> {
    #[derive(Deserialize)]
    struct Retention {
        #[serde(rename = "retentionTimeInMinutes")]
        minutes: i64,
        #[serde(rename = "retentionSizeInMB")]
        mebibytes: i64,
    }
    let retention = typed::<Retention>(value)?;
    if retention
        .as_ref()
        .is_some_and(|it| it.minutes.min(it.mebibytes) < -1 || (it.minutes == 0) != (it.mebibytes == 0))
    {
        let reason = "a retention limit is above 0, or -1 for none; 0, which keeps nothing, must be given for both";
        return Err(Refusal::new(StatusCode::BAD_REQUEST, reason));
    }
    let mut edits = edit("retention.ms", retention.as_ref().map(|it| it.minutes.saturating_mul(MINUTE_MS).max(-1)));
    edits.extend(edit("retention.bytes", retention.map(|it| it.mebibytes.saturating_mul(MIB).max(-1))));
    Ok(edits)
}
