//! What every store must do. Each clause keeps to a folder of its own, and needs it empty.

use std::fmt::Debug;

use bytes::Bytes;
use firn_store::{Condition, ErrorKind, MIN_PART_BYTES, PAGE_ENTRIES, Store};
use futures_lite::future::block_on;
use futures_util::future::{join_all, try_join_all};

pub fn check(store: &dyn Store) {
    block_on(async {
        objects_read_back_whole_and_by_range(store).await;
        missing_objects_and_bad_requests_are_told_apart(store).await;
        a_put_takes_effect_only_if_its_condition_holds(store).await;
        one_of_many_racing_swaps_wins(store).await;
        a_retry_loses_to_its_own_first_attempt_and_can_tell(store).await;
        an_upload_appears_whole_once_completed(store).await;
        an_aborted_upload_leaves_nothing(store).await;
        abandoned_uploads_are_found_by_their_key_and_removed(store).await;
        listings_follow_byte_order_and_plain_prefixes(store).await;
        listings_and_deletes_go_past_one_page(store).await;
        the_names_of_topics_stay_apart_and_in_byte_order(store).await;
        writes_take_effect_once_though_a_reply_is_lost(store).await;
    });
}

pub fn noise(seed: u64, size_bytes: usize) -> Bytes {
    // A block of prime length, repeated: quick to make unoptimised, and no two parts or slices line up.
    let mut block = vec![0; 65_521];
    fastrand::Rng::with_seed(seed).fill(&mut block);
    Bytes::from(block.repeat(size_bytes.div_ceil(block.len()))).slice(..size_bytes)
}

pub fn text(body: &str) -> Vec<Bytes> {
    vec![Bytes::from(body.to_owned())]
}

#[track_caller]
pub fn kind<T: Debug>(result: firn_store::Result<T>) -> ErrorKind {
    result.unwrap_err().kind
}

async fn keys(store: &dyn Store, prefix: &str) -> Vec<String> {
    store.list_all(prefix).await.unwrap().into_iter().map(|entry| entry.key).collect()
}

async fn objects_read_back_whole_and_by_range(store: &dyn Store) {
    let body = noise(1, 1_300_000);
    let pieces = vec![body.slice(..7), Bytes::new(), body.slice(7..)];
    for key in ["read/plain", "read/größe +%20&<?#=.log"] {
        let version = store.put(key, pieces.clone(), Condition::None).await.unwrap();
        let object = store.get(key).await.unwrap();
        assert!(object.body == body);
        assert_eq!((object.version, store.size(key).await), (version, Ok(1_300_000)));
        assert_eq!(keys(store, key).await, [key]);
        for range in [0..1, 5..1_200_000, 1_299_999..1_300_000, 0..1_300_000] {
            let found = store.get_range(key, range.start as u64..range.end as u64).await.unwrap();
            assert!(found == body[range.clone()], "{range:?}");
        }
        store.delete(&[key.to_owned()]).await.unwrap();
        assert_eq!(kind(store.get(key).await), ErrorKind::NotFound);
    }
    store.put("read/empty", Vec::new(), Condition::None).await.unwrap();
    assert_eq!((store.get("read/empty").await.unwrap().body.len(), store.size("read/empty").await), (0, Ok(0)));
}

