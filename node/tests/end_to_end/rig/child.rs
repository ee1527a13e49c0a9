//! A `firn` process and its output.

use std::fs;
use std::process::{Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::eventually;

/// With an empty environment, so that no proxy, endpoint or credential of the user's applies.
pub fn firn(subcommand: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_firn"));
    command.arg(subcommand).env_clear().env("AWS_EC2_METADATA_DISABLED", "true").stdin(Stdio::null());
    command
}

/// Killed when dropped.
pub struct Child {
    process: std::process::Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Child {
    pub fn spawn(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
        let process = command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()).spawn().unwrap();
        Self { process, stdout, stderr }
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into_owned()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    /// Waits for a line on stderr that holds `lead`, and returns the word after it.
    #[track_caller]
    pub fn word_after(&mut self, lead: &str) -> String {
        eventually(|| {
            let (exit, stderr) = (self.process.try_wait().unwrap(), self.stderr());
            let rest = stderr.split_once(lead).and_then(|(_, rest)| rest.split_once([' ', '\n']));
            assert!(rest.is_some() || exit.is_none(), "firn ended with {exit:?} before it said {lead:?}");
            rest.map(|(word, _)| word.to_owned()).ok_or_else(|| format!("firn has not said {lead:?}"))
        })
    }

    /// The paths of its open files. That of a deleted one ends in " (deleted)".
    pub fn open_files(&self) -> Vec<String> {
        let descriptors = fs::read_dir(format!("/proc/{}/fd", self.process.id())).unwrap();
        descriptors.filter_map(|entry| Some(fs::read_link(entry.ok()?.path()).ok()?.display().to_string())).collect()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        eventually(|| self.process.try_wait().unwrap().ok_or_else(|| "firn is still running".to_owned()))
    }

    /// Checks that it ends with status 2 and one line, which holds each of `phrases`.
    #[track_caller]
    pub fn assert_refuses(mut self, phrases: &[&str]) {
        assert_eq!(self.wait().code(), Some(2));
        let stderr = self.stderr();
        assert!(stderr.starts_with("firn: ") && stderr.lines().count() == 1, "not one sentence");
        for phrase in phrases {
            assert!(stderr.contains(phrase), "the refusal lacks {phrase:?}");
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        // The test harness shows this only if the test fails.
        println!("--- firn {}\n{}{}", self.process.id(), self.stderr(), self.stdout());
    }
}
