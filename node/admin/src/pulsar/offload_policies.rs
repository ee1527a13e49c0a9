//! Offload policies: when a topic's segments are offloaded and evicted. Where to is the node's affair.

use firn_catalog::TopicSettings;
use serde_json::{Map, Value, json};

use super::call::unmet;
use super::policies::{Edits, Layer, edit};
use crate::reply::{Outcome, invalid_body};
use crate::services::Bucket;

/// A number that is one setting.
pub(super) struct Limit {
    /// Its name in offload policies.
    field: &'static str,
    pub key: &'static str,
    /// How many of the setting's units make one of the field's.
    scale: i64,
    get: fn(&TopicSettings) -> i64,
}

pub(super) const THRESHOLD_BYTES: Limit = Limit {
    field: "managedLedgerOffloadThresholdInBytes",
    key: "offload.threshold.bytes",
    scale: 1,
    get: |settings| settings.offload_threshold_bytes.0,
};
pub(super) const THRESHOLD_SECONDS: Limit = Limit {
    field: "managedLedgerOffloadThresholdInSeconds",
    key: "offload.threshold.ms",
    scale: 1000,
    get: |settings| settings.offload_threshold_ms.0,
};
pub(super) const DELETION_LAG: Limit = Limit {
    field: "managedLedgerOffloadDeletionLagInMillis",
    key: "offload.deletion.lag.ms",
    scale: 1,
    get: |settings| settings.offload_deletion_lag.0,
};
const LOCAL_RETENTION: Limit = Limit {
    field: "localRetentionSize",
    key: "local.retention.bytes",
    scale: 1,
    get: |settings| settings.local_retention_bytes.0,
};
const LIMITS: [Limit; 4] = [THRESHOLD_BYTES, THRESHOLD_SECONDS, DELETION_LAG, LOCAL_RETENTION];
/// The value of each of those settings that leaves it open.
const UNSET: i64 = -2;

const DRIVER: &str = "managedLedgerOffloadDriver";
const BUCKETS: [&str; 3] =
    ["s3ManagedLedgerOffloadBucket", "managedLedgerOffloadBucket", "gcsManagedLedgerOffloadBucket"];
const ENDPOINTS: [&str; 2] = ["s3ManagedLedgerOffloadServiceEndpoint", "managedLedgerOffloadServiceEndpoint"];
const REGIONS: [&str; 2] = ["s3ManagedLedgerOffloadRegion", "managedLedgerOffloadRegion"];
const DIRECTORY: &str = "fileSystemURI";

impl Limit {
    pub fn show(&self, layer: &Layer) -> Option<i64> {
        let value = Some((self.get)(&layer.settings)).filter(|value| layer.has(self.key) && *value != UNSET)?;
        Some(if value < 0 { -1 } else { value / self.scale })
    }

    /// Any number below zero means never.
    pub fn edit(&self, value: Option<i64>) -> Edits {
        edit(self.key, value.map(|value| value.saturating_mul(self.scale).max(-1)))
    }
}

pub(super) fn show(layer: &Layer, bucket: &Bucket) -> Option<Value> {
    let limits = LIMITS.iter().filter_map(|limit| Some((limit.field.to_owned(), json!(limit.show(layer)?))));
    let mut policies = Some(Map::from_iter(limits)).filter(|limits| !limits.is_empty())?;
    let place = match bucket {
        Bucket::Directory(url) => vec![(DRIVER, "filesystem"), (DIRECTORY, url)],
        Bucket::S3 { name, .. } => vec![(DRIVER, "aws-s3"), (BUCKETS[0], name), (BUCKETS[1], name)],
        Bucket::Gcs { name } => vec![(DRIVER, "google-cloud-storage"), (BUCKETS[1], name), (BUCKETS[2], name)],
        Bucket::Azure { name } => vec![(DRIVER, "azureblob"), (BUCKETS[1], name)],
    };
    policies.extend(place.into_iter().map(|(field, text)| (field.to_owned(), json!(text))));
    Some(policies.into())
}

/// The policies replace all earlier ones. Credentials, and the tuning of Pulsar's own offloader, are not looked at.
pub(super) fn edits(policies: Option<&Value>, bucket: &Bucket) -> Outcome<Edits> {
    let Some(policies) = policies else { return Ok(LIMITS.iter().flat_map(|limit| limit.edit(None)).collect()) };
    check_place(policies.as_object().ok_or_else(|| invalid_body("offload policies are an object"))?, bucket)?;
    let mut edits = Edits::new();
    // Pulsar's own clients do not know the last field, and must not undo a local retention that is there.
    for limit in LIMITS.iter().filter(|it| it.key != LOCAL_RETENTION.key || policies.get(it.field).is_some()) {
        let number = |value: &Value| value.as_i64().ok_or_else(|| invalid_body(format!("{} is a number", limit.field)));
        edits.extend(limit.edit(policies.get(limit.field).filter(|value| !value.is_null()).map(number).transpose()?));
    }
    Ok(edits)
}

/// A refusal does not repeat the value, in case a URL has a password in it.
fn check_place(policies: &Map<String, Value>, bucket: &Bucket) -> Outcome<()> {
    let (drivers, name, endpoint, region, directory): (&[&str], _, _, _, _) = match bucket {
        Bucket::Directory(url) => (&["filesystem"], None, None, None, Some(url)),
        Bucket::S3 { name, endpoint, region } => {
            (&["aws-s3", "S3"], Some(name), endpoint.as_ref(), region.as_ref(), None)
        }
        Bucket::Gcs { name } => (&["google-cloud-storage"], Some(name), None, None, None),
        Bucket::Azure { name } => (&["azureblob"], Some(name), None, None, None),
    };
    let is = |own: Option<&String>, text: &str| {
        own.is_some_and(|own| own.trim_end_matches('/') == text.trim_end_matches('/'))
    };
    let is_own = |field: &str, text: &str| match field {
        DRIVER => drivers.iter().any(|driver| driver.eq_ignore_ascii_case(text)),
        DIRECTORY => is(directory, text),
        _ if BUCKETS.contains(&field) => is(name, text),
        _ if ENDPOINTS.contains(&field) => is(endpoint, text),
        // A bucket is in one region, so its name has settled that.
        _ => (name.is_some() && region.is_none()) || is(region, text),
    };
    for field in [DRIVER, DIRECTORY].into_iter().chain(BUCKETS).chain(ENDPOINTS).chain(REGIONS) {
        let given = policies.get(field).filter(|value| !value.is_null() && *value != "");
        if given.is_some_and(|value| !value.as_str().is_some_and(|text| is_own(field, text))) {
            return Err(unmet(format!(
                "{field} is not this node's, which offloads only to its --remote ({}, {}): leave the field out",
                drivers[0],
                name.or(directory).map_or("", String::as_str),
            )));
        }
    }
    Ok(())
}
