//! Moving one member towards its target. It gives up partitions first, and gets only those that nobody holds.

use super::{Consumer, Holdings, Partitions};
use crate::context::Context;

impl Consumer {
    /// Returns whether the member's assignment has changed. Without `owned`, it is taken to hold all that it did.
    pub(super) fn reconcile(&mut self, id: &str, owned: Option<&Partitions>, context: &mut Context) -> bool {
        let member = self.members.get_mut(id).expect("it is a member");
        let holds_any =
            |partitions: &Holdings| partitions.keys().any(|each| owned.is_none_or(|owned| owned.contains(each)));
        if member.has_reached(self.epoch) || holds_any(&member.revoking) {
            return false;
        }
        let (was_revoking, old_epoch) = (member.revoke_by.take().is_some(), member.epoch);
        let mut released = std::mem::take(&mut member.revoking);
        let mut surplus: Holdings = member.assigned.extract_if(.., |each, _| !member.target.contains(each)).collect();
        let mut has_moved = !surplus.is_empty();
        if holds_any(&surplus) {
            (member.revoking, member.revoke_by) = (surplus, Some(context.after(member.profile.rebalance_ms)));
        } else {
            released.append(&mut surplus);
            member.epoch = self.epoch;
        }
        for partition in released.keys() {
            self.held.remove(partition);
        }
        if member.revoking.is_empty() {
            for partition in member.target.iter().filter(|partition| self.held.insert(**partition)) {
                member.assigned.insert(*partition, self.epoch);
                has_moved = true;
            }
        }
        if member.epoch != old_epoch {
            member.previous_epoch = old_epoch;
        }
        if has_moved || was_revoking || member.epoch != old_epoch {
            self.unsaved_members.insert(id.to_owned());
            context.is_touched = true;
        }
        has_moved
    }
}
