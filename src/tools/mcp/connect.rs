//! Starts a server's process or reaches its URL, and says why when that fails.

use std::error::Error;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use mcp_reqwest::header::{HeaderName, HeaderValue};
use parking_lot::Mutex;
use rmcp::model::ProtocolVersion;
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::streamable_http_client::{
    StreamableHttpClientTransportConfig, StreamableHttpError,
};
use rmcp::transport::{AuthClient, StreamableHttpClientTransport, TokioChildProcess};
use rmcp::{RoleClient, ServiceError};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio_util::task::AbortOnDropHandle;

use super::Server;
use super::client::Handler;
use super::oauth::Logins;
use crate::config::{self, ORDINARY_VARIABLES, secrets};
use crate::prompt::ToolError;
use crate::text;

pub struct Connection {
    pub service: RunningService<RoleClient, Handler>,
    pub processes: ProcessGroup,
}

/// Killed when dropped, so that no way out leaves a process behind.
#[derive(Default)]
pub struct ProcessGroup(Option<Pid>);

impl ProcessGroup {
    pub fn terminate(&self) {
        self.send(Signal::TERM);
    }

    /// It fails once they are all gone.
    fn send(&self, signal: Signal) {
        if let Some(group) = self.0 {
            kill_process_group(group, signal).ok();
        }
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.send(Signal::KILL);
    }
}

/// Drains a child's stderr, which would block it when full, and keeps the end.
#[derive(Default)]
pub struct StderrTail {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: Mutex<Option<AbortOnDropHandle<()>>>,
}

impl StderrTail {
    const KEPT: usize = 8192;

    fn drain(&self, mut stderr: tokio::process::ChildStderr) {
        let bytes = self.bytes.clone();
        bytes.lock().clear();
        *self.reader.lock() = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            let mut chunk = vec![0; Self::KEPT];
            while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
                let mut bytes = bytes.lock();
                bytes.extend(&chunk[..length]);
                let surplus = bytes.len().saturating_sub(Self::KEPT);
                bytes.drain(..surplus);
            }
        })));
    }

    /// The last few lines.
    pub async fn end(&self) -> String {
        let reader = self.reader.lock().take();
        if let Some(reader) = reader {
            tokio::time::timeout(Duration::from_millis(200), reader)
                .await
                .ok();
        }
        let bytes = self.bytes.lock();
        let all = secrets::redact(&String::from_utf8_lossy(&bytes)).into_owned();
        // A first line that was cut may start in the middle of a secret.
        let whole_lines = all.lines().skip((bytes.len() == Self::KEPT).into());
        // Stack frames would push out the line that says what happened.
        let lines: Vec<_> = whole_lines
            .map(|line| text::line(line, 200))
            .filter(|line| line.len() > 1 && !line.starts_with("at "))
            .collect();
        lines[lines.len().saturating_sub(6)..].join("\n")
    }
}

enum ConnectError {
    Final(String),
    Handshake(Box<ClientInitializeError>),
}

pub async fn open(server: &Server, stderr: &StderrTail) -> Result<Connection, String> {
    if let Some(reason) = &server.launch.unsupported {
        return Err(reason.clone());
    }
    let either = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::V_2026_07_28],
        legacy_version: Some(ProtocolVersion::V_2025_11_25),
    };
    let mut opened = attempt(server, stderr, either).await;
    // Some older servers meet the probe for the newer protocol with nonsense, an error or death.
    if matches!(&opened, Err(ConnectError::Handshake(error)) if error.auth_challenge().is_none()) {
        opened = attempt(server, stderr, ClientLifecycleMode::Initialize).await;
    }
    match opened {
        Ok(connection) => Ok(connection),
        Err(ConnectError::Final(reason)) => Err(reason),
        Err(ConnectError::Handshake(error)) => Err(explain_handshake(server, &error).await),
    }
}

