use std::collections::HashSet;

use firn_auth::Action;
use firn_kafka_wire::ByteString;
use firn_kafka_wire::delete_groups::{DeletableGroupResult, DeleteGroupsRequest, DeleteGroupsResponse};

use super::errors::code_of;
use crate::apis::Api;
use crate::apis::permissions::deny_group;
use crate::call::Call;
use crate::close::Close;

impl Api for DeleteGroupsRequest {
    async fn serve(self, call: &mut Call) -> Result<Option<DeleteGroupsResponse>, Close> {
        let mut seen = HashSet::new();
        let distinct = self.groups_names.iter().filter(|id| seen.insert(&***id));
        let judge = |id: &ByteString| (id.clone(), deny_group(&call.access, Action::Admin, id));
        let asked = distinct.map(|id| (call.coordinator_of(id), judge(id))).collect();
        let results = call.coordinate_each(&asked, |coordinator, (id, denial)| DeletableGroupResult {
            error_code: denial.unwrap_or_else(|| code_of(&coordinator.delete(id))),
            group_id: id.clone(),
        });
        Ok(Some(DeleteGroupsResponse { results: results.await?, ..Default::default() }))
    }
}
