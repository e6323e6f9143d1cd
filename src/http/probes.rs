//! All that a worker serves: probes and metrics, for whatever supervises it. They hold nothing of users' data.

use axum::http::{StatusCode, header};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::json;
use tokio::net::TcpListener;

use super::{Problem, connections, monitor};
use crate::compute::Memory;
use crate::store::Store;

/// Never returns.
pub async fn serve(listener: TcpListener, store: Store, memory: Memory) {
    let well = || Json(json!({"status": "ok"}));
    let ready = {
        let store = store.clone();
        move || async move { check_ready(&store).await.map(|()| well()) }
    };
    let metrics = move || async move {
        let report = monitor::report_of_worker(&store, &memory).await;
        report.map(|report| ([(header::CONTENT_TYPE, monitor::MEDIA_TYPE)], report))
    };
    let routes = Router::new()
        .route("/healthz", get(move || async move { well() }))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics));
    connections::serve_few(listener, routes).await;
}

pub(super) async fn check_ready(store: &Store) -> Result<(), Problem> {
    store.check_ready().await.map_err(|error| {
        tracing::error!(%error, "not ready");
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the store cannot be used; the server's log says why")
    })
}
