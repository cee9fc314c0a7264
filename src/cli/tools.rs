//! `packllama tools`

use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish};

use super::terminal::say;
use crate::config::Config;
use crate::domain::ToolDefinition;
use crate::engine::{CatalogSize, ServerStatus, ToolListing, Tools, Verdict};
use crate::prompt::tokens_of;

pub async fn list(config: Config) -> Result<()> {
    let (listing, size) = Tools::inspect(config, spinner()).await?;
    Ok(say(format(&listing, &size))?)
}

/// Shows the name of the server that is being waited for, until it is dropped.
pub fn spinner() -> impl Fn(&str) {
    let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(120));
    move |server| spinner.set_message(format!("starting {server}"))
}

/// How much of the context the tools take, and what comes of that.
pub fn describe_size(size: &CatalogSize) -> String {
    let CatalogSize {
        tokens,
        context,
        searched,
    } = size;
    let percent = tokens * 100 / context;
    let consequence = if *searched {
        "the model searches them"
    } else {
        "all are offered"
    };
    format!("The tools take about {tokens} of {context} tokens ({percent}%), so {consequence}.")
}

pub fn format(listing: &ToolListing, size: &CatalogSize) -> String {
    let all = listing
        .servers
        .iter()
        .flat_map(|server| &server.tools)
        .chain(&listing.built_in);
    let width = all
        .map(|(tool, _)| tool.title.chars().count())
        .max()
        .unwrap_or_default()
        .min(40);
    let tool_line = |(tool, verdict): &(ToolDefinition, Verdict)| {
        format!(
            "  {:width$} {:>5} tokens  {verdict}",
            tool.title,
            tokens_of(tool)
        )
    };

    let mut lines = Vec::new();
    for server in &listing.servers {
        let mut heading = format!("{}: {}", server.name, server.status.word());
        if let ServerStatus::Failed(why) = &server.status {
            heading += &format!(": {}", why.replace('\n', "\n  | "));
        }
        lines.push(heading);
        lines.extend(
            server
                .warnings
                .iter()
                .map(|warning| format!("  warning: {warning}")),
        );
        lines.extend(server.tools.iter().map(tool_line));
        lines.push(String::new());
    }
    lines.push("built in".into());
    lines.extend(listing.built_in.iter().map(tool_line));
    lines.push(String::new());
    lines.push(describe_size(size));
    lines.join("\n")
}