async fn missing_objects_and_bad_requests_are_told_apart(store: &dyn Store) {
    store.put("errors/four", text("four"), Condition::None).await.unwrap();
    for key in ["errors/none", "errors", "errors/four/below"] {
        assert_eq!(kind(store.get(key).await), ErrorKind::NotFound, "{key}");
        assert_eq!(kind(store.get_range(key, 0..1).await), ErrorKind::NotFound, "{key}");
        assert_eq!(kind(store.size(key).await), ErrorKind::NotFound, "{key}");
        store.delete(&[key.to_owned()]).await.unwrap();
    }
    for range in [2..2, 2..5, 4..5, 0..1 << 50, 0..u64::MAX] {
        assert_eq!(kind(store.get_range("errors/four", range.clone()).await), ErrorKind::Invalid, "{range:?}");
    }
    for key in ["", "/errors", "errors/", "errors//a", "../a", "errors/./a", "a\0", &"a".repeat(256)] {
        assert_eq!(kind(store.put(key, text("x"), Condition::None).await), ErrorKind::Invalid, "{key:?}");
        assert_eq!(kind(store.get(key).await), ErrorKind::Invalid, "{key:?}");
        assert_eq!(kind(store.delete(&[key.to_owned()]).await), ErrorKind::Invalid, "{key:?}");
    }
    assert_eq!(kind(store.list("../", None).await), ErrorKind::Invalid);
    assert!(store.get("errors/none").await.unwrap_err().to_string().starts_with(r#"cannot get "errors/none": "#));
}

async fn a_put_takes_effect_only_if_its_condition_holds(store: &dyn Store) {
    let key = "swap/head";
    let first = store.put(key, text("one"), Condition::Absent).await.unwrap();
    assert_eq!(kind(store.put(key, text("bad"), Condition::Absent).await), ErrorKind::Conflict);
    let second = store.put(key, text("two"), Condition::Matches(first.clone())).await.unwrap();
    assert_eq!(kind(store.put(key, text("bad"), Condition::Matches(first)).await), ErrorKind::Conflict);
    let object = store.get(key).await.unwrap();
    assert_eq!((&object.body[..], &object.version), (&b"two"[..], &second));

    store.delete(&[key.to_owned()]).await.unwrap();
    assert_eq!(kind(store.put(key, text("bad"), Condition::Matches(second)).await), ErrorKind::Conflict);
    assert_eq!(kind(store.get(key).await), ErrorKind::NotFound);
}

async fn one_of_many_racing_swaps_wins(store: &dyn Store) {
    let mut condition = Condition::Absent;
    for round in 0..4 {
        let body = |writer| format!("{round}-{writer}");
        let puts = join_all((0..8).map(|writer| store.put("race/head", text(&body(writer)), condition.clone()))).await;
        let winners: Vec<_> = (0..8).filter(|&writer| puts[writer].is_ok()).collect();
        assert_eq!(winners.len(), 1, "{puts:?}");
        assert!(puts.iter().filter_map(|put| put.as_ref().err()).all(|error| error.kind == ErrorKind::Conflict));
        let object = store.get("race/head").await.unwrap();
        assert_eq!(object.body, body(winners[0]));
        condition = Condition::Matches(object.version);
    }
}

async fn a_retry_loses_to_its_own_first_attempt_and_can_tell(store: &dyn Store) {
    let mut condition = Condition::Absent;
    for body in ["one", "two"] {
        let version = store.put("retry/head", text(body), condition.clone()).await.unwrap();
        assert_eq!(kind(store.put("retry/head", text(body), condition).await), ErrorKind::Conflict);
        let object = store.get("retry/head").await.unwrap();
        assert_eq!((&object.body[..], &object.version), (body.as_bytes(), &version));
        condition = Condition::Matches(version);
    }
}

async fn abandoned_uploads_are_found_by_their_key_and_removed(store: &dyn Store) {
    let key = "abandon/big";
    let uploads = try_join_all([key; 3].map(|key| store.begin_upload(key))).await.unwrap();
    store.put_part(&uploads[0], 1, text("left")).await.unwrap();
    let part = store.put_part(&uploads[2], 1, text("kept")).await.unwrap();
    store.complete_upload(&uploads[2], vec![part]).await.unwrap();
    let found = store.list_uploads(key).await.unwrap();
    assert!(found.len() == 2 && uploads[..2].iter().all(|upload| found.contains(upload)), "{found:?}");
    for begun_ms in store.list_dated_uploads(key).await.unwrap().into_values() {
        assert!((1_600_000_000_000..16_000_000_000_000).contains(&begun_ms.unwrap()));
    }
    try_join_all(found.iter().map(|upload| store.abort_upload(upload))).await.unwrap();
    assert_eq!(store.list_uploads(key).await.unwrap(), []);
    assert_eq!(store.get(key).await.unwrap().body, "kept");
}

async fn an_upload_appears_whole_once_completed(store: &dyn Store) {
    let (key, body) = ("upload/big", noise(2, 2 * MIN_PART_BYTES + 100));
    let upload = store.begin_upload(key).await.unwrap();
    let part = |number: u32| {
        let start = (number as usize - 1) * MIN_PART_BYTES;
        store.put_part(&upload, number, vec![body.slice(start..body.len().min(start + MIN_PART_BYTES))])
    };
    let mut parts = try_join_all([3, 2, 1].map(part)).await.unwrap();
    assert_eq!(kind(store.complete_upload(&upload, parts.clone()).await), ErrorKind::Invalid);
    parts.reverse();
    assert_eq!(store.list_uploads(key).await.unwrap(), std::slice::from_ref(&upload));
    assert_eq!((keys(store, "upload/").await, kind(store.size(key).await)), (vec![], ErrorKind::NotFound));

    store.complete_upload(&upload, parts.clone()).await.unwrap();
    store.complete_upload(&upload, parts).await.unwrap();
    store.abort_upload(&upload).await.unwrap();
    assert!(store.get(key).await.unwrap().body == body);
    let seam = store.get_range(key, MIN_PART_BYTES as u64 - 3..MIN_PART_BYTES as u64 + 3).await.unwrap();
    assert_eq!(seam, body[MIN_PART_BYTES - 3..MIN_PART_BYTES + 3]);
    assert_eq!(store.list_uploads(key).await.unwrap(), []);
}

async fn an_aborted_upload_leaves_nothing(store: &dyn Store) {
    let upload = store.begin_upload("abort/big").await.unwrap();
    let replaced = store.put_part(&upload, 1, text("old")).await.unwrap();
    let parts = try_join_all([1, 2].map(|number| store.put_part(&upload, number, text("new")))).await.unwrap();
    assert_eq!(kind(store.put_part(&upload, 0, text("x")).await), ErrorKind::Invalid);
    for bad in [vec![], vec![replaced], parts.clone()] {
        assert_eq!(kind(store.complete_upload(&upload, bad).await), ErrorKind::Invalid);
    }
    assert_eq!(store.list_uploads("abort/other").await.unwrap(), []);

    store.abort_upload(&upload).await.unwrap();
    store.abort_upload(&upload).await.unwrap();
    assert_eq!(kind(store.put_part(&upload, 1, text("x")).await), ErrorKind::NotFound);
    assert_eq!(kind(store.complete_upload(&upload, parts[..1].to_vec()).await), ErrorKind::NotFound);
    assert_eq!((keys(store, "abort/").await, store.list_uploads("abort/big").await), (vec![], Ok(vec![])));
}

async fn listings_follow_byte_order_and_plain_prefixes(store: &dyn Store) {
    let all = ["order/a-1/x", "order/a.log", "order/a/b/c", "order/a/c", "order/a0", "order/b"];
    for key in all.iter().rev() {
        store.put(key, text(key), Condition::None).await.unwrap();
    }
    assert_eq!(keys(store, "order").await, all);
    assert_eq!(keys(store, "order/a").await, all[..5]);
    assert_eq!(keys(store, "order/a/").await, all[2..4]);
    assert_eq!(keys(store, "order/none/").await, all[..0]);
    for entry in store.list_all("order/").await.unwrap() {
        assert_eq!(entry.size_bytes, entry.key.len() as u64);
        assert!((1_600_000_000_000..16_000_000_000_000).contains(&entry.modified_ms), "{entry:?}");
    }
}

async fn listings_and_deletes_go_past_one_page(store: &dyn Store) {
    let all: Vec<_> = (0..PAGE_ENTRIES + 5).map(|index| format!("pages/{}/{index:04}", index / 300)).collect();
    try_join_all(all.iter().map(|key| store.put(key, text("x"), Condition::None))).await.unwrap();
    let first = store.list("pages/", None).await.unwrap();
    assert_eq!((first.entries.len(), first.next.is_some()), (PAGE_ENTRIES, true));
    assert_eq!(keys(store, "pages/").await, all);

    store.delete(&[]).await.unwrap();
    store.delete(&all[1..]).await.unwrap();
    assert_eq!(keys(store, "pages/").await, all[..1]);
}

async fn the_names_of_topics_stay_apart_and_in_byte_order(store: &dyn Store) {
    let longest = "z".repeat(255);
    let names = ["--1", "...-1", ".a-1", "A-1", "Z-1", "__a.b_3D._C3_B6-1", "a-1", "a.-1", "a_2Fb-1", &longest];
    let all = names.map(|name| format!("names/{name}/0/head"));
    try_join_all(all.iter().map(|key| store.put(key, text(key), Condition::Absent))).await.unwrap();
    assert_eq!(keys(store, "names/").await, all);
    for key in &all {
        assert_eq!(store.get(key).await.unwrap().body, key);
        assert_eq!(keys(store, key.trim_end_matches("0/head")).await, [key.as_str()]);
    }
    store.delete(&all).await.unwrap();
    assert_eq!(keys(store, "names/").await, all[..0]);
}

/// In `.ci/store-contract`, a proxy drops the first reply to each write in this folder, once the server has acted on it.
async fn writes_take_effect_once_though_a_reply_is_lost(store: &dyn Store) {
    let (head, big) = ("lost-reply/head", "lost-reply/big");
    let mut condition = Condition::Absent;
    for body in ["one", "two"] {
        let put = store.put(head, text(body), condition).await.map_err(|error| error.kind);
        let object = store.get(head).await.unwrap();
        assert_eq!(object.body, body);
        assert!(put == Err(ErrorKind::Conflict) || put.as_ref() == Ok(&object.version), "{put:?}");
        condition = Condition::Matches(object.version);
    }
    store.put(head, text("three"), Condition::None).await.unwrap();
    assert_eq!(store.get(head).await.unwrap().body, "three");

    let (upload, body) = (store.begin_upload(big).await.unwrap(), noise(3, MIN_PART_BYTES + 100));
    let first = store.put_part(&upload, 1, vec![body.slice(..MIN_PART_BYTES)]).await.unwrap();
    let second = store.put_part(&upload, 2, vec![body.slice(MIN_PART_BYTES..)]).await.unwrap();
    store.complete_upload(&upload, vec![first, second]).await.unwrap();
    for stray in store.list_uploads(big).await.unwrap() {
        assert_ne!(stray, upload);
        store.abort_upload(&stray).await.unwrap();
    }
    assert!(store.get(big).await.unwrap().body == body);

    store.delete(&[head, big].map(str::to_owned)).await.unwrap();
    assert_eq!((keys(store, "lost-reply/").await, store.list_uploads(big).await), (vec![], Ok(vec![])));
}
