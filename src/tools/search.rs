//! Finds the tools that match a request, and describes them in few tokens.

use std::sync::Arc;

use bm25::{Document, Language, SearchEngine, SearchEngineBuilder};
use serde_json::Value;

use super::Tool;
use crate::text;

/// Tools are named with the first word of each row, and people ask with the others.
const EVERYDAY_WORDS: [&str; 12] = [
    "read: open show say says contents look print",
    "list: which what's browse",
    "search: find look lookup locate google",
    "create: make new start open",
    "write: save put",
    "edit update: change replace fix modify",
    "delete: remove forget drop erase",
    "move: rename",
    "directory: folder",
    "repository: repo project",
    "web: online internet news latest",
    "pull request: pr",
];

pub(super) struct Index(SearchEngine<usize>);

impl Index {
    pub fn new(tools: &[Arc<Tool>]) -> Self {
        let documents = tools.iter().enumerate().filter(|(_, tool)| tool.server.is_some());
        let documents = documents.map(|(at, tool)| Document::new(at, words_for(tool)));
        Self(SearchEngineBuilder::with_documents(Language::English, documents).build())
    }

    pub fn search(&self, query: &str) -> Vec<(usize, f32)> {
        let mut found = self.0.search(&spaced(text::start(query, 2000)), None);
        // The library leaves ties in any order.
        found.sort_by(|a, b| b.score.total_cmp(&a.score).then(a.document.id.cmp(&b.document.id)));
        found.into_iter().map(|result| (result.document.id, result.score)).collect()
    }
}

fn words_for(tool: &Tool) -> String {
    let name = spaced(&tool.title).to_lowercase();
    let rows = EVERYDAY_WORDS.iter().filter_map(|row| row.split_once(':'));
    let everyday =
        rows.filter(|(formal, _)| formal.split(' ').any(|word| name.contains(word))).map(|(_, everyday)| everyday);
    let parameters = properties(&tool.schema).map(|(key, _)| key.as_str()).collect::<Vec<_>>().join(" ");
    let server = tool.server.as_deref().unwrap_or_default();
    // The name says most, so it counts twice.
    spaced(&format!("{name} {name} {server} {} {} {parameters}", everyday.collect::<String>(), tool.description))
}

/// Takes `snake_case`, `camelCase` and `file.names` apart.
fn spaced(text: &str) -> String {
    let mut spaced = String::new();
    for c in text.chars() {
        if c.is_uppercase() && spaced.ends_with(char::is_lowercase) && !spaced.ends_with("Git") {
            spaced.push(' ');
        }
        spaced.push(if matches!(c, '_' | '.' | '/') { ' ' } else { c });
    }
    spaced
}

fn properties(schema: &serde_json::Map<String, Value>) -> impl Iterator<Item = (&String, &Value)> {
    schema.get("properties").and_then(Value::as_object).into_iter().flatten()
}

/// Such as `files__read(path: string, head?: number)`.
pub fn signature(tool: &Tool) -> String {
    format!("{}({})", tool.name, fields(&tool.schema, 0))
}

fn fields(schema: &serde_json::Map<String, Value>, depth: usize) -> String {
    let required = |key: &str| {
        schema.get("required").and_then(Value::as_array).is_some_and(|all| all.iter().any(|one| one == key))
    };
    let field = |(key, value): (&String, &Value)| {
        format!("{key}{}: {}", if required(key) { "" } else { "?" }, shape(value, depth))
    };
    properties(schema).take(24).map(field).collect::<Vec<_>>().join(", ")
}

fn shape(schema: &Value, depth: usize) -> String {
    let either =
        |all: &mut dyn Iterator<Item = String>| all.filter(|one| one != "null").take(12).collect::<Vec<_>>().join("|");
    let list = |key: &str| schema[key].as_array().filter(|_| depth < 4);
    if let Some(values) = list("enum") {
        either(&mut values.iter().map(Value::to_string))
    } else if let Some(branches) = list("anyOf").or(list("oneOf")) {
        either(&mut branches.iter().map(|branch| shape(branch, depth + 1)))
    } else if schema["items"].is_object() && depth < 4 {
        format!("[{}]", shape(&schema["items"], depth + 1))
    } else if let Some(object) = schema.as_object().filter(|object| object.contains_key("properties") && depth < 3) {
        format!("{{{}}}", fields(object, depth + 1))
    } else {
        schema["type"].as_str().or(schema["type"][0].as_str()).unwrap_or("any").into()
    }
}
