//! Values that are written as text or as a bare number, such as `"1KiB"` and `1024`.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::marker::PhantomData;
use std::ops::Deref;
use std::str::FromStr;

use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A `T` that is stored as its `Display` and read with its `FromStr`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Text<T>(pub T);

impl<T> Deref for Text<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Display> Serialize for Text<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Text<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextVisitor(PhantomData))
    }
}

struct TextVisitor<T>(PhantomData<T>);

impl<T: FromStr<Err: Display>> Visitor<'_> for TextVisitor<T> {
    type Value = Text<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text or a whole number")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Text<T>, E> {
        text.parse().map(Text).map_err(|error| E::custom(format_args!("{text:?}: {error}")))
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Text<T>, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Text<T>, E> {
        self.visit_str(&number.to_string())
    }
}

/// Reads a topic's settings. Their names hold dots, which TOML takes for nested tables unless they are quoted.
pub fn flattened<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, String>, D::Error> {
    let mut pending: Vec<_> = toml::Table::deserialize(deserializer)?.into_iter().collect();
    let mut settings = BTreeMap::new();
    while let Some((name, value)) = pending.pop() {
        match value {
            toml::Value::Table(table) => {
                pending.extend(table.into_iter().map(|(rest, value)| (format!("{name}.{rest}"), value)))
            }
            toml::Value::Array(_) => {
                return Err(D::Error::custom(format_args!("{name:?} is a list; write it as text, with commas")));
            }
            toml::Value::String(text) => drop(settings.insert(name, text)),
            other => drop(settings.insert(name, other.to_string())),
        }
    }
    Ok(settings)
}
