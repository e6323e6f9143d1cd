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
use super::{Problem, Service};
use crate::data::Source;
use crate::store::{Staged, Store};

const MEMORY_BYTES: usize = 1 << 20;
const PIECE_BYTES: usize = 256 << 10;

/// A body, and what it takes of the server's memory or disk. `F` is its file.
pub struct Spool<F> {
    memory: Held,
    disk: Share,
    store: Store,
    file: Option<F>,
    bytes: usize,
}

impl<F> Spool<F> {
    /// `beside` is the size of the request, if this is its answer.
    pub fn new(service: &Service, beside: usize) -> Self {
        let (memory, disk) = (service.capacity.empty_body(), service.capacity.disk_share(beside));
        Self { memory, disk, store: service.store.clone(), file: None, bytes: 0 }
    }

    pub fn check_fits(&self, bytes: u64) -> Result<(), Problem> {
        self.disk.check_fits(bytes)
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

/// The body of a request.
pub struct Received {
    spool: Spool<Staged>,
    path: Option<PathBuf>,
}

impl Spool<Staged> {
    pub async fn append(&mut self, piece: &[u8]) -> Result<(), Problem> {
        if !self.overflows(piece)? {
            return Ok(());
        }
        let file = match &mut self.file {
            Some(file) => file,
            none => {
                let file = none.insert(self.store.stage()?);
                file.append(&self.memory).await?;
                self.memory.clear();
                file
            }
        };
        Ok(file.append(piece).await?)
    }

    pub async fn finish(mut self) -> Result<Received, Problem> {
        let path = match &mut self.file {
            Some(file) => Some(file.flushed_path().await?),
            None => None,
        };
        Ok(Received { spool: self, path })
    }
}

impl Received {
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
                let file = none.insert(BufWriter::with_capacity(PIECE_BYTES, spool.store.scratch_file()?));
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
