//! Backlog quotas: one on the size of a backlog and one on its age, each with what happens when it is reached.

use std::str::FromStr;

use firn_catalog::QuotaPolicy;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::policies::{Edits, Layer, edit};
use crate::reply::{Outcome, invalid_body};

/// Pulsar's word, and the setting's.
const POLICIES: [(QuotaPolicy, &str, &str); 3] = [
    (QuotaPolicy::Hold, "producer_request_hold", "hold"),
    (QuotaPolicy::Refuse, "producer_exception", "refuse"),
    (QuotaPolicy::Skip, "consumer_backlog_eviction", "skip"),
];

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Measure {
    #[default]
    Size,
    Age,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Quota {
    limit_size: Option<i64>,
    /// What older clients call the size.
    limit: Option<i64>,
    /// In seconds.
    limit_time: Option<i64>,
    policy: String,
}

impl Measure {
    const ALL: [Self; 2] = [Self::Size, Self::Age];

    fn name(self) -> &'static str {
        if self == Self::Size { "destination_storage" } else { "message_age" }
    }

    /// Of the limit, and of the policy.
    fn keys(self) -> (&'static str, &'static str) {
        match self {
            Self::Size => ("backlog.quota.bytes", "backlog.quota.size.policy"),
            Self::Age => ("backlog.quota.ms", "backlog.quota.age.policy"),
        }
    }

    /// `None` removes the quota.
    pub fn edits(self, quota: Option<&Value>) -> Outcome<Edits> {
        let (mut limit, mut word) = (None, None);
        if let Some(quota) = quota {
            let quota = Quota::deserialize(quota).map_err(invalid_body)?;
            let given = match self {
                Self::Size => quota.limit_size.or(quota.limit).ok_or("it lacks limitSize"),
                // Go's client sends 0 for a time that it was not given, and that must not skip the whole backlog.
                Self::Age if quota.limit_time == Some(0) => Ok(-1),
                Self::Age => quota.limit_time.map(|seconds| seconds.saturating_mul(1000)).ok_or("it lacks limitTime"),
            };
            let known = POLICIES.iter().find(|(_, name, _)| *name == quota.policy);
            let unknown = || invalid_body(format!("policy is one of {}", POLICIES.map(|it| it.1).join(", ")));
            (limit, word) = (Some(given.map_err(invalid_body)?.max(-1)), Some(known.ok_or_else(unknown)?.2));
        }
        Ok(edit(self.keys().0, limit).into_iter().chain(edit(self.keys().1, word)).collect())
    }
}

impl FromStr for Measure {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::ALL.into_iter().find(|it| it.name() == text).ok_or("expected destination_storage or message_age")
    }
}

pub(super) fn show(layer: &Layer) -> Value {
    let settings = &layer.settings;
    let show = |measure: Measure| {
        let (bytes, seconds, policy) = match measure {
            Measure::Size => (settings.backlog_quota_bytes.0, -1, settings.backlog_bytes_policy),
            Measure::Age => (-1, settings.backlog_quota_ms.0.div_euclid(1000), settings.backlog_ms_policy),
        };
        let policy = POLICIES.iter().find(|(known, ..)| *known == policy).map(|(_, name, _)| name);
        (measure.name().to_owned(), json!({"limit": bytes, "limitSize": bytes, "limitTime": seconds, "policy": policy}))
    };
    Map::from_iter(Measure::ALL.into_iter().filter(|measure| layer.has(measure.keys().0)).map(show)).into()
}

/// Of the quotas as [`show`] gives them.
pub(super) fn map_edits(quotas: &Value) -> Outcome<Edits> {
    let mut edits = Edits::new();
    for (name, quota) in quotas.as_object().ok_or_else(|| invalid_body("backlog_quota_map is an object"))? {
        edits.extend(name.parse::<Measure>().map_err(invalid_body)?.edits(Some(quota))?);
    }
    Ok(edits)
}
