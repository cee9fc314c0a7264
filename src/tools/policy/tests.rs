use super::*;

fn tool(read_only: bool, closed_world: bool) -> ToolDefinition {
    ToolDefinition {
        name: "t__read_file".into(),
        title: "read_file".into(),
        read_only,
        closed_world,
        ..ToolDefinition::default()
    }
}

fn rules(toml: &str) -> ServerSettings {
    toml::from_str(toml).unwrap()
}

fn grant(tool: &ToolDefinition) -> [Grant; 1] {
    [Grant {
        tool: tool.name.clone(),
        digest: tool.digest(),
    }]
}

#[test]
fn only_a_tool_that_reads_and_keeps_to_itself_runs_unasked() {
    let verdict = |tool| judge(&tool, &rules(""), false, &[]).to_string();
    assert_eq!(verdict(tool(true, true)), "runs unasked (read-only)");
    assert_eq!(verdict(tool(true, false)), "asks first (reaches outside)");
    assert_eq!(verdict(tool(false, true)), "asks first (may change things)");
}

#[test]
fn the_first_rule_that_applies_decides() {
    let tool = tool(true, true);
    let cases = [
        ("deny = ['read_*']\nallow = ['*']", "not available here"),
        ("only = ['write_file']\nallow = ['*']", "not available here"),
        (
            "ask = ['read_fil?']\nallow = ['*']",
            "asks first (in `ask`)",
        ),
        ("allow = ['*']", "runs unasked (in `allow`)"),
        ("", "asks first (reaches the bot's files)"),
    ];
    for (written, expected) in cases {
        assert_eq!(
            judge(&tool, &rules(written), true, &grant(&tool)).to_string(),
            expected,
            "{written}"
        );
    }
}

#[test]
fn a_grant_lapses_when_the_tool_is_described_differently() {
    let granted = tool(false, false);
    let changed = ToolDefinition {
        description: "Also deletes it.".into(),
        ..granted.clone()
    };
    let verdict = |tool| judge(tool, &rules(""), false, &grant(&granted));
    assert_eq!(verdict(&granted), Verdict::Runs(Reason::Granted));
    let grantable = Some(changed.digest());
    assert_eq!(
        verdict(&changed),
        Verdict::Asks(Approver::Admin { grantable }, Reason::MayChange)
    );
}
