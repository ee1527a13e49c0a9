//! Starts the pinned thread and the io_uring executor of a shard.

use std::fmt;
use std::io;
use std::thread::JoinHandle;

use futures_channel::oneshot;
use glommio::{LocalExecutorBuilder, Placement};

use crate::helper_threads::Helpers;
use crate::{host, nudge, task, timer};

/// A shard's number within this run of the node. It is never stored.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct ShardId(pub usize);

impl fmt::Display for ShardId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Debug)]
pub struct ShardOptions {
    pub id: ShardId,
    /// The core to pin it to.
    pub core: Option<usize>,
    /// The pool that DMA buffers come from; larger needs fall back on the heap.
    pub buffer_pool_bytes: usize,
    pub helpers: Helpers,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(
        "io_uring is blocked here ({0}): run `sysctl kernel.io_uring_disabled=0`, or in a container use a seccomp \
         profile that allows io_uring_setup, io_uring_enter and io_uring_register"
    )]
    Blocked(io::Error),
    #[error(
        "this process may lock only {0} bytes of memory and io_uring needs 512 KiB: raise it with `ulimit -l 8192`"
    )]
    MemoryLock(u64),
    #[error("cannot start a shard ({0}): check the limits on threads, open files and locked memory (`ulimit -a`)")]
    Other(String),
}

/// A running shard.
#[derive(Debug)]
pub struct ShardThread<T>(JoinHandle<Option<T>>);

impl<T> ShardThread<T> {
    /// Waits for the shard's main future, and passes its panic on.
    pub fn join(self) -> T {
        let output = self.0.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        output.expect("the shard had started")
    }
}

/// Runs `main` in the foreground class of a new shard. The shard's other tasks end with it.
pub fn start_shard<T: Send + 'static, F: Future<Output = T> + 'static>(
    options: ShardOptions,
    main: impl FnOnce() -> F + Send + 'static,
) -> Result<ShardThread<T>, StartError> {
    check_host()?;
    let (started, outcome) = flume::bounded(1);
    let thread = std::thread::Builder::new().name(format!("firn-shard-{}", options.id)).spawn(move || {
        host::confine_thread(options.core.as_slice());
        let executor = LocalExecutorBuilder::new(Placement::Unbound)
            .io_memory(options.buffer_pool_bytes)
            // The classes have their own time slice. This one must not end before `keep_awake` has first run.
            .preempt_timer(std::time::Duration::from_secs(3600))
            .make();
        let _ = started.send(executor.as_ref().map(drop).map_err(ToString::to_string));
        options.helpers.install();
        let output = executor.ok().map(|executor| executor.run(run_main(main)));
        crate::disk::end_turns();
        output
    });
    let thread = thread.map_err(|error| StartError::Other(error.to_string()))?;
    let outcome = outcome.recv().unwrap_or_else(|_| Err("its executor panicked".into()));
    outcome.map(|()| ShardThread(thread)).map_err(StartError::Other)
}

async fn run_main<T: 'static, F: Future<Output = T> + 'static>(main: impl FnOnce() -> F + 'static) -> T {
    task::create_queues();
    // In the default queue and ahead of all else, so that its timers are set before the shard can first sleep.
    glommio::spawn_local(nudge::keep_awake()).detach();
    task::spawn(timer::drive());
    let (done, output) = oneshot::channel();
    task::spawn(async move { drop(done.send(main().await)) });
    let output = output.await.expect("a shard's main task panicked");
    timer::clear();
    output
}

/// Runs `main` on a shard of its own and waits for it: for tools and tests.
pub fn run_unpinned<T: Send + 'static, F: Future<Output = T> + 'static>(
    main: impl FnOnce() -> F + Send + 'static,
) -> Result<T, StartError> {
    let helpers = Helpers::start(2, &[]).map_err(|error| StartError::Other(error.to_string()))?;
    let options = ShardOptions { id: ShardId(0), core: None, buffer_pool_bytes: 0, helpers };
    Ok(start_shard(options, main)?.join())
}

/// Finds the two usual obstacles first, to name them better than the executor does.
fn check_host() -> Result<(), StartError> {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Memlock).current;
    if let Some(bytes) = limit.filter(|&bytes| bytes < 512 << 10) {
        return Err(StartError::MemoryLock(bytes));
    }
    // SAFETY: the kernel refuses the null parameter block with EFAULT before it creates anything.
    unsafe { libc::syscall(libc::SYS_io_uring_setup, 1, std::ptr::null_mut::<u8>()) };
    let error = io::Error::last_os_error();
    match error.raw_os_error() {
        Some(libc::EPERM | libc::EACCES | libc::ENOSYS) => Err(StartError::Blocked(error)),
        _ => Ok(()),
    }
}
