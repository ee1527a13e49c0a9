//! Long histories: the head stays small, and everything behind its pages is still found.

use std::time::Duration;

use firn_io::{random_u64, sleep};
use firn_records::Offset;
use firn_store::Operation;
use futures_util::future;

use super::rig::{FOLDER, ID, Rig};
use super::source::{STEP, sealed, summary, timestamp_ms};
use crate::TierError;
use crate::format::{AttemptId, Head, Link, Page};

const VALUE_BYTES: usize = 8;

#[test]
fn the_head_stays_small_while_200_000_segments_come_and_go() {
    let (mut head, mut pages, mut most_links) = (Head::default(), std::collections::BTreeMap::new(), 0);
    let mut expired = 0;
    for number in 0..200_000u64 {
        head.attempt = AttemptId(u128::from(number).to_le_bytes());
        let new = head.append(ID, &[Link::segment(head.attempt, summary(number, number..number + 1))]);
        assert!(new.len() <= 4);
        pages.extend(new.into_iter().map(|(name, bytes)| (name.page_key(FOLDER), bytes)));
        if number >= 120_000 {
            assert_eq!(head.links[0].offsets(), Offset(expired)..Offset(expired + 1));
            head.drop_first(&[]);
            expired += 1;
            while !head.links[0].is_segment() {
                let link = head.links[0];
                head.drop_first(
                    &Page::decode(&pages.remove(&link.name().page_key(FOLDER)).unwrap(), ID, &link).unwrap().0,
                );
            }
            head.garbage.clear();
        }
        most_links = most_links.max(head.links.len());
    }
    assert_eq!(Link::sum(&head.links).unwrap().segment_count, 120_000);
    assert!(most_links < 256 && head.links.iter().all(|link| link.height <= 3), "{most_links}");
}

#[test]
fn thousands_of_segments_are_read_searched_and_expired_through_their_pages() {
    const COUNT: usize = 2000;
    let (rig, segments) = (Rig::new(1, VALUE_BYTES), sealed(&[1; COUNT], VALUE_BYTES).1);
    let end = COUNT as u64 * STEP;
    rig.run(async {
        let log = rig.open().await;
        for batch in segments[..COUNT - 1].chunks(150) {
            log.offload(batch).await.unwrap();
        }
        rig.store.reset_usage();
        log.offload(&segments[COUNT - 1..]).await.unwrap();
        assert!(rig.store.total_usage().requests <= 9 && rig.store.total_usage().bytes < 16 << 10);
        assert!(log.head().links.iter().any(|link| link.height == 2));
        assert_eq!((log.segment_count(), log.max_timestamp_ms()), (COUNT as u64, timestamp_ms(end - STEP)));
        rig.assert_tidy(&log).await;

        for _ in 0..50 {
            let (log, offset) = (rig.open().await, random_u64() % end);
            rig.store.reset_usage();
            rig.check(&log.read(Offset(offset), 1).await.unwrap(), offset);
            assert_eq!(rig.store.total_usage().requests, 2);
        }

        let random = (0..200).map(|_| ((random_u64() % 42_000) as i64, random_u64() % end));
        for (time_ms, from) in random.chain([(14_000, 0), (14_000, 201), (14_000, 202), (0, end)]) {
            let expected = (0..end).step_by(2).find(|&base| base + STEP > from && timestamp_ms(base) >= time_ms);
            let found = log.next_at_time(time_ms, Offset(from)).await.unwrap();
            assert_eq!(found.map(|batch| batch.base_offset().0), expected, "{time_ms} from {from}");
        }

        while let Some(held) = log.offsets() {
            let excess_bytes = random_u64() % 60_000 * (random_u64() % 2);
            let before_ms = timestamp_ms(held.start.0 + 2) + (random_u64() % 9_000) as i64 - 2_000;
            let (mut left_bytes, mut expected) = (excess_bytes, held.start);
            for summary in segments.iter().map(|each| each.summary()).filter(|each| each.end_offset > held.start) {
                if summary.size_bytes > left_bytes && summary.newest_ms() >= before_ms {
                    break;
                }
                (left_bytes, expected) = (left_bytes.saturating_sub(summary.size_bytes), summary.end_offset);
            }
            assert_eq!(log.expiry_point(excess_bytes, before_ms).await, Ok(expected));
            assert_eq!(log.may_expire(excess_bytes, before_ms), expected > held.start);
            log.expire_before(expected).await.unwrap();
            assert_eq!(log.segment_count(), (end - expected.0) / STEP);
            rig.assert_tidy(&log).await;
        }
        assert_eq!((rig.store.keys(), log.size_bytes(), log.max_timestamp_ms()), (vec![Head::key(FOLDER)], 0, -1));
    });
}

#[test]
fn a_page_comes_from_the_bucket_when_its_local_copy_is_damaged() {
    let (rig, segments) = (Rig::new(1, VALUE_BYTES), sealed(&[1; 45], VALUE_BYTES).1);
    rig.run(async {
        let log = rig.open().await;
        log.offload(&segments).await.unwrap();
        let page = log.head().links[1].name();
        rig.machine.faults().edit(&page.page_path(&log.directory), |bytes| bytes[100] ^= 1);
        rig.consume(&log, 0..90).await;

        rig.store.remove(&page.page_key(FOLDER));
        let log = rig.open().await;
        assert!(matches!(log.read(Offset(10), 1).await, Err(TierError::Damaged(_))));
        rig.consume(&log, 66..90).await;
    });
}

#[test]
fn a_reader_outlives_the_expiry_of_the_page_above_its_segment() {
    let (rig, segments) = (Rig::new(1, VALUE_BYTES), sealed(&[1; 45], VALUE_BYTES).1);
    rig.run(async {
        let log = rig.open().await;
        log.offload(&segments).await.unwrap();
        // The reader finds no local copy, and its GET is slow. Expiry has a cache of its own, so it does not wait.
        let page = log.head().links[1].name();
        rig.machine.disk().remove(&page.page_path(&log.directory)).await.unwrap();
        rig.set_distance(Duration::from_secs(10));
        let expiry = async {
            let other = rig.open().await;
            sleep(Duration::from_secs(1)).await;
            rig.store.clear_hook();
            other.expire_before(Offset(4)).await.unwrap();
            log.save((*other.state()).clone()).await.unwrap();
        };
        let (read, ()) = future::join(log.read(Offset(20), 1), expiry).await;
        rig.check(&read.unwrap(), 20);
        assert_eq!(rig.store.usage(Operation::GetRange).requests, 4);
    });
}
