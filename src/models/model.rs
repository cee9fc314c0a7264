//! One model on its hosts, and the waiting for a slot on them.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::backend::Backend;
use super::cloud::Cloud;
use super::host::{Host, HostStatus, Outage};
use super::ollama::Ollama;
use super::queue::Queue;
use super::scheduler::ModelId;
use super::{Error, Lease, Ticket};
use crate::config::{self, Config, ConfigError, OllamaHost, Provider};
use crate::domain::{Activity, Delay, Profile};
use crate::prompt::{Estimator, Fingerprint};

/// A wait shorter than this is not worth a word.
const REPORT_AFTER: Duration = Duration::from_secs(1);

/// Which model to serve, and where. A change to any of it means another [`Model`].
#[derive(Clone, PartialEq)]
pub struct ModelSpec {
    pub settings: config::ModelSettings,
    pub ollama_hosts: Vec<OllamaHost>,
}

impl ModelSpec {
    pub fn chat(config: &Config) -> Self {
        // These two only shape prompts, so changing them must not cost the model its cache.
        let settings = config::ModelSettings {
            instructions: String::new(),
            max_steps: 0,
            ..config.model.clone()
        };
        Self {
            settings,
            ollama_hosts: config.ollama.hosts.clone(),
        }
    }

    fn hosts(&self) -> Result<Vec<Host>, ConfigError> {
        let provider = self.settings.provider();
        if provider != Provider::Ollama {
            let cloud = Cloud::new(provider, self.settings.base_url.as_ref())?;
            let url = cloud.address.clone();
            return Ok(vec![Host::new(
                Backend::Cloud(cloud.into()),
                url,
                self.settings.parallel,
            )]);
        }
        let host = |host: &OllamaHost| {
            let backend = Backend::Ollama(Ollama::new(&host.url)?.into());
            Ok(Host::new(backend, host.url.clone(), host.parallel))
        };
        self.ollama_hosts.iter().map(host).collect()
    }
}

pub struct Model {
    pub(super) spec: ModelSpec,
    pub(super) hosts: Vec<Host>,
    /// Known once a host has been reached.
    pub(super) profile: OnceLock<Arc<Profile>>,
    pub(super) estimator: Mutex<Estimator>,
    pub(super) last_error: Mutex<Option<Error>>,
    pub(super) retired: CancellationToken,
    id: ModelId,
    queue: Queue,
    hosts_changed: Notify,
}

impl Model {
    pub(super) fn new(queue: Queue, spec: ModelSpec) -> Result<Self, ConfigError> {
        let hosts = spec.hosts()?;
        let slots = hosts
            .iter()
            .map(|host| (host.url.to_string(), host.parallel));
        let id = queue.change(|scheduler| scheduler.add_model(slots, spec.settings.keep_alive.0));
        Ok(Self {
            spec,
            hosts,
            profile: OnceLock::new(),
            estimator: Mutex::default(),
            last_error: Mutex::default(),
            retired: CancellationToken::new(),
            id,
            queue,
            hosts_changed: Notify::new(),
        })
    }

    pub(super) fn retire(&self) {
        self.retired.cancel();
        self.hosts_changed.notify_waiters();
    }

