//! A walk that keeps to the check's pace, and that can outlast the head it began with.

use std::ops::Range;

use firn_records::Offset;
use firn_tier::{Copies, ObjectName, RemoteView, Step, Walk};

use super::Audit;
use crate::{CheckError, Subject};

pub(super) struct Tour<'a, S> {
    audit: &'a Audit<'a, S>,
    walk: Walk<'a>,
    offsets: Range<Offset>,
    copies: Copies,
    follows_head: bool,
    /// The last page that was looked for under a later head.
    retried: Option<ObjectName>,
}

impl<'a, S: Subject> Tour<'a, S> {
    /// All that `remote` holds. Expiry deletes a page while most of the segments below it stay, so where one is gone
    /// the tour goes on under a later head.
    pub fn whole(audit: &'a Audit<'a, S>, remote: &RemoteView, copies: Copies) -> Self {
        let end = remote.offsets().map_or(Offset(0), |offsets| offsets.end);
        Self { follows_head: true, ..Self::within(audit, remote, Offset(0)..end, copies) }
    }

    /// Keeps to the head of `remote`.
    pub fn within(audit: &'a Audit<'a, S>, remote: &RemoteView, offsets: Range<Offset>, copies: Copies) -> Self {
        let walk = remote.walk(&audit.checker.disk, &*audit.checker.store, offsets.clone(), copies);
        Self { audit, walk, offsets, copies, follows_head: false, retried: None }
    }

    pub fn view(&self) -> &RemoteView {
        self.walk.view()
    }

    pub async fn next(&mut self) -> Result<Option<Step>, CheckError> {
        loop {
            let step = self.walk.next().await?;
            let Some(Step::Page(page)) = &step else { return Ok(step) };
            if page.remote.is_some() {
                self.audit.checker.pace.admit(page.size_bytes).await;
            }
            if page.is_read() && page.offsets.start < self.offsets.start {
                continue;
            }
            if page.is_read() || !self.follows_head || self.retried.replace(page.name) == Some(page.name) {
                return Ok(step);
            }
            let Some(later) = self.audit.fresh().await? else { return Ok(None) };
            if later.sequence() == self.view().sequence() {
                return Ok(step);
            }
            self.offsets.start = self.offsets.start.max(page.offsets.start);
            let checker = self.audit.checker;
            self.walk = later.walk(&checker.disk, &*checker.store, self.offsets.clone(), self.copies);
        }
    }
}
