//! Keeps one server running: starts it, follows its lists, and restarts it when it fails.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use parking_lot::Mutex;
use rmcp::{Peer, RoleClient};
use tokio::sync::{Notify, RwLock, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::client::Handler;
use super::connect::{self, Connection, StderrTail};
use super::listing::{self, Listing};
use super::oauth::Logins;
use crate::config::{self, Settings, secrets};
use crate::prompt::ToolError;
use crate::prompt::builtins::READ_RESOURCE;
use crate::text;
use crate::tools::{Catalog, policy};

/// A server that has run this long starts its back-off afresh.
const STABLE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq)]
pub enum ServerStatus {
    Starting,
    Running,
    /// Why, with the end of what it wrote to stderr.
    Failed(String),
    Disabled,
}

impl ServerStatus {
    pub fn word(&self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Running => "running",
            Self::Failed(_) => "failed",
            Self::Disabled => "turned off",
        }
    }
}

#[derive(Clone, Debug)]
enum State {
    Starting,
    Ready(Peer<RoleClient>),
    Failed(String),
    Disabled,
}

pub struct Server {
    pub name: String,
    pub(super) launch: config::ServerSettings,
    pub(super) settings: Settings,
    pub(super) client: Handler,
    /// Held for reading by each request in flight.
    pub(super) in_use: RwLock<()>,
    state: watch::Sender<State>,
    last_failure: Mutex<Option<String>>,
    /// Outlasts a crash, so that the prompt's head stays as it is.
    listing: Mutex<Arc<Listing>>,
    exposure: Mutex<Option<String>>,
    catalog: watch::Sender<Option<Arc<Catalog>>>,
    needed: Notify,
    stopping: CancellationToken,
    stopped: CancellationToken,
}

impl Server {
    pub(in crate::tools) fn new(
        name: &str,
        launch: &config::ServerSettings,
        settings: Settings,
        catalog: watch::Sender<Option<Arc<Catalog>>>,
    ) -> Self {
        Self {
            name: name.into(),
            launch: launch.clone(),
            settings,
            client: Handler::default(),
            in_use: RwLock::default(),
            state: watch::Sender::new(State::Starting),
            last_failure: Mutex::default(),
            listing: Mutex::default(),
            exposure: Mutex::default(),
            catalog,
            needed: Notify::new(),
            stopping: CancellationToken::new(),
            stopped: CancellationToken::new(),
        }
    }

    /// One that is being started again still counts as failed.
    pub fn status(&self) -> ServerStatus {
        match &*self.state.borrow() {
            State::Starting => self
                .last_failure
                .lock()
                .clone()
                .map_or(ServerStatus::Starting, ServerStatus::Failed),
            State::Ready(_) => ServerStatus::Running,
            State::Failed(reason) => ServerStatus::Failed(reason.clone()),
            State::Disabled => ServerStatus::Disabled,
        }
    }

    pub(super) fn peer_if_running(&self) -> Option<Peer<RoleClient>> {
        match &*self.state.borrow() {
            State::Ready(peer) => Some(peer.clone()),
            _ => None,
        }
    }

    pub fn listing(&self) -> Arc<Listing> {
        self.listing.lock().clone()
    }

    /// What of the bot's own this server can reach, if anything.
    pub fn exposure(&self) -> Option<String> {
        self.exposure.lock().clone()
    }

    /// What the operator should know about a server that may well be running.
    pub fn warnings(&self) -> Vec<String> {
        let listing = self.listing();
        let mut titles: Vec<_> = listing
            .tools
            .iter()
            .map(|tool| tool.name.as_ref())
            .collect();
        titles.push(READ_RESOURCE);
        let config = self.settings.get();
        let rules = config
            .mcp
            .servers
            .get(&self.name)
            .filter(|_| !listing.tools.is_empty());
        let unmatched = rules
            .into_iter()
            .flat_map(|rules| policy::unmatched_patterns(rules, &titles));
        let unmatched = unmatched.map(|pattern| {
            format!(
                "no tool is called {pattern}; the nearest is {}",
                text::nearest(pattern, titles.clone())[0]
            )
        });
        let exposed = self.exposure().map(|what| {
            format!(
                "it is given a folder that holds {what}, so its tools ask first; give it a \
                folder of its own"
            )
        });
        exposed.into_iter().chain(unmatched).collect()
    }

    pub(in crate::tools) fn set_exposure(&self, exposure: Option<String>) {
        *self.exposure.lock() = exposure;
    }

    pub(in crate::tools) fn is_started_as(&self, other: &config::ServerSettings) -> bool {
        self.launch.without_rules() == other.without_rules()
    }

    /// Waits until it has started or failed to.
    pub async fn started(&self) {
        let mut states = self.state.subscribe();
        states
            .wait_for(|state| !matches!(state, State::Starting))
            .await
            .ok();
    }

    /// The running server. One that is down gets another start first.
    pub(super) async fn peer(&self) -> Result<Peer<RoleClient>, ToolError> {
        let down = |why: &str| ToolError::ServerDown {
            server: self.name.clone(),
            why: why.into(),
        };
        let mut states = self.state.subscribe();
        let mut restarted = false;
        loop {
            match &*states.borrow_and_update() {
                State::Ready(peer) if !peer.is_transport_closed() => return Ok(peer.clone()),
                State::Failed(reason) if restarted => return Err(down(reason)),
                State::Failed(_) => self.needed.notify_one(),
                State::Disabled => return Err(down("it is turned off")),
                State::Starting => restarted = true,
                State::Ready(_) => {}
            }
            let was_down = matches!(*states.borrow(), State::Failed(_));
            states.changed().await.ok();
            restarted |= was_down;
        }
    }

