//! How much the server takes on at once. Past each bound a request is refused with a status
//! that says to try again, rather than left to pile up.

use std::io;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::http::StatusCode;
use clap::{Args, value_parser};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Problem;

/// Bodies are counted in whole blocks. So a small one is never refused, and the connections bound those.
const BLOCK: usize = 64 << 10;
const MOST_READINGS: usize = 4;

#[derive(Clone, Debug, Args)]
#[command(next_help_heading = "Limits")]
pub struct Bounds {
    /// Most experiments waiting in the queue
    #[arg(long, env = "MENAGERIE_MAX_QUEUE", default_value_t = 10_000, value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub max_queue: u32,
    /// Most open connections
    #[arg(long, env = "MENAGERIE_MAX_CONNECTIONS", default_value_t = 1024, value_name = "N")]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    max_connections: u16,
    /// Most open event streams
    #[arg(long, env = "MENAGERIE_MAX_STREAMS", default_value_t = 256, value_name = "N")]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    max_streams: u16,
    /// Most datasets and models being uploaded at once
    #[arg(long, env = "MENAGERIE_MAX_UPLOADS", default_value_t = 32, value_name = "N")]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    max_uploads: u16,
    /// Most small predictions and explanations being computed at once
    #[arg(long, env = "MENAGERIE_MAX_PREDICTIONS", default_value_t = 16, value_name = "N")]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    max_predictions: u16,
    /// Most large predictions and explanations, and evaluations, being computed at once
    #[arg(long, env = "MENAGERIE_MAX_BATCHES", default_value_t = 2, value_name = "N")]
    #[arg(value_parser = value_parser!(u16).range(1..))]
    max_batches: u16,
    /// How long an upload or a prediction waits for its turn before it is refused
    #[arg(long, env = "MENAGERIE_MAX_WAIT_S", default_value_t = 10, value_name = "SECONDS")]
    #[arg(value_parser = value_parser!(u64).range(0..=3600))]
    max_wait_s: u64,
    /// Memory for all the bodies that are held whole: tensors, settings, imported models, and small tables and answers
    /// [default: a quarter as much as --memory-mb, at most 1024]
    #[arg(long, env = "MENAGERIE_BODY_MEMORY_MB", value_name = "MB")]
    #[arg(value_parser = value_parser!(u32).range(1..=1 << 20))]
    body_memory_mb: Option<u32>,
    /// Disk for all the files to predict and the answers that are too large for memory
    #[arg(long, env = "MENAGERIE_BODY_DISK_MB", default_value_t = 16_384, value_name = "MB")]
    #[arg(value_parser = value_parser!(u32).range(1..=1 << 24))]
    body_disk_mb: u32,
    /// How long a client may take over its headers, stay idle, or stall in sending or reading a body
    #[arg(long, env = "MENAGERIE_CLIENT_TIMEOUT_S", default_value_t = 30, value_name = "SECONDS")]
    #[arg(value_parser = value_parser!(u64).range(1..=3600))]
    client_timeout_s: u64,
}

pub struct Capacity {
    pub connections: Gate,
    pub streams: Gate,
    pub uploads: Gate,
    pub predictions: Gate,
    pub batches: Gate,
    /// Reading an upload takes far more memory than receiving it, so few are read at once and the rest wait.
    pub readings: Semaphore,
    memory: Gate,
    disk: Gate,
    pub client_timeout: Duration,
}

impl Capacity {
    /// Bodies are held beside the `budget`, in the quarter of a container's memory that it leaves free.
    pub fn new(bounds: &Bounds, budget: usize) -> Self {
        let body_memory = bounds.body_memory_mb.map_or((budget / 4).min(1 << 30), |given| (given as usize) << 20);
        let gate = |places: usize, what, flag| Gate {
            free: Arc::new(Semaphore::new(places)),
            places,
            wait: Duration::from_secs(bounds.max_wait_s),
            what,
            flag,
        };
        Self {
            connections: gate(bounds.max_connections.into(), "connections", "max-connections"),
            streams: gate(bounds.max_streams.into(), "streams", "max-streams"),
            uploads: gate(bounds.max_uploads.into(), "uploads", "max-uploads"),
            predictions: gate(bounds.max_predictions.into(), "predictions", "max-predictions"),
            batches: gate(bounds.max_batches.into(), "batches", "max-batches"),
            readings: Semaphore::new(MOST_READINGS),
            memory: gate(body_memory / BLOCK, "bodies", "body-memory-mb"),
            disk: gate(((bounds.body_disk_mb as usize) << 20) / BLOCK, "bodies", "body-disk-mb"),
            client_timeout: Duration::from_secs(bounds.client_timeout_s),
        }
    }

