//! Static members, which keep an instance id from one member id to the next.

use std::collections::BTreeMap;

use crate::context::Caller;
use crate::error::GroupError;

/// The member id of each instance id in one group. `None` stands for a member that is not static.
#[derive(Default)]
pub(crate) struct Instances(BTreeMap<String, String>);

impl Instances {
    pub fn holder(&self, instance_id: Option<&str>) -> Option<&String> {
        self.0.get(instance_id?)
    }

    pub fn insert(&mut self, instance_id: Option<&str>, member_id: &str) {
        if let Some(instance_id) = instance_id {
            self.0.insert(instance_id.to_owned(), member_id.to_owned());
        }
    }

    pub fn remove(&mut self, instance_id: Option<&str>) {
        if let Some(instance_id) = instance_id {
            self.0.remove(instance_id);
        }
    }

    /// Refuses a member that gives an instance id which it does not hold.
    pub fn check(&self, instance_id: Option<&str>, member_id: &str) -> Result<(), GroupError> {
        match self.holder(instance_id) {
            None if instance_id.is_some() => Err(GroupError::UnknownMember),
            Some(holder) if holder != member_id => Err(GroupError::FencedInstance),
            _ => Ok(()),
        }
    }

    /// The id of the member that is to leave. An operator may name a static one by its instance id alone.
    pub fn leaver_id(&self, leaver: &Caller) -> String {
        let holder = self.holder(leaver.instance_id).filter(|_| leaver.member_id.is_empty());
        holder.map_or(leaver.member_id, String::as_str).to_owned()
    }
}
