//! Adding, changing and removing users.

use base64_simd::URL_SAFE_NO_PAD;
use bytes::Bytes;
use firn_catalog::UserRecords;
use firn_scram::{Mechanism, Verifier, random_bytes};
use serde::{Deserialize, Serialize};

use crate::grant::Grant;
use crate::sign_in::TOKEN_PREFIX;
use crate::user::{Summary, TokenHash, User, check_user_name};

const USERS_MAX: usize = 10_000;
const GRANTS_MAX: usize = 256;
const TOKENS_MAX: usize = 16;
const PASSWORD_BYTES_MIN: usize = 8;
const PASSWORD_BYTES_MAX: usize = 512;

#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum UserError {
    #[error("there is no user {0:?}")]
    Unknown(String),
    #[error("user {0} already exists")]
    Exists(String),
    #[error("{0}")]
    Invalid(String),
}

/// What is asked for. What it takes away goes before what it gives.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Change {
    pub password: Option<String>,
    pub remove_password: bool,
    pub add_token: bool,
    /// By their ids.
    pub remove_tokens: Vec<String>,
    pub grant: Vec<String>,
    pub revoke: Vec<String>,
}

/// A user after a change.
#[derive(Deserialize, Serialize)]
pub struct Changed {
    #[serde(flatten)]
    pub user: Summary,
    /// A new one is shown this once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
}

/// A change that has been checked, and has its password hashed.
pub struct Edit {
    verifiers: Option<Vec<Verifier>>,
    add_token: bool,
    remove_tokens: Vec<String>,
    grant: Vec<Grant>,
    revoke: Vec<Grant>,
}

impl Change {
    /// Takes milliseconds if there is a password.
    pub fn prepare(self) -> Result<Edit, UserError> {
        let Self { password, remove_password, add_token, remove_tokens, grant, revoke } = self;
        let parse = |texts: Vec<String>| {
            check_count("grants", texts.len(), GRANTS_MAX)?;
            texts.iter().map(|text| text.parse().map_err(UserError::Invalid)).collect::<Result<_, _>>()
        };
        let verifiers = password.as_deref().map(hash).transpose()?.or(remove_password.then(Vec::new));
        Ok(Edit { verifiers, add_token, remove_tokens, grant: parse(grant)?, revoke: parse(revoke)? })
    }
}

impl Edit {
    /// Returns the record of a new user.
    pub fn add(self, users: &UserRecords, name: &str) -> Result<(Bytes, Changed), UserError> {
        check_user_name(name).map_err(UserError::Invalid)?;
        if users.contains_key(name) {
            return Err(UserError::Exists(name.to_owned()));
        }
        if users.len() >= USERS_MAX {
            return Err(UserError::Invalid(format!("a node has at most {USERS_MAX} users")));
        }
        self.apply(User::default(), name)
    }

    /// Returns the user's new record.
    pub fn alter(self, users: &UserRecords, name: &str) -> Result<(Bytes, Changed), UserError> {
        self.apply(existing(users, name)?, name)
    }

    fn apply(self, mut user: User, name: &str) -> Result<(Bytes, Changed), UserError> {
        // A slip of the keyboard must not pass for a revocation.
        let lacks = |what: String| UserError::Invalid(format!("user {name} has no {what}"));
        for id in self.remove_tokens {
            let place = user.tokens.iter().position(|token| token.id() == id);
            user.tokens.remove(place.ok_or_else(|| lacks("token with that id".to_owned()))?);
        }
        for revoked in self.revoke {
            let place = user.grants.iter().position(|grant| *grant == revoked);
            user.grants.remove(place.ok_or_else(|| lacks(format!("grant {revoked}")))?);
        }
        for grant in self.grant {
            if !user.grants.contains(&grant) {
                user.grants.push(grant);
            }
        }
        let make = || format!("{TOKEN_PREFIX}{name}.{}", URL_SAFE_NO_PAD.encode_to_string(random_bytes::<32>()));
        let token = self.add_token.then(make);
        user.tokens.extend(token.as_ref().map(|token| TokenHash::of(token.as_bytes())));
        user.verifiers = self.verifiers.unwrap_or(user.verifiers);
        check_count("grants", user.grants.len(), GRANTS_MAX)?;
        check_count("tokens", user.tokens.len(), TOKENS_MAX)?;
        Ok((user.encode(), Changed { user: user.summary(name), token }))
    }
}

pub fn describe(users: &UserRecords, name: &str) -> Result<Summary, UserError> {
    Ok(existing(users, name)?.summary(name))
}

fn existing(users: &UserRecords, name: &str) -> Result<User, UserError> {
    let record = users.get(name).ok_or_else(|| UserError::Unknown(name.to_owned()))?;
    User::decode(record).map_err(|reason| UserError::Invalid(format!("user {name} cannot be read: {reason}")))
}

fn hash(password: &str) -> Result<Vec<Verifier>, UserError> {
    if !(PASSWORD_BYTES_MIN..=PASSWORD_BYTES_MAX).contains(&password.len()) || password.contains(char::is_control) {
        return Err(UserError::Invalid(format!(
            "a password has {PASSWORD_BYTES_MIN} to {PASSWORD_BYTES_MAX} bytes, and no control character"
        )));
    }
    Ok(Mechanism::ALL.map(|mechanism| Verifier::new(mechanism, password.as_bytes())).into())
}

fn check_count(what: &str, count: usize, limit: usize) -> Result<(), UserError> {
    if count <= limit { Ok(()) } else { Err(UserError::Invalid(format!("a user has at most {limit} {what}"))) }
}
