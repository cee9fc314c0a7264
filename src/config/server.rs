//! One MCP server's settings, and the variables and secrets in them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{Period, secrets, values};
use crate::domain::{ChannelId, RoleId, UserId};

/// What a child process inherits. None of these counts as a secret.
#[rustfmt::skip]
pub const ORDINARY_VARIABLES: &[&str] = &[
    "PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "TZ", "LANG", "LC_ALL",
    "XDG_CACHE_HOME", "XDG_DATA_HOME", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS",
    "HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "https_proxy", "http_proxy", "no_proxy",
];

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerSettings {
    pub command: Option<String>,
    pub args: Vec<String>,
    #[serde(deserialize_with = "values::text_map")]
    pub env: BTreeMap<String, String>,
    pub cwd: PathBuf,
    pub url: Option<String>,
    #[serde(deserialize_with = "values::text_map")]
    pub headers: BTreeMap<String, String>,
    pub oauth: OAuth,
    pub disabled: bool,
    pub timeout: Option<Period>,
    /// Tool names, with `*` and `?`.
    pub allow: Vec<String>,
    pub ask: Vec<String>,
    pub deny: Vec<String>,
    /// If given, no other tool is offered.
    pub only: Option<Vec<String>>,
    pub channels: Vec<ChannelId>,
    pub roles: Vec<RoleId>,
    pub users: Vec<UserId>,
    /// Why an entry in another host's file cannot be served. The file's other servers still are.
    #[serde(skip)]
    pub unsupported: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OAuth {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub client_metadata_url: Option<String>,
    pub scopes: Vec<String>,
    pub callback_port: Option<u16>,
}

impl ServerSettings {
    pub const SSE_ADVICE: &str = "it speaks only the retired SSE transport; use its Streamable \
        HTTP address (often /mcp in place of /sse), or bridge it with the command `npx -y \
        mcp-remote URL`";

    pub(super) fn has_address(&self) -> bool {
        self.command.is_some() || self.url.is_some() || self.unsupported.is_some()
    }

    /// What decides how it is started. The rest can change while it runs.
    pub fn without_rules(&self) -> Self {
        // The rules are listed, and not the rest, so that a new setting restarts the server.
        Self {
            timeout: None,
            allow: Vec::new(),
            ask: Vec::new(),
            deny: Vec::new(),
            only: None,
            channels: Vec::new(),
            roles: Vec::new(),
            users: Vec::new(),
            ..self.clone()
        }
    }

    /// Adds the rules of an entry that names no command or URL of its own.
    pub(super) fn amend(&mut self, rules: ServerSettings) {
        // Every field is named, so that a new one does not compile until it is dealt with here.
        let ServerSettings {
            command: _,
            args: _,
            cwd: _,
            url: _,
            unsupported: _,
            env,
            headers,
            oauth,
            disabled,
            timeout,
            allow,
            ask,
            deny,
            only,
            channels,
            roles,
            users,
        } = rules;
        self.env.extend(env);
        self.headers.extend(headers);
        self.deny.extend(deny);
        self.disabled |= disabled;
        self.timeout = timeout;
        self.only = only.or(self.only.take());
        if oauth != OAuth::default() {
            self.oauth = oauth;
        }
        self.allow = allow;
        self.ask = ask;
        self.channels = channels;
        self.roles = roles;
        self.users = users;
    }

    /// Fills in variables, starts relative paths at `folder`, and registers the secrets.
    pub(super) fn resolve(&mut self, folder: &Path) -> Result<(), String> {
        if self.command.is_some() && self.url.is_some() {
            return Err("has both `command` and `url`; keep one".into());
        }
        if self
            .command
            .as_ref()
            .is_some_and(|command| command.trim().is_empty())
        {
            return Err("has an empty `command`".into());
        }
        let named = self
            .env
            .iter_mut()
            .chain(&mut self.headers)
            .map(|(name, value)| (name.as_str(), value));
        for (name, value) in named.chain(
            self.oauth
                .client_secret
                .iter_mut()
                .map(|value| ("secret", value)),
        ) {
            *value = expand(value, folder, |variable| {
                !ORDINARY_VARIABLES.contains(&variable)
            })?;
            if sounds_secret(name) {
                secrets::register(value);
                // "Bearer abc" is also recognised as "abc", and a PEM key line by line.
                let scheme = name.to_lowercase().contains("authorization");
                value
                    .split(if scheme { ' ' } else { '\n' })
                    .skip(1)
                    .for_each(secrets::register);
            }
            register_password(value);
        }
        for value in self
            .command
            .iter_mut()
            .chain(&mut self.args)
            .chain(&mut self.url)
            .chain(&mut self.oauth.client_id)
        {
            *value = expand(value, folder, sounds_secret)?;
            register_password(value);
        }
        self.cwd = resolve_path(
            Path::new(&expand(&self.cwd.to_string_lossy(), folder, sounds_secret)?),
            folder,
        );
        if let Some(command) = self
            .command
            .as_mut()
            .filter(|command| command.contains('/'))
        {
            *command = resolve_path(Path::new(command), folder)
                .to_string_lossy()
                .into();
        }
        match &self.url {
            Some(url)
                if !url::Url::parse(url)
                    .is_ok_and(|url| matches!(url.scheme(), "http" | "https")) =>
            {
                Err(format!(
                    "has the url `{url}`, which does not start with http:// or https://"
                ))
            }
            _ => Ok(()),
        }
    }
}

/// `path` with `~` filled in, starting at `folder` if it is relative.
pub fn resolve_path(path: &Path, folder: &Path) -> PathBuf {
    let in_home = path
        .strip_prefix("~")
        .ok()
        .zip(std::env::home_dir())
        .map(|(rest, home)| home.join(rest));
    in_home
        .unwrap_or_else(|| folder.join(path))
        .components()
        .collect()
}

pub(super) fn register_password(address: &str) {
    url::Url::parse(address)
        .iter()
        .filter_map(url::Url::password)
        .for_each(secrets::register);
}

fn sounds_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    let words = [
        "key",
        "token",
        "secret",
        "passw",
        "authorization",
        "credential",
        "cookie",
    ];
    words.iter().any(|word| name.contains(word))
        || name
            .split(['_', '-'])
            .any(|part| matches!(part, "pat" | "pass" | "auth"))
}

