//! Cold readers beside each other, on the virtual clock.

use std::ops::Range;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use firn_io::{now, sleep};
use firn_records::Offset;
use firn_settings::Size;
use futures_util::future::{join, join_all, select};

use super::prefetch::{fetched_bytes, mib, rate, rig};
use super::rig::{MIB, Rig};
use super::source::plant;
use crate::RemoteLog;

/// In seconds.
async fn time_to_read(rig: &Rig, log: &Rc<RemoteLog>, mut offsets: Range<u64>, max_bytes: usize) -> f64 {
    let start = now();
    while !offsets.is_empty() {
        offsets.start = rig.check(&log.read(Offset(offsets.start), max_bytes).await.unwrap(), offsets.start);
    }
    start.elapsed().as_secs_f64()
}

#[test]
fn two_hundred_readers_stay_within_the_budget_and_keep_pace_whatever_they_ask_for() {
    let mut rig = rig(200, 2, 16);
    for disk_bytes in [0, 32 << 20] {
        rig.settings.disk_cache_bytes = Size(disk_bytes);
        rig.store.reset_usage();
        rig.run(async {
            let log = rig.open().await;
            let read = |place: u64| {
                let max_bytes = if place.is_multiple_of(2) { 50 * MIB } else { 260 << 10 };
                time_to_read(&rig, &log, mib(2 * place..2 * place + 2), max_bytes)
            };
            let watch = async {
                loop {
                    assert!(log.tier.cache.used_bytes() + log.tier.disk_cache.memory_bytes() <= 16 * MIB);
                    sleep(Duration::from_millis(1)).await;
                }
            };
            let mut times: Vec<f64> = select(pin!(join_all((0..200).map(read))), pin!(watch)).await.factor_first().0;
            times.sort_by(f64::total_cmp);
            println!("{:.2} to {:.2} s, {} MiB", times[0], times[199], fetched_bytes(&rig) / MIB);
            assert!(times[199] < 1.6 * times[0]);
            assert!(fetched_bytes(&rig) < 440 * MIB);
        });
    }
}

#[test]
fn a_reader_that_came_first_and_slowed_down_leaves_a_later_one_its_share_of_the_cache() {
    let rig = rig(4, 32, 32);
    let alone = rig.run(async { rate(&rig, &rig.open().await, mib(64..128)).await });
    rig.run(async {
        let log = rig.open().await;
        rig.consume(&log, mib(0..8)).await;
        let dawdle = async {
            let mut offset = mib(0..8).end;
            loop {
                offset = rig.check(&log.read(Offset(offset), 1).await.unwrap(), offset);
                sleep(Duration::from_secs(1)).await;
            }
        };
        let later: f64 = select(pin!(rate(&rig, &log, mib(64..128))), pin!(dawdle)).await.factor_first().0;
        println!("{later:.0} against {alone:.0} MB/s");
        assert!(later > 0.4 * alone);
    });
}

#[test]
fn a_reader_that_came_first_leaves_later_ones_their_share_of_the_downloads() {
    let mut rig = rig(320, 1, 256);
    rig.settings.prefetch_max_downloads = 16;
    rig.run(async {
        let log = rig.open().await;
        rig.consume(&log, mib(0..32)).await;
        let later = join_all([mib(160..208), mib(240..288)].map(|offsets| rate(&rig, &log, offsets)));
        let (first, later) = join(rate(&rig, &log, mib(32..128)), later).await;
        println!("{first:.0} against {later:.0?} MB/s");
        assert!(later.iter().all(|&later| later > 0.5 * first));
    });
}

#[test]
fn prefetch_comes_to_rest_at_a_chunk_that_is_larger_than_its_share() {
    // Chunks of 2 MiB, and a share of 1.25 MiB. A task that spins would stop the virtual clock.
    let rig = Rig { cache_bytes: 5 * MIB / 2, ..Rig::new(1, MIB / 2) };
    rig.set_distance(Duration::from_millis(20));
    rig.run(async {
        let log = plant(&rig, 1, 6).await;
        rig.consume(&log, 0..log.offsets().unwrap().end.0).await;
        assert!(fetched_bytes(&rig) < 13 * MIB);
    });
}
