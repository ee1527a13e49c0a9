//! The user `admin`, through whom the others are made, and a lost password is replaced.

use firn_auth::{Action, AuthSettings, Change, Edit, PasswordCheck, Resource, UserError};
use firn_catalog::{Catalog, UserRecords};
use firn_credentials::Secret;
use firn_engine::Handle;
use firn_io::ShardId;
use futures_lite::future::block_on;

use crate::failure::Failure;

const NAME: &str = "admin";
const KEY: &str = "auth.admin.password.file";

pub struct FirstUser {
    password: Secret,
    edit: Edit,
}

impl FirstUser {
    /// `None` if the settings name no password.
    pub fn read(settings: &AuthSettings) -> Result<Option<Self>, Failure> {
        let read = |path: &String| {
            let password = Secret::read(path.as_ref())?;
            let (text, grant) = (Some(password.0.clone()), vec!["admin:node".to_owned()]);
            let edit = Change { password: text, grant, ..Default::default() }.prepare();
            Ok(Self { password, edit: edit.map_err(|error| error.to_string())? })
        };
        let path = Some(&settings.admin_password_file).filter(|path| !path.is_empty());
        path.map(read).transpose().map_err(|reason: String| Failure::cannot_run(format!("{KEY}: {reason}")))
    }

    fn is_in(&self, users: &UserRecords) -> bool {
        let found = PasswordCheck::new(users, NAME).verify(self.password.0.as_bytes());
        found.is_ok_and(|user| user.may(Action::Admin, Resource::Node))
    }
}

/// Returns the users that the node starts to serve with.
pub fn settle(handle: &Handle, settings: &AuthSettings, first: Option<FirstUser>) -> Result<UserRecords, Failure> {
    let users = block_on(handle.call(ShardId(0), async |engine| engine.catalog().users().clone()));
    let users = users.map_err(Failure::cannot_run)?;
    let Some(FirstUser { edit, .. }) = first.filter(|first| !first.is_in(&users)) else {
        let sentence = format!("auth.enable is on and there is no user, so nobody could sign in: set {KEY}");
        return if settings.is_enabled && users.is_empty() { Err(Failure::cannot_run(sentence)) } else { Ok(users) };
    };
    let change = move |catalog: &mut Catalog| {
        let (record, _) = if users.contains_key(NAME) { edit.alter(&users, NAME) } else { edit.add(&users, NAME) }?;
        catalog.set_user(NAME, Some(record));
        Ok::<_, UserError>(catalog.users().clone())
    };
    let outcome = block_on(handle.call(ShardId(0), async |engine| engine.edit_catalog(change).await));
    outcome.flatten().map_err(Failure::cannot_run)?.map_err(Failure::cannot_run)
}
