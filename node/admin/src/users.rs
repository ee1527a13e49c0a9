//! What the user routes do.

use std::sync::Arc;

use bytes::Bytes;
use firn_auth::{Change, Summary, UserError, describe};
use firn_catalog::{Catalog, UserRecords};
use firn_engine::Handle;
use firn_io::ShardId;
use hyper::{Method, StatusCode};
use tokio::sync::Mutex;

use crate::reply::{Outcome, Refusal, Response, json, parse, wrong_method};
use crate::sign_in::SignIn;

pub(crate) struct Users {
    sign_in: Arc<SignIn>,
    /// One change at a time, so that the port learns of them in their order.
    turn: Arc<Mutex<()>>,
}

impl Users {
    pub fn new(sign_in: Arc<SignIn>) -> Self {
        Self { sign_in, turn: Arc::default() }
    }

    /// `rest` is what follows the routes' common path.
    pub async fn answer(&self, handle: Handle, method: &Method, rest: &str, body: &[u8]) -> Outcome<Response> {
        let users = self.sign_in.users()?;
        let Some(name) = rest.strip_prefix('/').map(|name| name.replace("%40", "@")) else {
            return match *method {
                _ if !rest.is_empty() => Err(Refusal::new(StatusCode::NOT_FOUND, "no such route")),
                Method::GET => {
                    let all: Result<Vec<Summary>, _> = users.keys().map(|name| describe(&users, name)).collect();
                    Ok(json(StatusCode::OK, &all?))
                }
                _ => Ok(wrong_method("GET")),
            };
        };
        match *method {
            Method::GET => Ok(json(StatusCode::OK, &describe(&users, &name)?)),
            Method::PUT | Method::PATCH => {
                let (change, is_new): (Change, _) = (parse(body)?, method == Method::PUT);
                let edit = self.sign_in.hash(move || change.prepare()).await??;
                let changed = self.commit(handle, name, move |users, name| {
                    let (record, changed) = if is_new { edit.add(users, name) } else { edit.alter(users, name) }?;
                    Ok((Some(record), changed))
                });
                Ok(json(if is_new { StatusCode::CREATED } else { StatusCode::OK }, &changed.await?))
            }
            Method::DELETE => {
                let deleted = self.commit(handle, name, |users, name| Ok((None, describe(users, name)?)));
                Ok(json(StatusCode::OK, &deleted.await?))
            }
            _ => Ok(wrong_method("GET, PUT, PATCH, DELETE")),
        }
    }

    /// Stores the record that `change` returns. It is a task of its own, so that it is finished if the client goes.
    async fn commit<T: Send + 'static>(
        &self,
        handle: Handle,
        name: String,
        change: impl FnOnce(&UserRecords, &str) -> Result<(Option<Bytes>, T), UserError> + Send + 'static,
    ) -> Outcome<T> {
        let (turn, sign_in) = (self.turn.clone().lock_owned().await, self.sign_in.clone());
        let edit = move |catalog: &mut Catalog| {
            let (record, answer) = change(catalog.users(), &name)?;
            catalog.set_user(&name, record);
            Ok::<_, UserError>((catalog.users().clone(), answer))
        };
        let committing = tokio::task::spawn_local(async move {
            let (users, answer) = handle.call(ShardId(0), async |engine| engine.edit_catalog(edit).await).await???;
            sign_in.set_users(users);
            drop(turn);
            Ok(answer)
        });
        committing.await?
    }
}

impl From<UserError> for Refusal {
    fn from(error: UserError) -> Self {
        let status = match error {
            UserError::Unknown(_) => StatusCode::NOT_FOUND,
            UserError::Exists(_) => StatusCode::CONFLICT,
            UserError::Invalid(_) => StatusCode::BAD_REQUEST,
        };
        Self::new(status, error)
    }
}
