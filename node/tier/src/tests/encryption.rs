//! Encrypted segments and metadata, and the keys that come and go around them.

use bytes::Bytes;
use firn_records::{Offset, PartitionId, TopicId};
use firn_store::{Call, ErrorKind, Operation, Verdict};

use super::rig::{CLAIM, FOLDER, ID, MIB, Rig, ring_of};
use super::source::{sealed, sealed_from, with_producer};
use crate::format::{AttemptId, Chunk, Head, Index, Manifest, Name, State};
use crate::metadata::Metadata;
use crate::{Compression, KeyRing, Keys, TierError, put_metadata};

/// Four batches, and so eight offsets, to a chunk.
const VALUE_BYTES: usize = 64 << 10;

fn encrypting() -> (Rig, Keys) {
    let (rig, keys) = (Rig::new(1, VALUE_BYTES), Keys::new(ring_of("a")));
    (Rig { keys: Some(keys.clone()), ..rig }, keys)
}

fn holds(bytes: &[u8], text: &[u8]) -> bool {
    bytes.windows(text.len()).any(|window| window == text)
}

fn stored(rig: &Rig, name: Name, chunk: &Chunk) -> Bytes {
    rig.store.peek(&name.log_key(FOLDER)).unwrap().slice(chunk.position as usize..chunk.positions().end as usize)
}

#[test]
fn records_are_hidden_and_a_cold_read_takes_two_requests() {
    let ((rig, _), segments) = (encrypting(), sealed(&[6], VALUE_BYTES).1);
    rig.run(async {
        let log = rig.open().await;
        log.offload(&segments).await.unwrap();
        for object in rig.store.keys().iter().map(|key| rig.store.peek(key).unwrap()) {
            assert!(!holds(&object, &2u64.to_le_bytes().repeat(8)));
        }
        rig.store.reset_usage();
        rig.check(&log.read(Offset(0), MIB).await.unwrap(), 0);
        assert_eq!(rig.store.total_usage().requests, 2);
        rig.assert_tidy(&log).await;
    });
}

#[test]
fn the_producers_in_a_manifest_are_encrypted() {
    let ((rig, keys), segments) = (encrypting(), sealed_from(&[2], 8, with_producer).1);
    rig.run(async {
        let log = rig.open().await;
        log.offload(&segments).await.unwrap();
        let name = rig.index(&log, 0).name;
        let manifest = rig.store.peek(&name.manifest_key(FOLDER)).unwrap();
        assert!(holds(segments[0].producers(), b"FIRNPROD") && !holds(&manifest, b"FIRNPROD"));
        let manifest = Manifest::decode(&manifest, ID, name).unwrap();
        assert_eq!(manifest.producers(ID, FOLDER, Some(&keys)).unwrap(), segments[0].producers());
    });
}

#[test]
fn each_attempt_has_a_key_of_its_own() {
    let ((rig, keys), segments) = (encrypting(), sealed(&[4], VALUE_BYTES).1);
    rig.run(async {
        let log = rig.open().await;
        let down = Verdict::Fail(ErrorKind::Unavailable);
        rig.store.set_hook(move |call: Call| {
            std::future::ready(if call.key.ends_with(".index") { down } else { Verdict::Proceed })
        });
        log.offload(&segments).await.unwrap_err();
        let first = rig.store.keys().into_iter().find(|key| key.ends_with(".log")).unwrap();
        let first = rig.store.peek(&first).unwrap();
        rig.store.clear_hook();
        log.offload(&segments).await.unwrap();

        let index = rig.index(&log, 0);
        let (chunk, key) = (index.chunks[0], index.data_key(ID, Some(&keys)).unwrap());
        let (first, second) = (first.slice(chunk.position as usize..), stored(&rig, index.name, &chunk));
        assert!(first.len() == second.len() && first[..64] != second[..64]);
        assert!(chunk.open(first, key.as_ref()).is_err() && chunk.open(second, key.as_ref()).is_ok());
    });
}

