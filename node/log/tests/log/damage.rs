//! Damage is reported, and never taken for a torn write or served as records.

use std::time::Duration;

use firn_io::sim::Simulation;
use firn_io::sleep;
use firn_log::{Damage, ReadError, RecoveryError};
use firn_records::Offset;
use firn_settings::Size;

use crate::rig::{KIB, Rig, files, id, mark_of, small};

/// Ten records of one block each in a journal that has gone idle. Record `n` is in commit `FIRST + n`.
fn ten_records() -> Simulation {
    let simulation = Simulation::new(1);
    let written = simulation.run(async {
        Rig::start(small(simulation.disk()), 1).await.unwrap().append(0, 0..10, 100).await;
        sleep(Duration::from_secs(1)).await;
    });
    written.unwrap();
    simulation
}

/// The first checkpoint and the commit that vouches for it come before.
const FIRST: usize = 2;

fn recover(simulation: &Simulation) -> Result<Vec<u64>, Damage> {
    let marks = async { Ok(Rig::start(small(simulation.disk()), 1).await?.marks(0, 0).await.unwrap()) };
    simulation.run(marks).unwrap().map_err(|error| match error {
        RecoveryError::Damaged(damage) => damage,
        other => panic!("{other}"),
    })
}

#[test]
fn damage_to_an_acknowledged_commit_names_the_file_and_the_offsets() {
    let simulation = ten_records();
    let journal = &files(&simulation, ".journal")[0];
    let flip = || simulation.faults().edit(journal, |bytes| bytes[(FIRST + 4) * 4096 + 150] ^= 1);
    flip();
    let damage = recover(&simulation).unwrap_err();
    assert_eq!((&damage.path, &damage.lost[..]), (journal, &[(id(0).folder("topic"), Offset(4)..Offset(5))][..]));
    assert!(damage.to_string().contains("from byte 24576 on; it held offsets 4 to 4 of topic-"), "{damage}");

    flip();
    assert_eq!(recover(&simulation).unwrap(), Vec::from_iter(0..10), "the refusal changed nothing");
}

#[test]
fn the_last_commit_of_an_idle_journal_cannot_pass_for_torn() {
    let simulation = ten_records();
    simulation.faults().edit(&files(&simulation, ".journal")[0], |bytes| bytes[(FIRST + 9) * 4096..][..4096].fill(0));
    assert!(recover(&simulation).unwrap_err().reason.contains("acknowledged commits are damaged"));
}

#[test]
fn a_commit_that_nothing_follows_is_a_torn_write() {
    let simulation = ten_records();
    simulation.faults().edit(&files(&simulation, ".journal")[0], |bytes| bytes[(FIRST + 9) * 4096 + 100..].fill(0));
    assert_eq!(recover(&simulation).unwrap(), Vec::from_iter(0..9));
}

#[test]
fn a_missing_emptied_or_cut_journal_file_or_roster_is_reported() {
    for (ending, keeps_bytes) in [(".journal", None), (".journal", Some(0)), (".journal", Some(8192)), ("roster", None)]
    {
        let simulation = ten_records();
        let path = files(&simulation, ending).remove(0);
        match keeps_bytes {
            None => simulation.run(simulation.disk().remove(&path)).unwrap().unwrap(),
            Some(length) => simulation.faults().edit(&path, |bytes| bytes.truncate(length)),
        }
        let damage = recover(&simulation).unwrap_err();
        assert_eq!(damage.path.parent(), path.parent(), "{damage}");
    }
}

#[test]
fn a_damaged_segment_fails_reads_of_that_range_alone() {
    let simulation = Simulation::new(1);
    let checked = simulation.run(async {
        let mut options = small(simulation.disk());
        options.settings.checkpoint_bytes = Size(1 << 30);
        let mut rig = Rig::start(options, 1).await.unwrap();
        rig.segment_bytes = 1 << 20;
        rig.append(0, 0..35, 100 * KIB).await;
        sleep(Duration::from_secs(1)).await;
        // Ten records a segment, three an extent.
        simulation.faults().edit(&files(&simulation, ".log")[0], |bytes| bytes[450 * KIB] ^= 1);
        simulation.faults().edit(&files(&simulation, ".index")[1], |bytes| bytes[40] ^= 1);

        let mut failed = Vec::new();
        for offset in 0..35 {
            match rig.read(0, offset, 1000 * KIB).await {
                Ok(batches) => assert!(batches.iter().map(mark_of).eq(offset..offset + batches.len().max(1) as u64)),
                Err(ReadError::Damaged { offsets, .. }) if offsets.contains(&Offset(offset)) => failed.push(offset),
                Err(other) => panic!("{other}"),
            }
        }
        assert_eq!(failed, Vec::from_iter((4..6).chain(10..20)));
    });
    checked.unwrap();
}
