//! Notices when a server is pointed at the bot's own files.

use std::path::{Path, PathBuf};

use crate::config::{self, Config, ORDINARY_VARIABLES, ServerSettings};

/// If `server` is given a path that is or holds something that members must not read, this names
/// it.
pub fn exposure(server: &ServerSettings, config: &Config) -> Option<String> {
    let variables = server
        .env
        .iter()
        .filter(|(name, _)| !ORDINARY_VARIABLES.contains(&name.as_str()));
    let words = server
        .args
        .iter()
        .chain(variables.map(|(_, value)| value))
        .flat_map(|argument| possible_paths(argument));
    let given: Vec<_> = words
        .map(|word| real(&config::resolve_path(Path::new(&word), &server.cwd)))
        .collect();

    let secret_files = [
        "DISCORD_TOKEN_FILE",
        "OPENAI_API_KEY_FILE",
        "ANTHROPIC_API_KEY_FILE",
    ];
    let secret_files = secret_files
        .into_iter()
        .filter_map(std::env::var_os)
        .map(|file| (file.into(), "the bot's secrets"));
    let mut guarded = (config
        .files
        .iter()
        .map(|file| (file.clone(), "the bot's configuration")))
    .chain(secret_files)
    .chain([
        (config.database(), "the bot's data"),
        (config.logins(), "the bot's data"),
    ])
    .chain(std::env::home_dir().map(|home| (home, "the home folder")))
    .chain([("/proc/self/environ".into(), "the bot's environment")]);
    guarded
        .find(|(path, _)| given.iter().any(|folder| real(path).starts_with(folder)))
        .map(|(_, what)| what.into())
}

/// A path may be part of an argument, as in `--root=/`, `-r.`, `/:/data`, `type=bind,src=/` and a
/// line for a shell.
fn possible_paths(argument: &str) -> impl Iterator<Item = String> {
    let parts = argument.split(['=', ':', ',']);
    let words = parts
        .clone()
        .flat_map(|part| part.split(|c: char| c.is_whitespace() || "'\";&|()`".contains(c)));
    let all = words.chain(parts).chain([argument]).map(|word| {
        word.strip_prefix('-')
            .and_then(|flag| flag.get(1..))
            .unwrap_or(word)
    });
    let expanded = |word: &str| {
        if word == "pwd" {
            ".".into()
        } else {
            word.replace("$HOME", "~").replace("$PWD", ".")
        }
    };
    all.filter(|word| !word.is_empty()).map(expanded)
}

/// With links followed, as far as the path exists.
fn real(path: &Path) -> PathBuf {
    let resolved = |start: &Path| {
        Some(
            start
                .canonicalize()
                .ok()?
                .join(path.strip_prefix(start).ok()?),
        )
    };
    path.ancestors()
        .find_map(resolved)
        .unwrap_or_else(|| path.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folders_that_hold_the_bots_files_are_noticed_however_they_are_written() {
        let root = tempfile::tempdir().unwrap();
        let at = |name: &str| root.path().join(name);
        ["etc", "notes"]
            .iter()
            .for_each(|name| std::fs::create_dir(at(name)).unwrap());
        std::os::unix::fs::symlink(at("etc"), at("notes/link")).unwrap();
        let config = Config {
            files: vec![at("etc/config.toml")],
            data_dir: at("data"),
            ..Config::default()
        };
        let exposes = |argument: &str| {
            let server = ServerSettings {
                args: vec!["-y".into(), argument.into()],
                cwd: at("etc"),
                ..ServerSettings::default()
            };
            exposure(&server, &config).is_some()
        };
        for open in [
            ".",
            "..",
            "/",
            "~",
            "--root=.",
            "/:/mnt",
            "../notes/link",
            "../data",
            "config.toml",
            "/proc",
            "-r.",
            "exec serve '.'",
            "serve $HOME",
            "serve $(pwd)",
        ] {
            assert!(exposes(open), "{open}");
        }
        for harmless in [
            "../notes",
            "@scope/server",
            "https://example.com/a",
            "../data/shared",
            "exec serve ../notes",
        ] {
            assert!(!exposes(harmless), "{harmless}");
        }
    }
}
