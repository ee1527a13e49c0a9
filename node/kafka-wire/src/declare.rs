//! The macro that turns the description of an API into structs and their codecs.

/// Declares an API: its key and versions, its request and response, and the structs that make them up.
///
/// A field is `name: Type [versions, null versions, tag number] = default,` and all after the type is optional:
///
/// - `versions` is the range of versions that have the field. Without one, all do.
/// - An `Option` may be null wherever it appears, unless `null` narrows that. Outside that range, null is refused when
///   decoding and `None` is written as empty.
/// - `tag` makes it a tagged field, written only when it differs from its default. List them in rising order.
/// - Without `default`, the type's own applies.
macro_rules! api {
    (
        $key:ident, versions $api_versions:expr, flexible from $flexible_from:expr, $request:ident => $response:ident;
        $(
            $(#[$struct_doc:meta])*
            struct $name:ident {$(
                $(#[$field_doc:meta])*
                $field:ident: $type:ty $([$versions:expr $(, null $nullable:expr)? $(, tag $tag:literal)?])?
                    $(= $default:expr)?,
            )*}
        )*
    ) => {
        impl $crate::Request for $request {
            const KEY: $crate::ApiKey = $crate::ApiKey::$key;
            const VERSIONS: std::ops::RangeInclusive<i16> = $api_versions;
            const FLEXIBLE_FROM: i16 = $flexible_from;

            type Response = $response;
        }

        impl $crate::Response for $response {
            type Request = $request;
        }

        $(
            $(#[$struct_doc])*
            #[derive(Clone, Debug, PartialEq)]
            pub struct $name {$(
                $(#[$field_doc])*
                $(#[doc = concat!("\n\nVersions `", stringify!($versions), "`.")])?
                pub $field: $type,
            )*}

            impl Default for $name {
                #[inline]
                fn default() -> $name {
                    $name { $($field: api!(@default $type $(, $default)?),)* }
                }
            }

            impl $crate::field::Field for $name {
                fn decode(reader: &mut $crate::reader::Reader<'_>) -> Result<$name, $crate::DecodeError> {
                    #[allow(unused_mut, reason = "only tagged fields are filled in afterwards")]
                    let mut message = $name {$(
                        $field: if api!(@in_line reader.version $(, $versions $(, $tag)?)?) {
                            api!(@decode reader, $type $($(, $nullable)?)?)
                        } else {
                            api!(@default $type $(, $default)?)
                        },
                    )*};
                    reader.tagged_fields(|_tag, _reader| {
                        $(api!(@decode_tagged _reader, _tag, message.$field $(, $versions $(, $tag)?)?);)*
                        Ok(())
                    })?;
                    Ok(message)
                }

                fn encode(&self, writer: &mut $crate::writer::Writer) {
                    $(if api!(@in_line writer.version $(, $versions $(, $tag)?)?) {
                        api!(@encode writer, self.$field, $type $($(, $nullable)?)?);
                    })*
                    let tagged = api!(@tagged writer.version, [] $(
                        (self.$field, api!(@default $type $(, $default)?) $(, $versions $(, $tag)?)?)
                    )*);
                    writer.tagged_fields(&tagged);
                }
            }

            #[cfg(test)]
            impl $crate::tests::Sample for $name {
                fn sample(rng: &mut fastrand::Rng, version: i16) -> $name {
                    $name {$(
                        $field: match <$type as $crate::tests::Sample>::sample(rng, version) {
                            $(
                                _ if !($versions).contains(&version) => $name::default().$field,
                                $(_ if rng.bool() => {
                                    let _left_out: u32 = $tag;
                                    $name::default().$field
                                })?
                                $(None if !($nullable).contains(&version) => Some(Default::default()),)?
                            )?
                            value => value,
                        },
                    )*}
                }
            }
        )*
    };

    (@default $type:ty) => { <$type>::default() };
    (@default $type:ty, $default:expr) => { $default };

    // Whether the field has a place in the struct's fixed sequence.
    (@in_line $version:expr) => { true };
    (@in_line $version:expr, $versions:expr) => { ($versions).contains(&$version) };
    (@in_line $version:expr, $versions:expr, $tag:literal) => { false };

    (@decode $reader:ident, $type:ty) => { <$type as $crate::field::Field>::decode($reader)? };
    (@decode $reader:ident, $type:ty, $nullable:expr) => {
        match api!(@decode $reader, $type) {
            None if !($nullable).contains(&$reader.version) => return Err($crate::DecodeError::Null),
            value => value,
        }
    };

    (@decode_tagged $reader:ident, $found:ident, $place:expr $(, $versions:expr)?) => {};
    (@decode_tagged $reader:ident, $found:ident, $place:expr, $versions:expr, $tag:literal) => {
        if $found == $tag && ($versions).contains(&$reader.version) {
            $place = $crate::field::Field::decode($reader)?;
        }
    };

    (@encode $writer:ident, $value:expr, $type:ty) => { $crate::field::Field::encode(&$value, $writer) };
    (@encode $writer:ident, $value:expr, $type:ty, $nullable:expr) => {
        if $value.is_none() && !($nullable).contains(&$writer.version) {
            api!(@encode $writer, <$type>::Some(Default::default()), $type)
        } else {
            api!(@encode $writer, $value, $type)
        }
    };

    // Keeps the fields that have a tag, as the array that `Writer::tagged_fields` takes.
    (@tagged $version:expr, [$($kept:expr,)*]) => { [$($kept,)*] };
    (@tagged $version:expr, [$($kept:expr,)*] ($value:expr, $default:expr $(, $versions:expr)?) $($rest:tt)*) => {
        api!(@tagged $version, [$($kept,)*] $($rest)*)
    };
    (
        @tagged $version:expr, [$($kept:expr,)*] ($value:expr, $default:expr, $versions:expr, $tag:literal) $($rest:tt)*
    ) => {
        api!(@tagged $version, [
            $($kept,)*
            (($versions).contains(&$version) && $value != $default)
                .then_some(($tag, &$value as &dyn $crate::field::Field)),
        ] $($rest)*)
    };
}

pub(crate) use api;
