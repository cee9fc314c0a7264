//! One model on its hosts, and the waiting for a turn on them.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::host::{self, Findings, Host, Outage, Profile};
use super::scheduler::Scheduler;
use super::{Error, Estimator, Fingerprint, Lease, Ticket};
use crate::config::{self, Config, ConfigError};

/// A wait shorter than this is not worth a word.
const NOTICE_AFTER: Duration = Duration::from_secs(1);

pub struct Pool {
    pub(super) settings: config::Model,
    addresses: Vec<config::Host>,
    pub(super) hosts: Vec<Host>,
    pub(super) scheduler: Mutex<Scheduler<oneshot::Sender<Lease>>>,
    pub(super) estimator: Mutex<Estimator>,
    /// Known once a host has been reached.
    pub(super) profile: OnceLock<Arc<Profile>>,
    pub(super) last_error: Mutex<Option<Error>>,
    pub(super) changed: Notify,
    pub(super) arrived: Notify,
    pub(super) closed: CancellationToken,
}

/// Why somebody is still waiting.
pub enum Wait {
    Place(usize),
    Outage(String),
}

pub struct HostStatus {
    pub address: String,
    pub outage: Option<Outage>,
    pub findings: Findings,
    pub busy: usize,
}

impl Pool {
    pub fn start(config: &Config) -> Result<Arc<Self>, ConfigError> {
        let hosts = Host::all(config)?;
        let pool = Arc::new(Self {
            settings: Self::settings(config),
            addresses: config.ollama.hosts.clone(),
            scheduler: Scheduler::new(
                hosts.iter().map(|host| host.parallel),
                config.model.keep_alive.0,
            )
            .into(),
            hosts,
            estimator: Mutex::default(),
            profile: OnceLock::new(),
            last_error: Mutex::default(),
            changed: Notify::new(),
            arrived: Notify::new(),
            closed: CancellationToken::new(),
        });
        for index in 0..pool.hosts.len() {
            tokio::spawn(
                pool.closed
                    .clone()
                    .run_until_cancelled_owned(host::watch(pool.clone(), index)),
            );
        }
        Ok(pool)
    }

    /// Without what only shapes prompts.
    fn settings(config: &Config) -> config::Model {
        config::Model {
            instructions: String::new(),
            max_steps: 0,
            ..config.model.clone()
        }
    }

    pub(super) fn serves(&self, config: &Config) -> bool {
        self.settings == Self::settings(config) && self.addresses == config.ollama.hosts
    }

    pub fn close(&self) {
        self.closed.cancel();
        self.changed.notify_waiters();
    }

    pub fn known_profile(&self) -> Option<Arc<Profile>> {
        self.profile.get().cloned()
    }

    /// In the server's own words, for the operator.
    pub fn last_error(&self) -> Option<String> {
        self.last_error.lock().as_ref().map(Error::to_string)
    }

    pub fn estimator(&self) -> Estimator {
        self.estimator.lock().clone()
    }

    /// What the model can do. Sits out an outage of up to `patience`.
    pub async fn profile(
        &self,
        patience: Duration,
        notice: impl Fn(Wait),
    ) -> Result<Arc<Profile>, Error> {
        let known = async {
            loop {
                let changed = self.changed.notified();
                match self.known_profile() {
                    Some(profile) => return profile,
                    None => changed.await,
                }
            }
        };
        self.wait(known, patience, notice, || None).await
    }

    /// A turn on a host. Sits out an outage of up to `patience`.
    pub async fn lease(
        self: &Arc<Self>,
        ticket: Ticket,
        patience: Duration,
        notice: impl Fn(Wait),
    ) -> Result<Lease, Error> {
        struct InLine<'a>(&'a Pool, u64);
        impl Drop for InLine<'_> {
            fn drop(&mut self) {
                self.0.scheduler.lock().leave(self.1);
            }
        }
        let (waker, granted) = oneshot::channel();
        let in_line = InLine(self, self.scheduler.lock().join(ticket, waker));
        self.dispatch();
        self.arrived.notify_waiters();
        let place = || Some(self.scheduler.lock().place(in_line.1));
        self.wait(granted, patience, notice, place)
            .await?
            .map_err(|_| Error::Replaced)
    }

    pub fn lease_if_free(self: &Arc<Self>, ticket: Ticket) -> Option<Lease> {
        let (waker, mut granted) = oneshot::channel();
        let arrival = self.scheduler.lock().join(ticket, waker);
        self.dispatch();
        self.scheduler.lock().leave(arrival);
        granted.try_recv().ok()
    }

    async fn wait<T>(
        &self,
        wanted: impl Future<Output = T>,
        patience: Duration,
        notice: impl Fn(Wait),
        place: impl Fn() -> Option<usize>,
    ) -> Result<T, Error> {
        let mut wanted = std::pin::pin!(self.closed.run_until_cancelled(wanted));
        let mut hopeful_at = Instant::now();
        if self.outage().is_some() {
            // The hosts may be back since they were last tried.
            self.hosts.iter().for_each(|host| host.recheck.notify_one());
        }
        loop {
            if let Ok(outcome) = timeout(NOTICE_AFTER, &mut wanted).await {
                return outcome.ok_or(Error::Replaced);
            }
            match self.outage() {
                Some(Outage::Unusable(reason)) => return Err(Error::Outage(reason)),
                Some(outage @ Outage::Down(_)) => {
                    if hopeful_at.elapsed() >= patience {
                        return Err(Error::Unreachable(outage.to_string()));
                    }
                    notice(Wait::Outage(
                        "waiting for the model's server to come back".into(),
                    ));
                    continue;
                }
                Some(under_way) => notice(Wait::Outage(under_way.to_string())),
                None => place()
                    .into_iter()
                    .for_each(|place| notice(Wait::Place(place))),
            }
            hopeful_at = Instant::now();
        }
    }

    /// Unless some host is up: the trouble that is nearest to an end.
    pub fn outage(&self) -> Option<Outage> {
        self.hosts.iter().map(Host::outage).min().flatten()
    }

    pub(super) fn dispatch(self: &Arc<Self>) {
        let admit = || self.scheduler.lock().admit();
        while let Some((waker, seat)) = admit() {
            // If nobody takes it, the lease frees its seat again.
            waker.send(Lease::new(self.clone(), seat)).ok();
        }
    }

    /// Resolves when a host comes or goes, or the pool is replaced.
    pub fn changed(&self) -> impl Future<Output = ()> {
        self.changed.notified()
    }

    pub fn cold_host(&self, head: &Fingerprint) -> Option<usize> {
        self.scheduler.lock().cold_host(head)
    }

    /// Requests that can be served at once.
    pub fn capacity(&self) -> usize {
        self.scheduler.lock().capacity()
    }

    pub fn people_waiting(&self) -> usize {
        self.scheduler.lock().people_waiting()
    }

    pub fn status(&self) -> Vec<HostStatus> {
        let status = |(index, host): (usize, &Host)| HostStatus {
            address: host.address.clone(),
            outage: host.outage(),
            findings: *host.findings.lock(),
            busy: self.scheduler.lock().busy(index),
        };
        self.hosts.iter().enumerate().map(status).collect()
    }

    /// The models that `/model` can choose from, as of the last look.
    pub fn installed(&self) -> Vec<String> {
        let all: std::collections::BTreeSet<_> = self
            .hosts
            .iter()
            .flat_map(|host| host.installed.lock().clone())
            .collect();
        all.into_iter().collect()
    }

    pub async fn look_for_models(&self) {
        futures::future::join_all(self.hosts.iter().map(Host::list_models)).await;
    }
}
