//! Each kind of fault in each tier: on a stopped node and a running one, plain and compressed with encryption.

use std::ops::Range;

use firn_check::Action::{self, *};
use firn_check::Kind::*;
use firn_check::Part::*;
use firn_check::Tier::*;
use firn_check::{Consent, Outcome, Repair};
use firn_records::{PartitionId, TopicId};
use firn_store::Store;

use crate::world::*;

/// Within the fourth record of a segment.
const FOURTH: usize = 64 + 3 * 2102 + 1000;

struct Case {
    end: u64,
    found: Vec<Sighting>,
    actions: Vec<Action>,
    lost: Vec<Range<u64>>,
    /// A running node has in memory what the fault takes away.
    is_stopped_only: bool,
}

fn case(found: &[Sighting], actions: &[Action]) -> Case {
    let mut found = found.to_vec();
    found.sort();
    Case { end: SHORT, found, actions: actions.to_vec(), lost: Vec::new(), is_stopped_only: false }
}

impl Case {
    fn paged(self) -> Self {
        Self { end: PAGED, ..self }
    }

    fn losing(self, offsets: Range<u64>) -> Self {
        Self { lost: vec![offsets], ..self }
    }

    fn stopped(self) -> Self {
        Self { is_stopped_only: true, ..self }
    }

    fn after(self, plant: impl AsyncFn(&World)) {
        for is_packed in [false, true] {
            let world = World::new(self.end, is_packed);
            world.run(async {
                plant(&world).await;
                self.repair(&world, "/", async |consent| world.repair_stopped(deep(), consent).await).await;
            });
            self.verify_after_power_loss(&world);
            if self.is_stopped_only {
                continue;
            }
            let world = World::new(self.end, is_packed);
            world.machine.run(2, async |rig| {
                rig.settled(world.orders).await;
                plant(&world).await;
                self.repair(&world, "/data/topics", async |it| rig.engine.repair(deep(), it).await.unwrap()).await;
                assert_eq!(world.unread(&rig).await, self.lost);
            });
            self.verify_after_power_loss(&world);
        }
    }

    async fn repair(&self, world: &World, watched: &str, repair: impl AsyncFn(Consent) -> Repair) {
        let before = world.contents(watched);
        let plan = repair(PLAN).await;
        assert_eq!(sightings(&plan.before), self.found, "{:#?}", plan.before.findings);
        assert!(world.contents(watched) == before, "a plan changes nothing");
        assert!(!plan.steps.is_empty() && plan.steps.iter().all(|step| step.outcome != Outcome::Done), "{plan:#?}");

        let mut last = repair(ACT).await;
        if !self.lost.is_empty() {
            assert!(last.steps.iter().any(|step| step.outcome == Outcome::NeedsConsent), "{last:#?}");
            assert!(!last.after.is_clean());
            last.steps.retain(|step| step.outcome == Outcome::Done);
            assert_eq!(lost(&last), []);
            let accepted = repair(ACCEPT).await;
            last = Repair { steps: [last.steps, accepted.steps].concat(), ..accepted };
        }
        assert!(last.after.is_clean() && last.steps.iter().all(|step| step.outcome == Outcome::Done), "{last:#?}");
        assert_eq!(Vec::from_iter(last.steps.iter().map(|step| step.action)), self.actions);
        assert_eq!(lost(&last), self.lost);
    }

    fn verify_after_power_loss(&self, world: &World) {
        world.machine.simulation.faults().lose_power();
        world.machine.run(3, async |rig| {
            assert_eq!(world.unread(&rig).await, self.lost);
            rig.append(world.orders, self.end..self.end + 30).await;
            let (_, _, offloaded) = rig.settled(world.orders).await;
            assert!(offloaded >= Some(self.end + 15), "offload goes on: {offloaded:?}");
            let report = rig.engine.check(deep()).await.unwrap();
            assert!(report.is_clean(), "{report:#?}");
        });
    }
}

#[test]
fn a_sound_node_has_no_findings_and_is_left_alone() {
    let world = World::new(SHORT, true);
    let before = world.contents("/");
    let repair = world.run(world.repair_stopped(deep(), ACCEPT));
    assert!(repair.before.is_clean() && repair.steps.is_empty(), "{repair:#?}");
    assert!(world.contents("/") == before);
    assert_eq!(world.machine.run(1, async |rig| rig.settled(world.orders).await), (0, LOCAL, Some(79)));
}

#[test]
fn a_remote_segment_is_uploaded_again_from_its_local_copy() {
    let case = |kind| case(&[(Remote, kind, Segment)], &[UploadAgain]);
    case(Missing).after(async |it| it.remove_object(&it.key(70, ".log")));
    case(Damaged).after(async |it| it.flip_object(&it.key(70, ".log")));
    case(WrongSize).after(async |it| it.machine.store.damage(&it.key(70, ".log"), |bytes| bytes.truncate(100)));
    case(WrongSize).after(async |it| it.machine.store.damage(&it.key(70, ".log"), |bytes| bytes.push(0)));
}

