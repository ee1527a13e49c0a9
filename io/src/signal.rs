//! A condition variable for the tasks of one shard.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

/// Wakes every task that waits on it. It holds no state of its own: waiters check theirs.
#[derive(Debug, Default)]
pub struct Signal {
    waiters: RefCell<Vec<(u64, Waker)>>,
    next_id: Cell<u64>,
    notifications: Cell<u64>,
}

impl Signal {
    pub fn notify(&self) {
        self.notifications.set(self.notifications.get() + 1);
        // Waking only queues a task, so nothing comes back here while the list is borrowed.
        self.waiters.borrow_mut().drain(..).for_each(|(_, waker)| waker.wake());
    }

    /// Completes at the first `notify` after this call, even one that comes before the first poll.
    pub fn notified(&self) -> impl Future<Output = ()> + Unpin + '_ {
        Notified { signal: self, seen: self.notifications.get(), id: None }
    }

    /// Waits until `condition` holds, checking now and after every `notify`.
    pub async fn until(&self, mut condition: impl FnMut() -> bool) {
        while !condition() {
            self.notified().await;
        }
    }
}

struct Notified<'a> {
    signal: &'a Signal,
    seen: u64,
    id: Option<u64>,
}

impl Notified<'_> {
    fn is_over(&self) -> bool {
        self.signal.notifications.get() != self.seen
    }

    /// Ids rise along the list.
    fn place(&self, waiters: &[(u64, Waker)]) -> Option<usize> {
        waiters.binary_search_by_key(&self.id?, |(id, _)| *id).ok()
    }
}

impl Future for Notified<'_> {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        if self.is_over() {
            return Poll::Ready(());
        }
        let signal = self.signal;
        let mut waiters = signal.waiters.borrow_mut();
        if let Some(place) = self.place(&waiters) {
            waiters[place].1.clone_from(context.waker());
        } else {
            let id = signal.next_id.replace(signal.next_id.get() + 1);
            self.id = Some(id);
            waiters.push((id, context.waker().clone()));
        }
        Poll::Pending
    }
}

impl Drop for Notified<'_> {
    fn drop(&mut self) {
        if !self.is_over() {
            let mut waiters = self.signal.waiters.borrow_mut();
            if let Some(place) = self.place(&waiters) {
                waiters.remove(place);
            }
        }
    }
}
