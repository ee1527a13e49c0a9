//! Which cores take the interrupts of the network cards and the data disks.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::devices::name_of;
use crate::cores::{self, Cores};
use crate::report::Row;
use crate::system::System;

/// With fewer spare cores than one for this many shards, the interrupts would overwhelm them.
const SHARDS_PER_SPARE_CORE: usize = 16;

struct Interrupt {
    affinity_file: PathBuf,
    cores: Cores,
    /// The cores on the device's own NUMA node.
    near: Cores,
    is_managed: bool,
}

/// Deals interrupts out to the cores that should take them.
struct Dealer {
    targets: Cores,
    /// The targets are cores without a shard.
    are_spare: bool,
    dealt: usize,
}

pub fn rows(system: &System, disks: &[PathBuf], shards: &Cores, online: &Cores) -> Vec<Row> {
    let spare = online - shards;
    let are_spare = spare.len() * SHARDS_PER_SPARE_CORE >= shards.len();
    let mut dealer = Dealer { targets: if are_spare { spare } else { online.clone() }, are_spare, dealt: 0 };

    let cards = system.list("/sys/class/net").into_iter().filter_map(|name| {
        let card = Path::new("/sys/class/net").join(&name);
        let is_down = system.value(card.join("operstate")).as_deref() == Some("down");
        Some((name, vec![system.resolve(card.join("device")).filter(|_| !is_down)?]))
    });
    let disks = disks.iter().map(|disk| (name_of(disk), controllers(system, disk)));
    let mut seen = BTreeSet::new();
    let mut rows = Vec::new();
    for (kind, devices) in [("network", Vec::from_iter(cards)), ("disk", Vec::from_iter(disks))] {
        let before = rows.len();
        for (name, places) in devices {
            // Ports of a card and namespaces of a drive can share their interrupts.
            let mut interrupts: Vec<_> = places.iter().flat_map(|place| interrupts_of(system, place)).collect();
            interrupts.retain(|interrupt| seen.insert(interrupt.affinity_file.clone()));
            if !interrupts.is_empty() {
                rows.push(dealer.row(format!("irq.{kind}.{name}"), &interrupts));
            }
        }
        if rows.len() == before {
            rows.push(Row::not_applicable(format!("irq.{kind}"), "No such device shows MSI interrupts."));
        }
    }
    let is_placing = rows.iter().any(|row| row.advised.is_some());
    rows.push(balancer(system, shards, are_spare && is_placing));
    rows
}

/// With native multipath an NVMe namespace belongs to a subsystem, which links to its controllers.
fn controllers(system: &System, disk: &Path) -> Vec<PathBuf> {
    let Some(subsystem) = disk.parent().filter(|parent| name_of(parent).starts_with("nvme-subsys")) else {
        return vec![disk.to_owned()];
    };
    let names = system.list(subsystem).into_iter().filter(|name| name.starts_with("nvme"));
    names.filter_map(|name| system.resolve(subsystem.join(name))).collect()
}

/// Those of the nearest PCI function above `device`, without the idle ones that serve its administration.
fn interrupts_of(system: &System, device: &Path) -> Vec<Interrupt> {
    let function = device.ancestors().find(|above| system.resolve(above.join("msi_irqs")).is_some());
    let Some(function) = function else { return Vec::new() };
    let near = system.value(function.join("local_cpulist")).and_then(|list| cores::parse(&list)).unwrap_or_default();
    let mut numbers: Vec<u32> = system.list(function.join("msi_irqs")).iter().flat_map(|name| name.parse()).collect();
    numbers.sort_unstable();
    let describe = |number: u32| {
        let directory = PathBuf::from(format!("/proc/irq/{number}"));
        // Each handler has a directory here, under its name.
        let names = system.list(&directory);
        let has = |start: &str, part: &str| names.iter().any(|name| name.starts_with(start) && name.contains(part));
        if has("nvme", "q0") && !has("nvme", "q1") || has("virtio", "-config") {
            return None;
        }
        let affinity_file = directory.join("smp_affinity_list");
        // Older kernels leave the file writable and refuse the write.
        let is_managed = system.is_read_only(&affinity_file) || has("nvme", "q") || has("virtio", "-req");
        let cores = cores::parse(&system.value(&affinity_file)?)?;
        Some(Interrupt { affinity_file, cores, near: near.clone(), is_managed })
    };
    numbers.into_iter().filter_map(describe).collect()
}

