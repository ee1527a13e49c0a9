//! Removes what a deleted topic has left: its partitions, its files, its objects, and last its record.
//!
//! That record is the intent. Every step can be repeated, so a start takes up each removal from its beginning.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use firn_catalog::Topic;
use firn_io::{Class, Stopped, sleep, spawn_in};
use firn_tier::{RemoteLog, TierError};

use crate::engine::Engine;
use crate::hosted::Hosted;
use crate::upkeep::backoff;

const TASK_CHECK: Duration = Duration::from_millis(20);
const PREFIX_CHECK: Duration = Duration::from_secs(1);

impl Engine {
    /// Call it on the catalog's shard, once no shard's catalog lists the topic.
    pub(crate) fn start_removal(self: &Rc<Self>, topic: Arc<Topic>) {
        let this = self.clone();
        // It fails only if the node is stopping.
        spawn_in(Class::Background, async move { this.remove(topic).await.unwrap_or(()) });
    }

    async fn remove(&self, topic: Arc<Topic>) -> Result<(), Stopped> {
        let shared = topic.clone();
        self.on_every_shard(async move |engine| engine.unhost(&shared).await).await?;
        let (folder, untidy) = (topic.id.folder(&topic.name), self.untidy_logs(&topic).await);
        // The disk first: its space must not wait for the bucket.
        self.insist(&topic, async || Ok(self.log.remove_topic_folder(&folder).await?)).await?;
        let purge = async || {
            while !self.owns_prefix.get() {
                sleep(PREFIX_CHECK).await;
            }
            let _slot = self.offloads.acquire(1).await;
            for log in &untidy {
                log.abandon().await?;
            }
            self.tier.purge(&folder).await
        };
        self.insist(&topic, purge).await?;
        self.forget_topic(&topic).await
    }

    /// Returns once nothing on this shard will write to the topic's files or objects again.
    async fn unhost(&self, topic: &Topic) {
        let take = |id| self.hosted.borrow_mut().remove(&id);
        let partitions: Vec<Rc<Hosted>> = topic.partition_ids().filter_map(take).collect();
        for hosted in &partitions {
            hosted.is_deleted.set(true);
            self.metrics.fenced_partitions.add(-i64::from(hosted.is_fenced.get()));
        }
        self.log.drop_partitions(&Vec::from_iter(partitions.iter().map(|hosted| hosted.local.clone()))).await;
        while partitions.iter().any(|hosted| hosted.has_tasks()) {
            sleep(TASK_CHECK).await;
        }
    }

    /// The remote logs that may have uploads under way. One whose state cannot be read must not hold up the rest.
    async fn untidy_logs(&self, topic: &Topic) -> Vec<Rc<RemoteLog>> {
        let mut logs = Vec::new();
        for id in topic.partition_ids() {
            let folder = id.folder(&topic.name);
            let directory = self.log.directory_of(&folder);
            logs.extend(self.tier.open(id, folder, directory).await.ok().filter(|log| log.needs_tidying()));
        }
        logs
    }

    async fn insist(&self, topic: &Topic, attempt: impl AsyncFn() -> Result<(), TierError>) -> Result<(), Stopped> {
        let mut failures = 0;
        while !self.is_closed.get() {
            let Err(error) = attempt().await else { return Ok(()) };
            if failures == 0 {
                tracing::warn!("cannot remove the deleted topic {}, and will keep trying: {error}", topic.name);
            }
            sleep(backoff(failures)).await;
            failures += 1;
        }
        Err(Stopped)
    }
}