#[test]
fn a_local_segment_falls_back_on_its_remote_copy() {
    let case = |kind| case(&[(Local, kind, Segment)], &[FallBack]);
    case(Missing).after(async |it| it.remove_file(&it.file(60, "log")).await);
    case(Damaged).after(async |it| it.flip_file(&it.file(60, "log"), FOURTH));
    case(Damaged).after(async |it| it.flip_file(&it.file(60, "log"), 20));
    case(WrongSize).after(async |it| it.edit_file(&it.file(60, "log"), |bytes| bytes.truncate(8192)));
}

#[test]
fn an_index_is_rebuilt_in_either_tier() {
    let case = |tier, kind| case(&[(tier, kind, Index)], &[RebuildIndex]);
    case(Remote, Missing).after(async |it| it.remove_object(&it.key(10, ".index")));
    case(Remote, Damaged).after(async |it| it.flip_object(&it.key(10, ".index")));
    case(Remote, WrongSize).after(async |it| it.machine.store.damage(&it.key(10, ".index"), |it| it.push(1)));
    case(Local, Missing).after(async |it| it.remove_file(&it.untiered_file(10, "index")).await);
    case(Local, Damaged).after(async |it| it.flip_file(&it.untiered_file(10, "index"), 40));
}

#[test]
fn a_manifest_is_rebuilt() {
    let case = |kind| case(&[(Remote, kind, Manifest)], &[RebuildManifest]);
    case(Missing).after(async |it| it.remove_object(&it.key(10, ".manifest")));
    case(Damaged).after(async |it| it.flip_object(&it.key(10, ".manifest")));
}

#[test]
fn a_segment_that_has_lost_both_index_and_manifest_is_uploaded_again() {
    case(&[(Remote, Missing, Index), (Remote, Missing, Manifest)], &[UploadAgain])
        .after(async |it| [".index", ".manifest"].iter().for_each(|ending| it.remove_object(&it.key(70, ending))));
}

#[test]
fn a_page_is_rebuilt_from_its_other_copy() {
    let case = |tier, kind| case(&[(tier, kind, Page)], &[RebuildPages]).paged();
    case(Remote, Missing).after(async |it| it.remove_object(&it.key(10, ".page1")));
    case(Local, Damaged).after(async |it| it.flip_file(&it.file_ending(".page1"), 100));
}

#[test]
fn a_page_is_rebuilt_from_the_manifests_and_what_it_hid_is_mended_next() {
    case(&[(Remote, Damaged, Page)], &[RebuildPages, RebuildIndex]).paged().after(async |it| {
        it.flip_object(&it.key(10, ".page1"));
        it.remove_file(&it.file_ending(".page1")).await;
        it.remove_object(&it.key(100, ".index"));
    });
}

#[test]
fn a_head_is_rebuilt_from_the_nodes_copy() {
    let case = |kind| case(&[(Remote, kind, Head)], &[RebuildHead]);
    case(Missing).after(async |it| it.remove_object(&it.head()));
    case(Damaged).after(async |it| it.flip_object(&it.head()));
}

#[test]
fn the_remote_state_is_rebuilt() {
    let case = |kind| case(&[(Local, kind, State)], &[RebuildState]);
    case(Missing).after(async |it| it.remove_file(&it.state()).await);
    case(Damaged).after(async |it| it.flip_file(&it.state(), 100));
}

#[test]
fn a_head_and_its_copy_are_rebuilt_from_the_manifests() {
    case(&[(Local, Missing, State), (Remote, Missing, Head)], &[RebuildState]).paged().stopped().after(async |it| {
        it.remove_object(&it.head());
        it.remove_file(&it.state()).await;
        it.remove_file(&it.file_ending(".page1")).await;
        it.remove_object(&it.key(10, ".page1"));
    });
}

#[test]
fn metadata_is_uploaded_again() {
    let case = |kind| case(&[(Remote, kind, Metadata)], &[UploadMetadata]);
    case(Missing).after(async |it| it.remove_object("metadata/catalog"));
    case(Damaged).after(async |it| it.flip_object("metadata/catalog"));
    case(Damaged).after(async |it| it.machine.store.insert("metadata/groups-03", "rot"));
    case(Damaged).after(async |it| it.machine.store.insert("metadata/partitions-15", "rot"));
}

#[test]
fn the_owner_is_written_again() {
    let case = |kind| case(&[(Remote, kind, Owner)], &[RewriteOwner]);
    case(Missing).after(async |it| it.remove_object("owner"));
    case(Damaged).after(async |it| it.flip_object("owner"));
}

#[test]
fn a_lost_roster_is_salvaged_without_loss() {
    case(&[(Local, Damaged, Journal)], &[SalvageJournal])
        .stopped()
        .after(async |it| it.flip_file(&it.file_ending("roster"), 30));
}

