//! Uploads anew a segment that the head holds. Pages never change, so each on the way to it is copied.

use firn_io::random_id;
use firn_log::SealedSegment;

use crate::format::{AttemptId, Garbage, Link, Name};
use crate::write::OFFLOAD_GARBAGE_LIMIT;
use crate::{RemoteLog, TierError};

impl RemoteLog {
    /// `segment` takes the place of the one with its offsets, whose objects are then deleted. Its size and timestamps
    /// may differ. `Moved` if the head has no segment that begins there.
    pub async fn replace(&self, segment: &SealedSegment) -> Result<(), TierError> {
        self.make_way(OFFLOAD_GARBAGE_LIMIT).await?;
        let (place, summary) = (self.remote_folder(), segment.summary());
        let descent = place.path_to(&self.head(), summary.base_offset).await?;
        let (mut old, attempt) = (descent.segment, AttemptId(random_id()));
        if old.summary.end_offset != summary.end_offset {
            return Err(TierError::Local(format!(
                "cannot put {} in the place of {:?} in the bucket: it ends at offset {}, not {}; put a good copy back",
                segment.path().display(),
                old.name().log_key(&self.folder),
                summary.end_offset,
                old.summary.end_offset
            )));
        }
        let replaced = Vec::from_iter(descent.pages.iter().map(|(link, _)| link.name()).chain([old.name()]));
        let has_uploads = self.tier.uploads.may_take_parts(segment);
        let planned =
            |name: &Name| Garbage { name: Name { attempt, ..*name }, has_uploads: has_uploads && name.is_segment() };
        self.intend(attempt, replaced.iter().map(planned).collect()).await?;

        let claim = self.head().first_writer(summary.base_offset, self.tier.claim);
        let (mut new, mut pages) = (self.upload_segment(attempt, claim, segment).await?, Vec::new());
        for (link, mut page) in descent.pages.into_iter().rev() {
            exchange(&mut page.0, &old, new);
            let (copy, bytes) = page.pack(self.id, attempt);
            pages.push((copy.name(), bytes));
            (old, new) = (link, copy);
        }
        place.store_pages(pages).await?;

        let mut head = self.draft(attempt);
        exchange(&mut head.links, &old, new);
        head.garbage.extend(replaced.into_iter().map(|name| Garbage { name, has_uploads: false }));
        if self.tier.keys().is_none() {
            head.encrypted_from = head.encrypted_from.map(|from| from.max(summary.end_offset));
        }
        self.commit(head).await?;
        self.make_way(usize::MAX).await
    }
}

fn exchange(links: &mut [Link], old: &Link, new: Link) {
    *links.iter_mut().find(|link| *link == old).expect("changes to one partition do not overlap") = new;
}
