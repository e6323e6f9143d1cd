//! `menagerie serve`: the API and the workers in one process, until a signal asks it to stop.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use axum::serve::ListenerExt;
use clap::Args;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Result, about, demo};
use crate::compute::TrainingPool;
use crate::data::Limits;
use crate::http::{self, Access, Service};
use crate::store::Store;
use crate::worker::Worker;

/// How long requests under way get to end after a signal.
const GRACE: Duration = Duration::from_secs(3);

const ORPHAN_COLLECTION_INTERVAL: Duration = Duration::from_secs(3600);

#[derive(Debug, Args)]
pub struct Serve {
    /// The address to listen on. Any but loopback needs --token
    #[arg(long, env = "MENAGERIE_LISTEN", default_value = "127.0.0.1:8080", value_name = "ADDRESS:PORT")]
    listen: SocketAddr,
    /// Where datasets, experiments and models are kept
    #[arg(long, env = "MENAGERIE_DATA_DIR", default_value = "menagerie-data", value_name = "DIR")]
    data_dir: PathBuf,
    /// How many experiments run at once; 0 serves the API only
    #[arg(long, env = "MENAGERIE_WORKERS", default_value_t = 1, value_name = "N")]
    workers: u8,
    /// How many cores training may use in all [default: every core]
    #[arg(long, env = "MENAGERIE_THREADS", value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Require `Authorization: Bearer TOKEN` of every client
    #[arg(long, env = "MENAGERIE_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Run an experiment on the Wisconsin breast cancer data at the start
    #[arg(long, env = "MENAGERIE_DEMO", value_parser = clap::builder::BoolishValueParser::new())]
    demo: bool,
    /// Memory for the models kept ready to predict
    #[arg(long, env = "MENAGERIE_MODEL_CACHE_MB", default_value_t = 1024, value_name = "MB")]
    model_cache_mb: u32,
    /// How long a worker may be silent before its experiment is started again
    #[arg(long, env = "MENAGERIE_LEASE_S", default_value_t = 10, value_name = "SECONDS")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=3600))]
    lease_s: u64,
    #[command(flatten)]
    limits: Limits,
}

impl Serve {
    pub fn run(self) -> Result {
        self.check()?;
        let runtime = tokio::runtime::Runtime::new()?;
        let result = runtime.block_on(self.serve());
        // A search that was handed back may still be unwinding on its thread; it can store nothing.
        runtime.shutdown_background();
        result
    }

    fn check(&self) -> Result {
        let sendable = |token: &str| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        match &self.token {
            Some(token) if !sendable(token) => Err("--token must be ASCII with no spaces, and not empty".into()),
            None if !self.listen.ip().to_canonical().is_loopback() => {
                Err(format!("{} is open to other machines, so set --token or MENAGERIE_TOKEN", self.listen).into())
            }
            _ if self.demo && self.workers == 0 => Err("--demo needs a worker, but --workers is 0".into()),
            _ => Ok(()),
        }
    }

    async fn serve(self) -> Result {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let listener = TcpListener::bind(self.listen).await;
        let listener = listener.map_err(|error| format!("cannot listen on {}: {error}; see --listen", self.listen))?;
        let address = listener.local_addr()?;
        let store = Store::open(&self.data_dir).await.map_err(about(&self.data_dir))?;
        let (shutdown, tasks) = (CancellationToken::new(), TaskTracker::new());

        let worker = Worker {
            store: store.clone(),
            pool: TrainingPool::new(self.threads.map(usize::from))?,
            limits: self.limits.clone(),
            lease_term: Duration::from_secs(self.lease_s),
            shutdown: shutdown.clone(),
        };
        for _ in 0..self.workers {
            tasks.spawn(worker.clone().run());
        }
        tasks.spawn(shutdown.clone().run_until_cancelled_owned(collect_orphans(store.clone())));

        let service = Service::new(store.clone(), self.limits, (self.model_cache_mb as usize) << 20, shutdown.clone());
        let router = http::router(service.clone(), Access::new(self.token.as_deref()));
        // Small answers and events must not wait for more to send.
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        tasks.spawn(
            axum::serve(listener, router).with_graceful_shutdown(shutdown.clone().cancelled_owned()).into_future(),
        );
        println!("Listening on http://{address}");
        if self.demo {
            tasks.spawn(shutdown.clone().run_until_cancelled_owned(demo::show(service, address, self.token.is_some())));
        }

        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopping");
        shutdown.cancel();
        tasks.close();
        let wind_down = async {
            tasks.wait().await;
            store.close().await;
        };
        if timeout(GRACE, wind_down).await.is_err() {
            tracing::warn!("requests were still under way, and are cut off");
        }
        Ok(())
    }
}

async fn collect_orphans(store: Store) {
    loop {
        match store.collect_orphans().await {
            Ok(0) => {}
            Ok(files) => tracing::info!(files, "removed files that a crash left without a record"),
            Err(error) => tracing::warn!(%error, "cannot look for files without a record"),
        }
        tokio::time::sleep(ORPHAN_COLLECTION_INTERVAL).await;
    }
}
