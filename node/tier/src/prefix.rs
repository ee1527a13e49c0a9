//! The `owner` object, which ties a prefix to one data directory.

use bytes::Bytes;
use firn_format::{Format, FormatError, Tag};
use firn_io::{random_id, wall_ms};
use firn_records::Epoch;
use firn_store::{Condition, ErrorKind, Store, Version};

use crate::object::{SWAP_TRIES, find};

/// A topic's folder ends in its id, so none has this name.
const KEY: &str = "owner";

const WRITER: Tag = Tag(1);
const CLUSTER: Tag = Tag(2);
const DESCRIPTION: Tag = Tag(3);
const WRITE: Tag = Tag(4);
const FORMAT: Format =
    Format { name: "prefix owner", magic: *b"FIRNOWNR", version: 1, tags: &[WRITER, CLUSTER, DESCRIPTION, WRITE] };

/// Who writes to a prefix.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Claim {
    /// The id of the data directory.
    pub node: [u8; 16],
    pub epoch: Epoch,
}

impl Claim {
    /// Whether it may replace what `writer` wrote.
    pub(crate) fn may_follow(self, writer: Claim) -> bool {
        self == writer || self.epoch.0 > writer.epoch.0
    }
}

/// What the `owner` object says.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Owner {
    pub claim: Claim,
    pub cluster_id: [u8; 16],
    pub description: String,
    pub written_ms: i64,
}

impl Owner {
    pub(crate) fn decode(bytes: &Bytes) -> Result<Self, FormatError> {
        let reader = FORMAT.read(bytes)?;
        let ((node, epoch), (_, written_ms)) = (reader.get(WRITER)?, reader.get::<([u8; 16], i64)>(WRITE)?);
        let claim = Claim { node, epoch: Epoch(epoch) };
        Ok(Self { claim, cluster_id: reader.get(CLUSTER)?, description: reader.get(DESCRIPTION)?, written_ms })
    }

    fn into_refusal(self) -> PrefixError {
        PrefixError::Taken { description: self.description, epoch: self.claim.epoch }
    }
}

#[derive(Clone, Debug, Eq, PartialEq, thiserror::Error)]
pub enum PrefixError {
    #[error("the bucket cannot be used ({0}): check its URL, the credentials and the network")]
    Unreachable(#[from] firn_store::Error),
    #[error(
        "the bucket prefix belongs to another data directory ({description:?}, epoch {}): if that was restored from \
         this one, it has taken this node's place for good; if not, give this node a prefix of its own",
        epoch.0
    )]
    Taken { description: String, epoch: Epoch },
    #[error(
        "the bucket prefix has no owner object, so it is not the one that this data directory has used, or it has \
         been emptied: name the original prefix, or put its objects back"
    )]
    Missing,
    #[error(
        "the bucket's store does not honour conditional writes, so two nodes could overwrite each other: use one that \
         supports If-Match and If-None-Match, or accept the risk with remote.allow.unfenced=true"
    )]
    Unfenced,
    #[error(
        "the bucket prefix's owner object cannot be used ({0}): put a good copy back, run \
         `firn check --repair` with the node's --data-dir, --remote and --config, or use another prefix"
    )]
    Damaged(#[from] FormatError),
}

/// Takes a free prefix, or confirms one that `claim` holds, and proves that the store honours conditional writes.
/// Whoever is refused later is shown `description`.
pub async fn claim_prefix(
    store: &dyn Store,
    claim: Claim,
    cluster_id: [u8; 16],
    description: &str,
) -> Result<(), PrefixError> {
    let (is_fenced, is_new) = take_and_test(store, claim, cluster_id, description).await?;
    if is_fenced {
        return Ok(());
    }
    if is_new {
        store.delete(&[KEY.to_owned()]).await?;
    }
    Err(PrefixError::Unfenced)
}

/// As [`claim_prefix`], but keeps the prefix in an unfenced store too. Returns whether the store is fenced.
///
/// It is no use to claim again after a refusal: the refusal's delete may land late, or be repeated.
pub async fn claim_any_prefix(
    store: &dyn Store,
    claim: Claim,
    cluster_id: [u8; 16],
    description: &str,
) -> Result<bool, PrefixError> {
    take_and_test(store, claim, cluster_id, description).await.map(|(is_fenced, _)| is_fenced)
}

