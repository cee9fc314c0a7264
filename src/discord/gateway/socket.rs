//! The gateway's WebSocket, with a time limit on each wait, and what each way of losing it means.

use std::time::Duration;

use futures::{SinkExt, StreamExt};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use serenity::constants::{GATEWAY_VERSION, Opcode, close_codes};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, WebSocketConfig};
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream, connect_async_with_config};

use crate::config::ConfigError;
use crate::discord::client::bad_token;
use crate::text;

/// How long Discord gets to accept a connection, to greet, or to acknowledge a heartbeat.
pub const ANSWER_LIMIT: Duration = Duration::from_secs(15);

/// Why a shard stopped reconnecting.
pub enum Exit {
    /// It was told to.
    Closed,
    /// The number of shards, or the intents, must be asked for again.
    Restart(String),
    Fatal(ConfigError),
}

/// Why one connection ended, sorted by what comes next.
pub enum Disconnect {
    Resume(String),
    LogInAgain(String),
    Exit(Exit),
}

impl From<ConfigError> for Disconnect {
    fn from(error: ConfigError) -> Self {
        Self::Exit(Exit::Fatal(error))
    }
}

#[derive(Deserialize)]
pub struct Payload {
    pub op: Opcode,
    #[serde(rename = "s")]
    pub sequence: Option<u64>,
    #[serde(rename = "t")]
    pub event: Option<String>,
    d: Option<Box<RawValue>>,
}

impl Payload {
    pub fn data(&self) -> &str {
        self.d.as_deref().map_or("null", RawValue::get)
    }
}

pub struct Socket(WebSocketStream<MaybeTlsStream<TcpStream>>);

impl Socket {
    pub async fn open(url: &str) -> Result<Self, Disconnect> {
        let mut url: url::Url = url.parse().map_err(failed)?;
        url.set_query(Some(&format!("v={GATEWAY_VERSION}&encoding=json")));
        // A big guild comes as one frame.
        let config = WebSocketConfig {
            max_frame_size: None,
            max_message_size: None,
            ..WebSocketConfig::default()
        };
        let connecting = connect_async_with_config(url.as_str(), Some(config), true);
        let (stream, _) = in_time("the handshake", connecting)
            .await?
            .map_err(failed)?;
        Ok(Self(stream))
    }

    /// Awaits Discord's greeting. Returns how often it wants a heartbeat.
    pub async fn hello(&mut self) -> Result<Duration, Disconnect> {
        #[derive(Deserialize)]
        struct Hello {
            heartbeat_interval: u32,
        }
        let frame = in_time("the greeting", self.receive()).await??;
        let hello: Hello = serde_json::from_str(frame.data()).map_err(failed)?;
        Ok(Duration::from_millis(hello.heartbeat_interval.into()))
    }

    pub async fn receive(&mut self) -> Result<Payload, Disconnect> {
        loop {
            match self.0.next().await.transpose().map_err(failed)? {
                Some(Message::Text(text)) => match serde_json::from_str(&text) {
                    Ok(frame) => return Ok(frame),
                    Err(_) => tracing::warn!("a frame from Discord could not be read"),
                },
                Some(Message::Close(Some(frame))) => return Err(after_close(frame.code.into())),
                Some(Message::Close(None)) | None => {
                    return Err(Disconnect::Resume("the connection was closed".into()));
                }
                Some(_) => {}
            }
        }
    }

    pub async fn send(&mut self, op: Opcode, data: Value) -> Result<(), Disconnect> {
        let frame = Message::Text(json!({"op": op, "d": data}).to_string());
        in_time("sending", self.0.send(frame))
            .await?
            .map_err(failed)
    }

    /// Ends the session, so that the bot shows as offline at once.
    pub async fn close(mut self) {
        let frame = CloseFrame {
            code: CloseCode::Normal,
            reason: "".into(),
        };
        timeout(Duration::from_secs(1), self.0.close(Some(frame)))
            .await
            .ok();
    }
}

async fn in_time<T>(what: &str, answer: impl Future<Output = T>) -> Result<T, Disconnect> {
    timeout(ANSWER_LIMIT, answer)
        .await
        .map_err(|_| Disconnect::Resume(format!("{what} took too long")))
}

fn failed(error: impl std::error::Error + 'static) -> Disconnect {
    Disconnect::Resume(text::root_cause(&error))
}

/// As Discord's table of close codes says.
fn after_close(code: u16) -> Disconnect {
    const INVALID_API_VERSION: u16 = 4012;
    let why = format!("it was closed with code {code}");
    match code {
        close_codes::AUTHENTICATION_FAILED => bad_token().into(),
        INVALID_API_VERSION | close_codes::INVALID_GATEWAY_INTENTS => {
            let advice = format!(
                "Discord no longer accepts this version of the bot (close code {code}); upgrade it"
            );
            ConfigError(advice).into()
        }
        close_codes::INVALID_SHARD
        | close_codes::SHARDING_REQUIRED
        | close_codes::DISALLOWED_GATEWAY_INTENTS => {
            Disconnect::Exit(Exit::Restart(format!("Discord's gateway: {why}")))
        }
        close_codes::NOT_AUTHENTICATED
        | close_codes::INVALID_SEQUENCE
        | close_codes::SESSION_TIMEOUT => Disconnect::LogInAgain(why),
        _ => Disconnect::Resume(why),
    }
}
