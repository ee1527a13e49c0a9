//! Reads pages past the caches, and rebuilds those that are missing or damaged.

use bytes::Bytes;
use firn_records::{Offset, PartitionId};
use firn_store::Store;

use crate::format::{Head, Link, Name, PAGE_LINKS, Page};
use crate::object::{find, put_and_compare};
use crate::remote_folder::{CONCURRENCY, Listed, RemoteFolder};
use crate::requests::each_to_its_end;
use crate::{RemoteLog, TierError};

/// The way from a head to one of its segments.
pub(super) struct Descent {
    /// From the top down, each with the link to it.
    pub pages: Vec<(Link, Page)>,
    pub segment: Link,
}

impl RemoteLog {
    /// Gives every page a sound copy on the disk and in the bucket: from the other one, or else from the manifests
    /// below it. One that cannot be rebuilt holds back no other.
    pub async fn rebuild_pages(&self) -> Result<(), TierError> {
        self.settle().await?;
        self.remote_folder().rebuild_pages(&self.head()).await
    }
}

/// As [`RemoteLog::rebuild_pages`], by the bucket's head and for the bucket's copies.
pub async fn rebuild_pages(store: &dyn Store, id: PartitionId, folder: &str) -> Result<(), TierError> {
    let place = RemoteFolder { store, id, folder, local: None };
    let Some((head, _)) = place.head().await? else { return Ok(()) };
    place.rebuild_pages(&head).await
}

impl RemoteFolder<'_> {
    /// `Moved` unless a segment begins at `base_offset`.
    pub(super) async fn path_to(self, head: &Head, base_offset: Offset) -> Result<Descent, TierError> {
        let pick = |links: &[Link]| links.iter().find(|link| link.offsets().contains(&base_offset)).copied();
        let (mut pages, mut next) = (Vec::new(), pick(&head.links));
        while let Some(link) = next.filter(|link| !link.is_segment()) {
            let lost = || TierError::damaged(&link.name().page_key(self.folder), "it is missing or damaged");
            let (page, _) = match self.local_page(&link).await {
                Some(found) => found,
                None => self.bucket_page(&link).await?.ok_or_else(lost)?,
            };
            next = pick(&page.0);
            pages.push((link, page));
        }
        let segment = next.filter(|link| link.summary.base_offset == base_offset).ok_or(TierError::Moved)?;
        Ok(Descent { pages, segment })
    }

    async fn local_page(self, link: &Link) -> Option<(Page, Bytes)> {
        let (disk, directory) = self.local?;
        self.sound_page(link, disk.read_whole(&link.name().page_path(directory)).await.ok()??)
    }

    async fn bucket_page(self, link: &Link) -> Result<Option<(Page, Bytes)>, TierError> {
        let object = find(self.store, &link.name().page_key(self.folder)).await?;
        let whole = object.filter(|object| object.body.len() as u64 == link.data_bytes);
        Ok(whole.and_then(|object| self.sound_page(link, object.body)))
    }

    fn sound_page(self, link: &Link, bytes: Bytes) -> Option<(Page, Bytes)> {
        let bytes = bytes.slice(..bytes.len().min(link.data_bytes as usize));
        Some((Page::decode(&bytes, self.id, link).ok()?, bytes))
    }

    async fn rebuild_pages(self, head: &Head) -> Result<(), TierError> {
        let pages_of = |links: &[Link]| Vec::from_iter(links.iter().copied().filter(|link| !link.is_segment()));
        let (mut level, mut outcome) = (pages_of(&head.links), Ok(()));
        if !level.is_empty() {
            self.create_pages_directory().await?;
        }
        while !level.is_empty() {
            let copies =
                level.iter().map(|link| async move { Ok(self.copy_page(link).await?.map(|page| pages_of(&page.0))) });
            let copied = each_to_its_end(copies, CONCURRENCY).await?;
            for (link, below) in std::mem::take(&mut level).iter().zip(copied) {
                match below {
                    Some(below) => level.extend(below),
                    None => outcome = outcome.and(self.page_from_manifests(head, link).await),
                }
            }
        }
        outcome
    }

    /// `None` if neither copy is sound.
    async fn copy_page(self, link: &Link) -> Result<Option<Page>, TierError> {
        let (local, remote) = (self.local_page(link).await, self.bucket_page(link).await?);
        match (&local, &remote) {
            (Some((_, bytes)), None) => {
                put_and_compare(self.store, &link.name().page_key(self.folder), bytes.clone()).await?
            }
            (None, Some((_, bytes))) => self.store_local_page(link.name(), bytes).await?,
            _ => {}
        }
        Ok(local.or(remote).map(|(page, _)| page))
    }

    /// Stores the page and all those below it. The link's sums show whether the right segments were found.
    async fn page_from_manifests(self, head: &Head, link: &Link) -> Result<(), TierError> {
        let mut listed = self.list(link.offsets()).await?;
        listed.retain(|each| head.garbage.iter().all(|garbage| garbage.name != each.name));
        let mut level = Vec::from_iter(self.chain(&listed).await?.iter().map(|segment| segment.link));
        let is_whole = level.iter().all(|segment| segment.manifest_bytes > 0)
            && Link::sum(&level).is_some_and(|sum| sum.summary == link.summary)
            && PAGE_LINKS.checked_pow(link.height.into()) == Some(level.len());
        if !is_whole {
            let reason = "no copy of it is sound, and the manifests below it do not add up to it";
            return Err(TierError::damaged(&link.name().page_key(self.folder), reason));
        }
        while level.len() > PAGE_LINKS {
            let mut packed = Vec::new();
            for links in level.chunks(PAGE_LINKS) {
                packed.push(self.repack(Page(links.to_vec()), link, &listed).await?);
            }
            self.store_pages(packed.iter().map(|(link, bytes)| (link.name(), bytes.clone())).collect()).await?;
            level = packed.into_iter().map(|(link, _)| link).collect();
        }
        self.store_pages(vec![(link.name(), Page(level).pack(self.id, link.attempt).1)]).await
    }

    /// Under the name that the bucket has for this very page, or else under the attempt of `top`.
    async fn repack(self, page: Page, top: &Link, listed: &[Listed]) -> Result<(Link, Bytes), TierError> {
        let fresh = page.pack(self.id, top.attempt);
        for each in listed.iter().filter(|each| Name { attempt: top.attempt, ..each.name } == fresh.0.name()) {
            let (link, bytes) = page.pack(self.id, each.name.attempt);
            if self.bucket_page(&link).await?.is_none_or(|(_, found)| found == bytes) {
                return Ok((link, bytes));
            }
        }
        Ok(fresh)
    }
}
