//! Runs against a broker of Pulsar's protocol that may lose, repeat or change a message, or forget an acknowledgement.

use std::collections::{BTreeSet, VecDeque};
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use firn_pulsar_wire::*;
use serde_json::Value;

use crate::{assert_fails, row, run};

const FAULTY_ENTRY: u64 = 5;
const SHORT: &str = "--set warmup=0s --set records=600 --set producers.batch_bytes=8KiB";

#[derive(Clone, Copy, Default, PartialEq)]
enum Fault {
    #[default]
    None,
    Loses,
    Repeats,
    Changes,
    ForgetsAck,
}

/// One plain topic with one shared subscription.
#[derive(Default)]
struct State {
    fault: Fault,
    entries: Vec<(MessageMetadata, Vec<u8>)>,
    undelivered: VecDeque<u64>,
    unacknowledged: BTreeSet<u64>,
    /// Each with its permits, in the order of their turns.
    consumers: VecDeque<(TcpStream, i64)>,
    ack_commands: usize,
    is_unsubscribed: bool,
}

fn start(fault: Fault) -> (String, Arc<Mutex<State>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("pulsar://{}", listener.local_addr().unwrap());
    let state = Arc::new(Mutex::new(State { fault, ..State::default() }));
    let shared = state.clone();
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let state = shared.clone();
            thread::spawn(move || serve(socket, &state));
        }
    });
    (url, state)
}

fn serve(mut socket: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    socket.set_nodelay(true)?;
    loop {
        let mut size = [0; SIZE_BYTES];
        socket.read_exact(&mut size)?;
        let mut frame = vec![0; u32::from_be_bytes(size) as usize];
        socket.read_exact(&mut frame)?;
        let (mut state, mut output) = (state.lock().unwrap(), Vec::new());
        if let Some(answer) = state.answer(Frame::decode(frame.into()).unwrap(), &socket) {
            answer.encode(&mut output);
        }
        socket.write_all(&output)?;
        state.deliver();
    }
}

impl State {
    fn answer(&mut self, frame: Frame, socket: &TcpStream) -> Option<Command> {
        let is_this = |other: &TcpStream| other.peer_addr().ok() == socket.peer_addr().ok();
        let success = |request_id| Command::from(Success { request_id });
        Some(match frame.command {
            Command::Connect(_) => Connected { max_message_size: Some(1 << 20), ..Default::default() }.into(),
            Command::PartitionedMetadata(_) => PartitionedMetadataResponse::default().into(),
            Command::Lookup(_) => LookupResponse {
                broker_service_url: Some(format!("pulsar://{}", socket.local_addr().unwrap())),
                response: LookupOutcome::Connect.into(),
                ..Default::default()
            }
            .into(),
            Command::Producer(_) => ProducerSuccess::default().into(),
            Command::SendMessage(send) => {
                self.append(Payload::decode(&frame.payload).unwrap());
                SendReceipt { sequence_id: send.sequence_id, ..Default::default() }.into()
            }
            Command::Subscribe(subscribe) => {
                self.consumers.push_back((socket.try_clone().unwrap(), 0));
                success(subscribe.request_id)
            }
            Command::Flow(flow) => {
                self.consumers.iter_mut().find(|(other, _)| is_this(other))?.1 += i64::from(flow.permits);
                return None;
            }
            Command::Ack(ack) => {
                self.ack_commands += 1;
                for id in ack.ids.iter().filter(|id| (self.fault, id.entry_id) != (Fault::ForgetsAck, FAULTY_ENTRY)) {
                    self.unacknowledged.remove(&id.entry_id);
                }
                return None;
            }
            Command::ConsumerStats(_) => {
                ConsumerStatsResponse { backlog: self.unacknowledged.len() as u64, ..Default::default() }.into()
            }
            Command::GetLastMessageId(_) => {
                let last_message_id = MessageId::new(0, (self.entries.len() as u64).wrapping_sub(1));
                GetLastMessageIdResponse { last_message_id, ..Default::default() }.into()
            }
            Command::CloseConsumer(close) => {
                self.consumers.retain(|(other, _)| !is_this(other));
                success(close.request_id)
            }
            Command::Unsubscribe(unsubscribe) => {
                self.is_unsubscribed = self.consumers.len() == 1;
                success(unsubscribe.request_id)
            }
            other => panic!("{other:?}"),
        })
    }

