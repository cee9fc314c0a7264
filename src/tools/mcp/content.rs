//! Turns every kind of result into text for the model and files for people.

use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::model::{ContentBlock, ResourceContents};
use serde_json::Value;

use crate::domain::{File, Material};
use crate::prompt::results;
use crate::text;

#[derive(Default)]
pub struct Collector {
    parts: Vec<String>,
    files: Vec<File>,
}

impl Collector {
    pub fn of(blocks: impl IntoIterator<Item = ContentBlock>) -> Self {
        let mut all = Self::default();
        for block in blocks {
            match block {
                ContentBlock::Text(block) => all.parts.push(block.text),
                ContentBlock::Image(image) => all.add_binary("image", image.mime_type, &image.data),
                ContentBlock::Audio(audio) => all.add_binary("audio", audio.mime_type, &audio.data),
                ContentBlock::Resource(embedded) => all.add_resource(embedded.resource),
                ContentBlock::ResourceLink(link) => {
                    let description = link.description.unwrap_or_default();
                    all.parts
                        .push(results::resource_link(&link.uri, &link.name, &description));
                }
                _ => all.parts.push(results::UNKNOWN_CONTENT.into()),
            }
        }
        all
    }

    pub fn of_resources(resources: Vec<ResourceContents>) -> Self {
        let mut all = Self::default();
        for resource in resources {
            all.add_resource(resource);
        }
        all
    }

    /// Structured content is usually the text over again, and beside a file it is the file over
    /// again.
    pub fn with_structure(mut self, structure: Option<Value>) -> Self {
        let is_repeated = |structure: &Value| {
            let parses_alike = |part: &String| {
                serde_json::from_str::<Value>(part).is_ok_and(|parsed| parsed == *structure)
            };
            let is_said = |leaf: &String| self.parts.iter().any(|part| part.contains(leaf.trim()));
            !self.parts.is_empty()
                && (leaves(structure).iter().all(is_said) || self.parts.iter().any(parses_alike))
        };
        let news = structure.filter(|structure| self.files.is_empty() && !is_repeated(structure));
        self.parts
            .extend(news.map(|structure| structure.to_string()));
        self
    }

    pub fn finish(mut self) -> Material {
        let text = if self.parts.len() == 1 {
            self.parts.remove(0)
        } else {
            self.parts.join("\n")
        };
        let text = if text.trim().is_empty() {
            results::NO_OUTPUT.into()
        } else {
            text
        };
        Material {
            files: self.files,
            ..Material::new(text)
        }
    }

    fn add_resource(&mut self, resource: ResourceContents) {
        match resource {
            ResourceContents::TextResourceContents { text, .. } => self.parts.push(text),
            ResourceContents::BlobResourceContents {
                uri,
                mime_type,
                blob,
                ..
            } => {
                let name = uri
                    .rsplit(['/', ':'])
                    .next()
                    .filter(|name| !name.is_empty())
                    .unwrap_or("file");
                self.add_binary(
                    name,
                    mime_type.unwrap_or("application/octet-stream".into()),
                    &blob,
                );
            }
            _ => self.parts.push(results::UNKNOWN_RESOURCE.into()),
        }
    }

    fn add_binary(&mut self, name: &str, mime: String, base64: &str) {
        let Ok(data) = BASE64_STANDARD.decode(base64.split_whitespace().collect::<String>()) else {
            return self.parts.push(results::not_base64(name));
        };
        if let Some(content) = mime
            .starts_with("text/")
            .then(|| text::decode(&data))
            .flatten()
        {
            return self.parts.push(content);
        }
        let name = match mime.parse::<mime::Mime>() {
            Ok(mime) if !name.contains('.') => {
                format!("{name}.{}", extension(mime.subtype().as_str()))
            }
            _ => name.into(),
        };
        self.parts.push(results::attached(&name, data.len()));
        self.files.push(File::new(name, mime, data));
    }
}

fn extension(subtype: &str) -> &str {
    match subtype {
        "mpeg" => "mp3",
        "octet-stream" => "bin",
        other => other.trim_start_matches("x-"),
    }
}

/// A sample of the values in `structure`.
fn leaves(structure: &Value) -> Vec<String> {
    let mut open = vec![structure];
    let mut found = Vec::new();
    while let Some(value) = open.pop().filter(|_| found.len() < 32) {
        match value {
            Value::Array(items) => open.extend(items.iter().take(32)),
            Value::Object(fields) => open.extend(fields.values().take(32)),
            Value::String(text) => found.push(text.clone()),
            Value::Number(number) => found.push(number.to_string()),
            _ => {}
        }
    }
    found
}
