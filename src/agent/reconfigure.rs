//! Starting the agent, and changing its configuration or its model while it runs.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::Agent;
use crate::config::{Config, ModelName, Provider, Settings};
use crate::models::Models;
use crate::store::{self, Fact, Store};
use crate::tools::{Builtin, Toolbox, Users, builtin};

/// A choice made with `/model`. It lapses when the configuration names another model than it did then.
#[derive(Serialize, Deserialize)]
struct Choice {
    chosen: String,
    configured: Option<String>,
}

fn name_in(config: &Config) -> Option<String> {
    config.model.name.as_ref().map(|model| model.name.clone())
}

/// `config` with the model that an admin chose in place of its own.
pub async fn with_chosen_model(mut config: Config, store: &Store) -> store::Result<Config> {
    let choice = store.fact::<Choice>(Fact::Model).await?;
    if let Some(Choice { chosen, .. }) =
        choice.filter(|choice| choice.configured == name_in(&config))
    {
        config.model.name = Some(ModelName {
            provider: Provider::Ollama,
            name: chosen,
        });
    }
    Ok(config)
}

impl Agent {
    /// `start_up` is how long questions wait for MCP servers that are still starting.
    pub async fn start(
        settings: Settings,
        store: Store,
        users: Users,
        more: Vec<Arc<dyn Builtin>>,
        start_up: Duration,
    ) -> Result<Self> {
        let configured = settings.get();
        settings.replace(with_chosen_model((*configured).clone(), &store).await?);
        let models = Models::start(&settings.get())?;
        let toolbox = Toolbox::start(
            settings.clone(),
            users,
            [builtin::standard(&settings, &store), more].concat(),
        );
        Ok(Self {
            settings,
            store,
            models,
            toolbox,
            start_up,
            configured: configured.into(),
            frame: Default::default(),
            working: watch::Sender::new(0),
            compactor: Default::default(),
            warmer: Default::default(),
        })
    }

    /// If this fails, nothing has changed.
    pub async fn reconfigure(&self, configured: Arc<Config>) -> Result<()> {
        let config = with_chosen_model((*configured).clone(), &self.store).await?;
        self.models.reconfigure(&config)?;
        self.settings.replace(config);
        self.toolbox.reconfigure();
        *self.configured.lock() = configured;
        Ok(())
    }

    /// `name` is one of the models that the host in use has installed.
    pub async fn choose_model(&self, name: &str) -> Result<()> {
        let configured = self.configured.lock().clone();
        if configured
            .model
            .name
            .as_ref()
            .is_none_or(|model| model.provider == Provider::Ollama)
        {
            self.store
                .set_fact(
                    Fact::Model,
                    &Choice {
                        chosen: name.into(),
                        configured: name_in(&configured),
                    },
                )
                .await?;
        }
        self.reconfigure(configured).await
    }
}
