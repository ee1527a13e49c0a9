use bytes::Bytes;
use firn_auth::Action;
use firn_groups::{GroupError, Join, Joined, JoinedMember, Offer};
use firn_kafka_wire::join_group::{JoinGroupRequest, JoinGroupResponse, JoinGroupResponseMember};

use super::{client, copy};
use crate::apis::Api;
use crate::apis::permissions::deny_group;
use crate::call::Call;
use crate::close::Close;

impl Api for JoinGroupRequest {
    async fn serve(self, call: &mut Call) -> Result<Option<JoinGroupResponse>, Close> {
        if let Some(error_code) = deny_group(&call.access, Action::Read, &self.group_id) {
            return Ok(Some(JoinGroupResponse { error_code, ..Default::default() }));
        }
        let (shard, join) = (call.coordinator_of(&self.group_id), join(&self, call));
        let mut member_id = join.member_id.clone();
        let waiting = call
            .coordinate(shard, move |coordinator| {
                // All of the request moves here, so that none of it outlives this.
                let request = self;
                coordinator.join(&request.group_id, join)
            })
            .await?;
        match &waiting {
            Err(GroupError::MemberIdRequired(id)) => member_id.clone_from(id),
            Err(GroupError::GroupFull) => member_id.clear(),
            _ => {}
        }
        Ok(Some(match call.await_group(shard, waiting).await? {
            Ok(joined) => {
                let size_bytes = |it: &JoinedMember| 2 * it.id.len() + it.metadata.len();
                call.reserve_if_large(joined.members.iter().map(size_bytes).sum()).await;
                respond(joined)
            }
            Err(error_code) => JoinGroupResponse { error_code, member_id: member_id.into(), ..Default::default() },
        }))
    }
}

fn join(request: &JoinGroupRequest, call: &Call) -> Join {
    let offers = request.protocols.iter();
    Join {
        member_id: request.member_id.to_string(),
        instance_id: copy(&request.group_instance_id),
        client: client(call),
        session_ms: request.session_timeout_ms,
        rebalance_ms: if call.version == 0 { request.session_timeout_ms } else { request.rebalance_timeout_ms },
        protocol_type: request.protocol_type.to_string(),
        offers: offers
            .map(|it| Offer { name: it.name.to_string(), metadata: Bytes::copy_from_slice(&it.metadata) })
            .collect(),
        takes_id_first: call.version >= 4,
        can_skip_assignment: call.version >= 9,
    }
}

fn respond(joined: Joined) -> JoinGroupResponse {
    let member = |JoinedMember { id, instance_id, metadata }| JoinGroupResponseMember {
        member_id: id.into(),
        group_instance_id: instance_id.map(Into::into),
        metadata,
    };
    JoinGroupResponse {
        generation_id: joined.generation,
        protocol_type: Some(joined.protocol_type.into()),
        protocol_name: Some(joined.protocol.into()),
        leader: joined.leader.into(),
        skip_assignment: joined.skips_assignment,
        member_id: joined.member_id.into(),
        members: joined.members.into_iter().map(member).collect(),
        ..Default::default()
    }
}
