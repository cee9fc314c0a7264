//! Changes to the configuration of a running engine: a reload, `/model` and `/access`.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::Result;
use super::command::require;
use super::services::Services;
use crate::config::{Config, ModelName, Provider};
use crate::domain::access::Action;
use crate::domain::{GuildId, Person, Profile};
use crate::store::{self, Fact, Store};

pub struct Configuration {
    services: Arc<Services>,
    /// As it was read, without the choice made with `/model`. It is locked for the whole of a
    /// change, so that two changes cannot undo each other.
    from_files: Mutex<Config>,
}

/// A choice made with `/model`. It lapses when the configuration names another model than it did.
#[derive(Serialize, Deserialize)]
struct ModelChoice {
    chosen: String,
    configured: Option<String>,
}

fn configured_name(config: &Config) -> Option<String> {
    config.model.name.as_ref().map(|model| model.name.clone())
}

/// `config` with the model that an admin chose in place of its own.
pub(super) async fn with_chosen_model(mut config: Config, store: &Store) -> store::Result<Config> {
    if let Some(ModelChoice { chosen, configured }) = store.fact(Fact::Model).await?
        && configured == configured_name(&config)
    {
        config.model.name = Some(ModelName {
            provider: Provider::Ollama,
            name: chosen,
        });
    }
    Ok(config)
}

impl Configuration {
    pub(super) fn new(services: Arc<Services>, from_files: Config) -> Self {
        Self {
            services,
            from_files: from_files.into(),
        }
    }

    /// If this fails, nothing has changed.
    pub async fn reload(&self, config: Config) -> Result<()> {
        let mut from_files = self.from_files.lock().await;
        self.apply(config.clone()).await?;
        *from_files = config;
        Ok(())
    }

    /// What the model in use can do, once a host has been reached. Waits out an outage of up to
    /// `patience`.
    pub async fn profile(&self, patience: Duration) -> Option<Arc<Profile>> {
        self.services
            .fleet
            .chat_model()
            .profile(patience, |_| {})
            .await
            .ok()
    }

    /// What `/model` can choose from.
    pub async fn model_choices(&self, by: &Person) -> Result<Vec<String>> {
        self.require_admin(by)?;
        let model = self.services.fleet.chat_model();
        let mut names = model.installed(Duration::from_secs(1)).await;
        if names.is_empty() {
            names.extend(model.known_profile().map(|profile| profile.name.clone()));
        }
        Ok(names.into_iter().collect())
    }

    /// `name` is one of [`Self::model_choices`].
    pub async fn choose_model(&self, by: &Person, name: &str) -> Result<()> {
        self.require_admin(by)?;
        let from_files = self.from_files.lock().await;
        if from_files.model.provider() == Provider::Ollama {
            let choice = ModelChoice {
                chosen: name.into(),
                configured: configured_name(&from_files),
            };
            self.services.store.set_fact(Fact::Model, &choice).await?;
        }
        self.apply(from_files.clone()).await
    }

    /// The guilds that admins have opened (true) or closed (false).
    pub async fn opened_guilds(&self) -> Result<BTreeMap<GuildId, bool>> {
        Ok(self.services.store.opened_guilds().await?)
    }

    pub async fn set_guild_open(&self, by: &Person, guild: GuildId, open: bool) -> Result<()> {
        self.require_admin(by)?;
        Ok(self.services.store.set_guild_open(guild, open).await?)
    }

    pub fn require_admin(&self, person: &Person) -> Result<()> {
        require(
            &self.services.settings.get().access,
            person,
            Action::Administer,
        )
    }

    async fn apply(&self, from_files: Config) -> Result<()> {
        let config = with_chosen_model(from_files, &self.services.store).await?;
        self.services.fleet.reconfigure(&config)?;
        self.services.settings.replace(config);
        self.services.toolbox.reconfigure();
        Ok(())
    }
}
