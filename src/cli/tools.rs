//! `packllama tools`

use std::sync::Arc;

use anyhow::Result;

use super::terminal::{operator, say};
use crate::agent::{Frame, tokens_of};
use crate::config::{Config, Settings};
use crate::domain::Place;
use crate::models::Profile;
use crate::store::Store;
use crate::tools::builtin::{self, FIND_TOOLS};
use crate::tools::{State, Tool, Toolbox, Users, Verdict};
use crate::turns::Schedules;

pub async fn list(config: Config) -> Result<()> {
    let settings = Settings::new(config);
    let toolbox = as_in_discord(&settings).await?;
    let printed = say(listing(&toolbox, &settings.get(), None).await);
    toolbox.close().await;
    Ok(printed?)
}

/// The tools as the daemon would have them, each server started or failed.
pub async fn as_in_discord(settings: &Settings) -> Result<Toolbox> {
    let store = Store::in_memory().await?;
    let mut builtins = builtin::standard(settings, &store);
    builtins.push(Arc::new(Schedules::new(settings.clone(), store)));
    let toolbox = Toolbox::start(settings.clone(), Users::Members, builtins);
    settle(&toolbox).await;
    Ok(toolbox)
}

pub async fn settle(toolbox: &Toolbox) {
    let spinner =
        indicatif::ProgressBar::new_spinner().with_finish(indicatif::ProgressFinish::AndClear);
    spinner.enable_steady_tick(std::time::Duration::from_millis(120));
    for server in toolbox.servers() {
        spinner.set_message(format!("starting {}", server.name));
        server.settled().await;
    }
}

/// For somebody who may use the tool, wherever it may be used.
pub fn verdict(toolbox: &Toolbox, config: &Config, tool: &Tool) -> Verdict {
    let channels = tool
        .server
        .as_ref()
        .and_then(|server| config.mcp.servers.get(server))
        .map(|rules| &rules.channels);
    let place = Place {
        channel: channels
            .and_then(|all| all.first().copied())
            .unwrap_or_default(),
        ..Place::default()
    };
    toolbox.judge(tool, &operator(), &place, &[])
}

/// How much of the context the tools take, and what comes of that.
pub fn share(toolbox: &Toolbox, config: &Arc<Config>, profile: Option<Arc<Profile>>) -> String {
    let assumed = || {
        Profile {
            context: config.model.context,
            tools: true,
            ..Profile::default()
        }
        .into()
    };
    let frame = Frame::new(
        profile.unwrap_or_else(assumed),
        toolbox.catalog(),
        config.clone(),
    );
    let (tokens, context) = (frame.catalog_tokens, frame.context());
    let use_of_them = if frame.searched {
        "the model searches them"
    } else {
        "all are offered"
    };
    format!(
        "The tools take about {tokens} of {context} tokens ({}%), so {use_of_them}.",
        tokens * 100 / context
    )
}

pub async fn listing(
    toolbox: &Toolbox,
    config: &Arc<Config>,
    profile: Option<Arc<Profile>>,
) -> String {
    settle(toolbox).await;
    let (catalog, servers, mut lines) = (toolbox.catalog(), toolbox.servers(), Vec::new());
    let width = catalog
        .tools
        .iter()
        .map(|tool| tool.title.chars().count())
        .max()
        .unwrap_or_default()
        .min(40);
    for server in servers.iter().map(Some).chain([None]) {
        lines.push(match server.map(|server| (&server.name, server.state())) {
            Some((name, State::Ready(_))) => format!("{name}: running"),
            Some((name, State::Starting)) => format!("{name}: starting"),
            Some((name, State::Disabled)) => format!("{name}: turned off"),
            Some((name, State::Failed(why))) => {
                format!("{name}: failed: {}", why.replace('\n', "\n  | "))
            }
            None => "built in".into(),
        });
        lines.extend(
            server
                .iter()
                .flat_map(|server| server.warnings())
                .map(|warning| format!("  warning: {warning}")),
        );
        let own = catalog.tools.iter().filter(|tool| {
            tool.server.as_ref() == server.map(|server| &server.name) && tool.name != FIND_TOOLS
        });
        lines.extend(own.map(|tool| {
            format!(
                "  {:width$} {:>5} tokens  {}",
                tool.title,
                tokens_of(tool),
                verdict(toolbox, config, tool)
            )
        }));
        lines.push(String::new());
    }
    lines.push(share(toolbox, config, profile));
    lines.join("\n")
}
