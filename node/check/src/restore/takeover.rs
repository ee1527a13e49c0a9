//! The new node's identity, and its taking of the prefix.

use firn_io::random_id;
use firn_records::Epoch;
use firn_tier::{Claim, Owner, PrefixError, claim_any_prefix, claim_prefix, read_owner, take_over_prefix};

use super::{Restore, RestoreError};
use crate::identity::BEFORE_START;
use crate::{Identity, RestoreStage};

impl Restore<'_> {
    /// The identity that an earlier run has stored, or else a new one, and the prefix's owner. It writes nothing.
    pub(super) async fn plan_takeover(&self) -> Result<(Identity, Owner), RestoreError> {
        let (data_dir, remote) = (self.data_dir.display(), self.remote);
        let stored = self.earlier_run().await?;
        let owner = read_owner(self.store).await.map_err(|error| match error {
            PrefixError::Missing => RestoreError::Refused(format!(
                "{remote} has no owner object, so no node has used it: check --remote, or put the object back"
            )),
            error => error.into(),
        })?;
        let claim = Claim { node: random_id(), epoch: Epoch(owner.claim.epoch.0.saturating_add(1)) };
        let new =
            Identity { cluster_id: owner.cluster_id, claim, has_claimed: true, is_unfenced: false, restore: None };
        let identity = stored.unwrap_or(new);
        if identity.cluster_id != owner.cluster_id {
            return Err(RestoreError::Refused(format!(
                "{data_dir} has a restore from another bucket than {remote}: name that one, or empty the directory"
            )));
        }
        if identity.claim != owner.claim && identity.claim.epoch != claim.epoch {
            return Err(RestoreError::Refused(format!(
                "another restore ({:?}, epoch {}) has taken {remote} since the one into {data_dir} began: use that \
                 node, or empty this directory and restore again",
                owner.description, owner.claim.epoch.0
            )));
        }
        Ok((identity, owner))
    }

    /// The identity that it has stored. Without one, the directory must be empty.
    async fn earlier_run(&self) -> Result<Option<Identity>, RestoreError> {
        let fault = match Identity::read_at_any_stage(self.disk, self.data_dir).await? {
            Some(identity) if identity.restore.is_some() => return Ok(Some(identity)),
            Some(identity) if identity.has_claimed => "holds a node".to_owned(),
            // A first start that the bucket refused leaves an identity that has never been used.
            _ => {
                let entries = self.disk.list(self.data_dir).await?;
                let mut names = entries.iter().map(|entry| entry.name.as_str());
                let Some(name) = names.find(|name| *name != "lost+found" && !BEFORE_START.contains(name)) else {
                    return Ok(None);
                };
                format!("is not empty, as it has {name:?}")
            }
        };
        let data_dir = self.data_dir.display();
        Err(RestoreError::Refused(format!("{data_dir} {fault}: restore into a new, empty --data-dir")))
    }

    pub(super) async fn take_over(&self, identity: &mut Identity, owner: &Owner) -> Result<(), RestoreError> {
        let Self { store, description, .. } = *self;
        identity.restore = Some(RestoreStage::Begun);
        self.disk.create_directory(self.data_dir).await?;
        identity.write(self.disk, self.data_dir).await?;
        take_over_prefix(store, owner, identity.claim, description).await?;
        // The bucket may have been copied to a store that is new to it.
        identity.is_unfenced = match self.allows_unfenced {
            true => !claim_any_prefix(store, identity.claim, identity.cluster_id, description).await?,
            false => claim_prefix(store, identity.claim, identity.cluster_id, description).await.map(|()| false)?,
        };
        Ok(())
    }
}