#[test]
fn evicted_records_outlive_the_loss_of_the_journals_with_a_stale_or_damaged_head() {
    for is_head_damaged in [false, true] {
        let world = World::new(SHORT, false);
        let stale = world.edit_file(&world.state(), |bytes| bytes.clone());
        world.machine.run(2, async |rig| {
            rig.append(world.orders, SHORT..145).await;
            rig.settled(world.orders).await;
        });
        world.run(async {
            let files = world.machine.simulation.faults().files();
            for path in files.iter().filter(|path| path.extension().is_some_and(|it| it == "journal")) {
                world.remove_file(path).await;
            }
            if is_head_damaged {
                world.flip_object(&world.head());
                world.remove_file(&world.state()).await;
            } else {
                world.put_file(&world.state(), &stale).await;
            }
            let repair = world.repair_stopped(deep(), ACCEPT).await;
            assert!(repair.after.is_clean(), "{repair:#?}");
        });
        world.machine.run(1, async |rig| assert_eq!(rig.read_past_gaps(world.orders, 0).await.unwrap().0[0], 0));
    }
}

#[test]
fn remote_orphans_are_deleted_and_abandoned_uploads_aborted() {
    let name = |it: &World, ending: &str| format!("{}/{:020}-{}.{ending}", it.folder(), 20, "ab".repeat(16));
    case(&[(Remote, Orphan, Segment)], &[Delete])
        .after(async |it| ["log", "index"].iter().for_each(|ending| it.machine.store.insert(&name(it, ending), "x")));
    case(&[(Remote, Orphan, Page)], &[Delete]).after(async |it| it.machine.store.insert(&name(it, "page1"), "x"));
    case(&[(Remote, Orphan, Upload)], &[AbortUpload])
        .after(async |it| drop(it.machine.store.begin_upload(&name(it, "log")).await.unwrap()));
    let deleted = PartitionId { topic: TopicId([7; 16]), index: 0 }.folder("deleted");
    case(&[(Remote, Orphan, Folder)], &[Delete])
        .after(async |it| it.machine.store.insert(&format!("{deleted}/head"), "x"));
}

#[test]
fn local_orphans_are_deleted() {
    case(&[(Local, Orphan, Segment)], &[Delete]).after(async |it| it.put_file(&it.file(20, "log"), b"x").await);
    let deleted = PartitionId { topic: TopicId([7; 16]), index: 0 }.folder("deleted");
    let path = format!("/data/topics/{deleted}/{:020}.log", 0);
    case(&[(Local, Orphan, Folder)], &[Delete]).after(async |it| it.put_file(path.as_ref(), b"x").await);
}

#[test]
fn an_evicted_segment_that_is_lost_becomes_a_gap() {
    let case = |kind| case(&[(Remote, kind, Segment)], &[KeepSoundFrames]).losing(10..20);
    case(Missing).after(async |it| it.remove_object(&it.key(10, ".log")));
    case(Damaged).after(async |it| it.machine.store.damage(&it.key(10, ".log"), |it| it[100..].fill(7)));
    case(Missing).paged().after(async |it| it.remove_object(&it.key(10, ".log")));
}

#[test]
fn a_segment_that_was_only_local_loses_no_more_than_is_damaged() {
    let case = |kind| case(&[(Local, kind, Segment)], &[KeepSoundFrames]);
    case(Damaged).losing(13..14).after(async |it| it.flip_file(&it.untiered_file(10, "log"), FOURTH));
    case(Missing).losing(10..20).after(async |it| it.remove_file(&it.untiered_file(10, "log")).await);
    case(WrongSize).losing(13..20).after(async |it| it.edit_file(&it.untiered_file(10, "log"), |it| it.truncate(8192)));
}

#[test]
fn a_segment_that_is_damaged_in_both_tiers_loses_what_neither_has() {
    case(&[(Local, Damaged, Segment), (Remote, Missing, Segment)], &[KeepSoundFrames]).losing(63..64).after(
        async |it| {
            it.flip_file(&it.file(60, "log"), FOURTH);
            it.remove_object(&it.key(60, ".log"));
        },
    );
}

#[test]
fn a_gap_between_the_tiers_is_closed() {
    case(&[(Local, Missing, State), (Remote, Missing, Head)], &[RebuildState, CloseGap])
        .losing(40..LOCAL)
        .stopped()
        .after(async |it| {
            it.remove_object(&it.head());
            it.remove_file(&it.state()).await;
            for base in [40, 50, 60, 70] {
                [".log", ".index", ".manifest"].iter().for_each(|ending| it.remove_object(&it.key(base, ending)));
            }
        });
}

#[test]
fn a_gap_at_the_start_of_the_log_moves_the_start() {
    case(&[(Local, Missing, State), (Remote, Missing, Head)], &[RebuildState, CloseGap]).losing(0..10).stopped().after(
        async |it| {
            it.remove_object(&it.head());
            it.remove_file(&it.state()).await;
            [".log", ".index", ".manifest"].iter().for_each(|ending| it.remove_object(&it.key(0, ending)));
        },
    );
}
