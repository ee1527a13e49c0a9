//! What a check looks at, and how closely.

use std::time::Duration;

use firn_catalog::{Catalog, Topic, TopicPath, check_topic_name};
use firn_io::wall_ms;

use crate::{CheckError, Tier};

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
    /// From names as a user gives them: a namespace with or without its tenant, and a topic by its Kafka name, its full
    /// Pulsar name, or its short one beside its tenant and namespace.
    pub fn of_names(tenant: Option<&str>, namespace: Option<&str>, topic: Option<&str>) -> Result<Self, String> {
        let (tenant, namespace) = match namespace.and_then(|it| it.split_once('/')) {
            Some((own, _)) if tenant.is_some_and(|tenant| tenant != own) => {
                return Err(format!("the namespace belongs to the tenant {own:?}, and another is named"));
            }
            Some((own, namespace)) => (Some(own), Some(namespace)),
            None => (tenant, namespace),
        };
        let kafka_name = |path: &str| TopicPath::parse(path).and_then(|it| it.name()).map_err(|it| it.to_string());
        let topic = topic.map(|topic| match (tenant, namespace) {
            _ if topic.contains('/') => kafka_name(topic),
            (Some(tenant), Some(namespace)) if TopicPath::of(topic).local == topic => {
                kafka_name(&format!("{tenant}/{namespace}/{topic}"))
            }
            _ if check_topic_name(topic).is_ok() => Ok(topic.to_owned()),
            _ => kafka_name(topic),
        });
        let (tenant, namespace) = (tenant.map(str::to_owned), namespace.map(str::to_owned));
        Ok(Self { tenant, namespace, topic: topic.transpose()?, ..Self::default() })
    }

    /// Names that match nothing are refused: a slip of the finger must not pass for a clean bill.
    pub fn topics<'a>(&self, catalog: &'a Catalog) -> Result<Vec<&'a Topic>, CheckError> {
        let topics = Vec::from_iter(catalog.topics().map(|it| &**it).filter(|it| self.has_topic(&it.name)));
        if topics.is_empty() && !self.has_all_topics() {
            let names = [("tenant", &self.tenant), ("namespace", &self.namespace), ("name", &self.topic)];
            let names = names.iter().filter_map(|(what, name)| Some(format!("the {what} {:?}", name.as_ref()?)));
            let names = Vec::from_iter(names).join(" and ");
            return Err(CheckError::Refused(format!("no topic has {names}: check the spelling")));
        }
        Ok(topics)
    }

    pub fn has_tier(&self, tier: Tier) -> bool {
        self.tier.is_none_or(|only| only == tier)
    }

    pub fn has_topic(&self, name: &str) -> bool {
        let path = TopicPath::of(name);
        let fits = |only: &Option<String>, it: &str| only.as_ref().is_none_or(|only| only == it);
        fits(&self.tenant, &path.tenant) && fits(&self.namespace, &path.namespace) && fits(&self.topic, name)
    }

    /// The clock that gave `modified_ms` may be ahead of this one.
    pub(crate) fn is_past_grace(&self, modified_ms: i64) -> bool {
        u128::try_from(wall_ms().saturating_sub(modified_ms)).unwrap_or(0) >= self.grace.as_millis()
    }

    /// Whether it includes what belongs to no topic.
    pub fn has_all_topics(&self) -> bool {
        self.tenant.is_none() && self.namespace.is_none() && self.topic.is_none()
    }
}
