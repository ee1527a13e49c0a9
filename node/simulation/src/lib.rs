//! Seeded histories of the whole engine: clients, faults of the disk and the bucket, and a model of what was promised.
//!
//! Each history has a thread of its own, named after its seed. The seed decides all that happens on it, and a broken
//! promise is a panic. This crate uses only what the engine offers to a front end or an operator.

mod bucket;
mod chance;
mod clients;
mod history;
mod machine;
mod model;
mod restore;
mod rot;
mod tally;
mod verdict;
mod weather;

use std::ops::Range;
use std::sync::Mutex;
use std::thread;

pub use tally::{Event, Tally};

/// A seed whose history broke a promise. Its panic has said which.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Failed(pub u64);

pub fn run_seed(seed: u64) -> Result<Tally, Failed> {
    let history = move || {
        fastrand::seed(seed);
        history::run(seed);
        Tally::take()
    };
    let thread = thread::Builder::new().name(format!("seed {seed}")).stack_size(16 << 20).spawn(history);
    thread.expect("a thread can be started").join().map_err(|_| Failed(seed))
}

/// Runs `threads` histories at a time, and starts none after a failure.
pub fn run_seeds(seeds: Range<u64>, threads: usize) -> Result<Tally, Failed> {
    let seeds = Mutex::new(seeds);
    let seeds = || seeds.lock().expect("nothing panics under the lock");
    let work = || {
        let mut outcomes = std::iter::from_fn(|| seeds().next()).map(run_seed);
        outcomes.try_fold(Tally::default(), |sum, tally| Ok(sum + tally?)).inspect_err(|_| *seeds() = 0..0)
    };
    thread::scope(|scope| {
        let workers = Vec::from_iter((0..threads).map(|_| scope.spawn(work)));
        let mut outcomes = workers.into_iter().map(|worker| worker.join().expect("only histories panic"));
        outcomes.try_fold(Tally::default(), |sum, tally| Ok(sum + tally?))
    })
}
