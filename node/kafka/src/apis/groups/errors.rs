use firn_groups::GroupError;
use firn_kafka_wire::ErrorCode;

pub(super) fn code(error: &GroupError) -> ErrorCode {
    match error {
        GroupError::InvalidGroupId => ErrorCode::INVALID_GROUP_ID,
        GroupError::InvalidRequest(_) => ErrorCode::INVALID_REQUEST,
        GroupError::InvalidSessionTimeout => ErrorCode::INVALID_SESSION_TIMEOUT,
        GroupError::InvalidPattern(_) => ErrorCode::INVALID_REGULAR_EXPRESSION,
        GroupError::UnsupportedAssignor => ErrorCode::UNSUPPORTED_ASSIGNOR,
        GroupError::UnknownGroup | GroupError::ClassicGroup => ErrorCode::GROUP_ID_NOT_FOUND,
        GroupError::InconsistentProtocol => ErrorCode::INCONSISTENT_GROUP_PROTOCOL,
        GroupError::UnknownMember => ErrorCode::UNKNOWN_MEMBER_ID,
        GroupError::MemberIdRequired(_) => ErrorCode::MEMBER_ID_REQUIRED,
        GroupError::GroupFull => ErrorCode::GROUP_MAX_SIZE_REACHED,
        GroupError::IllegalGeneration => ErrorCode::ILLEGAL_GENERATION,
        GroupError::Rebalancing => ErrorCode::REBALANCE_IN_PROGRESS,
        GroupError::FencedInstance => ErrorCode::FENCED_INSTANCE_ID,
        GroupError::UnreleasedInstance => ErrorCode::UNRELEASED_INSTANCE_ID,
        GroupError::FencedEpoch => ErrorCode::FENCED_MEMBER_EPOCH,
        GroupError::StaleEpoch => ErrorCode::STALE_MEMBER_EPOCH,
        GroupError::EpochRequired => ErrorCode::UNSUPPORTED_VERSION,
        GroupError::NotEmpty => ErrorCode::NON_EMPTY_GROUP,
        GroupError::Subscribed => ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC,
        GroupError::MetadataTooLarge => ErrorCode::OFFSET_METADATA_TOO_LARGE,
        // It is not retriable, and unlike GROUP_MAX_SIZE_REACHED does not blame the count of members.
        GroupError::TooManyGroups => ErrorCode::POLICY_VIOLATION,
        GroupError::OutOfMemory | GroupError::DiskFull => ErrorCode::COORDINATOR_NOT_AVAILABLE,
    }
}

pub(super) fn code_of<T>(outcome: &Result<T, GroupError>) -> ErrorCode {
    outcome.as_ref().err().map_or(ErrorCode::NONE, code)
}
