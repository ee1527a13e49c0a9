use firn_auth::Action;
use firn_catalog::{Catalog, Change};
use firn_kafka_wire::ErrorCode;
use firn_kafka_wire::delete_topics::{
    DeletableTopicResult, DeleteTopicState, DeleteTopicsRequest, DeleteTopicsResponse,
};
use firn_records::TopicId;

use super::changes::{Outcome, change_each, existing};
use crate::apis::Api;
use crate::apis::errors::Refusal;
use crate::apis::partitions::find_topic;
use crate::call::Call;
use crate::close::Close;

impl Api for DeleteTopicsRequest {
    async fn serve(mut self, call: &mut Call) -> Result<Option<DeleteTopicsResponse>, Close> {
        let by_name = |name| DeleteTopicState { name: Some(name), ..Default::default() };
        self.topics.extend(self.topic_names.into_iter().map(by_name));
        let delete = |asked: &_, catalog: &_| translate(call, asked, catalog);
        let outcomes = change_each(call, &self.topics, false, |asked| (&asked.name, asked.topic_id), delete).await?;
        let answer = |(asked, outcome): (&DeleteTopicState, Outcome)| match outcome {
            Ok(topic) => DeletableTopicResult {
                name: Some(topic.name.as_str().into()),
                topic_id: topic.id,
                ..Default::default()
            },
            Err(Refusal { code: error_code, message: error_message }) => {
                DeletableTopicResult { name: asked.name.clone(), topic_id: asked.topic_id, error_code, error_message }
            }
        };
        Ok(Some(DeleteTopicsResponse { responses: outcomes.into_iter().map(answer).collect(), ..Default::default() }))
    }
}

fn translate(call: &Call, asked: &DeleteTopicState, catalog: &Catalog) -> Result<Change, Refusal> {
    Ok(Change::Delete(match (&asked.name, asked.topic_id != TopicId::default()) {
        (Some(name), false) => existing(call, Action::Admin, catalog, name)?.id,
        (None, true) => find_topic(catalog, &call.access, Action::Admin, "", Some(asked.topic_id))?.id,
        _ => return Err(Refusal::new(ErrorCode::INVALID_REQUEST, "a topic is deleted either by name or by id")),
    }))
}
