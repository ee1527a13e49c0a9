//! The local copies of a partition's pages. One that is absent is no fault, as it is then read from the bucket.

use std::collections::BTreeMap;
use std::path::Path;

use firn_tier::{Copies, Flaw, Object, ObjectName, RemoteView, Step};

use super::tour::Tour;
use super::{ALL_OFFSETS, Audit};
use crate::{CheckError, Checker, Finding, Kind, Part, Subject, Tier, View};

pub(crate) async fn check_page_copies(checker: &Checker<impl Subject>, view: &View) -> Result<(), CheckError> {
    let Some((remote, directory)) = view.remote.as_ref().and_then(|it| Some((it, it.pages_directory()?))) else {
        return Ok(());
    };
    let audit = Audit { checker, view };
    let (suspects, foreign) = audit.suspect_pages(remote, &directory).await?;
    foreign.into_iter().for_each(|path| checker.foreign(Tier::Local, path));
    if !suspects.is_empty()
        && let Some(later) = audit.fresh().await?
    {
        let (mut confirmed, _) = audit.suspect_pages(&later, &directory).await?;
        confirmed.retain(|path, finding| suspects.get(path) == Some(finding));
        confirmed.into_values().for_each(|finding| checker.found(finding));
    }
    Ok(())
}

impl<S: Subject> Audit<'_, S> {
    /// By their paths; and the files that are not firn's.
    async fn suspect_pages(
        &self,
        remote: &RemoteView,
        directory: &Path,
    ) -> Result<(BTreeMap<String, Finding>, Vec<String>), CheckError> {
        let (mut unknown, mut suspects, mut foreign) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
        for entry in self.checker.disk.list(directory).await? {
            let path = directory.join(&entry.name);
            match ObjectName::parse(entry.name.strip_suffix(".new").unwrap_or(&entry.name)) {
                Some((name, Object::Page)) if !entry.is_directory => {
                    if !remote.is_in_flight(name) {
                        unknown.insert(name, path);
                    }
                }
                _ => foreign.push(path.display().to_string()),
            }
        }
        let mut suspect = |kind, path: String, offsets, detail| {
            let finding = self.finding(kind, Part::Page, path.clone(), detail);
            suspects.insert(path, Finding { tier: Tier::Local, offsets, ..finding });
        };
        let mut tour = Tour::within(self, remote, ALL_OFFSETS, Copies::Local);
        while let Some(step) = tour.next().await? {
            let Step::Page(page) = step else { continue };
            unknown.remove(&page.name);
            if !page.is_read() {
                unknown.retain(|name, _| !page.offsets.contains(&name.base_offset()));
            }
            if let (Some(Err(Flaw::Damaged(reason))), Some(path)) = (page.local, page.path) {
                suspect(Kind::Damaged, path.display().to_string(), Some(page.offsets), reason);
            }
        }
        // Without a head it is `remote.state` that is gone, and not the pages that are too many.
        for path in unknown.into_values().filter(|_| remote.has_head()) {
            let modified_ms = self.checker.disk.modified_ms(&path).await?;
            if modified_ms.is_some_and(|time_ms| self.checker.scope.is_past_grace(time_ms)) {
                suspect(Kind::Orphan, path.display().to_string(), None, "the head does not lead to it".into());
            }
        }
        Ok((suspects, foreign))
    }
}
