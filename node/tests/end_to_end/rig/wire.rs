//! A connection that carries whatever it is given, with or without TLS.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use bytes::Bytes;
use firn_kafka_wire::sasl_authenticate::SaslAuthenticateRequest;
use firn_kafka_wire::sasl_handshake::SaslHandshakeRequest;
use firn_kafka_wire::{ErrorCode, Request, ResponseHeader, encode_request};
use firn_pulsar_wire::{Command, Frame};
use rustls::{ClientConfig, ClientConnection, StreamOwned};

use super::PATIENCE;

pub trait Socket: Read + Write + Send {}

impl<T: Read + Write + Send> Socket for T {}

pub struct Wire(pub Box<dyn Socket>);

impl Wire {
    pub fn plain(address: &str) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        Self(Box::new(socket))
    }

    /// To the host `localhost`. The handshake comes with the first write.
    pub fn tls(address: &str, config: Arc<ClientConfig>) -> Self {
        let connection = ClientConnection::new(config, "localhost".try_into().unwrap()).unwrap();
        Self(Box::new(StreamOwned::new(connection, Self::plain(address).0)))
    }

    /// Sends `bytes`, and returns the next frame without its size.
    pub fn exchange(&mut self, bytes: &[u8]) -> io::Result<Bytes> {
        self.0.write_all(bytes)?;
        let mut size = [0; 4];
        self.0.read_exact(&mut size)?;
        let mut frame = vec![0; u32::from_be_bytes(size) as usize];
        self.0.read_exact(&mut frame)?;
        Ok(frame.into())
    }

    pub fn kafka<R: Request>(&mut self, version: i16, request: &R) -> io::Result<R::Response> {
        let mut frame = self.exchange(&encode_request(0, version, "test", request).unwrap().to_bytes())?;
        Ok(ResponseHeader::decode(&mut frame).unwrap().decode_body(&frame, version, 64 << 20).unwrap())
    }

    /// By Kafka's mechanism PLAIN.
    pub fn sign_in_plainly(&mut self, user: &str, password: &str) -> io::Result<ErrorCode> {
        self.kafka(1, &SaslHandshakeRequest { mechanism: "PLAIN".into() })?;
        Ok(self.kafka(2, &SaslAuthenticateRequest { auth_bytes: format!("\0{user}\0{password}").into() })?.error_code)
    }

    pub fn pulsar(&mut self, command: impl Into<Command>) -> io::Result<Command> {
        let mut bytes = Vec::new();
        command.into().encode(&mut bytes);
        Ok(Frame::decode(self.exchange(&bytes)?).unwrap().command)
    }

    /// Reads to the end, which must come.
    #[track_caller]
    pub fn assert_closed(&mut self) {
        let outcome = io::copy(&mut self.0, &mut io::sink());
        assert!(!outcome.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock), "the connection is open");
    }
}
