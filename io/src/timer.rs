//! Sleeps and time-outs. A thread's deadlines are kept here and the executor sees only the earliest, so that a
//! time-out that is set and cancelled for every request costs no system call.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use crate::clock::{Moment, now};

#[derive(Default)]
struct Deadlines {
    sleepers: BTreeMap<(Moment, u64), Waker>,
    next_id: u64,
    /// When the driver will next look, and how to make it look sooner.
    driver: Option<(Moment, Waker)>,
}

thread_local! {
    static DEADLINES: RefCell<Deadlines> = RefCell::default();
}

struct Sleep {
    deadline: Moment,
    id: Option<u64>,
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        if now() >= self.deadline {
            return Poll::Ready(());
        }
        let deadline = self.deadline;
        let late_driver = DEADLINES.with_borrow_mut(|deadlines| {
            let id = *self.id.get_or_insert_with(|| {
                deadlines.next_id += 1;
                deadlines.next_id
            });
            deadlines.sleepers.insert((deadline, id), context.waker().clone());
            deadlines.driver.take_if(|(armed, _)| deadline < *armed)
        });
        if let Some((_, driver)) = late_driver {
            driver.wake();
        }
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            // Fails only while the thread is being torn down, when there is nothing left to remove.
            let _ = DEADLINES.try_with(|deadlines| deadlines.borrow_mut().sleepers.remove(&(self.deadline, id)));
        }
    }
}

pub fn sleep(duration: Duration) -> impl Future<Output = ()> + Unpin {
    sleep_until(now() + duration)
}

pub fn sleep_until(deadline: Moment) -> impl Future<Output = ()> + Unpin {
    Sleep { deadline, id: None }
}

/// `None` if the time ran out first. The future is then dropped.
pub async fn timeout<T>(duration: Duration, future: impl Future<Output = T>) -> Option<T> {
    timeout_at(now() + duration, future).await
}

pub async fn timeout_at<T>(deadline: Moment, future: impl Future<Output = T>) -> Option<T> {
    let mut future = pin!(future);
    let mut expiry = sleep_until(deadline);
    poll_fn(|context| match future.as_mut().poll(context) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending => Pin::new(&mut expiry).poll(context).map(|()| None),
    })
    .await
}

/// Wakes every sleeper that is due, and returns the next deadline.
pub(crate) fn wake_due(now: Moment) -> Option<Moment> {
    let pop_due = |deadlines: &mut Deadlines| {
        deadlines.sleepers.first_entry().filter(|first| first.key().0 <= now).map(|first| first.remove())
    };
    while let Some(sleeper) = DEADLINES.with_borrow_mut(pop_due) {
        sleeper.wake();
    }
    DEADLINES.with_borrow(|deadlines| deadlines.sleepers.first_key_value().map(|((deadline, _), _)| *deadline))
}

/// Lets go of wakers whose executor is about to end.
pub(crate) fn clear() {
    let (sleepers, driver) =
        DEADLINES.with_borrow_mut(|deadlines| (std::mem::take(&mut deadlines.sleepers), deadlines.driver.take()));
    drop((sleepers, driver));
}

/// Runs beside a real shard's tasks for as long as the shard does.
pub(crate) async fn drive() {
    const IDLE: Duration = Duration::from_secs(60);
    loop {
        let start = now();
        let armed = wake_due(start).unwrap_or(start + IDLE).min(start + IDLE);
        let mut timer = glommio::timer::Timer::new(armed - start);
        let mut registered = false;
        poll_fn(|context| {
            if std::mem::replace(&mut registered, true) {
                return Poll::Ready(());
            }
            DEADLINES.with_borrow_mut(|deadlines| deadlines.driver = Some((armed, context.waker().clone())));
            Pin::new(&mut timer).poll(context).map(drop)
        })
        .await;
    }
}
