//! Tasks and their scheduling classes.

use std::cell::Cell;
use std::fmt::Display;
use std::time::Duration;

use glommio::{Latency, Shares, TaskQueueHandle};

use crate::sim;

/// How long a task may run before the shard looks for completions and more urgent work.
const TIME_SLICE: Duration = Duration::from_micros(500);

/// A kind of work. Each has a share of the shard's CPU, and the last two pass a gate on their way to the disk.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Class {
    /// Appends and reads of new data.
    Foreground,
    /// Reads of old data.
    CatchUp,
    /// Segment writes, checkpoints, offload.
    Background,
}

thread_local! {
    static QUEUES: Cell<Option<[TaskQueueHandle; 3]>> = const { Cell::new(None) };
}

pub(crate) fn create_queues() {
    let create = |(shares, name)| {
        glommio::executor().create_task_queue(Shares::Static(shares), Latency::Matters(TIME_SLICE), name)
    };
    QUEUES.set(Some([(1000, "foreground"), (200, "catch-up"), (200, "background")].map(create)));
}

/// Starts a foreground task on this shard. It first runs after the caller has yielded.
pub fn spawn(future: impl Future<Output = ()> + 'static) {
    spawn_in(Class::Foreground, future);
}

pub fn spawn_in(class: Class, future: impl Future<Output = ()> + 'static) {
    if let Some(world) = sim::current() {
        return world.spawn(Box::pin(future));
    }
    let queues = QUEUES.get().expect("tasks are spawned on a shard");
    glommio::spawn_local_into(future, queues[class as usize]).expect("a shard's queues are never removed").detach();
}

/// Gives way if the time slice is over. Long loops call this.
pub async fn yield_if_needed() {
    if !sim::is_active() {
        glommio::yield_if_needed().await;
    }
}

/// Lets the tasks of this class that are ready run first.
pub async fn yield_now() {
    futures_lite::future::yield_now().await;
}

/// Ends the process, for failures after which nothing more may be acknowledged. In a simulation it is a crash.
pub async fn fatal<T>(reason: impl Display) -> T {
    if let Some(world) = sim::current() {
        world.halt(reason.to_string());
        drop(world);
        return std::future::pending().await;
    }
    tracing::error!("{reason}");
    std::process::exit(1)
}
