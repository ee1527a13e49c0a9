//! A topic's own settings: how they are edited, and what they come to over the node's defaults.

use std::collections::BTreeMap;

use firn_settings::{Declaration, Kind, Settings, nearest};

use crate::error::TopicError;
use crate::inert::InertSettings;
use crate::settings::TopicSettings;

const MAX_VALUE_BYTES: usize = 1024;
const TIERING_KEY: &str = "remote.storage.enable";

/// Settings by key.
pub type Overrides = BTreeMap<String, String>;

/// A change to one setting.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Edit {
    Set(String),
    /// Goes back to the node's default.
    Unset,
    /// Adds words to a list.
    Add(String),
    /// Takes words out of a list.
    Remove(String),
}

/// The broker's names for a topic's settings are not accepted here, as in Kafka.
fn declaration(key: &str) -> Result<&'static Declaration, TopicError> {
    let all = || TopicSettings::DECLARED.iter().chain(InertSettings::DECLARED);
    all().find(|declaration| declaration.key == key).ok_or_else(|| {
        let near = nearest(key, all().map(|declaration| declaration.key));
        let hint = near.map(|near| format!("; did you mean {near}?")).unwrap_or_default();
        let key: String = key.chars().take(100).collect();
        TopicError::InvalidSetting(format!("firn has no topic setting {key:?}{hint}"))
    })
}

/// Lays `overrides` over `defaults`, and leaves them in canonical form, which clients expect to be shown.
pub(crate) fn resolve(overrides: &mut Overrides, defaults: &TopicSettings) -> Result<TopicSettings, TopicError> {
    fn set(group: &mut impl Settings, key: &str, text: &str) -> Result<Option<String>, TopicError> {
        group.set(key, text).map_err(|error| TopicError::InvalidSetting(error.to_string()))?;
        Ok(group.get(key))
    }
    let mut settings = defaults.clone();
    for (key, text) in overrides.iter_mut() {
        let key = declaration(key)?.key;
        if text.len() > MAX_VALUE_BYTES {
            return Err(TopicError::InvalidSetting(format!("{key} has at most {MAX_VALUE_BYTES} bytes")));
        }
        *text = match set(&mut settings, key, text)? {
            Some(canonical) => canonical,
            None => set(&mut InertSettings::default(), key, text)?.expect("it is declared in one of the two"),
        };
    }
    // A node that tiers by default must still keep the compacted topics that applications make for themselves.
    if settings.cleanup_policy.compacts && settings.is_tiered && !overrides.contains_key(TIERING_KEY) {
        overrides.insert(TIERING_KEY.to_owned(), false.to_string());
        settings.is_tiered = false;
    }
    Ok(settings)
}

/// `current` gives a list that the topic has not set itself.
pub(crate) fn edit(
    overrides: &mut Overrides,
    key: &str,
    edit: Edit,
    current: &TopicSettings,
) -> Result<(), TopicError> {
    fn words(text: &str) -> impl Iterator<Item = &str> {
        text.split(',').map(str::trim).filter(|word| !word.is_empty())
    }
    let declaration = declaration(key)?;
    let list = || {
        let text = overrides.get(key).cloned().or_else(|| current.get(key)).unwrap_or_default();
        let refusal = || TopicError::InvalidSetting(format!("{key} is not a list, so it can only be set or removed"));
        (declaration.kind == Kind::List).then_some(text).ok_or_else(refusal)
    };
    let text = match edit {
        Edit::Set(text) => text,
        Edit::Add(added) => Vec::from_iter(words(&list()?).chain(words(&added))).join(","),
        Edit::Remove(removed) => {
            Vec::from_iter(words(&list()?).filter(|word| words(&removed).all(|gone| gone != *word))).join(",")
        }
        Edit::Unset => {
            overrides.remove(key);
            return Ok(());
        }
    };
    overrides.insert(key.to_owned(), text);
    Ok(())
}
