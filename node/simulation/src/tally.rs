//! Counts what happens, to show that the histories reach what they are meant to.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Add;

macro_rules! events {
    ($($name:ident: $text:literal,)*) => {
        #[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
        pub enum Event {
            $($name,)*
        }

        impl Event {
            pub const ALL: &[Self] = &[$(Self::$name,)*];
        }

        impl Display for Event {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(match self {
                    $(Self::$name => $text,)*
                })
            }
        }
    };
}

events! {
    Acknowledged: "batches acknowledged",
    Resent: "batches sent again by an idempotent producer",
    RefusedForSpace: "batches refused by a full disk",
    LocalRead: "reads of local records",
    RemoteRead: "reads of evicted records",
    UnavailableRead: "reads that the bucket failed",
    Keyed: "keyed records made durable",
    Created: "topics created",
    Altered: "topics altered",
    Deleted: "topics deleted",
    Offloaded: "offloads seen",
    Paged: "pages written",
    Evicted: "evictions seen",
    Expired: "expiries seen",
    Compacted: "records seen to be compacted away",
    Truncated: "deletions of records",
    Started: "starts",
    Stopped: "orderly stops",
    Killed: "kills",
    Crashed: "crashes within a write, sync or rename",
    CrashedStarting: "of those, during a start",
    DiskError: "processes ended by a failed write or sync",
    PowerLost: "power losses",
    Restored: "restores",
    RestoreInterrupted: "restores begun and left",
    Superseded: "old nodes that stopped after a restore",
    RequestFailed: "requests failed by the bucket",
    ReplyLost: "replies lost",
    RequestRepeated: "requests that took effect twice",
    LandedLate: "swaps that landed after their failure",
    FlippedLocal: "bits flipped on the disk",
    FlippedRemote: "bits flipped in the bucket",
    LostObject: "objects lost by the bucket",
    DamagedRead: "reads that reported damage",
    CheckedUnderLoad: "checks under load",
    MendedUnderLoad: "steps of repair under load",
    Mended: "steps of repair afterwards",
    GivenUp: "ranges of offsets given up",
}

#[derive(Clone, Debug, Default, Eq, PartialEq)]
pub struct Tally {
    counts: BTreeMap<Event, u64>,
    /// Of every event, in order, with its time.
    pub fingerprint: u64,
}

thread_local! {
    static TALLY: RefCell<Tally> = RefCell::default();
}

impl Tally {
    pub fn count(&self, event: Event) -> u64 {
        self.counts.get(&event).copied().unwrap_or(0)
    }

    pub(crate) fn take() -> Self {
        TALLY.take()
    }
}

impl Add for Tally {
    type Output = Self;

    fn add(mut self, other: Self) -> Self {
        other.counts.into_iter().for_each(|(event, count)| *self.counts.entry(event).or_default() += count);
        Self { fingerprint: self.fingerprint.wrapping_add(other.fingerprint), ..self }
    }
}

pub(crate) fn note(event: Event, detail: impl Display) {
    tracing::debug!(target: "history", "{event:?} {detail}");
    TALLY.with_borrow_mut(|tally| {
        *tally.counts.entry(event).or_default() += 1;
        let mut hasher = DefaultHasher::new();
        (tally.fingerprint, event, firn_io::sim::elapsed()).hash(&mut hasher);
        tally.fingerprint = hasher.finish();
    });
}
