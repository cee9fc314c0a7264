//! The whole binary, driven as people drive it. `real` needs a real Ollama and real MCP servers; the rest nothing.

#[path = "../support/mod.rs"]
mod support;

mod access;
mod answering;
mod approvals;
mod chaos;
mod commands;
mod context;
mod faults;
mod mcp;
mod operating;
mod privacy;
mod real;
mod recovery;
mod terminal;
