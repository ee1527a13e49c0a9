/// Why a request to a group was refused.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum GroupError {
    #[error("the group id is empty")]
    InvalidGroupId,
    #[error("{0}")]
    InvalidRequest(&'static str),
    #[error("the session time-out is outside group.min.session.timeout.ms and group.max.session.timeout.ms")]
    InvalidSessionTimeout,
    #[error("the regular expression cannot be used: {0}")]
    InvalidPattern(String),
    #[error("the assignor is not one of group.consumer.assignors")]
    UnsupportedAssignor,
    #[error("there is no such group")]
    UnknownGroup,
    #[error(
        "the group has members of the classic protocol, and their assignor or group.consumer.migration.policy rules out an online upgrade: stop them all first"
    )]
    ClassicGroup,
    #[error("the member has no protocol in common with the group")]
    InconsistentProtocol,
    #[error("the group has no such member")]
    UnknownMember,
    #[error("the member must join again with the id {0:?}")]
    MemberIdRequired(String),
    #[error("the group has as many members as group.max.size or group.consumer.max.size allows")]
    GroupFull,
    #[error("the generation is not the group's")]
    IllegalGeneration,
    #[error("the group is rebalancing")]
    Rebalancing,
    #[error("another member has taken over the instance id")]
    FencedInstance,
    #[error("the instance id belongs to a member that has not left")]
    UnreleasedInstance,
    #[error("the epoch is not the member's: it must give up its partitions and join again")]
    FencedEpoch,
    #[error("the epoch is not the member's present one")]
    StaleEpoch,
    #[error("the request is too old a kind to carry a member's epoch")]
    EpochRequired,
    #[error("the group has members")]
    NotEmpty,
    #[error("the group is subscribed to the topic")]
    Subscribed,
    #[error("the offset's metadata is longer than offset.metadata.max.bytes")]
    MetadataTooLarge,
    #[error("the memory for groups is used up: delete groups, or raise --memory")]
    OutOfMemory,
    #[error("the node has as many groups as max.groups allows: delete some, or raise it")]
    TooManyGroups,
    #[error("the disk is full")]
    DiskFull,
}
