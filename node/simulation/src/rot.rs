//! Damage to what has been stored: a flipped bit or a lost file, on the disk or in the bucket.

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
    pub is_remote: bool,
    /// A path or a key.
    pub place: String,
}

/// Those of either tier, but for the partitions whose pages cannot be read.
pub async fn sealed_segments(node: &Node) -> Vec<(PartitionId, Segment)> {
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
        if let Some((id, segment)) = fastrand::choice(segments) {
            self.rot(node, id, &segment, &[".log", ".log", ".index"]);
        }
    }

    /// Damages a file or object of the segment, with one of `endings`.
    pub fn rot(&self, node: &Node, id: PartitionId, segment: &Segment, endings: &[&str]) -> Option<Rot> {
        let is_remote = segment.is_remote && (!segment.is_local || fastrand::bool());
        let (summary, ending) = (segment.summary, one_of(endings));
        let stem = format!("{id}/{:020}", summary.base_offset.0);
        let places = if is_remote { self.bucket.objects.keys() } else { self.files() };
        let mut places = places.into_iter().filter(|place| place.contains(&stem) && place.ends_with(ending));
        // With two, one is on its way in or out, and it cannot be told which.
        let (Some(place), None) = (places.next(), places.next()) else { return None };

        // A file may end in bytes that nothing ever reads.
        let used_bytes = if is_remote || ending != ".log" { usize::MAX } else { summary.size_bytes as usize };
        let flip = |bytes: &mut Vec<u8>| {
            let position = fastrand::usize(..bytes.len().min(used_bytes).max(1));
            bytes.get_mut(position).into_iter().for_each(|byte| *byte ^= 1 << fastrand::u8(..8));
            note(if is_remote { Event::FlippedRemote } else { Event::FlippedLocal }, format!("{place} at {position}"));
        };
        match is_remote {
            true if one_in(4) => {
                self.bucket.objects.remove(&place);
                note(Event::LostObject, &place);
            }
            true => self.bucket.objects.damage(&place, flip),
            false => self.simulation.faults().edit(Path::new(&place), flip),
        }
        let rot = Rot { offsets: summary.base_offset.0..summary.end_offset.0, is_remote, place };
        node.model.borrow_mut().partition(id).rot.push(rot.clone());
        Some(rot)
    }

    /// Those of the present data directory.
    pub fn files(&self) -> Vec<String> {
        let files = self.simulation.faults().files().into_iter().filter(|path| path.starts_with(&self.data_dir));
        files.map(|path| path.display().to_string()).collect()
    }
}
