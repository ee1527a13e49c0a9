use firn_auth::Action;
use firn_catalog::{Alteration, Catalog, Change, TopicError};
use firn_kafka_wire::ErrorCode;
use firn_kafka_wire::create_partitions::{
    CreatePartitionsRequest, CreatePartitionsResponse, CreatePartitionsTopic, CreatePartitionsTopicResult,
};

use super::changes::{Outcome, change_each, check_replicas, existing};
use crate::apis::Api;
use crate::apis::errors::Refusal;
use crate::call::Call;
use crate::close::Close;

impl Api for CreatePartitionsRequest {
    async fn serve(self, call: &mut Call) -> Result<Option<CreatePartitionsResponse>, Close> {
        let grow = |asked: &_, catalog: &_| translate(call, asked, catalog);
        let outcomes = change_each(call, &self.topics, self.validate_only, |asked| &asked.name, grow).await?;
        let answer = |(asked, outcome): (&CreatePartitionsTopic, Outcome)| {
            let Refusal { code, message } = outcome.err().unwrap_or_default();
            CreatePartitionsTopicResult { name: asked.name.clone(), error_code: code, error_message: message }
        };
        Ok(Some(CreatePartitionsResponse { results: outcomes.into_iter().map(answer).collect(), ..Default::default() }))
    }
}

fn translate(call: &Call, asked: &CreatePartitionsTopic, catalog: &Catalog) -> Result<Change, Refusal> {
    let (topic, node_id) = (existing(call, Action::Admin, catalog, &asked.name)?, call.settings().node_id);
    let count = u32::try_from(asked.count).map_err(|_| TopicError::NoPartitions)?;
    if let (Some(assignments), added @ 1..) = (&asked.assignments, count.saturating_sub(topic.partitions)) {
        if assignments.len() != added as usize {
            let reason = format_args!("{added} partitions are added, and {} are assigned", assignments.len());
            return Err(Refusal::new(ErrorCode::INVALID_REPLICA_ASSIGNMENT, reason));
        }
        assignments.iter().try_for_each(|assignment| check_replicas(&assignment.broker_ids, node_id))?;
    }
    Ok(Change::Alter(topic.id, Alteration { partitions: Some(count), ..Default::default() }))
}
