//! Reading past damage, and mending a running log.

use std::ops::Range;
use std::path::{Path, PathBuf};

use firn_io::sim::Simulation;
use firn_io::{Disk, wall_ms};
use firn_log::{Frame, LocalFrames, LocalView, MendError, Stretch, survey};
use firn_records::{Batch, BatchBuilder, Codec, Epoch, Offset};

use crate::rig::{KIB, Rig, batch, files, mark_of, small};

/// One sealed segment of records `0..count`.
async fn sealed(simulation: &Simulation, count: u64, size_bytes: usize) -> Rig {
    let mut rig = Rig::start(small(simulation.disk()), 1).await.unwrap();
    rig.segment_bytes = u64::MAX;
    for mark in 0..count {
        rig.stage(0, batch(mark, size_bytes, Some(mark as i32))).unwrap();
        rig.acknowledged(0).await.unwrap();
    }
    seal(&rig).await;
    rig
}

async fn seal(rig: &Rig) {
    let (log, partition) = rig.open(0);
    log.seal_now(&partition).await.unwrap();
}

fn view(rig: &Rig) -> LocalView {
    rig.open(0).1.view()
}

/// Of the first segment, and whether it has a flaw.
async fn stretches(disk: &Disk, view: &LocalView) -> (Vec<Stretch>, bool) {
    let segment = &view.segments[0];
    let mut frames = LocalFrames::open(disk, view, segment).await.unwrap();
    let (mut all, mut reached) = (Vec::new(), segment.summary.base_offset);
    while let Some(stretch) = frames.next().await.unwrap() {
        assert_eq!(std::mem::replace(&mut reached, stretch.offsets().end), stretch.offsets().start);
        if let Stretch::Sound { frames, .. } = &stretch {
            frames
                .iter()
                .filter(|frame| frame.batch.record_count() > 0)
                .for_each(|frame| assert_eq!(mark_of(&frame.batch), frame.batch.base_offset().0));
        }
        all.push(stretch);
    }
    assert_eq!(reached, segment.summary.end_offset);
    (all, frames.flaw().is_some())
}

fn lost(stretches: &[Stretch]) -> Vec<u64> {
    let lost = stretches.iter().filter(|stretch| matches!(stretch, Stretch::Lost { .. })).map(Stretch::offsets);
    lost.flat_map(|offsets| offsets.start.0..offsets.end.0).collect()
}

/// Where a record's value is in its file.
fn value_of(simulation: &Simulation, path: &Path, mark: u64) -> usize {
    let value = (!mark).to_le_bytes().repeat(4);
    simulation.faults().edit(path, |bytes| bytes.windows(value.len()).position(|window| window == value)).unwrap()
}

/// Replaces the first segment by what can be read of it.
async fn rewrite(rig: &Rig, disk: &Disk) {
    let (log, partition) = rig.open(0);
    let mut rewrite = log.rewrite(&partition, Offset(0)).await.unwrap();
    for stretch in stretches(disk, &view(rig)).await.0 {
        rewrite.push(stretch).await.unwrap();
    }
    rewrite.commit().await.unwrap();
}

/// The marks that a reader gets, going past gaps.
async fn readable(rig: &Rig) -> Vec<u64> {
    let (mut marks, mut offset) = (Vec::new(), 0);
    while offset < view(rig).bounds.end.0 {
        let batches = rig.read(0, offset, 100 * KIB).await.unwrap();
        offset = batches.last().unwrap().end_offset().0;
        marks.extend(batches.iter().filter(|batch| batch.record_count() > 0).map(mark_of));
    }
    marks
}

fn all_but(count: u64, gaps: &[Range<u64>]) -> Vec<u64> {
    (0..count).filter(|mark| !gaps.iter().any(|gap| gap.contains(mark))).collect()
}

#[test]
fn any_flipped_byte_is_noticed_and_costs_at_most_its_own_frame() {
    let simulation = Simulation::new(1);
    let test = async {
        let (view, disk) = (view(&sealed(&simulation, 5, 40).await), simulation.disk());
        let segment = &view.segments[0];
        let frame_bytes = segment.summary.size_bytes / 5;
        for has_index in [true, false] {
            for position in (0..64 + 5 * frame_bytes + 40).chain([4095]) {
                let flip = |bytes: &mut Vec<u8>| bytes[position as usize] ^= 1 << (position % 8);
                simulation.faults().edit(&segment.log_path, flip);
                let (found, has_flaw) = stretches(&disk, &view).await;
                let hit = position.checked_sub(64).map(|place| place / frame_bytes).filter(|mark| *mark < 5);
                assert_eq!((lost(&found), has_flaw), (Vec::from_iter(hit), hit.is_none()), "{position} {has_index}");
                simulation.faults().edit(&segment.log_path, flip);
            }
            disk.remove(&segment.index_path).await.unwrap();
        }
    };
    simulation.run(test).unwrap();
}

