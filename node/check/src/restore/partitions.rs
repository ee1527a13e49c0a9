//! Takes over each partition's head, and has its log go on from there.
//!
//! A partition that is not tiered gets a head too: the old node may have turned tiering on since it uploaded the
//! catalog, and the head is where the history of epochs is kept.

use firn_catalog::{Catalog, Topic};
use firn_io::wall_ms;
use firn_log::{Resumption, SegmentNumber};
use firn_records::PartitionId;
use firn_tier::{Adopted, Claim, adopt_partition, check_adoptable};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};

use super::{Restore, RestoreError, RestoredTopic, first_number};

const CONCURRENT_PARTITIONS: usize = 64;

/// Each with its folder.
fn partitions(catalog: &Catalog) -> impl Stream<Item = (&Topic, PartitionId, String)> {
    stream::iter(catalog.topics().flat_map(|it| it.partition_ids().map(move |id| (&**it, id, id.folder(&it.name)))))
}

/// The old node's defaults are not in the bucket, and with others the first start can delete what that one kept.
fn peril(topic: &Topic, adopted: &Adopted) -> Option<String> {
    let (oldest, settings, retention) = (adopted.oldest?, &topic.settings, topic.settings.retention());
    let is_old = retention.ms.is_some_and(|ms| oldest.newest_ms() < wall_ms().saturating_sub(ms));
    let is_surplus = retention.bytes.is_some_and(|bytes| oldest.size_bytes <= adopted.size_bytes.saturating_sub(bytes));
    let peril = if settings.drops_remote() {
        "is not tiered, so the node will delete its records from the bucket"
    } else if is_old || is_surplus {
        "has records beyond its retention, which the node will delete from the bucket"
    } else if !settings.is_tiered {
        "has records in the bucket but is not tiered, so no more will be offloaded"
    } else {
        return None;
    };
    Some(format!("with these settings {} {peril}: start the node with the old one's configuration", topic.name))
}

impl Restore<'_> {
    /// Fails where [`Self::adopt_partitions`] would, and changes nothing.
    pub(super) async fn try_partitions(&self, catalog: &Catalog) -> Result<(), RestoreError> {
        let trials = partitions(catalog)
            .map(|(_, id, folder)| async move { check_adoptable(self.store, self.keys, id, &folder).await });
        Ok(trials.buffer_unordered(CONCURRENT_PARTITIONS).try_collect().await?)
    }

    /// Returns the topics, and warnings.
    pub(super) async fn adopt_partitions(
        &self,
        catalog: &Catalog,
        claim: Claim,
        log: &mut Resumption,
    ) -> Result<(Vec<RestoredTopic>, Vec<String>), RestoreError> {
        let adoptions = partitions(catalog).map(|(topic, id, folder)| {
            let directory = log.directory_of(&folder);
            async move {
                let adopted = adopt_partition(self.disk, self.store, self.keys, claim, id, &folder, &directory).await;
                adopted.map(|adopted| (topic, id, folder, adopted))
            }
        });
        let adopted: Vec<_> = adoptions.buffered(CONCURRENT_PARTITIONS).try_collect().await?;

        let (mut topics, mut warnings, mut perils) = (Vec::new(), Vec::new(), Vec::<String>::new());
        for (topic, id, folder, adopted) in adopted {
            let place = || format!("partition {} of {}", id.index, topic.name);
            perils.extend(peril(topic, &adopted));
            let offsets = adopted.offsets.unwrap_or(adopted.end..adopted.end);
            let next_number = adopted.next_number.max(SegmentNumber(first_number(claim.epoch)));
            log.add(id, folder, offsets.clone(), next_number, adopted.producers).map_err(|error| {
                RestoreError::Damaged(format!("cannot use the last manifest of {}: {error}", place()))
            })?;
            let warn =
                |fault| format!("{} has forgotten its producers, so a retry may be stored twice: {fault}", place());
            warnings.extend(adopted.manifest_fault.map(warn));
            if id.index == 0 {
                let (name, is_tiered) = (topic.name.clone(), topic.settings.is_tiered);
                topics.push(RestoredTopic { name, id: topic.id, is_tiered, partitions: Vec::new() });
            }
            topics.last_mut().expect("partition 0 comes first").partitions.push(offsets);
        }
        perils.dedup();
        warnings.extend(perils);
        Ok((topics, warnings))
    }
}
