use std::cell::{Cell, RefCell};
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use firn_catalog::Topic;
use firn_io::{Moment, now};
use firn_log::Partition;
use firn_records::Offset;
use firn_tier::RemoteLog;

use crate::check::Distrust;
use crate::own::Intake;
use crate::upkeep::OffloadMemory;

const COMPLAINT_INTERVAL: Duration = Duration::from_secs(60);

/// A partition that this shard owns, with both its tiers.
pub(crate) struct Hosted {
    pub topic: RefCell<Arc<Topic>>,
    pub local: Rc<Partition>,
    pub remote: Rc<RemoteLog>,
    pub intake: Cell<Intake>,
    /// Someone has yet to read from here on, so it must not expire.
    pub hold: Cell<Option<Offset>>,
    /// A task is applying its retention.
    pub is_trimming: Cell<bool>,
    /// A task is asking whether the bucket answers, so that segments may be evicted.
    pub is_probing: Cell<bool>,
    /// When the bucket last refused to delete something that it no longer needs.
    pub last_refusal: Cell<Option<Moment>>,
    /// A task is bringing its remote tier up to date.
    pub is_offloading: Cell<bool>,
    /// That task is emptying the remote tier.
    pub is_clearing: Cell<bool>,
    /// A pass of compaction is under way.
    pub is_compacting: Cell<bool>,
    /// The pause after its last pass, which failed, and when that ends.
    pub compaction_backoff: Cell<Option<(Duration, Moment)>>,
    /// A repair is at work on it, or waits for its offload to end.
    pub is_mending: Cell<bool>,
    /// Its topic is gone, and no task may start for it.
    pub is_deleted: Cell<bool>,
    /// Another writer has replaced its head, so it leaves the bucket alone.
    pub is_fenced: Cell<bool>,
    /// The bucket does not hold what it should, so local copies may be the only ones.
    pub is_in_doubt: Cell<bool>,
    /// No local copy from there on may be evicted.
    pub distrust: Cell<Option<Distrust>>,
    /// The start of the log that the remote tier was last told of.
    pub remote_start: Cell<Offset>,
    pub offload: OffloadMemory,
    last_complaint: Cell<Option<Moment>>,
}

impl Hosted {
    pub fn new(topic: Arc<Topic>, local: Rc<Partition>, remote: Rc<RemoteLog>) -> Rc<Self> {
        Rc::new(Self {
            topic: RefCell::new(topic),
            local,
            remote,
            intake: Cell::default(),
            hold: Cell::default(),
            is_trimming: Cell::default(),
            is_probing: Cell::default(),
            last_refusal: Cell::default(),
            is_offloading: Cell::default(),
            is_clearing: Cell::default(),
            is_compacting: Cell::default(),
            compaction_backoff: Cell::default(),
            is_mending: Cell::default(),
            is_deleted: Cell::default(),
            is_fenced: Cell::default(),
            is_in_doubt: Cell::default(),
            distrust: Cell::default(),
            remote_start: Cell::default(),
            offload: OffloadMemory::default(),
            last_complaint: Cell::default(),
        })
    }

    /// Whether emptying the remote tier was cut short, so that it lacks segments before those that it has.
    pub fn is_half_cleared(&self) -> bool {
        self.remote.offsets().is_some_and(|offsets| offsets.start > self.local.bounds().start)
    }

    /// Where the remote tier ends. Zero if it holds nothing.
    pub fn remote_end(&self) -> Offset {
        self.remote.offsets().map_or(Offset(0), |offsets| offsets.end)
    }

    /// How far the remote tier can stand in for local copies.
    pub fn trusted_end(&self) -> Offset {
        self.distrust.get().map_or(self.remote_end(), |distrust| distrust.from.min(self.remote_end()))
    }

    /// The size of the local segments that end after `from`, and by `until` if that is given.
    pub fn segment_bytes(&self, from: Offset, until: Option<Offset>) -> u64 {
        self.local.with_segments(from, |segments| {
            segments.take_while(|it| until.is_none_or(|until| it.end_offset <= until)).map(|it| it.size_bytes).sum()
        })
    }

    /// Logs a failure that will be met again and again, at most once a minute.
    pub fn complain(&self, failure: impl fmt::Display) {
        if self.last_complaint.get().is_none_or(|last| last.elapsed() >= COMPLAINT_INTERVAL) {
            self.last_complaint.set(Some(now()));
            tracing::warn!("{self}: {failure}");
        }
    }
}

impl fmt::Display for Hosted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "partition {} of {}", self.local.id().index, self.topic.borrow().name)
    }
}
