//! The way down from the head, through pages, to a segment's index.

use std::rc::Rc;

use firn_log::{SegmentNumber, Summary};
use firn_records::Offset;

use super::item::{Item, Level, Slot};
use crate::format::{Head, Index, Link, Page};
use crate::{RemoteLog, TierError};

impl RemoteLog {
    /// The first segment that ends after `from`.
    pub async fn segment_after(&self, from: Offset) -> Result<Option<Summary>, TierError> {
        Ok(self.find_segment(from, i64::MIN).await?.map(|link| link.summary))
    }

    /// The first segment whose number is at least `number`.
    pub async fn segment_from(&self, number: SegmentNumber) -> Result<Option<Summary>, TierError> {
        // A page has the number of its first segment, so the last link that is not beyond leads there, or just short.
        let pick = |links: &[Link]| {
            links.get(links.partition_point(|link| link.summary.number <= number).saturating_sub(1)).copied()
        };
        let mut head = self.head();
        let mut next = pick(&head.links);
        while let Some(link) = next.filter(|link| !link.is_segment()) {
            next = match self.page(&link).await {
                Err(TierError::Damaged(_)) if self.head().sequence != head.sequence => {
                    head = self.head();
                    pick(&head.links)
                }
                page => pick(&page?.0),
            };
        }
        match next.map(|link| link.summary) {
            Some(before) if before.number < number => self.segment_after(before.end_offset).await,
            found => Ok(found),
        }
    }

    /// The first segment that ends after `from` and whose max timestamp is `timestamp_ms` or later.
    pub(super) async fn find_segment(&self, from: Offset, timestamp_ms: i64) -> Result<Option<Link>, TierError> {
        loop {
            let (head, serial) = (self.head(), self.serial.get());
            match self.descend(&head, from, timestamp_ms).await {
                _ if self.serial.get() != serial => {}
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
        self.afresh(async || self.find_index(offset).await).await
    }

    async fn find_index(&self, offset: Offset) -> Result<Rc<Index>, TierError> {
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
        self.afresh(async || self.follow(link).await).await.map(Item::into_page)
    }

    async fn follow(&self, link: &Link) -> Result<Item, TierError> {
        let (cache, slot) = (&self.tier.cache, Slot::of_link(self.serial.get(), link));
        if cache.get(slot.key).is_none() {
            cache.make_room(slot.key, slot.memory_bytes).await;
            if slot.key.log != self.serial.get() {
                return Err(TierError::Moved);
            }
        }
        let flight = cache.get(slot.key).unwrap_or_else(|| self.load_link(*link, None));
        cache.mark_used(slot.key);
        flight.wait().await
    }
}