#[test]
fn wiped_blocks_and_a_cut_cost_only_the_frames_that_they_touch() {
    let simulation = Simulation::new(1);
    let test = async {
        let (view, disk) = (view(&sealed(&simulation, 30, 90 * KIB).await), simulation.disk());
        let path = &view.segments[0].log_path;
        assert_eq!(lost(&stretches(&disk, &view).await.0), [0; 0]);
        let [first, second, cut] = [4, 11, 28].map(|mark| value_of(&simulation, path, mark));
        simulation.faults().edit(path, |bytes| {
            bytes[first - 8 * KIB..first + 8 * KIB].fill(0);
            bytes[second - 120..second].fill(1);
            bytes.truncate(cut);
        });
        let with_index = lost(&stretches(&disk, &view).await.0);
        assert!(with_index == [3, 4, 11, 28, 29] || with_index == [3, 4, 10, 11, 28, 29], "{with_index:?}");
        disk.remove(&view.segments[0].index_path).await.unwrap();
        assert_eq!(lost(&stretches(&disk, &view).await.0), with_index);
    };
    simulation.run(test).unwrap();
}

#[test]
fn a_frame_inside_a_value_or_in_another_segments_file_is_not_taken_for_a_record() {
    let simulation = Simulation::new(1);
    let test = async {
        let (rig, disk) = (Rig::start(small(simulation.disk()), 1).await.unwrap(), simulation.disk());
        let (mut inner, mut value) = (batch(77, 40, None), Vec::new());
        inner.place(Offset(1), Epoch(0));
        Frame::new(inner, wall_ms() - 1000).write(|piece| value.extend(piece));
        let mut outer = BatchBuilder::new(Codec::None);
        outer.push(1, None, Some(&value), &[]);
        rig.append(0, 0..1, 40).await;
        rig.stage(0, Batch::from_stored(outer.finish()).unwrap()).unwrap();
        rig.append(0, 2..3, 40).await;
        seal(&rig).await;
        let (view, path) = (view(&rig), view(&rig).segments[0].log_path.clone());
        let second = 64 + Frame::new(batch(0, 40, None), 0).size_bytes();
        simulation.faults().edit(&path, |bytes| bytes[second..][..50].fill(0));
        assert_eq!(lost(&stretches(&disk, &view).await.0), [1]);

        rig.append(1, 0..3, 40).await;
        rig.logs[0].seal_now(&rig.open(1).1).await.unwrap();
        let other = simulation.faults().edit(&rig.open(1).1.view().segments[0].log_path, |bytes| bytes.clone());
        simulation.faults().edit(&path, |bytes| *bytes = other);
        assert_eq!(lost(&stretches(&disk, &view).await.0), [0, 1, 2]);
    };
    simulation.run(test).unwrap();
}

#[test]
fn a_rebuilt_index_is_the_one_that_was_lost_and_none_is_made_of_damaged_frames() {
    let simulation = Simulation::new(1);
    let test = async {
        let rig = sealed(&simulation, 20, 40 * KIB).await;
        let ((log, partition), segment) = (rig.open(0), view(&rig).segments.remove(0));
        let before = simulation.faults().edit(&segment.index_path, std::mem::take);
        assert!(rig.read(0, 0, KIB).await.is_err());
        log.rebuild_index(&partition, Offset(0)).await.unwrap();
        assert!(simulation.faults().edit(&segment.index_path, |bytes| *bytes == before));
        assert_eq!(readable(&rig).await, all_but(20, &[]));

        simulation.faults().edit(&segment.log_path, |bytes| bytes[100 * KIB] ^= 1);
        assert!(matches!(log.rebuild_index(&partition, Offset(0)).await, Err(MendError::Read(_))));
        assert!(matches!(log.rebuild_index(&partition, Offset(1)).await, Err(MendError::Gone(_))));
    };
    simulation.run(test).unwrap();
}

#[test]
fn a_rewrite_takes_readers_past_what_is_lost_wherever_a_power_loss_cuts_it() {
    for steps in 1.. {
        let simulation = Simulation::new(steps);
        let outcome = simulation.run(async {
            let rig = sealed(&simulation, 10, 8 * KIB).await;
            let path = view(&rig).segments[0].log_path.clone();
            for mark in [0, 4, 9] {
                let position = value_of(&simulation, &path, mark);
                simulation.faults().edit(&path, |bytes| bytes[position] ^= 1);
            }
            simulation.faults().crash_in(steps);
            rewrite(&rig, &simulation.disk()).await;
            assert_eq!(readable(&rig).await, all_but(10, &[0..1, 4..5, 9..10]));
        });
        simulation.faults().crash_in(u64::MAX);
        simulation.faults().lose_power();
        let after = async {
            let rig = Rig::start(small(simulation.disk()), 1).await.unwrap();
            if !lost(&stretches(&simulation.disk(), &view(&rig)).await.0).is_empty() {
                assert!(outcome.is_err(), "a commit is durable");
                rewrite(&rig, &simulation.disk()).await;
            }
            assert_eq!(readable(&rig).await, all_but(10, &[0..1, 4..5, 9..10]));
        };
        simulation.run(after).unwrap();
        assert_eq!(files(&simulation, ".log").len(), 1);
        if outcome.is_ok() {
            return assert!(steps > 5);
        }
    }
}

