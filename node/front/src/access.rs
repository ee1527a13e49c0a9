//! Who a connection's client is, from its first byte until its user loses something.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use firn_auth::{Action, Denied, PasswordCheck, Principal, Refused, Resource, by_certificate};
use firn_catalog::{Catalog, TopicPath};
use firn_io::sleep;
use firn_metrics::Counter;

use crate::close::Close;
use crate::peer::Peer;
use crate::shard::Shard;

/// Slows guessing down, and clients that retry at once.
const REFUSAL_DELAY: Duration = Duration::from_millis(100);

/// What a client may do. It can go to another shard.
#[derive(Clone)]
pub struct Access {
    /// For leaving things out of a list, which is no denial.
    pub principal: Principal,
    denials: Counter,
}

impl Access {
    #[inline]
    pub fn check(&self, action: Action, resource: Resource<'_>) -> Result<(), Denied> {
        self.principal.check(action, resource).inspect_err(|denied| self.count(denied))
    }

    pub fn check_path(&self, action: Action, catalog: &Catalog, path: &TopicPath) -> Result<(), Denied> {
        self.principal.check_path(action, catalog, path).inspect_err(|denied| self.count(denied))
    }

    fn count(&self, denied: &Denied) {
        self.denials.increment();
        tracing::debug!("denied: {denied}");
    }
}

impl Peer {
    pub fn access(&self) -> Access {
        Access { principal: self.principal.borrow().clone(), denials: self.port.metrics.auth.denials.clone() }
    }

    /// It has yet to finish its handshake, or to sign in.
    pub fn is_stranger(&self) -> bool {
        self.principal.borrow().is_nobody()
    }

    /// Runs the handshake, if there is one. A client that then needs no sign-in is no longer a stranger.
    pub(crate) async fn greet(&self) -> Result<(), Close> {
        let shard = &self.port.shard;
        if let Some(acceptor) = &self.port.tls {
            self.shake_hands(acceptor).await?;
        }
        if !shard.auth.is_enabled {
            self.admit(Principal::ANYONE);
        } else if let Ok(user) = by_certificate(shard.engine.catalog().users(), self.stream.client_name().as_deref()) {
            self.admit(user);
        }
        Ok(())
    }

    /// The hashing is done off the shard.
    pub async fn check_password(&self, user: &str, password: &[u8]) -> Result<Principal, Refused> {
        let (check, password) = (PasswordCheck::new(self.port.engine().catalog().users(), user), password.to_vec());
        self.port.shard.compute(move || check.verify(&password)).await
    }

    /// Ends a sign-in. After a refusal nothing more is read, and the reply that says so is still sent.
    pub async fn conclude_sign_in(&self, outcome: Result<Principal, Refused>) -> Result<(), Refused> {
        // The user may have changed while the proof was on its way.
        let renew = |user: Principal| user.renewed(self.port.engine().catalog().users()).ok_or(Refused::Password);
        let outcome = outcome.and_then(renew).map(|user| self.admit(user));
        if let Err(refused) = outcome {
            self.port.metrics.auth.failures.increment();
            sleep(REFUSAL_DELAY).await;
            self.end_input(Close::SignIn(refused));
        }
        outcome
    }

    fn admit(&self, principal: Principal) {
        self.principal.replace(principal);
        self.port.shard.forget_stranger(self.id);
    }
}

/// Gives connections what their users gain. It closes those whose user has lost anything, as their producers, consumers
/// and long polls were judged only when they began.
pub(crate) async fn follow_users(shard: &Rc<Shard>) {
    let mut known = shard.engine.catalog().users().clone();
    loop {
        shard.engine.catalog_changed().await;
        let users = shard.engine.catalog().users().clone();
        if Arc::ptr_eq(&users, &known) {
            continue;
        }
        for peer in shard.peers() {
            let principal = peer.principal.borrow().clone();
            let Some(name) = principal.user().filter(|name| users.get(*name) != known.get(*name)) else { continue };
            let renewed = principal.renewed(&users);
            if renewed.is_none() {
                peer.cut(Close::Revoked(name.to_owned()));
            }
            peer.principal.replace(renewed.unwrap_or(Principal::NOBODY));
        }
        known = users;
    }
}
