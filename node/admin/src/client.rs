//! A blocking client of the JSON routes, for the commands that work on a running node.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use firn_credentials::Credentials;
use http_body_util::{BodyExt, Full, Limited};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use hyper::{Method, Request, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;

use crate::messages::{Page, Problem};

const PATIENCE: Duration = Duration::from_secs(30);
const REPLY_BYTES_MAX: usize = 256 << 20;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    /// No node gave an answer to the request.
    #[error("{0}")]
    Unreachable(String),
    #[error("{0}")]
    Refused(String),
}

pub struct Client {
    /// `HOST:PORT`.
    address: String,
    tls: Option<(TlsConnector, ServerName<'static>)>,
    authorization: Option<String>,
    runtime: Runtime,
}

impl Client {
    /// Takes `HOST:PORT`, with or without `http://` or `https://`. A token goes before a password.
    pub fn new(url: &str, credentials: &Credentials) -> Result<Self, String> {
        let is_http = |uri: &Uri| matches!((uri.scheme_str(), uri.path()), (None | Some("http" | "https"), "" | "/"));
        let uri = url.parse().ok().filter(is_http);
        let authority = uri.as_ref().and_then(Uri::authority).filter(|it| !it.as_str().contains('@'));
        let authority = authority.ok_or("expected http://HOST:PORT or https://HOST:PORT")?;
        let (host, is_encrypted) = (authority.host(), uri.as_ref().and_then(Uri::scheme_str) == Some("https"));
        let address = format!("{host}:{}", authority.port_u16().unwrap_or(if is_encrypted { 443 } else { 80 }));
        let secure = || {
            let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned());
            Ok::<_, String>((TlsConnector::from(credentials.tls()?), name.map_err(|error| error.to_string())?))
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        Ok(Self {
            address,
            tls: is_encrypted.then(secure).transpose()?,
            authorization: credentials.authorization().map(|value| value.0),
            runtime: runtime.map_err(|error| error.to_string())?,
        })
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ClientError> {
        self.exchange(Method::GET, path, Vec::new())
    }

    /// Every page of a list.
    pub fn get_all<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>, ClientError> {
        let Page { mut items, mut next } = self.get(path)?;
        while let Some(from) = next {
            let page: Page<T> = self.get(&format!("{path}?from={from}"))?;
            items.extend(page.items);
            next = page.next;
        }
        Ok(items)
    }

    pub fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T, ClientError> {
        self.exchange(Method::POST, path, encode(body))
    }

    pub fn put<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T, ClientError> {
        self.exchange(Method::PUT, path, encode(body))
    }

    pub fn patch<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T, ClientError> {
        self.exchange(Method::PATCH, path, encode(body))
    }

    pub fn delete<T: DeserializeOwned>(&self, path: &str) -> Result<T, ClientError> {
        self.exchange(Method::DELETE, path, Vec::new())
    }

    fn exchange<T: DeserializeOwned>(&self, method: Method, path: &str, body: Vec<u8>) -> Result<T, ClientError> {
        let address = &self.address;
        let unreachable = |cause: &dyn Error| {
            let tls = if self.tls.is_some() {
                "--ca-file and the names in its certificate"
            } else {
                "whether it needs https://"
            };
            ClientError::Unreachable(format!(
                "no firn answers on {address} ({cause}): check --admin, and that it runs, and {tls}"
            ))
        };
        let sent = self.runtime.block_on(async { tokio::time::timeout(PATIENCE, self.send(method, path, body)).await });
        let (status, body) = sent.map_err(|error| unreachable(&error))?.map_err(|error| unreachable(&*error))?;
        if status.is_success() {
            let body = if status == StatusCode::NO_CONTENT { &b"null"[..] } else { &body };
            return serde_json::from_slice(body).map_err(|error| unreachable(&error));
        }
        Err(match serde_json::from_slice(&body) {
            Ok(Problem { reason }) if status == StatusCode::UNAUTHORIZED => {
                ClientError::Unreachable(format!("{reason}: sign in with --user, --token-file or FIRN_TOKEN"))
            }
            Ok(Problem { reason }) if status.is_client_error() => ClientError::Refused(reason),
            Ok(Problem { reason }) => ClientError::Unreachable(reason),
            Err(_) => {
                ClientError::Unreachable(format!("{address} answers {status}, and not as firn does: check --admin"))
            }
        })
    }

    async fn send(&self, method: Method, path: &str, body: Vec<u8>) -> Answer {
        let mut request = Request::builder().method(method).uri(path).header(HOST, &self.address);
        if let Some(authorization) = &self.authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        let request = request.header(CONTENT_TYPE, "application/json").body(Full::new(Bytes::from(body)))?;
        let socket = TcpStream::connect(&self.address).await?;
        match &self.tls {
            Some((connector, name)) => send_over(connector.connect(name.clone(), socket).await?, request).await,
            None => send_over(socket, request).await,
        }
    }
}

type Answer = Result<(StatusCode, Bytes), Box<dyn Error + Send + Sync>>;

async fn send_over(
    socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    request: Request<Full<Bytes>>,
) -> Answer {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
    tokio::spawn(connection);
    let (head, body) = sender.send_request(request).await?.into_parts();
    Ok((head.status, Limited::new(body, REPLY_BYTES_MAX).collect().await?.to_bytes()))
}

pub fn path_segment(name: &str) -> String {
    utf8_percent_encode(name, NON_ALPHANUMERIC).to_string()
}

fn encode(body: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(body).expect("a message has only text for keys")
}
