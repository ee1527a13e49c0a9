//! Objects and files that version 1 wrote. They stay readable for good, and must not be made again.

use bytes::Bytes;
use firn_records::Offset;

use super::rig::{CLAIM, DIRECTORY, FOLDER, ID, Rig, ring_of};
use super::source::sealed;
use crate::format::Manifest;
use crate::{Keys, check_prefix, get_metadata, put_metadata};

async fn install(rig: &Rig, set: &str) {
    let folder = format!("{}/src/tests/{set}", env!("CARGO_MANIFEST_DIR"));
    let disk = rig.machine.disk();
    disk.create_directory(DIRECTORY.as_ref()).await.unwrap();
    for entry in std::fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (name, bytes) = (entry.file_name().into_string().unwrap(), std::fs::read(entry.path()).unwrap());
        match name.as_str() {
            "remote.state" => disk.write_whole(format!("{DIRECTORY}/{name}").as_ref(), &bytes).await.unwrap(),
            "owner" => rig.store.insert("owner", bytes),
            "topics" => rig.store.insert("metadata/topics", bytes),
            _ => rig.store.insert(&format!("{FOLDER}/{name}"), bytes),
        }
    }
}

#[test]
fn version_1_is_read_and_built_upon() {
    let (rig, segments) = (Rig::new(2, 8), sealed(&[1; 44], 8).1);
    rig.run(async {
        install(&rig, "golden-v1").await;
        check_prefix(&rig.store, CLAIM).await.unwrap();
        put_metadata(&rig.store, CLAIM, None, "topics", Bytes::new()).await.unwrap();
        let log = rig.open().await;
        assert_eq!(log.offsets(), Some(Offset(0)..Offset(86)));
        rig.consume(&log, 2..4).await;
        log.offload(&segments).await.unwrap();
        rig.consume(&log, 86..88).await;
    });
}

/// Its three segments are compressed, encrypted with the key `a`, and both with the key `b`.
#[test]
fn version_1_is_read_compressed_and_encrypted() {
    let keys = Keys::new(ring_of("ab"));
    let rig = Rig { keys: Some(keys.clone()), ..Rig::new(2, 64) };
    rig.run(async {
        install(&rig, "golden-v1-packed").await;
        let log = rig.open().await;
        let indexes = [0, 1, 2].map(|place| rig.index(&log, place));
        assert_eq!(indexes.each_ref().map(|it| (it.chunks[0].codec, it.chunks[0].key)), [(1, 0), (0, 1), (1, 1)]);
        for offset in [0, 4, 6, 12, 14] {
            rig.check(&log.read(Offset(offset), 1).await.unwrap(), offset);
        }
        let name = indexes[2].name;
        let manifest = rig.store.peek(&name.manifest_key(FOLDER)).unwrap();
        let manifest = Manifest::decode(&manifest, ID, name).unwrap();
        assert_eq!(manifest.link, log.head().links[2]);
        assert!(manifest.producers(ID, FOLDER, Some(&keys)).unwrap().starts_with(b"FIRNPROD"));
        assert_eq!(get_metadata(&rig.store, Some(&keys), "topics").await, Ok(Some("orders".into())));
    });
}
