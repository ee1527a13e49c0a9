//! Schemas for producers, consumers and operators. They are read from the [catalog](firn_catalog::Catalog::schemas).
//!
//! A schema is checked off the shard, against a snapshot. It is added only if what it was checked against still holds.

use std::rc::Rc;
use std::sync::Arc;

use firn_catalog::{Catalog, Compatibility, Schema, SchemaError, SchemaHistory};
use firn_io::{Stopped, off_shard, wall_ms};
use firn_records::{PartitionId, TopicId};

use crate::engine::Engine;

#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum SchemaRefusal {
    #[error(transparent)]
    Schema(#[from] SchemaError),
    #[error("the node is stopping")]
    Stopped,
}

impl From<Stopped> for SchemaRefusal {
    fn from(_: Stopped) -> Self {
        Self::Stopped
    }
}

type Outcome<T> = Result<T, SchemaRefusal>;

/// What a verdict depends on.
#[derive(Clone)]
struct Basis {
    topic: Option<TopicId>,
    history: Arc<SchemaHistory>,
    rule: Compatibility,
    may_update: bool,
}

impl Basis {
    fn of(catalog: &Catalog, name: &str) -> Result<Self, SchemaError> {
        let settings = catalog.schema_settings(name)?;
        Ok(Self {
            topic: catalog.topic(name).map(|topic| topic.id),
            history: catalog.schemas(name).clone(),
            rule: settings.schema_compatibility,
            may_update: settings.updates_schema,
        })
    }

    fn holds(&self, catalog: &Catalog, name: &str) -> bool {
        Self::of(catalog, name).is_ok_and(|now| {
            Arc::ptr_eq(&now.history, &self.history)
                && (now.topic, now.rule, now.may_update) == (self.topic, self.rule, self.may_update)
        })
    }
}

#[derive(Clone, Copy)]
enum Author {
    Operator,
    Producer(TopicId),
    /// It may add only the first schema.
    Consumer(TopicId),
}

fn deleted() -> SchemaError {
    SchemaError::NoTopic("the topic has been deleted".into())
}

impl Engine {
    /// Admits a producer, and returns the version that its messages are to bear: none if it has no schema.
    pub async fn register_schema(&self, topic: TopicId, schema: Option<Schema>) -> Outcome<Option<u64>> {
        let topic = self.catalog().topic_by_id(topic).cloned().ok_or_else(deleted)?;
        match schema {
            Some(schema) => self.add_schema(&topic.name, schema, Author::Producer(topic.id)).await,
            None if topic.settings.enforces_schema && self.catalog().schemas(&topic.name).latest().is_some() => {
                Err(SchemaError::Required.into())
            }
            None => Ok(None),
        }
    }

    /// Admits a consumer that has a schema. That becomes the topic's if it has none, the partition is empty, and
    /// `is_idle`: the partition has no producer, and no other consumer but those that take any schema. Without
    /// `is_writer`, the right to write to the topic, it is admitted in that case too, and adds nothing.
    pub async fn check_consumer_schema(
        self: &Rc<Self>,
        partition: PartitionId,
        schema: Schema,
        is_idle: bool,
        is_writer: bool,
    ) -> Outcome<()> {
        let topic = self.catalog().topic_by_id(partition.topic).cloned().ok_or_else(deleted)?;
        if is_idle && self.catalog().schemas(&topic.name).latest().is_none() {
            let bounds = self.holdings(vec![partition]).await?.pop().flatten().ok_or_else(deleted)?.bounds;
            let author = Author::Consumer(topic.id);
            if bounds.start == bounds.end
                && (!is_writer || self.add_schema(&topic.name, schema.clone(), author).await?.is_some())
            {
                return Ok(());
            }
        }
        let Basis { history, rule, .. } = Basis::of(&self.catalog(), &topic.name)?;
        match history.latest() {
            _ if rule == Compatibility::Always => Ok(()),
            None => Err(SchemaError::InUseWithout.into()),
            Some(latest) if !rule.is_transitive() && history.find_identical(&schema) == Some(latest.number) => Ok(()),
            Some(_) => self.examine(move || history.check(&schema, rule.for_consumers())).await,
        }
    }

    /// Adds a schema whatever `schema.auto.update` says, and returns its version. The topic need not exist yet.
    pub async fn upload_schema(&self, topic: &str, schema: Schema) -> Outcome<u64> {
        Ok(self.add_schema(topic, schema, Author::Operator).await?.expect("only a consumer's is passed over"))
    }

    /// Refuses a schema that breaks the topic's rule, and returns the rule.
    pub async fn test_schema(&self, topic: &str, schema: Schema) -> Outcome<Compatibility> {
        let Basis { history, rule, .. } = Basis::of(&self.catalog(), topic)?;
        self.examine(move || history.check(&schema, rule).map(|()| rule)).await
    }

    /// The version that is equal to a schema.
    pub async fn find_schema(&self, topic: &str, schema: Schema) -> Outcome<Option<u64>> {
        let history = self.catalog().schemas(topic).clone();
        self.examine(move || history.find(&schema)).await
    }

    /// Deletes every version, and returns the number that the deletion takes.
    pub async fn delete_schemas(&self, topic: &str) -> Outcome<u64> {
        let topic = topic.to_owned();
        self.edit_catalog(move |catalog| Ok(catalog.delete_schemas(&topic))).await?
    }

    async fn examine<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, SchemaError> + Send + 'static,
    ) -> Outcome<T> {
        let _turn = self.schema_checks.acquire(1).await;
        Ok(off_shard(work).await?)
    }

    /// `None` if a consumer's schema would not be the first. Each further round follows someone else's change.
    async fn add_schema(&self, name: &str, schema: Schema, author: Author) -> Outcome<Option<u64>> {
        let mut turn = None;
        loop {
            let basis = Basis::of(&self.catalog(), name)?;
            match author {
                Author::Producer(id) | Author::Consumer(id) if basis.topic != Some(id) => return Err(deleted().into()),
                Author::Consumer(_) if basis.history.latest().is_some() => return Ok(None),
                _ => {}
            }
            if let Some(version) = basis.history.find_identical(&schema) {
                return Ok(Some(version));
            }
            if turn.is_none() {
                // Producers come in crowds, one for each partition. The rest find what the first has added.
                turn = Some(self.schema_checks.acquire(1).await);
                continue;
            }
            let may_add = basis.may_update || matches!(author, Author::Operator);
            let (history, rule, new) = (basis.history.clone(), basis.rule, schema.clone());
            let examine = move || match history.find(&new)? {
                None if may_add => history.check(&new, rule).map(|()| None),
                None => Err(SchemaError::NotUploaded),
                known => Ok(known),
            };
            if let Some(version) = off_shard(examine).await? {
                return Ok(Some(version));
            }
            if self.is_disk_full() {
                return Err(SchemaError::NoRoom("the disk is full".into()).into());
            }
            let (name, new) = (name.to_owned(), schema.clone());
            let commit = move |catalog: &mut Catalog| {
                basis.holds(catalog, &name).then(|| catalog.add_schema(&name, &new, wall_ms())).transpose()
            };
            if let Some(version) = self.edit_catalog(commit).await?? {
                return Ok(Some(version));
            }
        }
    }
}
