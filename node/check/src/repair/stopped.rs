//! The steps without which a stopped node would not start. All others wait until it has.

use firn_log::TOPICS_FOLDER;
use firn_tier::{TierError, check_prefix, rebuild_state};

use super::{Action, Attempt, Mending, Outcome, Step, rewrite_owner};
use crate::{Identity, JournalSources, Subject};

/// Why a step is left to the opened node.
pub const AWAITS_START: &str = "what keeps the node from starting has to be mended first";

pub struct StoppedNode<'a> {
    pub sources: JournalSources<'a>,
    pub identity: Identity,
    /// For the prefix's `owner`.
    pub description: &'a str,
}

impl<S: Subject> Mending<'_, S> {
    pub async fn take_before_start(&self, node: &StoppedNode<'_>, step: &mut Step) -> Attempt {
        match step.action {
            Action::SalvageJournal => self.salvage_journal(node, step).await,
            Action::RewriteOwner => {
                rewrite_owner(self.checker, &node.identity, node.description, step, self.consent).await
            }
            Action::RebuildState => self.rebuild_state(node, step).await,
            Action::RebuildHead if !self.view(step).await?.remote.is_some_and(|known| known.has_head()) => {
                step.action = Action::RebuildState;
                self.rebuild_state(node, step).await
            }
            _ if self.consent.acts => Err(Outcome::Waits(AWAITS_START.into())),
            _ => self.take(step).await,
        }
    }

    async fn rebuild_state(&self, node: &StoppedNode<'_>, step: &mut Step) -> Attempt {
        let (JournalSources { disk, data_dir, store, .. }, claim) = (node.sources, node.identity.claim);
        let view = self.view(step).await?;
        self.require_prefix().await?;
        self.consent.allows(false)?;
        let folder = view.id.folder(&view.topic.name);
        let directory = data_dir.join(TOPICS_FOLDER).join(&folder);
        let rebuild = || rebuild_state(disk, store, claim, view.id, &folder, &directory);
        match rebuild().await {
            Err(TierError::Damaged(_)) => self.head_from_manifests(claim, step).await?,
            outcome => return Ok(outcome?),
        }
        Ok(rebuild().await?)
    }

    async fn salvage_journal(&self, node: &StoppedNode<'_>, step: &mut Step) -> Attempt {
        let repair = node.sources.plan().await?.ok_or(Outcome::Needless)?;
        if repair.has_loss() {
            // The plan has taken the bucket's metadata for this node's.
            if let Err(error @ firn_tier::PrefixError::Taken { .. }) =
                check_prefix(node.sources.store, node.identity.claim).await
            {
                return Err(Outcome::Refused(error.to_string()));
            }
            step.notes.push("the latest changes to topics, group offsets and cursors may be lost".into());
        }
        step.notes.extend(repair.losses.iter().map(|(topic, loss)| {
            let verb = if loss.is_certain { "are lost" } else { "may have held records, and are passed over" };
            let (first, last) = (loss.offsets.start, loss.offsets.end.0.saturating_sub(1));
            format!("offsets {first} to {last} of partition {} of {topic} {verb}", loss.id.index)
        }));
        step.notes.extend(repair.recreated.iter().map(|topic| format!("{topic} comes back without its settings")));
        step.notes.extend(repair.left_out.iter().map(|(topic, id)| {
            format!("the topic with id {id} gives way to a later {topic}: all but its segment files is lost")
        }));
        self.consent.allows(repair.has_loss())?;
        let set_aside = repair.apply(node.identity.claim.epoch).await?;
        step.notes.extend(set_aside.iter().map(|path| format!("{} has been set aside", path.display())));
        Ok(())
    }
}
