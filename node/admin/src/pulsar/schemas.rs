//! A topic's schemas, under `/admin/v2/schemas`.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use firn_catalog::{Catalog, Schema, SchemaError, SchemaHistory, SchemaKind, SchemaVersion, TopicPath};
use firn_engine::SchemaRefusal;
use hyper::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::call::{Call, conflict, not_found, parse, unmet};
use super::namespaces;
use crate::reply::{self, Outcome, Refusal, Response, invalid_body, ok};

pub(super) async fn route(call: &Call, path: TopicPath, rest: &[&str]) -> Outcome<Response> {
    let (name, history) = call.catalog(move |catalog| locate(catalog, path)).await?;
    let one = |version: Option<&Arc<_>>| ok(&show(version.ok_or_else(|| not_found("Schema not found"))?));
    match (call.method.as_str(), rest) {
        ("GET", ["schema"]) => one(history.latest()),
        ("GET", ["schema", number]) => {
            one(u64::try_from(parse::<i64>("a version", number)?).ok().and_then(|number| history.version(number)))
        }
        ("GET", ["schemas"]) => {
            ok(&json!({"getSchemaResponses": Vec::from_iter(history.versions().iter().map(|version| show(version)))}))
        }
        ("POST", ["schema"]) => {
            let schema = posted(call)?;
            let version = call.on_shard(async move |engine| Ok(engine.upload_schema(&name, schema).await?)).await?;
            ok(&json!({"version": {"version": version}}))
        }
        ("DELETE", ["schema"]) => {
            let version = call.on_shard(async move |engine| Ok(engine.delete_schemas(&name).await?)).await?;
            ok(&json!({"version": version}))
        }
        ("POST", ["compatibility"]) => {
            let schema = posted(call)?;
            let rule = call.on_shard(async move |engine| Ok(engine.test_schema(&name, schema).await?)).await?;
            let verdict = json!({"compatibility": true, "schemaCompatibilityStrategy": rule.to_string()});
            Ok(reply::json(StatusCode::ACCEPTED, &verdict))
        }
        ("POST", ["version"]) => {
            let schema = posted(call)?;
            let version = call.on_shard(async move |engine| Ok(engine.find_schema(&name, schema).await?)).await?;
            ok(&json!({"version": version.map_or(json!(-1), Value::from)}))
        }
        _ => call.unserved(),
    }
}

fn locate(catalog: &Catalog, path: TopicPath) -> Outcome<(String, Arc<SchemaHistory>)> {
    namespaces::require(catalog, &path.namespace_name())?;
    let name = subject(catalog, &path)?;
    let history = catalog.schemas(&name).clone();
    Ok((name, history))
}

/// The route has no domain, so it means the non-persistent topic only if that is the one that exists.
pub(super) fn subject(catalog: &Catalog, path: &TopicPath) -> Outcome<String> {
    let found = catalog.locate(path).or_else(|| catalog.locate(&TopicPath { is_persistent: false, ..path.clone() }));
    found.map_or_else(|| path.name().map_err(unmet), |(topic, _)| Ok(topic.name.clone()))
}

fn show(SchemaVersion { number, schema, added_ms }: &SchemaVersion) -> Value {
    let data = match schema.parts() {
        Ok([key, value]) if schema.kind == SchemaKind::KeyValue => {
            format!(r#"{{"key":{},"value":{}}}"#, part_as_json(&key), part_as_json(&value))
        }
        _ => String::from_utf8_lossy(&schema.definition).into_owned(),
    };
    let kind = schema.kind.to_string();
    json!({"version": number, "type": kind, "timestamp": added_ms, "data": data, "properties": schema.properties})
}

fn part_as_json(part: &Schema) -> &str {
    use SchemaKind::{Avro, Json, Protobuf, ProtobufNative};
    let is_json = matches!(part.kind, Avro | Json | Protobuf | ProtobufNative);
    str::from_utf8(&part.definition).ok().filter(|_| is_json).unwrap_or(r#""""#)
}

fn posted(call: &Call) -> Outcome<Schema> {
    #[derive(Deserialize)]
    struct Posted {
        r#type: String,
        schema: Option<String>,
        properties: Option<BTreeMap<String, String>>,
    }
    let Posted { r#type: name, schema, properties } = call.json()?;
    let kind =
        SchemaKind::from_name(&name).ok_or_else(|| invalid_body(format!("firn has no schemas of type {name:?}")))?;
    let text = schema.unwrap_or_default();
    let definition = if kind == SchemaKind::KeyValue { pair_definition(&text)? } else { text.into() };
    Ok(Schema { kind, definition, properties: properties.unwrap_or_default() })
}

fn pair_definition(text: &str) -> Outcome<Bytes> {
    #[derive(Deserialize)]
    struct Pair {
        key: Value,
        value: Value,
    }
    let Pair { key, value } = serde_json::from_str(text).map_err(invalid_body)?;
    let [key, value] = [key, value].map(|part| if part == "" { String::new() } else { part.to_string() });
    Ok(Schema::key_value_definition([key.as_bytes(), value.as_bytes()]))
}

impl From<SchemaRefusal> for Refusal {
    fn from(refusal: SchemaRefusal) -> Self {
        match refusal {
            SchemaRefusal::Stopped => Self::new(StatusCode::SERVICE_UNAVAILABLE, refusal),
            SchemaRefusal::Schema(SchemaError::Invalid { .. }) => Self::new(StatusCode::UNPROCESSABLE_ENTITY, refusal),
            SchemaRefusal::Schema(SchemaError::NoTopic(_)) => not_found(refusal),
            SchemaRefusal::Schema(SchemaError::NoRoom(_)) => unmet(refusal),
            SchemaRefusal::Schema(_) => conflict(refusal),
        }
    }
}