    pub fn gates(&self) -> [&Gate; 5] {
        [&self.connections, &self.streams, &self.uploads, &self.predictions, &self.batches]
    }

    pub fn body_bytes(&self) -> usize {
        self.memory.in_use() * BLOCK
    }

    pub fn empty_body(&self) -> Held {
        Held::new(self.memory.clone(), 0)
    }

    pub fn disk_share(&self, beside: usize) -> Share {
        Share { gate: self.disk.clone(), blocks: None, beside }
    }
}

/// Dropping it lets the next one in.
pub type Place = OwnedSemaphorePermit;

/// A number of places for one kind of work.
#[derive(Clone)]
pub struct Gate {
    free: Arc<Semaphore>,
    pub places: usize,
    wait: Duration,
    pub what: &'static str,
    flag: &'static str,
}

impl Gate {
    pub fn in_use(&self) -> usize {
        self.places - self.free.available_permits()
    }

    pub fn try_enter(&self) -> Result<Place, Problem> {
        self.free.clone().try_acquire_owned().map_err(|_| self.full())
    }

    /// Waits a while for a place, in the order of arrival.
    pub async fn enter(&self) -> Result<Place, Problem> {
        let entered = tokio::time::timeout(self.wait, self.free.clone().acquire_owned()).await;
        entered.ok().and_then(Result::ok).ok_or_else(|| self.full())
    }

    /// The place goes with the thread, which runs on even if its caller is dropped.
    pub async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T, Problem> {
        let (place, span) = (self.enter().await?, tracing::Span::current());
        Ok(tokio::task::spawn_blocking(move || {
            let _place = place;
            span.in_scope(work)
        })
        .await?)
    }

    pub fn full(&self) -> Problem {
        let Self { what, flag, .. } = self;
        Problem::new(
            StatusCode::SERVICE_UNAVAILABLE,
            format!("the server has all the {what} that --{flag} allows; try again"),
        )
    }
}

/// What one body takes of the memory or the disk. It is taken as the body grows, so a client cannot claim any by only
/// announcing a length.
pub struct Share {
    gate: Gate,
    blocks: Option<Place>,
    /// The bytes that the same request holds elsewhere.
    beside: usize,
}

impl Share {
    /// Whether a body of `bytes` would fit if it were the only one.
    pub fn check_fits(&self, bytes: u64) -> Result<(), Problem> {
        let (limit, flag) = (self.gate.places * BLOCK, self.gate.flag);
        if bytes <= limit.saturating_sub(self.beside) as u64 {
            return Ok(());
        }
        let detail =
            format!("the body, with its answer, is over the limit of {limit} bytes; split it, or raise --{flag}");
        Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, detail))
    }

    pub fn grow_to(&mut self, bytes: usize) -> Result<(), Problem> {
        let more = (bytes / BLOCK).saturating_sub(self.blocks.as_ref().map_or(0, Place::num_permits));
        if more > 0 {
            self.check_fits(bytes as u64)?;
            let taken = self.gate.free.clone().try_acquire_many_owned(more as u32).map_err(|_| self.gate.full())?;
            match &mut self.blocks {
                Some(blocks) => blocks.merge(taken),
                None => self.blocks = Some(taken),
            }
        }
        Ok(())
    }
}

/// A body in memory.
pub struct Held {
    bytes: Vec<u8>,
    share: Share,
    /// Why a write failed. Writers wrap errors in their own.
    refusal: Option<Problem>,
}

impl Held {
    fn new(gate: Gate, beside: usize) -> Self {
        Self { bytes: Vec::new(), share: Share { gate, blocks: None, beside }, refusal: None }
    }

    pub fn check_fits(&self, bytes: u64) -> Result<(), Problem> {
        self.share.check_fits(bytes)
    }

    pub fn clear(&mut self) {
        (self.bytes, self.share.blocks) = (Vec::new(), None);
    }

    /// An answer to this request, which counts against the same memory until it has been sent.
    pub fn answer(&self, write: impl FnOnce(&mut Self) -> io::Result<()>) -> Result<Bytes, Problem> {
        let mut answer = Self::new(self.share.gate.clone(), self.len());
        match write(&mut answer) {
            Ok(()) => Ok(Bytes::from_owner(answer)),
            Err(error) => Err(answer.refusal.unwrap_or_else(|| Problem::internal(error))),
        }
    }

    pub fn append(&mut self, piece: &[u8]) -> Result<(), Problem> {
        self.share.grow_to(self.bytes.len() + piece.len())?;
        self.bytes.extend_from_slice(piece);
        Ok(())
    }
}

impl io::Write for Held {
    fn write(&mut self, piece: &[u8]) -> io::Result<usize> {
        if let Err(problem) = self.append(piece) {
            self.refusal = Some(problem);
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Deref for Held {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        self
    }
}
