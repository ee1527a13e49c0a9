//! The policies that rule schemas.

use serde_json::Value;

use super::policies::{Policy, edit, typed};
use crate::reply::invalid_body;

const RULE_KEY: &str = "schema.compatibility";
const ENFORCE_KEY: &str = "schema.validation.enforce";
const UNDEFINED: &str = "UNDEFINED";

/// Each rule, and its name in [`OLD_COMPATIBILITY`].
const RULES: [(&str, &str); 8] = [
    ("ALWAYS_COMPATIBLE", "AlwaysCompatible"),
    ("ALWAYS_INCOMPATIBLE", "AutoUpdateDisabled"),
    ("BACKWARD", "Backward"),
    ("BACKWARD_TRANSITIVE", "BackwardTransitive"),
    ("FORWARD", "Forward"),
    ("FORWARD_TRANSITIVE", "ForwardTransitive"),
    ("FULL", "Full"),
    ("FULL_TRANSITIVE", "FullTransitive"),
];

pub(super) const COMPATIBILITY: Policy = Policy {
    on_namespace: "schemaCompatibilityStrategy",
    on_topic: Some("schemaCompatibilityStrategy"),
    field: "schema_compatibility_strategy",
    show: |layer, _| {
        let unset = (!layer.is_topic).then(|| UNDEFINED.into());
        layer.show(RULE_KEY, layer.settings.schema_compatibility.to_string()).or(unset)
    },
    edits: |value, _| Ok(edit(RULE_KEY, typed::<&str>(value)?.filter(|rule| *rule != UNDEFINED))),
};

/// Pulsar's deprecated policy for the same thing.
pub(super) const OLD_COMPATIBILITY: Policy = Policy {
    on_namespace: "schemaAutoUpdateCompatibilityStrategy",
    on_topic: None,
    field: "schema_auto_update_compatibility_strategy",
    show: |layer, _| {
        let rule = layer.settings.schema_compatibility.to_string();
        RULES.iter().find(|(new, _)| *new == rule).map(|(_, old)| Value::from(*old))
    },
    edits: |value, _| {
        let rule = |name: &str| {
            let found = RULES.iter().find(|(_, old)| *old == name);
            found.map(|(new, _)| new).ok_or_else(|| invalid_body(format!("there is no strategy {name:?}")))
        };
        Ok(edit(RULE_KEY, typed(value)?.map(rule).transpose()?))
    },
};

pub(super) const ENFORCEMENT: Policy = Policy {
    on_namespace: "schemaValidationEnforced",
    on_topic: Some("schemaValidationEnforced"),
    field: "schema_validation_enforced",
    show: |layer, _| Some((layer.has(ENFORCE_KEY) && layer.settings.enforces_schema).into()),
    edits: |value, _| Ok(edit(ENFORCE_KEY, typed::<bool>(value)?)),
};

pub(super) const AUTO_UPDATE: Policy = Policy {
    on_namespace: "isAllowAutoUpdateSchema",
    on_topic: None,
    field: "is_allow_auto_update_schema",
    show: |layer, _| Some(layer.settings.updates_schema.into()),
    edits: |value, _| Ok(edit("schema.auto.update", typed::<bool>(value)?)),
};
