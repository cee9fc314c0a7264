//! `/tools`, `/status`, and the hello that a bare mention gets.

use crate::discord::Bot;
use crate::discord::interaction::{Declined, Response, Visit, private};
use crate::discord::screen::{LONGEST, Page, Press, Style, code, fenced, name, split};
use crate::domain::access::Action;
use crate::domain::{Person, Place};
use crate::text;
use crate::tools::builtin::FIND_TOOLS;
use crate::tools::{Reason, Server, State, Verdict};

const MOST_REVOKE_BUTTONS: usize = 20;

fn heading(server: &Server) -> String {
    let state = match server.state() {
        State::Ready(_) => "running".into(),
        State::Starting => "starting".into(),
        State::Disabled => "turned off".into(),
        State::Failed(why) => format!("failed\n{}", fenced("", &text::clip(&why, 900))),
    };
    let warnings = server
        .warnings()
        .iter()
        .map(|warning| format!("\n-# ⚠ {}", code(warning, 200)))
        .collect::<String>();
    format!("**{}** · {state}{warnings}", name(&server.name))
}

impl Bot {
    pub(in crate::discord) async fn tools(
        &self,
        page: usize,
        visit: &Visit,
    ) -> Result<Page, Declined> {
        let (toolbox, grants) = (
            &self.turns.agent.toolbox,
            self.store().grants(visit.place.scope()).await?,
        );
        let (catalog, mut servers) = (toolbox.catalog(), toolbox.servers());
        servers.retain(|server| toolbox.admits(&server.name, &visit.person, &visit.place));
        // What is broken comes first.
        servers.sort_by_key(|server| matches!(server.state(), State::Ready(_)));
        let sections = servers
            .iter()
            .map(|server| (heading(server), Some(&server.name)))
            .chain([("**Built in**".into(), None)]);
        let (mut listing, mut granted) = (String::new(), Vec::new());
        for (heading, server) in sections {
            let mut groups: Vec<(String, Vec<String>)> = Vec::new();
            for tool in catalog
                .tools
                .iter()
                .filter(|tool| tool.server.as_ref() == server && tool.name != FIND_TOOLS)
            {
                let verdict = toolbox.judge(tool, &visit.person, &visit.place, &grants);
                granted.extend((verdict == Verdict::Runs(Reason::Granted)).then(|| tool.clone()));
                match groups
                    .iter_mut()
                    .find(|(said, _)| *said == verdict.to_string())
                {
                    Some((_, titles)) => titles.push(name(&tool.title)),
                    None => groups.push((verdict.to_string(), vec![name(&tool.title)])),
                }
            }
            listing += &groups.iter().fold(heading, |all, (verdict, titles)| {
                format!("{all}\n- {verdict}: {}", titles.join(", "))
            });
            listing += "\n\n";
        }

        let pages: Vec<_> = split(&listing, LONGEST - 40).collect();
        let at = page.min(pages.len() - 1);
        let number = if pages.len() > 1 {
            format!("\n-# Page {} of {}", at + 1, pages.len())
        } else {
            String::new()
        };
        let previous = at
            .checked_sub(1)
            .map(|page| Press::ToolsPage(page).button("Previous", Style::Plain));
        let next =
            (at + 1 < pages.len()).then(|| Press::ToolsPage(at + 1).button("Next", Style::Plain));
        let revocable = granted
            .iter()
            .filter(|_| visit.person.admin)
            .take(MOST_REVOKE_BUTTONS);
        let revoke = revocable.map(|tool| {
            Press::Revoke(tool.name.clone()).button(format!("Revoke {}", tool.name), Style::Danger)
        });
        Ok(Page::text(format!("{}{number}", pages[at]))
            .with(previous)
            .with(next)
            .with(revoke))
    }

    pub(in crate::discord) async fn revoke(
        &self,
        tool: &str,
        visit: &Visit,
    ) -> Result<Response, Declined> {
        self.require(visit, Action::Administer)?;
        self.store().revoke(visit.place.scope(), tool).await?;
        self.tools(0, visit).await.map(Response::Replace)
    }

    pub(super) async fn status(&self, visit: &Visit) -> Result<Response, Declined> {
        let (agent, mut lines) = (&self.turns.agent, Vec::new());
        let (pool, open) = (agent.models.pool(), self.turns.all_running().len());
        if let Some(profile) = pool.known_profile() {
            let frame = agent.frame(profile);
            let past = agent.past(&frame, visit.place.channel).await?;
            let (tokens, context) = (
                past.tokens_as_kept(&frame, &pool.estimator()),
                frame.context(),
            );
            let tools = match (frame.profile.tools, frame.searched) {
                (false, _) => "it cannot call tools".into(),
                (true, false) => format!("{} offered", text::count(frame.head.tools.len(), "tool")),
                (true, true) => format!(
                    "{} to search",
                    text::count(frame.catalog.tools.len(), "tool")
                ),
            };
            lines.push(format!(
                "**Model** {} · {tools}",
                code(&frame.profile.name, 100)
            ));
            lines.push(format!(
                "**Context here** {}% full: about {tokens} of {context} tokens",
                (tokens * 100 / context).min(100)
            ));
            lines.extend(
                past.latest()
                    .map(|turn| format!("**Last answer here** {}", turn.timing)),
            );
        }
        lines.push(format!(
            "**Queue** {} open, {} waiting for the model",
            text::count(open, "question"),
            pool.people_waiting()
        ));
        for (number, host) in (1..).zip(pool.status()) {
            // Addresses on the operator's network are not for members.
            let label = if visit.person.admin {
                code(&host.address, 100)
            } else {
                format!("Host {number}")
            };
            let outage = host.outage.map(|outage| {
                if visit.person.admin {
                    code(&outage.to_string(), 200)
                } else {
                    "not available".into()
                }
            });
            lines.extend(
                outage
                    .into_iter()
                    .chain(host.findings.warnings())
                    .map(|warning| format!("⚠ {label}: {warning}")),
            );
        }
        let failed = agent.toolbox.failed_servers();
        lines.extend((failed > 0).then(|| {
            format!(
                "⚠ {} down; see `/tools`",
                text::count(failed, "tool server")
            )
        }));
        private(lines.join("\n"))
    }

    pub(in crate::discord) fn hello(&self, person: &Person, place: &Place) -> String {
        let toolbox = &self.turns.agent.toolbox;
        let mut servers = toolbox.servers();
        servers.retain(|server| {
            matches!(server.state(), State::Ready(_)) && toolbox.admits(&server.name, person, place)
        });
        let names: Vec<_> = servers
            .iter()
            .take(8)
            .map(|server| name(&server.name))
            .collect();
        let tools = if names.is_empty() {
            String::new()
        } else {
            format!(" I have tools from: {}.", names.join(", "))
        };
        format!(
            "Hello! Mention me with a question. I can read files that you attach, calculate and set reminders.{tools} `/help` says more."
        )
    }
}
