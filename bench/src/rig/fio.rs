//! What the disk does with nothing in the way.

use serde::Serialize;

use super::Rig;
use super::child::{self, Child};
use crate::Result;
use crate::report::Series;

const OPTIONS: [&str; 6] =
    ["--ioengine=io_uring", "--direct=1", "--bs=1M", "--iodepth=16", "--end_fsync=1", "--output-format=json"];

/// Sequential MB/s with direct I/O.
#[derive(Clone, Serialize)]
pub struct Device {
    pub write: Series,
    pub read: Series,
}

impl Device {
    /// Each repetition writes a new file, as a log does, and reads it back.
    pub fn measure(rig: &Rig) -> Result<Self> {
        let mut device = Self { write: Series::new("MB/s"), read: Series::new("MB/s") };
        for _ in 0..rig.effort.repetitions {
            let directory = rig.directory()?;
            for (direction, series) in [("write", &mut device.write), ("read", &mut device.read)] {
                rustix::fs::sync();
                let mut command = child::command("fio", &[]);
                command.current_dir(directory.path()).args(["--name=device", "--filename=file"]).args(OPTIONS);
                command.args([format!("--rw={direction}"), format!("--size={}M", rig.effort.local_mib)]);
                let report: serde_json::Value = serde_json::from_str(&Child::output("fio", &mut command)?)?;
                series.push(report["jobs"][0][direction]["bw_bytes"].as_f64().ok_or("fio gave no bandwidth")? / 1e6);
            }
        }
        rig.say(format_args!("fio: writes {}, reads {}", device.write, device.read));
        Ok(device)
    }
}
