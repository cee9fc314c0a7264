//! `/model`, `/persona` and `/access`.

use std::time::Duration;

use crate::discord::interaction::{Declined, Response, Visit, private};
use crate::discord::screen::{Page, Press, Style, code, fenced};
use crate::discord::{Bot, wording};
use crate::domain::access::Action;

impl Bot {
    pub(super) async fn model_choices(
        &self,
        visit: &Visit,
    ) -> Result<Vec<(String, String)>, Declined> {
        self.require(visit, Action::Administer)?;
        let pool = self.turns.agent.models.pool();
        tokio::time::timeout(Duration::from_secs(1), pool.look_for_models())
            .await
            .ok();
        let own = pool.known_profile().map(|profile| profile.name.clone());
        let installed = pool.installed();
        let names = if installed.is_empty() {
            own.into_iter().collect()
        } else {
            installed
        };
        Ok(names.into_iter().map(|name| (name.clone(), name)).collect())
    }

    pub(super) async fn model(
        &self,
        wanted: Option<&str>,
        visit: &Visit,
    ) -> Result<Response, Declined> {
        let (installed, agent) = (self.model_choices(visit).await?, &self.turns.agent);
        let names: Vec<_> = installed.iter().map(|(name, _)| name.as_str()).collect();
        let all = format!("Installed: {}", code(&names.join(", "), 1500));
        let Some(wanted) = wanted else {
            let current = agent
                .models
                .pool()
                .known_profile()
                .map_or("not known yet".into(), |profile| code(&profile.name, 100));
            return private(format!("The model is {current}. {all}"));
        };
        let Some(name) = names
            .iter()
            .find(|name| **name == wanted || name.strip_suffix(":latest") == Some(wanted))
        else {
            return private(format!(
                "{} is not installed; `ollama pull` gets it. {all}",
                code(wanted, 100)
            ));
        };
        agent.choose_model(name).await.map_err(Declined::Failed)?;
        Ok(Response::Public(Page::text(format!(
            "<@{}> switched the whole bot to {}.",
            visit.person.id,
            code(name, 100)
        ))))
    }

    /// Shows it, or sets it. Empty text clears it.
    pub(in crate::discord) async fn persona(
        &self,
        text: Option<&str>,
        visit: &Visit,
    ) -> Result<Response, Declined> {
        self.require(visit, Action::Administer)?;
        let channel = visit.place.channel;
        if let Some(text) = text.map(crate::config::secrets::redact) {
            self.store()
                .set_persona(channel, Some(&*text).filter(|text| !text.is_empty()))
                .await?;
            self.turns.agent.past_changed(channel);
        }
        match self.store().history(channel, 0).await?.persona {
            Some(persona) => {
                let page = Page::text(format!("This channel's persona:\n{}", fenced("", &persona)));
                Ok(Response::Private(page.with([
                    Press::ClearPersona.button("Clear", Style::Danger),
                ])))
            }
            None => private(if text.is_some() {
                wording::PERSONA_CLEARED
            } else {
                wording::NO_PERSONA
            }),
        }
    }

    pub(super) fn access(&self, visit: &Visit) -> Result<Page, Declined> {
        self.require(visit, Action::Administer)?;
        let (guild, config) = (
            visit.place.guild.ok_or(wording::ACCESS_IN_DM)?,
            self.link.settings.get(),
        );
        if !config.access.is_open(guild, self.link.standing(guild)) {
            return Ok(Page::text(wording::ACCESS_CLOSED)
                .with([Press::SetOpen(true).button("Open", Style::Good)]));
        }
        let lists = [
            ("Channels", "#", &config.access.channels),
            ("Roles", "@&", &config.access.roles),
            ("People", "@", &config.access.users),
        ];
        let narrowed =
            lists
                .iter()
                .filter(|(.., ids)| !ids.is_empty())
                .map(|(title, sigil, ids)| {
                    format!(
                        "\n{title} that the configuration narrows it to: {}",
                        ids.iter()
                            .take(20)
                            .map(|id| format!("<{sigil}{id}> "))
                            .collect::<String>()
                    )
                });
        let said = narrowed.fold(wording::ACCESS_OPEN.to_owned(), |all, line| all + &line);
        Ok(Page::text(said).with([Press::SetOpen(false).button("Close", Style::Danger)]))
    }

    pub(in crate::discord) async fn set_open(
        &self,
        open: bool,
        visit: &Visit,
    ) -> Result<Response, Declined> {
        self.require(visit, Action::Administer)?;
        let mut opened = self.link.directory.lock().opened.clone();
        opened.insert(visit.place.guild.ok_or(wording::ACCESS_IN_DM)?, open);
        self.store().set_opened(&opened).await?;
        self.link.directory.lock().opened = opened;
        self.access(visit).map(Response::Replace)
    }
}
