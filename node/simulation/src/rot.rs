//! Damage to what has been stored: a flipped bit or a lost file, on the disk or in the bucket.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;

use firn_engine::Segment;
use firn_records::{Offset, PartitionId};

use crate::chance::{one_in, one_of};
use crate::machine::{Machine, Node};
use crate::tally::{Event, note};

#[derive(Clone, Debug)]
pub struct Rot {
    /// Those that it may make unreadable.
    pub offsets: Range<u64>,
    /// A path or a key.
    pub place: String,
}

/// Whether a place is a path, and not a key.
pub fn is_local(place: &str) -> bool {
    place.starts_with('/')
}

/// Those of either tier, but for the partitions whose pages cannot be read.
async fn sealed_segments(node: &Node) -> Vec<(PartitionId, Segment)> {
    let (partitions, mut sealed) = (node.model.borrow().partitions(), Vec::new());
    for id in partitions {
        let segments = node.engine().segments(id, Offset(0), usize::MAX).await.expect("the shards run");
        sealed.extend(segments.into_iter().flatten().filter(|segment| segment.is_sealed).map(|segment| (id, segment)));
    }
    sealed
}

impl Machine {
    /// Damages one file or object of any sealed segment, whether or not it has a second copy.
    pub async fn rot_anything(&self, node: &Node) {
        let (mut segments, only_offloaded) = (sealed_segments(node).await, fastrand::bool());
        segments.retain(|(_, segment)| segment.is_remote || !only_offloaded);
        let Some((id, segment @ Segment { summary, .. })) = fastrand::choice(segments) else { return };
        if let Some(place) = self.rot_segment(id, &segment, &[".log", ".log", ".index"]) {
            let rot = Rot { offsets: summary.base_offset.0..summary.end_offset.0, place };
            node.model.borrow_mut().partition(id).rot.push(rot);
        }
    }

    /// Damages a few things that can all be made again from what is left, and returns their places.
    pub async fn rot_harmlessly(&self, node: &Node) -> BTreeSet<String> {
        let (segments, files) = (sealed_segments(node).await, self.files());
        let kind = one_of(&["/head", ".page", "remote-pages/", "metadata/catalog", "owner"]);
        let all = self.bucket.objects.keys().into_iter().chain(files.iter().cloned());
        let other = fastrand::choice(Vec::from_iter(all.filter(|place| place.contains(kind))));
        // A page that has no local copy, as after a restore, is made again from the manifests below it.
        let page = other.as_ref().and_then(|place| place.rsplit('/').next()).filter(|name| name.contains(".page"));
        let needs_manifests = page.is_some_and(|name| !files.iter().any(|file| file.ends_with(name)));
        let segments = fastrand::choose_multiple(segments, if needs_manifests { 0 } else { 3 });
        let rot = |(id, segment): (PartitionId, Segment)| {
            let endings = [".index", ".manifest", ".log", ".log"];
            self.rot_segment(id, &segment, &endings[..if segment.is_local && segment.is_remote { 4 } else { 2 }])
        };
        let mut places = BTreeSet::from_iter(segments.into_iter().filter_map(rot));
        if let Some(place) = other {
            self.damage(&place, usize::MAX);
            places.insert(place);
        }
        places
    }

    /// Damages a file or object of the segment, with one of `endings`.
    fn rot_segment(&self, id: PartitionId, segment: &Segment, endings: &[&str]) -> Option<String> {
        let is_remote = segment.is_remote && (!segment.is_local || fastrand::bool());
        let (stem, ending) = (format!("{id}/{:020}", segment.summary.base_offset.0), one_of(endings));
        let places = if is_remote { self.bucket.objects.keys() } else { self.files() };
        let mut places = places.into_iter().filter(|place| place.contains(&stem) && place.ends_with(ending));
        // With two, one is on its way in or out, and it cannot be told which.
        let (Some(place), None) = (places.next(), places.next()) else { return None };
        // The frames may be followed by padding that nothing ever reads.
        let is_padded = !is_remote && ending == ".log";
        self.damage(&place, if is_padded { segment.summary.size_bytes as usize } else { usize::MAX });
        Some(place)
    }

    fn damage(&self, place: &str, within_bytes: usize) {
        let flip = |event, bytes: &mut Vec<u8>| {
            // The zeros that fill a file's last block are never read.
            let used_bytes = bytes.iter().rposition(|&byte| byte != 0 || !is_local(place)).map_or(1, |last| last + 1);
            let position = fastrand::usize(..used_bytes.min(within_bytes));
            bytes[position] ^= 1 << fastrand::u8(..8);
            note(event, format_args!("{place} at {position}"));
        };
        if is_local(place) {
            self.simulation.faults().edit(Path::new(place), |bytes| flip(Event::FlippedLocal, bytes));
        } else if one_in(4) && !place.starts_with("metadata/") {
            // A missing copy of metadata cannot always be told from one that is yet to be uploaded.
            self.bucket.objects.remove(place);
            note(Event::LostObject, place);
        } else {
            self.bucket.objects.damage(place, |bytes| flip(Event::FlippedRemote, bytes));
        }
    }

    /// Those of the present data directory.
    pub fn files(&self) -> Vec<String> {
        let files = self.simulation.faults().files().into_iter().filter(|path| path.starts_with(&self.data_dir));
        files.map(|path| path.display().to_string()).collect()
    }
}
