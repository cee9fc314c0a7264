//! The commands that start a turn: `/ask`, "Ask about this", `/prompt` and `/resource`.

use std::sync::Arc;

use serenity::all::{CommandData, Message};

use super::{is_private, option, text_option};
use crate::discord::interaction::{Declined, Response, Visit};
use crate::discord::rest::Call;
use crate::discord::screen::{Page, code, for_discord, split};
use crate::discord::{Bot, id, wording};
use crate::domain::{Arguments, Enclosure, Material, Origin, Question, Turn};
use crate::text;
use crate::tools::{PromptInfo, Ran, Server, Tool, Unattended, Verdict};

type Choices = Vec<(String, String)>;

/// A choice's value holds 100 characters, so a longer one goes by its digest.
fn handle(value: &str) -> String {
    if value.chars().count() <= 100 {
        value.into()
    } else {
        format!("#{:x}", text::digest(value))
    }
}

fn material(ran: Ran) -> Result<Material, Declined> {
    match ran {
        Ran::Done(material) => Ok(material),
        Ran::Failed(Material { text: why, .. }) | Ran::Unknown(why) => Err(Declined::Because(
            format!("The server failed: {}", code(&why, 500)),
        )),
    }
}

impl Bot {
    /// In public the question is posted first, and the answer is a reply to it like any other.
    async fn ask_by_command(
        self: &Arc<Self>,
        visit: &Visit,
        echo: Option<String>,
        question: impl Future<Output = Result<Question, Declined>>,
    ) -> Result<Response, Declined> {
        self.turns.has_room_for(visit.person.id)?;
        let (source, origin) = match echo {
            None => self.defer(visit).await.map(|()| {
                (
                    visit.id,
                    Origin::Private {
                        token: visit.token.clone(),
                    },
                )
            })?,
            Some(echo) => {
                let echo = split(
                    &format!("<@{}> asks:\n{}", visit.person.id, for_discord(&echo)),
                    1900,
                )
                .next()
                .unwrap_or_default();
                self.respond(visit, Response::Public(Page::text(echo)))
                    .await?;
                (
                    id(self
                        .link
                        .rest
                        .insist::<Message>(Call::get(self.original(visit)))
                        .await?
                        .id),
                    Origin::Message,
                )
            }
        };
        let turn = Turn::new(
            source,
            origin,
            visit.place,
            visit.person.clone(),
            &self.link.settings.get().now(),
            question.await?,
        );
        self.deliver(self.turns.ask(turn).await?);
        Ok(Response::Silent)
    }

    pub(super) async fn ask_command(
        self: &Arc<Self>,
        command: &CommandData,
        visit: &Visit,
    ) -> Result<Response, Declined> {
        let written = text_option(command, "question").unwrap_or_default();
        let file = option(command, "file")
            .and_then(|file| command.resolved.attachments.get(&file.as_attachment_id()?));
        let question = async {
            let users: Vec<_> = command.resolved.users.values().cloned().collect();
            let enclosures = self.download(file.cloned().as_slice()).await;
            Ok(Question {
                text: self.link.plain(written, &users, visit.place.guild),
                enclosures,
                ..Question::default()
            })
        };
        self.ask_by_command(
            visit,
            (!is_private(command)).then(|| written.into()),
            question,
        )
        .await
    }

    pub(super) async fn ask_about(
        self: &Arc<Self>,
        command: &CommandData,
        visit: &Visit,
    ) -> Result<Response, Declined> {
        let target = command
            .resolved
            .messages
            .values()
            .next()
            .ok_or(wording::OUTDATED)?;
        let question = async {
            let enclosures = self.quote(target, visit.place.guild, "About").await;
            Ok(Question {
                text: wording::EXPLAIN_THIS.into(),
                enclosures,
                ..Question::default()
            })
        };
        let link = target.id.link(
            target.channel_id,
            visit.place.guild.map(crate::discord::snowflake),
        );
        self.ask_by_command(
            visit,
            Some(format!("{} {link}", wording::EXPLAIN_THIS)),
            question,
        )
        .await
    }

    fn servers_for(&self, visit: &Visit) -> impl Iterator<Item = Arc<Server>> {
        let toolbox = &self.turns.agent.toolbox;
        toolbox
            .servers()
            .into_iter()
            .filter(|server| toolbox.admits(&server.name, &visit.person, &visit.place))
    }

    fn prompts(&self, visit: &Visit) -> impl Iterator<Item = (String, Arc<Server>, PromptInfo)> {
        self.servers_for(visit).flat_map(|server| {
            let prompts = server.listing().prompts.clone();
            prompts.into_iter().map(move |prompt| {
                (
                    handle(&format!("{}/{}", server.name, prompt.name)),
                    server.clone(),
                    prompt,
                )
            })
        })
    }

    fn chosen_prompt(
        &self,
        command: &CommandData,
        visit: &Visit,
    ) -> Result<(Arc<Server>, PromptInfo), Declined> {
        let wanted = text_option(command, "name").unwrap_or_default();
        let (_, server, prompt) = self
            .prompts(visit)
            .find(|(handle, _, prompt)| handle == wanted || prompt.name == wanted)
            .ok_or(wording::NO_SUCH_PROMPT)?;
        let rules = self.link.settings.get();
        if server.exposure().is_some() && !rules.access.approves(&visit.person) {
            return Err(wording::NEEDS_APPROVER.into());
        }
        Ok((server, prompt))
    }

