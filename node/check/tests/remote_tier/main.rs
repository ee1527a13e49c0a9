//! The check of the bucket, on the simulator.

mod rig;

use std::cell::Cell;
use std::time::Duration;

use firn_check::Kind::{Damaged, Mismatch, Missing, Orphan, WrongSize};
use firn_check::{Part, Scope, Tier};
use firn_io::{now, random_u64, sleep, wall_ms};
use firn_records::Offset;
use firn_store::{ErrorKind, Operation, Store, Verdict};
use futures_util::future::join;

use self::rig::{FOLDER, Node, assert_finds, deep, offsets, shallow, with_node};

fn stray_key(folder: &str, base_offset: u64, extension: &str) -> String {
    format!("{folder}/{base_offset:020}-{}.{extension}", "ab".repeat(16))
}

#[test]
fn each_fault_gives_one_finding_with_the_node_or_without() {
    with_node(1, async |node| {
        node.add_segments(50, 2, b"value").await;
        assert_finds(&node.check(Scope { tier: None, ..deep() }).await, &[]);
        let (gone, short, flipped) = (node.key(4, ".log"), node.key(6, ".log"), node.key(8, ".log"));
        let (index, manifest) = (node.key(10, ".index"), node.key(90, ".manifest"));
        for key in [&gone, &node.key(4, ".index"), &index] {
            node.store.remove(key);
        }
        node.store.damage(&short, |bytes| bytes.truncate(200));
        for key in [&flipped, &manifest] {
            node.store.damage(key, |bytes| *bytes.last_mut().unwrap() ^= 1);
        }
        let (orphan, upload) = (stray_key(FOLDER, 12, "log"), stray_key(FOLDER, 100, "log"));
        let (topic, partition) = (format!("old-{}", "07".repeat(16)), FOLDER.replace("/0", "/1"));
        let foreign = [format!("{FOLDER}/notes.txt"), format!("{orphan}.bak"), format!("x{FOLDER}/head")];
        let strays =
            [orphan.clone(), stray_key(FOLDER, 12, "index"), format!("{topic}/0/head"), format!("{partition}/head")];
        strays.iter().chain(&foreign).for_each(|key| node.store.insert(key, "x"));
        node.store.begin_upload(&upload).await.unwrap();

        let all = [
            (Missing, Part::Segment, gone.as_str()),
            (WrongSize, Part::Segment, &short),
            (Missing, Part::Index, &index),
            (Orphan, Part::Segment, &orphan),
            (Orphan, Part::Upload, &upload),
            (Orphan, Part::Folder, &topic),
            (Orphan, Part::Folder, &partition),
            (Damaged, Part::Segment, &flipped),
            (Damaged, Part::Manifest, &manifest),
        ];
        for (scope, expected) in [(shallow(), &all[..7]), (deep(), &all[..])] {
            for report in [node.check(scope.clone()).await, node.check_bucket_alone(scope).await] {
                assert_finds(&report, expected);
                assert_eq!((offsets(&report, &gone), report.tally.remote_segments), ((4, 6), 50));
                assert_eq!(report.foreign.len(), foreign.len());
            }
        }
    });
}

#[test]
fn a_segment_that_has_lost_all_its_objects_is_one_finding_at_either_depth() {
    with_node(1, async |node| {
        node.add_segments(5, 2, b"value").await;
        let gone = node.key(4, ".log");
        for key in [&gone, &node.key(4, ".index"), &node.key(4, ".manifest")] {
            node.store.remove(key);
        }
        for scope in [shallow(), deep()] {
            assert_finds(&node.check(scope).await, &[(Missing, Part::Segment, &gone)]);
        }
    });
}

