//! The handle by which a test or the demo runs the server and looks inside it.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use tokio::net::TcpSocket;
use tokio::runtime::{Builder, Runtime};

use crate::conditions::Conditions;
use crate::contents::Contents;
use crate::hold::{Gate, Stage};
use crate::{Distance, Faults, Hold, Kind, Request, Usage, server};

/// Room for every connection that a prefetcher opens at once; one that overflows waits a second to be sent again.
const BACKLOG: u32 = 4096;

#[derive(Clone)]
pub struct Options {
    pub distance: Distance,
    pub threads: usize,
    /// Runs first on each of the server's threads.
    pub on_thread_start: Option<Arc<dyn Fn() + Send + Sync>>,
}

impl Default for Options {
    fn default() -> Self {
        Self { distance: Distance::NONE, threads: 1, on_thread_start: None }
    }
}

/// A running server with one empty bucket, [`SimBucket::NAME`]. It stops when dropped.
pub struct SimBucket {
    address: SocketAddr,
    state: Arc<State>,
    /// Taken on drop.
    runtime: Option<Runtime>,
}

pub(crate) struct State {
    pub contents: Mutex<Contents>,
    pub conditions: Mutex<Conditions>,
    pub connections: AtomicU64,
    gates: Mutex<Vec<Arc<Gate>>>,
    usage: Mutex<BTreeMap<Kind, Usage>>,
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl State {
    pub fn count(&self, kind: Kind, add: impl FnOnce(&mut Usage)) {
        add(lock(&self.usage).entry(kind).or_default());
    }

    pub fn check_up(&self) -> io::Result<()> {
        if lock(&self.conditions).outage { Err(io::Error::other("simulated outage")) } else { Ok(()) }
    }

    pub async fn pass_gates(&self, stage: Stage, request: &Request) {
        let gates = lock(&self.gates).clone();
        for gate in gates {
            gate.pass(stage, request).await;
        }
    }
}

impl SimBucket {
    pub const NAME: &str = "firn";
    pub const REGION: &str = "us-east-1";
    pub const ACCESS_KEY: &str = "firn-sim-access";
    /// Has the same secret.
    pub const OTHER_ACCESS_KEY: &str = "firn-sim-other";
    pub const SECRET_KEY: &str = "firn-sim-secret";

    /// Starts at no distance, on one thread.
    pub fn start() -> io::Result<Self> {
        Self::start_with(Options::default())
    }

    pub fn start_with(options: Options) -> io::Result<Self> {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(options.threads.max(1)).thread_name("firn-sim-bucket").enable_all();
        if let Some(hook) = options.on_thread_start {
            builder.on_thread_start(move || hook());
        }
        let runtime = builder.build()?;
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        let address = socket.local_addr()?;
        let listener = {
            let _context = runtime.enter();
            socket.listen(BACKLOG)?
        };
        let (contents, connections, gates, usage) = Default::default();
        let conditions = Mutex::new(Conditions::new(options.distance));
        let state = Arc::new(State { contents, conditions, connections, gates, usage });
        runtime.spawn(server::serve(listener, state.clone()));
        Ok(Self { address, state, runtime: Some(runtime) })
    }

    /// `http://127.0.0.1:PORT`
    pub fn endpoint(&self) -> String {
        format!("http://{}", self.address)
    }

    /// `s3://firn/PREFIX`
    pub fn url(&self, prefix: &str) -> String {
        format!("s3://{}/{prefix}", Self::NAME)
    }

