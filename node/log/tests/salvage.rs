//! After a salvage the log starts, serves only what was written, and has said which offsets it lost.

#[expect(dead_code, reason = "the other tests of the log use the rest")]
#[path = "log/rig.rs"]
mod rig;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use firn_io::sim::Simulation;
use firn_io::sleep;
use firn_log::{Frame, Loss, Offloaded, SegmentNumber, Table, plan_salvage};
use firn_records::{Annex, Batch, BatchBuilder, Codec, Epoch, Offset};

use crate::rig::{KIB, Rig, batch, files, id, mark_of, small};

const BLOCK: usize = 4096;
const PARTITIONS: usize = 3;
const TABLE: Table = Table(3);

/// A record's mark is its offset.
struct Written {
    simulation: Simulation,
    offsets: Vec<std::ops::Range<u64>>,
    keys: usize,
}

/// A busy partition that is trimmed, a steady one and a quiet one, among keyed records.
fn write(seed: u64, is_closed: bool) -> Written {
    let (simulation, mut random) = (Simulation::new(seed), fastrand::Rng::with_seed(seed));
    let written = simulation.run(async {
        let mut rig = Rig::start(small(simulation.disk()), 1).await.unwrap();
        rig.segment_bytes = 40 << 10;
        let (mut offsets, mut keys) = (vec![0..0; PARTITIONS], 0);
        for _ in 0..random.usize(30..70) {
            let index = [0, 0, 0, 0, 1, 1, 2][random.usize(..7)];
            let end = offsets[index].end;
            rig.append(index, end..end + 1, random.usize(8..[12 * KIB, 3 * KIB, 100][index])).await;
            offsets[index].end += 1;
            let (log, partition) = rig.open(index);
            match random.u8(..12) {
                0 | 1 => {
                    log.put(TABLE, keys.to_string().into(), Some(Bytes::from_static(b"value")));
                    keys += 1;
                }
                2 if index == 0 => {
                    offsets[0].start = offsets[0].start.max(end / 2);
                    log.trim(&partition, Offset(end / 2), Offset(0)).await.unwrap();
                }
                _ => {}
            }
        }
        if is_closed {
            rig.logs[0].close().await;
        }
        sleep(Duration::from_secs(1)).await;
        (offsets, keys)
    });
    let (offsets, keys) = written.unwrap();
    Written { simulation, offsets, keys }
}

struct Outcome {
    has_lost_commits: bool,
    losses: Vec<Loss>,
}

impl Written {
    /// As a repair does, which knows the partitions from the catalog.
    async fn salvage(&self) -> Option<Outcome> {
        let mut salvage = plan_salvage(&self.simulation.disk(), Path::new("/data")).await.unwrap()?;
        (0..PARTITIONS).for_each(|index| salvage.confirm(id(index), id(index).folder("topic"), None));
        let outcome = Outcome { has_lost_commits: salvage.has_lost_commits(), losses: salvage.losses() };
        salvage.apply(Epoch(0)).await.unwrap();
        Some(outcome)
    }

    /// Returns the count of records that are gone. Two starts, as the second removes what the first did not keep.
    fn verify(&self, outcome: Option<&Outcome>, case: &str) -> usize {
        let start = || async { Rig::start(small(self.simulation.disk()), 1).await.expect(case) };
        self.simulation.run(async { drop(start().await) }).unwrap();
        let verified = self.simulation.run(async {
            let (rig, mut gone) = (start().await, 0);
            for (index, offsets) in self.offsets.iter().enumerate() {
                let (bounds, found) = (rig.open(index).1.bounds(), records(&rig, index).await);
                assert!(
                    bounds.start.0 <= offsets.start && bounds.end.0 >= offsets.end,
                    "{case}: {bounds:?} {offsets:?}"
                );
                assert!(found.iter().all(|(offset, mark)| offset == mark && *offset < offsets.end), "{case}");
                let losses = outcome.iter().flat_map(|it| &it.losses).filter(|loss| loss.id == id(index));
                for offset in offsets.clone() {
                    let is_told = losses.clone().any(|loss| loss.offsets.contains(&Offset(offset)));
                    assert_ne!(found.contains_key(&offset), is_told, "{case}: offset {offset} of {index}");
                    gone += usize::from(is_told);
                }
                rig.append(index, bounds.end.0..bounds.end.0 + 1, 10).await;
            }
            if !outcome.is_some_and(|outcome| outcome.has_lost_commits) {
                assert_eq!((gone, rig.logs[0].records(TABLE).len()), (0, self.keys), "{case}");
            }
            gone
        });
        verified.unwrap()
    }

