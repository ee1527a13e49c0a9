//! What a group sees of the world while it handles one event.

use std::rc::Rc;
use std::time::Duration;

use firn_catalog::Catalog;
use firn_io::Moment;

use crate::embedded::Embedded;
use crate::error::GroupError;
use crate::metrics::Metrics;
use crate::settings::GroupSettings;

/// The last such part of the memory is kept for what exists already.
const RESERVED_PARTS: usize = 8;
/// Offsets stay for days. However many there are, they leave members this part of the memory.
const MEMBER_PARTS: usize = 4;
/// Whatever is stored is held twice: as state, and as its record.
pub(crate) const COPIES: usize = 2;

/// Who a request says that it is from.
#[derive(Clone, Copy, Debug)]
pub struct Caller<'a> {
    pub member_id: &'a str,
    pub instance_id: Option<&'a str>,
    /// The generation of a classic group, or the epoch of a KIP-848 member. Negative from outside the group.
    pub epoch: i32,
}

/// Shown to operators.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Client {
    pub id: String,
    pub host: String,
}

pub(crate) struct Context {
    pub settings: GroupSettings,
    pub metrics: Metrics,
    pub embedded: Embedded,
    pub now: Moment,
    pub wall_ms: i64,
    pub catalog: Rc<Catalog>,
    /// Counts the catalogs that have been seen.
    pub catalog_number: u64,
    pub is_disk_full: bool,
    pub limit_bytes: usize,
    pub used_bytes: usize,
    /// The part of `used_bytes` that is offsets, and groups that have some.
    pub lasting_bytes: usize,
    /// Promised during this event. Afterwards the group is measured again.
    pub claimed_bytes: usize,
    /// The members, or a deadline, have changed by more than a session's renewal.
    pub is_touched: bool,
}

impl Context {
    /// Asks for memory for a new group or member.
    pub fn claim(&mut self, size_bytes: usize) -> Result<(), GroupError> {
        self.claim_below(size_bytes, self.limit_for_new_bytes().saturating_add(self.excess_bytes()))
    }

    /// Asks for memory to replace something of a member's with.
    pub fn claim_growth(&mut self, old_bytes: usize, new_bytes: usize) -> Result<(), GroupError> {
        self.claim_below(new_bytes.saturating_sub(old_bytes), self.limit_bytes.saturating_add(self.excess_bytes()))
    }

    /// `old_bytes` is the size of the offset that it replaces.
    pub fn claim_offset(&mut self, old_bytes: Option<usize>, new_bytes: usize) -> Result<(), GroupError> {
        match old_bytes {
            Some(old_bytes) => self.claim_below(new_bytes.saturating_sub(old_bytes), self.limit_bytes),
            None => self.claim_below(new_bytes, self.limit_for_new_bytes()),
        }
    }

    fn limit_for_new_bytes(&self) -> usize {
        self.limit_bytes - self.limit_bytes / RESERVED_PARTS
    }

    /// What offsets have of the members' part.
    fn excess_bytes(&self) -> usize {
        self.lasting_bytes.saturating_sub(self.limit_bytes - self.limit_bytes / MEMBER_PARTS)
    }

    fn claim_below(&mut self, size_bytes: usize, limit_bytes: usize) -> Result<(), GroupError> {
        if size_bytes > 0 && self.used_bytes + self.claimed_bytes + size_bytes > limit_bytes {
            self.metrics.refusals.increment();
            return Err(GroupError::OutOfMemory);
        }
        self.claimed_bytes += size_bytes;
        Ok(())
    }

    pub fn after(&self, delay_ms: i32) -> Moment {
        self.now + Duration::from_millis(delay_ms.max(0) as u64)
    }
}

/// Random, and written as a UUID.
pub(crate) fn unique_id() -> String {
    let digits = format!("{:032x}", u128::from_le_bytes(firn_io::random_id()));
    [&digits[..8], &digits[8..12], &digits[12..16], &digits[16..20], &digits[20..]].join("-")
}