#[test]
fn what_is_younger_than_the_grace_period_is_no_orphan() {
    with_node(2, async |node| {
        node.add_segments(1, 1, b"value").await;
        node.store.set_time_ms(wall_ms());
        node.store.insert(&stray_key(FOLDER, 5, "log"), "x");
        node.store.insert(&format!("old-{}/0/head", "07".repeat(16)), "x");
        node.store.begin_upload(&stray_key(FOLDER, 6, "log")).await.unwrap();
        let scope = Scope { grace: Duration::from_secs(60), ..shallow() };
        assert_finds(&node.check(scope.clone()).await, &[]);
        sleep(scope.grace).await;
        assert_eq!(node.check(scope).await.findings.len(), 3);
    });
}

#[test]
fn a_lost_page_head_or_catalog_makes_no_orphans_of_what_lies_below_it() {
    with_node(3, async |node| {
        let head = format!("{FOLDER}/head");
        node.add_segments(1, 1, b"value").await;
        let old_head = node.store.peek(&head).unwrap();
        node.add_segments(49, 1, b"value").await;
        let page = node.key(1, ".page1");
        node.store.damage(&page, |bytes| bytes[100] ^= 1);
        assert_finds(&node.check(deep()).await, &[(Damaged, Part::Page, &page)]);
        assert_finds(&node.check_bucket_alone(deep()).await, &[(Damaged, Part::Page, &page)]);
        node.store.damage(&page, |bytes| bytes[100] ^= 1);

        node.store.insert(&head, old_head);
        assert_finds(&node.check(deep()).await, &[(Mismatch, Part::Head, &head)]);
        node.store.damage(&head, |bytes| bytes[50] ^= 1);
        assert_finds(&node.check(deep()).await, &[(Damaged, Part::Head, &head)]);
        assert_finds(&node.check_bucket_alone(deep()).await, &[(Damaged, Part::Head, &head)]);
        node.store.remove(&head);
        assert_finds(&node.check(deep()).await, &[(Missing, Part::Head, &head)]);
        assert_finds(&node.check_bucket_alone(deep()).await, &[(Missing, Part::Head, &head)]);

        node.store.remove("metadata/catalog");
        node.store.remove("owner");
        let mut report = node.check_bucket_alone(deep()).await;
        assert!(report.unchecked.pop().is_some());
        assert_finds(&report, &[(Missing, Part::Metadata, "metadata/catalog"), (Missing, Part::Owner, "owner")]);
    });
}

#[test]
fn young_objects_of_two_offloads_show_a_lost_head_and_those_of_one_do_not() {
    with_node(3, async |node| {
        let (head, scope) = (format!("{FOLDER}/head"), Scope { grace: Duration::from_secs(3600), ..shallow() });
        node.store.set_time_ms(wall_ms());
        node.add_segments(2, 1, b"value").await;
        let first_head = node.store.peek(&head).unwrap();
        node.store.remove(&head);
        assert_finds(&node.check_bucket_alone(scope.clone()).await, &[]);

        node.store.insert(&head, first_head);
        node.add_segments(1, 1, b"value").await;
        node.store.remove(&head);
        assert_finds(&node.check_bucket_alone(scope).await, &[(Missing, Part::Head, &head)]);
    });
}

#[test]
fn a_local_copy_of_a_page_may_be_absent_but_not_damaged_or_unknown() {
    with_node(4, async |node| {
        node.add_segments(45, 1, b"value").await;
        let local = |key: String| format!("/data/topics/{}", key.replace("/0/", "/0/remote-pages/"));
        let (page, stray) = (local(node.key(1, ".page1")), local(stray_key(FOLDER, 40, "page1")));
        let scope = Scope { tier: Some(Tier::Local), ..shallow() };
        for path in [&page, &stray] {
            node.disk.write_whole(path.as_ref(), b"x").await.unwrap();
        }
        assert_finds(&node.check(scope.clone()).await, &[(Damaged, Part::Page, &page), (Orphan, Part::Page, &stray)]);
        for path in [&page, &stray] {
            node.disk.remove(path.as_ref()).await.unwrap();
        }
        assert_finds(&node.check(scope).await, &[]);
    });
}

