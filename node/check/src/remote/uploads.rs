//! Multipart uploads that nobody will finish.

use firn_store::Upload;
use firn_tier::{Object, Place};

use super::bucket::Standing;
use super::finding;
use crate::{CheckError, Checker, Finding, Kind, Part, Subject, Tier};

/// One counts if it is there before and after a view that does not know it.
pub(super) async fn check_uploads(checker: &Checker<impl Subject>, prefix: &str) -> Result<(), CheckError> {
    let mut suspects = Vec::new();
    checker.pace.admit(0).await;
    for (upload, begun_ms) in checker.store.list_dated_uploads(prefix).await? {
        if let Some(finding) = suspect(checker, &upload, begun_ms).await? {
            suspects.push((upload, finding));
        }
    }
    if !suspects.is_empty() {
        let later = checker.store.list_dated_uploads(prefix).await?;
        suspects.retain(|(upload, _)| later.contains_key(upload));
    }
    suspects.into_iter().for_each(|(_, finding)| checker.found(finding));
    Ok(())
}

async fn suspect(
    checker: &Checker<impl Subject>,
    upload: &Upload,
    begun_ms: Option<i64>,
) -> Result<Option<Finding>, CheckError> {
    let scope = &checker.scope;
    let foreign = || {
        if scope.has_all_topics() {
            checker.foreign(Tier::Remote, format!("{} (an unfinished upload)", upload.key));
        }
        Ok(None)
    };
    let Some(Place::Partition { topic, id, folder, object: Some((name, Object::Data)) }) = Place::of(&upload.key)
    else {
        return foreign();
    };
    // Where the store gives no time, only the node can tell that an upload is not under way.
    if !begun_ms.map_or(checker.data_dir.is_some() || scope.grace.is_zero(), |time_ms| scope.is_past_grace(time_ms)) {
        return Ok(None);
    }
    let catalog = checker.subject.catalog().await?;
    let topic = catalog.topic_by_id(id.topic).map_or(topic, |known| &known.name);
    let is_abandoned = match Standing::of(&catalog, id, folder) {
        Standing::Foreign => return foreign(),
        _ if !scope.has_topic(topic) => false,
        Standing::Deleted => false,
        Standing::UnknownTopic | Standing::UnknownPartition => true,
        Standing::Known => {
            checker.subject.view(id).await?.and_then(|view| view.remote).is_some_and(|it| !it.is_in_flight(name))
        }
    };
    let detail = format!("the upload {:?} is unfinished, and no offload will finish it", upload.id);
    let finding = finding(Kind::Orphan, Part::Upload, upload.key.clone(), detail);
    Ok(is_abandoned.then(|| Finding { topic: Some(topic.to_owned()), partition: Some(id), ..finding }))
}
