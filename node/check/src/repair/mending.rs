//! The steps that are the same for every subject.

use std::rc::Rc;

use firn_log::{Log, Partition};
use firn_records::{Epoch, Offset};
use firn_tier::{RemoteLog, RemoteView, check_prefix};

use super::{Action, Attempt, Consent, Outcome, Step};
use crate::{Checker, Subject, Tier, View};

/// Both tiers of a partition, on its shard. Nothing else may offload, trim or compact it meanwhile.
#[derive(Clone, Copy)]
pub struct Logs<'a> {
    pub log: &'a Rc<Log>,
    pub local: &'a Rc<Partition>,
    pub remote: &'a RemoteLog,
}

pub struct Mending<'a, S> {
    pub checker: &'a Checker<S>,
    /// Those of the step's partition, if its node is running.
    pub logs: Option<Logs<'a>>,
    pub consent: Consent,
}

impl<'a, S: Subject> Mending<'a, S> {
    /// The journal, the owner and metadata are the caller's to mend. Here they are only planned.
    pub async fn take(&self, step: &mut Step) -> Attempt {
        if step.finding.tier == Tier::Remote {
            self.require_prefix().await?;
        }
        match step.action {
            action if action.is_of_segment() => self.mend_segment(step).await,
            Action::CloseGap => self.close_gap(step).await,
            Action::RebuildHead => Ok(self.permitted_logs(false)?.remote.rebuild_head().await?),
            Action::RebuildState => self.write_state(step).await,
            Action::RebuildPages => Ok(self.permitted_logs(false)?.remote.rebuild_pages().await?),
            Action::AbortUpload => self.abort_uploads(&step.finding.place).await,
            Action::Delete => self.delete(&step.finding).await,
            _ => self.consent.allows(false).and(Err(Outcome::Needless)),
        }
    }

    /// From a running node's memory.
    async fn write_state(&self, step: &Step) -> Attempt {
        match self.require_sound_head(&self.view(step).await?).await {
            Err(Outcome::Waits(_)) => Err(Outcome::Waits(
                "the bucket's head is not the one that the node knows: if that lasts, stop the node and repair with \
                 --data-dir"
                    .into(),
            )),
            outcome => outcome.map(drop),
        }?;
        Ok(self.permitted_logs(false)?.remote.rewrite_state().await?)
    }

    /// Passes only if the step is to be taken now.
    pub(super) fn permitted_logs(&self, loses: bool) -> Attempt<Logs<'a>> {
        self.require_node()?;
        self.consent.allows(loses)?;
        // A running node lacks them only once the topic has been deleted.
        self.logs.ok_or(Outcome::Needless)
    }

    pub(super) fn require_node(&self) -> Attempt {
        let reason = "this needs the node: give --admin or --data-dir, after `firn restore` if the machine is lost";
        self.checker.data_dir.as_ref().map(drop).ok_or_else(|| Outcome::Refused(reason.into()))
    }

    pub(super) fn epoch(&self) -> Epoch {
        self.checker.data_dir.as_ref().map_or(Epoch(0), |(_, claim)| claim.epoch)
    }

    pub(super) async fn view(&self, step: &Step) -> Attempt<View> {
        let id = step.finding.partition.ok_or(Outcome::Needless)?;
        self.checker.subject.view(id).await?.ok_or(Outcome::Needless)
    }

    pub(super) async fn require_prefix(&self) -> Attempt {
        let Some((_, claim)) = self.checker.data_dir else { return Ok(()) };
        check_prefix(&*self.checker.store, claim).await.map_err(|error| match error {
            firn_tier::PrefixError::Unreachable(_) => error.into(),
            _ => Outcome::Waits(error.to_string()),
        })
    }

    /// Passes if the node's idea of what the bucket holds is the bucket's own. Nothing is given up or deleted on less.
    pub(super) async fn require_sound_head<'v>(&self, view: &'v View) -> Attempt<&'v RemoteView> {
        self.require_prefix().await?;
        let in_doubt = || Outcome::Waits("the partition's head or remote.state has to be mended first".into());
        let known = view.remote.as_ref().ok_or_else(in_doubt)?;
        let found = RemoteView::from_bucket(&*self.checker.store, view.id, known.folder.clone()).await?;
        found.is_ok_and(|found| known.expects(&found)).then_some(known).ok_or_else(in_doubt)
    }
}

pub(super) fn log_start(view: &View) -> Offset {
    view.local.as_ref().map_or(Offset(0), |local| local.bounds.start)
}
