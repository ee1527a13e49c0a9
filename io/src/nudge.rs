//! Bounds a fault of glommio-ng 0.12.0.
//!
//! If its preemption flag goes up between polling the rings and running the first task, which takes a late wake from
//! another thread or being descheduled just there, the executor concludes that it has nothing to run. It then sleeps,
//! with tasks ready, until its next event. Nothing in its interface can veto that sleep, so this makes sure that there
//! always is a next event soon. It can go once a release has `run_task_queues` report a preempted round as work.

use std::pin::pin;
use std::time::Duration;

use futures_lite::future::poll_once;
use glommio::timer::Timer;

/// The executor's timers are no finer than this.
const BUSY: Duration = Duration::from_millis(1);
/// Doubling up to this keeps an idle shard's cost far below 1% of a core.
const IDLE: Duration = Duration::from_millis(128);
/// The fault can strike this task's own wake, too. These fire only if it has, each time that it has again.
const BACKSTOPS: [Duration; 3] = [Duration::from_millis(2), Duration::from_millis(10), Duration::from_millis(100)];
/// A round of upkeep runs no more tasks than this, and does not make a shard busy.
const IDLE_TASKS: u64 = 8;

/// Runs beside a real shard's tasks for as long as the shard does.
pub(crate) async fn keep_awake() {
    let mut interval = BUSY;
    loop {
        let mut backstops = BACKSTOPS.map(|after| Timer::new(interval + after));
        for backstop in &mut backstops {
            poll_once(pin!(backstop)).await;
        }
        Timer::new(interval).await;
        let is_busy = glommio::executor().executor_stats().tasks_executed() > IDLE_TASKS;
        interval = if is_busy { BUSY } else { (2 * interval).min(IDLE) };
    }
}
