//! Every login passes through here. Discord allows 1,000 a day, and then resets the token.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use serenity::all::{BotGateway, SessionStartLimit};
use serenity::http::Route;
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::{Instant, sleep, sleep_until};

use crate::config::ConfigError;
use crate::discord::client::bad_token;
use crate::discord::rest::{ErrorKind, Request, Rest};
use crate::text;

/// With fewer left than this, logins are spread over the rest of the day. Half of this
/// reserve is never used.
const IN_RESERVE: u64 = 200;
/// Discord takes one login in this time, from any bot that is not huge.
const LOGIN_GAP: Duration = Duration::from_secs(5);

pub struct LoginGate<'a> {
    rest: &'a Rest,
    /// Held while a shard waits for its login, so that shards log in one by one.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    last_login: Option<Instant>,
    /// What Discord said just now, with no login since.
    fresh_limit: Option<SessionStartLimit>,
}

/// To be dropped once the login has been sent. The gap to the next one counts from then.
pub struct LoginPermit<'a>(MutexGuard<'a, State>);

impl Drop for LoginPermit<'_> {
    fn drop(&mut self) {
        self.0.last_login = Some(Instant::now());
    }
}

impl<'a> LoginGate<'a> {
    pub fn new(rest: &'a Rest) -> Self {
        Self {
            rest,
            state: Mutex::default(),
        }
    }

    /// Where to connect, and with how many shards.
    pub async fn gateway_info(&self) -> Result<BotGateway, ConfigError> {
        let gateway = self.fetch().await?;
        self.state.lock().await.fresh_limit = Some(gateway.session_start_limit.clone());
        Ok(gateway)
    }

    /// Resolves when one login may be made.
    pub async fn permit(&self) -> Result<LoginPermit<'_>, ConfigError> {
        let mut state = self.state.lock().await;
        if let Some(last) = state.last_login {
            sleep_until(last + LOGIN_GAP).await;
        }
        let limit = match state.fresh_limit.take() {
            Some(limit) => limit,
            None => self.fetch().await?.session_start_limit,
        };
        let wait = wait_before_login(&limit);
        if !wait.is_zero() {
            tracing::warn!(
                "only {} of today's Discord logins are left; waiting {}",
                limit.remaining,
                text::duration(wait)
            );
            sleep(wait).await;
        }
        Ok(LoginPermit(state))
    }

    /// Tries until Discord answers, or refuses the token.
    async fn fetch(&self) -> Result<BotGateway, ConfigError> {
        let delays = ExponentialBuilder::new()
            .with_max_delay(Duration::from_secs(30))
            .without_max_times();
        (|| self.rest.send_with_retry(Request::get(Route::GatewayBot)))
            .retry(delays)
            .when(|error| error.kind != ErrorKind::BadToken)
            .notify(|error, _| tracing::warn!("{error}; will keep trying"))
            .await
            .map_err(|_| bad_token())
    }
}

/// Discord keeps the count, so this holds however often the process is restarted.
fn wait_before_login(limit: &SessionStartLimit) -> Duration {
    if limit.remaining >= IN_RESERVE {
        return Duration::ZERO;
    }
    let usable = limit.remaining.saturating_sub(IN_RESERVE / 2);
    Duration::from_millis(limit.reset_after / usable.max(1))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_restart_loop_never_uses_up_the_days_logins() {
        let day = json!({
            "total": 1000, "remaining": 1000, "reset_after": 86_400_000, "max_concurrency": 1,
        });
        let mut limit: SessionStartLimit = serde_json::from_value(day).unwrap();
        while limit.reset_after > 0 {
            let wait = wait_before_login(&limit) + Duration::from_secs(1);
            limit.reset_after = limit.reset_after.saturating_sub(wait.as_millis() as u64);
            limit.remaining -= 1;
        }
        assert!(limit.remaining >= 90);
    }
}
