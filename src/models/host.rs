//! Keeps an eye on one host: is it there, has it the model, and how well does it run it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::cloud::Cloud;
use super::ollama::{self, Ollama};
use super::{Error, Pool, Wanted};
use crate::config::{self, Config, ConfigError, Provider, Think};

/// What the model in use can do.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    pub name: String,
    pub context: usize,
    pub tools: bool,
    pub vision: bool,
    pub thinking: bool,
    /// Whether its cache lasts, and filling it costs no money.
    pub worth_warming: bool,
    /// The tokens that end its turns.
    pub stops: Vec<String>,
}

/// What goes with a prompt. What shapes the model's memory is the same in every request, or Ollama would reload.
pub struct Request<'a> {
    pub model: &'a str,
    pub context: usize,
    pub temperature: Option<f64>,
    pub most_tokens: Option<usize>,
    pub words_only: bool,
    pub think: Think,
    pub keep_alive: Duration,
    pub silence: Duration,
}

impl Profile {
    pub(super) fn request(
        &self,
        settings: &config::Model,
        wanted: Wanted,
        silence: Duration,
    ) -> Request<'_> {
        Request {
            model: &self.name,
            context: self.context,
            temperature: settings.temperature,
            most_tokens: if let Wanted::AtMost(most) = wanted {
                Some(most)
            } else {
                settings.max_tokens.map(usize::from)
            },
            words_only: wanted == Wanted::WordsOnly,
            think: if self.thinking {
                settings.think
            } else {
                Think::Switch(false)
            },
            keep_alive: settings.keep_alive.0,
            silence,
        }
    }
}

/// Why a host cannot serve, the most hopeful first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outage {
    Pulling {
        model: String,
        done: u64,
        total: u64,
    },
    Connecting,
    Down(String),
    /// Waiting will not help.
    Unusable(String),
}

impl fmt::Display for Outage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Pulling { model, done, total } => {
                write!(f, "downloading {model}: {}%", done * 100 / total.max(&1))
            }
            Self::Connecting => f.write_str("connecting to the model's server"),
            Self::Down(reason) | Self::Unusable(reason) => f.write_str(reason),
        }
    }
}

/// What makes a host slow. None until it has been looked into.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Findings {
    /// How much of the model is on the GPU, in percent.
    pub on_gpu: Option<u64>,
    pub template_keeps_cache: Option<bool>,
}

impl Findings {
    pub fn warnings(self) -> Vec<String> {
        let placement = match self.on_gpu {
            Some(0) => Some("the model runs on the CPU, which is slow".into()),
            Some(share @ ..100) => Some(format!(
                "the model has spilled to the CPU ({share}% is on the GPU); a smaller model or context would be much faster"
            )),
            _ => None,
        };
        let template = (self.template_keeps_cache == Some(false)).then(|| {
            "the model's template defeats the prompt cache, so every question rereads the tools; qwen3's does not"
                .into()
        });
        placement.into_iter().chain(template).collect()
    }
}

pub(super) enum Backend {
    Ollama(Ollama),
    Cloud(Box<Cloud>),
}

pub(super) struct Host {
    pub backend: Backend,
    pub address: String,
    pub parallel: usize,
    pub findings: Mutex<Findings>,
    pub installed: Mutex<Vec<String>>,
    pub reading_speed: Mutex<f64>,
    pub recheck: Notify,
    outage: Mutex<Option<Outage>>,
}

impl Host {
    pub fn all(config: &Config) -> Result<Vec<Self>, ConfigError> {
        match config
            .model
            .name
            .as_ref()
            .map_or(Provider::Ollama, |name| name.provider)
        {
            Provider::Ollama => (config.ollama.hosts.iter())
                .map(|host| {
                    Ok(Self::new(
                        Backend::Ollama(Ollama::new(&host.url)?),
                        &host.url,
                        host.parallel,
                    ))
                })
                .collect(),
            provider => {
                let cloud = Cloud::new(provider, config.model.base_url.as_ref())?;
                let address = cloud.address.clone();
                Ok(vec![Self::new(
                    Backend::Cloud(cloud.into()),
                    &address,
                    config.model.parallel,
                )])
            }
        }
    }

    fn new(backend: Backend, address: &url::Url, parallel: usize) -> Self {
        Self {
            backend,
            address: address.origin().ascii_serialization(),
            parallel,
            findings: Mutex::default(),
            installed: Mutex::default(),
            reading_speed: 300.0.into(),
            recheck: Notify::new(),
            outage: Some(Outage::Connecting).into(),
        }
    }

    pub fn outage(&self) -> Option<Outage> {
        self.outage.lock().clone()
    }

    pub async fn list_models(&self) {
        if let Backend::Ollama(ollama) = &self.backend
            && let Ok(models) = ollama.installed().await
        {
            *self.installed.lock() = models.into_iter().map(|model| model.name).collect();
        }
    }
}

