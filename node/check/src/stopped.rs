//! The data directory of a node that is not running, as its next start would find it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use firn_catalog::{Catalog, CatalogSettings, TABLE, TopicSettings};
use firn_io::Disk;
use firn_log::{Bounds, Damage, JOURNAL_FOLDER, LocalView, Records, Survey, TOPICS_FOLDER, Table, survey};
use firn_records::{Offset, PartitionId};
use firn_tier::RemoteView;

use crate::{CheckError, Subject, View};

pub struct Stopped {
    disk: Disk,
    data_dir: PathBuf,
    survey: Survey,
    catalog: Arc<Catalog>,
}

impl Stopped {
    /// Reads the journals, and changes nothing. The caller sees to it that no node starts meanwhile.
    pub async fn open(
        disk: &Disk,
        data_dir: &Path,
        settings: CatalogSettings,
        defaults: TopicSettings,
    ) -> Result<Self, CheckError> {
        let mut survey = survey(disk, data_dir).await?;
        let (catalog, _) = Catalog::load(survey.tables.entry(TABLE).or_default(), settings, defaults)
            .map_err(|why| CheckError::Refused(format!("cannot read the catalog of {}: {why}", data_dir.display())))?;
        let is_known = |id: PartitionId| catalog.deleted().contains_key(&id.topic) || catalog.topic_of(id).is_some();
        if survey.damage.is_empty()
            && let Some(unknown) = survey.partitions.iter().find(|view| !is_known(view.id))
        {
            let reason = format!("the catalog lacks {}, which a journal holds", unknown.folder);
            survey.damage.push(Damage { path: data_dir.join(JOURNAL_FOLDER), reason, lost: Vec::new() });
        }
        Ok(Self { disk: disk.clone(), data_dir: data_dir.to_owned(), survey, catalog: Arc::new(catalog) })
    }

    /// The keyed records, but for those of a damaged journal.
    pub fn tables(&self) -> &BTreeMap<Table, Records> {
        &self.survey.tables
    }

    /// A node can stop between making a topic and making its partitions, which are then empty.
    fn local(&self, id: PartitionId, folder: String) -> LocalView {
        match self.survey.partitions.binary_search_by_key(&id, |view| view.id) {
            Ok(place) => self.survey.partitions[place].clone(),
            Err(_) => {
                let directory = self.data_dir.join(TOPICS_FOLDER).join(&folder);
                let bounds = Bounds { start: Offset(0), local: Offset(0), end: Offset(0) };
                LocalView { id, folder, directory, bounds, segments: Vec::new(), owners: Default::default() }
            }
        }
    }
}

impl Subject for Stopped {
    async fn catalog(&self) -> Result<Arc<Catalog>, CheckError> {
        Ok(self.catalog.clone())
    }

    async fn view(&self, id: PartitionId) -> Result<Option<View>, CheckError> {
        let Some(topic) = self.catalog.topic_of(id) else {
            return Ok(None);
        };
        let local = self.local(id, id.folder(&topic.name));
        let remote = RemoteView::from_disk(&self.disk, id, local.folder.clone(), local.directory.clone()).await?;
        Ok(Some(View { topic: topic.clone(), id, local: Some(local), remote: remote.ok() }))
    }

    fn damage(&self) -> &[Damage] {
        &self.survey.damage
    }
}