    pub(in crate::tools) fn stop(&self) {
        self.stopping.cancel();
    }

    /// Stops it once its calls have ended.
    pub(in crate::tools) async fn retire(&self) {
        timeout(self.settings.get().limits.tool_call.0, self.in_use.write())
            .await
            .ok();
        self.stop();
        self.stopped.cancelled().await;
    }

    /// Runs until it is stopped. The server that it replaces goes first, as both may want the same
    /// port or file.
    pub(in crate::tools) async fn supervise(self: Arc<Self>, replaced: Option<Arc<Self>>) {
        let _stopped = self.stopped.clone().drop_guard();
        if let Some(replaced) = replaced {
            if !self.launch.disabled {
                self.publish(replaced.listing());
            }
            self.stopping.run_until_cancelled(replaced.retire()).await;
            replaced.stop();
        }
        let back_off = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(500))
            .without_max_times();
        let back_off = back_off.with_max_delay(Duration::from_secs(300));
        let mut delays = back_off.build();
        while !self.launch.disabled && !self.stopping.is_cancelled() {
            self.state.send_replace(State::Starting);
            let began = Instant::now();
            let Some(reason) = self.run_once().await else {
                break;
            };
            if self.last_failure.lock().replace(reason.clone()).as_ref() != Some(&reason) {
                tracing::warn!("MCP server {}: {reason}", self.name);
            }
            self.state.send_replace(State::Failed(reason));
            if began.elapsed() > STABLE {
                delays = back_off.build();
            }
            let wanted = async {
                tokio::select! {
                    () = self.needed.notified() => {}
                    () = self.new_login() => {}
                    () = self.stopping.cancelled() => {}
                }
            };
            timeout(delays.next().unwrap_or_default(), wanted)
                .await
                .ok();
        }
        self.state.send_replace(State::Disabled);
    }

    async fn new_login(&self) {
        match Logins::of(&self.launch, &self.settings.get()) {
            Some(logins) => logins.renewed().await,
            None => std::future::pending().await,
        }
    }

    /// Says why it failed, unless it was told to stop.
    async fn run_once(&self) -> Option<String> {
        let stderr = StderrTail::default();
        let limit = self.settings.get().limits.server_start;
        let too_slow = || format!("it did not start within {limit}");
        let opened = self
            .stopping
            .run_until_cancelled(timeout(limit.0, connect::open(self, &stderr)))
            .await?;
        let reason = match opened.unwrap_or_else(|_| Err(too_slow())) {
            Ok(connection) => self.serve(connection, limit.0).await?,
            Err(reason) => reason,
        };
        Some(
            secrets::redact(&format!("{reason}\n{}", stderr.end().await))
                .trim()
                .into(),
        )
    }

    async fn serve(&self, connection: Connection, start_limit: Duration) -> Option<String> {
        let Connection { service, processes } = connection;
        let peer = service.peer().clone();
        let cancel = service.cancellation_token();
        let mut ended = std::pin::pin!(service.waiting());
        let reason = tokio::select! {
            _ = &mut ended => return Some("it stopped".into()),
            reason = self.follow(&peer, start_limit) => Some(reason),
            () = listing::listen(&peer, &self.client.lists_changed) => None,
            () = self.stopping.cancelled() => None,
        };
        // Its input is closed, and what is still running a moment later is told to end and then
        // killed.
        cancel.cancel();
        if timeout(Duration::from_secs(1), &mut ended).await.is_err() {
            processes.terminate();
            timeout(Duration::from_secs(2), ended).await.ok();
        }
        reason
    }

    /// Lists what the server has whenever that may have changed, which also shows that it is alive.
    async fn follow(&self, peer: &Peer<RoleClient>, mut limit: Duration) -> String {
        loop {
            let mut listed = timeout(limit, Listing::fetch(peer)).await;
            if listed.is_err() && self.in_use.try_write().is_err() {
                // Some servers do one thing at a time, so the calls in flight get to end first.
                let _alone = self.in_use.write().await;
                listed = timeout(limit, Listing::fetch(peer)).await;
            }
            match listed {
                Ok(Ok(listing)) => self.publish(listing.into()),
                Ok(Err(error)) => return connect::explain(self, &error),
                Err(_) => return "it stopped responding".into(),
            }
            if self.status() != ServerStatus::Running {
                tracing::info!(
                    "MCP server {} is ready, with {}",
                    self.name,
                    text::count(self.listing().tools.len(), "tool")
                );
                for warning in self.warnings() {
                    tracing::warn!("MCP server {}: {warning}", self.name);
                }
                *self.last_failure.lock() = None;
                self.state.send_replace(State::Ready(peer.clone()));
            }
            self.client.lists_changed.notified().await;
            // Changes come in bursts.
            sleep(Duration::from_millis(50)).await;
            limit = limit.min(self.call_limit().0.max(Duration::from_secs(2)));
        }
    }

    pub(super) fn call_limit(&self) -> config::Period {
        let config = self.settings.get();
        config
            .mcp
            .servers
            .get(&self.name)
            .and_then(|rules| rules.timeout)
            .unwrap_or(config.limits.tool_call)
    }

    fn publish(&self, listing: Arc<Listing>) {
        if std::mem::replace(&mut *self.listing.lock(), listing.clone()) != listing {
            self.catalog.send_replace(None);
        }
    }
}
