//! A user's grants in Kafka's terms.

use firn_auth::Action::{self, Admin, Describe, Read, Write};
use firn_auth::Resource;
use firn_front::Access;
use firn_kafka_wire::ErrorCode;

use super::errors::Refusal;

const NOT_ASKED: i32 = i32::MIN;

// Each grant, with a bit for each of Kafka's operations that it stands for.
const TOPIC_OPERATIONS: &[(Action, i32)] =
    &[(Describe, 0b101_0000_0000), (Read, 0b1000), (Write, 0b1_0000), (Admin, 0b1000_1110_0000)];
const GROUP_OPERATIONS: &[(Action, i32)] = &[(Describe, 0b101_0000_0000), (Read, 0b1000), (Admin, 0b1000_0100_0000)];
const CLUSTER_OPERATIONS: &[(Action, i32)] = &[(Read, 0b101_0000_0000), (Admin, 0b1_1010_1010_0000)];

#[inline]
pub(super) fn permit(access: &Access, action: Action, resource: Resource<'_>) -> Result<(), Refusal> {
    access.check(action, resource).map_err(|denied| {
        let code = match resource {
            Resource::Topic(_) => ErrorCode::TOPIC_AUTHORIZATION_FAILED,
            Resource::Group(_) => ErrorCode::GROUP_AUTHORIZATION_FAILED,
            _ => ErrorCode::CLUSTER_AUTHORIZATION_FAILED,
        };
        Refusal::new(code, denied)
    })
}

/// The code that refuses a request about a group, if the user may not make it.
pub(super) fn deny_group(access: &Access, action: Action, group_id: &str) -> Option<ErrorCode> {
    permit(access, action, Resource::Group(group_id)).err().map(|refusal| refusal.code)
}

/// What a reply has in its field of authorized operations.
pub(super) fn operations(access: &Access, resource: Resource<'_>, is_asked: bool) -> i32 {
    let known = match resource {
        _ if !is_asked => return NOT_ASKED,
        Resource::Topic(_) => TOPIC_OPERATIONS,
        Resource::Group(_) => GROUP_OPERATIONS,
        _ => CLUSTER_OPERATIONS,
    };
    known.iter().filter(|(action, _)| access.principal.may(*action, resource)).map(|(_, bits)| bits).sum()
}
