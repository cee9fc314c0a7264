//! A question that a tool puts to the asker.

use serde_json::Value;

use super::{Arguments, FormId};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Form {
    pub id: FormId,
    pub server: String,
    pub message: String,
    pub fields: Vec<Field>,
    /// A page to visit, in place of fields.
    pub url: Option<url::Url>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub key: String,
    pub label: String,
    pub description: String,
    pub kind: FieldKind,
    pub required: bool,
    pub default: Option<Value>,
    /// JSON Schema for the value.
    pub schema: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FieldKind {
    Text,
    Number,
    YesNo,
    /// Values, each with its title.
    OneOf(Vec<(String, String)>),
    AnyOf(Vec<(String, String)>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum FormReply {
    Accept(Arguments),
    Decline,
    Cancel,
}

#[derive(Debug, thiserror::Error)]
pub enum FieldError {
    #[error("{0} is required")]
    Missing(String),
    #[error("{label} must be {expected}")]
    WrongKind { label: String, expected: String },
    #[error("{label}: {problem}")]
    Invalid { label: String, problem: String },
}

impl Field {
    /// What to type.
    pub fn hint(&self) -> String {
        let titles = |choices: &[(String, String)]| {
            choices
                .iter()
                .map(|(_, title)| &**title)
                .collect::<Vec<_>>()
                .join(", ")
        };
        match &self.kind {
            FieldKind::Text | FieldKind::Number => self.description.clone(),
            FieldKind::YesNo => "yes or no".into(),
            FieldKind::OneOf(choices) => format!("one of: {}", titles(choices)),
            FieldKind::AnyOf(choices) => format!("any of: {}", titles(choices)),
        }
    }

    /// The default, as a person would type it.
    pub fn suggestion(&self) -> String {
        fn typed(value: &Value) -> String {
            match value {
                Value::String(text) => text.clone(),
                Value::Bool(yes) => if *yes { "yes" } else { "no" }.into(),
                Value::Array(all) => all.iter().map(typed).collect::<Vec<_>>().join(", "),
                other => other.to_string(),
            }
        }
        self.default.as_ref().map(typed).unwrap_or_default()
    }

    /// The value that `typed` stands for, none for a field left empty, or what is wrong with it.
    pub fn read(&self, typed: &str) -> Result<Option<Value>, FieldError> {
        let typed = typed.trim();
        if typed.is_empty() {
            let missing = self.required && self.default.is_none();
            return if missing {
                Err(FieldError::Missing(self.label.clone()))
            } else {
                Ok(self.default.clone())
            };
        }
        let choose = |choices: &[(String, String)], typed: &str| {
            let is = |name: &str| name.to_lowercase() == typed.trim().to_lowercase();
            choices
                .iter()
                .find(|(value, title)| is(value) || is(title))
                .map(|(value, _)| Value::from(&**value))
        };
        let (value, expected) = match &self.kind {
            FieldKind::Text => (Some(typed.into()), String::new()),
            FieldKind::Number => (typed.parse().ok().map(Value::Number), "a number".into()),
            FieldKind::YesNo => match typed.to_lowercase().as_str() {
                "yes" | "y" | "true" => (Some(true.into()), String::new()),
                "no" | "n" | "false" => (Some(false.into()), String::new()),
                _ => (None, self.hint()),
            },
            FieldKind::OneOf(choices) => (choose(choices, typed), self.hint()),
            FieldKind::AnyOf(choices) => (
                typed.split(',').map(|one| choose(choices, one)).collect(),
                self.hint(),
            ),
        };
        let value = value.ok_or_else(|| FieldError::WrongKind {
            label: self.label.clone(),
            expected,
        })?;
        let validator = jsonschema::options()
            .should_validate_formats(true)
            .build(&self.schema);
        match validator
            .iter()
            .find_map(|validator| validator.validate(&value).err())
        {
            Some(error) => Err(FieldError::Invalid {
                label: self.label.clone(),
                problem: error.to_string(),
            }),
            None => Ok(Some(value.clone())),
        }
    }
}
