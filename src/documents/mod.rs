//! Makes a file into something that the model can read, or says why it cannot.

use bytes::Bytes;

use crate::domain::{File, Material};
use crate::isolated::{Failure, Job};
use crate::text;

/// Goes by what is in the file, whatever it is called.
pub async fn read(name: &str, data: Bytes) -> Result<Material, String> {
    let file = File::new(
        name,
        infer::get(&data)
            .map(|kind| kind.mime_type())
            .unwrap_or_default(),
        data,
    );
    if file.data.starts_with(b"%PDF-") {
        match Job::Pdf.run(&file.data).await {
            Ok(extracted) if extracted.is_empty() => {
                Err("the PDF holds no text; it may be a scan".into())
            }
            Ok(extracted) => Ok(Material::new(extracted)),
            Err(Failure::Refused(_)) => Err("the PDF is damaged, locked or too complex".into()),
            Err(Failure::TooSlow) => Err(format!(
                "the PDF took more than {} s to read",
                Job::Pdf.seconds()
            )),
        }
    } else if file.is_image() {
        Ok(Material {
            files: vec![file],
            ..Material::default()
        })
    } else {
        let unreadable = "it is not text (UTF-8 or UTF-16), a PDF, or a PNG, JPEG or WebP image";
        text::decode(&file.data)
            .map(Material::new)
            .ok_or(unreadable.into())
    }
}
