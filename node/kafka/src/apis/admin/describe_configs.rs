use std::collections::HashSet;

use firn_auth::{Action, Resource};
use firn_catalog::{Catalog, check_topic_name};
use firn_io::yield_if_needed;
use firn_kafka_wire::ErrorCode;
use firn_kafka_wire::describe_configs::{
    DescribeConfigsRequest, DescribeConfigsResource, DescribeConfigsResourceResult, DescribeConfigsResponse,
    DescribeConfigsResult, DescribeConfigsSynonym,
};
use firn_settings::Kind;

use super::changes::existing;
use super::sources::{self, Described, SETTING_BYTES, Source, TOPIC_SETTINGS};
use crate::apis::Api;
use crate::apis::errors::Refusal;
use crate::apis::permissions::permit;
use crate::call::Call;
use crate::close::Close;

// The types of resource that have settings.
pub(super) const TOPIC: i8 = 2;
pub(super) const NODE: i8 = 4;

impl Api for DescribeConfigsRequest {
    async fn serve(mut self, call: &mut Call) -> Result<Option<DescribeConfigsResponse>, Close> {
        // Repeating a resource must not multiply the reply.
        let mut seen = HashSet::new();
        self.resources.retain(|asked| seen.insert((asked.resource_type, asked.resource_name.clone())));
        let catalog = call.engine().catalog();
        let count = |asked: &DescribeConfigsResource| match asked.resource_type {
            TOPIC if catalog.topic(&asked.resource_name).is_some() => TOPIC_SETTINGS,
            NODE if is_this_node(call, asked) => sources::of_node(call).count(),
            _ => 1,
        };
        let extras = 2 * usize::from(self.include_synonyms) + 2 * usize::from(self.include_documentation);
        let size_bytes = self.resources.iter().map(count).sum::<usize>() * SETTING_BYTES * (1 + extras);
        call.reserve_reply(size_bytes).await;

        let mut results = Vec::new();
        for asked in &self.resources {
            let (resource_type, resource_name) = (asked.resource_type, asked.resource_name.clone());
            let mut result = DescribeConfigsResult { resource_type, resource_name, ..Default::default() };
            match settings_of(call, &catalog, asked) {
                Ok(settings) => {
                    let keys = asked.configuration_keys.as_deref().unwrap_or_default();
                    let wanted = settings.iter().filter(|it| keys.is_empty() || keys.iter().any(|key| key == it.name));
                    result.configs = wanted.map(|setting| describe(&self, setting, resource_type == NODE)).collect();
                }
                Err(refusal) => (result.error_code, result.error_message) = (refusal.code, refusal.message),
            }
            results.push(result);
            yield_if_needed().await;
        }
        Ok(Some(DescribeConfigsResponse { results, ..Default::default() }))
    }
}

fn is_this_node(call: &Call, asked: &DescribeConfigsResource) -> bool {
    asked.resource_name == call.settings().node_id.to_string()
}

fn settings_of<'a>(
    call: &'a Call,
    catalog: &'a Catalog,
    asked: &DescribeConfigsResource,
) -> Result<Vec<Described<'a>>, Refusal> {
    if asked.resource_type == NODE {
        permit(&call.access, Action::Read, Resource::Node)?;
    }
    match (asked.resource_type, &*asked.resource_name) {
        (TOPIC, name) => {
            check_topic_name(name)?;
            Ok(sources::of_topic(call, existing(call, Action::Describe, catalog, name)?).collect())
        }
        // This asks for what has been set on all brokers while they ran.
        (NODE, "") => Ok(Vec::new()),
        (NODE, _) if is_this_node(call, asked) => Ok(sources::of_node(call).collect()),
        (NODE, name) => {
            let reason = format_args!("this is node {}, and not {name:?}", call.settings().node_id);
            Err(Refusal::new(ErrorCode::INVALID_REQUEST, reason))
        }
        (other, _) => Err(no_such_resource(other)),
    }
}

pub(super) fn no_such_resource(resource_type: i8) -> Refusal {
    let reason = format_args!("only topics and the node have settings, and not resources of type {resource_type}");
    Refusal::new(ErrorCode::INVALID_REQUEST, reason)
}

fn describe(
    request: &DescribeConfigsRequest,
    setting: &Described<'_>,
    read_only: bool,
) -> DescribeConfigsResourceResult {
    let synonym = |Source { name, value, code }| DescribeConfigsSynonym {
        name: name.into(),
        value: Some(value.into()),
        source: code,
    };
    let in_force = setting.in_force();
    DescribeConfigsResourceResult {
        name: setting.name.into(),
        value: Some(in_force.value.into()),
        read_only,
        config_source: in_force.code,
        is_sensitive: false,
        synonyms: setting.sources().filter(|_| request.include_synonyms).map(synonym).collect(),
        config_type: match setting.declaration().kind {
            Kind::Switch => 1,
            Kind::Text => 2,
            Kind::Integer => 5,
            Kind::Fraction => 6,
            Kind::List => 7,
        },
        documentation: request.include_documentation.then(|| setting.declaration().help_line().into()),
    }
}
