//! `firn check`: whether metadata, local segments and the bucket agree, on a running node, a stopped one or a bucket.

mod offline;
mod progress;
mod repair;
mod running;
mod text;

use std::path::PathBuf;

use firn_admin::check::{Check, CheckRequest, Counts};
use firn_credentials::CredentialFlags;
use firn_settings::Millis;
use serde_json::json;

use crate::admin_flags::{ADMIN_VARIABLE, connect};
use crate::config::ConfigFlags;
use crate::failure::Failure;
use crate::report::{counted, print};

const OFFLINE: [&str; 4] = ["data_dir", "remote", "config", "set"];
const SCOPE: [&str; 6] = ["tenant", "namespace", "topic", "tier", "deep", "grace"];

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 nothing is wrong, 1 findings, 2 wrong usage or something could not be checked.")]
pub struct CheckFlags {
    /// The data directory of a stopped node [default: with --config and no --remote, its data.dir]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The bucket. Without --data-dir it is checked alone, even while its node runs [default: the one in the
    /// file of --config, or else the folder `remote` in the data directory]
    #[arg(long, value_name = "URL")]
    remote: Option<String>,
    /// The admin port of a running node, which makes the check itself [default: FIRN_ADMIN, if nothing else is named
    /// and there is no --repair]
    #[arg(long, value_name = "URL", conflicts_with_all = OFFLINE)]
    admin: Option<String>,
    /// Only this tenant's topics
    #[arg(long, value_name = "NAME")]
    tenant: Option<String>,
    /// Only this namespace's topics, as `name` or `tenant/name`
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,
    /// Only this topic, by its Kafka or Pulsar name
    #[arg(long, value_name = "NAME")]
    topic: Option<String>,
    /// Only this tier
    #[arg(long, value_parser = ["local", "remote"])]
    tier: Option<String>,
    /// Read everything: verify each checksum, index and encrypted chunk, and that the copies agree
    #[arg(long)]
    deep: bool,
    /// How old an unknown file or object must be to count as an orphan [default: check.orphan.grace.ms, an hour]
    #[arg(long, value_name = "TIME")]
    grace: Option<Millis>,
    /// Make no check, but print the node's last report, such as a scheduled check's
    #[arg(long, conflicts_with_all = OFFLINE, conflicts_with_all = SCOPE)]
    last: bool,
    /// Print a plan that mends the findings
    #[arg(long, conflicts_with = "last")]
    repair: bool,
    /// Carry out the plan, and check again
    #[arg(long, requires = "repair")]
    yes: bool,
    /// Give up records of which no copy is left, so that readers go on past them
    #[arg(long, requires = "repair")]
    accept_loss: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    credentials: CredentialFlags,
}

pub fn check(mut flags: CheckFlags) -> Result<(), Failure> {
    if flags.admin.is_none() && flags.data_dir.is_none() && flags.remote.is_none() && flags.config.is_empty() {
        flags.admin = Some(admin_from_environment(flags.repair).map_err(Failure::cannot_run)?);
    }
    if flags.repair {
        return repair::repair(&flags);
    }
    let check = match &flags.admin {
        Some(admin) if flags.last => running::last(&connect(admin, &flags.credentials)?)?,
        Some(admin) => running::check(&connect(admin, &flags.credentials)?, &flags.request())?,
        None => offline::check(&flags)?,
    };
    print(&text::describe(&check), flags.json.then(|| json!(check)))?;
    verdict(&check)
}

fn admin_from_environment(is_repair: bool) -> Result<String, &'static str> {
    match std::env::var(ADMIN_VARIABLE).ok().filter(|url| !url.is_empty()) {
        Some(_) if is_repair => Err("a repair does not go by FIRN_ADMIN, as it may be another node's: give --admin"),
        Some(url) => Ok(url),
        None => Err("nothing to check is named: give --admin, --data-dir, --remote or --config"),
    }
}

impl CheckFlags {
    fn request(&self) -> CheckRequest {
        let [tenant, namespace, topic, tier] =
            [&self.tenant, &self.namespace, &self.topic, &self.tier].map(Clone::clone);
        CheckRequest { tenant, namespace, topic, tier, deep: self.deep, grace_ms: self.grace.map(|it| it.0 as u64) }
    }
}

fn verdict(check: &Check) -> Result<(), Failure> {
    let Counts { findings, unchecked, .. } = check.counts;
    match check.unchecked.first() {
        _ if findings > 0 => {
            Err(Failure::failed(format!("{}: add --repair to see what can be done", counted(findings, "finding"))))
        }
        Some(first) if unchecked == 1 => Err(Failure::cannot_run(format!("not checked: {first}"))),
        Some(first) => Err(Failure::cannot_run(format!("{unchecked} things were not checked, such as {first}"))),
        None => Ok(()),
    }
}
