//! The simulated executor and clock. Time passes only when every task waits.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use super::Crashed;
use crate::{Moment, timer};

/// 2026-01-01, the wall clock's reading when a simulation begins.
const START_MS: i64 = 1_767_225_600_000;
/// A run that gets this far is taken to wait for ever while some periodic task keeps the clock going.
const LONGEST_RUN: Duration = Duration::from_secs(40 * 86_400);
const MAIN: u64 = 0;

type Task = Pin<Box<dyn Future<Output = ()>>>;
type Ready = Arc<Mutex<VecDeque<u64>>>;

pub(crate) struct World {
    now: Cell<Moment>,
    random: RefCell<fastrand::Rng>,
    tasks: RefCell<BTreeMap<u64, (Task, Waker)>>,
    last_task: Cell<u64>,
    ready: Ready,
    halted: RefCell<Option<String>>,
}

struct Alarm {
    task: u64,
    ready: Ready,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.ready.lock().expect("one thread").push_back(self.task);
    }
}

impl World {
    pub fn new(seed: u64) -> Self {
        Self {
            now: Cell::default(),
            random: RefCell::new(fastrand::Rng::with_seed(seed)),
            tasks: RefCell::default(),
            last_task: Cell::new(MAIN),
            ready: Ready::default(),
            halted: RefCell::default(),
        }
    }

    pub fn now(&self) -> Moment {
        self.now.get()
    }

    pub fn wall_ms(&self) -> i64 {
        START_MS + (self.now() - Moment::default()).as_millis() as i64
    }

    pub fn random_u64(&self) -> u64 {
        self.random.borrow_mut().u64(..)
    }

    pub fn spawn(&self, task: Task) {
        self.last_task.set(self.last_task.get() + 1);
        let waker = self.woken(self.last_task.get());
        self.tasks.borrow_mut().insert(self.last_task.get(), (task, waker));
    }

    pub fn halt(&self, reason: String) {
        self.halted.borrow_mut().get_or_insert(reason);
    }

    pub fn is_halted(&self) -> bool {
        self.halted.borrow().is_some()
    }

    fn woken(&self, task: u64) -> Waker {
        let waker = Waker::from(Arc::new(Alarm { task, ready: self.ready.clone() }));
        waker.wake_by_ref();
        waker
    }

    pub fn run<T>(&self, main: impl Future<Output = T>) -> Result<T, Crashed> {
        let mut main = pin!(main);
        let main_waker = self.woken(MAIN);
        let limit = self.now() + LONGEST_RUN;
        loop {
            if let Some(reason) = self.halted.take() {
                return Err(Crashed(reason));
            }
            let next = self.ready.lock().expect("one thread").pop_front();
            match next {
                Some(MAIN) => match main.as_mut().poll(&mut Context::from_waker(&main_waker)) {
                    Poll::Ready(output) if !self.is_halted() => return Ok(output),
                    Poll::Ready(_) | Poll::Pending => {}
                },
                Some(task) => self.poll(task),
                None => self.advance(limit),
            }
        }
    }

    fn poll(&self, id: u64) {
        let Some((mut task, waker)) = self.tasks.borrow_mut().remove(&id) else { return };
        if task.as_mut().poll(&mut Context::from_waker(&waker)).is_pending() {
            self.tasks.borrow_mut().insert(id, (task, waker));
        }
    }

    fn advance(&self, limit: Moment) {
        let next = timer::wake_due(self.now());
        if self.ready.lock().expect("one thread").is_empty() {
            self.now
                .set(next.filter(|&next| next < limit).expect("the simulation is stuck: every task waits for ever"));
        }
    }

    pub fn drop_tasks(&self) {
        // Dropping a task can spawn another.
        while !self.tasks.borrow().is_empty() {
            drop(self.tasks.take());
        }
        self.ready.lock().expect("one thread").clear();
    }
}
