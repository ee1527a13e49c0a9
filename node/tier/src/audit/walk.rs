//! Goes through all that a head links to, in the order of offsets, with a few pages in memory.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::PathBuf;

use firn_io::{Disk, yield_if_needed};
use firn_records::Offset;
use firn_store::Store;
use futures_util::future::join_all;

use super::{Flaw, Found, ObjectName, RemoteSegment, decoded, get_range};
use crate::format::{Link, Page};
use crate::{RemoteView, TierError};

const PAGES_AT_ONCE: usize = 16;

/// Which copies of each page are read.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Copies {
    /// No request is made.
    Local,
    /// The bucket's only where the local one is of no use.
    Either,
    Both,
}

#[derive(Clone, Debug)]
pub enum Step {
    Segment(RemoteSegment),
    /// Comes before what it links to.
    Page(RemotePage),
}

impl Step {
    pub fn name(&self) -> ObjectName {
        match self {
            Self::Segment(segment) => segment.name(),
            Self::Page(page) => page.name,
        }
    }

    pub fn offsets(&self) -> Range<Offset> {
        match self {
            Self::Segment(segment) => segment.offsets(),
            Self::Page(page) => page.offsets.clone(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct RemotePage {
    pub name: ObjectName,
    pub offsets: Range<Offset>,
    pub size_bytes: u64,
    /// Of its local copy, if the partition has a node.
    pub path: Option<PathBuf>,
    /// How each copy was found. `None` if it was not read.
    pub local: Option<Found<()>>,
    pub remote: Option<Found<()>>,
}

impl RemotePage {
    /// If it was not, the walk leaves out all that lies below it.
    pub fn is_read(&self) -> bool {
        self.local == Some(Ok(())) || self.remote == Some(Ok(()))
    }
}

/// A page, and the links that it holds.
type Loaded = (RemotePage, Vec<Link>);

pub struct Walk<'a> {
    disk: &'a Disk,
    store: &'a dyn Store,
    view: RemoteView,
    offsets: Range<Offset>,
    copies: Copies,
    pending: VecDeque<(Link, Option<Box<Loaded>>)>,
}

impl RemoteView {
    /// Visits the segments and pages that hold any of `offsets`.
    pub fn walk<'a>(&self, disk: &'a Disk, store: &'a dyn Store, offsets: Range<Offset>, copies: Copies) -> Walk<'a> {
        let mut walk = Walk { disk, store, view: self.clone(), offsets, copies, pending: VecDeque::new() };
        walk.put_first(&self.head.links);
        walk
    }

    /// The segment that holds `offset`. `Damaged` if a page on the way has no sound copy.
    pub async fn segment_at(
        &self,
        disk: &Disk,
        store: &dyn Store,
        offset: Offset,
    ) -> Result<Option<RemoteSegment>, TierError> {
        let mut walk = self.walk(disk, store, offset..Offset(offset.0.saturating_add(1)), Copies::Either);
        loop {
            match walk.next().await? {
                Some(Step::Page(RemotePage { name, remote: Some(Err(flaw)), .. })) => {
                    return Err(TierError::damaged(&name.0.page_key(&self.folder), flaw));
                }
                Some(Step::Page(_)) => {}
                Some(Step::Segment(segment)) => return Ok(Some(segment)),
                None => return Ok(None),
            }
        }
    }
}

impl Walk<'_> {
    pub fn view(&self) -> &RemoteView {
        &self.view
    }

    pub async fn next(&mut self) -> Result<Option<Step>, TierError> {
        yield_if_needed().await;
        if self.pending.front().is_some_and(|(link, loaded)| !link.is_segment() && loaded.is_none()) {
            self.load_next_pages().await?;
        }
        let Some((link, loaded)) = self.pending.pop_front() else { return Ok(None) };
        let Some((page, links)) = loaded.map(|loaded| *loaded) else {
            return Ok(Some(Step::Segment(RemoteSegment { link })));
        };
        self.put_first(&links);
        Ok(Some(Step::Page(page)))
    }

    fn put_first(&mut self, links: &[Link]) {
        for link in links.iter().rev() {
            if link.summary.base_offset < self.offsets.end && link.summary.end_offset > self.offsets.start {
                self.pending.push_front((*link, None));
            }
        }
    }

    async fn load_next_pages(&mut self) -> Result<(), TierError> {
        let unread = self.pending.iter().take_while(|(link, loaded)| !link.is_segment() && loaded.is_none());
        let pages = join_all(unread.take(PAGES_AT_ONCE).map(|(link, _)| self.load(link))).await;
        for ((_, loaded), page) in self.pending.iter_mut().zip(pages) {
            *loaded = Some(Box::new(page?));
        }
        Ok(())
    }

    async fn load(&self, link: &Link) -> Result<Loaded, TierError> {
        let (name, decode) = (link.name(), |bytes: &_| Page::decode(bytes, self.view.id, link));
        let key = name.page_key(&self.view.folder);
        let path = self.view.directory.as_deref().map(|directory| name.page_path(directory));
        let (mut local, mut remote) = (None, None);
        if let Some(path) = &path {
            local = Some(decoded(&key, self.disk.read_whole(path).await?.ok_or(Flaw::Missing), decode)?);
        }
        if self.copies == Copies::Both || (self.copies == Copies::Either && !matches!(local, Some(Ok(_)))) {
            remote = Some(decoded(&key, get_range(self.store, &key, 0..link.data_bytes).await?, decode)?);
        }
        let mut links = Vec::new();
        let [local, remote] =
            [local, remote].map(|copy| copy.map(|found: Found<Page>| found.map(|page| links = page.0)));
        let (name, offsets) = (ObjectName(name), link.offsets());
        Ok((RemotePage { name, offsets, size_bytes: link.data_bytes, path, local, remote }, links))
    }
}
