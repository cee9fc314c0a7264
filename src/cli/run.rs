//! `packllama run`: wires the daemon together, reloads it, and stops it.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use backon::{ExponentialBuilder, Retryable};
use sd_notify::NotifyState;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::monitor::{self, Health};
use crate::config::{self, ConfigError, Settings, Sources};
use crate::discord::{self, Client};
use crate::engine::{Engine, Mode};

pub async fn run(sources: Sources, listen: Option<SocketAddr>) -> Result<()> {
    let stop = super::any_signal(&[SignalKind::terminate(), SignalKind::interrupt()])?;
    let hangups = signal(SignalKind::hangup())?;
    let config = sources.load()?;
    let token = config::discord_token(&config)?;
    let listen = config.http.listen.or(listen);
    let engine = Engine::start(config, Mode::Daemon).await?;
    let until_stopped = async {
        tokio::select! {
            () = stop => tracing::info!("stopping"),
            () = reload_on(hangups, &sources, &engine) => {}
        }
        monitor::notify(NotifyState::Stopping);
    };
    let served = serve(&engine, &token, listen, until_stopped).await;
    engine.close().await?;
    served
}

async fn serve(
    engine: &Arc<Engine>,
    token: &str,
    listen: Option<SocketAddr>,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let health = Arc::new(Health::new(engine.clone()));
    let monitor = monitor::start(health.clone(), listen).await?;
    tracing::info!(
        "packllama {} keeps its data in {}",
        env!("CARGO_PKG_VERSION"),
        engine.settings().get().data_dir.display()
    );
    monitor::notify(NotifyState::Ready);

    let mut stop = pin!(async {
        stop.await;
        drop(monitor);
    });
    let client = tokio::select! {
        client = reach_discord(token, engine.settings()) => client?,
        () = &mut stop => return Ok(()),
    };
    discord::serve(client, engine.clone(), &health.connection, stop).await
}

async fn reach_discord(token: &str, settings: &Settings) -> Result<Arc<Client>> {
    let delays = ExponentialBuilder::new()
        .with_max_delay(Duration::from_secs(30))
        .without_max_times();
    let open = || Client::open(token, settings.clone());
    open.retry(delays)
        .when(|error| !error.is::<ConfigError>())
        .notify(|error, _| tracing::warn!("{error}; will keep trying"))
        .await
}

async fn reload_on(mut hangups: Signal, sources: &Sources, engine: &Engine) {
    while hangups.recv().await.is_some() {
        match reload(sources, engine).await {
            Ok(()) => tracing::info!("reloaded the configuration"),
            Err(error) => tracing::error!("the old configuration stays in force: {error:#}"),
        }
    }
}

async fn reload(sources: &Sources, engine: &Engine) -> Result<()> {
    let mut config = sources.load()?;
    let running = engine.settings().get();
    if config.data_dir != running.data_dir || config.http != running.http {
        tracing::warn!("`data_dir` and `[http]` change only with a restart");
        config.data_dir = running.data_dir.clone();
        config.http = running.http.clone();
    }
    Ok(engine.configuration().reload(config).await?)
}
