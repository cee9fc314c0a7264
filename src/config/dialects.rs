//! JSON files as other MCP hosts write them. Their own keys are ignored, their tool filters kept.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::{Config, ModelName, OAuth, OllamaHost, ServerSettings, values};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct HostFile {
    #[serde(alias = "servers")]
    mcp_servers: Option<BTreeMap<String, Entry>>,
    llm: Option<Llm>,
    #[serde(default)]
    system_prompt: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Llm {
    model: Option<ModelName>,
    base_url: Option<OllamaHost>,
    #[serde(deserialize_with = "values::temperature")]
    temperature: Option<f64>,
    max_tokens: Option<std::num::NonZeroUsize>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    r#type: String,
    transport: String,
    command: Option<Command>,
    args: Vec<Value>,
    #[serde(alias = "environment", deserialize_with = "values::text_map")]
    env: BTreeMap<String, String>,
    env_file: Option<String>,
    #[serde(alias = "allowedDirectory")]
    cwd: PathBuf,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    url: Option<String>,
    headers: Option<Headers>,
    oauth: EntryOAuth,
    disabled: bool,
    enabled: Option<bool>,
    #[serde(alias = "includeTools")]
    allowed_tools: Vec<String>,
    #[serde(alias = "disabledTools", alias = "excludeTools")]
    excluded_tools: Vec<String>,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected a program, or a list of a program and its arguments"
)]
enum Command {
    Program(String),
    Line(Vec<String>),
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected headers by name, or a list of \"Name: value\""
)]
enum Headers {
    Named(BTreeMap<String, String>),
    Lines(Vec<String>),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct EntryOAuth {
    client_id: Option<String>,
    client_secret: Option<String>,
    callback_port: Option<u16>,
    scopes: Value,
}

/// The servers come back as written: variables are not yet filled in.
pub fn parse(text: &str, folder: &Path) -> Result<Config, String> {
    let file: HostFile = json5::from_str(text)
        .map_err(|error| format!("it is not the JSON of an mcpServers file: {error}"))?;
    if file.mcp_servers.is_none() && file.llm.is_none() {
        return Err("it has no `mcpServers` or `servers`".into());
    }
    let mut config = Config::default();
    for (name, entry) in file.mcp_servers.unwrap_or_default() {
        let server = entry
            .into_server(folder)
            .map_err(|problem| format!("the server `{name}` {problem}"))?;
        config.mcp.servers.insert(name, server);
    }
    let llm = file.llm.unwrap_or_default();
    config.ollama.hosts.extend(llm.base_url);
    config.model.name = llm.model;
    config.model.temperature = llm.temperature;
    config.model.max_tokens = llm.max_tokens;
    config.model.instructions = file.system_prompt;
    Ok(config)
}

impl Entry {
    fn into_server(self, folder: &Path) -> Result<ServerSettings, String> {
        let disabled = self.disabled || self.enabled == Some(false);
        let word = |value: &Value| {
            value
                .as_str()
                .map_or_else(|| value.to_string(), String::from)
        };
        let line = match self.command {
            Some(Command::Program(program)) => vec![program],
            Some(Command::Line(line)) => line,
            None => Vec::new(),
        };
        let mut line = line.into_iter();
        let headers = match self.headers {
            Some(Headers::Named(headers)) => headers,
            Some(Headers::Lines(lines)) => (lines.iter())
                .map(|line| {
                    line.split_once(':')
                        .map(|(name, value)| (name.trim().into(), value.trim().into()))
                })
                .collect::<Option<_>>()
                .ok_or("has a header that is not written as \"Name: value\"")?,
            None => BTreeMap::new(),
        };
        let mut env = match self.env_file.filter(|_| !disabled) {
            Some(file) => read_env_file(&file, folder)?,
            None => BTreeMap::new(),
        };
        env.extend(self.env);
        let unsupported = match (self.r#type.as_str(), self.transport.as_str()) {
            ("sse", _) | (_, "sse") => Some(ServerSettings::SSE_ADVICE.into()),
            ("builtin", _) => {
                Some("it is built into MCPHost; name an MCP server that does the same".into())
            }
            _ => None,
        };
        let scopes = match &self.oauth.scopes {
            Value::Array(scopes) => scopes.iter().map(word).collect(),
            scopes => scopes
                .as_str()
                .unwrap_or_default()
                .split_whitespace()
                .map(String::from)
                .collect(),
        };
        let EntryOAuth {
            client_id,
            client_secret,
            callback_port,
            ..
        } = self.oauth;
        Ok(ServerSettings {
            command: line.next(),
            args: line.chain(self.args.iter().map(word)).collect(),
            env,
            cwd: self.cwd,
            url: self.url,
            headers,
            oauth: OAuth {
                client_id,
                client_secret,
                callback_port,
                scopes,
                client_metadata_url: None,
            },
            disabled,
            deny: self.excluded_tools,
            only: Some(self.allowed_tools).filter(|only| !only.is_empty()),
            unsupported,
            ..ServerSettings::default()
        })
    }
}

fn read_env_file(written: &str, folder: &Path) -> Result<BTreeMap<String, String>, String> {
    let path = folder.join(super::server::expand(written, folder, |_| false)?);
    let unreadable = |why: &str| {
        format!(
            "has the envFile {}, which cannot be read: {why}",
            path.display()
        )
    };
    let text = super::load::read_text(&path).map_err(|why| unreadable(&why))?;
    // The parser's own message would quote the line, secret and all.
    dotenvy::from_read_iter(text.as_bytes())
        .collect::<Result<_, _>>()
        .map_err(|_| unreadable("a line is not NAME=value"))
}
