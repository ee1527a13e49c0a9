//! The running node as the subject of a check, and what it does about a bad remote copy.

use std::rc::Rc;
use std::sync::Arc;

use firn_catalog::Catalog;
use firn_check::{CheckError, Checker, Finding, Kind, Pace, Part, Report, Scope, Subject, Tier, View};
use firn_io::{Stopped, yield_if_needed};
use firn_records::{Offset, PartitionId};

use crate::engine::Engine;

pub(crate) struct Live {
    engine: Rc<Engine>,
    /// The check's number, and whether it is deep.
    mark: (u64, bool),
}

/// A check has found the bucket's copy of a partition wanting, so the local one must stay.
#[derive(Clone, Copy)]
pub(crate) struct Distrust {
    pub from: Offset,
    /// The last check that found so.
    number: u64,
    /// A shallow check may not see what it was, and so cannot tell that it is over.
    needs_deep: bool,
}

impl Subject for Live {
    async fn catalog(&self) -> Result<Arc<Catalog>, CheckError> {
        Ok(Arc::new(Catalog::clone(&self.engine.catalog())))
    }

    async fn view(&self, id: PartitionId) -> Result<Option<View>, CheckError> {
        let Some(owner) = self.engine.owner(id) else { return Ok(None) };
        let view = self.engine.handle.call(owner, async move |engine| {
            if engine.is_closed() {
                return Err(Stopped);
            }
            let Some(hosted) = engine.hosted(id) else { return Ok(None) };
            let topic = hosted.topic.borrow().clone();
            Ok(Some(View { topic, id, local: Some(hosted.local.view()), remote: Some(hosted.remote.view()) }))
        });
        Ok(view.await??)
    }

    fn hear_of(&self, finding: &Finding) {
        let is_wanting = finding.tier == Tier::Remote && finding.kind != Kind::Orphan || finding.kind == Kind::Mismatch;
        let Some(id) = finding.partition.filter(|_| is_wanting) else { return };
        let Some(owner) = self.engine.owner(id) else { return };
        let (number, is_deep) = self.mark;
        let is_read = matches!(finding.part, Part::Segment | Part::Index | Part::Manifest);
        let needs_deep = is_deep && is_read && matches!(finding.kind, Kind::Damaged | Kind::Mismatch);
        let offsets = finding.offsets.clone().unwrap_or(Offset(0)..Offset(u64::MAX));
        self.engine.handle.send(owner, move |engine| {
            let Some(hosted) = engine.hosted(id).filter(|it| offsets.end > it.local.bounds().local) else { return };
            let from = hosted.local.with_segments(offsets.start, |segments| Some(segments.next()?.base_offset));
            let Some(from) = from else { return };
            let new = Distrust { from, number, needs_deep };
            let old = hosted.distrust.get().unwrap_or(new);
            let (from, needs_deep) = (old.from.min(new.from), old.needs_deep || needs_deep);
            hosted.distrust.set(Some(Distrust { from, number, needs_deep }));
        });
    }
}

impl Engine {
    pub(super) fn checker(self: &Rc<Self>, number: u64, scope: Scope, pace: Pace) -> Checker<Live> {
        Checker {
            subject: Live { engine: self.clone(), mark: (number, scope.is_deep) },
            scope,
            pace,
            memory_bytes: self.budget.check_bytes,
            disk: self.checks.disk.clone(),
            data_dir: Some((self.checks.data_dir.clone(), self.identity.claim)),
            store: self.store.clone(),
            keys: self.tier.keys().cloned(),
            report: Default::default(),
        }
    }

    /// Lets eviction go on wherever this check has looked closely enough, and found the bucket in order.
    pub(super) async fn renew_trust(&self, number: u64, scope: &Scope, report: &Report) -> Result<(), Stopped> {
        if !scope.has_tier(Tier::Remote) || !report.unchecked.is_empty() {
            return Ok(());
        }
        let scope = scope.clone();
        let renew = async move |engine: Rc<Engine>| {
            for hosted in engine.all_hosted() {
                let is_over = |it: Distrust| it.number < number && (scope.is_deep || !it.needs_deep);
                if hosted.distrust.get().is_some_and(is_over) && scope.has_topic(&hosted.topic.borrow().name) {
                    hosted.distrust.set(None);
                }
                yield_if_needed().await;
            }
        };
        self.ask_every_shard(renew).await.map(drop)
    }
}
