//! What is counted for Prometheus, and each turn's line in the log. Neither holds anything that
//! people wrote.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::{Status, report};
use crate::domain::Turn;

type Labelled = Family<[(&'static str, &'static str); 1], Counter>;

pub struct Metrics {
    turns: Labelled,
    calls: Labelled,
    tokens: Labelled,
    first_word: Histogram,
    queue: Histogram,
}

impl Default for Metrics {
    fn default() -> Self {
        let seconds = || Histogram::new(exponential_buckets(0.125, 2.0, 13));
        Self {
            turns: Family::default(),
            calls: Family::default(),
            tokens: Family::default(),
            first_word: seconds(),
            queue: seconds(),
        }
    }
}

impl Metrics {
    pub fn record(&self, turn: &Turn) {
        let timing = &turn.timing;
        let ending = turn.ending.as_ref().map_or("open", report::ending_name);
        self.turns.get_or_create(&[("ending", ending)]).inc();
        for call in turn.calls() {
            self.calls
                .get_or_create(&[("outcome", report::outcome_name(call))])
                .inc();
        }
        for (kind, tokens) in [
            ("cached", timing.cached_tokens),
            ("read", timing.read_tokens),
            ("written", timing.written_tokens),
        ] {
            self.tokens
                .get_or_create(&[("kind", kind)])
                .inc_by(tokens as u64);
        }
        if let Some(wait) = timing.first_word {
            self.first_word.observe(wait.as_secs_f64());
        }
        self.queue.observe(timing.queue.as_secs_f64());
        tracing::info!(
            turn = turn.id.0,
            channel = turn.place.channel.0,
            asker = turn.asker.id.0,
            calls = turn
                .calls()
                .map(|call| call.server.as_ref().map_or("built-in", |_| &call.tool))
                .collect::<Vec<_>>()
                .join(","),
            first_word_ms = timing.first_word.map(|wait| wait.as_millis() as u64),
            prompt_tokens = timing.prompt_tokens,
            read_tokens = timing.read_tokens,
            "{ending}: {timing}"
        );
    }

    /// In the OpenMetrics text format.
    pub fn encode(&self, status: &Status) -> String {
        let Metrics {
            turns,
            calls,
            tokens,
            first_word,
            queue,
        } = self;
        let mut registry = Registry::with_prefix("packllama");
        registry.register("turns", "Turns, by how they ended", turns.clone());
        registry.register("calls", "Tool calls, by outcome", calls.clone());
        registry.register(
            "tokens",
            "Prompt tokens that were cached or read, and tokens written",
            tokens.clone(),
        );
        registry.register(
            "first_word_seconds",
            "From a question to the first word of its answer",
            first_word.clone(),
        );
        registry.register(
            "queue_seconds",
            "What a turn waited for the model and for earlier turns",
            queue.clone(),
        );

        let hosts_down = status.hosts.iter().filter(|host| host.outage.is_some());
        let gauges = [
            (
                "open_turns",
                "Questions not yet answered",
                status.open_questions,
            ),
            (
                "queue_length",
                "Steps that wait for the model",
                status.waiting_for_model,
            ),
            (
                "hosts_down",
                "Model hosts that cannot serve",
                hosts_down.count(),
            ),
            (
                "servers_failed",
                "MCP servers that are down",
                status.failed_servers,
            ),
            (
                "tasks",
                "Tasks alive in the process",
                tokio::runtime::Handle::current()
                    .metrics()
                    .num_alive_tasks(),
            ),
        ];
        for (name, help, value) in gauges {
            registry.register(name, help, ConstGauge::new(value as i64));
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &registry)
            .map(|()| text)
            .unwrap_or_default()
    }
}
