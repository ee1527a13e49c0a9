use std::sync::Arc;

use firn_auth::{Action, Principal, Resource};
use firn_groups::{Classic, Coordinator, Group, Protocol};
use firn_io::ShardId;
use firn_kafka_wire::describe_groups::{
    DescribeGroupsRequest, DescribeGroupsResponse, DescribedGroup, DescribedGroupMember,
};
use firn_kafka_wire::{ByteString, ErrorCode};

use crate::apis::Api;
use crate::apis::permissions::{deny_group, operations};
use crate::call::Call;
use crate::close::Close;

impl Api for DescribeGroupsRequest {
    async fn serve(self, call: &mut Call) -> Result<Option<DescribeGroupsResponse>, Close> {
        let (version, asked) = (call.version, route(call, self.groups, self.include_authorized_operations));
        let read = move |coordinator: &mut Coordinator,
                         &Asked { ref id, denial, authorized_operations, .. }: &Asked| {
            let blank = DescribedGroup {
                group_id: id.clone(),
                group_state: ByteString::from_static("Dead"),
                ..Default::default()
            };
            if let Some(error_code) = denial {
                return DescribedGroup { error_code, ..blank };
            }
            let message = match coordinator.group(id).map(|group| &group.protocol) {
                Some(Protocol::Classic(classic)) => {
                    return describe(classic, DescribedGroup { authorized_operations, ..blank });
                }
                _ if version < 6 => return DescribedGroup { authorized_operations, ..blank },
                Some(_) => explain(id, "is not a classic group"),
                None => explain(id, "not found"),
            };
            DescribedGroup { error_code: ErrorCode::GROUP_ID_NOT_FOUND, error_message: Some(message), ..blank }
        };
        let groups = call.read_groups(asked, |it, asked| measure(it, asked), read).await?;
        Ok(Some(DescribeGroupsResponse { groups, ..Default::default() }))
    }
}

/// A group that is to be described, and what the user may do with it.
pub(super) struct Asked {
    pub id: ByteString,
    pub denial: Option<ErrorCode>,
    pub authorized_operations: i32,
    pub principal: Principal,
}

pub(super) fn route(call: &Call, ids: Vec<ByteString>, wants_operations: bool) -> Arc<[(ShardId, Asked)]> {
    let judge = |id: ByteString| Asked {
        denial: deny_group(&call.access, Action::Describe, &id),
        authorized_operations: operations(&call.access, Resource::Group(&id), wants_operations),
        principal: call.access.principal.clone(),
        id,
    };
    ids.into_iter().map(|id| (call.coordinator_of(&id), judge(id))).collect()
}

pub(super) fn measure(coordinator: &Coordinator, asked: &Asked) -> usize {
    coordinator.group(&asked.id).filter(|_| asked.denial.is_none()).map_or(0, Group::members_bytes)
}

/// Kafka's tools show this as it is.
pub(super) fn explain(id: &str, fault: &str) -> ByteString {
    format!("Group {} {fault}.", &id[..id.floor_char_boundary(256)]).into()
}

fn describe(classic: &Classic, blank: DescribedGroup) -> DescribedGroup {
    let protocol = classic.protocol.as_deref().filter(|_| classic.is_stable());
    let members = classic.members.iter().map(|(id, member)| DescribedGroupMember {
        member_id: id.as_str().into(),
        group_instance_id: member.instance_id.as_deref().map(Into::into),
        client_id: member.client.id.as_str().into(),
        client_host: member.client.host.as_str().into(),
        member_metadata: protocol.and_then(|protocol| member.metadata(protocol)).cloned().unwrap_or_default(),
        member_assignment: member.assignment.clone(),
    });
    DescribedGroup {
        group_state: classic.state().into(),
        protocol_type: classic.protocol_type.as_str().into(),
        protocol_data: protocol.unwrap_or_default().into(),
        members: members.collect(),
        ..blank
    }
}
