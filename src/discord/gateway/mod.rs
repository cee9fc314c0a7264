//! The connection that events come over.
//!
//! serenity's types describe the events, but the loop is our own. Its shard can be read only by its
//! own runner, which spins on some close codes, has no time limits, and logs in when it pleases.

mod event;
mod login_gate;
mod shard;
mod socket;

use std::collections::HashSet;
use std::time::Duration;

use futures::future::select_all;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

pub use self::event::Event;
use self::login_gate::LoginGate;
use self::shard::Shard;
use self::socket::Exit;
use super::client::{Client, bad_token};
use super::rest::ErrorKind;
use crate::config::ConfigError;

/// Discord does not say when the Message Content intent is turned on, or a team changes.
const CHECK_APPLICATION_EVERY: Duration = Duration::from_secs(60);
/// The least time between two checks.
const LEAST_CHECK_GAP: Duration = Duration::from_secs(5);

/// Whether the bot is connected, for whoever watches its health.
#[derive(Default)]
pub struct ConnectionState(Mutex<Shards>);

#[derive(Default)]
struct Shards {
    wanted: u32,
    connected: HashSet<u32>,
}

impl ConnectionState {
    pub fn is_connected(&self) -> bool {
        let shards = self.0.lock();
        shards.wanted > 0 && shards.connected.len() == shards.wanted as usize
    }

    fn set_shard_count(&self, wanted: u32) {
        *self.0.lock() = Shards {
            wanted,
            connected: HashSet::new(),
        };
    }

    fn set_connected(&self, shard: u32, is_connected: bool) {
        let connected = &mut self.0.lock().connected;
        if is_connected {
            connected.insert(shard);
        } else {
            connected.remove(&shard);
        }
    }
}

/// Stays connected until `closing` is cancelled, or Discord turns the bot away for good.
/// `on_intent` is told each time that the Message Content intent is turned on or off.
pub async fn run(
    client: &Client,
    state: &ConnectionState,
    on_event: &dyn Fn(Event),
    on_intent: impl Fn(bool),
    closing: &CancellationToken,
) -> Result<(), ConfigError> {
    let logins = LoginGate::new(&client.rest);
    let mut reads_content = client.application().reads_content;
    loop {
        let Some(gateway) = closing.run_until_cancelled(logins.gateway_info()).await else {
            return Ok(());
        };
        let gateway = gateway?;
        let count = gateway.shards.max(1);
        state.set_shard_count(count);

        // When one shard has to start afresh, so do all: they share their number and their intents.
        let ending = closing.child_token();
        let shard = |id| Shard {
            id,
            count,
            url: &gateway.url,
            token: client.rest.token(),
            reads_content,
            logins: &logins,
            state,
            on_event,
            closing: &ending,
        };
        let mut shards = select_all((0..count).map(|id| Box::pin(shard(id).run())));
        let (exit, others) = tokio::select! {
            (exit, _, others) = &mut shards => (exit, others),
            exit = until_intent_changes(client, reads_content) => (exit, shards.into_inner()),
        };
        ending.cancel();
        futures::future::join_all(others).await;
        match exit {
            Exit::Closed => return Ok(()),
            Exit::Fatal(error) => return Err(error),
            Exit::Restart(why) => tracing::warn!("{why}; will connect to Discord again"),
        }

        if let Some(Err(error)) = closing
            .run_until_cancelled(client.refresh_application())
            .await
        {
            tracing::warn!("{error}");
        }
        if client.application().reads_content != reads_content {
            reads_content = !reads_content;
            on_intent(reads_content);
        }
    }
}

async fn until_intent_changes(client: &Client, reads_content: bool) -> Exit {
    loop {
        timeout(
            CHECK_APPLICATION_EVERY,
            client.recheck_application.notified(),
        )
        .await
        .ok();
        match client.refresh_application().await {
            Err(error) if error.kind == ErrorKind::BadToken => return Exit::Fatal(bad_token()),
            Err(error) => tracing::debug!("{error}"),
            Ok(()) if client.application().reads_content == reads_content => {}
            Ok(()) => return Exit::Restart("the Message Content intent has changed".into()),
        }
        sleep(LEAST_CHECK_GAP).await;
    }
}
