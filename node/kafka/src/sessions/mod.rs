//! Fetch sessions: a consumer names its partitions once, and then only those that it has moved in.
//!
//! A session is kept on the shard that last served it, and follows its consumer to another.

mod session;

use std::cell::RefCell;
use std::time::Duration;

use firn_io::{Lease, Moment, Permits, now};
use firn_metrics::Gauge;
use futures_util::future::join_all;
use lru::LruCache;

pub(crate) use self::session::Session;
use crate::front::Front;

/// A session gives way to another once it has not been used for this long, as in Kafka.
const ABANDONED: Duration = Duration::from_secs(120);

/// One shard's sessions, but for those that are serving a request.
pub(crate) struct Sessions {
    resting: RefCell<LruCache<i32, (Kept, Moment)>>,
    memory: Permits,
    count: Gauge,
}

/// A session, and the memory that it is charged.
pub(crate) struct Kept {
    pub session: Session,
    _charge: Charge,
}

struct Charge {
    _lease: Lease,
    count: Gauge,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.count.add(-1);
    }
}

impl Sessions {
    pub fn new(memory_bytes: usize, count: Gauge) -> Self {
        Self { resting: RefCell::new(LruCache::unbounded()), memory: Permits::new(memory_bytes), count }
    }

    /// `None` if there is no room, even without the abandoned sessions.
    pub fn keep(&self, session: Session) -> Option<Kept> {
        let (size_bytes, mut resting) = (session.memory_bytes(), self.resting.borrow_mut());
        while self.memory.used() + size_bytes > self.memory.capacity() {
            resting.peek_lru().filter(|(_, (_, used))| used.elapsed() >= ABANDONED)?;
            resting.pop_lru();
        }
        self.count.add(1);
        Some(Kept { session, _charge: Charge { _lease: self.memory.overdraw(size_bytes), count: self.count.clone() } })
    }

    pub fn put_back(&self, kept: Kept) {
        self.resting.borrow_mut().put(kept.session.id(), (kept, now()));
    }

    fn take(&self, id: i32) -> Option<Session> {
        self.resting.borrow_mut().pop(&id).map(|(kept, _)| kept.session)
    }
}

impl Front {
    /// Takes a session from whichever shard has it.
    pub async fn take_session(&self, id: i32) -> Option<Session> {
        if let Some(session) = self.sessions.take(id) {
            return Some(session);
        }
        let others = self.fronts.iter().enumerate().filter(|(shard, _)| *shard != self.engine.shard().0);
        let asks = others.map(|(_, front)| front.call(move |front, answer| drop(answer.send(front.sessions.take(id)))));
        join_all(asks).await.into_iter().flatten().flatten().next()
    }
}