impl Dealer {
    fn row(&mut self, id: String, interrupts: &[Interrupt]) -> Row {
        let (managed, mut movable): (Vec<&Interrupt>, Vec<_>) = interrupts.iter().partition(|each| each.is_managed);
        let reach = |group: &[&Interrupt]| group.iter().flat_map(|each| each.cores.clone()).collect::<Cores>();
        let groups = [(&movable, "movable"), (&managed, "kernel-managed")];
        let found = groups.iter().filter(|(group, _)| !group.is_empty());
        let found =
            found.map(|(group, kind)| format!("{} {kind} on cores {}", group.len(), cores::show(&reach(group))));
        let found = found.collect::<Vec<_>>().join("; ");
        if movable.is_empty() {
            let why = "These cannot be moved and need not be: each queue interrupts the cores that submit to it.";
            return Row::note(id, found, why);
        }
        let row = if self.are_spare {
            movable.retain(|each| !each.cores.is_subset(&self.targets));
            let why = "An interrupt preempts the shard on its core, and these cores have none.";
            Row::new(id, found, format!("on cores {}", cores::show(&self.targets)), why)
        } else {
            let is_piled_up = movable.len() > 1 && reach(&movable).len() == 1 && self.choices(movable[0]).len() > 1;
            movable.retain(|_| is_piled_up);
            let why = "Too few cores are free of shards to take the interrupts, so no one shard should take them all.";
            Row::new(id, found, "not all tied to one core", why)
        };
        row.needing(movable.into_iter().map(|each| (each.affinity_file.clone(), self.deal(each).to_string())))
    }

    fn choices(&self, interrupt: &Interrupt) -> Vec<usize> {
        let near = &self.targets & &interrupt.near;
        Vec::from_iter(if near.is_empty() { self.targets.clone() } else { near })
    }

    /// One core each, as most interrupt controllers deliver to only one core of a mask.
    fn deal(&mut self, interrupt: &Interrupt) -> usize {
        let choices = self.choices(interrupt);
        self.dealt += 1;
        choices[(self.dealt - 1) % choices.len()]
    }
}

fn balancer(system: &System, shards: &Cores, must_spare_shards: bool) -> Row {
    const ID: &str = "irq.irqbalance";
    const BAN: &str = "IRQBALANCE_BANNED_CPULIST=";
    let processes = system.list("/proc").into_iter().filter(|name| name.parse::<u32>().is_ok());
    let is_running =
        processes.filter_map(|id| system.value(format!("/proc/{id}/comm"))).any(|name| name == "irqbalance");
    let found = if is_running { "running" } else { "not running" };
    if !must_spare_shards {
        return Row::note(ID, found, "No interrupt is being kept off the shards' cores, so it has nothing to undo.");
    }
    let files = ["/etc/default/irqbalance", "/etc/sysconfig/irqbalance"];
    let settings = files.map(|file| system.read(file).ok().flatten().unwrap_or_default()).join("\n");
    let banned = settings.lines().rev().find_map(|line| line.trim().strip_prefix(BAN));
    let banned = banned.and_then(|list| cores::parse(list.trim_matches(['"', '\'']))).unwrap_or_default();
    let advised = format!("stopped, or restarted with {BAN}{}", cores::show(shards));
    let why = "Within seconds it moves interrupts back to any core that it is not banned from.";
    Row::new(ID, found, advised, why).manual_if(is_running && !shards.is_subset(&banned))
}
