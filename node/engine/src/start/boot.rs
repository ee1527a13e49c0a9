//! Start-up: replay every journal, place the partitions, checkpoint into new journals, and only then serve.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use firn_catalog::{Catalog, TABLE};
use firn_io::{Class, Disk, Permits, spawn_in};
use firn_log::{FullShards, Log, LogOptions, Partition, Recovered, Roster, replay};
use firn_tier::{RemoteLog, Tier, remove_disk_caches};
use futures_util::future::join_all;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{Identity, Options, StartError, identity};
use crate::attached;
use crate::check::Checks;
use crate::engine::Engine;
use crate::handle::{Handle, Resident};
use crate::hosted::Hosted;
use crate::look_up::SEARCHES;
use crate::metrics::EngineMetrics;
use crate::placement;
use crate::prefix::Probe;
use crate::topics::CatalogWriter;

const CONCURRENT_OPENS: usize = 16;

/// What every shard starts from.
#[derive(Clone)]
struct Beginning {
    handle: Handle,
    options: Arc<Options>,
    identity: Identity,
    catalog: Arc<Catalog>,
    next_producer_id: i64,
    full_shards: FullShards,
    purpose: Purpose,
}

#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Purpose {
    Serve,
    /// The engine does nothing by itself, and opens partitions that lack offsets.
    Repair,
}

/// Recovers the data directory onto the shards of `handle`, which are running. Call it on one of them.
pub async fn boot(handle: &Handle, disk: &Disk, options: Options) -> Result<(), StartError> {
    boot_for(Purpose::Serve, handle, disk, options).await
}

pub(crate) async fn boot_for(
    purpose: Purpose,
    handle: &Handle,
    disk: &Disk,
    options: Options,
) -> Result<(), StartError> {
    let options = Arc::new(options);
    let mut identity = identity::open(disk, &options).await?;
    if let Err(error) = remove_disk_caches(disk, &options.data_dir).await {
        tracing::warn!("the last run's disk cache still takes up space: {error}");
    }
    let old_roster = Roster::open(disk, &options.data_dir).await?;
    let mut recovered = replay_all(handle, &options, &old_roster).await?;

    let records = recovered.tables.entry(TABLE).or_default();
    let settings = &options.settings;
    let (mut catalog, next_producer_id) =
        Catalog::load(records, settings.catalog.clone(), settings.topic_defaults.clone())
            .map_err(|reason| StartError::Unreadable { what: "the catalog".into(), reason })?;
    catalog.declare_limit(&options.metrics);
    let parts = deal(recovered, &catalog, handle.shards().len())?;
    let beginning = Beginning {
        handle: handle.clone(),
        options: options.clone(),
        identity,
        catalog: Arc::new(catalog),
        next_producer_id,
        full_shards: FullShards::default(),
        purpose,
    };

    let open = |(shard, part)| {
        let beginning = beginning.clone();
        handle.visit(shard, move |resident| open_shard(resident, beginning, part))
    };
    let (mut roster, mut uses_bucket) = (Roster::default(), identity.claim.epoch.0 > 0);
    for opened in join_all(handle.shards().zip(parts).map(open)).await {
        let (journal, has_remote_state) = opened??;
        roster.journals.push(journal);
        uses_bucket |= has_remote_state;
    }
    let owns_prefix = identity::check_prefix(&mut identity, disk, &options, !uses_bucket).await?;
    identity::check_fencing(&mut identity, disk, &options).await?;
    let old_files = old_roster.hand_over(&roster, disk, &options.data_dir).await?;

    let start = |shard: firn_io::ShardId| {
        let old_files = old_files.iter().skip(shard.0).step_by(handle.shards().len()).cloned().collect();
        let options = options.clone();
        handle.call(shard, move |engine| async move {
            engine.owns_prefix.set(owns_prefix);
            engine.log.start(old_files);
            if purpose == Purpose::Serve {
                start_tasks(&engine, &options);
            }
        })
    };
    Ok(join_all(handle.shards().map(start)).await.into_iter().collect::<Result<(), _>>()?)
}

fn log_options(resident: &Resident, options: &Options, full_shards: FullShards) -> LogOptions {
    let (root, settings) = (options.data_dir.clone(), options.settings.log.clone());
    LogOptions { disk: resident.disk.clone(), root, settings, budget: options.budget.log, full_shards }
}

/// Shares the old journals out among the shards, however many there are of either.
async fn replay_all(handle: &Handle, options: &Arc<Options>, roster: &Roster) -> Result<Recovered, StartError> {
    let replay_share = |shard: firn_io::ShardId| {
        let journals: Vec<_> = roster.journals.iter().skip(shard.0).step_by(handle.shards().len()).copied().collect();
        let options = options.clone();
        handle.visit(shard, move |resident| async move {
            let options = log_options(&resident, &options, FullShards::default());
            stream::iter(journals).then(|journal| replay(&options, journal)).try_collect::<Vec<Recovered>>().await
        })
    };
    let mut all = Recovered::default();
    for share in join_all(handle.shards().map(replay_share)).await {
        for recovered in share?? {
            all.partitions.extend(recovered.partitions);
            for (table, mut records) in recovered.tables {
                all.tables.entry(table).or_default().append(&mut records);
            }
        }
    }
    Ok(all)
}

