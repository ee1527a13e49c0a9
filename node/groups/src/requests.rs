//! Requests about membership: finding the group, and switching an empty one to the protocol that is asked for.

use crate::classic::{Classic, Join, Joined, Sync, Synced, Waiting, ready};
use crate::consumer::{Consumer, Heartbeat, HeartbeatAnswer, JOIN_EPOCH};
use crate::context::{Caller, Context};
use crate::coordinator::Coordinator;
use crate::error::GroupError;
use crate::group::Protocol;
use crate::settings::Migration;

pub(crate) fn check_id(id: &str) -> Result<(), GroupError> {
    if id.is_empty() { Err(GroupError::InvalidGroupId) } else { Ok(()) }
}

impl Coordinator {
    pub fn join(&mut self, id: &str, join: Join) -> Result<Waiting<Joined>, GroupError> {
        check_id(id)?;
        let settings = &self.context.settings;
        if !(settings.min_session.0..=settings.max_session.0).contains(&join.session_ms.into()) {
            return Err(GroupError::InvalidSessionTimeout);
        }
        if !join.member_id.is_empty() && self.group(id).is_none() {
            return Err(GroupError::UnknownMember);
        }
        self.change_or_create(id, |group, context| match &mut group.protocol {
            Protocol::Classic(classic) => classic.join(join, context),
            Protocol::Consumer(consumer) if consumer.members.is_empty() => {
                let mut classic = Classic { generation: consumer.epoch, is_unsaved: true, ..Default::default() };
                let outcome = classic.join(join, context);
                if matches!(outcome, Ok(_) | Err(GroupError::MemberIdRequired(_))) {
                    group.protocol = Protocol::Classic(classic);
                }
                outcome
            }
            Protocol::Consumer(_) if context.settings.migration == Migration::Disabled => {
                Err(GroupError::InconsistentProtocol)
            }
            Protocol::Consumer(consumer) => consumer.join_guest(join, id.len(), context).map(ready),
        })
    }

    pub fn sync(&mut self, id: &str, sync: Sync) -> Result<Waiting<Synced>, GroupError> {
        self.change_for_member(id, |protocol, context| match protocol {
            Protocol::Classic(classic) => classic.sync(sync, context),
            Protocol::Consumer(consumer) => consumer.sync_guest(sync, context).map(ready),
        })
    }

    pub fn heartbeat(&mut self, id: &str, caller: Caller) -> Result<(), GroupError> {
        self.change_for_member(id, |protocol, context| match protocol {
            Protocol::Classic(classic) => classic.heartbeat(caller, context),
            Protocol::Consumer(consumer) => consumer.heartbeat_guest(caller, context),
        })
    }

    fn change_for_member<T>(
        &mut self,
        id: &str,
        change: impl FnOnce(&mut Protocol, &mut Context) -> Result<T, GroupError>,
    ) -> Result<T, GroupError> {
        check_id(id)?;
        self.change(id, |group, context| change(&mut group.protocol, context)).unwrap_or(Err(GroupError::UnknownMember))
    }

    /// An outcome for each leaver, whose epoch is ignored.
    pub fn leave(&mut self, id: &str, leavers: &[Caller]) -> Result<Vec<Result<(), GroupError>>, GroupError> {
        check_id(id)?;
        let outcomes = self.change(id, |group, context| match &mut group.protocol {
            Protocol::Classic(classic) => classic.leave(leavers, context),
            Protocol::Consumer(consumer) => consumer.leave(leavers, context),
        });
        Ok(outcomes.unwrap_or_else(|| vec![Err(GroupError::UnknownMember); leavers.len()]))
    }

    pub fn consumer_heartbeat(&mut self, id: &str, beat: Heartbeat) -> Result<HeartbeatAnswer, GroupError> {
        if id.trim().is_empty() {
            return Err(GroupError::InvalidRequest("the group id is empty"));
        }
        beat.check(&self.context.settings)?;
        if beat.epoch != JOIN_EPOCH && self.group(id).is_none() {
            return Err(GroupError::UnknownGroup);
        }
        self.change_or_create(id, |group, context| match &mut group.protocol {
            Protocol::Consumer(consumer) => consumer.heartbeat(beat, id.len(), context),
            // It may have been the last of its kind, and been removed. This makes it join again.
            Protocol::Classic(_) if beat.epoch != JOIN_EPOCH => Err(GroupError::UnknownMember),
            Protocol::Classic(classic) => {
                let may_upgrade = classic.members.is_empty() || context.settings.migration.upgrades();
                let mut consumer =
                    Consumer::upgraded(classic, context).filter(|_| may_upgrade).ok_or(GroupError::ClassicGroup)?;
                let outcome = consumer.heartbeat(beat, id.len(), context);
                if outcome.is_ok() {
                    consumer.is_unsaved = true;
                    classic.members.values_mut().for_each(|member| member.refuse_waits(GroupError::Rebalancing));
                    group.protocol = Protocol::Consumer(consumer);
                }
                outcome
            }
        })
    }

    pub fn delete(&mut self, id: &str) -> Result<(), GroupError> {
        if !self.group(id).ok_or(GroupError::UnknownGroup)?.is_empty() {
            return Err(GroupError::NotEmpty);
        }
        self.remove(id);
        Ok(())
    }
}
