//! Every crate's settings, gathered from the file, the environment and the flags. A later one overrides an earlier.

mod command;
mod file;
mod place;
mod pulsar_names;
mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use firn_admin::AdminSettings;
use firn_auth::AuthSettings;
use firn_catalog::TieringOrigin;
use firn_engine::NodeSettings;
use firn_front::ClientLimits;
use firn_groups::GroupSettings;
use firn_kafka::KafkaSettings;
use firn_pulsar::PulsarSettings;
use firn_settings::{Declaration, SettingError, Settings, Shown, nearest};
use firn_store::{Location, StoreSettings};
use firn_subscriptions::SubscriptionSettings;
use firn_tls::TlsSettings;

pub use self::command::{ConfigCommandFlags, config};
pub use self::place::{LogFormat, PlaceSettings};
use self::pulsar_names::{BucketSettings, SEGMENT_AGE, SEGMENT_SIZE, TIERING};
use self::variables::CONFIG_VARIABLE;
pub use self::variables::Variables;
use crate::failure::Failure;

/// The settings that name a node's data directory.
pub const DATA_DIR_KEYS: &[&str] = &["data.dir"];
/// Those that name its bucket.
pub const BUCKET_KEYS: &[&str] = &["remote.url", "s3BucketName", "s3BucketPath"];

