//! What a check reads: names, walks and whole segments.

use std::ops::Range;

use firn_log::Stretch;
use firn_records::Offset;
use firn_store::{ErrorKind, Operation, Verdict};

use super::rig::{DIRECTORY, FOLDER, ID, MIB, Rig, ring_of};
use super::source::{STEP, batch, sealed};
use crate::{Compression, Copies, Flaw, Keys, Object, Place, RemoteFrames, RemoteView, Step, TierError};

const VALUE_BYTES: usize = 64 << 10;
const ALL: Range<Offset> = Offset(0)..Offset(u64::MAX);

/// One segment of five chunks, of eight offsets each.
fn offloaded(is_packed: bool) -> (Rig, RemoteView) {
    let (mut rig, (_source, segments)) = (Rig::new(1, VALUE_BYTES), sealed(&[20], VALUE_BYTES));
    if is_packed {
        (rig.keys, rig.settings.compression) = (Some(Keys::new(ring_of("a"))), Compression::Zstd);
    }
    let view = rig.run(async {
        let log = rig.open().await;
        log.offload(&segments).await.unwrap();
        log.view()
    });
    (rig, view)
}

fn key(view: &RemoteView, object: Object) -> String {
    crate::ObjectName(view.head.links[0].name()).key(FOLDER, object)
}

/// The offsets that are lost, and the flaws of the data and the index. All other offsets hold what was written.
type Read = (Vec<(u64, u64)>, Option<Flaw>, Option<Flaw>);

fn read(rig: &Rig, view: &RemoteView) -> Result<Read, TierError> {
    rig.run(async {
        let segment = view.segment_at(&rig.machine.disk(), &rig.store, Offset(3)).await?.unwrap();
        let mut reader = RemoteFrames::open(&rig.store, rig.keys.as_ref(), view, &segment, 4 * MIB).await?;
        let (mut lost, mut reached) = (Vec::new(), 0);
        while let Some(stretch) = reader.next().await? {
            match stretch {
                Stretch::Sound { offsets, frames } => {
                    for frame in frames {
                        assert!(frame.batch.body() == batch(reached, VALUE_BYTES).body());
                        reached += STEP;
                    }
                    assert_eq!(offsets.end.0, reached);
                }
                Stretch::Lost { offsets, .. } => {
                    assert_eq!(std::mem::replace(&mut reached, offsets.end.0), offsets.start.0);
                    let start = lost.pop_if(|(_, end)| *end == offsets.start.0).map_or(offsets.start.0, |it| it.0);
                    lost.push((start, reached));
                }
            }
        }
        assert_eq!(reached, 40);
        Ok((lost, reader.data_flaw().cloned(), reader.index_flaw().cloned()))
    })
}

#[test]
fn a_segment_is_read_without_its_index_but_not_without_the_manifests_copy_too() {
    for is_packed in [false, true] {
        let (rig, view) = offloaded(is_packed);
        assert_eq!(read(&rig, &view), Ok((vec![], None, None)));
        rig.store.remove(&key(&view, Object::Index));
        assert_eq!(read(&rig, &view), Ok((vec![], None, Some(Flaw::Missing))));
        rig.store.damage(&key(&view, Object::Manifest), |bytes| bytes[60] ^= 1);
        assert_eq!(read(&rig, &view), Ok((vec![(0, 40)], None, Some(Flaw::Missing))));
    }
}

#[test]
fn damage_loses_only_its_frame_or_if_that_is_packed_its_chunk() {
    for is_packed in [false, true] {
        let (rig, view) = offloaded(is_packed);
        let data = key(&view, Object::Data);
        rig.store.damage(&data, |bytes| bytes[20] ^= 1);
        assert!(matches!(read(&rig, &view), Ok((lost, Some(Flaw::Damaged(_)), None)) if lost.is_empty()));

        let size_bytes = rig.store.peek(&data).unwrap().len();
        rig.store.damage(&data, |bytes| bytes[size_bytes * 9 / 20] ^= 1);
        assert_eq!(read(&rig, &view).unwrap().0, [(16, 24)], "the object may be another segment's");
        rig.store.damage(&data, |bytes| bytes[20] ^= 1);
        rig.store.damage(&data, |bytes| bytes.truncate(size_bytes - if is_packed { 1 } else { 5000 }));
        let (lost, ..) = read(&rig, &view).unwrap();
        let sizes = Vec::from_iter(lost.iter().map(|(start, end)| end - start));
        assert_eq!(sizes, [if is_packed { 4 * STEP } else { STEP }; 2], "{lost:?}");

        rig.store.remove(&data);
        assert_eq!(read(&rig, &view), Ok((vec![(0, 40)], Some(Flaw::Missing), None)));
    }
}

