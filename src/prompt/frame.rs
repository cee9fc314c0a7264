//! All that is the same for every prompt, until the model, the tools or the settings change.

use std::sync::Arc;

use super::builtins::{CallTool, FindTools, ToolArguments};
use super::defuse::Defuser;
use super::{Head, Size, ToolSpec, instructions, schema};
use crate::config::{self, secrets};
use crate::domain::{Profile, ToolDefinition};
use crate::text;

/// In percent of the context: a catalog of this size is searched, and not offered whole.
const BIG_CATALOG: usize = 45;
/// In percent of the context: what the names of the tools in a searched catalog may take.
const TOOL_NAMES: usize = 8;

pub struct Frame {
    pub head: Arc<Head>,
    pub profile: Arc<Profile>,
    /// Whether the catalog is too big for the head, so that tools are searched for.
    pub searched: bool,
    /// What all tools would take, were they offered whole.
    pub catalog_tokens: usize,
    /// What a prompt may take, so that there is room to answer.
    pub budget: usize,
    pub(super) defuser: Defuser,
}

impl Frame {
    /// `advice` is what MCP servers say about their use, each with the prefix of its tools.
    pub fn new(
        profile: Arc<Profile>,
        tools: &[&ToolDefinition],
        advice: &[(String, String)],
        settings: &config::ModelSettings,
    ) -> Self {
        let defuser = Defuser::new(&profile.stops);
        let tools = if profile.tools { tools } else { &[] };
        let specs = |wanted: fn(&ToolDefinition) -> bool| -> Vec<_> {
            let offered = tools.iter().filter(|tool| wanted(tool));
            offered.map(|tool| defused(spec(tool), &defuser)).collect()
        };
        let mut offered = specs(|tool| tool.name != FindTools::NAME);
        let mut advice: Vec<_> = advice
            .iter()
            .map(|(prefix, said)| format!("About the {prefix}__ tools:\n{}", defuser.text(said)))
            .collect();

        let tool_tokens: usize = offered.iter().map(ToolSpec::tokens).sum();
        let catalog_tokens = tool_tokens + Size::of(&advice.concat()).nominal();
        let searched = catalog_tokens * 100 >= profile.context * BIG_CATALOG
            && tools.iter().any(|tool| tool.server.is_some());
        if searched {
            offered = specs(|tool| tool.server.is_none());
            offered.push(spec(&CallTool::definition()));
            advice = overview(tools, &advice, profile.context * TOOL_NAMES / 100);
        }

        let mut system = vec![instructions::ROLE.to_owned()];
        if profile.tools {
            system.push(instructions::ON_TOOLS.into());
            system.extend(advice);
        }
        system.push(settings.instructions.trim().into());
        let head = Head::new(system.join("\n\n").trim().into(), offered);
        let answer_room = settings
            .max_tokens
            .map_or(1024, usize::from)
            .min(profile.context / 4);
        Self {
            head: head.into(),
            budget: profile.context - answer_room,
            profile,
            searched,
            catalog_tokens,
            defuser,
        }
    }

    pub fn context(&self) -> usize {
        self.profile.context
    }

    /// More turns than could fit, however short they are.
    pub fn most_turns(&self) -> usize {
        self.context() / 24
    }
}

/// What one tool takes in the head.
pub fn tokens_of(tool: &ToolDefinition) -> usize {
    spec(tool).tokens()
}

fn spec(tool: &ToolDefinition) -> ToolSpec {
    let (mut parameters, note) = schema::lower(&tool.schema);
    secrets::redact_json(&mut parameters);
    ToolSpec {
        name: tool.name.clone(),
        description: format!("{}{note}", tool.description),
        parameters,
    }
}

fn defused(mut spec: ToolSpec, defuser: &Defuser) -> ToolSpec {
    defuser.json(&mut spec.parameters);
    ToolSpec {
        description: defuser.text(&spec.description).into(),
        ..spec
    }
}

/// What there is to search for, and the servers' own advice, each as far as `room` tokens allow.
fn overview(tools: &[&ToolDefinition], advice: &[String], room: usize) -> Vec<String> {
    let searchable = tools.iter().filter(|tool| tool.server.is_some());
    let names: Vec<_> = searchable.map(|tool| tool.name.as_str()).collect();
    let mut prefixes: Vec<_> = names
        .iter()
        .filter_map(|name| name.split("__").next())
        .collect();
    prefixes.dedup();
    let lists = [
        format!("They are: {}", names.join(" ")),
        format!("They come from: {}", prefixes.join(" ")),
    ];
    let list = lists
        .into_iter()
        .find(|list| Size::of(list).nominal() <= room);
    let mut parts = vec![format!(
        "{} {}",
        instructions::ON_SEARCH,
        list.unwrap_or_default()
    )];

    let bytes_each = room * 4 / advice.len().max(1);
    if bytes_each >= 200 {
        parts.extend(
            advice
                .iter()
                .map(|said| text::start(said, bytes_each).trim().to_owned()),
        );
    }
    parts
}
