//! `firn restore`: makes a data directory from a bucket alone.

use std::fs;
use std::path::{Path, PathBuf};

use firn_catalog::OFFSETS_TOPIC;
use firn_check::{Restore, RestoreError, Restored, RestoredTopic};
use firn_engine::{IDENTITY_FILE, LOCK_FILE, lock_data_dir};
use serde_json::{Value, json};

use crate::config::ConfigFlags;
use crate::failure::Failure;
use crate::report::{print, printable, table};
use crate::wiring::offline::{Offline, on_shard};
use crate::wiring::{create_data_dir, describe_node};

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 restored, 1 the bucket is damaged, 2 wrong usage or could not run.")]
pub struct RestoreFlags {
    /// The new node's data directory: empty, or left by a restore that was cut short [default: the one in the file of
    /// --config]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The old node's bucket, which the new one takes over [default: the one in the file of --config]
    #[arg(long, value_name = "URL")]
    remote: Option<String>,
    #[command(flatten)]
    config: ConfigFlags,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn restore(flags: RestoreFlags) -> Result<(), Failure> {
    let offline = Offline::load(&flags.config)?;
    let data_dir = offline.data_dir(flags.data_dir.as_deref())?;
    let remote = offline.bucket(flags.remote.as_deref(), None)?;
    let store = offline.open_store(&remote)?;
    let lock_file = data_dir.join(LOCK_FILE);
    let made = Vec::from_iter(lock_file.ancestors().take_while(|path| !path.exists()).map(Path::to_path_buf));
    let identity_file = data_dir.join(IDENTITY_FILE);
    create_data_dir(&data_dir)?;
    let _lock = lock_data_dir(&data_dir).map_err(Failure::cannot_run)?;
    let outcome = on_shard(async move |disk| {
        let settings = &offline.config.node;
        let restore = Restore {
            disk: &disk,
            data_dir: &data_dir,
            store: &*store,
            keys: offline.keys.as_ref(),
            remote: &remote.to_string(),
            description: &describe_node(&data_dir),
            catalog_settings: &settings.catalog,
            topic_defaults: &settings.topic_defaults,
            allows_unfenced: settings.tier.allows_unfenced,
            clamp_offsets: firn_groups::clamp_offsets,
            clamp_cursors: firn_subscriptions::clamp_cursors,
        };
        restore.run().await
    })?;
    if outcome.is_err() && matches!(identity_file.try_exists(), Ok(false)) {
        // A refusal leaves nothing behind. The lock file comes first, and a directory goes only if it is empty.
        for path in &made {
            let _ = if *path == lock_file { fs::remove_file(path) } else { fs::remove_dir(path) };
        }
    }
    let mut restored = outcome.map_err(|error| match error {
        RestoreError::Damaged(_) => Failure::failed(error),
        _ => Failure::cannot_run(error),
    })?;
    // It only stands in for Kafka's, and to list it as lost would say that the offsets are.
    restored.topics.retain(|topic| topic.name != OFFSETS_TOPIC);
    print(&summary(&restored), flags.json.then(|| to_json(&restored)))
}

/// One that has records in the bucket all the same gets a warning instead.
fn not_tiered(restored: &Restored) -> Vec<&str> {
    let is_empty = |topic: &RestoredTopic| topic.partitions.iter().all(|offsets| offsets.start == offsets.end);
    restored
        .topics
        .iter()
        .filter(|topic| !topic.is_tiered && is_empty(topic))
        .map(|topic| topic.name.as_str())
        .collect()
}

fn summary(restored: &Restored) -> String {
    let rows = restored.topics.iter().flat_map(|topic| {
        topic.partitions.iter().enumerate().map(|(index, offsets)| {
            [topic.name.clone(), index.to_string(), offsets.start.to_string(), offsets.end.to_string()]
        })
    });
    let mut text = format!("{}\n", table(["topic", "partition", "start", "end"], 1, rows));
    let not_tiered = not_tiered(restored);
    if !not_tiered.is_empty() {
        text += &format!("Not tiered, so their records are lost: {}\n", not_tiered.join(", "));
    }
    for warning in &restored.warnings {
        text += &format!("Warning: {}\n", printable(warning));
    }
    let epoch = restored.epoch.0;
    text + &format!("Restored at epoch {epoch}. Start the node with `firn serve` on the same directory and bucket.\n")
}

fn to_json(restored: &Restored) -> Value {
    let topic = |topic: &RestoredTopic| {
        let partitions = topic.partitions.iter().enumerate().map(|(index, offsets)| {
            json!({ "partition": index, "start_offset": offsets.start.0, "end_offset": offsets.end.0 })
        });
        let partitions = Vec::from_iter(partitions);
        json!({ "name": topic.name, "id": topic.id.to_string(), "tiered": topic.is_tiered, "partitions": partitions })
    };
    json!({
        "epoch": restored.epoch.0,
        "topics": Vec::from_iter(restored.topics.iter().map(topic)),
        "not_tiered": not_tiered(restored),
        "warnings": restored.warnings,
    })
}
