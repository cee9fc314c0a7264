//! A server's question for the asker, as a form.

use rmcp::model::{ElicitRequestParams, ElicitResult, ElicitationAction, ElicitationSchema};
use serde_json::{Value, json};

use crate::config::secrets;
use crate::domain::{Field, FieldKind, Form, FormReply};
use crate::tools::Caller;

pub async fn ask(server: &str, question: ElicitRequestParams, caller: &dyn Caller) -> ElicitResult {
    let Some(mut form) = form(question) else {
        return ElicitResult::new(ElicitationAction::Decline);
    };
    form.server = server.into();
    secrets::redact_in_place(&mut form.message);
    let has_fields = form.url.is_none();
    match caller.ask(form).await {
        FormReply::Accept(values) if has_fields => {
            ElicitResult::new(ElicitationAction::Accept).with_content(values.into())
        }
        FormReply::Accept(_) => ElicitResult::new(ElicitationAction::Accept),
        FormReply::Decline => ElicitResult::new(ElicitationAction::Decline),
        FormReply::Cancel => ElicitResult::new(ElicitationAction::Cancel),
    }
}

fn form(question: ElicitRequestParams) -> Option<Form> {
    match question {
        ElicitRequestParams::FormElicitationParams {
            message,
            requested_schema,
            ..
        } => Some(Form {
            message,
            fields: fields(&requested_schema),
            ..Form::default()
        }),
        ElicitRequestParams::UrlElicitationParams { message, url, .. } => {
            let url = secrets::redact(&url)
                .parse::<url::Url>()
                .ok()
                .filter(|url| matches!(url.scheme(), "http" | "https"))?;
            Some(Form {
                message,
                url: Some(url),
                ..Form::default()
            })
        }
        _ => None,
    }
}

fn fields(form: &ElicitationSchema) -> Vec<Field> {
    let order = form
        .property_order
        .clone()
        .unwrap_or_else(|| form.properties.keys().cloned().collect());
    let field = |key: String| {
        let mut schema = json!(form.properties.get(&key)?);
        secrets::redact_json(&mut schema);
        let kind = match (schema["type"].as_str(), choices(&schema)) {
            (Some("array"), _) => FieldKind::AnyOf(choices(&schema["items"])),
            (Some("boolean"), _) => FieldKind::YesNo,
            (Some("number" | "integer"), _) => FieldKind::Number,
            (_, choices) if choices.is_empty() => FieldKind::Text,
            (_, choices) => FieldKind::OneOf(choices),
        };
        Some(Field {
            label: schema["title"]
                .as_str()
                .filter(|title| !title.trim().is_empty())
                .unwrap_or(&key)
                .into(),
            description: schema["description"].as_str().unwrap_or_default().into(),
            required: form
                .required
                .iter()
                .flatten()
                .any(|required| *required == key),
            default: schema.get("default").cloned(),
            key,
            kind,
            schema,
        })
    };
    order.into_iter().filter_map(field).collect()
}

/// Values, each with its title.
fn choices(schema: &Value) -> Vec<(String, String)> {
    let choice = |value: &Value, title: &Value| {
        Some((
            value.as_str()?.into(),
            title.as_str().or(value.as_str())?.into(),
        ))
    };
    let plain = schema["enum"].as_array().into_iter().flatten().enumerate();
    let titled = schema["oneOf"]
        .as_array()
        .or(schema["anyOf"].as_array())
        .into_iter()
        .flatten();
    let plain = plain.filter_map(|(at, value)| choice(value, &schema["enumNames"][at]));
    plain
        .chain(titled.filter_map(|one| choice(&one["const"], &one["title"])))
        .collect()
}
