//! The repair of a bucket without its node. It only adds, and needs no record of the node's.

use firn_tier::{Claim, read_owner, rebuild_head_from_manifests, rebuild_pages};

use super::{Action, Attempt, Consent, Mender, Mending, Outcome, Repair, Step};
use crate::{BucketOnly, CheckError, Checker, Report, Subject};

pub async fn repair_bucket(checker: &Checker<BucketOnly>, consent: Consent) -> Result<Repair, CheckError> {
    Repair::run(checker, consent).await
}

impl Mender for Checker<BucketOnly> {
    async fn check(&self) -> Result<Report, CheckError> {
        self.run().await
    }

    async fn take(&self, step: &mut Step, consent: Consent) -> Attempt {
        let mending = Mending { checker: self, logs: None, consent };
        match step.action {
            Action::RebuildHead => mending.head_from_manifests(read_owner(&*self.store).await?.claim, step).await,
            Action::RebuildPages => {
                let view = mending.view(step).await?;
                consent.allows(false)?;
                Ok(rebuild_pages(&*self.store, view.id, &view.id.folder(&view.topic.name)).await?)
            }
            Action::RebuildIndex => mending.take(step).await,
            _ => mending.require_node(),
        }
    }
}

impl<S: Subject> Mending<'_, S> {
    pub(super) async fn head_from_manifests(&self, claim: Claim, step: &mut Step) -> Result<(), Outcome> {
        let (view, checker) = (self.view(step).await?, self.checker);
        self.consent.allows(false)?;
        let folder = view.id.folder(&view.topic.name);
        let held = rebuild_head_from_manifests(&*checker.store, checker.keys.as_ref(), claim, view.id, &folder).await?;
        step.notes.push(match held {
            Some(offsets) => format!("the manifests give offsets {} to {}", offsets.start, offsets.end.0 - 1),
            None => "no manifest describes a whole segment".into(),
        });
        Ok(())
    }
}