    pub(super) fn set_outage(&self, host: usize, outage: Option<Outage>) {
        let is_up = outage.is_none();
        if self.hosts[host].set_outage(outage) {
            self.queue
                .change(|scheduler| scheduler.set_up(self.id, host, is_up));
            self.hosts_changed.notify_waiters();
        }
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

    /// Unless some host is up: the outage that is nearest to its end.
    pub fn outage(&self) -> Option<Outage> {
        self.hosts.iter().map(Host::outage).min().flatten()
    }

    pub fn host_statuses(&self) -> Vec<HostStatus> {
        self.hosts.iter().map(Host::status).collect()
    }

    /// What its hosts have installed. One that takes longer than `patience` to say so counts with
    /// what it had last time.
    pub async fn installed(&self, patience: Duration) -> BTreeSet<String> {
        let refreshes = self.hosts.iter().map(Host::refresh_installed);
        timeout(patience, futures::future::join_all(refreshes))
            .await
            .ok();
        self.hosts.iter().flat_map(Host::installed).collect()
    }

    /// What the model can do. Sits out an outage of up to `patience`, and says why it waits.
    pub async fn profile(
        &self,
        patience: Duration,
        report: impl Fn(Activity),
    ) -> Result<Arc<Profile>, Error> {
        let known = async {
            loop {
                let changed = self.hosts_changed.notified();
                match self.known_profile() {
                    Some(profile) => return profile,
                    None => changed.await,
                }
            }
        };
        self.wait(known, patience, report, || Activity::Working)
            .await
    }

    /// A slot on one of its hosts. Sits out an outage of up to `patience`, and says why it waits.
    pub async fn lease(
        self: &Arc<Self>,
        ticket: Ticket,
        patience: Duration,
        report: impl Fn(Activity),
    ) -> Result<Lease, Error> {
        let (waiting, granted) = self.queue.join(self.id, ticket);
        let queued = || Activity::Queued(waiting.position());
        let slot = self.wait(granted, patience, report, queued).await?;
        Ok(Lease::new(self.clone(), slot.map_err(|_| Error::Replaced)?))
    }

    pub fn lease_if_free(self: &Arc<Self>, ticket: Ticket) -> Option<Lease> {
        let (_waiting, mut granted) = self.queue.join(self.id, ticket);
        Some(Lease::new(self.clone(), granted.try_recv().ok()?))
    }

    /// Awaits `wanted`, and reports once a second what stands in the way: an outage, or else
    /// `usual_reason`.
    async fn wait<T>(
        &self,
        wanted: impl Future<Output = T>,
        patience: Duration,
        report: impl Fn(Activity),
        usual_reason: impl Fn() -> Activity,
    ) -> Result<T, Error> {
        let mut wanted = pin!(self.retired.run_until_cancelled(wanted));
        if self.outage().is_some() {
            // The hosts may be back since they were last tried.
            for host in &self.hosts {
                host.recheck.notify_one();
            }
        }
        let mut down_since = Instant::now();
        loop {
            if let Ok(outcome) = timeout(REPORT_AFTER, &mut wanted).await {
                return outcome.ok_or(Error::Replaced);
            }
            let activity = match self.outage() {
                Some(Outage::Unusable(reason)) => return Err(Error::Unusable(reason)),
                Some(Outage::Down(reason)) if down_since.elapsed() >= patience => {
                    return Err(Error::Unreachable(reason));
                }
                Some(Outage::Down(_)) => Activity::Delayed(Delay::HostDown),
                Some(Outage::Preparing(delay)) => Activity::Delayed(delay),
                None => usual_reason(),
            };
            if activity != Activity::Delayed(Delay::HostDown) {
                down_since = Instant::now();
            }
            report(activity);
        }
    }

    /// Resolves when a host comes or goes, or the model is replaced.
    pub fn hosts_changed(&self) -> impl Future<Output = ()> {
        self.hosts_changed.notified()
    }

    /// Resolves when a summary or a warm-up would be in no turn's way, or the model is replaced.
    pub async fn room_for_upkeep(&self) {
        let room = self
            .queue
            .until(|scheduler| scheduler.has_room_for_upkeep(self.id));
        self.retired.run_until_cancelled(room).await;
    }

    /// Resolves when a slot is free, or the model is replaced.
    pub async fn free_slot(&self) {
        let free = self
            .queue
            .until(|scheduler| scheduler.has_free_slot(self.id));
        self.retired.run_until_cancelled(free).await;
    }

    /// A host that is up and has never been given this head.
    pub fn cold_host(&self, head: &Fingerprint) -> Option<usize> {
        self.queue
            .read(|scheduler| scheduler.cold_host(self.id, head))
    }
}

impl Drop for Model {
    /// Each lease holds its model, so no slot is in use by now.
    fn drop(&mut self) {
        self.queue
            .change(|scheduler| scheduler.remove_model(self.id));
    }
}
