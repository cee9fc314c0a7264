//! Whether a tool is offered, and whether a call of it runs, asks first or is refused.

use std::fmt;

use wildmatch::WildMatch;

use super::Tool;
use crate::config::Server;
use crate::domain::Approver;
use crate::domain::access::Audience;
use crate::store::Grant;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Runs(Reason),
    Asks(Approver, Reason),
    /// Not for this person, or not here.
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    BuiltIn,
    ReadOnly,
    Allowed,
    Granted,
    ListedInAsk,
    OwnFiles,
    MayChange,
    OpenWorld,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (what, reason) = match self {
            Self::Runs(reason) => ("runs unasked", reason),
            Self::Asks(Approver::Asker, _) => return f.write_str("the asker confirms"),
            Self::Asks(_, reason) => ("asks first", reason),
            Self::Closed => return f.write_str("not available here"),
        };
        let why = match reason {
            Reason::BuiltIn => "built in",
            Reason::ReadOnly => "read-only",
            Reason::Allowed => "in `allow`",
            Reason::Granted => "always allowed",
            Reason::ListedInAsk => "in `ask`",
            Reason::OwnFiles => "reaches the bot's files",
            Reason::MayChange => "may change things",
            Reason::OpenWorld => "reaches outside",
        };
        write!(f, "{what} ({why})")
    }
}

fn names(patterns: &[String], title: &str) -> bool {
    patterns
        .iter()
        .any(|pattern| WildMatch::new(pattern).matches(title))
}

pub(super) fn is_offered(rules: &Server, title: &str) -> bool {
    !names(&rules.deny, title) && rules.only.as_ref().is_none_or(|only| names(only, title))
}

pub(super) fn audience(rules: &Server) -> Audience<'_> {
    Audience {
        channels: &rules.channels,
        roles: &rules.roles,
        users: &rules.users,
    }
}

pub(super) fn judge_built_in(tool: &Tool) -> Verdict {
    if tool.read_only {
        Verdict::Runs(Reason::BuiltIn)
    } else {
        Verdict::Asks(Approver::Asker, Reason::BuiltIn)
    }
}

/// The first rule that applies decides.
pub(super) fn judge(
    tool: &Tool,
    rules: &Server,
    reaches_own_files: bool,
    grants: &[Grant],
) -> Verdict {
    let asks = |grantable, reason| Verdict::Asks(Approver::Admin { grantable }, reason);
    if !is_offered(rules, &tool.title) {
        Verdict::Closed
    } else if names(&rules.ask, &tool.title) {
        asks(None, Reason::ListedInAsk)
    } else if names(&rules.allow, &tool.title) {
        Verdict::Runs(Reason::Allowed)
    } else if reaches_own_files {
        asks(None, Reason::OwnFiles)
    } else if tool.read_only && tool.closed_world {
        Verdict::Runs(Reason::ReadOnly)
    } else if grants
        .iter()
        .any(|grant| grant.tool == tool.name && grant.definition == tool.definition())
    {
        Verdict::Runs(Reason::Granted)
    } else {
        asks(
            Some(tool.definition()),
            if tool.read_only {
                Reason::OpenWorld
            } else {
                Reason::MayChange
            },
        )
    }
}

/// Patterns that match none of a server's tools. In `deny` or `ask`, a slip like that leaves a tool open.
pub(super) fn idle_patterns<'a>(rules: &'a Server, titles: &[&str]) -> Vec<&'a str> {
    let all = rules
        .allow
        .iter()
        .chain(&rules.ask)
        .chain(&rules.deny)
        .chain(rules.only.iter().flatten());
    let is_idle = |pattern: &&String| {
        !titles
            .iter()
            .any(|title| WildMatch::new(pattern).matches(title))
    };
    all.filter(is_idle).map(String::as_str).collect()
}
