//! The inspection: a module for each part of the host. None of them writes.

mod devices;
mod filesystem;
mod interrupts;
mod kernel;
mod limits;

use std::path::PathBuf;

pub(crate) use self::limits::LIMITS_DIRECTORY;
use crate::cores::{self, Cores};
use crate::error::{TuneError, cannot};
use crate::report::Report;
use crate::system::System;

/// How the node will be run.
#[derive(Clone, Debug)]
pub struct Deployment {
    /// As the host sees it. It need not exist yet.
    pub data_dir: PathBuf,
    /// The shards' cores; `None` for all that are online.
    pub cores: Option<Vec<usize>>,
}

pub fn inspect(system: &System, deployment: &Deployment) -> Result<Report, TuneError> {
    const ONLINE: &str = "/sys/devices/system/cpu/online";
    let online = cores::parse(&system.require(ONLINE)?);
    let online = online.ok_or_else(|| TuneError::Refused(format!("{ONLINE} is not a list of cores")))?;
    let shards = deployment.cores.clone().map_or_else(|| online.clone(), Cores::from_iter);
    if let Some(core) = shards.difference(&online).next() {
        let online = cores::show(&online);
        return Err(TuneError::Refused(format!(
            "--cores names core {core}, which is not online: choose from {online}"
        )));
    }
    let data_dir = std::path::absolute(&deployment.data_dir).map_err(cannot("find", &deployment.data_dir))?;
    let mount = filesystem::mount_of(system, &data_dir)?;
    let disks = mount.as_ref().map_or_else(Vec::new, |mount| devices::beneath(system, mount));

    let mut rows = vec![kernel::governor(system, &shards)];
    rows.extend(devices::rows(system, &disks));
    rows.extend(filesystem::rows(mount.as_ref()));
    rows.extend(interrupts::rows(system, &disks, &shards, &online));
    rows.extend(kernel::huge_pages(system));
    rows.extend(limits::rows(system, shards.len())?);
    rows.extend(kernel::sockets(system));
    rows.push(kernel::io_uring(system));
    Ok(Report { data_dir: data_dir.display().to_string(), cores: cores::show(&shards), rows })
}
