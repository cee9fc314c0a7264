//! Reads the options that a command was given.

use serenity::all::{CommandData, CommandDataOptionValue};

pub fn option<'a>(command: &'a CommandData, name: &str) -> Option<&'a CommandDataOptionValue> {
    let found = command.options.iter().find(|option| option.name == name)?;
    Some(&found.value)
}

pub fn text_option<'a>(command: &'a CommandData, name: &str) -> Option<&'a str> {
    option(command, name)?.as_str().map(str::trim)
}

pub fn is_private(command: &CommandData) -> bool {
    option(command, "private")
        .is_some_and(|value| value.as_bool() == Some(true) || value.as_str() == Some("true"))
}