impl Pool {
    pub(super) fn set_outage(self: &Arc<Self>, index: usize, outage: Option<Outage>) {
        let host = &self.hosts[index];
        let before = std::mem::replace(&mut *host.outage.lock(), outage.clone());
        let tenths = |outage: &Option<Outage>| match outage {
            Some(Outage::Pulling { done, total, .. }) => Some(done * 10 / total.max(&1)),
            _ => None,
        };
        match &outage {
            _ if before == outage => return,
            Some(pulling @ Outage::Pulling { .. }) if tenths(&before) != tenths(&outage) => {
                tracing::info!("{pulling}")
            }
            Some(Outage::Down(reason)) => {
                tracing::warn!("Ollama at {}: {reason}; will keep trying", host.address)
            }
            Some(Outage::Unusable(reason)) => {
                tracing::error!("Ollama at {}: {reason}", host.address)
            }
            _ => {}
        }
        self.scheduler.lock().set_up(index, outage.is_none());
        self.dispatch();
        self.changed.notify_waiters();
    }
}

/// Runs for as long as the pool is in use.
pub(super) async fn watch(pool: Arc<Pool>, index: usize) {
    let host = &pool.hosts[index];
    let Backend::Ollama(ollama) = &host.backend else {
        let config::Model {
            name,
            context,
            vision,
            ..
        } = pool.settings.clone();
        let name = name.map(|name| name.name).unwrap_or_default();
        pool.profile.get_or_init(|| {
            Profile {
                name,
                context,
                vision,
                tools: true,
                ..Profile::default()
            }
            .into()
        });
        return pool.set_outage(index, None);
    };
    loop {
        let delays = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(250))
            .without_max_times();
        let mut delays = delays.with_max_delay(Duration::from_secs(5)).build();
        let profile = loop {
            let outage = match prepare(&pool, index, ollama).await {
                Ok(profile) => break profile,
                Err(outage) => outage,
            };
            // A failed download is tried again when somebody asks, and seldom otherwise.
            let delay = if let Outage::Unusable(_) = outage {
                Some(Duration::from_secs(300))
            } else {
                delays.next()
            };
            pool.set_outage(index, Some(outage));
            timeout(delay.unwrap_or_default(), host.recheck.notified())
                .await
                .ok();
        };
        tracing::info!(
            "{} is ready at {}, with a context of {} tokens",
            profile.name,
            host.address,
            profile.context
        );
        if !profile.tools {
            tracing::warn!("{} cannot call tools, so it will only chat", profile.name);
        }
        pool.set_outage(index, None);
        host.list_models().await;
        while host.outage().is_none() {
            tokio::select! {
                () = async { inspect(&pool, host, ollama, &profile).await; std::future::pending().await } => {}
                () = host.recheck.notified() => {}
            }
        }
        // Meanwhile the failed step goes to another host, if there is one.
        sleep(Duration::from_secs(if pool.outage().is_none() {
            5
        } else {
            0
        }))
        .await;
    }
}

async fn prepare(pool: &Arc<Pool>, index: usize, ollama: &Ollama) -> Result<Arc<Profile>, Outage> {
    let down = |error: Error| Outage::Down(error.to_string());
    let name = match (pool.known_profile(), &pool.settings.name) {
        (Some(profile), _) => profile.name.clone(),
        (None, Some(configured)) => configured.name.clone(),
        (None, None) => ollama
            .best_installed()
            .await
            .map_err(down)?
            .unwrap_or(ollama::DEFAULT_MODEL.into()),
    };
    let shown =
        match ollama.show(&name).await {
            Err(Error::Missing) => {
                let progress = |done, total| {
                    pool.set_outage(
                        index,
                        Some(Outage::Pulling {
                            model: name.clone(),
                            done,
                            total,
                        }),
                    )
                };
                ollama.pull(&name, progress).await.map_err(|error| match error {
                Error::Unreachable(_) => down(error),
                _ => Outage::Unusable(format!(
                    "The model {name} is not installed and could not be downloaded ({error}). \
                     Check its name, or choose another."
                )),
            })?;
                ollama.show(&name).await
            }
            shown => shown,
        };
    let mut found = shown.map_err(down)?;
    found.worth_warming &= pool.settings.keep_alive.0 >= Duration::from_secs(30);
    let profile = pool.profile.get_or_init(|| {
        Profile {
            context: found.context.min(pool.settings.context),
            ..found
        }
        .into()
    });
    // Another host may have chosen another model in the meantime.
    if profile.name == name {
        Ok(profile.clone())
    } else {
        Err(Outage::Connecting)
    }
}

/// Loads the model, but runs no inference, so it leaves the cache alone.
async fn inspect(pool: &Pool, host: &Host, ollama: &Ollama, profile: &Profile) {
    let before = *host.findings.lock();
    let request = profile.request(&pool.settings, Wanted::AtMost(1), Duration::from_secs(600));
    let template_keeps_cache = match before.template_keeps_cache {
        None => ollama.template_keeps_cache(&request, profile.tools).await,
        known => known,
    };
    let findings = Findings {
        on_gpu: ollama.share_on_gpu(&profile.name).await,
        template_keeps_cache,
    };
    *host.findings.lock() = findings;
    for warning in findings
        .warnings()
        .iter()
        .filter(|warning| !before.warnings().contains(warning))
    {
        tracing::warn!("{}: {warning}", host.address);
    }
}