async fn attempt(
    server: &Server,
    stderr: &StderrTail,
    mode: ClientLifecycleMode,
) -> Result<Connection, ConnectError> {
    let launch = &server.launch;
    let client = server.client.clone();
    let config = server.settings.get();
    let largest = config.limits.mcp_message_mib << 20;
    let mut processes = ProcessGroup::default();
    let service = if let Some(logins) = Logins::of(launch, &config) {
        let mut transport = StreamableHttpClientTransportConfig::with_uri(logins.url.as_str());
        (
            transport.max_sse_event_size,
            transport.max_json_response_size,
        ) = (largest, largest);
        transport.custom_headers = headers(launch).map_err(ConnectError::Final)?.collect();
        let http = http_client(&logins.url).map_err(ConnectError::Final)?;
        match logins
            .restore(launch)
            .await
            .map_err(|error| ConnectError::Final(format!("its login failed: {error}")))?
        {
            Some(manager) => {
                let transport = StreamableHttpClientTransport::with_client(
                    AuthClient::new(http, manager),
                    transport,
                );
                client.serve_with_lifecycle(transport, mode).await
            }
            None => {
                client
                    .serve_with_lifecycle(
                        StreamableHttpClientTransport::with_client(http, transport),
                        mode,
                    )
                    .await
            }
        }
    } else {
        let (child, errors) = spawn(launch, largest).map_err(ConnectError::Final)?;
        processes.0 = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        if let Some(errors) = errors {
            stderr.drain(errors);
        }
        client.serve_with_lifecycle(child, mode).await
    };
    Ok(Connection {
        service: service.map_err(|error| ConnectError::Handshake(error.into()))?,
        processes,
    })
}

fn spawn(
    launch: &config::ServerSettings,
    longest_line: usize,
) -> Result<(TokioChildProcess, Option<tokio::process::ChildStderr>), String> {
    let program = launch.command.as_deref().unwrap_or_default();
    if !launch.cwd.is_dir() {
        return Err(format!(
            "its working folder {} does not exist",
            launch.cwd.display()
        ));
    }
    let mut command = tokio::process::Command::new(program);
    let inherited = ORDINARY_VARIABLES
        .iter()
        .filter_map(|name| Some((name, std::env::var_os(name)?)));
    command
        .args(&launch.args)
        .current_dir(&launch.cwd)
        .env_clear()
        .envs(inherited)
        .envs(&launch.env);
    let spawned = TokioChildProcess::builder(command)
        .stderr(Stdio::piped())
        .max_line_length(longest_line)
        .spawn();
    spawned.map_err(|error| match error.kind() {
        std::io::ErrorKind::NotFound if program.contains(' ') => {
            format!("the program `{program}` was not found; its arguments belong in `args`")
        }
        std::io::ErrorKind::NotFound => {
            format!("the program `{program}` was not found; install it, or give its full path")
        }
        _ => format!("the program `{program}` could not be started: {error}"),
    })
}

fn headers(
    launch: &config::ServerSettings,
) -> Result<impl Iterator<Item = (HeaderName, HeaderValue)>, String> {
    let parse = |(name, value): (&String, &String)| {
        name.parse()
            .ok()
            .zip(value.trim().parse().ok())
            .ok_or(format!(
                "its header `{name}` holds a character that a header cannot"
            ))
    };
    Ok(launch
        .headers
        .iter()
        .map(parse)
        .collect::<Result<Vec<_>, _>>()?
        .into_iter())
}

fn http_client(url: &url::Url) -> Result<mcp_reqwest::Client, String> {
    // A redirect to another origin would take the headers, secrets and all, with it.
    let origin = url.origin();
    let same_origin = mcp_reqwest::redirect::Policy::custom(move |hop| {
        let keeps_method = matches!(hop.status().as_u16(), 307 | 308);
        if keeps_method && hop.url().origin() == origin && hop.previous().len() < 5 {
            hop.follow()
        } else {
            hop.stop()
        }
    });
    let client = mcp_reqwest::Client::builder()
        .redirect(same_origin)
        .connect_timeout(Duration::from_secs(10));
    let client = if config::is_loopback(url) {
        client.no_proxy()
    } else {
        client
    };
    client
        .pool_max_idle_per_host(0)
        .build()
        .map_err(|error| text::root_cause(&error))
}

