use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use firn_io::sim::Simulation;
use firn_io::{Class, Disk, GateLimits, Mode, run_unpinned};

async fn behaves_as_a_disk(disk: Disk, root: PathBuf) {
    let directory = root.join("a/b");
    disk.create_directory(&directory).await.unwrap();
    let path = directory.join("file");
    assert!(disk.open(&path, Mode::Read).await.err().unwrap().is_missing());

    let file = disk.open(&path, Mode::Durable).await.unwrap();
    let bytes: Vec<u8> = (0..5000u32).map(|n| (n % 251) as u8 + 1).collect();
    let mut buffer = disk.buffer(1 << 20);
    buffer.put(&bytes);
    file.write_at(buffer, 4096, Class::Foreground).await.unwrap();
    assert_eq!(file.size().await.unwrap(), 3 * 4096);
    assert_eq!(file.read(4100..9000, Class::CatchUp).await.unwrap(), bytes[4..4904]);
    assert_eq!(file.read_off_shard(4100..9000).await.unwrap(), bytes[4..4904]);
    assert_eq!(file.read(9096..3 * 4096, Class::CatchUp).await.unwrap(), vec![0; 3192]);
    assert!(file.read(0..3 * 4096 + 1, Class::CatchUp).await.unwrap_err().is_cut_short());
    assert!(file.read_off_shard(0..3 * 4096 + 1).await.unwrap_err().is_cut_short());

    disk.write_whole(&path, b"replaced").await.unwrap();
    assert!(disk.read_whole(&path).await.unwrap().unwrap().starts_with(b"replaced\0"));
    assert_eq!(disk.list(&directory).await.unwrap().iter().map(|entry| &entry.name).collect::<Vec<_>>(), ["file"]);
    disk.remove_tree(&root.join("a")).await.unwrap();
    disk.remove(&path).await.unwrap();
    assert_eq!(disk.read_whole(&path).await.unwrap(), None);
    assert_eq!(disk.list(&directory).await.unwrap(), []);
}

#[test]
fn real_and_simulated_disks_behave_alike() {
    let root = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let path = root.path().to_owned();
    run_unpinned(|| behaves_as_a_disk(Disk::real(GateLimits::default()), path)).unwrap();
    let simulation = Simulation::new(1);
    simulation.run(behaves_as_a_disk(simulation.disk(), "/".into())).unwrap();
}

#[test]
fn opening_a_file_while_it_is_removed_does_not_panic() {
    let root = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let path = root.path().join("file");
    run_unpinned(|| async move {
        let disk = Disk::real(GateLimits::default());
        for _ in 0..200 {
            std::fs::write(&path, b"x").unwrap();
            let (opened, removed) = futures_lite::future::zip(disk.open(&path, Mode::Read), disk.remove(&path)).await;
            assert!(opened.is_ok() && removed.is_ok());
        }
    })
    .unwrap();
}

#[test]
fn opening_a_file_while_another_shard_removes_it_does_not_panic() {
    let root = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let run = |removes: bool| {
        let path = root.path().join("file");
        run_unpinned(move || async move {
            let disk = Disk::real(GateLimits::default());
            for _ in 0..1000 {
                if removes {
                    std::fs::write(&path, b"x").unwrap();
                    disk.remove(&path).await.unwrap();
                } else if let Err(error) = disk.open(&path, Mode::Read).await {
                    assert!(error.is_missing());
                }
            }
        })
        .unwrap();
    };
    std::thread::scope(|scope| {
        scope.spawn(|| run(true));
        run(false);
    });
}

#[test]
fn a_call_that_ends_with_its_shard_holds_up_no_later_one() {
    let root = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (first, second) = (root.path().join("file"), root.path().join("file"));
    run_unpinned(|| async move {
        let disk = Disk::real(GateLimits::default());
        let mut call = Box::pin(disk.open(&first, Mode::Write));
        assert!(futures_lite::future::poll_once(&mut call).await.is_none());
        std::mem::forget(call);
    })
    .unwrap();
    let removed = run_unpinned(|| async move {
        firn_io::timeout(std::time::Duration::from_secs(30), Disk::real(GateLimits::default()).remove(&second)).await
    });
    removed.unwrap().unwrap().unwrap();
}

#[test]
fn a_write_that_failed_does_not_land_in_the_file_that_a_later_try_makes() {
    for seed in 0..20 {
        let simulation = Simulation::new(seed);
        let (disk, path) = (simulation.disk(), Path::new("/file"));
        let work = async {
            // The first step names the draft.
            simulation.faults().fail_in(2);
            disk.write_whole(path, b"first").await.unwrap_err();
            disk.write_whole(path, b"later").await.unwrap();
        };
        simulation.run(work).unwrap();
        simulation.faults().lose_power();
        assert!(simulation.run(disk.read_whole(path)).unwrap().unwrap().unwrap().starts_with(b"later"), "seed {seed}");
    }
}

#[test]
fn power_loss_keeps_what_was_synced_and_does_anything_to_the_rest() {
    let mut fates = BTreeSet::new();
    for seed in 0..60 {
        let simulation = Simulation::new(seed);
        let (disk, path) = (simulation.disk(), Path::new("/file"));
        let work = async {
            let file = disk.open(path, Mode::Write).await.unwrap();
            for (position, byte) in [(0, 1), (4096, 2)] {
                let mut buffer = disk.buffer(4096);
                buffer.put(&[byte; 4096]);
                file.write_at(buffer, position, Class::Foreground).await.unwrap();
                if position == 0 {
                    file.sync().await.unwrap();
                    disk.sync_directory(Path::new("/")).await.unwrap();
                }
            }
            disk.open(Path::new("/unsynced"), Mode::Write).await.unwrap();
        };
        simulation.run(work).unwrap();
        simulation.faults().lose_power();
        let bytes = simulation.faults().edit(path, |bytes| bytes.clone());
        assert_eq!(bytes[..4096], [1; 4096]);
        let arrived = bytes.iter().filter(|&&byte| byte == 2).count();
        fates.insert((arrived > 0, arrived == 4096, simulation.faults().files().len()));
    }
    assert_eq!(fates.len(), 6, "lost, torn and whole, each with and without the unsynced name: {fates:?}");
}