    pub(super) fn prompt_choices(&self, visit: &Visit) -> Choices {
        self.prompts(visit)
            .map(|(handle, server, prompt)| {
                (
                    format!("{}/{} {}", server.name, prompt.name, prompt.description),
                    handle,
                )
            })
            .collect()
    }

    /// Continues what has been typed: with the server's values for the last argument, or with the other names.
    pub(super) async fn argument_choices(
        &self,
        command: &CommandData,
        typed: &str,
        visit: &Visit,
    ) -> Result<Choices, Declined> {
        let (server, prompt) = self.chosen_prompt(command, visit)?;
        let given = prompt.read_arguments(typed);
        let mut choices = Vec::new();
        if let Some((name, begun)) = given
            .iter()
            .next_back()
            .and_then(|(name, value)| Some((name, value.as_str()?)))
        {
            let before = typed.trim_end().strip_suffix(begun).unwrap_or(typed);
            choices.extend(
                server
                    .complete(&prompt.name, name, begun)
                    .await
                    .iter()
                    .map(|value| format!("{before}{value}")),
            );
        }
        let before = if given.is_empty() {
            String::new()
        } else {
            format!("{}, ", typed.trim_end_matches([',', ' ']))
        };
        choices.extend(
            prompt
                .arguments
                .iter()
                .filter(|(name, _)| !given.contains_key(name))
                .map(|(name, _)| format!("{before}{name}=")),
        );
        Ok(choices
            .into_iter()
            .map(|choice| (choice.clone(), choice))
            .collect())
    }

    pub(super) async fn prompt(
        self: &Arc<Self>,
        command: &CommandData,
        visit: &Visit,
    ) -> Result<Response, Declined> {
        let (server, prompt) = self.chosen_prompt(command, visit)?;
        let typed = text_option(command, "arguments").unwrap_or_default();
        let arguments: Arguments = prompt
            .checked_arguments(typed)
            .map_err(|usage| Declined::Because(code(&usage, 1500)))?;
        let question = async {
            Ok(Question::from(material(
                server
                    .get_prompt(&prompt.name, arguments, &Unattended(visit.person.id))
                    .await,
            )?))
        };
        let echo = format!(
            "the prompt {}",
            code(&format!("{}/{} {typed}", server.name, prompt.name), 500)
        );
        self.ask_by_command(visit, (!is_private(command)).then_some(echo), question)
            .await
    }

    /// Resources go by the rules of the tool that stands for them.
    fn readable(
        &self,
        visit: &Visit,
        grants: &[crate::store::Grant],
    ) -> Vec<(Arc<Server>, Verdict)> {
        let toolbox = &self.turns.agent.toolbox;
        let judge = |tool: &Arc<Tool>| {
            Some((
                toolbox.server(tool.server.as_ref()?)?,
                toolbox.judge(tool, &visit.person, &visit.place, grants),
            ))
        };
        let catalog = toolbox.catalog();
        let standing = catalog
            .tools
            .iter()
            .filter(|tool| tool.title == Tool::READ_RESOURCE);
        standing
            .filter_map(judge)
            .filter(|(_, verdict)| *verdict != Verdict::Closed)
            .collect()
    }

    pub(super) fn resource_choices(&self, visit: &Visit) -> Choices {
        let may_approve = self.link.settings.get().access.approves(&visit.person);
        let open = self
            .readable(visit, &[])
            .into_iter()
            .filter(|(server, _)| may_approve || server.exposure().is_none());
        let listed = open.flat_map(|(server, _)| server.listing().resources.clone());
        listed
            .map(|resource| {
                (
                    format!("{} · {}", resource.name, resource.uri),
                    handle(&resource.uri),
                )
            })
            .collect()
    }

    pub(super) async fn resource(
        self: &Arc<Self>,
        command: &CommandData,
        visit: &Visit,
    ) -> Result<Response, Declined> {
        let (wanted, grants) = (
            text_option(command, "uri").unwrap_or_default(),
            self.store().grants(visit.place.scope()).await?,
        );
        let found =
            self.readable(visit, &grants)
                .into_iter()
                .find_map(|(server, verdict)| {
                    let listing = server.listing();
                    let listed = listing.resources.iter().find(|resource| {
                        handle(&resource.uri) == wanted || resource.covers(wanted)
                    })?;
                    Some((
                        if listed.covers(wanted) {
                            wanted.to_owned()
                        } else {
                            listed.uri.clone()
                        },
                        server,
                        verdict,
                    ))
                });
        let (uri, server, verdict) = found
            .filter(|(uri, ..)| !uri.contains('{'))
            .ok_or(wording::NO_SUCH_RESOURCE)?;
        if matches!(verdict, Verdict::Asks(..))
            && !self.link.settings.get().access.approves(&visit.person)
        {
            return Err(wording::NEEDS_APPROVER.into());
        }
        let text = text_option(command, "question").unwrap_or(wording::SUM_UP_THIS);
        let question = async {
            let content = Ok(material(
                server
                    .read_resource(&uri, &Unattended(visit.person.id))
                    .await,
            )?);
            Ok(Question {
                text: text.into(),
                enclosures: vec![Enclosure {
                    title: format!("The resource {uri}"),
                    content,
                }],
                ..Question::default()
            })
        };
        self.ask_by_command(
            visit,
            (!is_private(command)).then(|| format!("{text} {}", code(&uri, 300))),
            question,
        )
        .await
    }
}
