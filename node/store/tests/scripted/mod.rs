//! A server on loopback that answers from a script.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

/// Answers one request with each reply, and passes the requests on. Returns its URL too.
pub fn serve(replies: Vec<String>) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, (sender, requests)) = (format!("http://{}", listener.local_addr().unwrap()), channel());
    std::thread::spawn(move || {
        for (reply, stream) in replies.into_iter().zip(listener.incoming()) {
            let (mut stream, mut request) = (BufReader::new(stream.unwrap()), String::new());
            while stream.read_line(&mut request).unwrap() > 2 {}
            let length = request.lines().find_map(|line| line.strip_prefix("content-length: "));
            let size_bytes = length.map_or(0, |bytes| bytes.parse().unwrap());
            stream.by_ref().take(size_bytes).read_to_string(&mut request).unwrap();
            let _ = sender.send(request);
            stream.get_mut().write_all(reply.as_bytes()).unwrap();
        }
    });
    (url, requests)
}

pub fn reply(status: u16, header: &str, body: &str) -> String {
    format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {}\r\n{header}\r\n\r\n{body}", body.len())
}
