//! `firn user`: works on a running node's users, through its admin port.

use std::path::PathBuf;

use firn_admin::messages::USERS;
use firn_auth::{Change, Changed, Grant, Summary, check_user_name};
use firn_credentials::Secret;
use serde_json::json;

use crate::admin_flags::AdminFlags;
use crate::failure::Failure;
use crate::report::table;

#[derive(clap::Args)]
#[command(
    after_help = "A grant is read, write or admin, and what it is for: read:topic:orders, 'write:topic:logs-*', \
                        'admin:topic:acme/prod/*', 'read:group:*', read:node, admin:node."
)]
pub struct UserFlags {
    #[command(flatten)]
    admin: AdminFlags,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Create a user. One without a password or a token signs in with a certificate that bears its name
    #[command(visible_alias = "add")]
    Create {
        #[command(flatten)]
        user: Name,
        #[command(flatten)]
        gains: Gains,
    },
    /// List the users, with their grants and the ids of their tokens
    List,
    /// Show one user
    Describe(Name),
    /// Change a user's grants, password or tokens. If it loses anything, the connections that had it are closed
    #[command(group = clap::ArgGroup::new("change").required(true).multiple(true).args(CHANGES))]
    Alter {
        #[command(flatten)]
        user: Name,
        #[command(flatten)]
        gains: Gains,
        /// Take a grant away; may be repeated
        #[arg(long, value_name = "GRANT")]
        revoke: Vec<Grant>,
        /// Take a token away, by the id that `list` shows; may be repeated
        #[arg(long, value_name = "ID")]
        revoke_token: Vec<String>,
        /// Take the password away
        #[arg(long, conflicts_with_all = ["new_password", "new_password_file"])]
        no_password: bool,
    },
    /// Delete a user, and close its connections
    #[command(visible_alias = "remove")]
    Delete(Name),
}

const CHANGES: [&str; 7] =
    ["grant", "new_password", "new_password_file", "new_token", "revoke", "revoke_token", "no_password"];

#[derive(clap::Args)]
struct Name {
    /// The user's name
    #[arg(value_parser = |name: &str| check_user_name(name).map(|()| name.to_owned()))]
    name: String,
}

impl Name {
    /// A valid name needs no escaping.
    fn path(&self) -> String {
        format!("{USERS}/{}", self.name)
    }
}

#[derive(clap::Args)]
struct Gains {
    /// Give it a grant; may be repeated
    #[arg(long, value_name = "GRANT")]
    grant: Vec<Grant>,
    /// Give it a password, from the terminal
    #[arg(long, conflicts_with = "new_password_file")]
    new_password: bool,
    /// Give it the password in this file; - is the standard input
    #[arg(long, value_name = "FILE")]
    new_password_file: Option<PathBuf>,
    /// Give it a token, which is shown this once
    #[arg(long)]
    new_token: bool,
}

impl Gains {
    fn into_change(self) -> Result<Change, Failure> {
        let password = match &self.new_password_file {
            Some(path) => Some(Secret::read(path)),
            None => self.new_password.then(ask_twice),
        };
        let password = password.transpose().map_err(Failure::cannot_run)?.map(|secret| secret.0);
        Ok(Change { password, add_token: self.new_token, grant: texts(&self.grant), ..Default::default() })
    }
}

fn ask_twice() -> Result<Secret, String> {
    let first = Secret::ask("New password: ").ok_or("--new-password needs a terminal: use --new-password-file")?;
    Secret::ask("Once more: ").filter(|second| *second == first).ok_or_else(|| "the two passwords differ".to_owned())
}

fn texts(grants: &[Grant]) -> Vec<String> {
    grants.iter().map(Grant::to_string).collect()
}

pub fn user(flags: UserFlags) -> Result<(), Failure> {
    let client = flags.admin.connect()?;
    let changed = |changed: Changed| {
        let token =
            changed.token.as_ref().map(|token| format!("\nThe new token, which is not shown again:\n{token}\n"));
        (listing([&changed.user]) + &token.unwrap_or_default(), json!(changed))
    };
    let (text, json) = match flags.action {
        Action::Create { user, gains } => changed(client.put(&user.path(), &gains.into_change()?)?),
        Action::Alter { user, gains, revoke, revoke_token: remove_tokens, no_password: remove_password } => {
            let change = Change { revoke: texts(&revoke), remove_tokens, remove_password, ..gains.into_change()? };
            changed(client.patch(&user.path(), &change)?)
        }
        Action::List => {
            let users: Vec<Summary> = client.get(USERS)?;
            (listing(&users), json!(users))
        }
        Action::Describe(user) => changed(client.get(&user.path())?),
        Action::Delete(user) => {
            let deleted: Summary = client.delete(&user.path())?;
            (format!("Deleted user {}\n", user.name), json!(deleted))
        }
    };
    flags.admin.print(&text, json)
}

fn listing<'a>(users: impl IntoIterator<Item = &'a Summary>) -> String {
    let row = |user: &Summary| {
        let password = if user.has_password { "yes" } else { "no" };
        [user.name.clone(), password.to_owned(), user.token_ids.join(" "), user.grants.join(" ")]
    };
    table(["user", "password", "tokens", "grants"], 4, users.into_iter().map(row)).to_string()
}
