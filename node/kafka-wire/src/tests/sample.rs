//! Random values of the types that fields have.

use bytes::Bytes;
use fastrand::Rng;
use firn_records::TopicId;

use crate::{ApiKey, ByteString, ErrorCode, RecordSet, Uuid};

pub trait Sample {
    /// A random value that `version` can carry without loss.
    fn sample(rng: &mut Rng, version: i16) -> Self;
}

macro_rules! samples {
    ($rng:ident; $($type:ty => $value:expr,)*) => {$(
        impl Sample for $type {
            fn sample($rng: &mut Rng, _version: i16) -> $type {
                $value
            }
        }
    )*};
}

samples! {
    rng;
    bool => rng.bool(),
    i8 => rng.i8(..),
    i16 => rng.i16(..),
    i32 => rng.i32(..),
    i64 => rng.i64(..),
    ApiKey => ApiKey(rng.i16(..100)),
    ErrorCode => ErrorCode(rng.i16(-1..200)),
    TopicId => TopicId(rng.u128(..).to_be_bytes()),
    Uuid => Uuid(rng.u128(..).to_be_bytes()),
    // The lengths straddle the point where a compact length grows a byte, and where a payload is shared.
    ByteString => (letters(rng, &[0, 1, 5, 124, 125]) + if rng.bool() { "é" } else { "" }).into(),
    Bytes => letters(rng, &[0, 1, 9, 126, 127, 2047, 2048]).into(),
    RecordSet => RecordSet::Encoded(Bytes::sample(rng, 0)),
}

impl<T: Sample> Sample for Option<T> {
    fn sample(rng: &mut Rng, version: i16) -> Option<T> {
        (rng.u8(..3) > 0).then(|| T::sample(rng, version))
    }
}

impl<T: Sample> Sample for Vec<T> {
    fn sample(rng: &mut Rng, version: i16) -> Vec<T> {
        (0..rng.usize(..3)).map(|_| T::sample(rng, version)).collect()
    }
}

fn letters(rng: &mut Rng, lengths: &[usize]) -> String {
    rng.lowercase().to_string().repeat(*rng.choice(lengths).unwrap())
}
