//! The tools on offer, in a fixed order.

use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};

use super::search::Index;
use super::{Builtin, Description, Listing, Server, names, policy};
use crate::config::{Config, secrets};
use crate::domain::Arguments;
use crate::text;

const LONGEST_DESCRIPTION: usize = 2000;
const LONGEST_INSTRUCTIONS: usize = 2000;

pub struct Tool {
    /// As it is offered to the model.
    pub name: String,
    pub server: Option<String>,
    /// As its server calls it.
    pub title: String,
    pub description: String,
    pub schema: Arc<Arguments>,
    pub read_only: bool,
    pub closed_world: bool,
    pub(super) runner: Runner,
    pub(super) validator: OnceLock<Option<jsonschema::Validator>>,
}

pub(super) enum Runner {
    BuiltIn(Arc<dyn Builtin>),
    Mcp(Arc<Server>),
    /// Stands for a server's resources, which the model could not otherwise reach.
    Resources(Arc<Server>),
}

impl Tool {
    /// The title of the tool that stands for a server's resources.
    pub const READ_RESOURCE: &str = "read_resource";

    pub(super) fn built_in(builtin: Arc<dyn Builtin>) -> Self {
        let Description {
            name,
            purpose,
            properties,
            required,
            read_only,
        } = builtin.describe();
        let tool = Self::new(
            name,
            purpose,
            object(properties, required),
            Runner::BuiltIn(builtin),
        );
        Self {
            read_only,
            closed_world: true,
            ..tool
        }
    }

    fn new(title: &str, description: &str, schema: Arc<Arguments>, runner: Runner) -> Self {
        Self {
            name: title.into(),
            server: None,
            title: title.into(),
            description: text::clip(secrets::redact(description).trim(), LONGEST_DESCRIPTION)
                .into(),
            schema,
            read_only: false,
            closed_world: false,
            runner,
            validator: OnceLock::new(),
        }
    }

    /// Changes whenever the server changes what the tool is said to do.
    pub fn definition(&self) -> u64 {
        let mut all = json!([
            self.server,
            self.title,
            self.description,
            self.schema,
            self.read_only,
            self.closed_world
        ]);
        all.sort_all_objects();
        text::digest(&all.to_string())
    }
}

fn object(properties: Value, required: &[&str]) -> Arc<Arguments> {
    let entries = [
        ("type", "object".into()),
        ("properties", properties),
        ("required", json!(required)),
    ];
    Arc::new(
        entries
            .into_iter()
            .map(|(key, value)| (key.into(), value))
            .collect(),
    )
}

pub struct Catalog {
    /// The built-in tools, then the others by name.
    pub tools: Vec<Arc<Tool>>,
    /// What servers say about their use, by server.
    pub instructions: Vec<(String, String)>,
    index: OnceLock<Index>,
}

impl Catalog {
    pub(super) fn new(builtins: &[Arc<Tool>], servers: &[Arc<Server>], config: &Config) -> Self {
        let prefixes = names::prefixes(servers.iter().map(|server| server.name.as_str()));
        let (mut tools, mut instructions) = (Vec::new(), Vec::new());
        for (server, prefix) in servers.iter().zip(prefixes) {
            let Some(rules) = config.mcp.servers.get(&server.name) else {
                continue;
            };
            let listing = server.listing();
            let mut own = tools_of(server, &listing);
            let offered = names::offered(&prefix, own.iter().map(|tool| tool.title.as_str()));
            own.iter_mut().zip(offered).for_each(|(tool, name)| {
                (tool.name, tool.server) = (name, Some(server.name.clone()))
            });
            own.retain(|tool| policy::is_offered(rules, &tool.title));
            if !own.is_empty() && !listing.instructions.is_empty() {
                let said = secrets::redact(&listing.instructions);
                instructions.push((
                    prefix,
                    text::start(&said, LONGEST_INSTRUCTIONS).trim().into(),
                ));
            }
            tools.extend(own.into_iter().map(Arc::new));
        }
        tools.sort_by(|a, b| a.name.cmp(&b.name));
        Self {
            tools: [builtins, &tools].concat(),
            instructions,
            index: OnceLock::new(),
        }
    }

    pub fn get(&self, name: &str) -> Option<&Arc<Tool>> {
        self.tools.iter().find(|tool| tool.name == name)
    }

    /// The tool that `written` stands for beyond doubt: small models drop prefixes and change separators.
    pub fn find(&self, written: &str) -> Option<&Arc<Tool>> {
        self.get(written).or_else(|| {
            let wanted = names::essence(written.trim_start_matches("functions."));
            let is_meant = |tool: &&Arc<Tool>| {
                [&tool.name, &tool.title]
                    .iter()
                    .any(|name| names::essence(name) == wanted)
            };
            let mut meant = self.tools.iter().filter(is_meant);
            meant
                .next()
                .filter(|_| !wanted.is_empty() && meant.next().is_none())
        })
    }

    /// Servers' tools, each with its score, the best first.
    pub fn search(&self, query: &str) -> impl Iterator<Item = (&Arc<Tool>, f32)> + use<'_> {
        self.index
            .get_or_init(|| Index::new(&self.tools))
            .search(query)
            .into_iter()
            .map(|(at, score)| (&self.tools[at], score))
    }
}

fn tools_of(server: &Arc<Server>, listing: &Listing) -> Vec<Tool> {
    let mut seen = std::collections::HashSet::new();
    let listed = listing
        .tools
        .iter()
        .filter(|tool| seen.insert(tool.name.as_ref()))
        .map(|tool| {
            let hints = tool.annotations.as_ref();
            let description = tool
                .description
                .as_deref()
                .or(tool.title.as_deref())
                .unwrap_or_default();
            Tool {
                read_only: hints.and_then(|hints| hints.read_only_hint) == Some(true),
                closed_world: hints.and_then(|hints| hints.open_world_hint) == Some(false),
                ..Tool::new(
                    &tool.name,
                    description,
                    tool.input_schema.clone(),
                    Runner::Mcp(server.clone()),
                )
            }
        });
    let mut tools: Vec<_> = listed.collect();
    if !listing.resources.is_empty() && !seen.contains(Tool::READ_RESOURCE) {
        let schema = object(json!({"uri": {"type": "string"}}), &[]);
        let purpose = "Read one of this server's resources. Without a uri, list them.";
        tools.push(Tool {
            read_only: true,
            closed_world: !listing
                .resources
                .iter()
                .any(super::ResourceInfo::may_reach_the_web),
            ..Tool::new(
                Tool::READ_RESOURCE,
                purpose,
                schema,
                Runner::Resources(server.clone()),
            )
        });
    }
    tools
}
