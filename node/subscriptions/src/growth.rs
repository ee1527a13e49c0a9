//! A topic's new partitions inherit its subscriptions. Consumers look for new partitions only now and then, and would
//! miss what is written there meanwhile.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use firn_engine::Engine;
use firn_io::{ShardId, yield_if_needed};
use firn_records::{PartitionId, TopicId};
use futures_util::future::join_all;

use crate::error::Error;
use crate::host::{Host, Properties, Subscriptions};
use crate::locate::Target;
use crate::partition::Partition;

/// A subscription's name and properties.
type Original = (String, Properties);

impl Subscriptions {
    /// Gives these partitions the durable subscriptions of the topic's first that they lack, from their start, durably.
    /// Every growth does this by itself, but only logs a failure.
    pub async fn inherit(&self, topic: TopicId, indexes: Range<u32>) -> Result<(), Error> {
        if indexes.is_empty() {
            return Ok(());
        }
        let originals = self.on_partition(PartitionId { topic, index: 0 }, async |first| Ok(first.originals())).await?;
        if originals.is_empty() {
            return Ok(());
        }
        let start = |shard: ShardId| {
            let (indexes, originals) = (indexes.clone(), originals.clone());
            self.on_shard(shard, move |host| host.clone().inherit(topic, indexes, originals))
        };
        join_all(self.handle.shards().map(start)).await.into_iter().collect()
    }

    pub(crate) fn follow_growth(self, engine: &Engine) {
        engine.on_growth(move |topic, indexes| {
            let all = self.clone();
            async move {
                if let Err(error) = all.inherit(topic.id, indexes).await {
                    tracing::warn!(
                        "{} has grown, and its new partitions lack subscriptions ({error}): once that is mended, POST \
                         its count of partitions to Pulsar's `partitions` route",
                        topic.name
                    );
                }
            }
        });
    }
}

impl Host {
    /// For those of the partitions that this shard owns.
    async fn inherit(
        self: Rc<Self>,
        topic: TopicId,
        indexes: Range<u32>,
        originals: Arc<[Original]>,
    ) -> Result<(), Error> {
        for partition in indexes.filter_map(|index| self.partition(PartitionId { topic, index }).ok()) {
            for (name, properties) in originals.iter() {
                match partition.create(name, true, Target::Earliest, properties.clone()).await {
                    Ok(_) | Err(Error::SubscriptionExists) => {}
                    Err(error) => return Err(error),
                }
                yield_if_needed().await;
                if self.engine.is_closed() {
                    return Err(Error::Stopping);
                }
            }
        }
        self.engine.settle().await;
        Ok(())
    }
}

impl Partition {
    fn originals(&self) -> Arc<[Original]> {
        let durable = self.subscriptions().into_iter().filter(|it| it.is_durable);
        durable.map(|it| (it.name.to_string(), it.properties.borrow().0.clone())).collect()
    }
}
