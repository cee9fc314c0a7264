//! Care of the database, most of which needs no running engine.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::Result;
use super::configuration::with_chosen_model;
use super::services::Services;
use super::turns::Turns;
use crate::config::Config;
use crate::domain::{Erase, GuildId};
use crate::store::{self, Store};

/// Dismissed messages are remembered this much longer than needed, in case `catch_up` is raised.
const DISMISSAL_MARGIN: SignedDuration = SignedDuration::from_hours(30 * 24);

/// Writes a consistent copy of the database to a new file, whether or not the daemon is running.
pub async fn backup(config: &Config, target: &Path) -> Result<()> {
    Ok(store::backup(&config.database(), target).await?)
}

/// Looks for damage, and changes nothing. Returns what admins have chosen in Discord: the
/// configuration with their model, and the guilds that they opened or closed.
pub async fn examine(config: Config) -> Result<(Config, BTreeMap<GuildId, bool>)> {
    let Some(store) = Store::open_as_it_is(&config.database()).await? else {
        return Ok((config, BTreeMap::new()));
    };
    store.check().await?;
    let config = with_chosen_model(config, &store).await?;
    let opened = store.opened_guilds().await?;
    store.close().await?;
    Ok((config, opened))
}

/// Erases what has expired, once an hour. Never returns.
pub(super) async fn clear_out(services: Arc<Services>, turns: Arc<Turns>) {
    loop {
        if let Err(error) = erase_expired(&services, &turns).await {
            tracing::warn!("old turns were not cleared out: {error}");
        }
        for _ in 0..60 {
            services.store.finish_scrubbing().await.ok();
            tokio::time::sleep(Duration::from_secs(60)).await;
        }
    }
}

async fn erase_expired(services: &Services, turns: &Turns) -> Result<()> {
    let config = services.settings.get();
    let ago = |time: SignedDuration| {
        Timestamp::now()
            .saturating_sub(time)
            .unwrap_or(Timestamp::MIN)
    };
    if let Some(days) = config.history.keep_days {
        let kept = SignedDuration::from_hours(24 * i64::from(days.get()));
        turns.erase(Erase::Before(ago(kept))).await?;
    }
    let reach = SignedDuration::from_secs(config.limits.catch_up.0.as_secs().cast_signed());
    Ok(services
        .store
        .prune_dismissed(ago(reach + DISMISSAL_MARGIN))
        .await?)
}
