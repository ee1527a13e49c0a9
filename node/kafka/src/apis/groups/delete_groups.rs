use std::collections::HashSet;

use firn_kafka_wire::delete_groups::{DeletableGroupResult, DeleteGroupsRequest, DeleteGroupsResponse};

use super::errors::code_of;
use crate::apis::Api;
use crate::call::Call;
use crate::close::Close;

impl Api for DeleteGroupsRequest {
    async fn serve(self, call: &mut Call) -> Result<Option<DeleteGroupsResponse>, Close> {
        let mut seen = HashSet::new();
        let distinct = self.groups_names.iter().filter(|id| seen.insert(&***id));
        let asked = distinct.map(|id| (call.coordinator_of(id), id.clone())).collect();
        let results = call.coordinate_each(&asked, |coordinator, id| DeletableGroupResult {
            error_code: code_of(&coordinator.delete(id)),
            group_id: id.clone(),
        });
        Ok(Some(DeleteGroupsResponse { results: results.await?, ..Default::default() }))
    }
}
