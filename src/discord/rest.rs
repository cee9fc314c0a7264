//! Requests to Discord, each with a time limit, and their failures sorted by what to do about them.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use reqwest::multipart::{Form, Part};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serenity::http::{Http, HttpBuilder, HttpError, LightMethod, Route};

use super::pacer::{Pacer, Priority};
use crate::config::Settings;
use crate::domain::File;
use crate::text;

/// serenity sits out rate limits inside the call, so this is more than a request takes.
const TIME_LIMIT: Duration = Duration::from_secs(15);
const UPLOAD_TIME_LIMIT: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorKind {
    /// The same request may well succeed, and may have taken effect.
    Transient,
    BadToken,
    MessageGone,
    ChannelGone,
    /// Anything else that is not there, such as a member who left or an interaction that has
    /// expired.
    NotFound,
    Forbidden,
    MayNotReply,
    Archived,
    ThreadExists,
    AutoMod,
    TooLarge,
    Invalid,
}

#[derive(Debug, thiserror::Error)]
#[error("Discord: {detail}")]
pub struct Error {
    pub kind: ErrorKind,
    detail: String,
}

impl Error {
    fn answered(status: u16, code: i64, message: &str) -> Self {
        let kind = match (status, code) {
            (_, 10003) => ErrorKind::ChannelGone,
            (_, 10008) => ErrorKind::MessageGone,
            (_, 160_002) => ErrorKind::MayNotReply,
            (_, 50083) => ErrorKind::Archived,
            (_, 160_004) => ErrorKind::ThreadExists,
            (_, 200_000 | 200_001 | 240_000) => ErrorKind::AutoMod,
            (413, _) | (_, 40005) => ErrorKind::TooLarge,
            (404, _) | (_, 50027) => ErrorKind::NotFound,
            (401, _) => ErrorKind::BadToken,
            (403, _) | (_, 160_005) => ErrorKind::Forbidden,
            (408 | 429 | 500.., _) | (_, 30046) => ErrorKind::Transient,
            _ => ErrorKind::Invalid,
        };
        Self {
            kind,
            detail: format!("HTTP {status}, code {code}: {}", text::line(message, 200)),
        }
    }

    /// Without the URL, which for an interaction holds its token.
    fn transient(error: reqwest::Error) -> Self {
        Self {
            kind: ErrorKind::Transient,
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
            serenity::Error::Http(HttpError::Request(error)) => Self::transient(error),
            serenity::Error::Http(HttpError::InvalidHeader(_)) => {
                Self::answered(401, 0, "the token holds an odd character")
            }
            other => Self {
                kind: ErrorKind::Transient,
                detail: other.to_string(),
            },
        }
    }
}

#[derive(Clone)]
pub struct Request<'a> {
    method: LightMethod,
    route: Route<'a>,
    body: Option<&'a Value>,
    query: Vec<(&'static str, String)>,
    files: &'a [File],
    priority: Priority,
}

impl<'a> Request<'a> {
    pub fn new(method: LightMethod, route: Route<'a>) -> Self {
        Self {
            method,
            route,
            body: None,
            query: Vec::new(),
            files: &[],
            priority: Priority::High,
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

    pub fn low_priority(self) -> Self {
        Self {
            priority: Priority::Low,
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
    pub pacer: Pacer,
    client: reqwest::Client,
    http: Http,
    /// Each request in flight needs a connection of its own.
    connections: tokio::sync::Semaphore,
}

impl Rest {
    pub fn new(token: &str, settings: Settings) -> Result<Self, Error> {
        let client = reqwest::Client::builder().connect_timeout(Duration::from_secs(10));
        let client = client.build().map_err(Error::transient)?;
        let http = HttpBuilder::new(token).client(client.clone()).build();
        Ok(Self {
            pacer: Pacer::new(settings),
            client,
            http,
            connections: tokio::sync::Semaphore::new(12),
        })
    }

    /// For the gateway.
    pub fn token(&self) -> &str {
        self.http.token()
    }

    /// One try.
    pub async fn send<T: DeserializeOwned>(&self, request: Request<'_>) -> Result<T, Error> {
        let mut _connection = None;
        if !request.is_for_interaction() {
            self.pacer.acquire_global(request.priority).await;
            _connection = self.connections.acquire().await.ok();
        }
        let (limit, kind) = if request.files.is_empty() {
            (TIME_LIMIT, ErrorKind::Transient)
        } else {
            (UPLOAD_TIME_LIMIT, ErrorKind::TooLarge)
        };
        let silent = |_| Error {
            kind,
            detail: "no answer in time".into(),
        };
        let body = tokio::time::timeout(limit, self.exchange(request))
            .await
            .map_err(silent)??;
        serde_json::from_slice(if body.is_empty() { b"null" } else { &body }).map_err(|error| {
            Error {
                kind: ErrorKind::Invalid,
                detail: format!("its answer cannot be read: {:?}", error.classify()),
            }
        })
    }

    /// A few tries, for a request that does no harm twice.
    pub async fn send_with_retry<T: DeserializeOwned>(
        &self,
        request: Request<'_>,
    ) -> Result<T, Error> {
        let delays = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(250))
            .with_max_times(6);
        (|| self.send(request.clone()))
            .retry(delays)
            .when(|error| error.kind == ErrorKind::Transient)
            .await
    }

    async fn exchange(&self, request: Request<'_>) -> Result<Bytes, Error> {
        let is_direct = request.is_for_interaction() || !request.files.is_empty();
        let query = Some(request.query).filter(|query| !query.is_empty());
        let outgoing = serenity::http::Request::new(request.route, request.method).params(query);
        if is_direct {
            return self
                .exchange_directly(outgoing, request.body, request.files)
                .await;
        }
        let body = request.body.map(|body| body.to_string().into_bytes());
        let response = self.http.request(outgoing.body(body)).await?;
        response.bytes().await.map_err(Error::transient)
    }

    /// Past serenity's rate limiter. It gives all uploads one number, makes all interactions share
    /// one limit, and keeps a bucket for each interaction for ever.
    async fn exchange_directly(
        &self,
        outgoing: serenity::http::Request<'_>,
        body: Option<&Value>,
        files: &[File],
    ) -> Result<Bytes, Error> {
        let built = outgoing
            .build(&self.client, self.http.token(), None)?
            .build()
            .map_err(Error::transient)?;
        let mut headers = built.headers().clone();
        headers.remove(reqwest::header::CONTENT_LENGTH);
        let outgoing = self
            .client
            .request(built.method().clone(), built.url().clone())
            .headers(headers);
        let outgoing = match (body, files) {
            (None, _) => outgoing,
            (Some(body), []) => outgoing.json(body),
            (Some(body), files) => {
                let mut form = Form::new().text("payload_json", body.to_string());
                for (number, file) in files.iter().enumerate() {
                    let part = Part::stream_with_length(file.data.clone(), file.data.len() as u64);
                    form = form.part(
                        format!("files[{number}]"),
                        part.file_name(file.name.clone()),
                    );
                }
                outgoing.multipart(form)
            }
        };
        let response = outgoing.send().await.map_err(Error::transient)?;
        let status = response.status();
        let body = response.bytes().await.map_err(Error::transient)?;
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
