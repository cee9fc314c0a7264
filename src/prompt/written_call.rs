//! A call as the model wrote it, and the call that it means.

use serde_json::Value;

use super::builtins::{CallTool, ToolArguments};
use super::defuse;
use crate::config::secrets;
use crate::domain::Arguments;
use crate::text;

/// Fit to be stored and run: with no secret in it, and none of the breaks that defusing put into
/// what the model copied.
pub fn clean((name, arguments): (String, Arguments)) -> (String, Arguments) {
    let mut arguments = Value::Object(arguments);
    defuse::restore(&mut arguments);
    secrets::redact_json(&mut arguments);
    let arguments = match arguments {
        Value::Object(arguments) => arguments,
        _ => Arguments::new(),
    };
    (text::line(&secrets::redact(&name), 100), arguments)
}

/// The tool and arguments that are meant. For a call through `call_tool`, those are inside it.
pub fn unwrap((name, mut outer): (String, Arguments)) -> (String, Arguments) {
    if name != CallTool::NAME {
        return (name, outer);
    }
    let name = outer.shift_remove("name").unwrap_or_default();
    let inner = match outer.get("arguments") {
        Some(Value::String(written)) => json5::from_str(written).ok(),
        Some(Value::Null) => Some(Arguments::new()),
        given => given.and_then(Value::as_object).cloned(),
    };
    // Small models also put the inner arguments beside the name.
    (
        text::line(name.as_str().unwrap_or_default(), 100),
        inner.unwrap_or(outer),
    )
}