#[test]
fn chunks_that_change_places_fail_to_decrypt_and_the_others_are_served() {
    let ((rig, _), segments) = (encrypting(), sealed(&[16, 16], VALUE_BYTES).1);
    rig.run(async {
        let log = rig.open().await;
        log.offload(&segments).await.unwrap();
        let [first, second] = [0, 1].map(|place| rig.index(&log, place));
        // Two trade places, and one is replaced by its counterpart in the other segment.
        let moves = [(0, &first, 1), (1, &first, 0), (2, &second, 2)];
        for (to, bytes) in moves.map(|(to, from, place)| (to, stored(&rig, from.name, &from.chunks[place]))) {
            let positions = first.chunks[to].position as usize..first.chunks[to].positions().end as usize;
            rig.store.damage(&first.name.log_key(FOLDER), |object| object[positions].copy_from_slice(&bytes));
        }
        for offset in [0, 8, 16] {
            let read = log.read(Offset(offset), MIB).await;
            assert!(matches!(read, Err(TierError::Damaged(text)) if text.contains("decryption fails")), "{offset}");
        }
        rig.consume(&log, 24..64).await;
    });
}

#[test]
fn no_change_to_the_index_makes_a_chunk_or_a_key_fit_elsewhere() {
    let ((rig, keys), segments) = (encrypting(), sealed(&[4], VALUE_BYTES).1);
    let index = rig.run(async {
        let log = rig.open().await;
        log.offload(&segments).await.unwrap();
        rig.index(&log, 0)
    });
    let (chunk, name, key) = (index.chunks[0], index.name, index.data_key(ID, Some(&keys)).unwrap());
    let open = |described: Chunk| described.open(stored(&rig, name, &chunk), key.as_ref());
    assert!(open(chunk).is_ok());
    for changed in [
        Chunk { position: chunk.position + 1, ..chunk },
        Chunk { base_offset: Offset(1), ..chunk },
        Chunk { end_offset: Offset(9), ..chunk },
        Chunk { plain_bytes: 1, ..chunk },
        Chunk { codec: 1, ..chunk },
    ] {
        assert!(open(changed).unwrap_err().contains("decryption fails"), "{changed:?}");
    }
    assert!(open(Chunk { key: 0, ..chunk }).is_err());

    for (id, name) in [
        (PartitionId { index: 4, ..ID }, name),
        (PartitionId { topic: TopicId([2; 16]), ..ID }, name),
        (ID, Name { base_offset: Offset(8), ..name }),
        (ID, Name { attempt: AttemptId([9; 16]), ..name }),
    ] {
        let moved = Index { name, chunks: Vec::new(), key: index.key.clone(), tag: None };
        assert!(moved.data_key(id, Some(&keys)).err().unwrap().contains("does not fit"));
    }
}

#[test]
fn an_index_that_is_edited_and_checksummed_again_is_refused() {
    let ((rig, _), segments) = (encrypting(), sealed(&[16], VALUE_BYTES).1);
    let edits: [fn(&mut Index); 7] = [
        |index| index.chunks[0].max_timestamp_ms = -1,
        |index| index.chunks[0].key = 0,
        |index| index.chunks.swap(0, 1),
        |index| index.chunks[0] = index.chunks[1],
        |index| (index.chunks[0].end_offset, index.chunks[1].base_offset) = (Offset(2), Offset(2)),
        |index| index.chunks.truncate(3),
        |index| index.tag = None,
    ];
    rig.run(async {
        let log = rig.open().await;
        log.offload(&segments).await.unwrap();
        let key = log.head().links[0].name().index_key(FOLDER);
        let good = rig.store.peek(&key).unwrap();
        for (place, edit) in edits.into_iter().enumerate() {
            let mut index = rig.index(&log, 0);
            edit(&mut index);
            rig.store.insert(&key, index.encode(ID));
            let found = rig.open().await.next_at_time(0, Offset(0)).await;
            assert!(matches!(found, Err(TierError::Damaged(_))), "edit {place}");
            rig.store.insert(&key, good.clone());
        }
        rig.assert_tidy(&log).await;
    });
}

#[test]
fn a_plain_segment_in_the_place_of_an_encrypted_one_is_refused() {
    let (rig, segments) = (Rig::new(1, VALUE_BYTES), sealed(&[4, 4], VALUE_BYTES).1);
    rig.run(async { rig.open().await.offload(&segments).await.unwrap() });
    // The second segment's objects are what a forger would leave: plain, sound, and of the sizes that the head gives.
    rig.run(async {
        let log = rig.open().await;
        let head = Head { encrypted_from: Some(Offset(8)), ..Head::clone(&log.head()) };
        log.save(State { head: head.into(), ..State::clone(&log.state()) }).await.unwrap();
        let log = rig.open().await;
        rig.check(&log.read(Offset(0), 1).await.unwrap(), 0);
        assert!(matches!(log.read(Offset(8), 1).await, Err(TierError::Damaged(text)) if text.contains("encrypted")));
    });
}

