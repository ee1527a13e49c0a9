use bytes::Bytes;
use firn_format::{Format, FormatError, Tag};

const NOTE: Format = Format { name: "note", magic: *b"FIRNNOTE", version: 1, tags: &[Tag(1)] };

#[test]
fn the_bytes_are_pinned() {
    let bytes = NOTE.writer().required(Tag(1), &(1u8, vec![0x0102_0304u32])).finish();
    let expected =
        b"FIRNNOTE\x01\0\x01\0\x29\0\0\0\x01\0\x01\0\x0d\0\0\0\x04\x03\x02\x01\x01\xfb\xff\xff\xff\x01\0\0\0";
    assert_eq!(bytes[..37], expected[..]);
    assert_eq!(bytes[37..], crc32c::crc32c(expected).to_le_bytes());
}

#[test]
fn unknown_optional_sections_and_trailing_zeros_are_skipped() {
    let bytes = NOTE.writer().optional(Tag(9), &7u8).required(Tag(1), &"text".to_owned()).finish();
    let padded = Bytes::from([&bytes[..], &[0; 100]].concat());
    assert_eq!(NOTE.read(&padded).unwrap().get::<String>(Tag(1)).unwrap(), "text");
}

#[test]
fn what_a_newer_release_requires_is_refused_by_name() {
    let section = NOTE.writer().required(Tag(9), &7u8).finish();
    assert_eq!(NOTE.read(&section).unwrap_err(), FormatError::UnknownSection { format: "note", tag: 9 });
    let version = Format { version: 2, ..NOTE }.writer().finish();
    assert!(NOTE.read(&version).unwrap_err().to_string().starts_with("its note format is version 2"));
}

#[test]
fn every_flipped_bit_and_every_cut_is_noticed() {
    let bytes = NOTE.writer().required(Tag(1), &vec![1u64, 2, 3]).finish();
    for bit in 0..bytes.len() * 8 {
        let mut damaged = bytes.to_vec();
        damaged[bit / 8] ^= 1 << (bit % 8);
        let error = NOTE.read(&damaged.into()).unwrap_err();
        assert!(matches!(error, FormatError::Damaged { .. } | FormatError::Foreign { .. }), "bit {bit}: {error}");
        assert!(NOTE.read(&bytes.slice(..bit / 8)).is_err());
    }
}

#[test]
fn garbage_behind_the_magic_number_is_damage_whatever_version_it_spells() {
    let bytes = NOTE.writer().required(Tag(1), &vec![1u64, 2, 3]).finish();
    for end in 9..=bytes.len() {
        let mut damaged = bytes.to_vec();
        damaged[8..end].fill(2);
        let error = NOTE.read(&damaged.into()).unwrap_err();
        assert!(matches!(error, FormatError::Damaged { .. }), "up to byte {end}: {error}");
    }
}
