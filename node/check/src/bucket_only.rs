//! A bucket without its node, which may be running elsewhere.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use firn_catalog::{CATALOG_OBJECT, Catalog, CatalogSettings, TopicSettings, decode_table};
use firn_log::Records;
use firn_records::PartitionId;
use firn_store::{Entry, Store};
use firn_tier::{Keys, Place, PrefixError, RemoteView, TierError, get_metadata, read_owner};

use crate::{CheckError, Subject, View};

pub struct BucketOnly {
    store: Arc<dyn Store>,
    keys: Option<Keys>,
    settings: CatalogSettings,
    defaults: TopicSettings,
    /// As it was last read.
    catalog: RefCell<Option<Arc<Catalog>>>,
    viewed: RefCell<BTreeSet<PartitionId>>,
}

impl BucketOnly {
    /// Refuses a prefix that no node has used.
    pub async fn open(
        store: Arc<dyn Store>,
        keys: Option<Keys>,
        settings: CatalogSettings,
        defaults: TopicSettings,
    ) -> Result<Self, CheckError> {
        let is_firns = |entry: &Entry| Place::of(&entry.key).is_some();
        match read_owner(&*store).await {
            Err(PrefixError::Unreachable(error)) => return Err(error.into()),
            Err(PrefixError::Missing) if !store.list("", None).await?.entries.iter().any(is_firns) => {
                return Err(CheckError::Refused("the bucket prefix holds nothing of firn's: check its URL".into()));
            }
            _ => {}
        }
        Ok(Self { store, keys, settings, defaults, catalog: RefCell::default(), viewed: RefCell::default() })
    }
}

impl Subject for BucketOnly {
    /// Empty if the copy is missing or damaged, which the check of the bucket reports.
    async fn catalog(&self) -> Result<Arc<Catalog>, CheckError> {
        let records = match get_metadata(&*self.store, self.keys.as_ref(), CATALOG_OBJECT).await {
            Err(TierError::Damaged(_)) => Records::default(),
            outcome => outcome?.and_then(|body| decode_table(&body).ok()).unwrap_or_default(),
        };
        let (catalog, _) = Catalog::load(&records, self.settings.clone(), self.defaults.clone()).map_err(|reason| {
            CheckError::Refused(format!("cannot use metadata/{CATALOG_OBJECT} in the bucket: {reason}"))
        })?;
        Ok(self.catalog.borrow_mut().insert(Arc::new(catalog)).clone())
    }

    async fn view(&self, id: PartitionId) -> Result<Option<View>, CheckError> {
        // Only a second view tests a suspicion, and needs to know of a deletion since.
        let is_first = self.viewed.borrow_mut().insert(id);
        let kept = self.catalog.borrow().clone().filter(|_| is_first);
        let catalog = match kept {
            Some(catalog) => catalog,
            None => self.catalog().await?,
        };
        let Some(topic) = catalog.topic_of(id) else {
            return Ok(None);
        };
        let remote = RemoteView::from_bucket(&*self.store, id, id.folder(&topic.name)).await?.ok();
        Ok(Some(View { topic: topic.clone(), id, local: None, remote }))
    }
}
