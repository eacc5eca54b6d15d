//! The envelope that programs read. Its field names are a promise.

use crate::facts::Facts;
use crate::rules::{Diagnosis, Finding, Launch, Verdict};
use serde::Serialize;

pub const SCHEMA_VERSION: u32 = 1;

#[derive(Serialize)]
struct Envelope<'a> {
    schema_version: u32,
    verdict: Verdict,
    launch: Launch,
    findings: &'a [Finding],
    facts: &'a Facts,
}

pub fn check(facts: &Facts, diagnosis: &Diagnosis) -> String {
    let Diagnosis { verdict, launch, findings, .. } = diagnosis;
    pretty(&Envelope { schema_version: SCHEMA_VERSION, verdict: *verdict, launch: *launch, findings, facts })
}

pub fn pretty(value: &impl Serialize) -> String {
    // Nothing that is rendered has a map with keys other than strings, the one way to fail.
    serde_json::to_string_pretty(value).unwrap_or_default() + "\n"
}
