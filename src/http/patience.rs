//! Giving up on slow clients, both those that send a body and those that read one.
//! Waiting for a client spends its allowance and each byte earns some back, so a trickle runs out as silence does.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::BoxError;
use axum::body::{Body, Bytes, HttpBody};
use axum::http::StatusCode;
use hyper::body::{Frame, SizeHint};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep};

use super::Problem;

/// A client that keeps up this rate is waited for without end.
const BYTES_PER_SECOND: f64 = 4096.0;

/// `inner`, which fails once its client's allowance has run out.
pub struct Paced<T> {
    inner: T,
    most: Duration,
    left: Duration,
    waiting: Option<Pin<Box<Sleep>>>,
}

impl<T> Paced<T> {
    pub fn new(inner: T, allowance: Duration) -> Self {
        Self { inner, most: allowance, left: allowance, waiting: None }
    }

    fn poll_run_out(&mut self, context: &mut Context<'_>) -> Poll<()> {
        self.waiting.get_or_insert_with(|| Box::pin(sleep(self.left))).as_mut().poll(context)
    }

    fn earn(&mut self, bytes: usize) {
        if let Some(waiting) = self.waiting.take() {
            self.left = waiting.deadline().saturating_duration_since(Instant::now());
        }
        self.left = self.most.min(self.left + Duration::from_secs_f64(bytes as f64 / BYTES_PER_SECOND));
    }
}

impl HttpBody for Paced<Body> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        match Pin::new(&mut self.inner).poll_frame(context) {
            Poll::Ready(Some(Ok(frame))) => {
                self.earn(frame.data_ref().map_or(0, Bytes::len));
                Poll::Ready(Some(Ok(frame)))
            }
            Poll::Ready(end) => Poll::Ready(end.map(|result| result.map_err(Into::into))),
            Poll::Pending => self.poll_run_out(context).map(|()| {
                let detail = "the body came too slowly, or stopped; see --client-timeout-s";
                Some(Err(Problem::new(StatusCode::REQUEST_TIMEOUT, detail).into()))
            }),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}

/// Reading is not timed here: a client that waits for its answer rightly sends nothing.
impl AsyncRead for Paced<&mut TcpStream> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_read(context, buffer)
    }
}

impl AsyncWrite for Paced<&mut TcpStream> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        pieces: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        match Pin::new(&mut self.inner).poll_write_vectored(context, pieces) {
            Poll::Ready(written) => Poll::Ready(written.inspect(|&bytes| self.earn(bytes))),
            Poll::Pending => self.poll_run_out(context).map(|()| Err(io::ErrorKind::TimedOut.into())),
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_shutdown(context)
    }
}
