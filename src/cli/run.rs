//! `packllama run`: wires the daemon together, reloads it, and stops it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use backon::{ExponentialBuilder, Retryable};
use sd_notify::NotifyState;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::monitor::{self, Health};
use crate::agent::Agent;
use crate::config::{self, ConfigError, Settings, Sources};
use crate::discord::{self, Link};
use crate::store::Store;
use crate::tools::{Builtin, Users};
use crate::turns::{Schedules, Turns};

/// How long after start-up a question waits for MCP servers that are still starting.
pub const START_UP: Duration = Duration::from_secs(8);

pub async fn run(sources: Sources, listen: Option<SocketAddr>) -> Result<()> {
    let mut stop = std::pin::pin!(super::any_signal(&[
        SignalKind::terminate(),
        SignalKind::interrupt()
    ])?);
    let hangups = signal(SignalKind::hangup())?;
    let config = sources.load()?;
    let (token, database) = (config::discord_token(&config)?, config.database());
    let store = Store::open_alone(&database)
        .await
        .map_err(|error| super::unusable(&database, error))?;
    let health = Arc::new(Health::default());
    let monitor = monitor::start(health.clone(), config.http.listen.or(listen)).await?;
    let settings = Settings::new(config);
    tracing::info!(
        "packllama {} keeps its data in {}",
        env!("CARGO_PKG_VERSION"),
        settings.get().data_dir.display()
    );
    monitor::notify(NotifyState::Ready);

    let link = tokio::select! {
        link = reach_discord(&token, &settings) => link?,
        () = &mut stop => return Ok(store.close().await?),
    };
    let schedules = Arc::new(Schedules::new(settings.clone(), store.clone()));
    let builtins = link
        .builtins()
        .into_iter()
        .chain([schedules.clone() as Arc<dyn Builtin>])
        .collect();
    let turns =
        Turns::new(Agent::start(settings, store, Users::Members, builtins, START_UP).await?);
    turns.start_upkeep();
    health.turns.get_or_init(|| turns.clone());

    let until_stopped = async {
        tokio::select! {
            () = stop => tracing::info!("stopping"),
            () = reload_on(hangups, &sources, &turns.agent) => {}
        }
        monitor::notify(NotifyState::Stopping);
        drop(monitor);
    };
    let served = discord::serve(
        link,
        turns.clone(),
        schedules,
        &health.presence,
        until_stopped,
    )
    .await;
    turns.close().await?;
    served
}

async fn reach_discord(token: &str, settings: &Settings) -> Result<Arc<Link>> {
    let delays = ExponentialBuilder::new()
        .with_max_delay(Duration::from_secs(30))
        .without_max_times();
    let open = || Link::open(token, settings.clone());
    open.retry(delays)
        .when(|error| !error.is::<ConfigError>())
        .notify(|error, _| tracing::warn!("{error}; will keep trying"))
        .await
}

async fn reload_on(mut hangups: Signal, sources: &Sources, agent: &Agent) {
    while hangups.recv().await.is_some() {
        let reloaded = async {
            let (mut config, running) = (sources.load()?, agent.settings.get());
            if config.data_dir != running.data_dir || config.http != running.http {
                tracing::warn!("`data_dir` and `[http]` change only with a restart");
                (config.data_dir, config.http) = (running.data_dir.clone(), running.http.clone());
            }
            agent.reconfigure(config.into()).await
        };
        match reloaded.await {
            Ok(()) => tracing::info!("reloaded the configuration"),
            Err(error) => tracing::error!("the old configuration stays in force: {error:#}"),
        }
    }
}
