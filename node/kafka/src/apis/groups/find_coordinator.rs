use firn_auth::{Action, Resource};
use firn_catalog::{Change, NewTopic, OFFSETS_TOPIC};
use firn_kafka_wire::find_coordinator::{Coordinator, FindCoordinatorRequest, FindCoordinatorResponse};
use firn_kafka_wire::{ByteString, ErrorCode};

use crate::apis::Api;
use crate::apis::errors::Refusal;
use crate::apis::permissions::permit;
use crate::call::Call;
use crate::close::Close;

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;
const SHARE: i8 = 2;
/// For each key, with a host's name or a message.
const ANSWER_BYTES: usize = 384;

impl Api for FindCoordinatorRequest {
    async fn serve(self, call: &mut Call) -> Result<Option<FindCoordinatorResponse>, Close> {
        // Kafka keeps offsets in this topic, and clients expect to find it. Here it stays empty.
        if self.key_type == GROUP && call.engine().catalog().topic(OFFSETS_TOPIC).is_none() {
            let settings = [("cleanup.policy".to_owned(), "compact".to_owned())].into();
            let topic = NewTopic { name: OFFSETS_TOPIC.into(), partitions: Some(1), settings, is_partitioned: false };
            // Groups work without it, so a refusal does not matter.
            call.engine().change_topics(vec![Change::Create(topic)], false).await?;
        }
        call.reserve_if_large(self.coordinator_keys.len() * ANSWER_BYTES).await;
        if call.version >= 4 {
            let coordinators = self.coordinator_keys.into_iter().map(|key| find(self.key_type, key, call));
            return Ok(Some(FindCoordinatorResponse { coordinators: coordinators.collect(), ..Default::default() }));
        }
        let Coordinator { node_id, host, port, error_code, error_message, .. } = find(self.key_type, self.key, call);
        Ok(Some(FindCoordinatorResponse { error_code, error_message, node_id, host, port, ..Default::default() }))
    }
}

/// The refusals are ones that clients give up on.
fn find(key_type: i8, key: ByteString, call: &Call) -> Coordinator {
    let refuse = |code, message| Err(Refusal { code, message: Some(ByteString::from_static(message)) });
    let verdict = match key_type {
        GROUP => permit(&call.access, Action::Describe, Resource::Group(&key)),
        TRANSACTION => refuse(ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED, "firn does not support transactions"),
        SHARE => refuse(ErrorCode::INVALID_REQUEST, "firn does not support share groups"),
        _ => refuse(ErrorCode::INVALID_REQUEST, "the key type is not known"),
    };
    if let Err(Refusal { code: error_code, message: error_message }) = verdict {
        return Coordinator { key, node_id: -1, port: -1, error_code, error_message, ..Default::default() };
    }
    let (address, node_id) = (call.advertised_address(), call.settings().node_id);
    Coordinator { key, node_id, host: address.host.into(), port: address.port.into(), ..Default::default() }
}
