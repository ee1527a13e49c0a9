use firn_auth::Action;
use firn_groups::{Caller, Coordinator, GroupError, Sync, Synced, Waiting};
use firn_kafka_wire::ErrorCode;
use firn_kafka_wire::sync_group::{SyncGroupRequest, SyncGroupResponse};

use crate::apis::Api;
use crate::apis::permissions::deny_group;
use crate::call::Call;
use crate::close::Close;

impl Api for SyncGroupRequest {
    async fn serve(self, call: &mut Call) -> Result<Option<SyncGroupResponse>, Close> {
        if let Some(error_code) = deny_group(&call.access, Action::Read, &self.group_id) {
            return Ok(Some(SyncGroupResponse { error_code, ..Default::default() }));
        }
        let refuse = |error_code| SyncGroupResponse { error_code, ..Default::default() };
        if call.version >= 5 && (self.protocol_type.is_none() || self.protocol_name.is_none()) {
            return Ok(Some(refuse(ErrorCode::INCONSISTENT_GROUP_PROTOCOL)));
        }
        let shard = call.coordinator_of(&self.group_id);
        let waiting = call.coordinate(shard, move |coordinator| sync(self, coordinator)).await?;
        Ok(Some(match call.await_group(shard, waiting).await? {
            Ok(Synced { protocol_type, protocol, assignment }) => {
                call.reserve_if_large(assignment.len()).await;
                let (protocol_type, protocol_name) = (Some(protocol_type.into()), Some(protocol.into()));
                SyncGroupResponse { protocol_type, protocol_name, assignment, ..Default::default() }
            }
            Err(error_code) => refuse(error_code),
        }))
    }
}

fn sync(request: SyncGroupRequest, coordinator: &mut Coordinator) -> Result<Waiting<Synced>, GroupError> {
    let instance_id = request.group_instance_id.as_deref();
    let sync = Sync {
        caller: Caller { member_id: &request.member_id, instance_id, epoch: request.generation_id },
        protocol_type: request.protocol_type.as_deref(),
        protocol: request.protocol_name.as_deref(),
        assignments: request.assignments.iter().map(|each| (&*each.member_id, &*each.assignment)).collect(),
    };
    coordinator.sync(&request.group_id, sync)
}
