//! Finds the tools that match a request.

use std::sync::{Arc, LazyLock};

use bm25::{Document, Language, SearchEngine, SearchEngineBuilder};
use regex::Regex;
use serde_json::Value;

use super::Tool;
use crate::text;

/// Tools and servers are named with the words before the colon, and people ask with those after it.
const EVERYDAY_WORDS: [&str; 27] = [
    "read text: open show say contents look print summarise",
    "media image: picture photo png jpg",
    "list: browse waiting",
    "search: find look locate",
    "create: make new start open",
    "write: save put",
    "edit update: change replace fix modify close",
    "delete: remove forget drop erase",
    "move: rename",
    "sum: add plus total",
    "directory: folder",
    "tree: structure overview layout",
    "sizes: space big large biggest",
    "repository repositories: repo project library",
    "web: online internet news latest google won weather price recipe",
    "local: near nearby closest",
    "pull: pr prs",
    "issue issues: bug ticket report",
    "review: approve reject",
    "status: ci pass fail uncommitted changes",
    "diff show: change differ",
    "log commits: history recent last",
    "checkout: switch",
    "memory: remember know note",
    "entities observations relations: remember note",
    "nodes: know",
    "time: clock",
];

/// In a request: a time of day, or a file's name.
static TELLING_SHAPES: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("(?<time>[0-9](:[0-9]{2}| ?[ap]m))|[A-Za-z0-9][.][a-z]{2,4}([^a-z]|$)")
        .expect("the pattern is valid")
});

pub(super) struct Index(SearchEngine<usize>);

impl Index {
    pub fn new(tools: &[Arc<Tool>]) -> Self {
        let documents = tools
            .iter()
            .enumerate()
            .filter(|(_, tool)| tool.server.is_some());
        let documents = documents.map(|(at, tool)| Document::new(at, words_for(tool)));
        // A long description is a thorough one, and should count against its tool only a little.
        Self(
            SearchEngineBuilder::with_documents(Language::English, documents)
                .b(0.4)
                .build(),
        )
    }

    pub fn search(&self, query: &str) -> Vec<(usize, f32)> {
        let query = text::start(query, 2000);
        let implied = TELLING_SHAPES.captures_iter(query).map(|shape| {
            if shape.name("time").is_some() {
                " time"
            } else {
                " file"
            }
        });
        let mut found = self.0.search(
            &(spaced(query) + &implied.take(2).collect::<String>()),
            None,
        );
        // The library leaves ties in any order.
        found.sort_by(|a, b| {
            b.score
                .total_cmp(&a.score)
                .then(a.document.id.cmp(&b.document.id))
        });
        found
            .into_iter()
            .map(|result| (result.document.id, result.score))
            .collect()
    }
}

fn words_for(tool: &Tool) -> String {
    let name = spaced(&tool.title).to_lowercase();
    let server = tool.server.as_deref().unwrap_or_default();
    let is_named = |word| {
        name.split([' ', '-'])
            .chain([server])
            .any(|part| part == word)
    };
    let rows = EVERYDAY_WORDS.iter().filter_map(|row| row.split_once(':'));
    let everyday: String = rows
        .filter(|(formal, _)| formal.split(' ').any(is_named))
        .map(|(_, everyday)| everyday)
        .collect();
    let parameters = properties(&tool.schema)
        .map(|(key, _)| key.as_str())
        .collect::<Vec<_>>()
        .join(" ");
    // The name says most, so it counts twice.
    spaced(&format!(
        "{name} {name} {server} {everyday} {} {parameters}",
        tool.description
    ))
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
    schema
        .get("properties")
        .and_then(Value::as_object)
        .into_iter()
        .flatten()
}
