//! glommio looks a path up again after opening it, and panics if it has gone. So calls on overlapping paths take turns,
//! on all shards: a check opens files that other shards remove.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::task::{Poll, Waker};
use std::thread::{self, ThreadId};

static TURNS: Mutex<Turns> = Mutex::new(Turns { busy: BTreeMap::new(), waiting: Vec::new() });

struct Turns {
    busy: BTreeMap<PathBuf, ThreadId>,
    waiting: Vec<Waker>,
}

pub(super) struct Turn<'a>(&'a Path);

impl<'a> Turn<'a> {
    pub async fn take(path: &'a Path) -> Self {
        poll_fn(|context| {
            let Turns { busy, waiting } = &mut *TURNS.lock().unwrap_or_else(PoisonError::into_inner);
            let below = busy.range(path.to_owned()..).next().is_some_and(|(next, _)| next.starts_with(path));
            if below || path.ancestors().any(|above| busy.contains_key(above)) {
                waiting.push(context.waker().clone());
                return Poll::Pending;
            }
            busy.insert(path.to_owned(), thread::current().id());
            Poll::Ready(Self(path))
        })
        .await
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        free(|busy| busy.remove(self.0));
    }
}

/// Ends this thread's turns. An executor that stops does not drop the tasks that wait, so they never would.
pub(crate) fn end_turns() {
    free(|busy| busy.retain(|_, holder| *holder != thread::current().id()));
}

fn free<T>(change: impl FnOnce(&mut BTreeMap<PathBuf, ThreadId>) -> T) {
    let mut turns = TURNS.lock().unwrap_or_else(PoisonError::into_inner);
    change(&mut turns.busy);
    let waiting = std::mem::take(&mut turns.waiting);
    drop(turns);
    waiting.into_iter().for_each(Waker::wake);
}
