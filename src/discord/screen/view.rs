//! The messages that should exist for a turn.

use super::{LONGEST, Page, Press, Style, code, fenced, for_discord, name, split};
use crate::discord::wording;
use crate::domain::{Activity, Approver, Call, CallState, Ending, File, Form, Origin, Turn};
use crate::text;

const MOST_MESSAGES: usize = 5;
/// A longer trace is folded down to its last few lines.
const LONGEST_TRACE: usize = 6;
const LONGEST_ARGUMENTS: usize = 1200;
const MOST_FILES: usize = 8;
const MOST_BYTES: usize = 9 << 20;

/// What Discord has refused to take.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Restraint {
    None,
    NoFiles,
    Blocked,
}

/// What must be shown at once when it changes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Milestone {
    /// The step that the latest words belong to, counting from 1.
    words_in: usize,
    /// The call or form that waits for a person.
    waits_on: Option<u32>,
    pub ended: bool,
}

impl Milestone {
    pub fn of(turn: &Turn) -> Self {
        let said = turn
            .steps
            .iter()
            .rposition(|step| !step.text.is_empty())
            .map_or(0, |step| step + 1);
        let form = if let Activity::Asking(form) = &turn.activity {
            Some(form.number)
        } else {
            None
        };
        Self {
            words_in: if let Activity::Writing(_) = turn.activity {
                turn.steps.len() + 1
            } else {
                said
            },
            waits_on: form.or(turn.waiting_call().map(|call| call.number)),
            ended: turn.ending.is_some(),
        }
    }
}

/// Until then, typing says enough.
pub fn is_worth_a_message(turn: &Turn) -> bool {
    !turn.steps.is_empty() || !matches!(turn.activity, Activity::Working | Activity::Following)
}

pub fn view(turn: &Turn, restraint: Restraint) -> Vec<Page> {
    let mut foot = foot(turn, restraint);
    if restraint == Restraint::Blocked {
        // Nobody may approve what they cannot see.
        foot.buttons
            .retain(|button| !matches!(button.press, Press::Approve(..) | Press::AlwaysAllow(..)));
        return vec![Page::text(wording::BLOCKED).with(foot.buttons)];
    }
    let answer = turn.answer();
    // More than this cannot be shown anyway.
    let shown = text::start(&answer, MOST_MESSAGES * LONGEST * 8);
    let body = [head(turn), vec![for_discord(shown)]].concat().join("\n");
    let mut parts: Vec<_> = split(&body, LONGEST).take(MOST_MESSAGES + 1).collect();
    if parts.len() > MOST_MESSAGES || shown.len() < answer.len() {
        parts.truncate(MOST_MESSAGES);
        let shorter = parts
            .pop()
            .and_then(|last| split(&last, LONGEST - 200).next());
        parts.extend(shorter);
        let is_attached = turn.ending.is_some() && restraint == Restraint::None;
        let note = if is_attached || turn.ending.is_none() {
            wording::REST_IN_FILE
        } else {
            wording::REST_NOT_ATTACHED
        };
        foot.content = format!("{note}\n{}", foot.content).trim_end().into();
        foot = if is_attached {
            foot.attach("answer.md", answer)
        } else {
            foot
        };
    }
    if let Some(last) =
        parts.pop_if(|last| last.chars().count() + foot.content.chars().count() < LONGEST)
    {
        foot.content = format!("{last}\n{}", foot.content).trim_end().into();
    } else if foot.content.is_empty() {
        foot.content = parts.pop().unwrap_or(wording::THINKING.into());
    }
    parts.into_iter().map(Page::text).chain([foot]).collect()
}

/// The lines above the answer.
fn head(turn: &Turn) -> Vec<String> {
    let mut lines = Vec::new();
    if turn.origin == Origin::Schedule {
        lines.push(format!(
            "-# ⏰ <@{}> scheduled {}",
            turn.asker.id,
            code(&turn.question.text, 200)
        ));
    }
    for enclosure in &turn.question.enclosures {
        lines.extend(
            enclosure
                .content
                .as_ref()
                .err()
                .map(|why| format!("-# ⚠ {} was not read: {why}", code(&enclosure.title, 120))),
        );
    }
    let calls: Vec<_> = turn.calls().collect();
    let old = if calls.len() > LONGEST_TRACE {
        calls.len() - LONGEST_TRACE + 2
    } else {
        0
    };
    // What somebody has to act on is never folded away.
    let (kept, folded): (Vec<&Call>, Vec<&Call>) = calls[..old].iter().partition(|call| {
        !call.read_only
            && matches!(
                call.state,
                CallState::Unknown(_) | CallState::Waiting { .. }
            )
    });
    if !folded.is_empty() {
        let failed = folded
            .iter()
            .filter(|call| !call.is_open() && call.outcome().is_none_or(|outcome| outcome.failed))
            .count();
        let failed = if failed == 0 {
            String::new()
        } else {
            format!(", {failed} without success")
        };
        lines.push(format!(
            "-# ⋯ {}{failed}",
            text::count(folded.len(), "earlier call")
        ));
    }
    lines.extend(
        kept.iter()
            .chain(&calls[old..])
            .map(|call| format!("-# {}", trace_line(call, 100))),
    );
    lines
}