    fn mend(&self, case: &str) -> (Option<Outcome>, usize) {
        let outcome = self.simulation.run(self.salvage()).unwrap();
        let gone = self.verify(outcome.as_ref(), case);
        (outcome, gone)
    }

    fn remove(&self, path: &Path) {
        self.simulation.run(self.simulation.disk().remove(path)).unwrap().unwrap();
    }

    /// Every block of every journal file that holds a part of a commit, or did once.
    fn blocks(&self) -> Vec<(PathBuf, usize)> {
        let used = |path: &PathBuf| {
            self.simulation
                .faults()
                .edit(path, |bytes| bytes.iter().rposition(|byte| *byte != 0).map_or(0, |it| it + 1))
        };
        let paths = files(&self.simulation, ".journal").into_iter();
        paths.flat_map(|path| (0..used(&path)).step_by(BLOCK).map(move |start| (path.clone(), start))).collect()
    }
}

async fn records(rig: &Rig, index: usize) -> BTreeMap<u64, u64> {
    let (bounds, mut found) = (rig.open(index).1.bounds(), BTreeMap::new());
    let mut offset = bounds.start;
    while offset < bounds.end {
        let batches = rig.read(index, offset.0, 100 * KIB).await.unwrap();
        offset = batches.last().expect("a read makes progress").end_offset();
        found.extend(batches.iter().filter(|it| it.record_count() > 0).map(|it| (it.base_offset().0, mark_of(it))));
    }
    found
}

fn seeds(default: u64) -> std::ops::Range<u64> {
    0..std::env::var("FIRN_SEEDS").map_or(default, |count| count.parse().unwrap())
}

#[test]
fn damage_to_any_block_costs_at_most_the_records_of_its_commit() {
    let (mut harmless, mut costly) = (0, 0);
    for seed in seeds(2) {
        for (path, start) in write(seed, false).blocks() {
            let written = write(seed, false);
            written.simulation.faults().edit(&path, |bytes| match seed % 2 {
                0 => bytes[start + 50] ^= 4,
                _ => bytes[start..start + BLOCK].fill(0),
            });
            let case = format!("seed {seed}, byte {start} of {}", path.display());
            let (outcome, gone) = written.mend(&case);
            // A commit of a checkpoint may hold a quiet partition's whole tail.
            assert!(gone <= 25, "{case}: {gone}");
            harmless += usize::from(outcome.is_some() && gone == 0);
            costly += usize::from(gone > 0);
        }
    }
    assert!(harmless > 0 && costly > 0, "{harmless} {costly}");
}

#[test]
fn any_journal_file_may_be_missing_or_cut_and_the_roster_with_it() {
    for seed in seeds(6) {
        for path in files(&write(seed, seed % 2 == 0).simulation, ".journal") {
            for (keeps_bytes, loses_roster) in [(None, false), (Some(0), false), (Some(9000), false), (None, true)] {
                let written = write(seed, seed % 2 == 0);
                match keeps_bytes {
                    None => written.remove(&path),
                    Some(length) => written.simulation.faults().edit(&path, |bytes| bytes.truncate(length)),
                }
                if loses_roster {
                    written.remove(Path::new("/data/journal/roster"));
                }
                written.mend(&format!("seed {seed}, {keeps_bytes:?} of {}, {loses_roster}", path.display()));
            }
        }
    }
}

