//! `packllama doctor`: checks each part in turn, and says how to mend what is wrong.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;

use super::terminal::{self, say};
use super::tools;
use crate::agent::with_chosen_model;
use crate::config::{self, Config, ConfigError, Host, Provider, Settings, Sources, secrets};
use crate::discord::{Link, Survey};
use crate::domain::{Ending, Id, Question, Turn};
use crate::models::ollama::{DEFAULT_MODEL, Ollama};
use crate::models::{Error, Profile};
use crate::store::Store;
use crate::text;
use crate::tools::{State, Toolbox, Users};
use crate::turns::Turns;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Check {
    name: String,
    status: Status,
    detail: String,
}

struct Doctor {
    checks: Vec<Check>,
    as_json: bool,
}

pub async fn doctor(sources: &Sources, as_json: bool) -> Result<ExitCode> {
    let mut doctor = Doctor {
        checks: Vec::new(),
        as_json,
    };
    match sources.load() {
        Ok(config) => doctor.examine(config).await?,
        Err(error) => doctor.found(Status::Failed, "configuration", error),
    }
    let failed = doctor
        .checks
        .iter()
        .filter(|check| check.status == Status::Failed)
        .count();
    say(match (as_json, failed) {
        (true, _) => {
            text::plain_json(&serde_json::json!({"ok": failed == 0, "checks": doctor.checks}))
        }
        (false, 0) => "\nAll is well.".into(),
        (false, _) => format!("\n{} to mend.", text::count(failed, "thing")),
    })?;
    Ok(if failed == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

impl Doctor {
    fn found(&mut self, status: Status, name: &str, detail: impl ToString) {
        let detail = secrets::redact(&detail.to_string()).into_owned();
        if !self.as_json {
            say(format!(
                "{} {name}: {}",
                ['✓', '!', '✗'][status as usize],
                detail.replace('\n', "\n    ")
            ))
            .ok();
        }
        self.checks.push(Check {
            name: name.into(),
            status,
            detail,
        });
    }

    async fn examine(&mut self, config: Config) -> Result<()> {
        let file = config
            .files
            .last()
            .map_or("none, so the defaults apply".into(), |file| {
                file.display().to_string()
            });
        self.found(Status::Ok, "configuration", file);
        let (config, opened) = self.data(config).await;
        self.discord(&config, opened).await;
        let is_ollama = config
            .model
            .name
            .as_ref()
            .is_none_or(|model| model.provider == Provider::Ollama);
        let mut usable = config.clone();
        if is_ollama {
            usable.ollama.hosts.clear();
            for host in &config.ollama.hosts {
                usable
                    .ollama
                    .hosts
                    .extend(self.host(host, &config).await.then(|| host.clone()));
            }
        }
        if !usable.ollama.hosts.is_empty() {
            match terminal::start(
                usable,
                Store::in_memory().await?,
                Users::Members,
                std::time::Duration::ZERO,
            )
            .await
            {
                Ok(turns) => {
                    self.with_model(&turns).await?;
                    return terminal::stop(&turns).await;
                }
                Err(error) => self.found(Status::Failed, "model", error),
            }
        }
        let settings = Settings::new(config);
        let toolbox = tools::as_in_discord(&settings).await?;
        self.servers(&toolbox, &settings.get(), None);
        toolbox.close().await;
        Ok(())
    }

    /// Also returns what admins have chosen in Discord. Nothing is created, which might then belong to the wrong user.
    async fn data(&mut self, config: Config) -> (Config, BTreeMap<Id, bool>) {
        let database = config.database();
        let nearest = database
            .ancestors()
            .find(|path| path.exists())
            .unwrap_or(&database);
        if rustix::fs::access(nearest, rustix::fs::Access::WRITE_OK).is_err()
            || (nearest != database && !nearest.is_dir())
        {
            let advice = format!(
                "{} is not a folder that this user may write to; change that, or set `data_dir`",
                nearest.display()
            );
            self.found(Status::Failed, "data", advice);
            return (config, BTreeMap::new());
        }
        let read = async {
            let store = if database.exists() {
                Store::open(&database).await?
            } else {
                Store::in_memory().await?
            };
            store.check().await?;
            let chosen = (
                with_chosen_model(config.clone(), &store).await?,
                store.opened().await?,
            );
            store.close().await.map(|()| chosen)
        };
        let read = read.await;
        match &read {
            Ok(_) => self.found(Status::Ok, "data", database.display()),
            Err(error) => self.found(
                Status::Failed,
                "data",
                format!("{}: {error}", database.display()),
            ),
        }
        read.unwrap_or((config, BTreeMap::new()))
    }

    async fn discord(&mut self, config: &Config, opened: BTreeMap<Id, bool>) {
        let link = async {
            Link::open(
                &config::discord_token(config)?,
                Settings::new(config.clone()),
            )
            .await
        };
        let link = match link.await {
            Ok(link) => link,
            Err(error) if error.is::<ConfigError>() => {
                return self.found(Status::Failed, "token", error);
            }
            Err(error) => {
                return self.found(
                    Status::Failed,
                    "token",
                    format!("{error}; check the network, and HTTPS_PROXY"),
                );
            }
        };
        let application = link.application();
        self.found(
            Status::Ok,
            "token",
            format!("the bot is {}", application.name),
        );
        let advice = "Message Content is off, so role mentions, quotes, `read_channel`, `discord.listen` and thread \
            follow-ups do not work. Turn it on at https://discord.com/developers/applications, under Bot";
        match (
            application.reads_content,
            config.discord.threads || !config.discord.listen.is_empty(),
        ) {
            (true, _) => self.found(Status::Ok, "intents", "Message Content is on"),
            (false, needed) => self.found(
                if needed {
                    Status::Failed
                } else {
                    Status::Warning
                },
                "intents",
                advice,
            ),
        }
        match link.survey(opened).await {
            Ok(guilds) if guilds.is_empty() => self.found(
                Status::Failed,
                "Discord",
                format!(
                    "the bot is in no server; invite it at {}",
                    application.invite()
                ),
            ),
            Ok(guilds) => guilds.iter().for_each(|guild| self.guild(guild)),
            Err(error) => self.found(Status::Failed, "Discord", error),
        }
    }

    fn guild(&mut self, guild: &Survey) {
        let name = format!("Discord server {}", guild.name);
        if guild.lacks.is_empty() {
            self.found(
                Status::Ok,
                &name,
                "the bot has the permissions that it needs",
            );
        } else {
            let advice = format!(
                "{}\nGrant that to the bot's role where it should answer",
                guild.lacks.join("\n")
            );
            self.found(
                if guild.is_silenced {
                    Status::Failed
                } else {
                    Status::Warning
                },
                &name,
                advice,
            );
        }
        if !guild.is_open {
            self.found(
                Status::Warning,
                &name,
                "only admins are answered, until one opens it with /access",
            );
        }
    }

    /// Whether it can serve as it is.
    async fn host(&mut self, host: &Host, config: &Config) -> bool {
        let examined = async {
            let ollama = Ollama::new(&host.url).map_err(|error| error.0)?;
            let version = ollama.version().await.map_err(|error| {
                format!("{error}; start it with `ollama serve`, or correct OLLAMA_HOST or `ollama.hosts`")
            })?;
            let name = match &config.model.name {
                Some(model) => model.name.clone(),
                None => ollama
                    .best_installed()
                    .await
                    .map_err(|error| error.to_string())?
                    .unwrap_or(DEFAULT_MODEL.into()),
            };
            match ollama.show(&name).await {
                Ok(profile) => Ok((version, profile)),
                Err(Error::Missing) => Err(format!(
                    "the model {name} is not installed; run `ollama pull {name}`, or check its name"
                )),
                Err(error) => Err(error.to_string()),
            }
        };
        let (name, examined) = (
            format!("Ollama at {}", host.url.origin().ascii_serialization()),
            examined.await,
        );
        match &examined {
            Ok((version, model)) => {
                self.found(
                    Status::Ok,
                    &name,
                    format!("version {version}, with {}", model.name),
                );
                if model.context < config.model.context {
                    self.found(
                        Status::Warning,
                        "context",
                        format!(
                            "{} allows only {} tokens, so that is used",
                            model.name, model.context
                        ),
                    );
                }
            }
            Err(problem) => self.found(Status::Failed, &name, problem),
        }
        examined.is_ok()
    }

    fn servers(&mut self, toolbox: &Toolbox, config: &Arc<Config>, profile: Option<Arc<Profile>>) {
        for server in toolbox.servers() {
            let name = format!("MCP server {}", server.name);
            let tools = toolbox
                .catalog()
                .tools
                .iter()
                .filter(|tool| tool.server.as_ref() == Some(&server.name))
                .count();
            match server.state() {
                State::Ready(_) => self.found(Status::Ok, &name, text::count(tools, "tool")),
                State::Disabled => self.found(Status::Ok, &name, "turned off"),
                State::Failed(why) => self.found(Status::Failed, &name, why),
                State::Starting => self.found(Status::Failed, &name, "it has not started"),
            }
            server
                .warnings()
                .into_iter()
                .for_each(|warning| self.found(Status::Warning, &name, warning));
        }
        self.found(
            Status::Ok,
            "context",
            tools::share(toolbox, config, profile),
        );
    }

    async fn with_model(&mut self, turns: &Arc<Turns>) -> Result<()> {
        let (agent, pool) = (&turns.agent, turns.agent.models.pool());
        tools::settle(&agent.toolbox).await;
        let profile = pool
            .profile(std::time::Duration::from_secs(10), |_| {})
            .await
            .ok();
        self.servers(&agent.toolbox, &agent.settings.get(), profile.clone());
        if let Some(model) = profile.filter(|profile| !profile.tools) {
            self.found(
                Status::Failed,
                "model",
                format!(
                    "{} cannot call tools; choose one that can, such as {DEFAULT_MODEL}",
                    model.name
                ),
            );
            return Ok(());
        }
        for (name, sum) in [("first call", "1234 * 5678"), ("warm call", "4321 * 8765")] {
            turns.reset(terminal::CONVERSATION).await?;
            let turn = trial(turns, sum).await?;
            let called = turn.calls().any(|call| {
                call.tool == "calculate" && call.outcome().is_some_and(|outcome| !outcome.failed)
            });
            match &turn.ending {
                Some(Ending::Failed(why)) => {
                    self.found(
                        Status::Failed,
                        name,
                        format!("{why}\n{}", pool.last_error().unwrap_or_default()).trim(),
                    );
                    break;
                }
                _ if called => self.found(Status::Ok, name, turn.timing),
                _ => {
                    self.found(
                        Status::Failed,
                        name,
                        format!(
                            "the model did not use the tool that it was told to; try {DEFAULT_MODEL} or a larger one"
                        ),
                    );
                    break;
                }
            }
        }
        for host in pool
            .status()
            .iter()
            .filter(|host| host.findings != Default::default())
        {
            let (name, warnings) = (
                format!("speed at {}", host.address),
                host.findings.warnings(),
            );
            warnings
                .iter()
                .for_each(|warning| self.found(Status::Warning, &name, warning));
            if warnings.is_empty() {
                self.found(Status::Ok, &name, "nothing slows the model down");
            }
        }
        Ok(())
    }
}

async fn trial(turns: &Arc<Turns>, sum: &str) -> Result<Turn> {
    let question = Question {
        text: format!("Use the calculate tool to work out {sum}."),
        ..Question::default()
    };
    let running = turns.ask(terminal::new_turn(turns, question)).await?;
    running
        .live
        .watch()
        .wait_for(|turn| turn.ending.is_some() || turn.waiting_call().is_some())
        .await?;
    running.stop();
    running.finished().await;
    Ok(running.live.turn().clone())
}
