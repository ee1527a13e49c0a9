//! A fair counting semaphore for the tasks of one shard: the bound on a queue, a cache or work in flight.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Poll, Waker};

/// A budget of bytes or slots, handed out first come, first served. Clones share it.
#[derive(Clone, Debug)]
pub struct Permits(Rc<RefCell<State>>);

#[derive(Debug)]
struct State {
    capacity: usize,
    used: usize,
    waiters: BTreeMap<u64, Waker>,
    next_id: u64,
}

impl State {
    fn wake_first(&self) {
        if let Some((_, first)) = self.waiters.first_key_value() {
            first.wake_by_ref();
        }
    }

    /// More than the whole budget is granted once nothing else is out, so that no request waits for ever.
    fn fits(&self, amount: usize) -> bool {
        self.used == 0 || self.used.saturating_add(amount) <= self.capacity
    }
}

impl Permits {
    pub fn new(capacity: usize) -> Self {
        Self(Rc::new(RefCell::new(State { capacity, used: 0, waiters: BTreeMap::new(), next_id: 0 })))
    }

    pub fn capacity(&self) -> usize {
        self.0.borrow().capacity
    }

    pub fn used(&self) -> usize {
        self.0.borrow().used
    }

    pub fn has_waiters(&self) -> bool {
        !self.0.borrow().waiters.is_empty()
    }

    /// `None` if it does not fit now, or others are waiting.
    pub fn try_acquire(&self, amount: usize) -> Option<Lease> {
        let free = !self.has_waiters() && self.0.borrow().fits(amount);
        free.then(|| self.overdraw(amount))
    }

    /// Charges memory that is already in use, whether it fits or not.
    pub fn overdraw(&self, amount: usize) -> Lease {
        self.0.borrow_mut().used += amount;
        Lease { permits: self.clone(), amount }
    }

    pub async fn acquire(&self, amount: usize) -> Lease {
        if let Some(lease) = self.try_acquire(amount) {
            return lease;
        }
        let id = self.0.borrow().next_id;
        self.0.borrow_mut().next_id += 1;
        let _place = Place { permits: self, id };
        poll_fn(|context| {
            let mut state = self.0.borrow_mut();
            state.waiters.insert(id, context.waker().clone());
            let is_first = state.waiters.first_key_value().is_some_and(|(first, _)| *first == id);
            if is_first && state.fits(amount) { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
        self.overdraw(amount)
    }
}

/// A waiter's place in the queue. Leaving it, served or not, gives the next one its turn.
struct Place<'a> {
    permits: &'a Permits,
    id: u64,
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut state = self.permits.0.borrow_mut();
        state.waiters.remove(&self.id);
        state.wake_first();
    }
}

/// A part of a budget, given back when dropped.
#[derive(Debug)]
pub struct Lease {
    permits: Permits,
    amount: usize,
}

impl Lease {
    pub fn amount(&self) -> usize {
        self.amount
    }

    /// Corrects an estimate. Growing overdraws the budget rather than wait.
    pub fn resize(&mut self, amount: usize) {
        let mut state = self.permits.0.borrow_mut();
        state.used = state.used - self.amount + amount;
        if amount < self.amount {
            state.wake_first();
        }
        self.amount = amount;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.resize(0);
    }
}
