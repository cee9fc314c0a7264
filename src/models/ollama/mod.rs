//! Ollama's native API: finding, describing and pulling models.

mod chat;

use std::time::Duration;

use futures::{Stream, StreamExt, TryStreamExt};
use reqwest::{RequestBuilder, Response};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::io::StreamReader;
use url::Url;

use super::{Error, Profile};
use crate::config::ConfigError;
use crate::text;

pub const DEFAULT_MODEL: &str = "qwen3:4b-instruct";
/// For requests that need no model loaded.
const QUICK: Duration = Duration::from_secs(10);
const LONGEST_LINE: usize = 16 << 20;

pub struct Ollama {
    client: reqwest::Client,
    base: Url,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Listed {
    pub name: String,
    size: u64,
    size_vram: u64,
    remote_host: Option<String>,
}

impl Ollama {
    pub fn new(base: &Url) -> Result<Self, ConfigError> {
        let mut client = reqwest::Client::builder().connect_timeout(Duration::from_secs(5));
        // Reading the root certificates takes time and memory that plain HTTP has no use for.
        client = client.tls_built_in_root_certs(base.scheme() == "https");
        if crate::config::is_loopback(base) {
            client = client.no_proxy();
        }
        let client = client
            .build()
            .map_err(|error| ConfigError(text::root_cause(&error)))?;
        Ok(Self {
            client,
            base: base.clone(),
        })
    }

    fn get(&self, path: &str) -> RequestBuilder {
        self.client
            .get(format!("{}api/{path}", self.base))
            .timeout(QUICK)
    }

    fn post(&self, path: &str, body: &impl serde::Serialize) -> RequestBuilder {
        self.client
            .post(format!("{}api/{path}", self.base))
            .json(body)
    }

    pub async fn version(&self) -> Result<String, Error> {
        Ok(fetch::<Value>(self.get("version")).await?["version"]
            .as_str()
            .unwrap_or_default()
            .into())
    }

    async fn list(&self, path: &str) -> Result<Vec<Listed>, Error> {
        #[derive(Deserialize)]
        struct Listing {
            models: Option<Vec<Listed>>,
        }
        Ok(fetch::<Listing>(self.get(path))
            .await?
            .models
            .unwrap_or_default())
    }

    /// The most recently changed first. Cloud models are left out: they send prompts off the machine.
    pub async fn installed(&self) -> Result<Vec<Listed>, Error> {
        let is_local = |model: &Listed| {
            model.remote_host.is_none()
                && !model.name.ends_with(":cloud")
                && !model.name.ends_with("-cloud")
        };
        Ok(self
            .list("tags")
            .await?
            .into_iter()
            .filter(is_local)
            .collect())
    }

    /// An installed model that can call tools: the default one if it is there, else the newest.
    pub async fn best_installed(&self) -> Result<Option<String>, Error> {
        let mut models = self.installed().await?;
        models.sort_by_key(|model| model.name != DEFAULT_MODEL);
        for model in models {
            if self
                .show(&model.name)
                .await
                .is_ok_and(|profile| profile.tools)
            {
                return Ok(Some(model.name));
            }
        }
        Ok(None)
    }

    /// With the largest context that the model allows.
    pub async fn show(&self, name: &str) -> Result<Profile, Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Shown {
            capabilities: Vec<String>,
            parameters: String,
            model_info: Value,
            remote_host: Option<String>,
        }
        let shown: Shown = fetch(self.post("show", &json!({"model": name})).timeout(QUICK)).await?;
        let can = |what: &str| {
            shown
                .capabilities
                .iter()
                .any(|capability| capability == what)
        };
        let architecture = shown.model_info["general.architecture"]
            .as_str()
            .unwrap_or_default();
        let context = shown.model_info[format!("{architecture}.context_length")].as_u64();
        let stops = shown
            .parameters
            .lines()
            .filter_map(|line| serde_json::from_str(line.strip_prefix("stop")?).ok());
        Ok(Profile {
            name: name.into(),
            context: context.map_or(usize::MAX, |context| context as usize),
            tools: can("tools"),
            vision: can("vision"),
            thinking: can("thinking"),
            worth_warming: shown.remote_host.is_none(),
            stops: stops.collect(),
        })
    }

