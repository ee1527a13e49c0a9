//! Removes what a deleted topic has left: its partitions, its segments, its objects, its folder, and last its record.
//!
//! That record is the intent. Every step can be repeated, so a start takes up each removal from its beginning.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use firn_catalog::Topic;
use firn_io::{Class, Stopped, sleep, spawn_in};
use firn_tier::TierError;

use crate::engine::Engine;
use crate::hosted::Hosted;
use crate::placement;
use crate::upkeep::backoff;

const TASK_CHECK: Duration = Duration::from_millis(100);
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
        let unhosted = self.ask_every_shard(async move |engine| engine.unhost(&shared).await).await?;
        unhosted.into_iter().collect::<Result<(), Stopped>>()?;
        let folder = topic.id.folder(&topic.name);
        let purge = async || {
            while !self.owns_prefix.get() {
                sleep(PREFIX_CHECK).await;
            }
            // Or a restore could bring the topic back without its objects.
            self.upload_catalog().await?;
            let _slot = self.offloads.acquire(1).await;
            let abandoned = self.abandon_uploads(&topic).await;
            abandoned.and(self.tier.purge(&folder).await)
        };
        self.insist(&topic, purge).await?;
        self.insist(&topic, async || Ok(self.log.remove_topic_folder(&folder).await?)).await?;
        self.forget_topic(topic).await
    }

    /// Removes this shard's segments of the topic, and returns once nothing here will write to its folders again.
    async fn unhost(&self, topic: &Topic) -> Result<(), Stopped> {
        let shards = self.handle.shards().len();
        let ours = || topic.partition_ids().filter(|id| placement::owner_in(topic, id.index, shards) == self.shard);
        let partitions: Vec<Rc<Hosted>> = ours().filter_map(|id| self.hosted.borrow_mut().remove(&id)).collect();
        for hosted in &partitions {
            hosted.is_deleted.set(true);
            self.drop_attached(hosted.local.id());
            self.metrics.fenced_partitions.add(-i64::from(hosted.is_fenced.get()));
        }
        self.log.drop_partitions(&Vec::from_iter(partitions.iter().map(|hosted| hosted.local.clone()))).await;
        while partitions.iter().any(|hosted| hosted.is_trimming.get() || hosted.is_compacting.get()) {
            sleep(TASK_CHECK).await;
        }
        // The disk's space must not wait for the bucket, which an offload may be doing.
        let remove_segments = async || {
            let mut outcome = Ok(());
            for id in ours() {
                outcome = outcome.and(self.log.remove_dropped_segments(&id.folder(&topic.name)).await);
            }
            Ok(outcome?)
        };
        self.insist(topic, remove_segments).await?;
        while partitions.iter().any(|hosted| hosted.is_offloading.get()) {
            sleep(TASK_CHECK).await;
        }
        Ok(())
    }

    /// A partition whose remote state cannot be read, or whose upload cannot be aborted, must not hold up the rest.
    async fn abandon_uploads(&self, topic: &Topic) -> Result<(), TierError> {
        let mut outcome = Ok(());
        for id in topic.partition_ids() {
            let folder = id.folder(&topic.name);
            let directory = self.log.directory_of(&folder);
            if let Ok(remote) = self.tier.open(id, folder, directory).await {
                outcome = outcome.and(remote.abandon().await);
            }
        }
        outcome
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
