//! The first command of a connection.

use firn_auth::{Refused, by_token};
use firn_front::Close;
use firn_pulsar_wire::{Command, Connect, Connected, FeatureFlags, KeyValue, ServerError};
use firn_subscriptions::Profile;

use super::properties;
use crate::connection::Connection;
use crate::refusal::{Refusal, malformed};

const PROTOCOL_VERSION: i32 = 21;
const MAX_VERSION_CHARACTERS: usize = 200;
/// Stands for the request of a command that the client did not ask for.
pub(super) const NO_REQUEST: u64 = u64::MAX;

impl Connection {
    pub(super) async fn connect(&self, command: Command) -> Result<(), Close> {
        let Command::Connect(connect) = command else {
            return Err(malformed(format!("it sent {} before Connect", command.name())));
        };
        if let Err(refused) = self.sign_in(&connect).await {
            self.reply(Refusal::new(ServerError::Authentication, refused).into_command(NO_REQUEST));
            return Err(Close::SignIn(refused));
        }
        self.client_version.get_or_init(|| connect.client_version.chars().take(MAX_VERSION_CHARACTERS).collect());
        let flags =
            FeatureFlags { supports_get_partitioned_metadata_without_auto_creation: true, ..Default::default() };
        self.reply(Connected {
            server_version: concat!("firn ", env!("CARGO_PKG_VERSION")).into(),
            protocol_version: connect.protocol_version.min(PROTOCOL_VERSION),
            max_message_size: Some(self.front.max_message_bytes as i32),
            feature_flags: Some(flags),
        });
        Ok(())
    }

    /// What Connect brings goes before a certificate.
    async fn sign_in(&self, connect: &Connect) -> Result<(), Refused> {
        let secret = connect.auth_data.as_deref().unwrap_or_default();
        let outcome = match connect.auth_method_name.as_deref() {
            _ if self.peer.access().principal.is_anyone() => return Ok(()),
            Some("token") => by_token(self.front.engine.catalog().users(), secret.trim_ascii()),
            Some("basic") => match str::from_utf8(secret).ok().and_then(|pair| pair.split_once(':')) {
                Some((user, password)) => self.peer.check_password(user, password.as_bytes()).await,
                None => Err(Refused::Password),
            },
            _ if self.peer.is_stranger() => Err(Refused::Anonymous),
            _ => return Ok(()),
        };
        self.peer.conclude_sign_in(outcome).await
    }

    pub(super) fn profile(&self, name: String, metadata: Vec<KeyValue>) -> Profile {
        Profile {
            name,
            address: self.peer.stream.peer_address().to_string(),
            client_version: self.client_version.get().cloned().unwrap_or_default(),
            metadata: properties(metadata),
        }
    }
}
