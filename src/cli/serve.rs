//! `menagerie serve`: the API and the workers in one process, until a signal asks it to stop.

use std::net::SocketAddr;
use std::time::Duration;

use clap::Args;

use super::daemon::{self, Daemon, Lifetime};
use super::exit::Fault;
use super::{Result, demo, token};
use crate::data::Limits;
use crate::http::{self, Access, Bounds, Policy, Service};
use crate::store::Store;

const ORPHAN_COLLECTION_INTERVAL: Duration = Duration::from_secs(3600);

#[derive(Debug, Args)]
pub struct Serve {
    /// The address to listen on. Beyond loopback every client needs a token, and one is made if there is none
    #[arg(long, env = "MENAGERIE_LISTEN", default_value = "127.0.0.1:8080", value_name = "ADDRESS:PORT")]
    listen: SocketAddr,
    #[command(flatten)]
    pub(super) daemon: Daemon,
    #[command(flatten)]
    policy: Policy,
    /// Run an experiment on the Wisconsin breast cancer data at the start
    #[arg(long, env = "MENAGERIE_DEMO", value_parser = clap::builder::BoolishValueParser::new())]
    demo: bool,
    /// The part of --memory-mb for the models kept ready to predict [default: a quarter, at most 1024]
    #[arg(long, env = "MENAGERIE_MODEL_CACHE_MB", value_name = "MB")]
    model_cache_mb: Option<u32>,
    #[command(flatten)]
    bounds: Bounds,
    #[command(flatten)]
    limits: Limits,
}

impl Serve {
    pub fn run(self) -> Result {
        self.check().map_err(Fault::usage)?;
        daemon::run(self.serve())
    }

    fn check(&self) -> std::result::Result<(), &'static str> {
        let sendable = |token: &str| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        match &self.policy.token {
            Some(token) if !sendable(token) => Err("--token must be ASCII with no spaces, and not empty"),
            _ if self.demo && self.daemon.workers == 0 => Err("--demo needs a worker, but --workers is 0"),
            _ => Ok(()),
        }
    }

    async fn serve(self) -> Result {
        let mut lifetime = Lifetime::begin()?;
        let listener = daemon::listen(self.listen).await?;
        let address = listener.local_addr()?;
        let Some(store) = lifetime.open(&self.daemon.location).await? else { return Ok(()) };
        let memory = self.daemon.memory(self.model_cache_mb)?;
        lifetime.spawn(self.daemon.worker(&store, &memory, &self.limits, &lifetime).run());
        lifetime.spawn_until_stopped(collect_orphans(store.clone()));

        let is_on_loopback = address.ip().to_canonical().is_loopback();
        let needs_token = !is_on_loopback && self.policy.token.is_none();
        let first_token = if needs_token { token::issue_first(&store).await? } else { None };
        let access = Access::new(store.clone(), &self.policy, is_on_loopback).await?;
        lifetime.spawn_until_stopped(access.clone().keep_current());

        let service = Service::new(store.clone(), access, self.limits, &self.bounds, memory, lifetime.shutdown.clone());
        lifetime.spawn_until_stopped(service.clone().keep_names_current());
        lifetime.spawn(http::serve(listener, service.clone()));
        println!("Listening on http://{address}");
        if let Some(token) = first_token {
            println!("Clients need this token, which is shown only once: {token}");
        }
        if self.demo {
            let has_token = !service.access.is_open();
            lifetime.spawn_until_stopped(demo::show(service, address, has_token));
        }
        lifetime.end_on_signal(&store).await;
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
