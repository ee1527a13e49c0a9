//! The four ways to sign in: a token, a certificate, a password, and SCRAM's proof of one.

use std::sync::LazyLock;

use firn_catalog::UserRecords;
use firn_scram::{Challenge, Greeting, Mechanism, ScramError, Verifier, random_bytes};
use subtle::ConstantTimeEq;

use crate::principal::{Principal, Proof};
use crate::user::{TokenHash, User, check_user_name};

/// A token is this, its user's name, a dot and the secret.
pub(crate) const TOKEN_PREFIX: &str = "firn.";

/// What a client may be told. It does not say whether a user exists.
#[derive(Clone, Copy, Debug, Eq, PartialEq, thiserror::Error)]
pub enum Refused {
    #[error("the user's name or the password is wrong")]
    Password,
    #[error("the token is not valid")]
    Token,
    #[error("this node requires sign-in, and the client showed no credentials of a user")]
    Anonymous,
    #[error(transparent)]
    Scram(ScramError),
}

pub fn by_token(users: &UserRecords, token: &[u8]) -> Result<Principal, Refused> {
    let find = || {
        let (name, _) = str::from_utf8(token).ok()?.strip_prefix(TOKEN_PREFIX)?.rsplit_once('.')?;
        let (hash, user) = (TokenHash::of(token), User::find(users, name)?);
        let is_known = user.tokens.iter().any(|known| known.0.ct_eq(&hash.0).into());
        is_known.then(|| Principal::of(name, user.grants, Proof::Token(hash)))
    };
    find().ok_or(Refused::Token)
}

/// `name` is from a certificate that has been verified.
pub fn by_certificate(users: &UserRecords, name: Option<&str>) -> Result<Principal, Refused> {
    let find = |name| Some(Principal::of(name, User::find(users, name)?.grants, Proof::Certificate));
    name.and_then(find).ok_or(Refused::Anonymous)
}

/// It takes as long for a user who does not exist.
pub struct PasswordCheck {
    verifier: Verifier,
    principal: Option<Principal>,
}

impl PasswordCheck {
    pub fn new(users: &UserRecords, name: &str) -> Self {
        Self::with(users, name, Mechanism::Sha256)
    }

    fn with(users: &UserRecords, name: &str, mechanism: Mechanism) -> Self {
        static SECRET: LazyLock<[u8; 32]> = LazyLock::new(random_bytes);
        let user = check_user_name(name).ok().and_then(|()| User::find(users, name));
        match user.and_then(|user| Some((user.verifier(mechanism)?.clone(), user.grants))) {
            Some((verifier, grants)) => {
                Self { principal: Some(Principal::of(name, grants, Proof::Password(verifier.clone()))), verifier }
            }
            None => Self { verifier: Verifier::decoy(mechanism, &*SECRET, name), principal: None },
        }
    }

    /// Takes milliseconds.
    pub fn verify(self, password: &[u8]) -> Result<Principal, Refused> {
        let is_right = self.verifier.matches(password);
        self.principal.filter(|_| is_right).ok_or(Refused::Password)
    }
}

/// A SCRAM exchange that waits for the client's proof.
pub struct ScramCheck {
    challenge: Challenge,
    principal: Option<Principal>,
}

impl ScramCheck {
    /// Takes the client's first message, and returns the answer.
    pub fn begin(users: &UserRecords, mechanism: Mechanism, message: &[u8]) -> Result<(Self, String), Refused> {
        let greeting = Greeting::parse(message).map_err(Refused::Scram)?;
        let PasswordCheck { verifier, principal } = PasswordCheck::with(users, &greeting.user, mechanism);
        let (challenge, answer) = greeting.challenge(verifier);
        Ok((Self { challenge, principal }, answer))
    }

    /// Takes the client's last message, and returns the answer.
    pub fn verify(self, message: &[u8]) -> Result<(Principal, String), Refused> {
        match (self.challenge.verify(message), self.principal) {
            (Ok(answer), Some(principal)) => Ok((principal, answer)),
            (Err(error @ ScramError::Malformed(_)), _) => Err(Refused::Scram(error)),
            _ => Err(Refused::Password),
        }
    }
}