    /// The variables that lead a child process's SDK here and nowhere else, whatever else it inherits.
    pub fn environment(&self) -> Vec<(&'static str, String)> {
        vec![
            ("AWS_ENDPOINT_URL", self.endpoint()),
            ("AWS_ENDPOINT_URL_S3", self.endpoint()),
            ("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "false".to_owned()),
            ("AWS_REGION", Self::REGION.to_owned()),
            ("AWS_ACCESS_KEY_ID", Self::ACCESS_KEY.to_owned()),
            ("AWS_SECRET_ACCESS_KEY", Self::SECRET_KEY.to_owned()),
            ("AWS_SESSION_TOKEN", String::new()),
            ("AWS_CONFIG_FILE", "/dev/null".to_owned()),
            ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null".to_owned()),
            ("AWS_EC2_METADATA_DISABLED", "true".to_owned()),
        ]
    }

    /// Holds for the requests that arrive from now on.
    pub fn set_distance(&self, distance: Distance) {
        lock(&self.state.conditions).distance = distance;
    }

    /// In an outage every request and download has its connection closed, and nothing takes effect.
    pub fn set_outage(&self, outage: bool) {
        lock(&self.state.conditions).outage = outage;
    }

    pub fn set_faults(&self, faults: Faults) {
        lock(&self.state.conditions).set_faults(faults);
    }

    pub fn faults_injected(&self) -> u64 {
        lock(&self.state.conditions).faults_injected
    }

    /// How many requests that met the fault `late` have yet to take effect.
    pub fn late_requests(&self) -> u64 {
        lock(&self.state.conditions).late_requests
    }

    /// Carries out every put, whatever its condition, as some servers do.
    pub fn set_ignores_conditions(&self, ignores_conditions: bool) {
        lock(&self.state.conditions).ignores_conditions = ignores_conditions;
    }

    /// Answers ExpiredToken to each request that has this session token.
    pub fn expire_token(&self, token: &str) {
        lock(&self.state.conditions).expired_tokens.insert(token.to_owned());
    }

    /// Holds the matching requests before they take effect.
    pub fn hold(&self, matches: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Hold {
        self.add_gate(Gate::new(Stage::BeforeEffect, matches))
    }

    /// Lets the matching requests take effect, and holds their replies.
    pub fn hold_replies(&self, matches: impl Fn(&Request) -> bool + Send + Sync + 'static) -> Hold {
        self.add_gate(Gate::new(Stage::BeforeReply, matches))
    }

    fn add_gate(&self, gate: Gate) -> Hold {
        let gate = Arc::new(gate);
        let mut gates = lock(&self.state.gates);
        gates.retain(|gate| !gate.is_open());
        gates.push(gate.clone());
        Hold(gate)
    }

    pub fn usage(&self, kind: Kind) -> Usage {
        lock(&self.state.usage).get(&kind).copied().unwrap_or_default()
    }

    pub fn reset_usage(&self) {
        lock(&self.state.usage).clear();
    }

    /// How many connections have been accepted.
    pub fn connections(&self) -> u64 {
        self.state.connections.load(Ordering::Relaxed)
    }

    /// Every object's key and size.
    pub fn objects(&self) -> BTreeMap<String, u64> {
        lock(&self.state.contents).objects.iter().map(|(key, object)| (key.clone(), object.size_bytes())).collect()
    }

    pub fn object(&self, key: &str) -> Option<Bytes> {
        lock(&self.state.contents).objects.get(key).map(|object| object.pieces.concat().into())
    }

    /// Creates or replaces an object, as another writer or a damaged disk would.
    pub fn insert(&self, key: &str, body: impl Into<Bytes>) {
        let mut contents = lock(&self.state.contents);
        let object = contents.new_blob(vec![body.into()]);
        contents.objects.insert(key.to_owned(), object);
    }

    /// Returns whether the object existed.
    pub fn remove(&self, key: &str) -> bool {
        lock(&self.state.contents).objects.remove(key).is_some()
    }

    /// The key of each upload that has been neither completed nor aborted.
    pub fn unfinished_uploads(&self) -> Vec<String> {
        lock(&self.state.contents).uploads.keys().map(|(key, _)| key.clone()).collect()
    }
}

impl Drop for SimBucket {
    fn drop(&mut self) {
        // A plain drop panics on a thread of another runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
