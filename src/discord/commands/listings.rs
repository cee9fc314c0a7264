//! `/tools` and `/status`.

use serenity::all::ButtonStyle;

use crate::discord::interaction::{Interaction, Outcome, Response};
use crate::discord::screen::{ButtonAction, LONGEST, Page, code, fenced, name, split};
use crate::domain::ToolDefinition;
use crate::engine::{ContextUse, Reason, ServerListing, ServerStatus, Status, Verdict};
use crate::text;

const MOST_REVOKE_BUTTONS: usize = 20;

pub async fn tools(interaction: &Interaction<'_>, page: usize) -> Outcome<Page> {
    let mut listing = interaction
        .engine
        .tools()
        .list_for(&interaction.actor)
        .await?;
    // What is broken comes first.
    listing
        .servers
        .sort_by_key(|server| server.status == ServerStatus::Running);
    let mut sections: Vec<_> = listing
        .servers
        .iter()
        .map(|server| heading(server) + &by_verdict(&server.tools))
        .collect();
    sections.push(format!("**Built in**{}", by_verdict(&listing.built_in)));

    let pages: Vec<_> = split(&sections.join("\n\n"), LONGEST - 40).collect();
    let at = page.min(pages.len() - 1);
    let mut page = Page::text(&pages[at]);
    if pages.len() > 1 {
        page.content += &format!("\n-# Page {} of {}", at + 1, pages.len());
    }
    let turn_to = |page, label| ButtonAction::ToolsPage(page).button(label, ButtonStyle::Secondary);
    if at > 0 {
        page.buttons.push(turn_to(at - 1, "Previous"));
    }
    if at + 1 < pages.len() {
        page.buttons.push(turn_to(at + 1, "Next"));
    }
    if interaction.actor.person.admin {
        let all = listing.servers.iter().flat_map(|server| &server.tools);
        let granted = all.filter(|(_, verdict)| *verdict == Verdict::Runs(Reason::Granted));
        for (tool, _) in granted.take(MOST_REVOKE_BUTTONS) {
            let revoke = ButtonAction::Revoke(tool.name.clone());
            page.buttons
                .push(revoke.button(format!("Revoke {}", tool.name), ButtonStyle::Danger));
        }
    }
    Ok(page)
}

fn heading(server: &ServerListing) -> String {
    let mut heading = format!("**{}** · {}", name(&server.name), server.status.word());
    if let ServerStatus::Failed(why) = &server.status {
        heading += &format!("\n{}", fenced("", &text::clip(why, 900)));
    }
    for warning in &server.warnings {
        heading += &format!("\n-# ⚠ {}", code(warning, 200));
    }
    heading
}

/// One line for each kind of verdict, with the tools that have it.
fn by_verdict(tools: &[(ToolDefinition, Verdict)]) -> String {
    let mut groups: Vec<(String, Vec<String>)> = Vec::new();
    for (tool, verdict) in tools {
        let verdict = verdict.to_string();
        match groups.iter_mut().find(|(known, _)| *known == verdict) {
            Some((_, titles)) => titles.push(name(&tool.title)),
            None => groups.push((verdict, vec![name(&tool.title)])),
        }
    }
    groups
        .iter()
        .map(|(verdict, titles)| format!("\n- {verdict}: {}", titles.join(", ")))
        .collect()
}

pub async fn revoke(interaction: &Interaction<'_>, tool: &str) -> Outcome {
    interaction
        .engine
        .tools()
        .revoke(&interaction.actor, tool)
        .await?;
    tools(interaction, 0).await.map(Response::Replace)
}

pub async fn status(interaction: &Interaction<'_>) -> Outcome {
    let engine = interaction.engine;
    let context = engine
        .context_use(interaction.actor.place.channel.into())
        .await?;
    let mut lines = context.as_ref().map(context_lines).unwrap_or_default();
    lines.extend(health_lines(
        &engine.status(),
        interaction.actor.person.admin,
    ));
    Ok(Response::private(lines.join("\n")))
}

fn context_lines(used: &ContextUse) -> Vec<String> {
    let ContextUse { model, tokens, .. } = used;
    let tools = match (model.tools, used.searched) {
        (false, _) => "it cannot call tools".into(),
        (true, false) => format!("{} offered", text::count(used.tools, "tool")),
        (true, true) => format!("{} to search", text::count(used.tools, "tool")),
    };
    let context = model.context;
    let percent = (tokens * 100 / context).min(100);
    let mut lines = vec![
        format!("**Model** {} · {tools}", code(&model.name, 100)),
        format!("**Context here** {percent}% full: about {tokens} of {context} tokens"),
    ];
    lines.extend(
        used.last_answer
            .map(|timing| format!("**Last answer here** {timing}")),
    );
    lines
}

fn health_lines(status: &Status, for_admin: bool) -> Vec<String> {
    let open = text::count(status.open_questions, "question");
    let mut lines = vec![format!(
        "**Queue** {open} open, {} waiting for the model",
        status.waiting_for_model
    )];
    for (number, host) in (1..).zip(&status.hosts) {
        // Addresses on the operator's network are not for members.
        let label = if for_admin {
            code(&host.address, 100)
        } else {
            format!("Host {number}")
        };
        let outage = host.outage.as_ref().map(|outage| {
            if for_admin {
                code(&outage.to_string(), 200)
            } else {
                "not available".into()
            }
        });
        for warning in outage.into_iter().chain(host.findings.warnings()) {
            lines.push(format!("⚠ {label}: {warning}"));
        }
    }
    if status.failed_servers > 0 {
        let failed = text::count(status.failed_servers, "tool server");
        lines.push(format!("⚠ {failed} down; see `/tools`"));
    }
    lines
}