    /// `progress` is given the bytes done and the bytes in all, of the layer in hand.
    pub async fn pull(&self, name: &str, progress: impl Fn(u64, u64)) -> Result<(), Error> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Line {
            status: String,
            completed: u64,
            total: u64,
            error: Option<String>,
        }
        let patience = Duration::from_secs(600);
        let mut lines = std::pin::pin!(
            lines::<Line>(self.post("pull", &json!({"model": name})), patience).await?
        );
        while let Some(line) = lines.try_next().await? {
            match line {
                Line {
                    error: Some(error), ..
                } => return Err(Error::Refused(text::line(&error, 160))),
                Line { status, .. } if status == "success" => return Ok(()),
                Line {
                    completed,
                    total: total @ 1..,
                    ..
                } => progress(completed, total),
                _ => {}
            }
        }
        Err(Error::Unreachable("the download broke off".into()))
    }

    /// In percent, if the model is loaded.
    pub async fn share_on_gpu(&self, name: &str) -> Option<u64> {
        let loaded = self.list("ps").await.ok()?;
        let model = loaded
            .iter()
            .find(|model| model.name == name || model.name.strip_suffix(":latest") == Some(name))?;
        (model.size_vram * 100).checked_div(model.size)
    }

    pub(super) async fn unload(&self, name: &str) {
        let request = self
            .post(
                "chat",
                &json!({"model": name, "messages": [], "keep_alive": 0}),
            )
            .timeout(QUICK);
        if let Err(error) = send(request).await {
            tracing::warn!("could not unload {name}: {error}");
        }
    }
}

async fn send(request: RequestBuilder) -> Result<Response, Error> {
    let response = request
        .send()
        .await
        .map_err(|error| Error::Unreachable(text::root_cause(&error)))?;
    let status = response.status().as_u16();
    if response.status().is_success() {
        return Ok(response);
    }
    let body = response.text().await.unwrap_or_default();
    let said = serde_json::from_str::<Value>(&body)
        .ok()
        .and_then(|body| Some(body["error"].as_str()?.to_owned()));
    let forbidden = "Ollama answers only to its own name; set OLLAMA_HOST=0.0.0.0 where it runs";
    Err(Error::from_server(
        status,
        said.as_deref()
            .unwrap_or(if status == 403 { forbidden } else { &body }),
    ))
}

async fn fetch<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, Error> {
    send(request)
        .await?
        .json()
        .await
        .map_err(|_| Error::Refused("what answers at this address is not Ollama".into()))
}

/// The lines of a streamed reply, each of which must come within `silence`.
async fn lines<T: DeserializeOwned>(
    request: RequestBuilder,
    silence: Duration,
) -> Result<impl Stream<Item = Result<T, Error>>, Error> {
    let response = tokio::time::timeout(silence, send(request))
        .await
        .map_err(|_| Error::Silent)??;
    let bytes = StreamReader::new(response.bytes_stream().map_err(std::io::Error::other));
    let lines = FramedRead::new(bytes, LinesCodec::new_with_max_length(LONGEST_LINE));
    let lines = lines.try_filter(|line| std::future::ready(!line.trim().is_empty()));
    Ok(
        tokio_stream::StreamExt::timeout(lines, silence).map(|line| {
            let line = line
                .map_err(|_| Error::Silent)?
                .map_err(|error| Error::Passing(text::root_cause(&error)))?;
            serde_json::from_str(&line)
                .map_err(|_| Error::Passing("the reply held a line that is not Ollama's".into()))
        }),
    )
}