/// Replaces `${NAME}` and `${NAME:-default}`, in the spellings of the other hosts too.
pub(super) fn expand(
    text: &str,
    folder: &Path,
    is_secret: impl Fn(&str) -> bool,
) -> Result<String, String> {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, inside, after)) = rest.split_once("${").and_then(|(before, tail)| {
        tail.split_once('}')
            .map(|(inside, after)| (before, inside, after))
    }) {
        let (name, default) = inside
            .split_once(":-")
            .map_or((inside, None), |(name, default)| (name, Some(default)));
        let variable = match name.strip_prefix("input:") {
            // VS Code would ask for it. A daemon cannot, so it comes from the environment.
            Some(input) => input.to_uppercase().replace(['-', '.'], "_"),
            None if name == "userHome" => "HOME".into(),
            None => name
                .trim_start_matches("env://")
                .trim_start_matches("env:")
                .into(),
        };
        let value = match (
            name,
            std::env::var(&variable)
                .ok()
                .filter(|value| !value.is_empty() || default.is_none()),
        ) {
            ("workspaceFolder", _) => workspace(folder).to_string_lossy().into(),
            (_, Some(value)) => {
                if is_secret(&variable) {
                    secrets::register(&value);
                }
                value
            }
            (_, None) => default
                .ok_or(format!(
                    "uses `${{{inside}}}`, but the variable {variable} is not set"
                ))?
                .into(),
        };
        expanded.extend([before, &value]);
        rest = after;
    }
    Ok(expanded + rest)
}

/// Editors keep their file in a folder of their own inside the workspace.
fn workspace(folder: &Path) -> &Path {
    folder
        .parent()
        .filter(|_| folder.ends_with(".vscode") || folder.ends_with(".cursor"))
        .unwrap_or(folder)
}
