//! `packllama init`: from nothing to a short configuration.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use toml::Value;

use super::terminal::say;
use super::{input, tools};
use crate::config::{self, Config, ConfigError, Settings, Sources};
use crate::discord::Client;
use crate::domain::ToolDefinition;
use crate::engine::{Reason, ServerStatus, Tools, Verdict};
use crate::models::ollama::{DEFAULT_MODEL, Ollama};
use crate::private_files;

const GIB: u64 = 1 << 30;

#[derive(clap::Args)]
pub struct Options {
    /// Ask nothing: take the token from DISCORD_TOKEN, and the proposed model and context
    #[arg(long, short)]
    yes: bool,
    /// The context, in tokens
    #[arg(long, value_parser = clap::value_parser!(u32).range(1024..=16_777_216))]
    context: Option<u32>,
    /// An mcpServers file to use [default: the first of the usual places that has one]
    #[arg(long, value_name = "FILE")]
    mcp: Option<PathBuf>,
    /// Put the proposed `allow` lists in force, rather than in comments
    #[arg(long)]
    allow: bool,
    /// Replace a configuration that is there, keeping it as config.toml.old
    #[arg(long)]
    force: bool,
}

pub async fn init(sources: Sources, options: Options) -> Result<()> {
    let file = sources
        .file
        .clone()
        .or_else(config::default_file)
        .context("there is no home folder; name a file with --config")?;
    ensure!(
        file.extension().is_some_and(|ending| ending == "toml"),
        "--config names the .toml file to write; --mcp names an mcpServers file"
    );
    ensure!(
        options.force || !file.exists(),
        "{} is there already; --force replaces it",
        file.display()
    );
    ensure!(
        options.yes || input::has_person(),
        "there is no terminal to ask in; --yes asks nothing"
    );
    let config = sources.complete(Config::default())?;

    let token = token(&config, &options).await?;
    let mut written = model(&config, &options).await?;
    if std::env::var_os("OLLAMA_HOST").is_some() {
        written += &format!(
            "\n[ollama]\nhosts = [{}]\n",
            Value::from(config.ollama.hosts[0].url.as_str())
        );
    }
    if let Some(servers) = servers_file(&options).await? {
        written += &servers_section(&servers, &file, &options).await?;
    }
    if file.exists() {
        std::fs::rename(&file, file.with_extension("toml.old"))?;
    }
    private_files::write(&file, written.as_bytes())
        .with_context(|| format!("{} could not be written", file.display()))?;
    private_files::write(&config.token_file(), token.as_bytes())
        .with_context(|| format!("{} could not be written", config.token_file().display()))?;
    let flag = sources
        .file
        .map(|file| format!(" --config {}", file.display()))
        .unwrap_or_default();
    say(format!(
        "\nWrote {}, and the token to {}.",
        file.display(),
        config.token_file().display()
    ))?;
    Ok(say(format!(
        "`packllama doctor{flag}` checks it, and `packllama run{flag}` starts the bot."
    ))?)
}

async fn token(config: &Config, options: &Options) -> Result<String> {
    let mut token = config::discord_token(config);
    loop {
        let checked = match &token {
            Ok(token) => Client::open(token, Settings::new(config.clone())).await,
            Err(missing) => Err(missing.clone().into()),
        };
        match checked {
            Ok(link) => {
                let application = link.application();
                say(format!(
                    "The token is that of {}. Invite it to your server:\n\n  {}\n",
                    application.name,
                    application.invite()
                ))?;
                if !application.reads_content {
                    say(
                        "To let it read quotes and catch people up, turn on Bot > Message \
                         Content Intent in the portal.\n",
                    )?;
                }
                return Ok(token?);
            }
            Err(error) if options.yes || !error.is::<ConfigError>() => return Err(error),
            Err(error) if token.is_ok() => say(error.to_string())?,
            Err(_) => say(
                "Make an application at https://discord.com/developers/applications, and press \
                 Bot > Reset Token.",
            )?,
        }
        match input::secret("Paste the token (it is not shown): ").await? {
            pasted if pasted.trim().is_empty() => {
                bail!("no token was given; `packllama chat` works without one")
            }
            pasted => token = Ok(config::tidy_secret(&pasted)),
        }
    }
}

/// A model and a context that leave room for everything else.
fn fitting(video_memory: u64, memory: u64) -> (&'static str, u32) {
    match (video_memory / GIB, memory / GIB) {
        (22.., _) => ("qwen3:14b", 32768),
        (11.., _) => ("qwen3:8b", 16384),
        (5.., _) | (_, 7..) => (DEFAULT_MODEL, 8192),
        _ => ("qwen3:1.7b", 4096),
    }
}

async fn video_memory(memory: u64) -> u64 {
    if cfg!(all(target_os = "macos", target_arch = "aarch64")) {
        return memory * 2 / 3;
    }
    let nvidia = tokio::process::Command::new("nvidia-smi")
        .args(["--query-gpu=memory.total", "--format=csv,noheader,nounits"])
        .output()
        .await;
    let nvidia = String::from_utf8(nvidia.map(|output| output.stdout).unwrap_or_default())
        .unwrap_or_default();
    let amd = (0..4).filter_map(|card| {
        std::fs::read_to_string(format!(
            "/sys/class/drm/card{card}/device/mem_info_vram_total"
        ))
        .ok()
    });
    let in_bytes = nvidia
        .lines()
        .filter_map(|mebibytes| Some(mebibytes.trim().parse::<u64>().ok()? << 20));
    in_bytes
        .chain(amd.filter_map(|bytes| bytes.trim().parse().ok()))
        .max()
        .unwrap_or_default()
}

