//! A child process that does not outlive its handle, nor the benchmark if that is killed.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};

use super::{core_list, wait};
use crate::Result;

/// A command for [`Child::spawn`], confined to `cores` unless that is empty.
pub fn command(program: impl AsRef<OsStr>, cores: &[usize]) -> Command {
    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig", "KILL"]);
    if !cores.is_empty() {
        command.args(["taskset", "--cpu-list", &core_list(cores)]);
    }
    command.arg(program).env("AWS_EC2_METADATA_DISABLED", "true");
    for (name, _) in std::env::vars_os().filter(|(name, _)| is_withheld(name)) {
        command.env_remove(name);
    }
    command
}

/// Whoever runs the benchmark may have a real node's settings, bucket and password in the environment.
fn is_withheld(variable: &OsStr) -> bool {
    variable.as_encoded_bytes().starts_with(b"FIRN_") && variable != "FIRN_PEER_CACHE"
}

pub struct Child {
    name: String,
    process: process::Child,
    stdout: File,
    stderr: File,
}

impl Child {
    pub fn spawn(name: &str, command: &mut Command) -> Result<Self> {
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        // In a group of its own, a signal reaches what it has started too, and Ctrl-C reaches only the benchmark.
        command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).process_group(0);
        let process =
            command.spawn().map_err(|error| format!("cannot start {name} by setpriv (util-linux): {error}"))?;
        Ok(Self { name: name.to_owned(), process, stdout, stderr })
    }

    /// Runs a command to its end, and returns what it printed.
    pub fn output(name: &str, command: &mut Command) -> Result<String> {
        let mut child = Self::spawn(name, command)?;
        child.finish()?;
        child.printed()
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// The name of the program that the process is running now.
    pub fn program(&self) -> Result<String> {
        Ok(std::fs::read_to_string(Path::new("/proc").join(self.id().to_string()).join("comm"))?.trim().to_owned())
    }

    pub fn signal(&mut self, signal: Signal) -> Result<()> {
        self.check_running()?;
        Ok(kill_process_group(Pid::from_child(&self.process), signal)?)
    }

    pub fn kill(&mut self) {
        // This fails only for a child that has already been waited for.
        if self.signal(Signal::KILL).is_ok() {
            let _ = self.process.wait();
        }
    }

    pub fn check_running(&mut self) -> Result<()> {
        self.process.try_wait()?.map_or(Ok(()), |status| Err(self.last_words(status).into()))
    }

    /// Waits for it to end, which it must do with success.
    pub fn finish(&mut self) -> Result<()> {
        let status = wait::until(&format!("{} to end", self.name), 2, || Ok(self.process.try_wait()?))?;
        if status.success() { Ok(()) } else { Err(self.last_words(status).into()) }
    }

    pub fn printed(&self) -> Result<String> {
        read(&self.stdout)
    }

    fn last_words(&self, status: ExitStatus) -> String {
        let log = read(&self.stderr).unwrap_or_default();
        let lines: Vec<&str> = log.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        format!("{} ended with {status}: {}", self.name, lines[lines.len().saturating_sub(3)..].join(" "))
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
    }
}

fn read(mut file: &File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_gets_no_setting_or_secret_of_a_real_node() {
        let names = ["FIRN_REMOTE", "FIRN_CONFIG", "FIRN_PASSWORD", "FIRN_PEER_CACHE", "PATH"];
        assert_eq!(names.map(|name| is_withheld(OsStr::new(name))), [true, true, true, false, false]);
    }
}
