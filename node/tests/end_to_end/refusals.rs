//! Whatever keeps a node from running gets one sentence with the remedy, and status 2.

use std::net::TcpListener;
use std::path::Path;
use std::thread;

use firn_sim_bucket::SimBucket;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use tempfile::TempDir;

use crate::rig::{Child, Home, firn, get};

#[test]
fn a_second_node_with_the_same_flags_hears_of_the_data_directory() {
    let mut home = Home::new();
    let first = home.start();
    home.flag("--kafka-listen", &first.kafka).flag("--admin-listen", &first.admin);
    home.spawn().assert_refuses(&["another firn is using the data directory", "--data-dir"]);
    assert_eq!(get(&first.admin, "/ready").0, 200);
}

#[test]
fn a_taken_port_is_refused_with_its_flag_and_leaves_nothing_behind() {
    let bucket = SimBucket::start().unwrap();
    let holder = Home::new();
    let first = holder.start();
    for (flag, address) in
        [("--kafka-listen", &first.kafka), ("--pulsar-listen", &first.pulsar), ("--admin-listen", &first.admin)]
    {
        let mut home = Home::on(&bucket, "node");
        home.flag(flag, address).spawn().assert_refuses(&[address, "in use", flag]);
        assert!(bucket.objects().is_empty() && !home.data_dir().exists());
    }
}

#[test]
fn a_prefix_of_another_data_directory_is_refused_by_that_directorys_name() {
    let bucket = SimBucket::start().unwrap();
    let owner = Home::on(&bucket, "node");
    drop(owner.start());
    let owners_name = owner.directory.path().file_name().unwrap().to_str().unwrap();
    Home::on(&bucket, "node").spawn().assert_refuses(&["s3://firn/node", owners_name, "a prefix of its own"]);
}

#[test]
fn a_first_start_with_an_unreachable_bucket_is_refused_and_can_be_repeated() {
    let bucket = SimBucket::start().unwrap();
    let home = Home::on(&bucket, "node");
    let closed = format!("http://{}", TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let child = Child::spawn(home.command(&[]).env("AWS_ENDPOINT_URL", &closed).env("AWS_ENDPOINT_URL_S3", &closed));
    child.assert_refuses(&["s3://firn/node", "check"]);
    assert_eq!(get(&home.start().admin, "/ready").0, 200);
}

#[test]
fn a_data_directory_in_memory_is_refused() {
    assert!(firn_io::host::is_in_memory(Path::new("/dev/shm")).unwrap(), "this test needs /dev/shm to be a tmpfs");
    let directory = TempDir::new_in("/dev/shm").unwrap();
    Home::new().flag("--data-dir", directory.path().display()).spawn().assert_refuses(&[
        "tmpfs",
        "O_DIRECT",
        "--data-dir",
    ]);
}

#[test]
fn blocked_io_uring_is_refused_with_the_sysctl_and_the_seccomp_rule() {
    let home = Home::new();
    let (allow, refuse) = (SeccompAction::Allow, SeccompAction::Errno(libc::EPERM as u32));
    let rules = [(libc::SYS_io_uring_setup, Vec::new())].into();
    let filter = SeccompFilter::new(rules, allow, refuse, std::env::consts::ARCH.try_into().unwrap()).unwrap();
    // A filter stays with its thread, and passes to that thread's children.
    let spawn = || {
        seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
        home.spawn()
    };
    let child = thread::scope(|scope| scope.spawn(spawn).join().unwrap());
    child.assert_refuses(&["io_uring is blocked", "kernel.io_uring_disabled", "seccomp"]);
}

#[test]
fn flags_that_cannot_work_are_refused_before_anything_is_written() {
    for (flag, value, phrase) in [
        ("--cores", "65535", "may not use"),
        ("--memory", "1MiB", "--memory 64MiB"),
        ("--remote", "ftp://logs", "not the URL of a bucket"),
        ("--kafka-listen", "9092", "HOST:PORT"),
        ("--config", "no\nsuch.toml", "no\\nsuch.toml"),
        ("--set", "segmnet.bytes=1MiB", "did you mean segment.bytes?"),
    ] {
        let mut home = Home::new();
        home.flag(flag, value).spawn().assert_refuses(&[flag, phrase]);
        assert!(!home.data_dir().exists());
    }
}

#[test]
fn a_restore_without_a_nodes_bucket_is_refused_and_leaves_nothing_behind() {
    let home = Home::new();
    let (bucket, parent) = (home.directory.path().join("bucket"), home.directory.path().join("parent"));
    std::fs::create_dir(&bucket).unwrap();
    let remote = format!("--remote=file://{}", bucket.display());
    for (flags, words) in [(vec![], "give --remote"), (vec![remote], "no owner object")] {
        let output = firn("restore").arg("--data-dir").arg(parent.join("data")).args(flags).output().unwrap();
        let complaint = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && complaint.contains(words), "{complaint}");
        assert!(!parent.exists());
    }
}