fn deal(mut recovered: Recovered, catalog: &Catalog, shards: usize) -> Result<Vec<Recovered>, StartError> {
    let mut parts: Vec<Recovered> = (0..shards).map(|_| Recovered::default()).collect();
    for partition in recovered.partitions.into_iter().filter(|it| !catalog.deleted().contains_key(&it.id.topic)) {
        // A topic is durable before its partitions are made, so this takes the loss of the catalog's own records.
        let owner = placement::owner(catalog, partition.id, shards).ok_or_else(|| StartError::Unreadable {
            what: "the catalog".into(),
            reason: format!(
                "it lacks partition {}, which a journal holds: put a good copy of the journals back, or run \
                 `firn check --repair` with the node's --data-dir, --remote and --config",
                partition.id
            ),
        })?;
        parts[owner.0].partitions.push(partition);
    }
    if let Some(records) = recovered.tables.remove(&attached::TABLE) {
        // Also an empty table says that the bucket has a copy to keep current.
        parts[0].tables.insert(attached::TABLE, Default::default());
        for (key, value) in records {
            if let Some(owner) = attached::partition_of(&key).and_then(|id| placement::owner(catalog, id, shards)) {
                parts[owner.0].tables.entry(attached::TABLE).or_default().insert(key, value);
            }
        }
    }
    for (table, records) in recovered.tables {
        parts[placement::table_owner(table, shards).0].tables.insert(table, records);
    }
    Ok(parts)
}

/// Returns the shard's line on the roster, and whether any of its partitions has a use for the bucket.
async fn open_shard(
    resident: Rc<Resident>,
    Beginning { handle, options, identity, catalog, next_producer_id, full_shards, purpose }: Beginning,
    recovered: Recovered,
) -> Result<((firn_log::JournalId, u64), bool), StartError> {
    let Options { store, keys, settings, budget, metrics, .. } = &*options;
    let log = Log::open(log_options(&resident, &options, full_shards), recovered, metrics).await?;
    let tier = Tier::new(
        store.clone(),
        resident.disk.clone(),
        identity.claim,
        keys.clone(),
        settings.tier.clone(),
        budget.tier,
        metrics,
    );
    tier.start_disk_cache(&options.data_dir, resident.id, handle.shards().len());

    let is_ours = |topic, index| placement::owner_in(topic, index, handle.shards().len()) == resident.id;
    let ours = catalog.topics().flat_map(|topic| topic.partition_ids().map(move |id| (topic, id)));
    let opens = ours.filter(|(topic, id)| is_ours(topic, id.index)).map(async |(topic, id)| {
        let folder = id.folder(&topic.name);
        let local = log.ensure_partition(id, &folder);
        let directory = local.directory().to_owned();
        // Nothing is offloaded before it is sealed, but a restore gives every partition a head.
        let remote = match (local.sealed_offset().0, identity.claim.epoch.0) {
            (0, 0) => tier.create(id, folder, directory),
            _ => tier.open(id, folder, directory).await?,
        };
        if purpose == Purpose::Serve {
            require_no_gap(&local, &remote)?;
        }
        Ok::<_, StartError>((id, Hosted::new(topic.clone(), local, remote)))
    });
    let hosted: rustc_hash::FxHashMap<_, _> = stream::iter(opens).buffered(CONCURRENT_OPENS).try_collect().await?;
    let uses_bucket = hosted.values().any(|hosted| {
        let has_sealed = hosted.local.sealed_offset().0 > 0;
        hosted.remote.offsets().is_some() || (has_sealed && hosted.topic.borrow().settings.is_tiered)
    });

    let journal = log.journal();
    let engine = Engine {
        shard: resident.id,
        handle: handle.clone(),
        identity,
        settings: settings.engine.clone(),
        budget: *budget,
        metrics: EngineMetrics::new(metrics),
        catalog: RefCell::new(Rc::new(Catalog::clone(&catalog))),
        writer: CatalogWriter::new(next_producer_id),
        catalog_changed: Default::default(),
        log,
        store: store.clone(),
        uploads: RefCell::default(),
        slots: Default::default(),
        tier,
        hosted: RefCell::new(hosted),
        offloads: Permits::new(settings.engine.concurrent_offloads),
        time_searches: Permits::new(SEARCHES),
        table_searches: Permits::new(1),
        schema_checks: Permits::new(1),
        owns_prefix: Cell::new(false),
        probe: Probe::new(),
        checks: Checks::new(&resident.disk, &options),
        has_drain: Cell::new(false),
        is_closed: Cell::new(false),
    };
    resident.engine.get_or_init(|| Rc::new(engine));
    Ok((journal, uses_bucket))
}

/// The remote tier must reach as far as local copies have been evicted.
fn require_no_gap(local: &Partition, remote: &RemoteLog) -> Result<(), StartError> {
    let bounds = local.bounds();
    if bounds.start < bounds.local && remote.offsets().is_none_or(|offsets| offsets.end < bounds.local) {
        let what = local.directory().join("remote.state").display().to_string();
        let reason = format!(
            "it is missing or out of date, and offsets before {} are only in the bucket: run `firn check --repair`",
            bounds.local
        );
        return Err(StartError::Unreadable { what, reason });
    }
    Ok(())
}

fn start_tasks(engine: &Rc<Engine>, options: &Arc<Options>) {
    engine.resume_attached();
    engine.start_upkeep();
    if engine.shard == engine.catalog_shard() {
        engine.catalog().deleted().values().for_each(|topic| engine.start_removal(topic.clone()));
        engine.start_catalog_uploads();
        let (engine, options) = (engine.clone(), options.clone());
        spawn_in(Class::Background, async move {
            let source = engine.watch_prefix().await;
            let _ = engine.on_every_shard(async |engine| engine.owns_prefix.set(false)).await;
            (options.on_prefix_lost)(StartError::Prefix { remote: options.remote.clone(), source });
        });
    }
}
