//! The settings of a topic whose values are words.

use firn_records::Codec;
use firn_settings::{Kind, Value, words};

/// What becomes of old records. With neither, they stay for ever.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct CleanupPolicy {
    pub compacts: bool,
    pub deletes: bool,
}

impl Value for CleanupPolicy {
    const KIND: Kind = Kind::List;

    fn parse(text: &str) -> Result<Self, String> {
        let mut words = text.split(',').map(str::trim).filter(|_| !text.trim().is_empty());
        words.try_fold(Self::default(), |policy, word| match word {
            "compact" => Ok(Self { compacts: true, ..policy }),
            "delete" => Ok(Self { deletes: true, ..policy }),
            _ => Err("delete, compact, or both with a comma between them".to_owned()),
        })
    }

    fn show(&self) -> String {
        let words = [self.compacts.then_some("compact"), self.deletes.then_some("delete")];
        Vec::from_iter(words.into_iter().flatten()).join(",")
    }
}

/// Whose clock gives a record its timestamp.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum TimestampType {
    Producer,
    Append,
}

words!(TimestampType: "CreateTime" = TimestampType::Producer, "LogAppendTime" = TimestampType::Append);

/// The codec that batches are stored in. `None` keeps each producer's.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Compression(pub Option<Codec>);

words! {
    Compression:
    "producer" = Compression(None),
    "uncompressed" = Compression(Some(Codec::None)),
    "gzip" = Compression(Some(Codec::Gzip)),
    "snappy" = Compression(Some(Codec::Snappy)),
    "lz4" = Compression(Some(Codec::Lz4)),
    "zstd" = Compression(Some(Codec::Zstd)),
}

/// What happens when a backlog is over its quota.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum QuotaPolicy {
    /// Producers wait.
    Hold,
    /// Producers get an error.
    Refuse,
    /// The oldest of the backlog is acknowledged.
    Skip,
}

words!(QuotaPolicy: "hold" = QuotaPolicy::Hold, "refuse" = QuotaPolicy::Refuse, "skip" = QuotaPolicy::Skip);

/// Any words, between commas.
#[derive(Clone, Debug, Eq, PartialEq)]
pub(crate) struct Words(String);

impl Value for Words {
    const KIND: Kind = Kind::List;

    fn parse(text: &str) -> Result<Self, String> {
        Ok(Self(text.to_owned()))
    }

    fn show(&self) -> String {
        self.0.clone()
    }
}
