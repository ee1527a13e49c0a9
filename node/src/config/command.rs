//! `firn config`: takes the flags of `firn serve`, and says what that would make of them. It starts and writes nothing.

use firn_settings::Shown;
use serde_json::{Map, json};

use super::{Config, Origin, Variables};
use crate::failure::Failure;
use crate::report::{print, printable, table};
use crate::serve::ServeFlags;
use crate::wiring::Blueprint;

#[derive(clap::Args)]
pub struct ConfigCommandFlags {
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Check the settings, and the files that they name; exit with 1 if something is wrong
    Check(ServeFlags),
    /// Show each setting's value, and where it comes from
    Show {
        /// Leave out those that nothing states
        #[arg(long)]
        stated: bool,
        #[command(flatten)]
        serve: ServeFlags,
    },
}

pub fn config(flags: ConfigCommandFlags) -> Result<(), Failure> {
    match flags.action {
        Action::Check(serve) => {
            let fault = check(&serve).err().map(|failure| failure.sentence);
            let text = if fault.is_none() { "The configuration is valid.\n" } else { "" };
            print(&text, flags.json.then(|| json!({ "valid": fault.is_none(), "reason": fault })))?;
            fault.map_or(Ok(()), |fault| Err(Failure::failed(fault)))
        }
        Action::Show { stated, serve } => show(&serve.load()?, stated, flags.json),
    }
}

fn check(serve: &ServeFlags) -> Result<(), Failure> {
    Blueprint::of(serve.load()?, std::sync::Arc::new(drop))?.check()?;
    let misspelt = Variables::of_process().misspelt();
    if misspelt.is_empty() { Ok(()) } else { Err(Failure::failed(misspelt.join(" "))) }
}

fn show(config: &Config, is_only_stated: bool, is_json: bool) -> Result<(), Failure> {
    let describe = |Shown { declaration, value, .. }: Shown| {
        let origin = match config.origins.get(declaration.key) {
            None if is_only_stated => return None,
            None => "default",
            Some(Origin::File) => "file",
            Some(Origin::Variable) => "variable",
            Some(Origin::Flag) => "flag",
        };
        Some((declaration.key, value, origin))
    };
    let mut rows = Vec::from_iter(config.shown().into_iter().filter_map(describe));
    rows.sort();
    let entry =
        |(key, value, origin): &(&str, String, &str)| ((*key).into(), json!({ "value": value, "from": origin }));
    let json = is_json.then(|| Map::from_iter(rows.iter().map(entry)).into());
    let lines = rows.iter().map(|(key, value, origin)| [(*key).to_owned(), (*origin).to_owned(), printable(value)]);
    print(&table(["setting", "from", "value"], 3, lines), json)
}