/// With at most `detail` characters of its arguments.
pub fn trace_line(call: &Call, detail: usize) -> String {
    let (mark, said) = call.status();
    let is_the_tools = call.outcome().is_some_and(|outcome| outcome.failed)
        || matches!(call.state, CallState::Started { .. });
    let is_plain = !is_the_tools
        && said
            .chars()
            .all(|c| c.is_alphanumeric() || " ,.:".contains(c));
    let arguments = if detail == 0 {
        String::new()
    } else {
        code(&call.arguments_line(), detail)
    };
    let parts = [
        call.server.as_deref().map(name).unwrap_or_default(),
        format!("{} {arguments}", name(&call.title))
            .trim_end()
            .into(),
        if is_plain { said } else { code(&said, 120) },
    ];
    format!(
        "{mark} {}",
        parts
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join(" · ")
    )
}

/// What goes below the answer: a state or a request, the buttons, and the files.
fn foot(turn: &Turn, restraint: Restraint) -> Page {
    if let Some(ending) = &turn.ending {
        let said = match ending {
            Ending::Answered => String::new(),
            Ending::CutShort => wording::CUT_SHORT.into(),
            Ending::Stopped => wording::STOPPED.into(),
            Ending::Failed(why) => format!("⚠ {why}"),
        };
        let buttons = [
            Press::Details(turn.id).button("Details", Style::Plain),
            Press::Retry(turn.id).button("Retry", Style::Plain),
        ];
        return with_results(Page::text(said).with(buttons), turn, restraint);
    }
    let page = match (turn.waiting_call(), &turn.activity) {
        (Some(call), _) => approval(turn, call, restraint),
        (_, Activity::Asking(form)) => question(turn, form),
        (_, Activity::Queued(1)) => Page::text(wording::NEXT_IN_LINE),
        (_, Activity::Queued(place)) => {
            Page::text(format!("-# Waiting for the model: number {place} in line."))
        }
        (_, Activity::Delayed(why)) => Page::text(format!("-# One moment: {why}.")),
        (_, Activity::Following) => Page::text(wording::FOLLOWING),
        _ => Page::default(),
    };
    page.with([Press::Stop(turn.id).button("Stop", Style::Plain)])
}

fn with_results(mut page: Page, turn: &Turn, restraint: Restraint) -> Page {
    let (mut room, mut left_out) = (MOST_BYTES, Vec::new());
    for file in turn.result_files() {
        if restraint == Restraint::None && page.files.len() < MOST_FILES && file.data.len() <= room
        {
            room -= file.data.len();
            page.files.push(File {
                name: file.safe_name(),
                ..file.clone()
            });
        } else {
            left_out.push(file.name.as_str());
        }
    }
    if !left_out.is_empty() {
        page.content = format!(
            "{}\n-# ⚠ Discord would not take {}",
            page.content,
            code(&left_out.join(", "), 200)
        )
        .trim()
        .into();
    }
    page
}

fn approval(turn: &Turn, call: &Call, restraint: Restraint) -> Page {
    let CallState::Waiting { approver, .. } = call.state else {
        return Page::default();
    };
    let title = call
        .server
        .iter()
        .chain([&call.title])
        .map(|part| name(part))
        .collect::<Vec<_>>()
        .join(" · ");
    let request = match approver {
        Approver::Asker => format!("<@{}>, please confirm this **{title}**:", turn.asker.id),
        Approver::Admin { .. } => format!(
            "**{title}** needs an admin's approval, for <@{}>:",
            turn.asker.id
        ),
    };
    let arguments = text::plain_json(&call.arguments).replace("```", "``\\u0060");
    let deny = Press::Deny(turn.id, call.number).button("Deny", Style::Danger);
    let mut page = match arguments.chars().count() {
        ..=LONGEST_ARGUMENTS => Page::text(format!("{request}\n{}", fenced("json", &arguments))),
        _ if restraint == Restraint::None => {
            Page::text(format!("{request}\n{}", wording::ARGUMENTS_IN_FILE))
                .attach("arguments.json", arguments)
        }
        _ => {
            return Page::text(format!("{request}\n{}", wording::ARGUMENTS_NOT_ATTACHED))
                .with([deny]);
        }
    };
    page.buttons = vec![
        Press::Approve(turn.id, call.number).button("Approve", Style::Good),
        deny,
    ];
    if let Approver::Admin { grantable: Some(_) } = approver {
        page.content = format!("{}\n{}", page.content, wording::ALWAYS_ALLOW);
        page.buttons
            .push(Press::AlwaysAllow(turn.id, call.number).button("Always allow", Style::Plain));
    }
    page
}

fn question(turn: &Turn, form: &Form) -> Page {
    let mut said = format!(
        "**{}** asks <@{}>:\n{}",
        name(&form.server),
        turn.asker.id,
        fenced("", &text::clip(&form.message, 700))
    );
    let accept = Press::Accept(turn.id, form.number);
    let agree = match &form.url {
        Some(url) => {
            let host = code(url.host_str().unwrap_or_default(), 100);
            said += &format!(
                "\nIt wants you to open a page at {host}:\n<{}>",
                text::clip(url.as_str(), 900)
            );
            accept.button("Agree", Style::Primary)
        }
        None if form.fields.is_empty() => accept.button("Accept", Style::Primary),
        None => Press::Fill(turn.id, form.number, 0).button("Answer", Style::Primary),
    };
    Page::text(said).with([
        agree,
        Press::Decline(turn.id, form.number).button("Decline", Style::Plain),
    ])
}
