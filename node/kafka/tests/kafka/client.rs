//! A blocking client that does exactly what it is told.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};

use bytes::Bytes;
use firn_kafka_wire::{Request, ResponseHeader, encode_request};

use crate::node::PATIENCE;

pub struct Client {
    pub socket: TcpStream,
    sent: i32,
}

/// A request whose reply has yet to be read.
pub struct Ticket<R> {
    correlation_id: i32,
    version: i16,
    api: std::marker::PhantomData<R>,
}

impl Client {
    pub fn connect(address: SocketAddr) -> Self {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket.set_write_timeout(Some(PATIENCE)).unwrap();
        Self { socket, sent: 0 }
    }

    /// Adds a request to `bytes`, for the caller to write.
    pub fn encode<R: Request>(&mut self, version: i16, request: &R, bytes: &mut Vec<u8>) -> Ticket<R> {
        self.sent += 1;
        bytes.extend(encode_request(self.sent, version, "test", request).unwrap().to_bytes());
        Ticket { correlation_id: self.sent, version, api: std::marker::PhantomData }
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.socket.write_all(bytes).unwrap();
    }

    pub fn send<R: Request>(&mut self, version: i16, request: &R) -> Ticket<R> {
        let mut bytes = Vec::new();
        let ticket = self.encode(version, request, &mut bytes);
        self.write(&bytes);
        ticket
    }

    pub fn read_frame(&mut self) -> Bytes {
        let mut size = [0; 4];
        self.socket.read_exact(&mut size).unwrap();
        let mut frame = vec![0; u32::from_be_bytes(size) as usize];
        self.socket.read_exact(&mut frame).unwrap();
        frame.into()
    }

    pub fn receive<R: Request>(&mut self, ticket: Ticket<R>) -> R::Response {
        let mut frame = self.read_frame();
        let header = ResponseHeader::decode(&mut frame).unwrap();
        assert_eq!(header.correlation_id, ticket.correlation_id);
        header.decode_body(&frame, ticket.version, usize::MAX).unwrap()
    }

    pub fn call_in<R: Request>(&mut self, version: i16, request: &R) -> R::Response {
        let ticket = self.send(version, request);
        self.receive(ticket)
    }

    /// In the newest version that names topics.
    pub fn call<R: Request>(&mut self, request: &R) -> R::Response {
        self.call_in(12.min(*R::VERSIONS.end()), request)
    }

    #[track_caller]
    pub fn assert_closed(&mut self) {
        let outcome = self.socket.read(&mut [0]).map_err(|error| error.kind());
        assert!(matches!(outcome, Ok(0) | Err(ErrorKind::ConnectionReset)), "{outcome:?}");
    }
}
