//! Whether a tool is offered, and whether a call of it runs, asks first or is refused.

use std::fmt;

use wildmatch::WildMatch;

use crate::config::ServerSettings;
use crate::domain::access::Audience;
use crate::domain::{Approver, Grant, ToolDefinition};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Runs(Reason),
    Asks(Approver, Reason),
    /// Not for this person, or not here.
    Unavailable,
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
            Self::Unavailable => return f.write_str("not available here"),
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

fn any_matches(patterns: &[String], title: &str) -> bool {
    patterns
        .iter()
        .any(|pattern| WildMatch::new(pattern).matches(title))
}

pub(super) fn is_offered(rules: &ServerSettings, title: &str) -> bool {
    !any_matches(&rules.deny, title)
        && rules
            .only
            .as_ref()
            .is_none_or(|only| any_matches(only, title))
}

pub(super) fn audience(rules: &ServerSettings) -> Audience<'_> {
    Audience {
        channels: &rules.channels,
        roles: &rules.roles,
        users: &rules.users,
    }
}

pub(super) fn judge_built_in(tool: &ToolDefinition) -> Verdict {
    if tool.read_only {
        Verdict::Runs(Reason::BuiltIn)
    } else {
        Verdict::Asks(Approver::Asker, Reason::BuiltIn)
    }
}

/// The first rule that applies decides.
pub(super) fn judge(
    tool: &ToolDefinition,
    rules: &ServerSettings,
    reaches_own_files: bool,
    grants: &[Grant],
) -> Verdict {
    let asks = |grantable, reason| Verdict::Asks(Approver::Admin { grantable }, reason);
    if !is_offered(rules, &tool.title) {
        Verdict::Unavailable
    } else if any_matches(&rules.ask, &tool.title) {
        asks(None, Reason::ListedInAsk)
    } else if any_matches(&rules.allow, &tool.title) {
        Verdict::Runs(Reason::Allowed)
    } else if reaches_own_files {
        asks(None, Reason::OwnFiles)
    } else if tool.read_only && tool.closed_world {
        Verdict::Runs(Reason::ReadOnly)
    } else if grants
        .iter()
        .any(|grant| grant.tool == tool.name && grant.digest == tool.digest())
    {
        Verdict::Runs(Reason::Granted)
    } else {
        asks(
            Some(tool.digest()),
            if tool.read_only {
                Reason::OpenWorld
            } else {
                Reason::MayChange
            },
        )
    }
}

/// Patterns that match none of a server's tools. In `deny` or `ask`, a slip like that leaves a tool
/// open.
pub(super) fn unmatched_patterns<'a>(rules: &'a ServerSettings, titles: &[&str]) -> Vec<&'a str> {
    let all = rules
        .allow
        .iter()
        .chain(&rules.ask)
        .chain(&rules.deny)
        .chain(rules.only.iter().flatten());
    let is_unmatched = |pattern: &&String| {
        !titles
            .iter()
            .any(|title| WildMatch::new(pattern).matches(title))
    };
    all.filter(is_unmatched).map(String::as_str).collect()
}

#[cfg(test)]
mod tests;
