//! Accepting connections up to their limit, and serving each until it ends, idles, stalls or the server stops.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::header;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{copy, sink};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::capacity::Place;
use super::patience::Paced;
use super::{Service, router};

const MAX_HEADER_BYTES: usize = 64 << 10;

/// How many connections past the limit are told so at a time. Any more are closed unanswered.
const REFUSALS: usize = 128;

/// How many connections a worker's probes take at a time.
const FEW: usize = 32;

/// How long a connection is waited for when it is being refused or closed, or is a probe's.
const BRIEFLY: Duration = Duration::from_secs(2);

/// Returns after shutdown, once every connection has closed.
pub async fn serve(mut listener: TcpListener, service: Service) {
    allow_all_descriptors();
    let (capacity, shutdown) = (service.capacity.clone(), service.shutdown.clone());
    let (routes, tasks, refusals) = (router(service), TaskTracker::new(), Arc::new(Semaphore::new(REFUSALS)));
    let full = capacity.connections.full();
    let refusal = Router::new().fallback(async move || ([(header::CONNECTION, "close")], full));
    while let Some((stream, _)) = shutdown.run_until_cancelled(Listener::accept(&mut listener)).await {
        if let Ok(place) = capacity.connections.try_enter() {
            tasks.spawn(converse(stream, place, routes.clone(), capacity.client_timeout, shutdown.clone()));
        } else if let Ok(place) = refusals.clone().try_acquire_owned() {
            tasks.spawn(converse(stream, place, refusal.clone(), BRIEFLY, shutdown.clone()));
        }
    }
    drop(listener);
    tasks.close();
    tasks.wait().await;
}

/// For a worker's probes, which few clients ask for. Never returns.
pub(super) async fn serve_few(mut listener: TcpListener, routes: Router) {
    let places = Arc::new(Semaphore::new(FEW));
    loop {
        let (stream, _) = Listener::accept(&mut listener).await;
        if let Ok(place) = places.clone().try_acquire_owned() {
            tokio::spawn(converse(stream, place, routes.clone(), BRIEFLY, CancellationToken::new()));
        }
    }
}

/// The usual soft limit of 1,024 would let connections take the descriptors that the store needs.
fn allow_all_descriptors() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}

async fn converse(
    mut stream: TcpStream,
    _place: Place,
    routes: Router,
    patience: Duration,
    shutdown: CancellationToken,
) {
    // Small answers and events must not wait for more to send.
    let _ = stream.set_nodelay(true);
    let ended = {
        let mut settings = http1::Builder::new();
        settings.timer(TokioTimer::new()).header_read_timeout(patience).max_header_size(MAX_HEADER_BYTES);
        let paced = TokioIo::new(Paced::new(&mut stream, patience));
        let mut connection = pin!(settings.serve_connection(paced, TowerToHyperService::new(routes)));
        match shutdown.run_until_cancelled(connection.as_mut()).await {
            Some(ended) => ended,
            None => {
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        }
    };
    // Closing with a refused body unread would reset the connection, and the client would lose the answer.
    if ended.err().is_none_or(|error| error.is_parse()) {
        shutdown.run_until_cancelled(timeout(BRIEFLY, copy(&mut stream, &mut sink()))).await;
    }
}
