//! The thread, its connections and their bounds.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use firn_metrics::Registry;
use firn_tls::Acceptor;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::task::{JoinHandle, LocalSet, spawn_local};
use tokio_rustls::TlsAcceptor;

use crate::link::Link;
use crate::readiness::Phase;
use crate::routes::Routes;
use crate::settings::AdminSettings;

const CONNECTIONS_MAX: usize = 64;
const HEADER_BYTES_MAX: usize = 16 << 10;
/// For a client to send its request, and again to take the reply.
const CLIENT_PATIENCE: Duration = Duration::from_secs(10);
/// After a failed accept, which usually means that the process is out of files.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub struct AdminOptions {
    pub settings: AdminSettings,
    pub requires_sign_in: bool,
    pub tls: Option<Acceptor>,
    pub metrics: Registry,
    /// How long `/ready` waits for the shards.
    pub stall: Duration,
    /// Runs first on the server's thread.
    pub on_thread_start: Arc<dyn Fn() + Send + Sync>,
}

/// A running admin port. It closes when dropped.
pub struct Admin {
    routes: Arc<Routes>,
    spawner: tokio::runtime::Handle,
    _alive: oneshot::Sender<Infallible>,
}

impl Admin {
    /// Starts in [`Phase::Recovering`].
    pub fn start(listener: std::net::TcpListener, options: AdminOptions) -> io::Result<Self> {
        let routes = Arc::new(Routes::new(&options));
        let AdminOptions { tls, stall, on_thread_start, .. } = options;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        listener.set_nonblocking(true)?;
        let listener = {
            let _context = runtime.enter();
            TcpListener::from_std(listener)?
        };
        let spawner = runtime.handle().clone();
        let (alive, dropped) = oneshot::channel();
        let accepting = accept(listener, tls, routes.clone(), stall + 2 * CLIENT_PATIENCE);
        std::thread::Builder::new().name("firn-admin".into()).spawn(move || {
            on_thread_start();
            let tasks = LocalSet::new();
            tasks.spawn_local(accepting);
            let _ = tasks.block_on(&runtime, dropped);
        })?;
        Ok(Self { routes, spawner, _alive: alive })
    }

    pub fn enter(&self, phase: Phase) {
        let Phase::Serving(services) = &phase else { return self.routes.readiness.enter(phase) };
        let (routes, handle) = (self.routes.clone(), services.handle.clone());
        routes.sign_in.set_users(services.first_users.clone());
        routes.shards.declare_metrics(&handle);
        routes.readiness.enter(phase);
        self.spawner.spawn(async move { routes.shards.watch(handle, || routes.readiness.is_serving()).await });
    }
}

async fn accept(listener: TcpListener, tls: Option<Acceptor>, routes: Arc<Routes>, lifetime: Duration) {
    let mut connections: VecDeque<JoinHandle<()>> = VecDeque::new();
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        connections.retain(|connection| !connection.is_finished());
        // The oldest makes room, so that clients that stall cannot lock a health check out.
        if connections.len() == CONNECTIONS_MAX
            && let Some(oldest) = connections.pop_front()
        {
            oldest.abort();
        }
        connections.push_back(spawn_local(converse(socket, tls.clone(), routes.clone(), lifetime)));
        // In a burst, each gets to answer before later ones can push it out.
        tokio::task::yield_now().await;
    }
}

/// A connection carries one request, so one deadline bounds all that a client can do with it.
async fn converse(socket: TcpStream, tls: Option<Acceptor>, routes: Arc<Routes>, lifetime: Duration) {
    let conversation = async {
        let link = Link::plain(socket.local_addr()?);
        let Some(acceptor) = tls else { return serve(socket, &link, &routes).await };
        let socket = TlsAcceptor::from(acceptor.config()).accept(socket).await?;
        let (_, session) = socket.get_ref();
        let (server_name, client_name) =
            (acceptor.host_for(session, link.local_address.ip()), firn_tls::common_name(session));
        serve(socket, &Link { is_encrypted: true, server_name, client_name, ..link }, &routes).await
    };
    if let Ok(Err(error)) = tokio::time::timeout(lifetime, conversation).await {
        tracing::debug!("an admin connection failed: {error}");
    }
}

async fn serve(socket: impl AsyncRead + AsyncWrite + Unpin, link: &Link, routes: &Routes) -> io::Result<()> {
    let answer = |request: Request<Incoming>| async move { Ok::<_, Infallible>(routes.answer(request, link).await) };
    let connection = http1::Builder::new()
        .keep_alive(false)
        .half_close(true)
        .max_buf_size(HEADER_BYTES_MAX)
        .timer(TokioTimer::new())
        .header_read_timeout(CLIENT_PATIENCE)
        .serve_connection(TokioIo::new(socket), service_fn(answer));
    connection.await.map_err(io::Error::other)
}
