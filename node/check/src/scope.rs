//! What a check looks at, and how closely.

use std::time::Duration;

use firn_catalog::TopicPath;

use crate::Tier;

#[derive(Clone, Debug)]
pub struct Scope {
    pub tenant: Option<String>,
    /// Without its tenant.
    pub namespace: Option<String>,
    /// Its Kafka name.
    pub topic: Option<String>,
    pub tier: Option<Tier>,
    /// Everything is read and verified.
    pub is_deep: bool,
    /// Whatever is unknown and younger than this may be on its way in or out.
    pub grace: Duration,
}

impl Default for Scope {
    fn default() -> Self {
        let grace = Duration::from_secs(3600);
        Self { tenant: None, namespace: None, topic: None, tier: None, is_deep: false, grace }
    }
}

impl Scope {
    pub fn has_tier(&self, tier: Tier) -> bool {
        self.tier.is_none_or(|only| only == tier)
    }

    pub fn has_topic(&self, name: &str) -> bool {
        let path = TopicPath::of(name);
        let fits = |only: &Option<String>, it: &str| only.as_ref().is_none_or(|only| only == it);
        fits(&self.tenant, &path.tenant) && fits(&self.namespace, &path.namespace) && fits(&self.topic, name)
    }

    /// Whether it includes what belongs to no topic.
    pub fn has_all_topics(&self) -> bool {
        self.tenant.is_none() && self.namespace.is_none() && self.topic.is_none()
    }
}
