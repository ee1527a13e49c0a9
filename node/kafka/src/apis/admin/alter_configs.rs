//! AlterConfigs replaces all of a topic's settings, and IncrementalAlterConfigs edits some.

use std::collections::BTreeMap;

use firn_auth::Action;
use firn_catalog::{Alteration, Catalog, Change, Edit};
use firn_kafka_wire::alter_configs::{self as whole, AlterConfigsRequest, AlterConfigsResponse};
use firn_kafka_wire::incremental_alter_configs::{
    self as incremental, IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse,
};
use firn_kafka_wire::{ByteString, ErrorCode};

use super::changes::{change_each, existing};
use super::describe_configs::{NODE, TOPIC, no_such_resource};
use crate::apis::Api;
use crate::apis::errors::Refusal;
use crate::call::Call;
use crate::close::Close;

const SET: i8 = 0;
const DELETE: i8 = 1;
const APPEND: i8 = 2;
const SUBTRACT: i8 = 3;

/// The two requests, and their replies, differ in little but the names of their types.
macro_rules! serve {
    ($request:ident => $response:ident in $module:ident, resets $resets:literal, $operation:expr) => {
        impl Api for $request {
            async fn serve(self, call: &mut Call) -> Result<Option<$response>, Close> {
                // The engine is given a copy of the request's text.
                call.reserve_reply(call.request_bytes).await;
                let alter = |asked: &$module::AlterConfigsResource, catalog: &Catalog| {
                    let configs = asked.configs.iter().map(|it| (&*it.name, $operation(it), it.value.as_ref()));
                    translate(call, catalog, asked.resource_type, &asked.resource_name, $resets, configs)
                };
                let (resources, mut responses) = (&self.resources, Vec::new());
                let key = |asked: &$module::AlterConfigsResource| (asked.resource_type, asked.resource_name.clone());
                for (asked, outcome) in change_each(call, resources, self.validate_only, key, alter).await? {
                    let Refusal { code: error_code, message: error_message } = outcome.err().unwrap_or_default();
                    let (resource_type, resource_name) = key(asked);
                    responses.push($module::AlterConfigsResourceResponse {
                        error_code,
                        error_message,
                        resource_type,
                        resource_name,
                    });
                }
                Ok(Some($response { responses, ..Default::default() }))
            }
        }
    };
}

serve!(AlterConfigsRequest => AlterConfigsResponse in whole, resets true, |_| SET);
serve!(
    IncrementalAlterConfigsRequest => IncrementalAlterConfigsResponse in incremental, resets false,
    |config: &incremental::AlterableConfig| config.config_operation
);

fn translate<'a>(
    call: &Call,
    catalog: &Catalog,
    resource_type: i8,
    name: &str,
    resets: bool,
    configs: impl Iterator<Item = (&'a str, i8, Option<&'a ByteString>)>,
) -> Result<Change, Refusal> {
    let invalid = |reason: String| Refusal::new(ErrorCode::INVALID_REQUEST, reason);
    match resource_type {
        TOPIC => {}
        NODE => return Err(invalid("the node's own settings come from --config and --set, at its start".to_owned())),
        _ => return Err(no_such_resource(resource_type)),
    }
    let mut edits = BTreeMap::new();
    for (key, operation, value) in configs {
        let edit = match (operation, value.map(ByteString::to_string)) {
            (DELETE, _) => Edit::Unset,
            (_, None) => return Err(invalid(format!("a null value was given for the setting {key:?}"))),
            (SET, Some(text)) => Edit::Set(text),
            (APPEND, Some(text)) => Edit::Add(text),
            (SUBTRACT, Some(text)) => Edit::Remove(text),
            _ => return Err(invalid(format!("there is no operation {operation} on a setting"))),
        };
        if edits.insert(key.to_owned(), edit).is_some() {
            return Err(invalid(format!("the setting {key:?} is given more than once")));
        }
    }
    Ok(Change::Alter(
        existing(call, Action::Admin, catalog, name)?.id,
        Alteration { resets, edits, ..Default::default() },
    ))
}
