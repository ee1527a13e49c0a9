//! The way down from the head, through pages, to a segment's index.

use std::rc::Rc;

use firn_log::Summary;
use firn_records::Offset;

use super::cache::Hold;
use super::item::{Item, Level, Slot};
use crate::format::{Head, Index, Link, Page};
use crate::{RemoteLog, TierError};

impl RemoteLog {
    /// The first segment that ends after `from`.
    pub async fn segment_after(&self, from: Offset) -> Result<Option<Summary>, TierError> {
        Ok(self.find_segment(from, i64::MIN).await?.map(|link| link.summary))
    }

    /// The first segment that ends after `from` and whose max timestamp is `timestamp_ms` or later.
    pub(super) async fn find_segment(&self, from: Offset, timestamp_ms: i64) -> Result<Option<Link>, TierError> {
        loop {
            let head = self.head();
            match self.descend(&head, from, timestamp_ms).await {
                // Expiry deletes a page as soon as it has moved the page's links into the head.
                Err(TierError::Damaged(_)) if self.head().sequence != head.sequence => {}
                outcome => return outcome,
            }
        }
    }

    async fn descend(&self, head: &Head, mut from: Offset, timestamp_ms: i64) -> Result<Option<Link>, TierError> {
        let first_of = |links: &[Link], from: Offset| {
            let later = &links[links.partition_point(|link| link.summary.end_offset <= from)..];
            later.iter().find(|link| link.summary.max_timestamp_ms >= timestamp_ms).copied()
        };
        let mut next = first_of(&head.links, from);
        while let Some(page) = next.filter(|link| !link.is_segment()) {
            next = first_of(&self.page(&page).await?.0, from);
            if next.is_none() {
                // The page's late timestamps all lie before `from`.
                from = page.summary.end_offset;
                next = first_of(&head.links, from);
            }
        }
        Ok(next)
    }

    /// The index of the segment that holds `offset`.
    pub(super) async fn index_at(&self, offset: Offset) -> Result<Rc<Index>, TierError> {
        if let Some((key, flight)) = self.tier.cache.covering(self.serial.get(), Level::Index, offset) {
            self.tier.cache.mark_used(key);
            return Ok(flight.wait().await?.into_index());
        }
        let segment = self.find_segment(offset, i64::MIN).await?;
        self.index(&segment.filter(|segment| segment.offsets().contains(&offset)).ok_or(TierError::Moved)?).await
    }

    pub(super) async fn index(&self, segment: &Link) -> Result<Rc<Index>, TierError> {
        self.follow(segment).await.map(Item::into_index)
    }

    pub(crate) async fn page(&self, link: &Link) -> Result<Rc<Page>, TierError> {
        self.follow(link).await.map(Item::into_page)
    }

    async fn follow(&self, link: &Link) -> Result<Item, TierError> {
        let (cache, slot) = (&self.tier.cache, Slot::of_link(self.serial.get(), link));
        if cache.get(slot.key).is_none() {
            cache.make_room(slot.key, slot.memory_bytes).await;
        }
        let flight = cache.get(slot.key).unwrap_or_else(|| self.load_link(*link, Hold::Spare));
        cache.mark_used(slot.key);
        flight.wait().await
    }
}
