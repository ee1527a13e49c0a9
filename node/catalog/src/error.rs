/// Why a topic cannot be as it was asked for.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum TopicError {
    #[error("{0}")]
    InvalidName(String),
    #[error("topic {0} already exists")]
    Exists(String),
    #[error("there is no such topic")]
    Unknown,
    #[error("topics cannot be deleted, as delete.topic.enable is false")]
    DeletionDisabled,
    #[error("the topic has {present} partitions, and {asked} would not be an increase")]
    NotMorePartitions { asked: u32, present: u32 },
    #[error("a topic needs at least one partition")]
    NoPartitions,
    #[error("that would make {total} partitions on this node, and max.partitions is {limit}")]
    TooManyPartitions { total: u64, limit: u32 },
    #[error("{0}")]
    InvalidSetting(String),
}
