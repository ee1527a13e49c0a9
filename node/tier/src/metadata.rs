//! `metadata/<name>`: copies of the node's metadata, which a superseded node cannot overwrite.

use bytes::Bytes;
use firn_format::{Format, FormatError, Tag};
use firn_io::{off_shard, random_id, wall_ms};
use firn_records::Epoch;
use firn_store::{Condition, Store, Version};

use crate::keys::{DataKey, Purpose, WrappedKey};
use crate::object::{SWAP_TRIES, find};
use crate::{Claim, Keys, TierError, check_prefix};

const WRITER: Tag = Tag(1);
const WRITE: Tag = Tag(2);
const BODY: Tag = Tag(3);
const KEY: Tag = Tag(4);
const ENCRYPTED_BODY: Tag = Tag(5);
const FORMAT: Format = Format {
    name: "metadata object",
    magic: *b"FIRNMETA",
    version: 1,
    tags: &[WRITER, WRITE, BODY, KEY, ENCRYPTED_BODY],
};

pub(crate) struct Metadata {
    pub writer: Claim,
    /// Of the body.
    pub key: Option<WrappedKey>,
    /// `None` in an object that only holds the name against earlier epochs.
    stored_body: Option<Vec<u8>>,
}

impl Metadata {
    /// Each encoding is unique, so that each has a version of its own.
    fn encode(&self) -> Bytes {
        let writer = FORMAT.writer().required(WRITER, &(self.writer.node, self.writer.epoch.0));
        let writer = writer.required(WRITE, &(random_id(), wall_ms()));
        match (&self.key, &self.stored_body) {
            (Some(key), Some(body)) => writer.required(KEY, key).required(ENCRYPTED_BODY, body).finish(),
            (None, Some(body)) => writer.required(BODY, body).finish(),
            (_, None) => writer.finish(),
        }
    }

    pub fn decode(bytes: &Bytes) -> Result<Self, FormatError> {
        let reader = FORMAT.read(bytes)?;
        let ((node, epoch), key) = (reader.get(WRITER)?, reader.find(KEY)?);
        let stored_body = if key.is_some() { Some(reader.get(ENCRYPTED_BODY)?) } else { reader.find(BODY)? };
        Ok(Self { writer: Claim { node, epoch: Epoch(epoch) }, key, stored_body })
    }

    /// `Unavailable` if the ring lacks the key.
    pub fn into_body(self, keys: Option<&Keys>, name: &str) -> Result<Option<Bytes>, TierError> {
        let Some(stored) = self.stored_body else { return Ok(None) };
        let Some(wrapped) = &self.key else { return Ok(Some(stored.into())) };
        let key = DataKey::recover(keys, wrapped, key_owner(name));
        let key = key.map_err(|reason| TierError::locked(&object_key(name), reason))?;
        let body = key.decrypt_whole(Purpose::Metadata, stored);
        Ok(Some(body.ok_or_else(|| TierError::damaged(&object_key(name), "decryption fails"))?.into()))
    }
}

/// The body of `metadata/<name>`, if one has been put. `Unavailable` if the ring lacks its key.
pub async fn get_metadata(store: &dyn Store, keys: Option<&Keys>, name: &str) -> Result<Option<Bytes>, TierError> {
    let (key, keys, name) = (object_key(name), keys.cloned(), name.to_owned());
    let Some(object) = find(store, &key).await? else { return Ok(None) };
    off_shard(move || {
        Metadata::decode(&object.body).map_err(|error| TierError::damaged(&key, error))?.into_body(keys.as_ref(), &name)
    })
    .await
}

/// Replaces `metadata/<name>` by compare-and-swap, so a put that lands late cannot undo a later one. With `keys`
/// the body is encrypted.
///
/// `Fenced` if a higher epoch wrote the object, or another node at this epoch. Calls for one name must not overlap.
pub async fn put_metadata(
    store: &dyn Store,
    claim: Claim,
    keys: Option<&Keys>,
    name: &str,
    body: Bytes,
) -> Result<(), TierError> {
    let key = object_key(name);
    let old = replaceable(store, claim, &key).await?;
    let (data_key, wrapped) = keys.map(|keys| DataKey::generate(keys, key_owner(name))).unzip();
    let new = off_shard(move || {
        let mut body = Vec::from(body);
        data_key.inspect(|key| key.encrypt(Purpose::Metadata, 0, &[], &mut body));
        Metadata { writer: claim, key: wrapped, stored_body: Some(body) }
    })
    .await;
    swap(store, &key, old.map(|(_, version)| version), new).await
}

/// Stops earlier epochs from writing `metadata/<name>`, and keeps its body. Where there is no object, one without a
/// body takes the name. It needs no key.
pub async fn fence_metadata(store: &dyn Store, claim: Claim, name: &str) -> Result<(), TierError> {
    let (key, mut outcome) = (object_key(name), Ok(()));
    for _ in 0..SWAP_TRIES {
        let (new, version) = match replaceable(store, claim, &key).await? {
            Some((old, _)) if old.writer == claim => return Ok(()),
            Some((old, version)) => (Metadata { writer: claim, ..old }, Some(version)),
            None => (Metadata { writer: claim, key: None, stored_body: None }, None),
        };
        outcome = swap(store, &key, version, new).await;
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

/// Takes the body out of a `metadata/<name>` that is damaged, so that [`put_metadata`] works again. A sound one stays.
pub async fn discard_damaged_metadata(store: &dyn Store, claim: Claim, name: &str) -> Result<(), TierError> {
    let key = object_key(name);
    let Some(object) = find(store, &key).await? else { return Ok(()) };
    let Err(error) = Metadata::decode(&object.body) else { return Ok(()) };
    TierError::unless_damage(&key, &error)?;
    // The object no longer says who wrote it.
    check_prefix(store, claim).await?;
    swap(store, &key, Some(object.version), Metadata { writer: claim, key: None, stored_body: None }).await
}

async fn swap(store: &dyn Store, key: &str, old: Option<Version>, new: Metadata) -> Result<(), TierError> {
    let claim = new.writer;
    let new = off_shard(move || new.encode()).await;
    let condition = old.map_or(Condition::Absent, Condition::Matches);
    let Err(failure) = store.put(key, vec![new.clone()], condition).await else { return Ok(()) };
    let Some(found) = find(store, key).await? else { return Err(failure.into()) };
    if found.body == new {
        return Ok(());
    }
    decode_replaceable(&found.body, claim, key)?;
    Err(failure.into())
}

fn object_key(name: &str) -> String {
    format!("metadata/{name}")
}

fn key_owner(name: &str) -> Vec<u8> {
    [FORMAT.magic.as_slice(), &(name.len() as u32).to_le_bytes(), name.as_bytes()].concat()
}

/// The object, if it exists and `claim` may replace it.
async fn replaceable(store: &dyn Store, claim: Claim, key: &str) -> Result<Option<(Metadata, Version)>, TierError> {
    let Some(object) = find(store, key).await? else { return Ok(None) };
    Ok(Some((decode_replaceable(&object.body, claim, key)?, object.version)))
}

fn decode_replaceable(bytes: &Bytes, claim: Claim, key: &str) -> Result<Metadata, TierError> {
    let found = Metadata::decode(bytes).map_err(|error| {
        TierError::Damaged(format!("cannot use {key:?} in the bucket: {error}; delete it, and it is written afresh"))
    })?;
    if claim.may_follow(found.writer) { Ok(found) } else { Err(TierError::fenced(key, found.writer.epoch.0)) }
}
