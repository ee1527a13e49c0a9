//! Every crate's settings, gathered from `--config` and `--set`.

mod file;

use std::path::PathBuf;

use firn_engine::NodeSettings;
use firn_groups::GroupSettings;
use firn_kafka::KafkaSettings;
use firn_settings::{Declaration, SettingError, Settings, Shown, nearest};
use firn_store::StoreSettings;

use crate::failure::Failure;

#[derive(clap::Args)]
pub struct ConfigFlags {
    /// A TOML file of settings
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// One setting, which overrides the file; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

/// The settings of a node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {
    pub(crate) node: NodeSettings,
    pub(crate) kafka: KafkaSettings,
    pub(crate) groups: GroupSettings,
    pub(crate) store: StoreSettings,
}

/// [`Settings`], in a form that fits in one list.
trait Group {
    fn declared(&self) -> &'static [Declaration];
    fn assign(&mut self, key: &str, text: &str) -> Result<bool, SettingError>;
    fn show(&self) -> Vec<Shown>;
}

impl<T: Settings> Group for T {
    fn declared(&self) -> &'static [Declaration] {
        T::DECLARED
    }

    fn assign(&mut self, key: &str, text: &str) -> Result<bool, SettingError> {
        self.set(key, text)
    }

    fn show(&self) -> Vec<Shown> {
        self.shown()
    }
}

impl Config {
    /// The one list of groups. Flags, files and the reference page all follow from it.
    fn groups(&mut self) -> Vec<(&'static str, &mut dyn Group)> {
        let Self { node: NodeSettings { engine, catalog, topic_defaults, inert, log, tier }, kafka, groups, store } =
            self;
        vec![
            ("Topic defaults", topic_defaults),
            ("Accepted without effect", inert),
            ("Topic creation and deletion", catalog),
            ("Kafka listener", kafka),
            ("Consumer groups", groups),
            ("Engine", engine),
            ("Journal and disk", log),
            ("Offload and prefetch", tier),
            ("Requests to the bucket", store),
        ]
    }

    /// Every setting, under the title of its group.
    pub fn declarations() -> Vec<(&'static str, &'static [Declaration])> {
        Self::default().groups().into_iter().map(|(title, group)| (title, group.declared())).collect()
    }

    /// Every setting, with its value.
    pub(crate) fn shown(&self) -> Vec<Shown> {
        self.clone().groups().into_iter().flat_map(|(_, group)| group.show()).collect()
    }

    pub(crate) fn load(flags: &ConfigFlags) -> Result<Self, Failure> {
        let mut config = Self::default();
        if let Some(path) = &flags.config {
            file::apply(path, &mut config).map_err(Failure::cannot_run)?;
        }
        for pair in &flags.set {
            let halves = pair.split_once('=').ok_or_else(|| format!("expected KEY=VALUE, not {pair:?}"));
            let outcome = halves.and_then(|(key, text)| config.set(key.trim(), text));
            outcome.map_err(|reason| Failure::cannot_run(format!("--set: {reason}")))?;
        }
        let outcome = config.node.topic_defaults.check();
        outcome.map_err(|error| Failure::cannot_run(format!("the topic defaults contradict each other: {error}")))?;
        config.groups.check().map_err(Failure::cannot_run)?;
        Ok(config)
    }

    /// Returns the setting's own key, which differs from `key` if that is its alias.
    pub(crate) fn set(&mut self, key: &str, text: &str) -> Result<&'static str, String> {
        let mut names = Vec::new();
        for (_, group) in self.groups() {
            if let Some(declaration) = group.declared().iter().find(|declaration| declaration.matches(key)) {
                return group.assign(key, text).map(|_| declaration.key).map_err(|error| error.to_string());
            }
            names.extend(group.declared().iter().flat_map(|declaration| [Some(declaration.key), declaration.alias]));
        }
        Err(match nearest(key, names.into_iter().flatten()) {
            Some(near) => format!("there is no setting {key:?}: did you mean {near}?"),
            None => format!("there is no setting {key:?}: docs/configuration.md lists them all"),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(pairs: &[&str]) -> Result<Config, String> {
        let flags = ConfigFlags { config: None, set: pairs.iter().map(|&pair| pair.to_owned()).collect() };
        Config::load(&flags).map_err(|failure| failure.sentence)
    }

    #[test]
    fn no_name_hides_another_in_a_flag_or_as_a_toml_table() {
        let declarations = Config::declarations().into_iter().flat_map(|(_, declared)| declared);
        let names: Vec<&str> = declarations.flat_map(|each| [Some(each.key), each.alias]).flatten().collect();
        for name in &names {
            let clashes = names.iter().filter(|other| *other == name || other.starts_with(&format!("{name}.")));
            assert_eq!(clashes.count(), 1, "{name}");
        }
    }

    #[test]
    fn each_setting_reaches_its_group_and_the_last_value_wins() {
        let config = load(&["log.segment.bytes=4MiB", "segment.bytes=2MiB", "remote.request.attempts=9"]).unwrap();
        assert_eq!((config.node.topic_defaults.segment_bytes.0, config.store.request_attempts), (2 << 20, 9));
    }

    #[test]
    fn a_bad_setting_is_refused_with_its_cause() {
        for (pairs, cause) in [
            (&["num.partitons=2"][..], "did you mean num.partitions?"),
            (&["colour=red"], "no setting \"colour\""),
            (&["num.partitions"], "expected KEY=VALUE"),
            (&["num.partitions=0"], "num.partitions cannot be \"0\""),
            (&["remote.storage.enable=true", "retention.ms=1h", "local.retention.ms=2h"], "contradict"),
        ] {
            let sentence = load(pairs).unwrap_err();
            assert!(sentence.contains(cause), "{sentence}");
        }
    }
}
