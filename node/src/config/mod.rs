//! Every crate's settings, gathered from `--config` and `--set`.

mod file;
mod pulsar_names;

use std::collections::BTreeSet;
use std::path::PathBuf;

use firn_catalog::TieringOrigin;
use firn_engine::NodeSettings;
use firn_groups::GroupSettings;
use firn_kafka::KafkaSettings;
use firn_pulsar::PulsarSettings;
use firn_settings::{Declaration, SettingError, Settings, Shown, nearest};
use firn_store::StoreSettings;

use self::pulsar_names::{BucketSettings, SEGMENT_AGE, SEGMENT_SIZE, TIERING};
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
    pub(crate) pulsar: PulsarSettings,
    pub(crate) store: StoreSettings,
    pub(crate) bucket: BucketSettings,
    /// The settings that were given under Pulsar's names.
    renamed: BTreeSet<&'static str>,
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
        let Self {
            node: NodeSettings { engine, check, catalog, topic_defaults, inert, log, tier },
            kafka,
            groups,
            pulsar,
            store,
            bucket,
            renamed: _,
        } = self;
        vec![
            ("Topic defaults", topic_defaults),
            ("Accepted without effect", inert),
            ("Topic creation and deletion", catalog),
            ("Kafka listener", kafka),
            ("Consumer groups", groups),
            ("Pulsar listener", pulsar),
            ("Engine", engine),
            ("Scheduled checks", check),
            ("Journal and disk", log),
            ("Offload and prefetch", tier),
            ("The bucket", bucket),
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
        config.tier_for_thresholds();
        let outcome = config.node.topic_defaults.check_as_defaults();
        outcome.map_err(|error| Failure::cannot_run(format!("the topic defaults contradict each other: {error}")))?;
        config.groups.check().map_err(Failure::cannot_run)?;
        Ok(config)
    }

    /// Under Pulsar's name, a threshold for each segment also asks for tiering.
    fn tier_for_thresholds(&mut self) {
        let defaults = &mut self.node.topic_defaults;
        let thresholds = [(SEGMENT_SIZE, defaults.offload_segment_bytes.0), (SEGMENT_AGE, defaults.offload_max_lag.0)];
        if defaults.tiering_origin != TieringOrigin::Stated {
            defaults.is_tiered = thresholds.iter().any(|(key, value)| self.renamed.contains(key) && *value >= 0);
        }
    }

    /// Returns the setting's own key, which differs from `key` if that is another name for it.
    pub(crate) fn set(&mut self, key: &str, text: &str) -> Result<&'static str, String> {
        if let Some(&(_, own)) = pulsar_names::NAMES.iter().find(|(name, _)| *name == key) {
            self.renamed.insert(own);
            let outcome = pulsar_names::translate(own, text).and_then(|text| self.set(own, text));
            return outcome.map_err(|reason| format!("{key}: {reason}"));
        }
        if key == TIERING {
            self.node.topic_defaults.tiering_origin = TieringOrigin::Stated;
        }
        let mut names = Vec::from(pulsar_names::NAMES.map(|(name, _)| Some(name)));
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
    fn a_threshold_under_pulsars_name_turns_tiering_on_unless_that_is_stated() {
        for (pairs, is_tiered) in [
            (&["offloadSizeThresholdBytes=2MiB"][..], true),
            (&["offloadTimeThresholdMs=5000"], true),
            (&["offloadTimeThresholdMs=5000", "offloadTimeThresholdMs=-1"], false),
            (&["tieredStorageEnabled=false", "offloadTimeThresholdMs=5000"], false),
            (&["offloadSizeThresholdBytes=2MiB", "remote.storage.enable=false"], false),
            (&["offload.max.lag.ms=5000", "localRetentionSize=1GiB"], false),
            (&["tieredStorageEnabled=true"], true),
        ] {
            assert_eq!(load(pairs).unwrap().node.topic_defaults.is_tiered, is_tiered, "{pairs:?}");
        }
    }

    #[test]
    fn a_bad_setting_is_refused_with_its_cause() {
        for (pairs, cause) in [
            (&["num.partitons=2"][..], "did you mean num.partitions?"),
            (&["colour=red"], "no setting \"colour\""),
            (&["num.partitions"], "expected KEY=VALUE"),
            (&["num.partitions=0"], "num.partitions cannot be \"0\""),
            (&["remote.storage.enable=true", "retention.ms=1h", "local.retention.ms=2h"], "contradict"),
            (&["offload.threshold.ms=1h", "retention.ms=1h", "local.retention.ms=2h"], "contradict"),
            (&["tieredStorageEnable=true"], "did you mean tieredStorageEnabled?"),
            (&["deleteLocalCopyAfterOffload=0"], "deleteLocalCopyAfterOffload: expected true or false"),
            (&["localRetentionSize=much"], "localRetentionSize: local.retention.bytes cannot be"),
        ] {
            let sentence = load(pairs).unwrap_err();
            assert!(sentence.contains(cause), "{sentence}");
        }
    }
}
