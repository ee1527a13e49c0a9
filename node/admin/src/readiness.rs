//! Whether the node should be sent clients.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::Semaphore;

use crate::services::Services;

/// Where a node is in its life.
#[derive(Clone)]
pub enum Phase {
    Recovering,
    Serving(Services),
    Stopping,
}

pub(crate) struct Readiness {
    phase: Mutex<Phase>,
    stall: Duration,
    /// One question to the shards at a time, or impatient clients would pile them up on a shard that is stuck.
    turn: Arc<Semaphore>,
}

impl Readiness {
    pub fn new(stall: Duration) -> Self {
        Self { phase: Mutex::new(Phase::Recovering), stall, turn: Arc::new(Semaphore::new(1)) }
    }

    pub fn enter(&self, phase: Phase) {
        *self.phase.lock().unwrap_or_else(PoisonError::into_inner) = phase;
    }

    pub fn is_serving(&self) -> bool {
        matches!(*self.phase.lock().unwrap_or_else(PoisonError::into_inner), Phase::Serving(_))
    }

    /// The error says why the shards cannot be asked.
    pub fn services(&self) -> Result<Services, &'static str> {
        match self.phase.lock().unwrap_or_else(PoisonError::into_inner).clone() {
            Phase::Recovering => Err("recovery is under way"),
            Phase::Stopping => Err("the node is stopping"),
            Phase::Serving(services) => Ok(services),
        }
    }

    /// The error says why not.
    pub async fn check(&self) -> Result<(), &'static str> {
        let handle = self.services()?.handle;
        let ask = async {
            let turn = self.turn.clone().acquire_owned().await.ok()?;
            // A task of its own keeps the turn after the client has gone.
            let question = tokio::task::spawn_local(async move {
                let _turn = turn;
                handle.is_healthy().await
            });
            question.await.ok()
        };
        match tokio::time::timeout(self.stall, ask).await {
            Ok(Some(true)) => Ok(()),
            Ok(_) => Err("a journal write has been stuck for journal.stall.ms: check the disk"),
            Err(_) => Err("a shard has not answered for journal.stall.ms"),
        }
    }
}
