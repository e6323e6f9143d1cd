//! `menagerie worker`: runs experiments from a store that it shares with servers, until a signal asks it to stop.

use std::net::SocketAddr;

use clap::Args;

use super::Result;
use super::daemon::{self, Daemon, Lifetime};
use super::exit::Fault;
use crate::data::Limits;
use crate::http::probes;

/// Workers are many, and each has little to say.
const CONNECTIONS: u32 = 2;

#[derive(Debug, Args)]
pub struct Work {
    /// Answer /healthz, /readyz and /metrics on this address, to anyone [default: no address]
    #[arg(long, env = "MENAGERIE_LISTEN", value_name = "ADDRESS:PORT")]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    pub(super) daemon: Daemon,
    #[command(flatten)]
    limits: Limits,
}

impl Work {
    pub fn run(mut self) -> Result {
        if self.daemon.workers == 0 {
            return Err(Fault::usage("with --workers 0 a worker would do nothing").into());
        }
        self.daemon.location.connections.get_or_insert(CONNECTIONS);
        daemon::run(self.work())
    }

    async fn work(self) -> Result {
        let mut lifetime = Lifetime::begin()?;
        let memory = self.daemon.memory(Some(0))?;
        let Some(store) = lifetime.open(&self.daemon.location).await? else { return Ok(()) };
        if let Err(error) = store.forget_dead_processes().await {
            tracing::warn!(%error, "the lock files of earlier processes are left");
        }
        if let Some(address) = self.listen {
            let listener = daemon::listen(address).await?;
            println!("Listening on http://{}", listener.local_addr()?);
            lifetime.spawn_until_stopped(probes::serve(listener, store.clone(), memory.clone()));
        }
        tracing::info!("waiting for experiments");
        lifetime.spawn(self.daemon.worker(&store, &memory, &self.limits, &lifetime).run());
        lifetime.end_on_signal(&store).await;
        Ok(())
    }
}
