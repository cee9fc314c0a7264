//! What watches the daemon from outside: systemd's watchdog, `/healthz` and `/metrics`.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::any;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use sd_notify::NotifyState;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::config::ConfigError;
use crate::discord::ConnectionState;
use crate::engine::Engine;

const MOST_CONNECTIONS: usize = 16;
const CONNECTION_LIMIT: Duration = Duration::from_secs(5);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub struct Health {
    engine: Arc<Engine>,
    pub connection: ConnectionState,
}

impl Health {
    pub fn new(engine: Arc<Engine>) -> Self {
        Self {
            engine,
            connection: ConnectionState::default(),
        }
    }

    /// What keeps questions from being answered.
    async fn problem(&self) -> Option<String> {
        if let Err(error) = self.engine.check_database().await {
            return Some(error.to_string());
        }
        if !self.connection.is_connected() {
            return Some("not connected to Discord".into());
        }
        let outage = self.engine.status().outage?;
        Some(format!("the model is not available: {outage}"))
    }
}

/// Does nothing outside systemd.
pub fn notify(state: NotifyState) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::debug!("systemd was not told: {error}");
    }
}

/// The tasks end when what is returned is dropped.
pub async fn start(
    health: Arc<Health>,
    listen: Option<SocketAddr>,
) -> Result<JoinSet<()>, ConfigError> {
    let mut tasks = JoinSet::new();
    if let Some(address) = listen {
        let listener = TcpListener::bind(address)
            .await
            .map_err(|error| ConfigError(format!("http.listen: {address}: {error}")))?;
        tracing::info!(
            "serving /healthz and /metrics on {}",
            listener.local_addr().unwrap_or(address)
        );
        tasks.spawn(serve(health.clone(), listener));
    }
    tasks.spawn(feed_watchdog(health));
    Ok(tasks)
}

/// The watchdog is fed for as long as the runtime and the database respond. An outage elsewhere is
/// no reason to restart.
async fn feed_watchdog(health: Arc<Health>) {
    let pause = sd_notify::watchdog_enabled()
        .map_or(Duration::MAX, |limit| limit / 3)
        .min(Duration::from_secs(10));
    let mut was_connected = None;
    loop {
        sleep(pause).await;
        let problem = health.problem().await;
        notify(NotifyState::Watchdog);
        notify(NotifyState::Status(
            problem.as_deref().unwrap_or("answering"),
        ));
        let is_connected = health.connection.is_connected();
        match (was_connected.replace(is_connected), is_connected) {
            (Some(true), false) => {
                tracing::warn!("the connection to Discord is down; will keep trying")
            }
            (Some(false), true) => tracing::info!("the connection to Discord is back"),
            _ => {}
        }
    }
}

/// `axum::serve` limits neither connections nor their time, so idle clients could use up the files
/// that the process may open.
async fn serve(health: Arc<Health>, mut listener: TcpListener) {
    let routes = Router::new()
        .route("/healthz", any(healthz))
        .route("/metrics", any(metrics))
        .fallback(async || (StatusCode::NOT_FOUND, "there are /healthz and /metrics\n"))
        .with_state(health);
    let mut connections = JoinSet::new();
    loop {
        if connections.len() >= MOST_CONNECTIONS {
            connections.join_next().await;
        }
        let (stream, _) = Listener::accept(&mut listener).await;
        let exchange = http1::Builder::new().keep_alive(false).serve_connection(
            TokioIo::new(stream),
            TowerToHyperService::new(routes.clone()),
        );
        connections.spawn(timeout(CONNECTION_LIMIT, exchange));
    }
}

async fn healthz(State(health): State<Arc<Health>>) -> impl IntoResponse {
    match health.problem().await {
        Some(problem) => (StatusCode::SERVICE_UNAVAILABLE, problem + "\n"),
        None => (StatusCode::OK, "ok\n".into()),
    }
}

async fn metrics(State(health): State<Arc<Health>>) -> impl IntoResponse {
    ([(CONTENT_TYPE, OPEN_METRICS)], health.engine.metrics())
}
