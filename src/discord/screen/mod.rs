//! What is shown in Discord, as pure functions: no clock and no network.

mod markdown;
mod page;
mod split;
mod view;

pub use self::markdown::{code, fenced, for_discord, name};
pub use self::page::{Button, LONGEST, Page, Press, Style};
pub use self::split::split;
pub use self::view::{Milestone, Restraint, is_worth_a_message, trace_line, view};