async fn model(config: &Config, options: &Options) -> Result<String> {
    let mut machine = sysinfo::System::new()?;
    machine.refresh_memory();
    let memory = machine.total_memory();
    let video = video_memory(memory).await;
    let (fits, context) = fitting(video, memory);
    say(format!(
        "This machine has {} GiB of memory, and {} GiB on a GPU.",
        memory / GIB,
        video / GIB
    ))?;
    let installed = Ollama::new(&config.ollama.hosts[0].url)?
        .best_installed()
        .await;
    if let Err(error) = &installed {
        say(format!(
            "Ollama does not answer ({error}). Get it at https://ollama.com; the bot then pulls \
             the model."
        ))?;
    }
    let mut name = config.model.name.clone().map_or_else(
        || installed.ok().flatten().unwrap_or(fits.into()),
        |given| given.to_string(),
    );
    if config.model.name.is_none() && !options.yes {
        name = input::line(&format!("Model [{name}]: "))
            .await?
            .filter(|typed| !typed.is_empty())
            .unwrap_or(name);
    }
    name.parse::<config::ModelName>().map_err(ConfigError)?;
    // Nothing is known of the size of another model, so it gets no more than the usual.
    let context = options.context.unwrap_or(if name == fits {
        context
    } else {
        context.min(8192)
    });
    say(format!("Using {name}, with a context of {context} tokens."))?;
    Ok(format!(
        "[model]\nname = {}\ncontext = {context}\n",
        Value::from(name)
    ))
}

async fn servers_file(options: &Options) -> Result<Option<PathBuf>> {
    let here = ["mcp-servers.json", ".mcp.json", ".vscode/mcp.json"].map(PathBuf::from);
    let elsewhere = [
        dirs::config_dir().map(|folder| folder.join("Claude/claude_desktop_config.json")),
        dirs::home_dir().map(|home| home.join(".cursor/mcp.json")),
    ];
    let Some(file) = options.mcp.clone().or_else(|| {
        here.into_iter()
            .chain(elsewhere.into_iter().flatten())
            .find(|file| file.is_file())
    }) else {
        return Ok(None);
    };
    let found = match (Sources {
        file: Some(file.clone()),
        model: None,
    })
    .load()
    {
        Err(error) if options.mcp.is_none() => {
            return Ok(say(format!("\nNot imported: {error}")).map(|()| None)?);
        }
        found => found?,
    };
    say(format!("\n{} has these servers:", file.display()))?;
    for (name, server) in &found.mcp.servers {
        let line: Vec<_> = server
            .command
            .iter()
            .chain(&server.args)
            .chain(&server.url)
            .map(String::as_str)
            .collect();
        say(format!(
            "  {name}: {}",
            config::secrets::redact(&line.join(" "))
        ))?;
    }
    let wanted = options.yes
        || input::confirm("Start them, and give the bot their tools?", true)
            .await?
            .context("interrupted")?;
    Ok(wanted.then(|| std::path::absolute(file)).transpose()?)
}

/// By its mark or by its name, which is only a guess.
fn seems_to_read(tool: &ToolDefinition) -> bool {
    tool.read_only
        || tool
            .title
            .split(['_', '-'])
            .any(|word| matches!(word, "get" | "list" | "search" | "read"))
}

async fn servers_section(servers: &Path, own_file: &Path, options: &Options) -> Result<String> {
    let mut config = Sources {
        file: Some(servers.into()),
        model: None,
    }
    .load()?;
    config.files.push(std::path::absolute(own_file)?);
    let (listing, _) = Tools::inspect(config, tools::spinner()).await?;
    let mut written = format!(
        "\n[mcp]\nfiles = [{}]\n",
        Value::from(servers.to_string_lossy().as_ref())
    );
    for server in &listing.servers {
        if let ServerStatus::Failed(why) = &server.status {
            say(format!("! {}: {why}", server.name))?;
        }
        for warning in &server.warnings {
            say(format!("! {}: {warning}", server.name))?;
        }
        let asks = |verdict| {
            matches!(
                verdict,
                Verdict::Asks(_, Reason::MayChange | Reason::OpenWorld)
            )
        };
        let proposed = server
            .tools
            .iter()
            .filter(|(tool, verdict)| seems_to_read(tool) && asks(*verdict));
        let titles: Vec<_> = proposed.map(|(tool, _)| tool.title.as_str()).collect();
        if titles.is_empty() {
            continue;
        }
        say(format!(
            "\nThese tools of {} ask first, but seem only to read: {}",
            server.name,
            titles.join(", ")
        ))?;
        let question = "Let every member use them unasked, with this server's access?";
        let allowed = options.allow
            || (!options.yes
                && input::confirm(question, false)
                    .await?
                    .context("interrupted")?);
        let rules = [("allow".into(), titles.into())].into_iter().collect();
        let section = toml::to_string(&nested(&["mcp", "servers", &server.name], rules))?;
        let mark = if allowed { "" } else { "# " };
        written += &section.lines().fold(String::from("\n"), |all, line| {
            format!("{all}{mark}{line}\n")
        });
    }

    Ok(written)
}

fn nested(path: &[&str], innermost: toml::Table) -> toml::Table {
    path.iter().rfold(innermost, |inner, key| {
        [((*key).to_owned(), Value::Table(inner))]
            .into_iter()
            .collect()
    })
}
