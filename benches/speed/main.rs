//! `cargo bench`, or `cargo bench -- NAME` for one part. docs/performance.md explains the figures.

#[path = "../../tests/support/mod.rs"]
mod support;
#[path = "../../tests/programs/tool_server.rs"]
mod tool_server;

mod daemon;
mod evening;
mod parts;

use std::time::Duration;

/// `cargo bench` builds no examples, so this program stands in for that one.
fn tool_server_program() -> std::path::PathBuf {
    std::env::current_exe().unwrap()
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort_unstable();
    times[times.len() / 2]
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let wanted: Vec<_> = std::env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with('-'))
        .collect();
    if wanted
        .first()
        .is_some_and(|first| first.ends_with(".jsonl"))
    {
        return tool_server::main();
    }
    let all: [(&str, futures::future::LocalBoxFuture<()>); 6] = [
        ("evening", Box::pin(evening::replay())),
        ("parts", Box::pin(parts::time())),
        ("commands", Box::pin(daemon::commands())),
        ("terminal", Box::pin(daemon::terminal())),
        ("soak", Box::pin(daemon::soak())),
        ("hosts", Box::pin(evening::hosts())),
    ];
    for (name, part) in all {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("\n{name}");
            part.await;
        }
    }
}
