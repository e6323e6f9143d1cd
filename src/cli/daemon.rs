//! What `serve` and `worker` have in common: the flags of the store and of training, and a life that a signal ends.

use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::time::Duration;

use clap::Args;
use tokio::net::TcpListener;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::logs::{self, LogFormat};
use super::{Result, folder};
use crate::compute::Memory;
use crate::data::Limits;
use crate::store::{Location, Store};
use crate::worker::Worker;

/// How long work under way gets to end after a signal.
const GRACE: Duration = Duration::from_secs(3);

#[derive(Debug, Args)]
pub struct Daemon {
    #[command(flatten)]
    pub location: Location,
    /// How many experiments run at once, taking turns at the cores; with 0, `serve` is the API only
    #[arg(long, env = "MENAGERIE_WORKERS", default_value_t = 4, value_name = "N")]
    pub workers: u8,
    /// How many cores training may use in all [default: every core]
    #[arg(long, env = "MENAGERIE_THREADS", value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Memory for training and loaded models [default: three quarters of the container's or the machine's]
    #[arg(long, env = "MENAGERIE_MEMORY_MB", value_name = "MB")]
    memory_mb: Option<u32>,
    /// How long a worker may be silent before another resumes its experiments
    #[arg(long, env = "MENAGERIE_LEASE_S", default_value_t = 10, value_name = "SECONDS")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=3600))]
    lease_s: u64,
    /// How the log on standard error is written
    #[arg(long, env = "MENAGERIE_LOG_FORMAT", value_enum, default_value_t = LogFormat::Auto, value_name = "FORMAT")]
    pub log_format: LogFormat,
}

impl Daemon {
    pub fn memory(&self, model_cache_mb: Option<u32>) -> Result<Memory> {
        let bytes = |megabytes| (megabytes as usize) << 20;
        let budget = match self.memory_mb {
            Some(megabytes) => bytes(megabytes),
            None => Memory::usual_budget()
                .map_err(|error| format!("the machine's memory is unknown ({error}); give --memory-mb"))?,
        };
        let model_cache = model_cache_mb.map_or((budget / 4).min(bytes(1024)), bytes);
        if model_cache >= budget {
            return Err(format!("--model-cache-mb must be less than the {} MB of --memory-mb", budget >> 20).into());
        }
        Ok(Memory::new(budget, model_cache, self.threads.map_or_else(rayon::current_num_threads, usize::from)))
    }

    pub fn worker(&self, store: &Store, memory: &Memory, limits: &Limits, lifetime: &Lifetime) -> Worker {
        Worker {
            store: store.clone(),
            slots: self.workers.into(),
            memory: memory.clone(),
            limits: limits.clone(),
            lease_term: Duration::from_secs(self.lease_s),
            shutdown: lifetime.shutdown.clone(),
        }
    }
}

pub fn run(life: impl Future<Output = Result>) -> Result {
    logs::keep_panics_discreet();
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(life);
    // A search that was handed back may still be unwinding on its thread; it can store nothing.
    runtime.shutdown_background();
    result
}

pub async fn listen(address: SocketAddr) -> Result<TcpListener> {
    Ok(TcpListener::bind(address)
        .await
        .map_err(|error| format!("cannot listen on {address}: {error}; see --listen"))?)
}

/// The tasks of a process, and the signals that stop them.
pub struct Lifetime {
    pub shutdown: CancellationToken,
    tasks: TaskTracker,
    terminate: Signal,
    interrupt: Signal,
    /// Unless it is handled, a write past a limit on the size of files ends the process.
    _too_large: Signal,
}

impl Lifetime {
    pub fn begin() -> Result<Self> {
        Ok(Self {
            shutdown: CancellationToken::new(),
            tasks: TaskTracker::new(),
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            _too_large: signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?,
        })
    }

    /// For a task that watches `shutdown` itself, and is waited for.
    pub fn spawn(&self, task: impl Future<Output: Send> + Send + 'static) {
        self.tasks.spawn(task);
    }

    pub fn spawn_until_stopped(&self, task: impl Future<Output: Send> + Send + 'static) {
        self.tasks.spawn(self.shutdown.clone().run_until_cancelled_owned(task));
    }

    /// None if a signal comes first: a database on another machine can be slow to answer.
    pub async fn open(&mut self, location: &Location) -> Result<Option<Store>> {
        tokio::select! {
            store = folder::open(location) => store.map(Some),
            () = self.signalled() => Ok(None),
        }
    }

    async fn signalled(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }

    pub async fn end_on_signal(mut self, store: &Store) {
        self.signalled().await;
        tracing::info!("stopping");
        self.shutdown.cancel();
        self.tasks.close();
        let wind_down = async {
            self.tasks.wait().await;
            store.close().await;
        };
        if timeout(GRACE, wind_down).await.is_err() {
            tracing::warn!("work was still under way, and is cut off");
        }
    }
}
