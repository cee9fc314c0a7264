//! Requests to Discord, each with a time limit, and their failures sorted by what to do about them.

use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use reqwest::multipart::{Form, Part};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serenity::http::{Http, HttpBuilder, HttpError, LightMethod, Request, Route};

use super::pace::{Pace, Urgency};
use crate::config::Settings;
use crate::domain::File;
use crate::text;

/// serenity sits out rate limits inside the call, so this is more than a request takes.
const PATIENCE: Duration = Duration::from_secs(15);
const UPLOAD_PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    /// The same request may well succeed, and may have taken effect.
    Passing,
    BadToken,
    MessageGone,
    ChannelGone,
    /// Anything else that is not there, such as a member who left or an interaction that has expired.
    NotFound,
    Forbidden,
    MayNotReply,
    Archived,
    ThreadExists,
    Moderated,
    TooLarge,
    Invalid,
}

#[derive(Debug, thiserror::Error)]
#[error("Discord: {detail}")]
pub struct Error {
    pub trouble: Trouble,
    detail: String,
}

impl Error {
    fn answered(status: u16, code: i64, message: &str) -> Self {
        let trouble = match (status, code) {
            (_, 10003) => Trouble::ChannelGone,
            (_, 10008) => Trouble::MessageGone,
            (_, 160_002) => Trouble::MayNotReply,
            (_, 50083) => Trouble::Archived,
            (_, 160_004) => Trouble::ThreadExists,
            (_, 200_000 | 200_001 | 240_000) => Trouble::Moderated,
            (413, _) | (_, 40005) => Trouble::TooLarge,
            (404, _) | (_, 50027) => Trouble::NotFound,
            (401, _) => Trouble::BadToken,
            (403, _) | (_, 160_005) => Trouble::Forbidden,
            (408 | 429 | 500.., _) | (_, 30046) => Trouble::Passing,
            _ => Trouble::Invalid,
        };
        Self {
            trouble,
            detail: format!("HTTP {status}, code {code}: {}", text::line(message, 200)),
        }
    }

    /// Without the URL, which for an interaction holds its token.
    fn passing(error: reqwest::Error) -> Self {
        Self {
            trouble: Trouble::Passing,
            detail: text::root_cause(&error.without_url()),
        }
    }
}

impl From<serenity::Error> for Error {
    fn from(error: serenity::Error) -> Self {
        match error {
            serenity::Error::Http(HttpError::UnsuccessfulRequest(refusal)) => Self::answered(
                refusal.status_code.as_u16(),
                refusal.error.code as i64,
                &refusal.error.message,
            ),
            serenity::Error::Http(HttpError::Request(error)) => Self::passing(error),
            serenity::Error::Http(HttpError::InvalidHeader(_)) => {
                Self::answered(401, 0, "the token holds an odd character")
            }
            other => Self {
                trouble: Trouble::Passing,
                detail: other.to_string(),
            },
        }
    }
}

#[derive(Clone)]
pub struct Call<'a> {
    method: LightMethod,
    route: Route<'a>,
    body: Option<&'a Value>,
    query: Vec<(&'static str, String)>,
    files: &'a [File],
    urgency: Urgency,
}

impl<'a> Call<'a> {
    pub fn new(method: LightMethod, route: Route<'a>) -> Self {
        Self {
            method,
            route,
            body: None,
            query: Vec::new(),
            files: &[],
            urgency: Urgency::Now,
        }
    }

    pub fn get(route: Route<'a>) -> Self {
        Self::new(LightMethod::Get, route)
    }

    pub fn body(self, body: &'a Value) -> Self {
        Self {
            body: Some(body),
            ..self
        }
    }

    pub fn files(self, files: &'a [File]) -> Self {
        Self { files, ..self }
    }

    pub fn query(mut self, name: &'static str, value: impl ToString) -> Self {
        self.query.push((name, value.to_string()));
        self
    }

    pub fn unhurried(self) -> Self {
        Self {
            urgency: Urgency::Later,
            ..self
        }
    }

    /// These count against no limit of the bot's.
    fn is_for_interaction(&self) -> bool {
        use Route::{
            InteractionResponse, WebhookFollowupMessage, WebhookFollowupMessages,
            WebhookOriginalInteractionResponse,
        };
        matches!(
            self.route,
            InteractionResponse { .. }
                | WebhookOriginalInteractionResponse { .. }
                | WebhookFollowupMessage { .. }
                | WebhookFollowupMessages { .. }
        )
    }
}

