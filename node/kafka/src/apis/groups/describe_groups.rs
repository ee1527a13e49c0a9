use firn_groups::{Classic, Coordinator, Group, Protocol};
use firn_kafka_wire::describe_groups::{
    DescribeGroupsRequest, DescribeGroupsResponse, DescribedGroup, DescribedGroupMember,
};
use firn_kafka_wire::{ByteString, ErrorCode};

use super::operations;
use crate::apis::Api;
use crate::call::Call;
use crate::close::Close;

impl Api for DescribeGroupsRequest {
    async fn serve(self, call: &mut Call) -> Result<Option<DescribeGroupsResponse>, Close> {
        let (version, authorized_operations) = (call.version, operations(self.include_authorized_operations));
        let asked = self.groups.into_iter().map(|id| (call.coordinator_of(&id), id)).collect();
        let read = move |coordinator: &mut Coordinator, id: &ByteString| {
            let blank = DescribedGroup {
                group_id: id.clone(),
                group_state: ByteString::from_static("Dead"),
                ..Default::default()
            };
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
        let groups = call.read_groups(asked, |it, id| measure(it, id), read).await?;
        Ok(Some(DescribeGroupsResponse { groups, ..Default::default() }))
    }
}

pub(super) fn measure(coordinator: &Coordinator, id: &str) -> usize {
    coordinator.group(id).map_or(0, Group::members_bytes)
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
