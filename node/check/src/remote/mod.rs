//! Holds the bucket against what the metadata says it has.

mod bucket;
mod comparison;
mod contents;
mod head;
mod listing;
mod objects;
mod page_copies;
mod tour;
mod twin;
mod uploads;

use std::ops::Range;

use firn_records::Offset;
use firn_tier::{Flaw, Object, RemoteView};

pub(crate) use self::bucket::check_bucket;
pub(crate) use self::listing::Listing;
pub(crate) use self::page_copies::check_page_copies;
use crate::{CheckError, Checker, Finding, Kind, Part, Subject, Tier, View};

const ALL_OFFSETS: Range<Offset> = Offset(0)..Offset(u64::MAX);

/// The check of one partition.
struct Audit<'a, S> {
    checker: &'a Checker<S>,
    view: &'a View,
}

pub(crate) async fn check_remote(checker: &Checker<impl Subject>, view: &View) -> Result<(), CheckError> {
    let audit = Audit { checker, view };
    let is_head_sound = audit.check_head().await?;
    let Some(remote) = &view.remote else { return Ok(()) };
    let faulty = audit.check_objects(remote, is_head_sound).await?;
    if checker.scope.is_deep { audit.check_contents(remote, &faulty).await } else { Ok(()) }
}

impl<S: Subject> Audit<'_, S> {
    /// `None` if the partition is gone, or its head can no longer be told.
    async fn fresh(&self) -> Result<Option<RemoteView>, CheckError> {
        Ok(self.checker.subject.view(self.view.id).await?.and_then(|view| view.remote))
    }

    fn finding(&self, kind: Kind, part: Part, place: String, detail: String) -> Finding {
        let (topic, partition) = (Some(self.view.topic.name.clone()), Some(self.view.id));
        Finding { topic, partition, ..finding(kind, part, place, detail) }
    }
}

/// One in the bucket that is about no topic.
fn finding(kind: Kind, part: Part, place: String, detail: String) -> Finding {
    let (tier, readers) = (Tier::Remote, Vec::new());
    Finding { kind, part, tier, topic: None, partition: None, offsets: None, place, detail, readers }
}

fn kind_of(flaw: &Flaw) -> Kind {
    match flaw {
        Flaw::Missing => Kind::Missing,
        Flaw::Short { .. } => Kind::WrongSize,
        Flaw::Damaged(_) => Kind::Damaged,
    }
}

fn part_of(object: Object) -> Part {
    match object {
        Object::Data => Part::Segment,
        Object::Index => Part::Index,
        Object::Manifest => Part::Manifest,
        Object::Page => Part::Page,
    }
}
