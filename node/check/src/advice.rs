//! What to do about a finding, in a sentence. docs/check.md has the long form, under the same name.

use crate::{Finding, Kind, Part, Tier};

/// Findings that call for the same steps.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Advice {
    /// The heading of its entry in the runbook.
    pub runbook: &'static str,
    pub text: &'static str,
}

impl Finding {
    pub fn advice(&self) -> Advice {
        Advice::of(self.kind, self.part, self.tier)
    }
}

impl Advice {
    pub fn of(kind: Kind, part: Part, tier: Tier) -> Self {
        let (runbook, text) = match (kind, part, tier) {
            (_, Part::Upload, _) => ("Abandoned upload", "It is billed, and no record is at risk. --repair aborts it."),
            (Kind::Orphan, ..) | (_, Part::Folder, _) => (
                "Orphan",
                "Nothing refers to it. --repair deletes it, so first copy what an earlier node left, if you want it.",
            ),
            (Kind::Gap, ..) => (
                "Gap",
                "Readers get an error here. Put back any file or object that held these offsets, and run --repair.",
            ),
            (Kind::Overlap, ..) => {
                ("Overlap", "Delete nothing. Compare both segments with `firn inspect`, and look for a second writer.")
            }
            (Kind::Mismatch, Part::Segment, _) => (
                "Copies that differ",
                "Both copies are sound. Compare them with `firn inspect`, delete the wrong one, and run --repair.",
            ),
            (_, Part::Segment, Tier::Local) => (
                "Local segment",
                "--repair rewrites it from the bucket. Without a copy there, put a backup back, or add --accept-loss.",
            ),
            (_, Part::Segment, Tier::Remote) => (
                "Remote segment",
                "--repair uploads it again while a local copy is left. Otherwise bring back an earlier version of the \
                 object, or add --accept-loss.",
            ),
            (_, Part::Index, _) => ("Index", "No record is lost. --repair rebuilds it."),
            (_, Part::Manifest, _) => ("Manifest", "Reads go on, but a restore may need it. --repair rebuilds it."),
            (_, Part::Page, _) => ("Page", "--repair rebuilds it from its other copy, or from the manifests."),
            (_, Part::Head, _) => (
                "Head",
                "Make sure that no other node writes here. --repair rebuilds it from the node's copy, or the manifests.",
            ),
            (_, Part::State, _) => {
                ("Remote state", "With the node stopped, --repair rebuilds it from the bucket's head.")
            }
            (_, Part::Journal, _) => {
                ("Journal", "The node cannot start. Copy the journal folder, and then --repair says what can be saved.")
            }
            (_, Part::Metadata, _) => ("Metadata", "A restore needs it. --repair uploads it again from the node."),
            (_, Part::Owner, _) => {
                ("Owner", "Make sure that this is the node's own prefix. Then --repair writes the object again.")
            }
        };
        Self { runbook, text }
    }
}
