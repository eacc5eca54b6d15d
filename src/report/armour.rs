//! The facts as they travel in a Markdown or HTML report: JSON, gzipped, in Base64.
//! That survives re-wrapping and quoting in mail, and its checksum shows any damage.

use super::{SCHEMA_VERSION, SIZE_LIMIT};
use crate::facts::Facts;
use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use flate2::{Compression, read};
use std::io::Read;

const BEGIN: &str = "BEGIN CUDA-DOCTOR FACTS";
const END: &str = "END CUDA-DOCTOR FACTS";

pub fn pack(facts: &Facts) -> String {
    let json = serde_json::json!({ "schema_version": SCHEMA_VERSION, "facts": facts }).to_string();
    let mut packed = Vec::new();
    // Reading from memory cannot fail.
    let _ = read::GzEncoder::new(json.as_bytes(), Compression::best()).read_to_end(&mut packed);
    let lines: Vec<String> = packed.chunks(57).map(|line| STANDARD.encode(line)).collect();
    format!("-----{BEGIN}-----\n{}\n-----{END}-----\n", lines.join("\n"))
}

/// The JSON of each block in `text`.
pub fn unpack(text: &str) -> impl Iterator<Item = Result<Vec<u8>>> {
    memchr::memmem::find_iter(text.as_bytes(), BEGIN).map(|at| {
        let rest = text[at + BEGIN.len()..].split(BEGIN).next().unwrap_or_default();
        let (block, _) = rest.split_once(END).context("it is cut off: its block of facts has no end")?;
        // Mail may have spelled the padding as `=3D`.
        let digits: Vec<u8> = block
            .replace("=3D\r", "")
            .replace("=3D\n", "")
            .replace("=3D=", "=")
            .bytes()
            .filter(|it| it.is_ascii_alphanumeric() || b"+/".contains(it))
            .collect();
        let damaged = "its block of facts is damaged, or has lost some lines";
        let packed = STANDARD_NO_PAD.decode(digits).ok().context(damaged)?;
        let mut json = Vec::new();
        read::GzDecoder::new(&packed[..])
            .take(SIZE_LIMIT + 1)
            .read_to_end(&mut json)
            .ok()
            .context(damaged)?;
        ensure!(json.len() as u64 <= SIZE_LIMIT, "its facts unpack to more than 16 MiB");
        Ok(json)
    })
}
