use firn_auth::{Action, Resource};
use firn_kafka_wire::ErrorCode;
use firn_kafka_wire::init_producer_id::{InitProducerIdRequest, InitProducerIdResponse};

use super::Api;
use super::permissions::permit;
use crate::call::Call;
use crate::close::Close;

impl Api for InitProducerIdRequest {
    async fn serve(self, call: &mut Call) -> Result<Option<InitProducerIdResponse>, Close> {
        let refuse = |error_code| InitProducerIdResponse { error_code, producer_epoch: -1, ..Default::default() };
        if let Err(refusal) = permit(&call.access, Action::Write, Resource::SomeTopic) {
            return Ok(Some(refuse(refusal.code)));
        }
        Ok(Some(match self.transactional_id.as_deref() {
            Some("") => refuse(ErrorCode::INVALID_REQUEST),
            // The reply has no message. Of the codes that clients give up on, this one names the transactional id.
            Some(_) => refuse(ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED),
            None if (self.producer_id == -1) != (self.producer_epoch == -1) => refuse(ErrorCode::INVALID_REQUEST),
            // As in Kafka, an idempotent producer that had an id before gets a new one too.
            None => {
                InitProducerIdResponse { producer_id: call.engine().new_producer_id().await?, ..Default::default() }
            }
        }))
    }
}