#[test]
fn a_bucket_that_fails_and_a_key_that_is_lacking_lose_nothing() {
    let (mut rig, view) = offloaded(true);
    for kind in [ErrorKind::Unavailable, ErrorKind::Denied, ErrorKind::Invalid] {
        rig.store.set_hook(move |call| async move {
            let fails = call.operation == Operation::GetRange && call.key.ends_with(".log");
            if fails { Verdict::Fail(kind) } else { Verdict::Proceed }
        });
        assert!(matches!(read(&rig, &view), Err(TierError::Unavailable(_))));
    }
    rig.store.clear_hook();
    rig.keys = Some(Keys::new(ring_of("b")));
    assert!(matches!(read(&rig, &view), Err(TierError::Unavailable(_))));
}

#[test]
fn a_later_format_version_is_damage_only_if_the_checksum_does_not_cover_it() {
    let (rig, view) = offloaded(false);
    let [index, manifest] = [Object::Index, Object::Manifest].map(|object| key(&view, object));
    rig.store.damage(&index, |bytes| bytes[8] = 2);
    assert!(matches!(read(&rig, &view), Ok((lost, None, Some(Flaw::Damaged(_)))) if lost.is_empty()));

    for key in [&index, &manifest] {
        rig.store.damage(key, |bytes| {
            bytes[8] = 2;
            let end = bytes.len() - 4;
            let checksum = firn_checksum::crc32c(&bytes[..end]);
            bytes[end..].copy_from_slice(&checksum.to_le_bytes());
        });
    }
    let rebuilt = rig.run(crate::rebuild_index(&rig.store, ID, FOLDER, Offset(0)));
    for error in [read(&rig, &view).unwrap_err(), rebuilt.unwrap_err()] {
        assert!(matches!(&error, TierError::Unavailable(text) if text.contains("newer release")), "{error:?}");
    }
}

#[test]
fn a_walk_takes_each_page_from_whichever_copy_is_sound() {
    let (rig, (_source, segments)) = (Rig::new(2, 8), sealed(&[1; 110], 8));
    rig.run(async {
        let (log, disk) = (rig.open().await, rig.machine.disk());
        log.offload(&segments).await.unwrap();
        let view = RemoteView::from_disk(&disk, ID, FOLDER.into(), DIRECTORY.into()).await.unwrap().unwrap();
        let visit = async |view: &RemoteView| {
            let (mut walk, mut bases, mut pages) = (view.walk(&disk, &rig.store, ALL, Copies::Either), vec![], vec![]);
            while let Some(step) = walk.next().await.unwrap() {
                match step {
                    Step::Segment(segment) => bases.push(segment.offsets().start.0),
                    Step::Page(page) => pages.push(page),
                }
            }
            (bases, pages)
        };
        rig.store.reset_usage();
        let (bases, pages) = visit(&view).await;
        assert_eq!((bases.clone(), pages.len()), (Vec::from_iter((0..110).map(|place| place * STEP)), 3));
        assert_eq!(rig.store.total_usage().requests, 0);
        let of_bucket = RemoteView::from_bucket(&rig.store, ID, FOLDER.into()).await.unwrap().unwrap();
        assert!(view.expects(&of_bucket));
        assert_eq!(visit(&of_bucket).await.0, bases);

        disk.remove(pages[1].path.as_ref().unwrap()).await.unwrap();
        assert_eq!(visit(&view).await.0, bases);
        rig.store.remove(&pages[1].name.key(FOLDER, Object::Page));
        let (left, pages) = visit(&view).await;
        assert_eq!((left.len(), pages[1].is_read()), (110 - 32, false));
        let lookup = view.segment_at(&disk, &rig.store, pages[1].offsets.start).await;
        assert!(matches!(lookup, Err(TierError::Damaged(_))));
    });
}

#[test]
fn a_key_is_firns_only_if_firn_would_spell_it_so() {
    let stem = format!("{FOLDER}/00000000000000000012-{}", "ab".repeat(16));
    let own = [".log", ".index", ".manifest", ".page2"].map(|extension| format!("{stem}{extension}"));
    for key in own.iter().chain(&[format!("{FOLDER}/head"), "owner".into(), "metadata/groups-07".into()]) {
        assert!(Place::of(key).is_some(), "{key}");
        let others = [format!("{key}.bak"), format!("copy/{key}"), key.to_uppercase(), key.replace("/3/", "/03/")];
        assert!(others.iter().all(|other| other == key || Place::of(other).is_none()), "{key}");
    }
    for key in [format!("{stem}.page0"), format!("{stem}.page+1"), own[0].replace("/00", "/"), "metadata/notes".into()]
    {
        assert_eq!(Place::of(&key), None);
    }
}