pub struct Rest {
    pub pace: Pace,
    pub client: reqwest::Client,
    http: Arc<Http>,
    /// Each request in flight needs a connection of its own.
    connections: tokio::sync::Semaphore,
}

impl Rest {
    pub fn new(token: &str, settings: Settings) -> Result<Self, Error> {
        let client = reqwest::Client::builder().connect_timeout(Duration::from_secs(10));
        let client = client.build().map_err(Error::passing)?;
        let http = HttpBuilder::new(token)
            .client(client.clone())
            .build()
            .into();
        Ok(Self {
            pace: Pace::new(settings),
            client,
            http,
            connections: tokio::sync::Semaphore::new(12),
        })
    }

    /// For the gateway, which wants one of its own.
    pub fn another_http(&self) -> Http {
        HttpBuilder::new(self.http.token())
            .client(self.client.clone())
            .build()
    }

    /// One try.
    pub async fn send<T: DeserializeOwned>(&self, call: Call<'_>) -> Result<T, Error> {
        let mut _connection = None;
        if !call.is_for_interaction() {
            self.pace.take_global(call.urgency).await;
            _connection = self.connections.acquire().await.ok();
        }
        let (patience, trouble) = if call.files.is_empty() {
            (PATIENCE, Trouble::Passing)
        } else {
            (UPLOAD_PATIENCE, Trouble::TooLarge)
        };
        let silent = |_| Error {
            trouble,
            detail: "no answer in time".into(),
        };
        let body = tokio::time::timeout(patience, self.exchange(call))
            .await
            .map_err(silent)??;
        serde_json::from_slice(if body.is_empty() { b"null" } else { &body }).map_err(|error| {
            Error {
                trouble: Trouble::Invalid,
                detail: format!("its answer cannot be read: {:?}", error.classify()),
            }
        })
    }

    /// A few tries, for a request that does no harm twice.
    pub async fn insist<T: DeserializeOwned>(&self, call: Call<'_>) -> Result<T, Error> {
        let delays = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(250))
            .with_max_times(6);
        (|| self.send(call.clone()))
            .retry(delays)
            .when(|error| error.trouble == Trouble::Passing)
            .await
    }

    async fn exchange(&self, call: Call<'_>) -> Result<bytes::Bytes, Error> {
        let request = Request::new(call.route, call.method)
            .params(Some(call.query.clone()).filter(|query| !query.is_empty()));
        let json = call.body.map(Value::to_string);
        if call.files.is_empty() && !call.is_for_interaction() {
            return self
                .http
                .request(request.body(json.map(String::into_bytes)))
                .await?
                .bytes()
                .await
                .map_err(Error::passing);
        }
        // serenity gives all uploads one number, makes all interactions share one limit, and keeps a bucket for each.
        let request = request
            .build(&self.client, self.http.token(), None)?
            .build()
            .map_err(Error::passing)?;
        let (method, url, mut headers) = (
            request.method().clone(),
            request.url().clone(),
            request.headers().clone(),
        );
        headers.remove(reqwest::header::CONTENT_LENGTH);
        let request = self.client.request(method, url).headers(headers);
        let request = match (call.body, call.files) {
            (None, _) => request,
            (Some(body), []) => request.json(body),
            (Some(_), files) => {
                let part = |file: &File| {
                    Part::stream_with_length(file.data.clone(), file.data.len() as u64)
                        .file_name(file.name.clone())
                };
                let form = Form::new().text("payload_json", json.unwrap_or_default());
                request.multipart((0..).zip(files).fold(form, |form, (number, file)| {
                    form.part(format!("files[{number}]"), part(file))
                }))
            }
        };
        let response = request.send().await.map_err(Error::passing)?;
        let (status, body) = (
            response.status(),
            response.bytes().await.map_err(Error::passing)?,
        );
        if status.is_success() {
            return Ok(body);
        }
        let said: Value = serde_json::from_slice(&body).unwrap_or_default();
        if let Some(Ok(wait)) = said["retry_after"]
            .as_f64()
            .map(Duration::try_from_secs_f64)
        {
            tokio::time::sleep(wait).await;
        }
        Err(Error::answered(
            status.as_u16(),
            said["code"].as_i64().unwrap_or(-1),
            said["message"].as_str().unwrap_or_default(),
        ))
    }
}
