//! Makes a file into something that the model can read, or says why it cannot.

use std::io::{Read, Write};
use std::process::Stdio;
use std::time::Duration;

use bytes::Bytes;
use rustix::process::{Resource, Rlimit, setrlimit};
use tokio::io::AsyncWriteExt;
use tokio::sync::Semaphore;

use crate::conversation::{File, Material};
use crate::text;

/// The hidden subcommand that runs [`extract_pdf`].
pub const PDF_COMMAND: &str = "extract-pdf";
const PDF_SECONDS: u64 = 20;
const PDF_MEMORY: u64 = 1 << 30;
const LONGEST_PDF_TEXT: usize = 16 << 20;

static PDF_READERS: Semaphore = Semaphore::const_new(2);

/// Goes by what is in the file, whatever it is called.
pub async fn read(name: &str, data: Bytes) -> Result<Material, String> {
    let file = File::new(name, infer::get(&data).map(|kind| kind.mime_type()).unwrap_or_default(), data);
    if file.data.starts_with(b"%PDF-") {
        read_pdf(&file.data).await.map(Material::new)
    } else if file.is_image() {
        Ok(Material { files: vec![file], ..Material::default() })
    } else {
        let unreadable = "it is not text (UTF-8 or UTF-16), a PDF, or a PNG, JPEG or WebP image";
        text::decode(&file.data).map(Material::new).ok_or(unreadable.into())
    }
}

/// In a process of its own, so that a hostile file can take only that one down.
async fn read_pdf(data: &[u8]) -> Result<String, String> {
    let _reader = PDF_READERS.acquire().await;
    let extraction = async {
        // The file's own path no longer leads to this program once it has been upgraded.
        let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
        let mut command = tokio::process::Command::new(program);
        command.arg(PDF_COMMAND).env_clear().stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.kill_on_drop(true).spawn()?;
        if let Some(mut input) = child.stdin.take() {
            input.write_all(data).await?;
        }
        child.wait_with_output().await
    };
    match tokio::time::timeout(Duration::from_secs(PDF_SECONDS), extraction).await {
        Ok(Ok(output)) if output.status.success() => {
            let extracted = String::from_utf8_lossy(&output.stdout).trim().to_owned();
            if extracted.is_empty() { Err("the PDF holds no text; it may be a scan".into()) } else { Ok(extracted) }
        }
        Ok(_) => Err("the PDF is damaged, locked or too complex".into()),
        Err(_) => Err(format!("the PDF took more than {PDF_SECONDS} s to read")),
    }
}

/// From standard input to standard output, within limits on memory and time.
pub fn extract_pdf() -> anyhow::Result<()> {
    for (resource, most) in [(Resource::Data, PDF_MEMORY), (Resource::Cpu, PDF_SECONDS), (Resource::Core, 0)] {
        // It fails where the limit is lower already.
        setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) }).ok();
    }
    let mut data = Vec::new();
    std::io::stdin().read_to_end(&mut data)?;
    let extracted = pdf_extract::extract_text_from_mem(&data)?;
    anyhow::ensure!(extracted.len() <= LONGEST_PDF_TEXT, "too much text");
    Ok(std::io::stdout().write_all(extracted.as_bytes())?)
}
