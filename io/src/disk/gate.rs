//! The executor's shares ration CPU only. This rations the device, so that a commit never queues behind much else.

use crate::permits::{Lease, Permits};
use crate::task::Class;

/// What one shard may have in flight besides foreground I/O.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct GateLimits {
    pub catch_up_bytes: usize,
    pub background_bytes: usize,
}

impl Default for GateLimits {
    fn default() -> Self {
        Self { catch_up_bytes: 2 << 20, background_bytes: 2 << 20 }
    }
}

pub(super) struct Gate {
    catch_up: Permits,
    background: Permits,
    syncs: Permits,
}

/// However small, a request costs the device about as much as this many bytes.
const REQUEST_BYTES: usize = 128 << 10;
const SYNCS_IN_FLIGHT: usize = 4;

impl Gate {
    pub fn new(limits: GateLimits) -> Self {
        Self {
            catch_up: Permits::new(limits.catch_up_bytes),
            background: Permits::new(limits.background_bytes),
            syncs: Permits::new(SYNCS_IN_FLIGHT),
        }
    }

    pub fn background_limit_bytes(&self) -> usize {
        self.background.capacity()
    }

    pub async fn pass(&self, class: Class, bytes: usize) -> Option<Lease> {
        let permits = match class {
            Class::Foreground => return None,
            Class::CatchUp => &self.catch_up,
            Class::Background => &self.background,
        };
        Some(permits.acquire(bytes.max(REQUEST_BYTES)).await)
    }

    pub async fn pass_sync(&self) -> Lease {
        self.syncs.acquire(1).await
    }
}
