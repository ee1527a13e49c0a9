//! Signing in to a broker of Kafka's protocol.

use bytes::Bytes;
use firn_credentials::Login;
use firn_kafka_wire::ErrorCode;
use firn_kafka_wire::sasl_authenticate::SaslAuthenticateRequest;
use firn_kafka_wire::sasl_handshake::SaslHandshakeRequest;
use firn_scram::{Attempt, Mechanism};

use super::Fault;
use super::connection::Connection;
use crate::Error;

/// How a user proves its password in Kafka's protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum SaslMechanism {
    #[value(name = "SCRAM-SHA-256")]
    ScramSha256,
    #[value(name = "SCRAM-SHA-512")]
    ScramSha512,
    #[value(name = "PLAIN")]
    Plain,
}

pub fn sign_in(
    connection: &mut Connection,
    address: &str,
    mechanism: SaslMechanism,
    login: &Login,
) -> Result<(), Fault> {
    let Login { user, password } = login;
    let scram = match mechanism {
        SaslMechanism::ScramSha256 => Some(Mechanism::Sha256),
        SaslMechanism::ScramSha512 => Some(Mechanism::Sha512),
        SaslMechanism::Plain => None,
    };
    let name = scram.map_or("PLAIN", Mechanism::name);
    let refused = |why: String| {
        Fault::Fatal(Error::CannotRun(format!("cannot sign in to {address} as {user:?} with {name}: {why}")))
    };

    let reply = connection.call(&SaslHandshakeRequest { mechanism: name.into() })?;
    if reply.error_code == ErrorCode::UNSUPPORTED_SASL_MECHANISM {
        return Err(refused(format!("the broker offers {:?}; choose with --sasl-mechanism", reply.mechanisms)));
    }
    if reply.error_code.is_error() {
        return Err(refused(format!("the broker answered {}; if it has no sign-in, give no --user", reply.error_code)));
    }

    let mut exchange = |message: String| -> Result<Bytes, Fault> {
        let reply = connection.call(&SaslAuthenticateRequest { auth_bytes: message.into() })?;
        if reply.error_code.is_error() {
            let detail = reply.error_message.as_deref().unwrap_or_default();
            return Err(refused(format!("the broker answered {} ({detail:?})", reply.error_code)));
        }
        Ok(reply.auth_bytes)
    };
    let Some(scram) = scram else { return exchange(format!("\0{user}\0{}", password.0)).map(drop) };
    let (attempt, greeting) = Attempt::begin(scram, user);
    let challenge = exchange(greeting)?;
    let (proved, proof) =
        attempt.prove(&challenge, password.0.as_bytes()).map_err(|error| refused(error.to_string()))?;
    proved.verify(&exchange(proof)?).map_err(|error| refused(error.to_string()))
}
