use firn_auth::Action;
use firn_groups::Caller;
use firn_kafka_wire::heartbeat::{HeartbeatRequest, HeartbeatResponse};

use super::errors::code_of;
use crate::apis::Api;
use crate::apis::permissions::deny_group;
use crate::call::Call;
use crate::close::Close;

impl Api for HeartbeatRequest {
    async fn serve(self, call: &mut Call) -> Result<Option<HeartbeatResponse>, Close> {
        if let Some(error_code) = deny_group(&call.access, Action::Read, &self.group_id) {
            return Ok(Some(HeartbeatResponse { error_code, ..Default::default() }));
        }
        let outcome = call.coordinate(call.coordinator_of(&self.group_id), move |coordinator| {
            let instance_id = self.group_instance_id.as_deref();
            coordinator.heartbeat(
                &self.group_id,
                Caller { member_id: &self.member_id, instance_id, epoch: self.generation_id },
            )
        });
        Ok(Some(HeartbeatResponse { error_code: code_of(&outcome.await?), ..Default::default() }))
    }
}
