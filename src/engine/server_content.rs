//! The prompts and resources of MCP servers, which people use by command.

use std::sync::Arc;

use super::services::Services;
use super::{Error, Result};
use crate::domain::{Actor, Arguments, Material, UserId};
use crate::prompt::builtins::READ_RESOURCE;
use crate::tools::{CallResult, PromptInfo, Requests, ResourceInfo, Server, Unattended, Verdict};

pub struct ServerContent<'a>(&'a Services);

/// A server, as one person may use it.
#[derive(Clone)]
struct ServerUse {
    server: Arc<Server>,
    person: UserId,
    needs_approver: bool,
}

pub struct OfferedPrompt {
    pub server: String,
    pub info: PromptInfo,
    server_use: ServerUse,
}

pub struct OfferedResource {
    pub info: ResourceInfo,
    /// Whether even its name is only for approvers.
    pub is_hidden: bool,
    server_use: ServerUse,
}

impl<'a> ServerContent<'a> {
    pub(super) fn new(services: &'a Services) -> Self {
        Self(services)
    }

    /// Of the servers that the actor may use here.
    pub fn prompts(&self, actor: &Actor) -> Vec<OfferedPrompt> {
        let toolbox = &self.0.toolbox;
        let mut offered = Vec::new();
        for server in toolbox.servers() {
            if toolbox.admits(&server.name, actor) {
                let server_use = self.server_use(&server, actor, server.exposure().is_some());
                offered.extend(server.listing().prompts.iter().map(|info| OfferedPrompt {
                    server: server.name.clone(),
                    info: info.clone(),
                    server_use: server_use.clone(),
                }));
            }
        }
        offered
    }

    /// Resources go by the rules of the tool that stands for them.
    pub async fn resources(&self, actor: &Actor) -> Result<Vec<OfferedResource>> {
        let toolbox = &self.0.toolbox;
        let grants = self.0.store.grants(actor.place.scope()).await?;
        let mut offered = Vec::new();
        for tool in toolbox
            .catalog()
            .tools
            .iter()
            .filter(|tool| tool.title == READ_RESOURCE)
        {
            let verdict = toolbox.judge(tool, actor, &grants);
            let server = tool.server.as_ref().and_then(|name| toolbox.server(name));
            let Some(server) = server.filter(|_| verdict != Verdict::Unavailable) else {
                continue;
            };
            let server_use = self.server_use(&server, actor, matches!(verdict, Verdict::Asks(..)));
            let is_hidden = server.exposure().is_some() && !self.approves(actor);
            offered.extend(
                server
                    .listing()
                    .resources
                    .iter()
                    .map(|info| OfferedResource {
                        info: info.clone(),
                        is_hidden,
                        server_use: server_use.clone(),
                    }),
            );
        }
        Ok(offered)
    }

    fn server_use(&self, server: &Arc<Server>, actor: &Actor, asks_first: bool) -> ServerUse {
        ServerUse {
            server: server.clone(),
            person: actor.person.id,
            needs_approver: asks_first && !self.approves(actor),
        }
    }

    fn approves(&self, actor: &Actor) -> bool {
        self.0.settings.get().access.approves(&actor.person)
    }
}

impl ServerUse {
    fn check(&self) -> Result<()> {
        if self.needs_approver {
            Err(Error::NeedsApprover)
        } else {
            Ok(())
        }
    }
}

impl OfferedPrompt {
    /// The server's suggestions for an argument.
    pub async fn complete(&self, argument: &str, typed: &str) -> Result<Vec<String>> {
        self.server_use.check()?;
        let caller = Unattended(self.server_use.person);
        Ok(Requests::new(&self.server_use.server, &caller)
            .complete(&self.info.name, argument, typed)
            .await)
    }

    /// Whether this person may use it. For refusing early: `fetch` checks too.
    pub fn check(&self) -> Result<()> {
        self.server_use.check()
    }

    pub async fn fetch(&self, arguments: Arguments) -> Result<Material> {
        self.check()?;
        let caller = Unattended(self.server_use.person);
        let requests = Requests::new(&self.server_use.server, &caller);
        material(requests.get_prompt(&self.info.name, arguments).await)
    }
}

impl OfferedResource {
    /// Whether this person may read it. For refusing early: `fetch` checks too.
    pub fn check(&self) -> Result<()> {
        self.server_use.check()
    }

    pub async fn fetch(&self, uri: &str) -> Result<Material> {
        self.check()?;
        let caller = Unattended(self.server_use.person);
        let requests = Requests::new(&self.server_use.server, &caller);
        material(requests.read_resource(uri).await)
    }
}

fn material(result: CallResult) -> Result<Material> {
    match result {
        CallResult::Done(material) => Ok(material),
        CallResult::Failed(Material { text: why, .. }) | CallResult::Unknown(why) => {
            Err(Error::ServerFailed(why))
        }
    }
}
