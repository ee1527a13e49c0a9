//! Threads for work that must not run on a shard: system calls that block, and long computations.

use std::cell::RefCell;
use std::io;

use futures_channel::oneshot;

use crate::{host, sim};

type Job = Box<dyn FnOnce() + Send>;

/// A node's helper threads. They end when the last clone is dropped.
#[derive(Clone, Debug)]
pub struct Helpers {
    /// Renames, unlinks and the like have threads of their own, so that they never queue behind bulk work.
    calls: flume::Sender<Job>,
    bulk: flume::Sender<Job>,
}

thread_local! {
    static HELPERS: RefCell<Option<Helpers>> = const { RefCell::new(None) };
}

impl Helpers {
    /// Starts `threads` of each kind, confined to `cores` unless that is empty.
    pub fn start(threads: usize, cores: &[usize]) -> io::Result<Self> {
        let pool = |name: &str, yields: bool| -> io::Result<flume::Sender<Job>> {
            let (sender, jobs) = flume::unbounded::<Job>();
            for _ in 0..threads {
                let (jobs, cores) = (jobs.clone(), cores.to_vec());
                std::thread::Builder::new().name(name.into()).spawn(move || {
                    host::confine_thread(&cores);
                    if yields {
                        host::lower_thread_priority();
                    }
                    jobs.iter().for_each(|job| job());
                })?;
            }
            Ok(sender)
        };
        Ok(Self { calls: pool("firn-files", false)?, bulk: pool("firn-bulk", true)? })
    }

    pub(crate) fn install(self) {
        HELPERS.set(Some(self));
    }
}

async fn run<R: Send + 'static>(
    pool: fn(&Helpers) -> &flume::Sender<Job>,
    work: impl FnOnce() -> R + Send + 'static,
) -> R {
    if sim::is_active() {
        return work();
    }
    let (answer, reply) = oneshot::channel();
    let job = Box::new(move || drop(answer.send(work())));
    let sent = HELPERS.with_borrow(|helpers| pool(helpers.as_ref().expect("called on a shard")).send(job).is_ok());
    assert!(sent, "helper threads outlive the shards");
    reply.await.expect("a helper thread panicked")
}

/// Runs a long computation on a helper thread. The caller bounds how many it has under way.
pub async fn off_shard<R: Send + 'static>(work: impl FnOnce() -> R + Send + 'static) -> R {
    run(|helpers| &helpers.bulk, work).await
}

pub(crate) async fn blocking_call<R: Send + 'static>(call: impl FnOnce() -> R + Send + 'static) -> R {
    run(|helpers| &helpers.calls, call).await
}