    fn append(&mut self, payload: Payload) {
        let (entry, mut body) = (self.entries.len() as u64, payload.body.to_vec());
        let fault = if entry == FAULTY_ENTRY { self.fault } else { Fault::None };
        *body.last_mut().unwrap() ^= u8::from(fault == Fault::Changes);
        self.entries.push((MessageMetadata::decode(payload.metadata).unwrap(), body));
        self.unacknowledged.insert(entry);
        let copies = 1 + usize::from(fault == Fault::Repeats) - usize::from(fault == Fault::Loses);
        self.undelivered.extend(vec![entry; copies]);
    }

    fn deliver(&mut self) {
        while let Some(turn) = self.consumers.iter().position(|(_, permits)| *permits > 0)
            && let Some(entry) = self.undelivered.pop_front()
        {
            let ((metadata, body), mut output) = (&self.entries[entry as usize], Vec::new());
            let message = Message { message_id: MessageId::new(0, entry), ..Default::default() };
            Command::from(message).encode_with(metadata, body, &mut output);
            let (socket, permits) = &mut self.consumers[turn];
            *permits -= i64::from(metadata.num_messages_in_batch.unwrap_or(1));
            // A consumer that has left must not end the connection whose command led here.
            let _ = socket.write_all(&output);
            self.consumers.rotate_left(turn + 1);
        }
    }
}

#[test]
fn shared_consumers_get_and_acknowledge_every_record_within_their_permits() {
    for (workload, is_batched) in
        [("shared-batched --set producers.compression=lz4", true), ("shared-unbatched", false)]
    {
        let (url, state) = start(Fault::None);
        let readers = "--set readers.workers.permits=10 --set readers.workers.ack_interval=10s";
        let output = run(&url, &format!("run {workload} {SHORT} {readers}"));
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!([0, 1].map(|group| report["groups"][group]["records"].as_u64()), [Some(600); 2]);
        let state = state.lock().unwrap();
        assert_eq!(state.entries[0].0.num_messages_in_batch.is_some(), is_batched);
        assert!(state.unacknowledged.is_empty() && state.is_unsubscribed && state.ack_commands < 20);
    }
}

#[test]
fn a_faulty_broker_fails_the_run_and_keeps_no_subscription() {
    for (fault, timeout, complaint) in [
        (Fault::Loses, "2s", "read 599 of 600 records"),
        (Fault::Repeats, "30s", "message 0:5: a duplicate"),
        (Fault::Changes, "30s", "message 0:5: the record's content"),
        (Fault::ForgetsAck, "2s", "still has a backlog of 1"),
    ] {
        let (url, state) = start(fault);
        assert_fails(&url, &format!("run shared-unbatched {SHORT} --timeout {timeout}"), 1, complaint);
        assert!(state.lock().unwrap().is_unsubscribed);
    }
}

#[test]
fn what_was_produced_is_consumed_to_its_end() {
    let (url, _) = start(Fault::None);
    assert_eq!(row(&url, "consume --topic t")["records"], 0);
    assert_eq!(row(&url, crate::PRODUCE)["records"], 2000);
    assert_eq!(row(&url, "consume --topic t")["records"], 2000);
}

#[test]
fn what_does_not_apply_is_refused() {
    let (url, _) = start(Fault::None);
    for (arguments, complaint) in [
        ("tiers", "for Kafka's protocol only"),
        ("run mixed", "readers.catch-up.kind other than tail"),
        ("run bulk", "cannot give"),
        ("run shared-batched --set topic.settings.a=1", "topic.settings is for"),
        ("run shared-batched --set readers.workers.subscription=exclusive", "a count of 1"),
        ("run shared-batched --set readers.workers.subscription=key-shared", "needs producers.keys"),
        ("produce --topic t --record-bytes 2MiB", "no record or batch above 1048576 bytes"),
        ("consume --topic t --from 5", "an offset is for"),
    ] {
        assert_fails(&url, arguments, 2, complaint);
    }
    assert_fails(url.trim_start_matches("pulsar://"), "run shared-batched", 2, "needs --bootstrap pulsar://");
}
