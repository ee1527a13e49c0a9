//! Objects and files that version 1 wrote. They stay readable for good, and must not be made again.

use bytes::Bytes;
use firn_records::Offset;

use super::rig::{CLAIM, DIRECTORY, FOLDER, Rig};
use super::source::sealed;
use crate::{check_prefix, put_metadata};

const GOLDEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/tests/golden-v1");

#[test]
fn version_1_is_read_and_built_upon() {
    let (rig, segments) = (Rig::new(2, 8), sealed(&[1; 44], 8).1);
    rig.run(async {
        let disk = rig.machine.disk();
        disk.create_directory(DIRECTORY.as_ref()).await.unwrap();
        for entry in std::fs::read_dir(GOLDEN).unwrap().map(Result::unwrap) {
            let (name, bytes) = (entry.file_name().into_string().unwrap(), std::fs::read(entry.path()).unwrap());
            match name.as_str() {
                "remote.state" => disk.write_whole(format!("{DIRECTORY}/{name}").as_ref(), &bytes).await.unwrap(),
                "owner" => rig.store.insert("owner", bytes),
                "topics" => rig.store.insert("metadata/topics", bytes),
                _ => rig.store.insert(&format!("{FOLDER}/{name}"), bytes),
            }
        }
        check_prefix(&rig.store, CLAIM).await.unwrap();
        put_metadata(&rig.store, CLAIM, "topics", Bytes::new()).await.unwrap();
        let log = rig.open().await;
        assert_eq!(log.offsets(), Some(Offset(0)..Offset(86)));
        rig.consume(&log, 2..4).await;
        log.offload(&segments).await.unwrap();
        rig.consume(&log, 86..88).await;
    });
}
