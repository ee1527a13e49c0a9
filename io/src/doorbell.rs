//! Keeps a wait for the socket from being polled each time that its task wakes for something else.
//!
//! The executor stores one more waker at every poll of such a wait. A long poll on a busy partition, which wakes its
//! task for each append, would otherwise grow that list without bound.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::task::{Context, Poll, Wake, Waker};

use atomic_waker::AtomicWaker;

/// Serves one wait at a time.
#[derive(Debug)]
pub(crate) struct Doorbell {
    bell: Arc<Bell>,
    waker: Waker,
}

#[derive(Debug, Default)]
struct Bell {
    has_rung: AtomicBool,
    task: AtomicWaker,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.has_rung.store(true, Release);
        self.task.wake();
    }
}

impl Doorbell {
    pub fn new() -> Self {
        let bell = Arc::<Bell>::default();
        Self { waker: bell.clone().into(), bell }
    }

    /// Polls `future` once, and then only when it has asked for it.
    pub async fn wait<T>(&self, future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        self.bell.has_rung.store(true, Release);
        poll_fn(|context| {
            self.bell.task.register(context.waker());
            match self.bell.has_rung.swap(false, Acquire) {
                true => future.as_mut().poll(&mut Context::from_waker(&self.waker)),
                false => Poll::Pending,
            }
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use futures_lite::future::{block_on, poll_once};

    use super::*;

    #[test]
    fn a_wait_is_polled_again_only_after_its_own_wake() {
        block_on(async {
            let (doorbell, wakers) = (Doorbell::new(), RefCell::new(Vec::new()));
            let mut wait = pin!(doorbell.wait(poll_fn(|context| {
                wakers.borrow_mut().push(context.waker().clone());
                Poll::<()>::Pending
            })));
            for polls in 1..=2 {
                for _ in 0..5 {
                    poll_once(&mut wait).await;
                }
                assert_eq!(wakers.borrow().len(), polls);
                wakers.borrow()[0].wake_by_ref();
            }
        });
    }
}
