//! Signing in: SaslHandshake chooses a mechanism, and SaslAuthenticate carries its messages. A connection has one try.

use firn_auth::{Refused, ScramCheck};
use firn_front::Received;
use firn_kafka_wire::sasl_authenticate::{SaslAuthenticateRequest, SaslAuthenticateResponse};
use firn_kafka_wire::sasl_handshake::{SaslHandshakeRequest, SaslHandshakeResponse};
use firn_kafka_wire::{ByteString, ErrorCode, Frame};
use firn_scram::Mechanism;

use super::dispatch::reply;
use super::errors::Refusal;
use super::{Answer, Api};
use crate::call::{Call, Caller};
use crate::close::Close;

const PLAIN: &str = "PLAIN";

/// How far a connection has come.
#[derive(Default)]
pub(crate) enum Sasl {
    #[default]
    Unused,
    /// After version 0 of the handshake, messages are bare: they have no header.
    Expecting {
        step: Step,
        is_bare: bool,
    },
    Over,
}

pub(crate) enum Step {
    Password,
    Greeting(Mechanism),
    Proof(Box<ScramCheck>),
}

impl Sasl {
    pub fn is_bare(&self) -> bool {
        matches!(self, Self::Expecting { is_bare: true, .. })
    }
}

impl Api for SaslHandshakeRequest {
    const IS_OPEN: bool = true;

    async fn serve(self, call: &mut Call) -> Result<Option<SaslHandshakeResponse>, Close> {
        let mut sasl = call.caller.sasl.borrow_mut();
        if call.access.principal.is_anyone() || !matches!(*sasl, Sasl::Unused) {
            return Ok(Some(SaslHandshakeResponse {
                error_code: ErrorCode::ILLEGAL_SASL_STATE,
                mechanisms: Vec::new(),
            }));
        }
        let scram = Mechanism::named(&self.mechanism).map(Step::Greeting);
        let error_code = match scram.or((self.mechanism == PLAIN).then_some(Step::Password)) {
            Some(step) => {
                *sasl = Sasl::Expecting { step, is_bare: call.version == 0 };
                ErrorCode::NONE
            }
            None => ErrorCode::UNSUPPORTED_SASL_MECHANISM,
        };
        let names = Mechanism::ALL.map(Mechanism::name).into_iter().chain([PLAIN]);
        Ok(Some(SaslHandshakeResponse { error_code, mechanisms: names.map(ByteString::from_static).collect() }))
    }
}

impl Api for SaslAuthenticateRequest {
    const IS_OPEN: bool = true;

    async fn serve(self, call: &mut Call) -> Result<Option<SaslAuthenticateResponse>, Close> {
        let Refusal { code: error_code, message: error_message } = match call.caller.step(&self.auth_bytes).await {
            Some(Ok(answer)) => {
                return Ok(Some(SaslAuthenticateResponse { auth_bytes: answer.into(), ..Default::default() }));
            }
            Some(Err(refused)) => Refusal::new(ErrorCode::SASL_AUTHENTICATION_FAILED, refused),
            None => Refusal::new(ErrorCode::ILLEGAL_SASL_STATE, "no sign-in is under way on this connection"),
        };
        Ok(Some(SaslAuthenticateResponse { error_code, error_message, ..Default::default() }))
    }
}

impl Caller {
    /// There is no way to say why a bare message is refused.
    pub(crate) async fn answer_bare(&self, Received { bytes, charge }: Received) -> Answer {
        let answer = self.step(&bytes).await.expect("a bare message is expected")?;
        Ok(Some(reply(Frame::bare(answer.as_bytes()), charge)))
    }

    /// Takes one message of the mechanism, and returns its answer. `None` if none is expected.
    async fn step(&self, message: &[u8]) -> Option<Result<String, Refused>> {
        let Sasl::Expecting { step, is_bare } = self.sasl.replace(Sasl::Over) else { return None };
        let outcome = match step {
            Step::Password => match plain(message) {
                Some((user, password)) => self.peer.check_password(user, password).await.map(|it| (it, String::new())),
                None => Err(Refused::Password),
            },
            Step::Greeting(mechanism) => {
                match ScramCheck::begin(self.front.engine.catalog().users(), mechanism, message) {
                    Ok((check, challenge)) => {
                        self.sasl.replace(Sasl::Expecting { step: Step::Proof(Box::new(check)), is_bare });
                        return Some(Ok(challenge));
                    }
                    Err(refused) => Err(refused),
                }
            }
            Step::Proof(check) => check.verify(message),
        };
        let answer = outcome.as_ref().map(|(_, answer)| answer.clone()).unwrap_or_default();
        Some(self.peer.conclude_sign_in(outcome.map(|(principal, _)| principal)).await.map(|()| answer))
    }
}

/// The user and the password of RFC 4616. One user cannot act as another.
fn plain(message: &[u8]) -> Option<(&str, &[u8])> {
    let mut fields = message.splitn(3, |byte| *byte == 0);
    let (acting_as, user, password) = (fields.next()?, fields.next()?, fields.next()?);
    (acting_as.is_empty() || acting_as == user).then_some((str::from_utf8(user).ok()?, password))
}
