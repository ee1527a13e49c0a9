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

const COMPLAINT_INTERVAL: Duration = Duration::from_secs(60);

/// A partition that this shard owns, with both its tiers.
pub(crate) struct Hosted {
    pub topic: RefCell<Arc<Topic>>,
    pub local: Rc<Partition>,
    pub remote: Rc<RemoteLog>,
    /// A task is applying its retention.
    pub is_trimming: Cell<bool>,
    /// A task is bringing its remote tier up to date.
    pub is_offloading: Cell<bool>,
    /// Another writer has replaced its head, so it leaves the bucket alone.
    pub is_fenced: Cell<bool>,
    /// The bucket does not hold what it should, so local copies may be the only ones.
    pub is_in_doubt: Cell<bool>,
    /// The start of the log that the remote tier was last told of.
    pub remote_start: Cell<Offset>,
    last_complaint: Cell<Option<Moment>>,
}

impl Hosted {
    pub fn new(topic: Arc<Topic>, local: Rc<Partition>, remote: Rc<RemoteLog>) -> Rc<Self> {
        let (is_trimming, is_offloading, is_fenced, is_in_doubt, remote_start, last_complaint) = Default::default();
        let topic = RefCell::new(topic);
        Rc::new(Self {
            topic,
            local,
            remote,
            is_trimming,
            is_offloading,
            is_fenced,
            is_in_doubt,
            remote_start,
            last_complaint,
        })
    }

    /// Where the remote tier ends. Zero if it holds nothing.
    pub fn remote_end(&self) -> Offset {
        self.remote.offsets().map_or(Offset(0), |offsets| offsets.end)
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
