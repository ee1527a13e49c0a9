//! A data directory's identity at a start, and its claim on the bucket's prefix.

use std::time::Duration;

use firn_check::{IDENTITY_FILE, Identity};
use firn_io::{Disk, random_id, timeout};
use firn_records::Epoch;
use firn_tier::{Claim, PrefixError, claim_any_prefix, claim_prefix};

use super::{Options, StartError};

/// How long a first start waits for the bucket, and how long a later one does before it serves without it.
const FIRST_PATIENCE: Duration = Duration::from_secs(15);
const LATER_PATIENCE: Duration = Duration::from_secs(2);

/// Reads it, or on a first start makes it and claims the prefix.
pub(super) async fn open(disk: &Disk, options: &Options) -> Result<Identity, StartError> {
    let data_dir = &options.data_dir;
    let mut identity = match Identity::read(disk, data_dir).await? {
        Some(identity) => identity,
        None if disk.list(data_dir).await?.iter().any(|entry| entry.name == firn_log::JOURNAL_FOLDER) => {
            let what = data_dir.join(IDENTITY_FILE).display().to_string();
            let reason = "it is missing from a directory that has data: put a copy of it back".into();
            return Err(StartError::Unreadable { what, reason });
        }
        None => {
            // Stored before the claim is made, so that a crash between the two leaves a prefix that is still ours.
            let (claim, cluster_id) = (Claim { node: random_id(), epoch: Epoch(0) }, random_id());
            let identity = Identity { cluster_id, claim, has_claimed: false, is_unfenced: false, restore: None };
            disk.create_directory(data_dir).await?;
            identity.write(disk, data_dir).await?;
            identity
        }
    };
    // A killed process may have renamed it into place and no more.
    disk.sync_directory(data_dir).await?;
    if identity.restore.take().is_some() {
        // From here on another run of the restore would drop records.
        identity.write(disk, data_dir).await?;
    }
    if !identity.has_claimed {
        claim(&mut identity, disk, options).await?;
    }
    Ok(identity)
}

async fn claim(identity: &mut Identity, disk: &Disk, options: &Options) -> Result<(), StartError> {
    let (store, description) = (&*options.store, &options.description);
    let claim = async {
        if options.settings.tier.allows_unfenced {
            claim_any_prefix(store, identity.claim, identity.cluster_id, description).await
        } else {
            claim_prefix(store, identity.claim, identity.cluster_id, description).await.map(|()| true)
        }
    };
    let outcome = timeout(FIRST_PATIENCE, claim).await.ok_or(StartError::SilentBucket(options.remote.clone()))?;
    let is_fenced = outcome.map_err(|source| StartError::Prefix { remote: options.remote.clone(), source })?;
    if !identity.has_claimed || identity.is_unfenced == is_fenced {
        (identity.has_claimed, identity.is_unfenced) = (true, !is_fenced);
        identity.write(disk, &options.data_dir).await?;
    }
    Ok(())
}

/// Warns of a store that was accepted unfenced. Once that consent is withdrawn, the store has to prove itself.
pub(super) async fn check_fencing(identity: &mut Identity, disk: &Disk, options: &Options) -> Result<(), StartError> {
    if !identity.is_unfenced {
        return Ok(());
    }
    if !options.settings.tier.allows_unfenced {
        return claim(identity, disk, options).await;
    }
    tracing::warn!(
        "running unfenced: {} ignores conditional writes, so a second node or a late write can lose records there",
        options.remote
    );
    Ok(())
}

/// Whether the bucket confirms that the prefix is ours, or is silent. A node that has no use for its old prefix yet may
/// be pointed at an empty one.
pub(super) async fn check_prefix(
    identity: &mut Identity,
    disk: &Disk,
    options: &Options,
    may_move: bool,
) -> Result<bool, StartError> {
    let reason = match timeout(LATER_PATIENCE, firn_tier::check_prefix(&*options.store, identity.claim)).await {
        Some(Ok(())) => return Ok(true),
        Some(Err(PrefixError::Missing)) if may_move => return claim(identity, disk, options).await.map(|()| true),
        Some(Err(error @ PrefixError::Unreachable { .. })) => error.to_string(),
        Some(Err(source)) => return Err(StartError::Prefix { remote: options.remote.clone(), source }),
        None => "it does not answer".to_owned(),
    };
    tracing::warn!("serving without the bucket {} until it can be reached: {reason}", options.remote);
    Ok(false)
}
