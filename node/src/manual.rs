//! `firn completions` and `firn manual`: shell completions and man pages, made from the command line's definition.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use clap::{Command, CommandFactory};
use clap_complete::{Generator, Shell};

use crate::command_line::CommandLine;
use crate::failure::Failure;
use crate::report::print;

/// Where each shell looks, below `/usr/share`.
const COMPLETION_FOLDERS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions"),
    (Shell::Zsh, "zsh/vendor-completions"),
    (Shell::Fish, "fish/vendor_completions.d"),
];

#[derive(clap::Args)]
pub struct CompletionsFlags {
    /// The shell that is to read the script
    #[arg(value_enum)]
    shell: Shell,
}

#[derive(clap::Args)]
pub struct ManualFlags {
    /// The directory that stands for /usr/share
    #[arg(value_name = "DIR")]
    directory: PathBuf,
}

pub fn completions(flags: CompletionsFlags) -> Result<(), Failure> {
    print(&script(flags.shell, CommandLine::command()), None)
}

pub fn manual(flags: ManualFlags) -> Result<(), Failure> {
    let programs = [CommandLine::command(), firn_loadgen::Arguments::command()];
    programs.iter().try_for_each(|program| describe(program, &flags.directory)).map_err(|error| {
        let directory = flags.directory.display();
        Failure::cannot_run(format!("cannot write to {directory} ({error}): choose a directory that this user owns"))
    })
}

fn describe(program: &Command, directory: &Path) -> io::Result<()> {
    let pages = directory.join("man/man1");
    fs::create_dir_all(&pages)?;
    clap_mangen::generate_to(program.clone(), pages)?;
    for (shell, folder) in COMPLETION_FOLDERS {
        let folder = directory.join(folder);
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(shell.file_name(program.get_name())), script(shell, program.clone()))?;
    }
    Ok(())
}

/// In memory, because the generator panics if a write fails.
fn script(shell: Shell, mut program: Command) -> String {
    let name = program.get_name().to_owned();
    let mut text = Vec::<u8>::new();
    clap_complete::generate(shell, &mut program, name, &mut text);
    String::from_utf8_lossy(&text).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_has_a_page_for_each_visible_command_and_a_script_for_each_shell() {
        let share = tempfile::tempdir().unwrap();
        manual(ManualFlags { directory: share.path().to_owned() }).unwrap();
        for file in [
            "man/man1/firn.1",
            "man/man1/firn-topic-create.1",
            "bash-completion/completions/firn.bash",
            "zsh/vendor-completions/_firn",
            "fish/vendor_completions.d/firn.fish",
        ] {
            assert!(fs::read_to_string(share.path().join(file)).unwrap().contains("topic"), "{file}");
        }
        assert!(!share.path().join("man/man1/firn-manual.1").exists());
    }
}
