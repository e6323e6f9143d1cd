//! `menagerie serve`: the API and the workers in one process, until a signal asks it to stop.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::time::Duration;

use clap::Args;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::folder::DataFolder;
use super::logs::{self, LogFormat};
use super::{Result, demo, token};
use crate::compute::Memory;
use crate::data::Limits;
use crate::http::{self, Access, Bounds, Policy, Service};
use crate::store::Store;
use crate::worker::Worker;

/// How long requests under way get to end after a signal.
const GRACE: Duration = Duration::from_secs(3);

const ORPHAN_COLLECTION_INTERVAL: Duration = Duration::from_secs(3600);

#[derive(Debug, Args)]
pub struct Serve {
    /// The address to listen on. Beyond loopback every client needs a token, and one is made if there is none
    #[arg(long, env = "MENAGERIE_LISTEN", default_value = "127.0.0.1:8080", value_name = "ADDRESS:PORT")]
    listen: SocketAddr,
    #[command(flatten)]
    folder: DataFolder,
    /// How many experiments run at once, taking turns at the cores; 0 serves the API only
    #[arg(long, env = "MENAGERIE_WORKERS", default_value_t = 4, value_name = "N")]
    workers: u8,
    /// How many cores training may use in all [default: every core]
    #[arg(long, env = "MENAGERIE_THREADS", value_name = "N")]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    policy: Policy,
    /// Run an experiment on the Wisconsin breast cancer data at the start
    #[arg(long, env = "MENAGERIE_DEMO", value_parser = clap::builder::BoolishValueParser::new())]
    demo: bool,
    /// Memory for training and loaded models [default: three quarters of the container's or the machine's]
    #[arg(long, env = "MENAGERIE_MEMORY_MB", value_name = "MB")]
    memory_mb: Option<u32>,
    /// The part of that for the models kept ready to predict [default: a quarter, at most 1024]
    #[arg(long, env = "MENAGERIE_MODEL_CACHE_MB", value_name = "MB")]
    model_cache_mb: Option<u32>,
    /// How long a worker may be silent before another resumes its experiments
    #[arg(long, env = "MENAGERIE_LEASE_S", default_value_t = 10, value_name = "SECONDS")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=3600))]
    lease_s: u64,
    /// How the log on standard error is written
    #[arg(long, env = "MENAGERIE_LOG_FORMAT", value_enum, default_value_t = LogFormat::Auto, value_name = "FORMAT")]
    pub(super) log_format: LogFormat,
    #[command(flatten)]
    bounds: Bounds,
    #[command(flatten)]
    limits: Limits,
}

impl Serve {
    pub fn run(self) -> Result {
        self.check()?;
        logs::keep_panics_discreet();
        let runtime = tokio::runtime::Runtime::new()?;
        let result = runtime.block_on(self.serve());
        // A search that was handed back may still be unwinding on its thread; it can store nothing.
        runtime.shutdown_background();
        result
    }

    fn check(&self) -> Result {
        let sendable = |token: &str| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        match &self.policy.token {
            Some(token) if !sendable(token) => Err("--token must be ASCII with no spaces, and not empty".into()),
            _ if self.demo && self.workers == 0 => Err("--demo needs a worker, but --workers is 0".into()),
            _ => Ok(()),
        }
    }

    fn memory(&self) -> Result<Memory> {
        let bytes = |megabytes| (megabytes as usize) << 20;
        let budget = match self.memory_mb {
            Some(megabytes) => bytes(megabytes),
            None => Memory::usual_budget()
                .map_err(|error| format!("the machine's memory is unknown ({error}); give --memory-mb"))?,
        };
        let model_cache = self.model_cache_mb.map_or((budget / 4).min(bytes(1024)), bytes);
        if model_cache >= budget {
            return Err(format!("--model-cache-mb must be less than the {} MB of --memory-mb", budget >> 20).into());
        }
        Ok(Memory::new(budget, model_cache, self.threads.map_or_else(rayon::current_num_threads, usize::from)))
    }

    async fn serve(self) -> Result {
        // Unless it is handled, a write past a limit on the size of files ends the process.
        let _too_large = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let listener = TcpListener::bind(self.listen).await;
        let listener = listener.map_err(|error| format!("cannot listen on {}: {error}; see --listen", self.listen))?;
        let address = listener.local_addr()?;
        let store = self.folder.open().await?;
        let (shutdown, tasks) = (CancellationToken::new(), TaskTracker::new());

        let memory = self.memory()?;
        let worker = Worker {
            store: store.clone(),
            slots: self.workers.into(),
            memory: memory.clone(),
            limits: self.limits.clone(),
            lease_term: Duration::from_secs(self.lease_s),
            shutdown: shutdown.clone(),
        };
        tasks.spawn(worker.run());
        tasks.spawn(shutdown.clone().run_until_cancelled_owned(collect_orphans(store.clone())));

        let is_on_loopback = address.ip().to_canonical().is_loopback();
        let needs_token = !is_on_loopback && self.policy.token.is_none();
        let first_token = if needs_token { token::issue_first(&store).await? } else { None };
        let access = Access::new(store.clone(), &self.policy, is_on_loopback).await?;
        tasks.spawn(shutdown.clone().run_until_cancelled_owned(access.clone().keep_current()));

        let service = Service::new(store.clone(), access, self.limits, &self.bounds, memory, shutdown.clone());
        tasks.spawn(shutdown.clone().run_until_cancelled_owned(service.clone().keep_aliases_current()));
        tasks.spawn(http::serve(listener, service.clone()));
        println!("Listening on http://{address}");
        if let Some(token) = first_token {
            println!("Clients need this token, which is shown only once: {token}");
        }
        if self.demo {
            let has_token = !service.access.is_open();
            tasks.spawn(shutdown.clone().run_until_cancelled_owned(demo::show(service, address, has_token)));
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
