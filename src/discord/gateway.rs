//! The connection that events come over, kept up without using up the day's logins.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serenity::all::{
    BotGateway, ConnectionStage, GatewayError, GatewayIntents, SessionStartLimit, ShardManager,
};
use serenity::client::ClientBuilder;
use serenity::http::Route;
use tokio::time::{sleep, timeout};

use super::events::Events;
use super::link::{bad_token, fatal_if_refused};
use super::rest::Call;
use super::{Bot, Link};
use crate::config::ConfigError;

/// serenity can log in every five seconds for ever, which would be sixty logins between two looks.
const LOOK_EVERY: Duration = Duration::from_secs(300);
/// Of 1,000 a day. Past them all, Discord resets the token.
const LOGINS_IN_RESERVE: u64 = 200;

/// Whether the bot is connected, for whoever watches its health.
#[derive(Default)]
pub struct Presence(Mutex<Option<Arc<ShardManager>>>);

impl Presence {
    pub async fn is_connected(&self) -> bool {
        let Some(shards) = self.0.lock().clone() else {
            return false;
        };
        let runners = shards.runners.lock().await;
        !runners.is_empty()
            && runners
                .values()
                .all(|runner| runner.stage == ConnectionStage::Connected)
    }

    pub(super) async fn disconnect(&self) {
        let shards = self.0.lock().take();
        if let Some(shards) = shards {
            timeout(Duration::from_secs(2), shards.shutdown_all())
                .await
                .ok();
        }
    }
}

/// Returns only what the operator must mend.
pub(super) async fn stay_connected(bot: &Arc<Bot>, presence: &Presence) -> anyhow::Error {
    loop {
        match connect(bot, presence).await {
            Err(error) if error.is::<ConfigError>() => return error,
            Err(error) => tracing::warn!("{error}; will connect again"),
            Ok(()) => {}
        }
        presence.disconnect().await;
        sleep(Duration::from_secs(5)).await;
        if let Err(error) = bot.link.refresh().await {
            tracing::warn!("{error}");
        }
    }
}

async fn connect(bot: &Arc<Bot>, presence: &Presence) -> anyhow::Result<()> {
    let advice = advice(&bot.link).await?;
    let wait = wait_before_login(&advice.session_start_limit, advice.shards);
    if !wait.is_zero() {
        let left = advice.session_start_limit.remaining;
        tracing::warn!(
            "only {left} of today's Discord logins are left; waiting {}",
            crate::text::duration(wait)
        );
        sleep(wait).await;
    }
    let mut intents = GatewayIntents::GUILDS
        | GatewayIntents::GUILD_MESSAGES
        | GatewayIntents::DIRECT_MESSAGES
        | GatewayIntents::GUILD_MESSAGE_TYPING
        | GatewayIntents::DIRECT_MESSAGE_TYPING;
    intents.set(
        GatewayIntents::MESSAGE_CONTENT,
        bot.link.application().reads_content,
    );
    let builder = ClientBuilder::new_with_http(bot.link.rest.another_http(), intents);
    let mut client = builder.raw_event_handler(Events(bot.clone())).await?;
    *client.ws_url.lock().await = advice.url;
    *presence.0.lock() = Some(client.shard_manager.clone());
    tokio::select! {
        ended = client.start_shards(advice.shards.max(1)) => match ended {
            Err(serenity::Error::Gateway(GatewayError::InvalidAuthentication)) => Err(bad_token()),
            ended => Ok(ended?),
        },
        stuck = until_stuck(&bot.link, presence, advice.shards) => stuck,
    }
}

async fn advice(link: &Link) -> anyhow::Result<BotGateway> {
    link.rest
        .insist(Call::get(Route::GatewayBot))
        .await
        .map_err(fatal_if_refused)
}

/// Resolves when serenity's own reconnecting cannot help: Discord wants more shards, or logins are running out.
async fn until_stuck(link: &Link, presence: &Presence, shards: u32) -> anyhow::Result<()> {
    loop {
        sleep(LOOK_EVERY).await;
        link.refresh().await.ok();
        match advice(link).await {
            Err(error) if error.is::<ConfigError>() => return Err(error),
            Ok(now)
                if now.shards <= shards
                    && now.session_start_limit.remaining >= LOGINS_IN_RESERVE => {}
            Ok(_) if !presence.is_connected().await => return Ok(()),
            _ => {}
        }
    }
}

/// The last logins are spread over what is left of the day, however often the process is restarted.
fn wait_before_login(limit: &SessionStartLimit, shards: u32) -> Duration {
    let starts = limit.remaining.saturating_sub(LOGINS_IN_RESERVE / 2) / u64::from(shards.max(1));
    if limit.remaining >= LOGINS_IN_RESERVE {
        Duration::ZERO
    } else {
        Duration::from_millis(limit.reset_after / starts.max(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_restart_loop_never_uses_up_the_days_logins() {
        let day = serde_json::json!({"total": 1000, "remaining": 1000, "reset_after": 86_400_000, "max_concurrency": 1});
        let mut limit: SessionStartLimit = serde_json::from_value(day).unwrap();
        while limit.reset_after > 0 {
            let wait = wait_before_login(&limit, 1) + Duration::from_secs(1);
            limit.reset_after = limit.reset_after.saturating_sub(wait.as_millis() as u64);
            limit.remaining -= 1;
        }
        assert!(limit.remaining >= 90);
    }
}
