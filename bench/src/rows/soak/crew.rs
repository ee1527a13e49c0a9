//! Threads that work beside the main one for as long as it needs them.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use crate::Result;

type Task<'a> = Box<dyn FnOnce(&Crew) -> Result<()> + Send + 'a>;

/// The work of one thread, which goes on while [`Crew::is_wanted`].
pub struct Job<'a> {
    name: String,
    task: Task<'a>,
}

impl<'a> Job<'a> {
    pub fn new(name: String, task: impl FnOnce(&Crew) -> Result<()> + Send + 'a) -> Self {
        Self { name, task: Box::new(task) }
    }
}

#[derive(Default)]
pub struct Crew {
    is_dismissed: AtomicBool,
    first_failure: OnceLock<String>,
}

impl Crew {
    pub fn is_wanted(&self) -> bool {
        !self.is_dismissed.load(Ordering::Relaxed)
    }

    /// Fails if one of the jobs has.
    pub fn check(&self) -> Result<()> {
        self.first_failure.get().map_or(Ok(()), |failure| Err(failure.as_str().into()))
    }
}

/// Runs the jobs until `work` ends, and fails if it or any of them does.
pub fn beside(jobs: Vec<Job<'_>>, work: impl FnOnce(&Crew) -> Result<()>) -> Result<()> {
    let crew = &Crew::default();
    thread::scope(|scope| {
        for Job { name, task } in jobs {
            scope.spawn(move || {
                if let Err(error) = task(crew) {
                    crew.first_failure.get_or_init(|| format!("{name}: {error}"));
                }
            });
        }
        let outcome = work(crew);
        crew.is_dismissed.store(true, Ordering::Relaxed);
        outcome
    })?;
    crew.check()
}
