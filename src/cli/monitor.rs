//! What watches the daemon from outside: systemd's watchdog, `/healthz` and `/metrics`.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::TokioIo;
use sd_notify::NotifyState;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::config::ConfigError;
use crate::discord::Presence;
use crate::store::Fact;
use crate::turns::Turns;

const MOST_CONNECTIONS: usize = 16;
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Default)]
pub struct Health {
    pub presence: Presence,
    /// There once Discord has been reached.
    pub turns: OnceLock<Arc<Turns>>,
}

impl Health {
    /// What keeps questions from being answered.
    async fn trouble(&self) -> Option<String> {
        let Some(turns) = self.turns.get() else {
            return Some("Discord has not been reached yet".into());
        };
        if let Err(error) = turns.agent.store.fact::<i64>(Fact::Created).await {
            Some(error.to_string())
        } else if self.presence.is_connected().await {
            turns
                .agent
                .models
                .pool()
                .outage()
                .map(|outage| format!("the model is not available: {outage}"))
        } else {
            Some("not connected to Discord".into())
        }
    }

    async fn answer(&self, path: &str) -> Response<String> {
        let (status, kind, body) = match (path, self.turns.get()) {
            ("/metrics", Some(turns)) => (StatusCode::OK, OPEN_METRICS, turns.metrics()),
            ("/healthz" | "/metrics", _) => match self.trouble().await {
                Some(trouble) => (
                    StatusCode::SERVICE_UNAVAILABLE,
                    "text/plain",
                    trouble + "\n",
                ),
                None => (StatusCode::OK, "text/plain", "ok\n".into()),
            },
            _ => (
                StatusCode::NOT_FOUND,
                "text/plain",
                "there are /healthz and /metrics\n".into(),
            ),
        };
        let mut response = Response::new(body);
        *response.status_mut() = status;
        response
            .headers_mut()
            .insert(CONTENT_TYPE, HeaderValue::from_static(kind));
        response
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
    tasks.spawn(keep_watch(health));
    Ok(tasks)
}

/// The watchdog is fed for as long as the runtime and the database respond. An outage elsewhere is no reason to restart.
async fn keep_watch(health: Arc<Health>) {
    let pause = sd_notify::watchdog_enabled()
        .map_or(Duration::MAX, |limit| limit / 3)
        .min(Duration::from_secs(10));
    let mut before = None;
    loop {
        sleep(pause).await;
        let trouble = health.trouble().await;
        notify(NotifyState::Watchdog);
        notify(NotifyState::Status(
            trouble.as_deref().unwrap_or("answering"),
        ));
        let is_connected = health.presence.is_connected().await;
        match (before.replace(is_connected), is_connected) {
            (Some(true), false) => {
                tracing::warn!("the connection to Discord is down; will keep trying")
            }
            (Some(false), true) => tracing::info!("the connection to Discord is back"),
            _ => {}
        }
    }
}

async fn serve(health: Arc<Health>, listener: TcpListener) {
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() >= MOST_CONNECTIONS {
            connections.join_next().await;
        }
        let Ok((stream, _)) = listener.accept().await else {
            sleep(Duration::from_secs(1)).await;
            continue;
        };
        let health = health.clone();
        let service = service_fn(move |request: hyper::Request<_>| {
            let (health, path) = (health.clone(), request.uri().path().to_owned());
            async move { Ok::<_, Infallible>(health.answer(&path).await) }
        });
        let exchange = hyper::server::conn::http1::Builder::new()
            .keep_alive(false)
            .serve_connection(TokioIo::new(stream), service);
        connections.spawn(timeout(Duration::from_secs(5), exchange));
    }
}
