/// Why a topic cannot be as it was asked for.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum TopicError {
    #[error("{0}")]
    InvalidName(String),
    #[error("topic {0} already exists")]
    Exists(String),
    #[error("a topic needs at least one partition")]
    NoPartitions,
    #[error("that would make {total} partitions on this node, and max.partitions is {limit}")]
    TooManyPartitions { total: u64, limit: u32 },
    #[error("{0}")]
    InvalidSetting(String),
}