#[test]
fn a_node_starts_and_goes_on_with_its_open_segment_missing_or_cut() {
    for harm in ["file", "folder", "cut"] {
        let simulation = Simulation::new(1);
        let disk = simulation.disk();
        let path: PathBuf = simulation
            .run(async {
                let rig = Rig::start(small(disk.clone()), 1).await.unwrap();
                rig.append(0, 0..10, 8 * KIB).await;
                rig.logs[0].close().await;
                assert_eq!(view(&rig).segments[0].offsets(), Offset(0)..Offset(9), "the journal has the last");
                view(&rig).segments[0].log_path.clone()
            })
            .unwrap();
        let test = async {
            let disk = simulation.disk();
            let cut = value_of(&simulation, &path, 6);
            match harm {
                "file" => disk.remove(&path).await.unwrap(),
                "folder" => disk.remove_tree(path.parent().unwrap()).await.unwrap(),
                _ => simulation.faults().edit(&path, |bytes| bytes.truncate(cut)),
            }
            let rig = Rig::start(small(disk.clone()), 1).await.unwrap();
            assert!(rig.read(0, 7, KIB).await.is_err());
            rig.append(0, 10..13, 8 * KIB).await;
            seal(&rig).await;
            rewrite(&rig, &disk).await;
            let gap = if harm == "cut" { 6..9 } else { 0..9 };
            assert_eq!(readable(&rig).await, all_but(13, &[gap]), "{harm}");
        };
        simulation.run(test).unwrap();
    }
}

#[test]
fn a_scratch_copy_has_the_segments_summary_and_leaves_no_file() {
    let simulation = Simulation::new(1);
    let test = async {
        let rig = sealed(&simulation, 10, 40 * KIB).await;
        let ((log, partition), summary) = (rig.open(0), view(&rig).segments[0].summary);
        let (found, _) = stretches(&simulation.disk(), &view(&rig)).await;
        let unfinished = log.scratch(&partition, summary, Vec::new()).await.unwrap();
        assert!(matches!(unfinished.into_sealed().await, Err(MendError::Misplaced(_))));

        let mut scratch = log.scratch(&partition, summary, Vec::new()).await.unwrap();
        for stretch in found {
            scratch.push(stretch.clone()).await.unwrap();
            assert!(matches!(scratch.push(stretch).await, Err(MendError::Misplaced(_))));
        }
        let copy = scratch.into_sealed().await.unwrap();
        let original = log.open_sealed(&partition, Offset(0), 1).await.unwrap().remove(0);
        assert_eq!((copy.summary(), copy.producers()), (&summary, original.producers()));
        let extent = copy.extents().last().unwrap();
        assert_eq!(firn_log::Verified::check(copy.read(extent.positions).await.unwrap(), extent.offsets).fault, None);
        assert_eq!(files(&simulation, ".log").len(), 1);
    };
    simulation.run(test).unwrap();
}

#[test]
fn a_survey_after_any_power_loss_changes_nothing_and_finds_every_segment_sound() {
    for seed in 0..40 {
        let simulation = Simulation::new(seed);
        let _ = simulation.run(async {
            let rig = Rig::start(small(simulation.disk()), 2).await.unwrap();
            simulation.faults().crash_in(10 + 7 * seed);
            for round in 0..1000 {
                rig.append(round as usize % 3, round / 3..round / 3 + 1, 20 * KIB).await;
                let (log, partition) = rig.open(1);
                log.trim(&partition, Offset(0), partition.sealed_offset()).await.unwrap();
            }
        });
        simulation.faults().lose_power();
        let test = async {
            let (disk, steps) = (simulation.disk(), simulation.faults().steps());
            let found = survey(&disk, "/data".as_ref()).await.unwrap();
            assert!(found.damage.is_empty(), "{:?}", found.damage);
            for mut view in found.partitions.clone() {
                while view.segments.first().is_some_and(|first| first.is_sealed || first.synced_bytes > 0) {
                    let (stretches, has_flaw) = stretches(&disk, &view).await;
                    assert_eq!((lost(&stretches), has_flaw), (Vec::new(), false), "seed {seed}");
                    view.segments.remove(0);
                }
            }
            assert_eq!(simulation.faults().steps(), steps);
            let rig = Rig::start(small(disk), 1).await.unwrap();
            found
                .partitions
                .iter()
                .for_each(|view| assert_eq!(view.bounds, rig.open(view.id.index as usize).1.bounds()));
        };
        simulation.run(test).unwrap();
    }
}
