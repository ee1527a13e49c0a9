use firn_auth::Action;
use firn_groups::{Caller, Coordinator};
use firn_kafka_wire::leave_group::{LeaveGroupRequest, LeaveGroupResponse, MemberIdentity, MemberResponse};

use super::errors::{code, code_of};
use crate::apis::Api;
use crate::apis::permissions::deny_group;
use crate::call::Call;
use crate::close::Close;

impl Api for LeaveGroupRequest {
    async fn serve(mut self, call: &mut Call) -> Result<Option<LeaveGroupResponse>, Close> {
        if let Some(error_code) = deny_group(&call.access, Action::Read, &self.group_id) {
            return Ok(Some(LeaveGroupResponse { error_code, ..Default::default() }));
        }
        let is_single = call.version <= 2;
        if is_single {
            self.members.push(MemberIdentity { member_id: self.member_id.clone(), ..Default::default() });
        }
        let shard = call.coordinator_of(&self.group_id);
        let mut response = call.coordinate(shard, move |coordinator| leave(self, coordinator)).await?;
        if let Some(only) = response.members.pop_if(|_| is_single) {
            response.error_code = only.error_code;
        }
        Ok(Some(response))
    }
}

fn leave(request: LeaveGroupRequest, coordinator: &mut Coordinator) -> LeaveGroupResponse {
    let leavers = request.members.iter().map(|member| Caller {
        member_id: &member.member_id,
        instance_id: member.group_instance_id.as_deref(),
        epoch: -1,
    });
    let outcomes = match coordinator.leave(&request.group_id, &Vec::from_iter(leavers)) {
        Ok(outcomes) => outcomes,
        Err(error) => return LeaveGroupResponse { error_code: code(&error), ..Default::default() },
    };
    let members = request.members.into_iter().zip(outcomes).map(|(member, outcome)| MemberResponse {
        member_id: member.member_id,
        group_instance_id: member.group_instance_id,
        error_code: code_of(&outcome),
    });
    LeaveGroupResponse { members: members.collect(), ..Default::default() }
}
