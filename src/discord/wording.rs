//! The bot's own fixed sentences. Those with a name or a number in them stand beside what they
//! describe.

use crate::domain::Approver;
use crate::domain::access::{Action, Refusal};

macro_rules! sentences {
    ($($name:ident = $text:expr;)*) => {
        $(pub const $name: &str = $text;)*
        #[cfg(test)]
        const ALL: &[(&str, &str)] = &[$((stringify!($name), $text)),*];
    };
}

sentences! {
    THINKING = "-# Thinking…";
    FOLLOWING = "-# Waiting for an earlier question here.";
    NEXT_IN_LINE = "-# Waiting for the model: you are next.";
    STOPPED = "-# Stopped.";
    CUT_SHORT = "-# The answer reached its length limit. Ask me to go on.";
    REST_IN_FILE = "-# This is long, so the whole answer comes as a file.";
    REST_NOT_ATTACHED = "-# The rest is too long to post, and I may not attach files here. \
        `/export` has it.";
    BLOCKED = "⚠ Discord blocked this answer, most likely through this server's AutoMod. Retry, \
        or rephrase.";
    ANSWER_AS_FILE = "⚠ Discord would not take this answer as a message, so it comes as a file.";
    REFUSED = "⚠ Discord would not take this answer, and the bot's log says why. `/export` has it.";
    ALWAYS_ALLOW = "-# Always allow covers everyone in this Discord server, with any arguments. \
        `/tools` revokes it.";
    ARGUMENTS_IN_FILE = "The arguments are long, so they are in the file.";
    ARGUMENTS_NOT_ATTACHED = "The arguments are too long to show, and I may not attach files \
        here, so it cannot be approved.";

    NOT_IN_DM = "I answer direct messages only from my admins. Ask me in a server that we share.";
    NOT_IN_SERVER = "I am not open in this server. One of my admins can open it with `/access`.";
    NOT_IN_CHANNEL = "I do not answer in this channel.";
    NOT_FOR_YOU = "I answer only certain people and roles here. An admin can add you.";
    ONLY_ASKER_OR_ADMIN = "Only the person who asked, or an admin, can do that.";
    ONLY_ASKER = "Only the person who asked can do that.";
    ONLY_APPROVER = "Only an admin or an approver can do that.";
    ONLY_ADMIN = "Only an admin of this bot can do that.";
    NO_MORE_LINES = "-# For the next minute I will not repeat this.";
    CANNOT_READ = "Discord did not let me read that. Mention me by name rather than my role, or \
        reply with the ping on.";
    DONE = "Done.";
    FAILED = "That did not work. Try again; the bot's log says why.";
    OUTDATED = "That is from an older version of the bot.";

    NOT_STORED = "That exchange is no longer stored.";
    ALREADY_ENDED = "That has ended already.";
    STILL_RUNNING = "That is being answered already.";
    ALREADY_DECIDED = "That has been decided already.";
    ASKER_GONE = "The person who asked that may no longer ask here.";
    FORM_CLOSED = "That question is no longer open.";
    FORM_GOES_ON = "There is more to fill in.";
    NOTHING_TO_STOP = "Nothing of yours is being answered here.";
    NOTHING_TO_RESET = "There is nothing to forget here yet.";
    UNDO_TOO_LATE = "That reset has been undone already, or another has followed it.";
    FORGET = "This erases every question that you have asked me, in every channel, with its \
        answer and your schedules. \
        It cannot be undone. Messages in Discord stay until they are deleted there.";
    ERASING = "Erasing…";
    NOTHING_TO_EXPORT = "I have nothing stored from you.";
    NO_SCHEDULES = "You have no schedules. Try: “remind me in 20 minutes to stretch”.";
    NO_PERSONA = "This channel has no persona. Set one with `/persona text:…`.";
    PERSONA_CLEARED = "This channel's persona is cleared.";
    ACCESS_IN_DM = "Use `/access` in the server that you want to open or close.";
    ACCESS_OPEN = "This server is **open**: its members can ask me, and use the tools that run \
        unasked.";
    ACCESS_CLOSED = "This server is **closed**: only my admins can ask me here.";
    NO_SUCH_PROMPT = "There is no such prompt here. Pick one from the list.";
    NO_SUCH_RESOURCE = "There is no such resource here. Pick one from the list, and fill in any \
        {blanks}.";
    NEEDS_APPROVER = "That server asks first, so only an admin or an approver can use it this \
        way. Mention me instead.";

    HELP = "**Mention me, or reply to me,** and I answer. Each channel and thread is its own \
        conversation.\n\
        Attach text, code, a PDF or an image. Edit your question and I answer again; delete it \
        and I forget it.\n\
        I can remind you (“in 20 minutes…”) and use tools. One that changes things waits for an \
        admin.\n\n\
        `/ask` in private if you like · `/stop` · `/reset` starts afresh\n\
        `/tools` · `/prompt` · `/resource` · `/schedules` · `/status`\n\
        For admins: `/access` · `/model` · `/persona`\n\n\
        -# I store what is addressed to me, and my answers, on my operator's machine. `/export` \
        shows yours, and `/forget` erases it.";
}

/// For a bare mention. `servers` are the names of tool servers, made fit to be shown.
pub fn hello(servers: &[String]) -> String {
    let tools = if servers.is_empty() {
        String::new()
    } else {
        format!(" I have tools from: {}.", servers.join(", "))
    };
    format!(
        "Hello! Mention me with a question. I can read files that you attach, calculate and set \
         reminders.{tools} `/help` says more."
    )
}

pub fn refusal(refusal: Refusal) -> &'static str {
    match refusal {
        Refusal::DirectMessage => NOT_IN_DM,
        Refusal::Guild => NOT_IN_SERVER,
        Refusal::Channel => NOT_IN_CHANNEL,
        Refusal::Person => NOT_FOR_YOU,
    }
}

pub fn not_allowed(action: Action) -> &'static str {
    match action {
        Action::Manage { .. } => ONLY_ASKER_OR_ADMIN,
        Action::AnswerForm { .. }
        | Action::Approve {
            approver: Approver::Asker,
            ..
        } => ONLY_ASKER,
        Action::Approve { .. } | Action::Deny { .. } => ONLY_APPROVER,
        Action::Administer => ONLY_ADMIN,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_sentence_is_reviewed() {
        insta::assert_snapshot!(
            super::ALL
                .iter()
                .map(|(name, text)| format!("{name}: {text}\n"))
                .collect::<String>()
        );
    }
}
