//! What a run was made on and with.

use std::fs;
use std::process::Command;

use super::server::PEER;
use super::{Rig, cpu};
use crate::Result;

/// Names and values. What this machine does not tell is "unknown".
pub fn describe(rig: &Rig) -> Result<Vec<(&'static str, String)>> {
    let directory = rig.scratch.path();
    let mount = |columns: &str| first_line(Command::new("findmnt").args(["-n", "-o", columns, "-T"]).arg(directory));
    let disk = first_line(Command::new("lsblk").args(["-dP", "-o", "NAME,MODEL,SIZE,ROTA,SCHED", &mount("SOURCE")]));
    let checksum = first_line(Command::new("sha256sum").arg(&rig.firn)).chars().take(12).collect::<String>();
    let commit =
        first_line(Command::new("git").args(["-C", env!("CARGO_MANIFEST_DIR"), "describe", "--always", "--dirty"]));
    let processor = after("/proc/cpuinfo", "model name");
    let virtual_note = if after("/proc/cpuinfo", "flags").contains("hypervisor") { ", virtual" } else { "" };
    Ok(vec![
        ("date", first_line(Command::new("date").args(["--utc", "+%F %R UTC"]))),
        ("command", ["bench/run".to_owned()].into_iter().chain(std::env::args().skip(1)).collect::<Vec<_>>().join(" ")),
        ("processor", format!("{} cores of {processor}{virtual_note}", rig.cores.len())),
        ("memory", format!("{:.1} GiB", cpu::mebibytes("/proc/meminfo", "MemTotal")? / 1024.0)),
        ("kernel", first_line(Command::new("uname").arg("-sr"))),
        ("disk", disk),
        ("filesystem", mount("FSTYPE,OPTIONS")),
        ("firn", format!("{}, SHA-256 {checksum}", first_line(Command::new(&rig.firn).arg("--version")))),
        ("checkout", commit),
        ("firn-loadgen", first_line(Command::new(&rig.loadgen).arg("--version"))),
        (
            "franz-go",
            after(concat!(env!("CARGO_MANIFEST_DIR"), "/franz-go/go.mod"), "require github.com/twmb/franz-go "),
        ),
        ("Go", first_line(Command::new("go").arg("version"))),
        ("Kafka", after(PEER, "KAFKA=")),
        ("Pulsar", after(PEER, "PULSAR=")),
        ("Java", first_line(Command::new("java").arg("--version"))),
        ("fio", first_line(Command::new("fio").arg("--version"))),
    ])
}

fn first_line(command: &mut Command) -> String {
    let output = command.output().ok().filter(|output| output.status.success());
    let text = output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
    text.lines().next().unwrap_or("unknown").split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The rest of the first line of a file that starts with `key`.
fn after(path: &str, key: &str) -> String {
    let text = fs::read_to_string(path).unwrap_or_default();
    let rest = text.lines().find_map(|line| line.strip_prefix(key)).unwrap_or("unknown");
    rest.trim_start_matches(['\t', ' ', ':']).to_owned()
}
