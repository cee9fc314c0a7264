//! `current_time`, `calculate` and `find_tools`.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::json;

use super::{Builtin, Description, text_of};
use crate::config::Settings;
use crate::conversation::{Arguments, Material, Turn};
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
            name => {
                jiff::Timestamp::now().in_tz(name).ok().context("no such time zone; use a name like Europe/Berlin")?
            }
        };
        Ok(Material::new(now.strftime("%A %Y-%m-%d %H:%M:%S %Q (UTC%:z)").to_string()))
    }
}

pub struct Calculate;

impl Calculate {
    const LONGEST: usize = 500;
    /// The evaluator recurses, and a function can be made to call itself without end.
    const FUNCTION_SYNTAX: [&str; 5] = [":", "=", "\\", "λ", ";"];
}

struct Deadline(Instant);

impl fend_core::Interrupt for Deadline {
    fn should_interrupt(&self) -> bool {
        Instant::now() > self.0
    }
}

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
        let expression = text_of(&arguments, "expression").trim_end_matches(['=', ' ']).to_owned();
        ensure!(expression.len() <= Self::LONGEST, "the expression is longer than {} characters", Self::LONGEST);
        ensure!(
            !Self::FUNCTION_SYNTAX.iter().any(|sign| expression.contains(sign)),
            "give one expression, without variables"
        );
        let (done, result) = tokio::sync::oneshot::channel();
        std::thread::Builder::new().stack_size(64 << 20).spawn(move || {
            let deadline = Deadline(Instant::now() + Duration::from_secs(1));
            let evaluated = fend_core::evaluate_with_interrupt(&expression, &mut fend_core::Context::new(), &deadline);
            done.send(evaluated.map(|value| value.get_main_result().to_owned())).ok();
        })?;
        let too_big = |error: String| {
            if error == "interrupted" { anyhow!("that takes too long to work out") } else { anyhow!(error) }
        };
        Ok(Material::new(result.await?.map_err(too_big)?))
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
        let found = suggest(occasion.toolbox, text_of(&arguments, "query"), occasion.turn, Effort::Search);
        Ok(Material::new(found.unwrap_or_else(|| "No tool matches. Try other words, or answer without one.".into())))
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
    let is_usable = |tool: &Tool| toolbox.judge(tool, &turn.asker, &turn.place, &[]) != Verdict::Closed;
    let found: Vec<_> = catalog.search(query).filter(|(tool, _)| is_usable(tool)).take(most).collect();
    let least = found.first()?.1 * closeness;
    let lines = (found.iter().filter(|(_, score)| *score >= least)).map(|(tool, _)| {
        format!("\n{} - {}", text::line(&signature(tool), 600), text::line(&tool.description, detail))
    });
    Some(format!("Tools that you can run with call_tool:{}", lines.collect::<String>()))
}