#[test]
fn a_chunk_is_decrypted_where_it_lies() {
    let ((rig, keys), segments) = (encrypting(), sealed(&[4], VALUE_BYTES).1);
    rig.run(async {
        let log = rig.open().await;
        log.offload(&segments).await.unwrap();
        let index = rig.index(&log, 0);
        let bytes = Bytes::copy_from_slice(&stored(&rig, index.name, &index.chunks[0]));
        let (memory, key) = (bytes.as_ptr_range(), index.data_key(ID, Some(&keys)).unwrap());
        let verified = index.chunks[0].open(bytes, key.as_ref()).unwrap();
        assert!(memory.contains(&verified.frames[0].batch.body().as_ptr()));
    });
}

#[test]
fn rotation_rewrites_nothing_and_a_missing_key_blocks_only_its_own_segments() {
    let ((rig, keys), segments) = (encrypting(), sealed(&[4; 4], VALUE_BYTES).1);
    rig.run(async {
        let log = rig.open().await;
        log.offload(&segments[..2]).await.unwrap();
        keys.replace(ring_of("ab"));
        rig.store.reset_usage();
        log.offload(&segments[..3]).await.unwrap();
        assert_eq!(rig.store.usage(Operation::Put).requests, 4, "the new segment's three objects, and the head");
        assert_eq!([0, 1, 2].map(|place| rig.index(&log, place).key.unwrap().id), ["a", "a", "b"]);

        let other = KeyRing::parse(&format!("firn-keyring 1\nkey a {}\ncurrent a", "0".repeat(64))).unwrap();
        for (ring, reason) in [(other, "does not fit"), (ring_of("b"), "the key ring lacks")] {
            keys.replace(ring);
            for error in
                [log.read(Offset(0), MIB).await.unwrap_err(), log.next_at_time(0, Offset(0)).await.unwrap_err()]
            {
                let TierError::Unavailable(text) = error else { panic!("{error:?}") };
                assert!(text.contains("the key \"a\"") && text.contains(reason), "{text}");
            }
        }
        log.offload(&segments).await.unwrap();
        rig.consume(&log, 16..32).await;
        log.expire_before(Offset(8)).await.unwrap();

        keys.replace(ring_of("ab"));
        rig.assert_tidy(&log).await;
    });
}

#[test]
fn segments_of_every_setting_lie_in_one_log() {
    let ((mut rig, keys), segments) = (encrypting(), sealed(&[6; 4], VALUE_BYTES).1);
    let choices = [(Compression::None, 0), (Compression::Zstd, 1), (Compression::None, 1), (Compression::Zstd, 0)];
    for (place, (compression, key)) in choices.into_iter().enumerate() {
        (rig.settings.compression, rig.keys) = (compression, (key == 1).then(|| keys.clone()));
        rig.run(async {
            let log = rig.open().await;
            log.offload(&segments[..=place]).await.unwrap();
            let chunk = rig.index(&log, place).chunks[0];
            assert_eq!((chunk.codec == 1, chunk.key), (compression == Compression::Zstd, key));
        });
    }
    rig.run(async {
        let log = rig.open().await;
        rig.consume(&log, 0..12).await;
        rig.consume(&log, 36..48).await;
        let read = log.read(Offset(12), MIB).await;
        assert!(matches!(read, Err(TierError::Unavailable(text)) if text.contains("set remote.encryption.keyring")));
    });
    (rig.settings.compression, rig.keys) = (Compression::None, Some(keys));
    rig.run(async { rig.assert_tidy(&rig.open().await).await });
}

#[test]
fn metadata_is_encrypted_for_its_name_and_replaced_without_its_key() {
    let (rig, keys) = encrypting();
    let put = |keys: Option<&Keys>| {
        rig.run(put_metadata(&rig.store, CLAIM, keys, "groups-01", Bytes::from("billing"))).unwrap();
        rig.store.peek("metadata/groups-01").unwrap()
    };
    assert!(holds(&put(None), b"billing"));
    let decrypt = |bytes: &Bytes, name| Metadata::decode(bytes).unwrap().into_body(Some(&keys), name).ok().flatten();
    let old = put(Some(&keys));
    assert!(!holds(&old, b"billing"));
    assert_eq!(decrypt(&old, "groups-01").unwrap(), "billing");
    assert_eq!(decrypt(&old, "groups-02"), None);

    keys.replace(ring_of("b"));
    assert_eq!(decrypt(&old, "groups-01"), None);
    assert_eq!(decrypt(&put(Some(&keys)), "groups-01").unwrap(), "billing");
}
