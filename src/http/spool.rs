//! Rows to predict and their answers, of any size: a small one stays in memory, and a larger one goes to disk.
//!
//! A request is taken whole before it is scored, since many clients read nothing until they have sent everything.
//! An answer is whole before its status is sent, so no failure can pass for a short answer.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::PathBuf;

use axum::body::{Body, Bytes};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use tokio_util::io::ReaderStream;

use super::capacity::{Held, Share};
use super::turn::Bulk;
use super::{Problem, Service};
use crate::data::Source;
use crate::store::Staged;

const MEMORY_BYTES: usize = 1 << 20;
const PIECE_BYTES: usize = 256 << 10;

/// A body, and what it takes of the server's memory or disk. `F` is its file.
struct Spool<F> {
    memory: Held,
    disk: Share,
    service: Service,
    file: Option<F>,
    bytes: usize,
}

impl<F> Spool<F> {
    /// `beside` is the size of the request, if this is its answer.
    fn new(service: &Service, beside: usize) -> Self {
        let (memory, disk) = (service.capacity.empty_body(), service.capacity.disk_share(beside));
        Self { memory, disk, service: service.clone(), file: None, bytes: 0 }
    }

    /// Keeps `piece` in memory, or else says that it is for the file.
    fn overflows(&mut self, piece: &[u8]) -> Result<bool, Problem> {
        self.bytes += piece.len();
        if self.bytes <= MEMORY_BYTES {
            return self.memory.append(piece).map(|()| false);
        }
        self.disk.grow_to(self.bytes).map(|()| true)
    }
}

/// The body of a request, as it arrives.
pub struct Received {
    spool: Spool<Box<Staged>>,
    bulk: Bulk,
    /// Set by `finish`, if there is a file.
    path: Option<PathBuf>,
}

impl Received {
    /// Refuses a body that is announced to be larger than could ever fit.
    pub fn new(service: &Service, announced_bytes: u64) -> Result<Self, Problem> {
        let spool = Spool::new(service, 0);
        spool.disk.check_fits(announced_bytes)?;
        Ok(Self { spool, bulk: Bulk::default(), path: None })
    }

    pub async fn append(&mut self, piece: &[u8]) -> Result<(), Problem> {
        self.bulk = self.bulk.with(piece);
        let spool = &mut self.spool;
        if !spool.overflows(piece)? {
            return Ok(());
        }
        let file = match &mut spool.file {
            Some(file) => file,
            none => {
                let file = none.insert(Box::new(spool.service.store.stage()?));
                file.append(&spool.memory).await?;
                spool.memory.clear();
                file
            }
        };
        Ok(file.append(piece).await?)
    }

    pub async fn finish(&mut self) -> Result<(), Problem> {
        if let Some(file) = &mut self.spool.file {
            self.path = Some(file.flushed_path().await?);
        }
        Ok(())
    }

    pub fn bulk(&self) -> Bulk {
        self.bulk
    }

    pub fn source(&self) -> Source<'_> {
        self.path.as_deref().map_or(Source::Bytes(&self.spool.memory), Source::Path)
    }

    pub fn bytes(&self) -> usize {
        self.spool.bytes
    }
}

/// The body of an answer. Writing to it can block.
pub struct Reply {
    spool: Spool<BufWriter<File>>,
    /// Why a write failed. Writers wrap errors in their own.
    refusal: Option<Problem>,
}

impl Reply {
    /// `beside` is what the request takes of the disk.
    pub fn written(
        service: &Service,
        beside: usize,
        write: impl FnOnce(&mut Self) -> io::Result<()>,
    ) -> Result<Self, Problem> {
        let mut reply = Self { spool: Spool::new(service, beside), refusal: None };
        write(&mut reply).map_err(|error| reply.refusal.take().unwrap_or_else(|| error.into()))?;
        if let Some(file) = &mut reply.spool.file {
            file.rewind()?;
        }
        Ok(reply)
    }

    pub fn bytes(&self) -> usize {
        self.spool.bytes
    }

    fn append(&mut self, piece: &[u8]) -> Result<(), Problem> {
        let spool = &mut self.spool;
        if !spool.overflows(piece)? {
            return Ok(());
        }
        let file = match &mut spool.file {
            Some(file) => file,
            none => {
                let file = none.insert(BufWriter::with_capacity(PIECE_BYTES, spool.service.store.scratch_file()?));
                file.write_all(&spool.memory)?;
                spool.memory.clear();
                file
            }
        };
        Ok(file.write_all(piece)?)
    }
}

impl Write for Reply {
    fn write(&mut self, piece: &[u8]) -> io::Result<usize> {
        if let Err(problem) = self.append(piece) {
            // The first failure is the cause: a writer may try again as it is dropped.
            self.refusal.get_or_insert(problem);
            return Err(io::ErrorKind::Other.into());
        }
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl IntoResponse for Reply {
    fn into_response(self) -> Response {
        let Spool { memory, disk, file, bytes, .. } = self.spool;
        let Some(file) = file else { return Body::from(Bytes::from_owner(memory)).into_response() };
        let pieces = ReaderStream::with_capacity(tokio::fs::File::from_std(file.into_parts().0), PIECE_BYTES);
        let pieces = pieces.inspect(move |_| {
            let _until_sent = &disk;
        });
        ([(header::CONTENT_LENGTH, bytes)], Body::from_stream(pieces)).into_response()
    }
}