async fn explain_handshake(server: &Server, error: &ClientInitializeError) -> String {
    if let Some(challenge) = error.auth_challenge() {
        return needs_login(server, challenge);
    }
    match error {
        _ if speaks_only_sse(&server.launch).await == Some(true) => {
            config::ServerSettings::SSE_ADVICE.into()
        }
        ClientInitializeError::JsonRpcError(error) => {
            format!("it refused to start: {}", text::line(&error.message, 200))
        }
        ClientInitializeError::ConnectionClosed(_)
        | ClientInitializeError::TransportError { .. }
            if server.launch.url.is_none() =>
        {
            "it stopped before it was ready".into()
        }
        ClientInitializeError::TransportError { error, .. } => {
            format!("it cannot be reached: {}", transport_cause(&*error.error))
        }
        other => format!(
            "it does not speak MCP: {}",
            text::line(&other.to_string(), 200)
        ),
    }
}

/// Such a server greets a plain GET with the address to post to.
async fn speaks_only_sse(launch: &config::ServerSettings) -> Option<bool> {
    let url = launch.url.as_ref()?.parse().ok()?;
    let request = http_client(&url)
        .ok()?
        .get(url)
        .headers(headers(launch).ok()?.collect())
        .header("Accept", "text/event-stream");
    let greeting = request
        .timeout(Duration::from_secs(3))
        .send()
        .await
        .ok()?
        .chunk()
        .await
        .ok()??;
    Some(
        String::from_utf8_lossy(&greeting)
            .replace(' ', "")
            .contains("event:endpoint"),
    )
}

fn http_error<'a>(error: &'a (dyn Error + 'static)) -> Option<&'a mcp_reqwest::Error> {
    match error.downcast_ref()? {
        StreamableHttpError::<mcp_reqwest::Error>::Client(error) => Some(error),
        _ => None,
    }
}

fn transport_cause(error: &(dyn Error + 'static)) -> String {
    text::line(
        &http_error(error).map_or_else(|| text::root_cause(error), |error| text::root_cause(error)),
        200,
    )
}

/// Whether a request that ended in `error` is known not to have reached the server's tool.
pub fn never_arrived(error: &ServiceError) -> bool {
    let refused = |sent: &rmcp::transport::DynamicTransportError| {
        http_error(&*sent.error).is_some_and(mcp_reqwest::Error::is_connect)
    };
    error.auth_challenge().is_some()
        || matches!(error, ServiceError::TransportSend(sent) if refused(sent))
}

/// What went wrong with a request, for the model and for the operator.
pub fn explain(server: &Server, error: &ServiceError) -> String {
    let known = match error {
        _ if let Some(challenge) = error.auth_challenge() => return needs_login(server, challenge),
        ServiceError::McpError(error) => return text::line(&error.message, 1000),
        ServiceError::TransportClosed => ToolError::ServerStopped,
        ServiceError::TransportSend(sent) => {
            ToolError::ServerUnreachable(transport_cause(&*sent.error))
        }
        ServiceError::ResponseTooLarge { max_line_length } => {
            ToolError::ReplyTooLarge(*max_line_length)
        }
        ServiceError::Timeout { timeout } => ToolError::NoAnswer(*timeout),
        other => return text::line(&other.to_string(), 200),
    };
    known.to_string()
}

/// Keeps the challenge for `packllama login`, as it names the scopes that are wanted.
fn needs_login(server: &Server, challenge: &str) -> String {
    let mut headers = server.launch.headers.keys();
    if headers.any(|name| name.eq_ignore_ascii_case("authorization")) {
        return ToolError::TokenRefused.to_string();
    }
    if let Some(logins) = Logins::of(&server.launch, &server.settings.get()) {
        logins.keep_challenge(challenge);
    }
    ToolError::NeedsLogin(server.name.clone()).to_string()
}
