//! Settings from the environment: `FIRN_` and the key in capitals, with `_` for each dot.

use std::collections::BTreeMap;
use std::ffi::OsString;

use firn_settings::nearest;

use super::{Config, Origin};
use crate::admin_flags::ADMIN_VARIABLE;

const PREFIX: &str = "FIRN_";
pub const CONFIG_VARIABLE: &str = "FIRN_CONFIG";

/// Those that start with the prefix. An empty one counts as unset.
#[derive(Default)]
pub struct Variables(BTreeMap<String, OsString>);

impl Variables {
    pub fn of_process() -> Self {
        Self::of(std::env::vars_os())
    }

    fn of(all: impl Iterator<Item = (OsString, OsString)>) -> Self {
        let named = all.filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
        Self(named.filter(|(name, value)| name.starts_with(PREFIX) && !value.is_empty()).collect())
    }

    pub(super) fn get(&self, name: &str) -> Option<&OsString> {
        self.0.get(name)
    }

    pub(super) fn apply(&self, barred: &[&'static str], config: &mut Config) -> Result<(), String> {
        let (keys, mut names) = (keys_by_variable(), BTreeMap::new());
        for (name, value) in &self.0 {
            let Some(key) = keys.get(name) else { continue };
            let text = value.to_str().ok_or_else(|| format!("{name} is not UTF-8"))?;
            let setting = config.set_unless_barred(barred, key, text, Origin::Variable);
            let setting = setting.map_err(|reason| format!("{name}: {reason}"))?;
            if let Some(other) = names.insert(setting, name) {
                return Err(format!("{other} and {name} are the same setting: remove one"));
            }
        }
        Ok(())
    }

    /// A sentence for each that is nearly a setting. Others are left alone: Kubernetes makes some for every service
    /// that is called firn.
    pub fn misspelt(&self) -> Vec<String> {
        let keys = keys_by_variable();
        let is_known = |name: &str| {
            let mut others = firn_credentials::VARIABLES.into_iter().chain([CONFIG_VARIABLE, ADMIN_VARIABLE]);
            keys.contains_key(name) || others.any(|other| other == name) || name.contains("_PORT")
        };
        let explain = |name: &String| {
            let key = nearest(&name[PREFIX.len()..].replace('_', "."), Config::names())?;
            Some(format!("the variable {name:?} is no setting: did you mean {}?", variable(key)))
        };
        self.0.keys().filter(|name| !is_known(name)).filter_map(explain).collect()
    }
}

fn variable(key: &str) -> String {
    format!("{PREFIX}{}", key.to_ascii_uppercase().replace('.', "_"))
}

fn keys_by_variable() -> BTreeMap<String, &'static str> {
    // As a key, `remote` would clash with the table of that name in a file.
    let like_its_flag = (variable("remote"), "remote.url");
    Config::names().into_iter().map(|key| (variable(key), key)).chain([like_its_flag]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables(pairs: &[(&str, &str)]) -> Variables {
        Variables::of(pairs.iter().map(|(name, value)| (name.into(), value.into())))
    }

    #[test]
    fn every_name_of_a_setting_has_a_variable_of_its_own() {
        assert_eq!(keys_by_variable().len(), Config::names().len() + 1);
    }

    #[test]
    fn a_bad_variable_is_named() {
        let refusal = |pairs| variables(pairs).apply(&[], &mut Config::default()).unwrap_err();
        assert!(refusal(&[("FIRN_MEMORY", "much")]).starts_with("FIRN_MEMORY: memory cannot be"));
        assert!(refusal(&[("FIRN_RETENTION_MS", "1h"), ("FIRN_LOG_RETENTION_MS", "2h")]).contains("the same setting"));
    }

    #[test]
    fn only_a_near_miss_is_pointed_out() {
        let names = ["FIRN_AUTH_ENABLED", "FIRN_KAFKA_PORT", "FIRN_SERVICE_HOST", "FIRN_TOKEN", "FIRN_CORES", "CORE"];
        let [only] = &variables(&names.map(|name| (name, "1"))).misspelt()[..] else { panic!("not one") };
        assert!(only.ends_with("did you mean FIRN_AUTH_ENABLE?"), "{only}");
    }
}
