//! `firn inspect`: any file of a data directory or object of a bucket, in readable form.

mod output;
mod source;

use bytes::Bytes;
use firn_catalog::{CATALOG_OBJECT, Catalog, decode_table};
use firn_format::FormatError;
use firn_log::{Line, Listing, SET_ASIDE_ENDING};
use firn_tier::{SegmentObjects, TierError};

use self::output::Output;
use self::source::{Place, Source};
use crate::config::ConfigFlags;
use crate::failure::Failure;
use crate::wiring::offline::{Offline, on_shard};

#[derive(clap::Args)]
pub struct InspectFlags {
    /// A file's path, or an object's URL such as s3://bucket/prefix/owner
    #[arg(value_name = "PATH|URL")]
    place: String,
    /// Also print the records' keys, values and headers
    #[arg(long)]
    records: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    config: ConfigFlags,
}

pub fn inspect(flags: InspectFlags) -> Result<(), Failure> {
    let offline = Offline::load(&flags.config)?;
    let place = Place::parse(&flags.place, &offline)?;
    let (name, is_json, has_records) = (place.path().display().to_string(), flags.json, flags.records);
    let (outcome, damaged) = on_shard(async move |disk| {
        let mut output = Output::new(is_json);
        let mut listing = Listing { print: &mut |line| output.print(line), has_records };
        let outcome = match Source::open(disk, place).await {
            Ok(source) => match list(&source, &offline, &mut listing).await {
                Err(TierError::Damaged(reason)) => {
                    listing.add(Line::damage(reason));
                    Ok(())
                }
                outcome => outcome,
            },
            Err(error) => Err(error),
        };
        (outcome, output.finish())
    })?;
    outcome.map_err(|error| Failure::cannot_run(format!("cannot inspect {name}: {error}")))?;
    match damaged? {
        0 => Ok(()),
        _ => Err(Failure::failed(format!("{name} is damaged: `firn check --repair` shows what can be mended"))),
    }
}

async fn list(source: &Source, offline: &Offline, listing: &mut Listing<'_>) -> Result<(), TierError> {
    let (disk, path, keys) = (&source.disk, source.place.path(), offline.keys.as_ref());
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let front = source.read(0..source.size_bytes().min(8)).await?;
    let listed = match magic_of(&front, &name) {
        b"FIRNSEGM" | b"FIRNJRNL" if matches!(source.place, Place::Object(..)) => {
            return Err(TierError::Local("it is a file of a data directory: download it first".into()));
        }
        b"FIRNSEGM" => return Ok(firn_log::inspect_segment(disk, path, listing).await?),
        b"FIRNJRNL" => return Ok(firn_log::inspect_journal(disk, path, listing).await?),
        b"FIRNRLOG" => return firn_tier::inspect_remote_segment(source, keys, listing).await,
        b"FIRNMANI" => return firn_tier::inspect_manifest(&source.whole().await?, keys, listing),
        b"FIRNMETA" => match firn_tier::inspect_metadata(&source.whole().await?, &name, keys, listing)? {
            Some(body) => list_table(&body, &name, offline, listing),
            None => Ok(()),
        },
        b"FIRNINDX" => firn_log::inspect_index(&source.whole().await?, listing),
        b"FIRNROST" => firn_log::inspect_roster(&source.whole().await?, listing),
        b"FIRNNODE" => list_identity(&source.whole().await?, listing),
        b"FIRNRIDX" => firn_tier::inspect_remote_index(&source.whole().await?, listing),
        b"FIRNHEAD" => firn_tier::inspect_head(&source.whole().await?, listing),
        b"FIRNPAGE" => firn_tier::inspect_page(&source.whole().await?, listing),
        b"FIRNRSTA" => firn_tier::inspect_state(&source.whole().await?, listing),
        b"FIRNOWNR" => firn_tier::inspect_owner(&source.whole().await?, listing),
        _ if is_named_as_metadata(&name) => return Err(TierError::Damaged("its magic number is damaged".into())),
        _ => return Err(TierError::Local("it is in none of the formats that this firn knows".into())),
    };
    listed.map_err(|error| match error.needs_newer_release() {
        true => TierError::Local(error.to_string()),
        false => TierError::Damaged(error.to_string()),
    })
}

/// The name tells of the files that can be read past a damaged start, and of a spare journal file, which has none.
fn magic_of<'a>(front: &'a [u8], name: &str) -> &'a [u8] {
    let is_segment = name.ends_with(".log") && name.bytes().take_while(u8::is_ascii_digit).count() == 20;
    match front {
        b"FIRNSEGM" | b"FIRNRLOG" => front,
        _ if name.trim_end_matches(SET_ASIDE_ENDING).trim_end_matches('.').ends_with(".journal") => b"FIRNJRNL",
        _ if is_segment && name.len() > 50 => b"FIRNRLOG",
        _ if is_segment => b"FIRNSEGM",
        _ => front,
    }
}

fn is_named_as_metadata(name: &str) -> bool {
    ["identity", "roster", "head", "owner", "remote.state", CATALOG_OBJECT].contains(&name)
        || name.bytes().take_while(u8::is_ascii_digit).count() == 20
}

fn list_identity(bytes: &Bytes, listing: &mut Listing<'_>) -> Result<(), FormatError> {
    let identity = firn_check::Identity::decode(bytes)?;
    let line = Line::new("identity").id("cluster_id", identity.cluster_id).id("node", identity.claim.node);
    let line = line.number("epoch", identity.claim.epoch.0).flag("has_claimed", identity.has_claimed);
    let is_half_restored = identity.restore == Some(firn_check::RestoreStage::Begun);
    listing.add(line.flag("is_unfenced", identity.is_unfenced).flag("is_half_restored", is_half_restored));
    Ok(())
}

fn list_table(body: &Bytes, name: &str, offline: &Offline, listing: &mut Listing<'_>) -> Result<(), FormatError> {
    let (records, settings) = (decode_table(body)?, &offline.config.node);
    records.iter().for_each(|(key, value)| listing.keyed(Line::new("keyed"), key, Some(value)));
    if name != CATALOG_OBJECT {
        return Ok(());
    }
    match Catalog::load(&records, settings.catalog.clone(), settings.topic_defaults.clone()) {
        Ok((catalog, _)) => {
            for topic in catalog.topics().chain(catalog.deleted().values()) {
                let line = Line::new("topic").text("name", &topic.name).text("topic_id", topic.id);
                listing.add(line.number("partitions", topic.partitions).flag("is_deleted", topic.is_deleted));
                for (key, value) in &topic.overrides {
                    listing.add(Line::new("setting").text("key", key).text("value", value));
                }
            }
        }
        Err(reason) => listing.add(Line::damage(reason)),
    }
    Ok(())
}