#[test]
fn copies_that_are_each_sound_and_differ_are_a_mismatch() {
    with_node(5, async |node| {
        let other = Node::start(node.disk.clone(), "/other").await;
        node.add_segments(2, 3, b"value").await;
        other.add_segments(2, 3, b"VALUE").await;
        for extension in ["log", "index"] {
            let files = node.disk.list(format!("/data/topics/{FOLDER}").as_ref()).await.unwrap();
            let name = &files.iter().find(|it| it.name.ends_with(extension)).unwrap().name;
            let bytes = node.disk.read_whole(format!("/other/topics/{FOLDER}/{name}").as_ref()).await.unwrap();
            node.disk.write_whole(format!("/data/topics/{FOLDER}/{name}").as_ref(), &bytes.unwrap()).await.unwrap();
        }
        let (report, key) = (node.check(Scope { tier: None, ..deep() }).await, node.key(0, ".log"));
        assert_finds(&report, &[(Mismatch, Part::Segment, &key)]);
        assert_eq!(offsets(&report, &key), (0, 3));
    });
}

#[test]
fn a_bucket_that_fails_leaves_things_unchecked_and_none_missing() {
    with_node(6, async |node| {
        node.add_segments(45, 1, b"value").await;
        for operation in [Operation::Get, Operation::GetRange, Operation::List, Operation::ListUploads] {
            for kind in [ErrorKind::Unavailable, ErrorKind::Denied, ErrorKind::Invalid] {
                node.store.set_hook(move |call| async move {
                    if call.operation == operation { Verdict::Fail(kind) } else { Verdict::Proceed }
                });
                let report = node.check(deep()).await;
                assert!(report.findings.is_empty() && !report.unchecked.is_empty(), "{operation} {report:?}");
            }
        }
    });
}

#[test]
fn offload_and_expiry_in_flight_raise_no_alarm() {
    for seed in 0..6 {
        with_node(seed, async |node| {
            node.add_segments(90, 1, b"value").await;
            node.store.set_hook(|_| async {
                sleep(Duration::from_millis(1 << (random_u64() % 9))).await;
                Verdict::Proceed
            });
            let is_over = Cell::new(false);
            let churn = async {
                for round in 1..=12 {
                    node.add_segments(15, 1, b"value").await;
                    node.remote.expire_before(Offset(round * 15)).await.unwrap();
                }
                is_over.set(true);
            };
            let checks = async |is_alone| {
                while !is_over.get() {
                    let scope = Scope { is_deep: random_u64().is_multiple_of(2), ..shallow() };
                    let report = match is_alone {
                        // Without the node, only its age tells an upload in flight from an orphan.
                        true => node.check_bucket_alone(Scope { grace: Duration::MAX, ..scope }).await,
                        false => node.check(scope).await,
                    };
                    assert_finds(&report, &[]);
                }
            };
            join(churn, join(checks(false), checks(true))).await;
        });
    }
}

#[test]
fn a_shallow_check_takes_listings_and_a_deep_one_overlaps_its_requests() {
    with_node(7, async |node| {
        node.add_segments(400, 1, b"value").await;
        node.add_segments(1, 64, &[7; 256 << 10]).await;
        node.store.reset_usage();
        assert_finds(&node.check(shallow()).await, &[]);
        assert!(node.store.total_usage().requests <= 10, "{:?}", node.store.total_usage());

        const TRIP: Duration = Duration::from_secs(1);
        node.store.set_hook(|_| async {
            sleep(TRIP).await;
            Verdict::Proceed
        });
        let (start, report) = (now(), node.check(deep()).await);
        assert_finds(&report, &[]);
        assert!(report.tally.read_bytes > 16 << 20 && start.elapsed() < 25 * TRIP, "{:?}", start.elapsed());
        for operation in [Operation::Put, Operation::Delete, Operation::AbortUpload] {
            assert_eq!(node.store.usage(operation).requests, 0);
        }
    });
}
