//! A deterministic twin of the runtime: one thread, a virtual clock, and a disk that fails on demand.
//!
//! The seed decides every delay and every torn block, so it replays a failure exactly.

mod disk;
mod medium;
mod world;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

pub use self::disk::SimDisk;
pub(crate) use self::disk::SimFile;
use self::world::World;
use crate::{Disk, Moment, timer};

thread_local! {
    static WORLD: RefCell<Option<Rc<World>>> = const { RefCell::new(None) };
}

pub(crate) fn with<R>(look: impl FnOnce(&World) -> R) -> Option<R> {
    WORLD.with_borrow(|world| world.as_deref().map(look))
}

pub(crate) fn current() -> Option<Rc<World>> {
    WORLD.with_borrow(Clone::clone)
}

pub(crate) fn is_active() -> bool {
    WORLD.with_borrow(Option::is_some)
}

/// How long the simulation has gone on, if one runs on this thread.
pub fn elapsed() -> Option<Duration> {
    with(|world| world.now() - Moment::default())
}

/// The simulated process ended before its main future did.
#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error("the simulated process ended: {0}")]
pub struct Crashed(pub String);

/// One machine. Its disk and clock last from one run to the next.
pub struct Simulation {
    world: Rc<World>,
    disk: SimDisk,
}

impl Simulation {
    pub fn new(seed: u64) -> Self {
        Self { world: Rc::new(World::new(seed)), disk: SimDisk::new(seed) }
    }

    /// A disk for one shard of one run.
    pub fn disk(&self) -> Disk {
        Disk::simulated(self.disk.clone())
    }

    /// The same disk from outside, to plant faults and look at files.
    pub fn faults(&self) -> &SimDisk {
        &self.disk
    }

    /// Runs one process: `main` and all that it spawns. It ends as if killed, so what was not synced stays at risk
    /// until [`SimDisk::lose_power`] settles it. Panics if every task waits for ever.
    pub fn run<T>(&self, main: impl Future<Output = T>) -> Result<T, Crashed> {
        self.disk.complete_writes();
        WORLD.set(Some(self.world.clone()));
        let _process = Process(&self.world);
        self.world.run(main)
    }
}

struct Process<'a>(&'a World);

impl Drop for Process<'_> {
    fn drop(&mut self) {
        self.0.drop_tasks();
        timer::clear();
        WORLD.set(None);
    }
}