#[test]
fn a_lost_roster_loses_nothing() {
    for seed in seeds(6) {
        let (written, roster) = (write(seed, false), Path::new("/data/journal/roster"));
        match seed % 2 {
            0 => written.remove(roster),
            _ => written.simulation.faults().edit(roster, |bytes| bytes[20] ^= 1),
        }
        let outcome = written.mend("roster").0.unwrap();
        assert!(!outcome.has_lost_commits && outcome.losses.is_empty());
        assert_eq!(files(&written.simulation, "roster.damaged").len() as u64, seed % 2);
    }
}

#[test]
fn the_roster_of_a_newer_release_is_not_taken_for_damage() {
    let written = write(0, true);
    let newer = firn_format::Format { name: "journal roster", magic: *b"FIRNROST", version: 2, tags: &[] };
    written
        .simulation
        .faults()
        .edit(Path::new("/data/journal/roster"), |bytes| *bytes = newer.writer().finish().into());
    let refusal = written.simulation.run(async {
        plan_salvage(&written.simulation.disk(), Path::new("/data")).await.err().map(|error| error.to_string())
    });
    assert!(refusal.unwrap().unwrap().contains("use a newer release"));
}

/// Ten records of a block each, the first of them in the third block.
fn ten_records(is_closed: bool) -> Written {
    let simulation = Simulation::new(1);
    let written = simulation.run(async {
        let rig = Rig::start(small(simulation.disk()), 1).await.unwrap();
        rig.append(0, 0..10, 100).await;
        if is_closed {
            rig.logs[0].close().await;
        }
        sleep(Duration::from_secs(1)).await;
    });
    written.unwrap();
    Written { simulation, offsets: std::iter::once(0..10).collect(), keys: 0 }
}

#[test]
fn a_lost_record_becomes_a_gap_unless_a_later_checkpoint_repeats_it() {
    for is_closed in [false, true] {
        let written = ten_records(is_closed);
        let path = files(&written.simulation, ".journal").remove(0);
        written.simulation.faults().edit(&path, |bytes| bytes[6 * BLOCK + 150] ^= 1);
        let damaged = written.simulation.faults().edit(&path, |bytes| bytes.clone());
        let steps = written.simulation.faults().steps();
        let plan = written.simulation.run(async { plan_salvage(&written.simulation.disk(), Path::new("/data")).await });
        let plan = plan.unwrap().unwrap().unwrap();
        assert_eq!(written.simulation.faults().steps(), steps, "planning writes nothing");
        let lost = Loss { id: id(0), offsets: Offset(4)..Offset(5), is_certain: true };
        assert_eq!(
            (plan.has_lost_commits(), plan.losses()),
            (!is_closed, Vec::from_iter((!is_closed).then_some(lost)))
        );

        assert_eq!(written.mend("one commit").1, usize::from(!is_closed));
        assert_eq!(written.simulation.faults().edit(&path.with_added_extension("damaged"), |it| it.clone()), damaged);
    }
}

#[test]
fn without_any_journal_the_segment_files_are_kept() {
    for seed in seeds(6) {
        let written = write(seed, true);
        let segments = files(&written.simulation, ".log");
        written.simulation.run(written.simulation.disk().remove_tree(Path::new("/data/journal"))).unwrap().unwrap();
        let gone = written.mend(&format!("seed {seed}")).1;
        assert!(gone < written.offsets.iter().map(|it| it.clone().count()).sum());
        assert!(segments.iter().all(|path| files(&written.simulation, ".log").contains(path)));
    }
}

