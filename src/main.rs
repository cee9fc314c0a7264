use clap::Parser;
use packllama::cli::Arguments;

fn main() -> std::process::ExitCode {
    Arguments::parse().execute()
}
