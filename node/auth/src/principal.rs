//! Whom a connection or a request acts for.

use std::sync::Arc;

use firn_catalog::{Catalog, TopicPath, UserRecords};
use firn_scram::Verifier;
use firn_settings::Value;

use crate::grant::{Action, Grant, Resource};
use crate::user::{TokenHash, User};

/// Cheap to clone.
#[derive(Clone)]
pub struct Principal(Standing);

#[derive(Clone)]
enum Standing {
    Anyone,
    Nobody,
    User(Arc<SignedIn>),
}

struct SignedIn {
    name: String,
    grants: Vec<Grant>,
    proof: Proof,
}

/// What the user signed in with.
#[derive(Clone)]
pub(crate) enum Proof {
    Password(Verifier),
    Token(TokenHash),
    Certificate,
}

#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Denied(String);

impl Principal {
    /// Every client of a node that requires no sign-in. It may do everything.
    pub const ANYONE: Self = Self(Standing::Anyone);
    /// A client that has yet to sign in. It may do nothing.
    pub const NOBODY: Self = Self(Standing::Nobody);

    pub(crate) fn of(name: &str, grants: Vec<Grant>, proof: Proof) -> Self {
        Self(Standing::User(Arc::new(SignedIn { name: name.to_owned(), grants, proof })))
    }

    pub fn is_anyone(&self) -> bool {
        matches!(self.0, Standing::Anyone)
    }

    pub fn is_nobody(&self) -> bool {
        matches!(self.0, Standing::Nobody)
    }

    pub fn user(&self) -> Option<&str> {
        match &self.0 {
            Standing::User(user) => Some(&user.name),
            _ => None,
        }
    }

    #[inline]
    pub fn may(&self, action: Action, resource: Resource<'_>) -> bool {
        match &self.0 {
            Standing::Anyone => true,
            Standing::Nobody => false,
            Standing::User(user) => user.grants.iter().any(|grant| grant.allows(action, resource)),
        }
    }

    pub fn check(&self, action: Action, resource: Resource<'_>) -> Result<(), Denied> {
        if self.may(action, resource) { Ok(()) } else { Err(self.denial(action, resource)) }
    }

    /// A partition is judged by the name of its whole topic. A denial does not say whether it is one.
    pub fn check_path(&self, action: Action, catalog: &Catalog, path: &TopicPath) -> Result<(), Denied> {
        let name =
            catalog.locate(path).map_or_else(|| path.name().unwrap_or_default(), |(topic, _)| topic.name.clone());
        self.check_topic(action, &name, path)
    }

    /// For the topic that `path` has led to.
    pub fn check_topic(&self, action: Action, name: &str, path: &TopicPath) -> Result<(), Denied> {
        let is_allowed = self.may(action, Resource::Topic(name));
        if is_allowed { Ok(()) } else { Err(self.denial(action, Resource::Topic(&path.to_string()))) }
    }

    fn denial(&self, action: Action, resource: Resource<'_>) -> Denied {
        let who = self.user().map_or("a client that has not signed in".to_owned(), |name| format!("user {name}"));
        Denied(format!("{who} has no {} grant for {resource}", action.show()))
    }

    /// The same user as `users` now has it. `None` if it has lost a grant, or what it signed in with.
    pub fn renewed(&self, users: &UserRecords) -> Option<Self> {
        let Standing::User(old) = &self.0 else { return Some(self.clone()) };
        let user = User::find(users, &old.name)?;
        let is_proved = match &old.proof {
            Proof::Password(verifier) => user.verifiers.contains(verifier),
            Proof::Token(hash) => user.tokens.contains(hash),
            Proof::Certificate => true,
        };
        let is_whole = is_proved && old.grants.iter().all(|grant| user.grants.contains(grant));
        is_whole.then(|| Self::of(&old.name, user.grants, old.proof.clone()))
    }
}
