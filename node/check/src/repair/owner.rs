//! Writes a lost `owner` again, once the rest of the prefix has shown whose it is.

use firn_tier::{RemoteView, rebuild_owner};

use super::{Attempt, Consent, Outcome, Step};
use crate::{Checker, Identity, Subject};

/// A prefix without any of the node's heads is likelier the wrong one than an emptied one, and a repair that went on
/// would call every evicted segment lost. So that takes the same consent as a loss.
pub async fn rewrite_owner(
    checker: &Checker<impl Subject>,
    identity: &Identity,
    description: &str,
    step: &mut Step,
    consent: Consent,
) -> Attempt {
    let (mut has_offloaded, mut has_own_head) = (false, false);
    for topic in checker.subject.catalog().await?.topics() {
        for id in topic.partition_ids() {
            let known = checker.subject.view(id).await?.and_then(|view| view.remote);
            has_offloaded |= known.is_none_or(|known| known.offsets().is_some());
            let found = RemoteView::from_bucket(&*checker.store, id, id.folder(&topic.name)).await?;
            match found.ok().and_then(|found| found.writer()) {
                Some(writer) if writer == identity.claim => has_own_head = true,
                Some(writer) if writer.epoch >= identity.claim.epoch => {
                    return Err(Outcome::Refused(format!(
                        "another node, at epoch {}, has written to {}: repair from that node's data directory",
                        writer.epoch.0, topic.name
                    )));
                }
                _ => {}
            }
        }
    }
    let is_strange = has_offloaded && !has_own_head;
    if is_strange {
        step.notes.push("the prefix has none of this node's heads: check --remote, unless it has been emptied".into());
    }
    consent.allows(is_strange)?;
    Ok(rebuild_owner(&*checker.store, identity.claim, identity.cluster_id, description).await?)
}