/// Returns whether the store honours conditional writes, and whether the prefix was free.
async fn take_and_test(
    store: &dyn Store,
    claim: Claim,
    cluster_id: [u8; 16],
    description: &str,
) -> Result<(bool, bool), PrefixError> {
    let body = || encode(claim, cluster_id, description);
    // Reading first keeps a store that ignores conditions from losing its owner.
    let (first, is_new) = match own_version(store, claim).await {
        Err(PrefixError::Missing) => (replace(store, claim, body(), None).await?, true),
        found => (found?, false),
    };
    replace(store, claim, body(), Some(first.clone())).await?;
    for unmet in [Condition::Absent, Condition::Matches(first)] {
        match store.put(KEY, vec![body()], unmet).await {
            Err(error) if error.kind == ErrorKind::Conflict => {}
            Err(error) => return Err(error.into()),
            Ok(_) => return Ok((false, is_new)),
        }
    }
    Ok((true, is_new))
}

/// Each body is unique, so that each has a version of its own.
fn encode(claim: Claim, cluster_id: [u8; 16], description: &str) -> Bytes {
    FORMAT
        .writer()
        .required(WRITER, &(claim.node, claim.epoch.0))
        .required(CLUSTER, &cluster_id)
        .required(DESCRIPTION, &description.to_owned())
        .required(WRITE, &(random_id(), wall_ms()))
        .finish()
}

/// Whether the prefix is still `claim`'s. Writes nothing.
pub async fn check_prefix(store: &dyn Store, claim: Claim) -> Result<(), PrefixError> {
    own_version(store, claim).await.map(drop)
}

pub async fn read_owner(store: &dyn Store) -> Result<Owner, PrefixError> {
    owner_and_version(store).await.map(|(owner, _)| owner)
}

/// Passes the prefix from `old` to `claim`, whose epoch must be higher. It succeeds again once it has, and is `Taken`
/// if a third has come between.
pub async fn take_over_prefix(
    store: &dyn Store,
    old: &Owner,
    claim: Claim,
    description: &str,
) -> Result<(), PrefixError> {
    let mut tries = 0;
    loop {
        let (found, version) = owner_and_version(store).await?;
        if found.claim == claim {
            return Ok(());
        }
        if found.claim != old.claim || !claim.may_follow(found.claim) {
            return Err(found.into_refusal());
        }
        let body = encode(claim, old.cluster_id, description);
        tries += 1;
        // The old node writes the object anew when it starts, and a put that failed may have taken effect.
        match store.put(KEY, vec![body], Condition::Matches(version)).await {
            Err(error) if tries == SWAP_TRIES => return Err(error.into()),
            Err(_) => {}
            Ok(_) => return Ok(()),
        }
    }
}

/// Writes an `owner` that is missing or damaged. The caller must know from the other objects that the prefix is
/// `claim`'s. A sound one stays, and is `Taken` if it is another's.
pub async fn rebuild_owner(
    store: &dyn Store,
    claim: Claim,
    cluster_id: [u8; 16],
    description: &str,
) -> Result<(), PrefixError> {
    let old = find(store, KEY).await?;
    match old.as_ref().map(|old| Owner::decode(&old.body)) {
        Some(Ok(owner)) if owner.claim == claim => Ok(()),
        Some(Ok(owner)) => Err(owner.into_refusal()),
        Some(Err(error)) if error.needs_newer_release() => Err(error.into()),
        _ => replace(store, claim, encode(claim, cluster_id, description), old.map(|old| old.version)).await.map(drop),
    }
}

async fn owner_and_version(store: &dyn Store) -> Result<(Owner, Version), PrefixError> {
    let object = find(store, KEY).await?.ok_or(PrefixError::Missing)?;
    Ok((Owner::decode(&object.body)?, object.version))
}

async fn own_version(store: &dyn Store, claim: Claim) -> Result<Version, PrefixError> {
    let (owner, version) = owner_and_version(store).await?;
    if owner.claim == claim { Ok(version) } else { Err(owner.into_refusal()) }
}

async fn replace(store: &dyn Store, claim: Claim, body: Bytes, old: Option<Version>) -> Result<Version, PrefixError> {
    let failure = match store.put(KEY, vec![body], old.clone().map_or(Condition::Absent, Condition::Matches)).await {
        Ok(version) => return Ok(version),
        Err(failure) => failure,
    };
    // The put may have taken effect all the same, or another node's may have.
    match own_version(store, claim).await {
        Ok(version) if Some(&version) != old.as_ref() => Ok(version),
        Ok(_) | Err(PrefixError::Missing) => Err(failure.into()),
        Err(error) => Err(error),
    }
}
