//! The client for the official MCP conformance suite: the product's own toolbox and login, with a
//! script for a person.

use anyhow::{Context, Result};
use packllama::config::{Config, OAuth, ServerSettings, Settings};
use packllama::domain::{Arguments, Form, FormReply, Turn, UserId};
use packllama::tools::{self, CallResult, Caller, Requests, ServerStatus, Tool, Toolbox, Users};
use serde_json::{Value, json};

const NAME: &str = "suite";
const MOST_LOGINS: usize = 3;

/// Accepts every form as it is.
struct Agreeable;

#[async_trait::async_trait]
impl Caller for Agreeable {
    fn asker(&self) -> UserId {
        UserId(1)
    }

    fn progress(&self, _: String) {}

    async fn ask(&self, form: Form) -> FormReply {
        FormReply::Accept(
            form.fields
                .iter()
                .filter_map(|field| Some((field.key.clone(), field.read("").ok()??)))
                .collect(),
        )
    }
}

fn invented_arguments(tool: &Tool) -> Arguments {
    let required = tool
        .schema
        .get("required")
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .filter_map(Value::as_str);
    let value = |name: &str| match tool.schema["properties"][name]["type"].as_str() {
        Some("number" | "integer") => json!(2),
        Some("boolean") => json!(true),
        _ => json!("text"),
    };
    required.map(|name| (name.into(), value(name))).collect()
}

/// Uses everything that the server has. Returns what went wrong.
async fn use_all(toolbox: &Toolbox, context: &Value) -> Result<Vec<String>> {
    let server = toolbox.server(NAME).context("no server")?;
    server.started().await;
    if let ServerStatus::Failed(why) = server.status() {
        return Ok(vec![why]);
    }
    let catalog = toolbox.catalog();
    let mut outcomes = Vec::new();
    let calls: Vec<_> = match context["toolCalls"].as_array() {
        Some(given) => (given.iter())
            .filter_map(|call| {
                Some((
                    catalog
                        .tools
                        .iter()
                        .find(|tool| call["name"] == tool.title)?,
                    call["arguments"].as_object()?.clone(),
                ))
            })
            .collect(),
        None => catalog
            .tools
            .iter()
            .map(|tool| (tool, invented_arguments(tool)))
            .collect(),
    };
    for (tool, arguments) in calls {
        outcomes.push(
            toolbox
                .run(tool, arguments, &Turn::default(), 1000, &Agreeable)
                .await,
        );
    }
    let requests = Requests::new(&server, &Agreeable);
    for prompt in &server.listing().prompts {
        outcomes.push(requests.get_prompt(&prompt.name, Arguments::new()).await);
    }
    for resource in &server.listing().resources {
        outcomes.push(requests.read_resource(&resource.uri).await);
    }
    let problem = |result| match result {
        CallResult::Done(_) => None,
        CallResult::Failed(material) => Some(material.text),
        CallResult::Unknown(why) => Some(why),
    };
    Ok(outcomes.into_iter().filter_map(problem).collect())
}

async fn consent(page: url::Url) -> Result<String> {
    let browser = reqwest::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .build()?;
    Ok(browser
        .get(page)
        .send()
        .await?
        .headers()
        .get("location")
        .context("no redirect")?
        .to_str()?
        .into())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    packllama::install_tls();
    let context: Value =
        serde_json::from_str(&std::env::var("MCP_CONFORMANCE_CONTEXT").unwrap_or("{}".into()))?;
    let oauth = OAuth {
        client_id: context["client_id"].as_str().map(String::from),
        client_secret: context["client_secret"].as_str().map(String::from),
        client_metadata_url: Some("https://conformance-test.local/client-metadata.json".into()),
        ..OAuth::default()
    };
    let data = tempfile::tempdir()?;
    let server = ServerSettings {
        url: std::env::args().next_back(),
        oauth,
        ..ServerSettings::default()
    };
    let mut config = Config {
        data_dir: data.path().into(),
        ..Config::default()
    };
    config.mcp.servers.insert(NAME.into(), server.clone());
    for logins in 0.. {
        let toolbox = Toolbox::start(Settings::new(config.clone()), Users::Operator, Vec::new());
        let problems = use_all(&toolbox, &context).await?;
        toolbox.close().await;
        eprintln!("{problems:?}");
        if logins == MOST_LOGINS
            || !problems
                .iter()
                .any(|problem| problem.contains("packllama login"))
        {
            break;
        }
        tools::login(&server, &config, consent).await?;
    }
    Ok(())
}
