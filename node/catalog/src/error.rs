/// Why a topic cannot be as it was asked for.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum TopicError {
    #[error("{0}")]
    InvalidName(String),
    #[error("topic {0} already exists")]
    Exists(String),
    #[error("there is no such topic")]
    Unknown,
    #[error("the topic has no partition {0}")]
    UnknownPartition(u32),
    #[error("there is no namespace {0}")]
    UnknownNamespace(String),
    #[error("topics cannot be deleted, as delete.topic.enable is false")]
    DeletionDisabled,
    #[error("the topic's partition count is {present}, and {asked} would not be an increase")]
    NotMorePartitions { asked: u32, present: u32 },
    #[error("a topic needs at least one partition")]
    NoPartitions,
    #[error("that would make {total} partitions on this node, and max.partitions is {limit}")]
    TooManyPartitions { total: u64, limit: u32 },
    #[error("{0}")]
    InvalidSetting(String),
}

/// Why a tenant or a namespace cannot be as it was asked for.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum NamespaceError {
    #[error("{0}")]
    Invalid(String),
    #[error("{0} already exists")]
    Exists(String),
    #[error("there is no such tenant")]
    UnknownTenant,
    #[error("there is no such namespace")]
    UnknownNamespace,
    #[error("{0}")]
    NotEmpty(String),
    #[error("{0} cannot be deleted, as Kafka's topics are in it")]
    Permanent(&'static str),
    #[error("a node has at most {limit} {what}")]
    TooMany { what: &'static str, limit: usize },
    #[error("{0}")]
    InvalidSetting(String),
}
