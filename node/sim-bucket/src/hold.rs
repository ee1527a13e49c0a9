//! Stops chosen requests, so that a test can act while they are in flight.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::watch;

use crate::Request;
use crate::bucket::lock;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    BeforeEffect,
    BeforeReply,
}

pub(crate) struct Gate {
    stage: Stage,
    matches: Box<dyn Fn(&Request) -> bool + Send + Sync>,
    caught: Mutex<Vec<Request>>,
    arrival: Condvar,
    open: watch::Sender<bool>,
}

impl Gate {
    pub fn new(stage: Stage, matches: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Self {
        let (caught, arrival) = Default::default();
        Self { stage, matches: Box::new(matches), caught, arrival, open: watch::Sender::new(false) }
    }

    pub fn is_open(&self) -> bool {
        *self.open.borrow()
    }

    pub async fn pass(&self, stage: Stage, request: &Request) {
        if stage == self.stage && !self.is_open() && (self.matches)(request) {
            lock(&self.caught).push(request.clone());
            self.arrival.notify_all();
            // The sender lives in `self`, so this cannot fail.
            let _ = self.open.subscribe().wait_for(|open| *open).await;
        }
    }
}

/// Holds matching requests until it is released or dropped. One whose client hangs up meanwhile goes no further.
#[must_use = "dropping a hold releases it"]
pub struct Hold(pub(crate) Arc<Gate>);

impl Hold {
    /// Every request that has been caught so far.
    pub fn caught(&self) -> Vec<Request> {
        lock(&self.0.caught).clone()
    }

    /// Blocks until `count` requests have been caught. Returns false if `timeout` passes first.
    #[must_use]
    pub fn wait_for(&self, count: usize, timeout: Duration) -> bool {
        let waited = self.0.arrival.wait_timeout_while(lock(&self.0.caught), timeout, |caught| caught.len() < count);
        waited.unwrap_or_else(PoisonError::into_inner).0.len() >= count
    }

    pub fn release(self) {}
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.open.send_replace(true);
    }
}
