//! The names of things in a log.

use std::fmt;
use std::ops::Add;

/// A record's place in its partition. Offsets rise, and may have gaps.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Offset(pub u64);

impl Add<u64> for Offset {
    type Output = Offset;

    fn add(self, count: u64) -> Offset {
        Offset(self.0 + count)
    }
}

impl fmt::Display for Offset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Counts the owners that a log has had. Kafka clients see it as the leader epoch.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Epoch(pub u32);

/// Tells a topic from an earlier one of the same name. Shown as 32 hexadecimal digits.
#[derive(Clone, Copy, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct TopicId(pub [u8; 16]);

impl fmt::Display for TopicId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl fmt::Debug for TopicId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// One partition of one topic.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct PartitionId {
    pub topic: TopicId,
    pub index: u32,
}

impl TopicId {
    /// `<topic>-<topic id>`: where the topic lives, on disk and in the bucket.
    ///
    /// A file name holds 255 bytes, so a long topic name is cut; the id tells topics apart.
    pub fn folder(self, topic_name: &str) -> String {
        let safe = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-');
        let name = topic_name.chars().map(|c| if safe(c) { c } else { '_' });
        let name: String = name.take(200).collect();
        format!("{name}-{self}")
    }

    /// The name, as much of it as the folder has, and the id. `None` unless [`Self::folder`] gives such a name.
    pub fn of_folder(folder: &str) -> Option<(&str, Self)> {
        let (name, digits) = folder.rsplit_once('-')?;
        let id = Self(u128::from_str_radix(digits, 16).ok()?.to_be_bytes());
        (id.folder(name) == folder).then_some((name, id))
    }
}

impl PartitionId {
    /// The partition's folder, inside [its topic's](TopicId::folder).
    pub fn folder(&self, topic_name: &str) -> String {
        format!("{}/{}", self.topic.folder(topic_name), self.index)
    }
}

impl fmt::Display for PartitionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.topic, self.index)
    }
}
