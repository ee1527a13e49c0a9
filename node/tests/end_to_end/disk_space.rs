//! A segment that goes gives its space back while the node runs.

use std::path::Path;

use firn_kafka_wire::list_offsets::EARLIEST_LOCAL;
use firn_sim_bucket::SimBucket;

use crate::rig::{Client, Home, Node, Writer, eventually, require};

/// Reads one batch from the disk, and stays connected. Returns the segment's file, which the node now has open.
fn stop_in_mid_segment(node: &Node, partition: usize) -> (Client, String) {
    let mut reader = node.client();
    assert_eq!(reader.fetch(partition, 3, 1)[0].0, 3);
    let is_first = |path: &String| path.contains(&format!("/{partition}/{:020}", 0)) && path.ends_with(".log");
    let files = node.child.open_files();
    (reader, files.iter().find(|path| is_first(path)).unwrap_or_else(|| panic!("{files:?}")).clone())
}

#[track_caller]
fn await_release(node: &Node, file: &str) {
    eventually(|| {
        require(!Path::new(file).exists(), format!("{file} is still there"))?;
        let held = Vec::from_iter(node.child.open_files().into_iter().filter(|path| path.ends_with(" (deleted)")));
        require(held.is_empty(), format!("the node holds {held:?}"))
    });
}

#[test]
fn no_deleted_file_stays_open_after_expiry_eviction_or_a_topics_deletion() {
    let bucket = SimBucket::start().unwrap();
    let home = Home::on(&bucket, "node");
    // The outage keeps the segments on the disk, and the restart takes their records out of memory.
    let write = |node: Node| {
        bucket.set_outage(true);
        Writer::new(&node, 2, 1 << 20).write(&mut node.client(), 70).unwrap();
        node.child.signal(rustix::process::Signal::TERM);
        let mut child = node.child;
        assert!(child.wait().success());
        home.start()
    };
    let node = write(home.start());
    let mut client = node.client();
    let [(_first, expired), (_second, evicted)] = [0, 1].map(|partition| stop_in_mid_segment(&node, partition));
    client.expire_before(0, 60);
    await_release(&node, &expired);

    bucket.set_outage(false);
    eventually(|| require(client.offset(1, EARLIEST_LOCAL) > 60, "too little is evicted"));
    await_release(&node, &evicted);
    client.delete_topic();
    await_release(&node, Path::new(&evicted).parent().unwrap().to_str().unwrap());

    let node = write(node);
    let (_reader, deleted) = stop_in_mid_segment(&node, 0);
    node.client().delete_topic();
    await_release(&node, &deleted);
}
