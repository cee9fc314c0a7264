//! Logging in to a server, and keeping its tokens where the running daemon finds them.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationRequest, AuthorizationSession, CredentialStore,
    OAuthClientConfig, StoredCredentials,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use crate::config::{self, Config, secrets};
use crate::{private_files, text};

/// Nothing needs to listen there: the person pastes the address that their browser ends up at.
const CALLBACK_PORT: u16 = 33418;

/// One server's file. It is named after the URL, so that tokens never follow a name to another
/// server.
#[derive(Clone)]
pub struct Logins {
    pub url: Url,
    file: PathBuf,
}

#[derive(Default, Serialize, Deserialize)]
struct Saved {
    credentials: Option<StoredCredentials>,
    /// From dynamic registration.
    client_secret: Option<String>,
    /// What the server said when it last turned the daemon away.
    challenge: Option<String>,
}

impl Logins {
    /// None for a server that has no URL.
    pub fn of(server: &config::ServerSettings, config: &Config) -> Option<Self> {
        let url: Url = server.url.as_ref()?.parse().ok()?;
        Some(Self {
            file: config
                .logins()
                .join(format!("{:016x}.json", text::digest(url.as_str()))),
            url,
        })
    }

    fn read(&self) -> Saved {
        let saved = std::fs::read(&self.file)
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .unwrap_or_default();
        register_secrets(&saved);
        saved
    }

    fn change(&self, change: impl FnOnce(&mut Saved)) -> Result<(), AuthError> {
        // Tokens are written on another thread, and a lost refresh token would need a new login.
        static ONE_AT_A_TIME: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
        let _only_change = ONE_AT_A_TIME.lock();
        let mut saved = self.read();
        change(&mut saved);
        register_secrets(&saved);
        let written = private_files::write(&self.file, json!(saved).to_string().as_bytes());
        written.map_err(|error| {
            AuthError::CredentialStoreError(format!("{}: {error}", self.file.display()))
        })
    }

    /// A write waits for the disk, which the runtime's one thread must not.
    async fn set_credentials(
        &self,
        credentials: Option<StoredCredentials>,
    ) -> Result<(), AuthError> {
        let logins = self.clone();
        let write = move || logins.change(|saved| saved.credentials = credentials);
        let written = tokio::task::spawn_blocking(write).await;
        written.map_err(|error| AuthError::CredentialStoreError(error.to_string()))?
    }

    pub fn keep_challenge(&self, challenge: &str) {
        if let Err(error) = self.change(|saved| saved.challenge = Some(challenge.into())) {
            tracing::warn!("{error}");
        }
    }

    /// Resolves when somebody has logged in.
    pub async fn renewed(&self) {
        let tokens = || json!(self.read().credentials);
        let before = tokens();
        while tokens() == before {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// A manager that refreshes the stored tokens, if there are any.
    pub async fn restore(
        &self,
        server: &config::ServerSettings,
    ) -> Result<Option<AuthorizationManager>, AuthError> {
        let Saved {
            credentials: Some(credentials),
            client_secret,
            ..
        } = self.read()
        else {
            return Ok(None);
        };
        let mut manager = AuthorizationManager::new(self.url.as_str()).await?;
        manager.set_credential_store(self.clone());
        if !manager.initialize_from_store().await? {
            return Ok(None);
        }
        if let Some(secret) = server.oauth.client_secret.clone().or(client_secret) {
            manager.configure_client(
                OAuthClientConfig::new(credentials.client_id, redirect(server))
                    .with_client_secret(secret),
            )?;
        }
        Ok(Some(manager))
    }
}

fn register_secrets(saved: &Saved) {
    let tokens = json!(
        saved
            .credentials
            .as_ref()
            .map(|credentials| &credentials.token_response)
    );
    let all = [
        tokens["access_token"].as_str(),
        tokens["refresh_token"].as_str(),
        saved.client_secret.as_deref(),
    ];
    all.into_iter().flatten().for_each(secrets::register);
}

fn redirect(server: &config::ServerSettings) -> String {
    format!(
        "http://localhost:{}/callback",
        server.oauth.callback_port.unwrap_or(CALLBACK_PORT)
    )
}

#[async_trait::async_trait]
impl CredentialStore for Logins {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.read().credentials)
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        self.set_credentials(Some(credentials)).await
    }

    async fn clear(&self) -> Result<(), AuthError> {
        self.set_credentials(None).await
    }
}

/// `authorize` is given the page at which to consent, and returns the address that it led to.
pub async fn login(
    server: &config::ServerSettings,
    config: &Config,
    authorize: impl AsyncFnOnce(Url) -> anyhow::Result<String>,
) -> anyhow::Result<()> {
    let logins = Logins::of(server, config).context("only a server with a `url` has a login")?;
    let saved = logins.read();
    let mut manager = AuthorizationManager::new(logins.url.as_str()).await?;
    let metadata = manager
        .resolve_metadata_from_challenge(saved.challenge.as_deref())
        .await?
        .metadata;
    let has_pkce = metadata
        .code_challenge_methods_supported
        .iter()
        .flatten()
        .any(|method| method == "S256");
    ensure!(
        has_pkce,
        "the server offers no OAuth login with PKCE; if it takes a token, put that in its `headers`"
    );
    let takes_url_as_id = metadata
        .additional_fields
        .get("client_id_metadata_document_supported")
        == Some(&true.into());
    manager.set_metadata(metadata);
    manager.set_credential_store(logins.clone());

    // A second login adds to what was granted, so that tools which worked go on working.
    let mut scopes = server.oauth.scopes.clone();
    if scopes.is_empty() {
        scopes = manager.select_initial_scopes(&[]).await;
        let granted = saved
            .credentials
            .into_iter()
            .flat_map(|credentials| credentials.granted_scopes);
        scopes.extend(
            granted
                .filter(|scope| !scopes.contains(scope))
                .collect::<Vec<_>>(),
        );
    }
    let mut request = AuthorizationRequest::new(redirect(server))
        .with_initial_scope_selection()
        .with_scopes(scopes.clone());
    (request.client_id, request.client_secret) = (
        server.oauth.client_id.clone(),
        server.oauth.client_secret.clone(),
    );
    request.client_metadata_url = server
        .oauth
        .client_metadata_url
        .clone()
        .filter(|_| takes_url_as_id);
    let mut client_secret = None;
    if request.client_id.is_none() && request.client_metadata_url.is_none() {
        // Registered here and not by the session, which would keep the secret to itself.
        let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
        let client = manager
            .register_client(env!("CARGO_PKG_NAME"), &request.redirect_uri, &scopes)
            .await;
        let client = client
            .context("the server does not register new clients; set its `oauth.client_id`")?;
        client_secret = client.client_secret;
        (request.client_id, request.client_secret) =
            (Some(client.client_id), client_secret.clone());
    }

    let session = AuthorizationSession::new(manager, request)
        .await
        .map_err(|(_, error)| error)?;
    let page: Url = session.get_authorization_url().parse()?;
    ensure!(
        matches!(page.scheme(), "http" | "https"),
        "the server's login page is not a web address"
    );
    session
        .handle_callback_url(authorize(page).await?.trim())
        .await?;
    Ok(logins.change(|saved| (saved.client_secret, saved.challenge) = (client_secret, None))?)
}
