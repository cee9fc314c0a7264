//! `recall` and `read_result`, which bring back what is no longer in the prompt.

use anyhow::{Context, Result};
use serde_json::json;

use super::{Builtin, Description, text_of};
use crate::domain::{Arguments, Id, Material};
use crate::store::Store;
use crate::text;
use crate::tools::Occasion;

pub struct Recall(pub Store);

#[async_trait::async_trait]
impl Builtin for Recall {
    fn describe(&self) -> Description {
        Description {
            name: "recall",
            purpose: "Search what was said earlier in this conversation.",
            properties: json!({"query": {"type": "string"}}),
            required: &["query"],
            read_only: true,
        }
    }

    async fn run(&self, arguments: Arguments, occasion: Occasion<'_>) -> Result<Material> {
        let found = self
            .0
            .recall(
                occasion.turn.conversation(),
                text_of(&arguments, "query"),
                5,
            )
            .await?;
        let entries = found.iter().map(|found| {
            let kept: Vec<_> = found
                .turn
                .materials()
                .map(|material| result_id(found.turn.id, material))
                .collect();
            let results = if kept.is_empty() {
                String::new()
            } else {
                format!(" (results: {})", kept.join(", "))
            };
            format!("{}{results}\n{}", found.turn.local_time, found.excerpt)
        });
        // A copy in this turn would outlive the erasure of the turns that it quotes.
        let listed = entries.collect::<Vec<_>>().join("\n\n");
        Ok(if found.is_empty() {
            Material::new("Nothing was found.")
        } else {
            Material::passing(listed)
        })
    }
}

pub const READ_RESULT: &str = "read_result";

pub fn result_id(turn: Id, material: &Material) -> String {
    format!("r{turn}-{}", material.number)
}

pub struct ReadResult(pub Store);

impl ReadResult {
    /// The text, and whether it belongs to somebody else.
    async fn whole_text(
        &self,
        id: &str,
        occasion: &Occasion<'_>,
    ) -> Result<Option<(String, bool)>> {
        let numbers = id
            .trim_start_matches('r')
            .split_once('-')
            .and_then(|(turn, number)| turn.parse().ok().zip(number.parse().ok()));
        let Some((turn, number)): Option<(i64, u32)> = numbers else {
            return Ok(None);
        };
        if !self
            .0
            .is_in_reach(occasion.turn.conversation(), Id(turn))
            .await?
        {
            return Ok(None);
        }
        let Some(turn) = self.0.turn(Id(turn)).await? else {
            return Ok(None);
        };
        let Some(material) = turn.materials().find(|material| material.number == number) else {
            return Ok(None);
        };
        Ok(Some((
            self.0.whole_text(turn.id, material).await?,
            turn.id != occasion.turn.id,
        )))
    }
}

#[async_trait::async_trait]
impl Builtin for ReadResult {
    fn describe(&self) -> Description {
        Description {
            name: READ_RESULT,
            purpose: "Read more of a result or file that was shortened.",
            properties: json!({
                "id": {"type": "string"},
                "offset": {"type": "integer"},
                "search": {"type": "string", "description": "Show only the lines that contain this."},
            }),
            required: &["id"],
            read_only: true,
        }
    }

    async fn run(&self, arguments: Arguments, occasion: Occasion<'_>) -> Result<Material> {
        let found = self
            .whole_text(text_of(&arguments, "id"), &occasion)
            .await?;
        let (whole, borrowed) =
            found.context("this conversation has no result with that id; ids look like r12-3")?;
        let offset = arguments
            .get("offset")
            .and_then(|offset| offset.as_u64())
            .unwrap_or_default();
        let offset = whole.floor_char_boundary(offset as usize);
        let shown = match text_of(&arguments, "search") {
            "" => page(&whole, offset, occasion.page),
            wanted => matches(&whole, offset, wanted, occasion.page)?,
        };
        Ok(if borrowed {
            Material::passing(shown)
        } else {
            Material::new(shown)
        })
    }
}

fn page(whole: &str, offset: usize, most: usize) -> String {
    let shown = text::start(&whole[offset..], most);
    match offset + shown.len() {
        end if end == whole.len() => format!("{shown}\n(the end)"),
        end => format!("{shown}\n(continues at offset {end} of {})", whole.len()),
    }
}

fn matches(whole: &str, mut offset: usize, wanted: &str, most: usize) -> Result<String> {
    const AROUND: usize = 200;
    let pattern = regex::RegexBuilder::new(&regex::escape(text::start(wanted, AROUND)))
        .case_insensitive(true)
        .build()?;
    let mut shown = String::new();
    while let Some(found) = pattern.find_at(whole, offset) {
        let from = whole.ceil_char_boundary(found.start().saturating_sub(AROUND));
        let from = whole[from..found.start()]
            .rfind('\n')
            .map_or(from, |at| from + at + 1);
        if shown.len() + 3 * AROUND > most && !shown.is_empty() {
            return Ok(format!(
                "{shown}(more matches from offset {})",
                found.start()
            ));
        }
        let to = whole.floor_char_boundary(found.end() + AROUND);
        offset = whole[found.end()..to]
            .find('\n')
            .map_or(to, |at| found.end() + at);
        shown += &format!("offset {from}: {}\n", &whole[from..offset]);
    }
    Ok(if shown.is_empty() {
        "No line contains that.".into()
    } else {
        shown
    })
}