#[test]
fn a_frame_inside_the_value_of_a_cut_or_damaged_record_is_not_salvaged() {
    for (has_annex, is_cut) in [(false, false), (false, true), (true, false), (true, true)] {
        let (mut inner, mut value) = (batch(77, 40, None), Vec::new());
        inner.place(Offset(1), Epoch(0));
        Frame::new(inner, 0).write(|piece| value.extend_from_slice(piece));
        value.resize(100 * KIB, 0);
        let mut builder = BatchBuilder::new(Codec::None);
        builder.push(1, None, Some(&value), &[]);
        let outer = match has_annex {
            true => builder.finish_with(&Annex::default(), 1),
            false => Batch::from_stored(builder.finish()).unwrap(),
        };
        let simulation = Simulation::new(1);
        let closed = simulation.run(async {
            let rig = Rig::start(small(simulation.disk()), 1).await.unwrap();
            rig.append(0, 0..1, 100).await;
            rig.stage(0, outer).unwrap();
            rig.logs[0].close().await;
        });
        closed.unwrap();
        simulation.faults().edit(&files(&simulation, ".log")[0], |bytes| match is_cut {
            true => bytes.truncate(2 * BLOCK),
            false => bytes[2 * BLOCK] ^= 1,
        });
        simulation.run(simulation.disk().remove_tree(Path::new("/data/journal"))).unwrap().unwrap();
        let written = Written { simulation, offsets: std::iter::once(0..2).collect(), keys: 0 };
        assert_eq!(written.mend(&format!("annex {has_annex}, cut {is_cut}")).1, 1);
    }
}

#[test]
fn a_partition_of_which_only_the_bucket_knows_goes_on_after_its_end() {
    let written = ten_records(false);
    files(&written.simulation, ".journal").iter().for_each(|path| written.remove(path));
    let disk = written.simulation.disk();
    let salvaged = written.simulation.run(async {
        let mut salvage = plan_salvage(&disk, Path::new("/data")).await.unwrap().unwrap();
        let offloaded = Offloaded { offsets: Offset(20)..Offset(70), next_number: SegmentNumber(9) };
        salvage.confirm(id(1), id(1).folder("topic"), Some(offloaded));
        salvage.apply(Epoch(0)).await.unwrap();
        let partition = Rig::start(small(disk.clone()), 1).await.unwrap().open(1).1;
        (partition.bounds(), partition.with_segments(Offset(70), |segments| segments.next().unwrap().number))
    });
    let (bounds, number) = salvaged.unwrap();
    assert_eq!((bounds.start, bounds.local, number), (Offset(20), Offset(70), SegmentNumber(9)));
}

#[test]
fn a_salvage_that_loses_power_at_any_step_can_be_run_again() {
    for loses_roster in [false, true] {
        let damaged = || {
            let written = write(3, false);
            let path = files(&written.simulation, ".journal").remove(0);
            written.simulation.faults().edit(&path, |bytes| bytes[2 * BLOCK..].fill(0));
            if loses_roster {
                written.remove(Path::new("/data/journal/roster"));
            }
            written
        };
        let (outcome, gone) = damaged().mend("uninterrupted");
        assert!(outcome.is_some());
        for step in 1.. {
            let written = damaged();
            written.simulation.faults().crash_in(step);
            if written.simulation.run(written.salvage()).is_ok() {
                assert!(step > 5);
                break;
            }
            written.simulation.faults().lose_power();
            written.simulation.run(written.salvage()).unwrap();
            assert_eq!(written.verify(outcome.as_ref(), &format!("step {step}")), gone);
        }
    }
}

#[test]
fn a_start_cuts_off_frames_that_a_salvage_could_take_for_later_records() {
    let written = ten_records(false);
    let path = Path::new("/data/topics").join(id(0).folder("topic")).join(format!("{:020}.log", 0));
    let started = written.simulation.run(async {
        written.simulation.disk().create_directory(path.parent().unwrap()).await.unwrap();
        written.simulation.disk().write_whole(&path, &[1; BLOCK]).await.unwrap();
        Rig::start(small(written.simulation.disk()), 1).await.unwrap();
    });
    started.unwrap();
    written.simulation.faults().lose_power();
    assert_eq!(written.simulation.faults().edit(&path, |bytes| bytes.len()), 0);
}

#[test]
fn without_a_roster_the_journals_of_two_runs_are_told_apart() {
    for step in 1..60 {
        let written = write(1, false);
        written.simulation.faults().crash_in(step);
        let _crashed = written.simulation.run(async {
            let _rig = Rig::start(small(written.simulation.disk()), 2).await;
            sleep(Duration::from_secs(1)).await;
        });
        written.simulation.faults().crash_in(u64::MAX);
        written.remove(Path::new("/data/journal/roster"));
        assert_eq!(written.mend(&format!("step {step}")).1, 0, "step {step}");
    }
}
