//! Whom a request acts for. It needs no shard, so the metrics of a node that is stuck can still be read.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use firn_auth::{Action, AuthMetrics, Denied, PasswordCheck, Principal, Refused, Resource, by_certificate, by_token};
use firn_catalog::UserRecords;
use hyper::header::AUTHORIZATION;
use hyper::{HeaderMap, StatusCode};
use tokio::sync::Semaphore;

use crate::link::Link;
use crate::reply::{Outcome, Refusal};

/// Slows guessing down.
const REFUSAL_DELAY: Duration = Duration::from_millis(100);

pub(crate) struct SignIn {
    pub is_required: bool,
    /// `None` until recovery is over. Every later change comes through this port.
    users: Mutex<Option<UserRecords>>,
    hashing: Arc<Semaphore>,
    metrics: AuthMetrics,
}

/// What a request may do.
#[derive(Clone)]
pub(crate) struct Caller {
    pub principal: Principal,
    metrics: AuthMetrics,
}

impl SignIn {
    pub fn new(is_required: bool, metrics: AuthMetrics) -> Self {
        Self { is_required, users: Mutex::default(), hashing: Arc::new(Semaphore::new(1)), metrics }
    }

    pub fn users(&self) -> Outcome<UserRecords> {
        let users = self.users.lock().unwrap_or_else(PoisonError::into_inner).clone();
        users.ok_or_else(|| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "recovery is under way"))
    }

    pub fn set_users(&self, users: UserRecords) {
        *self.users.lock().unwrap_or_else(PoisonError::into_inner) = Some(users);
    }

    pub async fn identify(&self, headers: &HeaderMap, link: &Link) -> Outcome<Caller> {
        let outcome = if self.is_required { self.verify(headers, link).await? } else { Ok(Principal::ANYONE) };
        // A browser first asks without credentials.
        if outcome.is_err() && (headers.contains_key(AUTHORIZATION) || link.client_name.is_some()) {
            self.metrics.failures.increment();
            tokio::time::sleep(REFUSAL_DELAY).await;
        }
        let principal = outcome.map_err(|refused| Refusal::new(StatusCode::UNAUTHORIZED, refused))?;
        Ok(Caller { principal, metrics: self.metrics.clone() })
    }

    /// The caller as its user now is, unless that has lost something.
    pub fn renew(&self, caller: Caller) -> Outcome<Caller> {
        if !self.is_required {
            return Ok(caller);
        }
        let changed = || Refusal::new(StatusCode::UNAUTHORIZED, "the user was changed during the request");
        Ok(Caller { principal: caller.principal.renewed(&self.users()?).ok_or_else(changed)?, ..caller })
    }

    /// The header goes before a certificate.
    async fn verify(&self, headers: &HeaderMap, link: &Link) -> Outcome<Result<Principal, Refused>> {
        let users = self.users()?;
        let Some(header) = headers.get(AUTHORIZATION) else {
            return Ok(by_certificate(&users, link.client_name.as_deref()));
        };
        let (scheme, secret) = header.to_str().ok().and_then(|text| text.split_once(' ')).unwrap_or_default();
        if scheme.eq_ignore_ascii_case("bearer") {
            return Ok(by_token(&users, secret.trim().as_bytes()));
        }
        let pair = base64_simd::STANDARD.decode_to_vec(secret.trim()).ok().and_then(|it| String::from_utf8(it).ok());
        let Some((user, password)) = pair.as_deref().and_then(|pair| pair.split_once(':')) else {
            return Ok(Err(Refused::Anonymous));
        };
        let (check, password) = (PasswordCheck::new(&users, user), password.to_owned());
        self.hash(move || check.verify(password.as_bytes())).await
    }

    /// Runs `work` on another thread. It keeps its turn if the client goes.
    pub async fn hash<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Outcome<T> {
        let turn = self.hashing.clone().acquire_owned().await;
        Ok(tokio::task::spawn_blocking(move || (work(), turn)).await?.0)
    }
}

impl Caller {
    pub fn require(&self, action: Action, resource: Resource<'_>) -> Outcome<()> {
        self.judge(self.principal.check(action, resource))
    }

    pub fn judge(&self, verdict: Result<(), Denied>) -> Outcome<()> {
        verdict.map_err(|denied| {
            self.metrics.denials.increment();
            Refusal::new(StatusCode::FORBIDDEN, denied)
        })
    }
}