#[derive(clap::Args, Default)]
pub struct ConfigFlags {
    /// A TOML file of settings [default: FIRN_CONFIG]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// One setting, which overrides the file and the variables; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl ConfigFlags {
    pub fn is_empty(&self) -> bool {
        self.config.is_none() && self.set.is_empty()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    File,
    Variable,
    Flag,
}

/// The settings of a node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {
    pub(crate) place: PlaceSettings,
    pub(crate) auth: AuthSettings,
    pub(crate) tls: TlsSettings,
    pub(crate) limits: ClientLimits,
    pub(crate) admin: AdminSettings,
    pub(crate) node: NodeSettings,
    pub(crate) kafka: KafkaSettings,
    pub(crate) groups: GroupSettings,
    pub(crate) pulsar: PulsarSettings,
    pub(crate) subscriptions: SubscriptionSettings,
    pub(crate) store: StoreSettings,
    pub(crate) bucket: BucketSettings,
    /// The settings that were given under Pulsar's names.
    renamed: BTreeSet<&'static str>,
    origins: BTreeMap<&'static str, Origin>,
    /// The settings that the environment gave and was not allowed to.
    withheld: BTreeSet<&'static str>,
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
            place,
            auth,
            tls,
            limits,
            admin,
            node: NodeSettings { engine, check, catalog, topic_defaults, inert, log, tier },
            kafka,
            groups,
            pulsar,
            subscriptions,
            store,
            bucket,
            renamed: _,
            origins: _,
            withheld: _,
        } = self;
        vec![
            ("Where the node runs", place),
            ("Sign-in", auth),
            ("TLS", tls),
            ("Limits on clients", limits),
            ("Topic defaults", topic_defaults),
            ("Accepted without effect", inert),
            ("Topic creation and deletion", catalog),
            ("Kafka listener", kafka),
            ("Consumer groups", groups),
            ("Pulsar listener", pulsar),
            ("Subscriptions and producers", subscriptions),
            ("Admin listener", admin),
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

    /// Every key that is accepted.
    fn names() -> Vec<&'static str> {
        let declared = Self::declarations().into_iter().flat_map(|(_, declared)| declared);
        let own = declared.flat_map(|declaration| [Some(declaration.key), declaration.alias]).flatten();
        own.chain(pulsar_names::NAMES.map(|(name, _)| name)).collect()
    }

    /// `named` has the flags that stand for settings: each one's name, its setting and its value, if it was given.
    pub(crate) fn load(
        flags: &ConfigFlags,
        variables: &Variables,
        named: &[(&str, &str, Option<String>)],
    ) -> Result<Self, Failure> {
        Self::gather(flags, variables, named, &[])
    }

    /// For a command that can change a node from outside. Only its command line, or the file that this names, may say
    /// where the directory and the bucket are, so that what is left in a shell cannot aim it at another node.
    pub(crate) fn load_offline(flags: &ConfigFlags) -> Result<Self, Failure> {
        Self::gather(flags, &Variables::of_process(), &[], &[DATA_DIR_KEYS, BUCKET_KEYS].concat())
    }

    /// The environment, which is the variables and the file of `FIRN_CONFIG`, cannot give the settings in `barred`.
    fn gather(
        flags: &ConfigFlags,
        variables: &Variables,
        named: &[(&str, &str, Option<String>)],
        barred: &[&'static str],
    ) -> Result<Self, Failure> {
        let mut config = Self::default();
        let from_file = match (&flags.config, variables.get(CONFIG_VARIABLE)) {
            (Some(path), _) => file::apply(path, &[], &mut config),
            (None, Some(path)) => file::apply(Path::new(path), barred, &mut config),
            (None, None) => Ok(()),
        };
        from_file.and_then(|()| variables.apply(barred, &mut config)).map_err(Failure::cannot_run)?;
        for pair in &flags.set {
            let halves = pair.split_once('=').ok_or_else(|| format!("expected KEY=VALUE, not {pair:?}"));
            let outcome = halves.and_then(|(key, text)| config.set(key.trim(), text, Origin::Flag));
            outcome.map_err(|reason| Failure::cannot_run(format!("--set: {reason}")))?;
        }
        for (flag, key, text) in named {
            let outcome = text.as_ref().map(|text| config.set(key, text, Origin::Flag)).transpose();
            outcome.map_err(|reason| Failure::cannot_run(format!("{flag}: {reason}")))?;
        }
        config.tier_for_thresholds();
        config.check().map_err(Failure::cannot_run)?;
        Ok(config)
    }

    /// One of `keys` that the environment gave in vain.
    pub(crate) fn first_withheld(&self, keys: &[&'static str]) -> Option<&'static str> {
        keys.iter().copied().find(|key| self.withheld.contains(key))
    }

    pub(crate) fn stated_data_dir(&self) -> Option<&Path> {
        self.origins.contains_key("data.dir").then(|| Path::new(&self.place.data_dir))
    }

    fn check(&self) -> Result<(), String> {
        let outcome = self.node.topic_defaults.check_as_defaults();
        outcome.map_err(|error| format!("the topic defaults contradict each other: {error}"))?;
        self.groups.check().map_err(|error| error.to_string())?;
        self.tls.check()?;
        if self.place.data_dir.is_empty() {
            return Err("--data-dir and data.dir cannot be empty".to_owned());
        }
        // Before anything can show a URL that has a password in it.
        self.locate_remote(None).map(drop)
    }

    /// The bucket that `flag` or the settings name, if any.
    pub(crate) fn locate_remote(&self, flag: Option<&str>) -> Result<Option<Location>, String> {
        let url = flag.or(Some(self.place.remote.as_str()).filter(|_| self.origins.contains_key("remote.url")));
        self.bucket.location(url.map(str::parse).transpose().map_err(|error| format!("--remote: {error}"))?)
    }

    /// Under Pulsar's name, a threshold for each segment also asks for tiering.
    fn tier_for_thresholds(&mut self) {
        let defaults = &mut self.node.topic_defaults;
        let thresholds = [(SEGMENT_SIZE, defaults.offload_segment_bytes.0), (SEGMENT_AGE, defaults.offload_max_lag.0)];
        if defaults.tiering_origin != TieringOrigin::Stated {
            defaults.is_tiered = thresholds.iter().any(|(key, value)| self.renamed.contains(key) && *value >= 0);
        }
    }

    fn set_unless_barred(
        &mut self,
        barred: &[&'static str],
        key: &str,
        text: &str,
        origin: Origin,
    ) -> Result<&'static str, String> {
        let Some(&own) = barred.iter().find(|own| **own == key) else { return self.set(key, text, origin) };
        // An empty one names no place.
        if !text.is_empty() {
            self.withheld.insert(own);
        }
        Ok(own)
    }

    /// Returns the setting's own key, which differs from `key` if that is another name for it.
    fn set(&mut self, key: &str, text: &str, origin: Origin) -> Result<&'static str, String> {
        if let Some(&(_, own)) = pulsar_names::NAMES.iter().find(|(name, _)| *name == key) {
            self.renamed.insert(own);
            let outcome = pulsar_names::translate(own, text).and_then(|text| self.set(own, text, origin));
            return outcome.map_err(|reason| format!("{key}: {reason}"));
        }
        if key == TIERING {
            self.node.topic_defaults.tiering_origin = TieringOrigin::Stated;
        }
        for (_, group) in self.groups() {
            if let Some(declaration) = group.declared().iter().find(|declaration| declaration.matches(key)) {
                group.assign(key, text).map_err(|error| error.to_string())?;
                self.origins.insert(declaration.key, origin);
                return Ok(declaration.key);
            }
        }
        Err(match nearest(key, Self::names()) {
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
        Config::load(&flags, &Variables::default(), &[]).map_err(|failure| failure.sentence)
    }

    #[test]
    fn no_name_hides_another_in_a_flag_or_as_a_toml_table() {
        let names = Config::names();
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
