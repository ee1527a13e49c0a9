//! A user, and the record that it is kept in.

use std::num::NonZeroU32;

use bytes::Bytes;
use firn_catalog::UserRecords;
use firn_format::{Format, Tag};
use firn_scram::{Mechanism, Verifier};
use serde::{Deserialize, Serialize};

use crate::grant::Grant;

const NAME_BYTES_MAX: usize = 128;
const TOKEN_ID_BYTES: usize = 6;

const GRANTS: Tag = Tag(1);
const PASSWORD: Tag = Tag(2);
const TOKENS: Tag = Tag(3);
const USER: Format = Format { name: "user", magic: *b"FIRNUSER", version: 1, tags: &[GRANTS, PASSWORD, TOKENS] };

#[derive(Default)]
pub(crate) struct User {
    pub grants: Vec<Grant>,
    /// One for each mechanism, or none.
    pub verifiers: Vec<Verifier>,
    pub tokens: Vec<TokenHash>,
}

/// A token has 256 random bits, so a fast hash without a salt keeps it safe.
#[derive(Clone, Eq, PartialEq)]
pub(crate) struct TokenHash(pub Vec<u8>);

impl TokenHash {
    pub fn of(token: &[u8]) -> Self {
        Self(Mechanism::Sha256.hash(token))
    }

    pub fn id(&self) -> String {
        self.0.iter().take(TOKEN_ID_BYTES).map(|byte| format!("{byte:02x}")).collect()
    }
}

/// What may be shown of a user.
#[derive(Debug, Deserialize, Serialize)]
pub struct Summary {
    pub name: String,
    pub has_password: bool,
    pub token_ids: Vec<String>,
    pub grants: Vec<String>,
}

#[derive(rkyv::Archive, rkyv::Deserialize, rkyv::Serialize)]
struct StoredVerifier {
    mechanism: String,
    salt: Vec<u8>,
    iterations: u32,
    stored_key: Vec<u8>,
    server_key: Vec<u8>,
}

impl User {
    /// A record that cannot be read lets nobody in.
    pub fn find(users: &UserRecords, name: &str) -> Option<Self> {
        Self::decode(users.get(name)?).ok()
    }

    pub fn verifier(&self, mechanism: Mechanism) -> Option<&Verifier> {
        self.verifiers.iter().find(|verifier| verifier.mechanism == mechanism)
    }

    pub fn summary(&self, name: &str) -> Summary {
        Summary {
            name: name.to_owned(),
            has_password: !self.verifiers.is_empty(),
            token_ids: self.tokens.iter().map(TokenHash::id).collect(),
            grants: self.grants.iter().map(Grant::to_string).collect(),
        }
    }

    pub fn encode(&self) -> Bytes {
        let store = |Verifier { mechanism, salt, iterations, stored_key, server_key }| StoredVerifier {
            mechanism: mechanism.name().to_owned(),
            salt,
            iterations: iterations.get(),
            stored_key,
            server_key,
        };
        USER.writer()
            .required(GRANTS, &Vec::from_iter(self.grants.iter().map(Grant::to_string)))
            .required(PASSWORD, &Vec::from_iter(self.verifiers.iter().cloned().map(store)))
            .required(TOKENS, &Vec::from_iter(self.tokens.iter().map(|hash| hash.0.clone())))
            .finish()
    }

    pub fn decode(record: &Bytes) -> Result<Self, String> {
        let sections = USER.read(record).and_then(|it| Ok((it.get(GRANTS)?, it.get(PASSWORD)?, it.get(TOKENS)?)));
        let (grants, verifiers, tokens): (Vec<String>, Vec<StoredVerifier>, Vec<Vec<u8>>) =
            sections.map_err(|error| error.to_string())?;
        // A mechanism of a later release is of no use here, and does no harm.
        let load = |StoredVerifier { mechanism, salt, iterations, stored_key, server_key }| {
            let (mechanism, iterations) = (Mechanism::named(&mechanism)?, NonZeroU32::new(iterations)?);
            Some(Verifier { mechanism, salt, iterations, stored_key, server_key })
        };
        Ok(Self {
            grants: grants.iter().map(|text| text.parse()).collect::<Result<_, _>>()?,
            verifiers: verifiers.into_iter().filter_map(load).collect(),
            tokens: tokens.into_iter().map(TokenHash).collect(),
        })
    }
}

/// A valid name needs no escaping in a URL, a token, a header or a log.
pub fn check_user_name(name: &str) -> Result<(), String> {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || "-_.@".contains(c);
    let begins_well = name.starts_with(|c: char| c.is_ascii_alphanumeric());
    if begins_well && name.len() <= NAME_BYTES_MAX && name.chars().all(is_legal) {
        return Ok(());
    }
    Err(format!("a user's name has up to {NAME_BYTES_MAX} ASCII letters and digits, and after the first also -_.@"))
}
