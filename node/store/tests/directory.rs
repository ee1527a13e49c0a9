//! What only the directory store has to get right. The contract of all stores is in the tests of `firn-sim-bucket`.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;
use std::thread;

use bytes::Bytes;
use firn_store::{Condition, ErrorKind, Location, Options, Store, Version};
use futures_lite::future::block_on;

fn open(root: &Path) -> Arc<dyn Store> {
    let mut options = Options::default();
    options.settings.request_attempts = 1;
    firn_store::open(&Location::Directory(root.into()), options).unwrap()
}

fn put(store: &dyn Store, key: &str, body: &str, condition: Condition) -> firn_store::Result<Version> {
    block_on(store.put(key, vec![Bytes::from(body.to_owned())], condition))
}

fn names(folder: &Path) -> Vec<String> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn a_missing_or_unmounted_root_is_unavailable_and_is_left_alone() {
    let home = tempfile::tempdir().unwrap();
    let (root, away) = (home.path().join("root"), home.path().join("away"));
    let store = open(&root);
    let assert_unavailable = || {
        assert_eq!(block_on(store.get("a/b")).unwrap_err().kind, ErrorKind::Unavailable);
        assert_eq!(block_on(store.list("", None)).unwrap_err().kind, ErrorKind::Unavailable);
        assert_eq!(block_on(store.delete(&["a/b".into()])).unwrap_err().kind, ErrorKind::Unavailable);
        assert_eq!(put(&*store, "a/b", "x", Condition::None).unwrap_err().kind, ErrorKind::Unavailable);
    };
    assert_unavailable();
    fs::create_dir(&root).unwrap();
    put(&*store, "a/b", "kept", Condition::None).unwrap();

    fs::rename(&root, &away).unwrap();
    fs::create_dir(&root).unwrap();
    assert_unavailable();
    assert!(names(&root).is_empty());
    fs::rename(&away, &root).unwrap();
    assert_eq!(block_on(store.get("a/b")).unwrap().body, "kept");
}

#[test]
fn stores_that_share_only_the_directory_lose_no_swap() {
    let root = tempfile::tempdir().unwrap();
    put(&*open(root.path()), "counter", "0", Condition::Absent).unwrap();
    let add_25 = || {
        let (store, mut added) = (open(root.path()), 0);
        while added < 25 {
            let object = block_on(store.get("counter")).unwrap();
            let next = str::from_utf8(&object.body).unwrap().parse::<u32>().unwrap() + 1;
            match put(&*store, "counter", &next.to_string(), Condition::Matches(object.version)) {
                Ok(_) => added += 1,
                Err(error) => assert_eq!(error.kind, ErrorKind::Conflict),
            }
        }
    };
    thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(add_25)));
    assert_eq!(fs::read_to_string(root.path().join("counter")).unwrap(), "100");
}

#[test]
fn folders_go_with_their_last_object_without_failing_a_neighbours_put() {
    let root = tempfile::tempdir().unwrap();
    let store = &*open(root.path());
    thread::scope(|scope| {
        for key in ["a/b/one", "a/b/two", "a/three"] {
            scope.spawn(move || {
                for _ in 0..30 {
                    put(store, key, "x", Condition::Absent).unwrap();
                    block_on(store.delete(&[key.to_owned()])).unwrap();
                }
            });
        }
    });
    assert_eq!(names(root.path()), [".firn-store"]);
}

#[test]
fn litter_from_a_crash_is_never_listed_and_is_swept_but_a_live_writers_file_stays() {
    let root = tempfile::tempdir().unwrap();
    let [staging, uploads] = ["staging", "uploads"].map(|name| root.path().join(".firn-store").join(name));
    fs::create_dir_all(&staging).unwrap();
    fs::create_dir_all(uploads.join("0123")).unwrap();
    fs::write(staging.join("dead"), "x").unwrap();
    let live = File::create(staging.join("live")).unwrap();
    live.lock().unwrap();

    let store = open(root.path());
    assert_eq!((block_on(store.list_all("")), block_on(store.list_uploads(""))), (Ok(vec![]), Ok(vec![])));
    put(&*store, "key", "x", Condition::None).unwrap();
    put(&*store, "key", "y", Condition::Absent).unwrap_err();
    assert_eq!((names(&staging), names(&uploads)), (vec!["live".to_owned()], vec![]));
}

#[test]
fn a_part_that_was_damaged_on_disk_is_not_published() {
    let root = tempfile::tempdir().unwrap();
    let store = open(root.path());
    let upload = block_on(store.begin_upload("a/key")).unwrap();
    let part = block_on(store.put_part(&upload, 1, vec![Bytes::from("good")])).unwrap();
    fs::write(root.path().join(".firn-store/uploads").join(&upload.id).join("1"), "goof").unwrap();
    assert_eq!(block_on(store.complete_upload(&upload, vec![part])).unwrap_err().kind, ErrorKind::Invalid);
    assert_eq!((block_on(store.list_all("")), block_on(store.list_uploads("a/"))), (Ok(vec![]), Ok(vec![upload])));
}
