//! What a topic's settings let the node drop.

use firn_catalog::TopicSettings;

/// The most that any of the settings which a topic may have had allows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Retention {
    pub ms: Option<i64>,
    pub bytes: Option<u64>,
    /// How long a tombstone stays, if the topic is compacted.
    pub tombstone_ms: Option<i64>,
    /// The operator has consented to losing what the bucket holds.
    pub drops_remote: bool,
    /// A client has asked for the records before this offset to be deleted.
    pub deleted_before: u64,
}

fn least<T: Ord>(old: Option<T>, new: Option<T>) -> Option<T> {
    old.into_iter().chain(new).min()
}

impl Retention {
    pub fn allow(&mut self, settings: &TopicSettings) {
        let policy = settings.cleanup_policy;
        if policy.deletes {
            self.ms = least(self.ms, settings.retention_ms.limit());
            self.bytes = least(self.bytes, settings.retention_bytes.limit());
        }
        self.tombstone_ms = least(self.tombstone_ms, policy.compacts.then_some(settings.tombstone_retention.0));
        self.drops_remote |= !settings.is_tiered && settings.may_drop_remote;
    }
}
