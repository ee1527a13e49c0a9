//! What a repair does about one finding, and how that went.

use std::ops::Range;

use firn_io::{DiskError, Stopped};
use firn_log::{MendError, ReadError};
use firn_records::Offset;
use firn_tier::{PrefixError, TierError};

use crate::{CheckError, Finding, Kind, Part, Tier};

/// What the operator has allowed. The default allows only a plan.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Consent {
    pub acts: bool,
    /// Records of which no copy is left may be given up.
    pub accepts_loss: bool,
}

/// In the order in which they are taken: what tells where things are comes before those things, and deletion last.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Action {
    SalvageJournal,
    RewriteOwner,
    RebuildState,
    RebuildHead,
    RebuildPages,
    UploadMetadata,
    /// The remote copy is replaced by the local one.
    UploadAgain,
    /// The local copy is replaced by the remote one.
    FallBack,
    /// Each copy that there is is replaced by the sound frames of both.
    KeepSoundFrames,
    RebuildIndex,
    RebuildManifest,
    CloseGap,
    AbortUpload,
    Delete,
    /// It takes a person's judgement.
    Nothing,
}

#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Outcome {
    Planned,
    Done,
    /// A second look found nothing to mend.
    Needless,
    /// It would give up records, and that has not been allowed.
    NeedsConsent,
    /// Another fault has to be mended first.
    Waits(String),
    /// It cannot be done, or not in this way of running.
    Refused(String),
    /// The disk or the bucket failed. Another attempt may succeed.
    Failed(String),
}

#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Step {
    /// For a segment its offsets are the whole segment's, and it stands for the others that the step mends.
    pub finding: Finding,
    pub action: Action,
    /// The offsets that it gives up.
    pub lost: Vec<Range<Offset>>,
    /// What else the operator should know, such as a loss that has no offsets.
    pub notes: Vec<String>,
    pub outcome: Outcome,
}

/// `Err` says why a step went no further.
pub type Attempt<T = ()> = Result<T, Outcome>;

impl Step {
    /// With the action that the finding suggests. A closer look may choose another.
    pub(super) fn new(finding: Finding) -> Self {
        let action = match (finding.kind, finding.part, finding.tier) {
            (Kind::Orphan, Part::Upload, _) => Action::AbortUpload,
            (Kind::Orphan, ..) => Action::Delete,
            (Kind::Gap, ..) => Action::CloseGap,
            (Kind::Overlap, ..) | (Kind::Mismatch, Part::Segment, _) | (_, Part::Upload | Part::Folder, _) => {
                Action::Nothing
            }
            (_, Part::Segment, Tier::Local) => Action::FallBack,
            (_, Part::Segment, Tier::Remote) => Action::UploadAgain,
            (_, Part::Index, _) => Action::RebuildIndex,
            (_, Part::Manifest, _) => Action::RebuildManifest,
            (_, Part::Page, _) => Action::RebuildPages,
            (_, Part::Head, _) => Action::RebuildHead,
            (_, Part::State, _) => Action::RebuildState,
            (_, Part::Journal, _) => Action::SalvageJournal,
            (_, Part::Metadata, _) => Action::UploadMetadata,
            (_, Part::Owner, _) => Action::RewriteOwner,
        };
        Self { finding, action, lost: Vec::new(), notes: Vec::new(), outcome: Outcome::Planned }
    }

    /// Whether `later`, which comes after it in a plan, would only do the same again.
    pub(super) fn covers(&self, later: &Step) -> bool {
        let (this, that) = (&self.finding, &later.finding);
        let is_within = match (&this.offsets, &that.offsets) {
            (Some(these), Some(those)) => these.contains(&those.start),
            _ => false,
        };
        this.partition == that.partition
            && match self.action {
                Action::SalvageJournal | Action::RebuildState | Action::RebuildHead | Action::RebuildPages => {
                    self.action == later.action
                }
                Action::UploadAgain | Action::FallBack => {
                    later.action.is_of_segment() && is_within && this.tier == that.tier
                }
                Action::KeepSoundFrames => later.action.is_of_segment() && is_within,
                _ => false,
            }
    }
}

impl Consent {
    /// Passes only if the step is to be taken now. Nothing may be written before it has.
    pub fn allows(self, loses: bool) -> Attempt {
        match (loses && !self.accepts_loss, self.acts) {
            (true, _) => Err(Outcome::NeedsConsent),
            (false, false) => Err(Outcome::Planned),
            (false, true) => Ok(()),
        }
    }
}

impl Action {
    pub const ALL: [Self; 15] = [
        Self::SalvageJournal,
        Self::RewriteOwner,
        Self::RebuildState,
        Self::RebuildHead,
        Self::RebuildPages,
        Self::UploadMetadata,
        Self::UploadAgain,
        Self::FallBack,
        Self::KeepSoundFrames,
        Self::RebuildIndex,
        Self::RebuildManifest,
        Self::CloseGap,
        Self::AbortUpload,
        Self::Delete,
        Self::Nothing,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::SalvageJournal => "salvage_journal",
            Self::RewriteOwner => "rewrite_owner",
            Self::RebuildState => "rebuild_state",
            Self::RebuildHead => "rebuild_head",
            Self::RebuildPages => "rebuild_pages",
            Self::UploadMetadata => "upload_metadata",
            Self::UploadAgain => "upload_again",
            Self::FallBack => "fall_back",
            Self::KeepSoundFrames => "keep_sound_frames",
            Self::RebuildIndex => "rebuild_index",
            Self::RebuildManifest => "rebuild_manifest",
            Self::CloseGap => "close_gap",
            Self::AbortUpload => "abort_upload",
            Self::Delete => "delete",
            Self::Nothing => "nothing",
        }
    }

    pub fn is_of_segment(self) -> bool {
        (Self::UploadAgain..=Self::RebuildManifest).contains(&self)
    }
}

impl Outcome {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Planned => "planned",
            Self::Done => "done",
            Self::Needless => "needless",
            Self::NeedsConsent => "needs_accept_loss",
            Self::Waits(_) => "waits",
            Self::Refused(_) => "refused",
            Self::Failed(_) => "failed",
        }
    }

    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Waits(reason) | Self::Refused(reason) | Self::Failed(reason) => Some(reason),
            _ => None,
        }
    }
}

macro_rules! failures {
    ($($error:ty),*) => {$(
        impl From<$error> for Outcome {
            fn from(error: $error) -> Self {
                Self::Failed(error.to_string())
            }
        }
    )*};
}
failures!(CheckError, DiskError, MendError, PrefixError, ReadError, Stopped, TierError, firn_store::Error);
