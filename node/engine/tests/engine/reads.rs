use std::time::Duration;

use firn_engine::Read;
use firn_io::{now, sleep};
use firn_records::{Offset, PartitionId};
use firn_store::Verdict;
use futures_lite::future::zip;

use crate::rig::{EVICTING, Machine, RECORD_BYTES};

const MIB: usize = 1 << 20;
/// Holds one batch and not two.
const ONE: usize = RECORD_BYTES + 100;

fn at(partition: PartitionId, offset: u64, max_bytes: usize) -> Read {
    Read { partition, offset: Offset(offset), max_bytes }
}

#[test]
fn each_read_counts_under_its_true_source() {
    let machine = Machine::new(1);
    let sources = |rig: &crate::rig::Rig| {
        let count =
            |source| rig.metric(&format!("firn_read_bytes_total{{source=\"{source}\"}}")) as usize / RECORD_BYTES;
        ["tail_cache", "disk", "chunk_cache", "bucket"].map(count)
    };
    let partition = machine.run(1, async |rig| {
        let partition = rig.create("orders", 1, &[EVICTING[0], ("local.retention.bytes", "30000")]).await[0];
        rig.append(partition, 0..25).await;
        assert_eq!(rig.settled(partition).await.1, 10);
        for (offset, counts) in [(0, [0, 0, 0, 1]), (1, [0, 0, 0, 2]), (0, [0, 0, 1, 2]), (10, [1, 0, 1, 2])] {
            assert_eq!((rig.read(partition, offset, ONE).await, sources(&rig)), (Ok(vec![offset]), counts));
        }
        partition
    });
    machine.run(1, async |rig| {
        assert_eq!((rig.read(partition, 10, ONE).await, sources(&rig)), (Ok(vec![10]), [0, 1, 0, 0]));
    });
}

#[test]
fn one_read_serves_many_cold_partitions_together_and_keeps_its_limit() {
    let machine = Machine::new(2);
    machine.run(3, async |rig| {
        let partitions = rig.create("orders", 12, &EVICTING).await;
        for &partition in &partitions {
            rig.append(partition, 0..15).await;
        }
        rig.settled(partitions[0]).await;
        machine.store.set_hook(|_| async {
            sleep(Duration::from_millis(100)).await;
            Verdict::Proceed
        });
        let (cold, started): (Vec<Read>, _) = (partitions.iter().map(|&each| at(each, 0, MIB)).collect(), now());
        assert_eq!(rig.fetch(&cold, 50 * MIB, Duration::ZERO).await, vec![Ok(Vec::from_iter(0..10)); 12]);
        assert!(started.elapsed() < Duration::from_millis(250));

        let mixed: Vec<Read> =
            partitions[..4].iter().zip([10, 0, 10, 0]).map(|(&each, from)| at(each, from, 2 * ONE)).collect();
        let offsets =
            async |max_bytes| Vec::from_iter(rig.fetch(&mixed, max_bytes, Duration::ZERO).await.into_iter().flatten());
        assert_eq!(offsets(5 * ONE).await, [vec![10, 11], vec![0, 1], vec![10], vec![]]);
        assert_eq!(offsets(0).await, [vec![10], vec![], vec![], vec![]]);
        assert_eq!(rig.memory.used(), 0);
    });
}

#[test]
fn a_reader_makes_progress_on_a_bucket_that_is_slower_than_its_wait() {
    let machine = Machine::new(3);
    machine.run(1, async |rig| {
        let partition = rig.create("orders", 1, &EVICTING).await[0];
        rig.append(partition, 0..15).await;
        rig.settled(partition).await;
        machine.store.set_hook(|_| async {
            sleep(Duration::from_millis(1100)).await;
            Verdict::Proceed
        });
        let mut answers = Vec::new();
        for _ in 0..5 {
            answers.push(rig.read(partition, 0, ONE).await.unwrap().len());
        }
        assert_eq!(answers, [0, 0, 0, 0, 1]);
    });
}

#[test]
fn a_waiting_read_wakes_for_a_record_on_any_shard_and_otherwise_at_its_deadline() {
    Machine::new(4).run(3, async |rig| {
        let partitions = rig.create("orders", 3, &[]).await;
        let (reads, started): (Vec<Read>, _) = (partitions.iter().map(|&each| at(each, 0, MIB)).collect(), now());
        assert_eq!(rig.fetch(&reads, MIB, Duration::from_secs(5)).await, vec![Ok(vec![]); 3]);
        assert_eq!(started.elapsed(), Duration::from_secs(5));

        let append = async {
            sleep(Duration::from_secs(1)).await;
            rig.append(partitions[2], 0..1).await;
        };
        let (offsets, ()) = zip(rig.fetch(&reads, MIB, Duration::from_secs(5)), append).await;
        assert_eq!(offsets, [Ok(vec![]), Ok(vec![]), Ok(vec![0])]);
        assert!(started.elapsed() < Duration::from_secs(7));
    });
}
