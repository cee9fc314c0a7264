//! What a server has to offer.

use std::time::Duration;

use rmcp::model::{ProtocolVersion, SubscriptionFilter};
use rmcp::{Peer, RoleClient, ServiceError};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::domain::Arguments;

/// Tools matter most, so a server that is slow to list the rest does without it.
const SIDE_LISTS: Duration = Duration::from_secs(5);

#[derive(Debug, Default, PartialEq)]
pub struct Listing {
    pub(in crate::tools) tools: Vec<rmcp::model::Tool>,
    pub(in crate::tools) instructions: String,
    pub prompts: Vec<PromptInfo>,
    pub resources: Vec<ResourceInfo>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PromptInfo {
    pub name: String,
    pub description: String,
    /// Each with whether it is required.
    pub arguments: Vec<(String, bool)>,
}

impl PromptInfo {
    /// From `name=value, name=value`. What comes before any name belongs to the first argument.
    pub fn read_arguments(&self, typed: &str) -> Arguments {
        let mut given: Vec<(&str, String)> = Vec::new();
        for word in typed.split_inclusive([' ', ',']) {
            let named = |(name, _): &&(String, bool)| {
                word.strip_prefix(name.as_str())
                    .is_some_and(|rest| rest.starts_with('='))
            };
            match (self.arguments.iter().find(named), given.last_mut()) {
                (Some((name, _)), _) => given.push((name, word[name.len() + 1..].into())),
                (None, Some((_, value))) => *value += word,
                (None, None) => given.extend(
                    self.arguments
                        .first()
                        .map(|(name, _)| (name.as_str(), word.into())),
                ),
            }
        }
        given
            .into_iter()
            .map(|(name, value)| (name.into(), value.trim_matches([' ', ',']).into()))
            .collect()
    }

    /// None if a required one is missing.
    pub fn checked_arguments(&self, typed: &str) -> Option<Arguments> {
        let mut given = self.read_arguments(typed);
        given.retain(|_, value| value != "");
        let mut required = self.arguments.iter().filter(|(_, required)| *required);
        required
            .all(|(name, _)| given.contains_key(name))
            .then_some(given)
    }

    pub fn usage(&self) -> String {
        let argument = |(name, required): &(String, bool)| {
            format!("{name}=…{}", if *required { "" } else { " (optional)" })
        };
        let arguments: Vec<_> = self.arguments.iter().map(argument).collect();
        format!("{} takes: {}", self.name, arguments.join(", "))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ResourceInfo {
    /// Or a template for one, with `{variables}`.
    pub uri: String,
    pub name: String,
}

impl ResourceInfo {
    /// Of a template: the part before its first variable.
    pub(super) fn fixed_start(&self) -> Option<&str> {
        self.uri.split_once('{').map(|(start, _)| start)
    }

    pub fn covers(&self, uri: &str) -> bool {
        self.fixed_start()
            .map_or(self.uri == uri, |start| uri.starts_with(start))
    }

    pub(in crate::tools) fn may_reach_the_web(&self) -> bool {
        self.fixed_start()
            .is_some_and(|start| start.starts_with("http") || !start.contains(':'))
    }
}

impl Listing {
    pub(super) async fn fetch(peer: &Peer<RoleClient>) -> Result<Self, ServiceError> {
        let Some(info) = peer.peer_info() else {
            return Ok(Self::default());
        };
        let has = &info.capabilities;
        let tools = match peer.list_all_tools().await {
            // Some servers have tools without saying so, which is why all are asked.
            Err(ServiceError::McpError(_)) if has.tools.is_none() => Vec::new(),
            listed => listed?,
        };
        let (prompts, resources, templates) = tokio::join!(
            side_list(has.prompts.is_some(), peer.list_all_prompts()),
            side_list(has.resources.is_some(), peer.list_all_resources()),
            side_list(has.resources.is_some(), peer.list_all_resource_templates()),
        );
        let prompts = prompts.map(|prompt| PromptInfo {
            name: prompt.name,
            description: prompt.description.unwrap_or_default(),
            arguments: prompt
                .arguments
                .into_iter()
                .flatten()
                .map(|one| (one.name, one.required == Some(true)))
                .collect(),
        });
        let templates = templates.map(|template| ResourceInfo {
            uri: template.uri_template,
            name: template.name,
        });
        let resources = resources.map(|resource| ResourceInfo {
            uri: resource.uri,
            name: resource.name,
        });
        Ok(Self {
            tools,
            instructions: info.instructions.clone().unwrap_or_default(),
            prompts: prompts.collect(),
            resources: templates.chain(resources).collect(),
        })
    }
}

async fn side_list<T>(
    offered: bool,
    list: impl Future<Output = Result<Vec<T>, ServiceError>>,
) -> std::vec::IntoIter<T> {
    let listed = if offered {
        timeout(SIDE_LISTS, list).await.ok().and_then(Result::ok)
    } else {
        None
    };
    listed.unwrap_or_default().into_iter()
}

/// In the newer protocol, changes are reported only to a client that listens. Never returns.
pub(super) async fn listen(peer: &Peer<RoleClient>, changed: &Notify) {
    let mut filter = SubscriptionFilter::default();
    if let Some(info) = peer
        .peer_info()
        .filter(|info| info.protocol_version >= ProtocolVersion::V_2026_07_28)
    {
        let has = &info.capabilities;
        filter.tools_list_changed = has
            .tools
            .as_ref()
            .and_then(|tools| tools.list_changed)
            .filter(|yes| *yes);
        filter.prompts_list_changed = has
            .prompts
            .as_ref()
            .and_then(|prompts| prompts.list_changed)
            .filter(|yes| *yes);
        filter.resources_list_changed = has
            .resources
            .as_ref()
            .and_then(|all| all.list_changed)
            .filter(|yes| *yes);
    }
    if filter == SubscriptionFilter::default() {
        return std::future::pending().await;
    }
    loop {
        if let Ok(mut subscription) = peer.listen(filter.clone()).await {
            while let Ok(Some(_)) = subscription.next().await {
                changed.notify_one();
            }
        }
        sleep(Duration::from_secs(10)).await;
        // Something may have changed unheard.
        changed.notify_one();
    }
}
