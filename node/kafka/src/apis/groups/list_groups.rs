use std::collections::HashSet;
use std::sync::Arc;

use firn_auth::{Action, Resource};
use firn_groups::{Coordinator, Protocol};
use firn_kafka_wire::ByteString;
use firn_kafka_wire::list_groups::{ListGroupsRequest, ListGroupsResponse, ListedGroup};

use crate::apis::Api;
use crate::call::Call;
use crate::close::Close;

/// For each group in a reply, before its names.
const GROUP_BYTES: usize = 192;

/// The states and the types that are wanted, in lower case. An empty set lets all pass.
type Filters = Arc<[HashSet<String>; 2]>;

impl Api for ListGroupsRequest {
    async fn serve(self, call: &mut Call) -> Result<Option<ListGroupsResponse>, Close> {
        let lower = |names: Vec<ByteString>| names.iter().map(|name| name.trim().to_ascii_lowercase()).collect();
        let filters: Filters = Arc::new([self.states_filter, self.types_filter].map(lower));
        let asked = call.engine().handle().shards().map(|shard| (shard, filters.clone())).collect();
        let groups = call.read_groups(asked, |it, _| measure(it), |it, filters| list(it, filters)).await?;
        let is_seen = |it: &ListedGroup| call.access.principal.may(Action::Describe, Resource::Group(&it.group_id));
        Ok(Some(ListGroupsResponse {
            groups: groups.into_iter().flatten().filter(is_seen).collect(),
            ..Default::default()
        }))
    }
}

fn measure(coordinator: &Coordinator) -> usize {
    coordinator.groups().map(|(id, group)| GROUP_BYTES + 2 * (id.len() + group.protocol_type().len())).sum()
}

fn list(coordinator: &Coordinator, filters: &Filters) -> Vec<ListedGroup> {
    let passes =
        |filter: &HashSet<String>, name: &str| filter.is_empty() || filter.contains(&name.to_ascii_lowercase());
    let groups = coordinator.groups().map(|(id, group)| ListedGroup {
        group_id: id.into(),
        protocol_type: group.protocol_type().into(),
        group_state: ByteString::from_static(group.state()),
        group_type: ByteString::from_static(match group.protocol {
            Protocol::Classic(_) => "classic",
            Protocol::Consumer(_) => "consumer",
        }),
    });
    groups.filter(|group| passes(&filters[0], &group.group_state) && passes(&filters[1], &group.group_type)).collect()
}
