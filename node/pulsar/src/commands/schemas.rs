//! Reading and registering a topic's schemas.

use std::sync::Arc;

use firn_auth::{Action, Resource};
use firn_catalog::{Catalog, Schema, SchemaKind, SchemaVersion};
use firn_front::Access;
use firn_pulsar_wire::{
    self as wire, GetOrCreateSchema, GetOrCreateSchemaResponse, GetSchema, GetSchemaResponse, KeyValue, SchemaType,
    ServerError,
};
use firn_records::TopicId;

use super::properties;
use crate::connection::Connection;
use crate::refusal::Refusal;
use crate::topics::{self, Target};

impl Connection {
    pub(super) fn get_schema(&self, request: GetSchema) {
        let response = GetSchemaResponse { request_id: request.request_id, ..Default::default() };
        self.reply(match find(&self.front.engine.catalog(), &self.peer.access(), &request) {
            Ok((name, version)) => {
                let Schema { kind, definition, properties } = version.schema.clone();
                let properties = properties.into_iter().map(|(key, value)| KeyValue { key, value }).collect();
                let schema = wire::Schema { name, data: definition.into(), kind: kind as i32, properties };
                let schema_version = Some(version.number.to_be_bytes().into());
                GetSchemaResponse { schema: Some(schema), schema_version, ..response }
            }
            Err(refusal) => {
                let (error, message) = refusal.into_fields();
                GetSchemaResponse { error, message, ..response }
            }
        });
    }

    pub(super) async fn add_schema(&self, GetOrCreateSchema { request_id, topic, schema }: GetOrCreateSchema) {
        let registered = async {
            let target =
                topics::find_or_create(&self.front.engine, (&self.peer.access(), Action::Write), &topic, false).await?;
            self.register_schema(target.topic.id, Some(schema)).await
        };
        let response = GetOrCreateSchemaResponse { request_id, ..Default::default() };
        self.reply(match registered.await {
            Ok(version) => GetOrCreateSchemaResponse { schema_version: Some(version), ..response },
            Err(refusal) => {
                let (error, message) = refusal.into_fields();
                GetOrCreateSchemaResponse { error, message, ..response }
            }
        });
    }

    /// The version that a producer's messages are to bear, which is empty if it has no schema.
    pub(super) async fn register_schema(
        &self,
        topic: TopicId,
        schema: Option<wire::Schema>,
    ) -> Result<Vec<u8>, Refusal> {
        let version = self.front.engine.register_schema(topic, read(schema)?).await?;
        Ok(version.map(|number| number.to_be_bytes().into()).unwrap_or_default())
    }

    pub(super) async fn check_consumer_schema(
        &self,
        target: &Target,
        schema: Option<wire::Schema>,
    ) -> Result<(), Refusal> {
        let Some(schema) = read(schema)? else { return Ok(()) };
        let is_idle = !self.front.subscriptions.is_in_use(target.partition).await?;
        let is_writer = self.peer.access().principal.may(Action::Write, Resource::Topic(&target.topic.name));
        Ok(self.front.engine.check_consumer_schema(target.partition, schema, is_idle, is_writer).await?)
    }
}

/// With the topic's own name.
fn find(catalog: &Catalog, access: &Access, request: &GetSchema) -> Result<(String, Arc<SchemaVersion>), Refusal> {
    let path = topics::parse(catalog, (access, Action::Describe), &request.topic)?;
    let whole = catalog.locate(&path).map_or(path, |(topic, _)| topic.path());
    let history = catalog.schemas(&whole.name()?);
    let version = match request.schema_version.as_deref().map(<[u8; 8]>::try_from) {
        None => history.latest(),
        Some(Ok(number)) => history.version(u64::from_be_bytes(number)),
        Some(Err(_)) => return Err(Refusal::new(ServerError::IncompatibleSchema, "a schema's version has 8 bytes")),
    };
    // By this code clients know that they are to read bytes.
    let missing = || Refusal::new(ServerError::TopicNotFound, format!("{whole} has no such schema"));
    Ok((whole.local.clone(), version.ok_or_else(missing)?.clone()))
}

/// `None` for a client that takes bytes, or whatever the topic has. Some number those kinds below zero.
fn read(schema: Option<wire::Schema>) -> Result<Option<Schema>, Refusal> {
    let is_real = |schema: &wire::Schema| schema.kind > 0 && schema.kind != i32::from(SchemaType::AutoConsume);
    let Some(schema) = schema.filter(is_real) else { return Ok(None) };
    let unknown = || Refusal::unknown_value("a type of schema", schema.kind);
    let kind = SchemaKind::from_number(schema.kind).ok_or_else(unknown)?;
    Ok(Some(Schema { kind, definition: schema.data.into(), properties: properties(schema.properties) }))
}
