//! `current_time`, `calculate` and `find_tools`.

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::{Builtin, Description, text_of};
use crate::config::Settings;
use crate::domain::{Arguments, Material, Turn};
use crate::isolated::{Failure, Job};
use crate::text;
use crate::tools::{Occasion, Tool, Toolbox, Verdict, signature};

pub struct CurrentTime(pub Settings);

#[async_trait::async_trait]
impl Builtin for CurrentTime {
    fn describe(&self) -> Description {
        Description {
            name: "current_time",
            purpose: "The date and time now.",
            properties: json!({"time_zone": {"type": "string", "description": "Such as Asia/Tokyo. Omit for local time."}}),
            required: &[],
            read_only: true,
        }
    }

    async fn run(&self, arguments: Arguments, _: Occasion<'_>) -> Result<Material> {
        let now = match text_of(&arguments, "time_zone") {
            "" | "local" => self.0.get().now(),
            name => jiff::Timestamp::now()
                .in_tz(name)
                .ok()
                .context("no such time zone; use a name like Europe/Berlin")?,
        };
        Ok(Material::new(
            now.strftime("%A %Y-%m-%d %H:%M:%S %Q (UTC%:z)").to_string(),
        ))
    }
}

pub struct Calculate;

#[async_trait::async_trait]
impl Builtin for Calculate {
    fn describe(&self) -> Description {
        Description {
            name: "calculate",
            purpose: "Exact arithmetic and unit conversion.",
            properties: json!({"expression": {"type": "string", "description": "Such as sqrt(2) * 17 or 5 miles to km."}}),
            required: &["expression"],
            read_only: true,
        }
    }

    async fn run(&self, arguments: Arguments, _: Occasion<'_>) -> Result<Material> {
        let expression = text_of(&arguments, "expression").trim_end_matches(['=', ' ']);
        ensure!(
            (1..=2000).contains(&expression.len()),
            "give an expression of 1 to 2000 characters"
        );
        // The library skips commas, so that 1,5 would be 15.
        let groups_thousands =
            |rest: &str| rest.bytes().take_while(u8::is_ascii_digit).count() == 3;
        ensure!(
            expression.split(',').skip(1).all(groups_thousands),
            "write decimals with a point, and use no other commas"
        );
        match Job::Calculation.run(expression.as_bytes()).await {
            Ok(result) => Ok(Material::new(result)),
            Err(Failure::Refused(why)) if !why.is_empty() => bail!(why),
            Err(_) => bail!("that is too much to work out"),
        }
    }
}

pub const FIND_TOOLS: &str = "find_tools";

pub struct FindTools;

#[async_trait::async_trait]
impl Builtin for FindTools {
    fn describe(&self) -> Description {
        Description {
            name: FIND_TOOLS,
            purpose: "Search for more tools, by a few English words on what you need to do.",
            properties: json!({"query": {"type": "string"}}),
            required: &["query"],
            read_only: true,
        }
    }

    async fn run(&self, arguments: Arguments, occasion: Occasion<'_>) -> Result<Material> {
        let found = suggest(
            occasion.toolbox,
            text_of(&arguments, "query"),
            occasion.turn,
            Effort::Search,
        );
        Ok(Material::new(found.unwrap_or_else(|| {
            "No tool matches. Try other words, or answer without one.".into()
        })))
    }
}

#[derive(Clone, Copy)]
pub enum Effort {
    /// For every question, so each token is a wait: only close matches, each in a few words.
    Glance,
    Search,
}

/// The best tools for `query` that the asker may use.
pub fn suggest(toolbox: &Toolbox, query: &str, turn: &Turn, effort: Effort) -> Option<String> {
    let (most, closeness, detail) = match effort {
        Effort::Glance => (5, 0.5, 60),
        Effort::Search => (8, 0.0, 400),
    };
    let catalog = toolbox.catalog();
    let is_usable =
        |tool: &Tool| toolbox.judge(tool, &turn.asker, &turn.place, &[]) != Verdict::Closed;
    let found: Vec<_> = catalog
        .search(query)
        .filter(|(tool, _)| is_usable(tool))
        .take(most)
        .collect();
    let least = found.first()?.1 * closeness;
    let lines = (found.iter().filter(|(_, score)| *score >= least)).map(|(tool, _)| {
        format!(
            "\n{} - {}",
            text::line(&signature(tool), 600),
            text::line(&tool.description, detail)
        )
    });
    Some(format!(
        "Tools that you can run with call_tool:{}",
        lines.collect::<String>()
    ))
}
