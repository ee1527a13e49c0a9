//! Requests about membership: finding the group, and switching an empty one to the protocol that is asked for.

use crate::classic::{Classic, Join, Joined, Sync, Synced, Waiting};
use crate::consumer::{Beat, Consumer, Heartbeat, JOIN_EPOCH};
use crate::context::{Caller, Context};
use crate::coordinator::Coordinator;
use crate::error::GroupError;
use crate::group::Protocol;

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
            Protocol::Consumer(_) => Err(GroupError::InconsistentProtocol),
        })
    }

    pub fn sync(&mut self, id: &str, sync: Sync) -> Result<Waiting<Synced>, GroupError> {
        self.change_classic(id, |classic, context| classic.sync(sync, context))
    }

    pub fn heartbeat(&mut self, id: &str, caller: Caller) -> Result<(), GroupError> {
        self.change_classic(id, |classic, context| classic.heartbeat(caller, context))
    }

    fn change_classic<T>(
        &mut self,
        id: &str,
        change: impl FnOnce(&mut Classic, &mut Context) -> Result<T, GroupError>,
    ) -> Result<T, GroupError> {
        check_id(id)?;
        let outcome = self.change(id, |group, context| match &mut group.protocol {
            Protocol::Classic(classic) => Some(change(classic, context)),
            Protocol::Consumer(_) => None,
        });
        outcome.flatten().unwrap_or(Err(GroupError::UnknownMember))
    }

    /// An outcome for each leaver, whose epoch is ignored.
    pub fn leave(&mut self, id: &str, leavers: &[Caller]) -> Result<Vec<Result<(), GroupError>>, GroupError> {
        check_id(id)?;
        let outcomes = self.change(id, |group, context| match &mut group.protocol {
            Protocol::Classic(classic) => classic.leave(leavers, context),
            Protocol::Consumer(consumer) => consumer.evict(leavers, context),
        });
        Ok(outcomes.unwrap_or_else(|| vec![Err(GroupError::UnknownMember); leavers.len()]))
    }

    pub fn consumer_heartbeat(&mut self, id: &str, beat: Heartbeat) -> Result<Beat, GroupError> {
        if id.trim().is_empty() {
            return Err(GroupError::InvalidRequest("the group id is empty"));
        }
        beat.check(&self.context.settings)?;
        if beat.epoch != JOIN_EPOCH && self.group(id).is_none() {
            return Err(GroupError::UnknownGroup);
        }
        self.change_or_create(id, |group, context| match &mut group.protocol {
            Protocol::Consumer(consumer) => consumer.heartbeat(beat, id.len(), context),
            Protocol::Classic(classic) if !classic.members.is_empty() => Err(GroupError::ClassicGroup),
            Protocol::Classic(_) if beat.epoch != JOIN_EPOCH => Err(GroupError::UnknownGroup),
            Protocol::Classic(classic) => {
                let mut consumer = Consumer { epoch: classic.generation.max(1), ..Default::default() };
                let outcome = consumer.heartbeat(beat, id.len(), context);
                if !consumer.members.is_empty() {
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
