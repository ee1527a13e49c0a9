//! Handing out what the leader has assigned.

use bytes::Bytes;

use super::{Classic, Phase, Waiting, answer, ready, wait};
use crate::context::{COPIES, Caller, Context};
use crate::error::GroupError;

#[derive(Clone, Debug)]
pub struct Sync<'a> {
    pub caller: Caller<'a>,
    pub protocol_type: Option<&'a str>,
    pub protocol: Option<&'a str>,
    /// By member id. Only the leader's count.
    pub assignments: Vec<(&'a str, &'a [u8])>,
}

#[derive(Clone, Debug, Default)]
pub struct Synced {
    pub protocol_type: String,
    pub protocol: String,
    pub assignment: Bytes,
}

impl Classic {
    pub(crate) fn sync(&mut self, sync: Sync, context: &mut Context) -> Result<Waiting<Synced>, GroupError> {
        self.check(sync.caller)?;
        let is_other_type = sync.protocol_type.is_some_and(|name| name != self.protocol_type);
        if is_other_type || sync.protocol.is_some_and(|name| Some(name) != self.protocol.as_deref()) {
            return Err(GroupError::InconsistentProtocol);
        }
        if self.phase == Phase::Joining {
            return Err(GroupError::Rebalancing);
        }
        let id = sync.caller.member_id;
        let assigns = self.phase == Phase::Syncing && self.leader.as_deref() == Some(id);
        if assigns {
            context.claim_growth(0, sync.assignments.iter().map(|(_, bytes)| COPIES * bytes.len()).sum())?;
        }
        context.is_touched = true;
        self.renew(id, context);
        self.member(id).owes_sync = false;
        if self.is_stable() {
            return Ok(ready(Synced { assignment: self.members[id].assignment.clone(), ..self.synced() }));
        }
        let waiting = wait(&mut self.member(id).syncing);
        if assigns {
            self.assign(&sync.assignments, context);
        }
        Ok(waiting)
    }

    fn assign(&mut self, assignments: &[(&str, &[u8])], context: &Context) {
        for (id, assignment) in assignments {
            if let Some(member) = self.members.get_mut(*id) {
                member.assignment = Bytes::copy_from_slice(assignment);
            }
        }
        (self.phase, self.is_unsaved) = (Phase::Stable, true);
        let synced = self.synced();
        for member in self.members.values_mut().filter(|member| member.syncing.is_some()) {
            member.renew(context);
            answer(&mut member.syncing, Ok(Synced { assignment: member.assignment.clone(), ..synced.clone() }));
        }
    }

    fn synced(&self) -> Synced {
        let (protocol_type, protocol) = (self.protocol_type.clone(), self.protocol.clone().unwrap_or_default());
        Synced { protocol_type, protocol, assignment: Bytes::new() }
    }
}
