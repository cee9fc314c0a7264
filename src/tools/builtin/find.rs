//! `find_tools`, and the suggestions that go with a question when the catalog is big.

use anyhow::Result;

use super::{Builtin, ToolContext};
use crate::domain::{Actor, Arguments, Material, ToolDefinition};
use crate::prompt::builtins::{FindTools, ToolArguments};
use crate::prompt::results;
use crate::tools::{Toolbox, Verdict};

pub struct FindToolsTool;

#[async_trait::async_trait]
impl Builtin for FindToolsTool {
    fn definition(&self) -> ToolDefinition {
        FindTools::definition()
    }

    async fn run(&self, arguments: Arguments, context: ToolContext<'_>) -> Result<Material> {
        let FindTools { query } = FindTools::parse(arguments)?;
        let found = suggest(
            context.toolbox,
            &query,
            &context.turn.actor(),
            Effort::Search,
        );
        Ok(Material::new(
            found.unwrap_or(results::NO_TOOL_MATCHES.into()),
        ))
    }
}

#[derive(Clone, Copy)]
pub enum Effort {
    /// For every question, so each token is a wait: only close matches, each in a few words.
    Glance,
    Search,
}

/// The best tools for `query` that the asker may use.
pub fn suggest(toolbox: &Toolbox, query: &str, asker: &Actor, effort: Effort) -> Option<String> {
    let (most, share_of_best, detail) = match effort {
        Effort::Glance => (5, 0.5, 60),
        Effort::Search => (8, 0.0, 400),
    };
    let catalog = toolbox.catalog();
    let usable = catalog
        .search(query)
        .filter(|(tool, _)| toolbox.judge(tool, asker, &[]) != Verdict::Unavailable);
    let found: Vec<_> = usable.take(most).collect();
    let (_, best) = found.first()?;
    let close = found
        .iter()
        .filter(|(_, score)| *score >= best * share_of_best);
    Some(results::suggested_tools(
        close.map(|(tool, _)| &tool.definition),
        detail,
    ))
}
