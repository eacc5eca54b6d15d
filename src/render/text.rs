//! The report for a person at a terminal.

use super::layers;
use super::style::{Mark, Style};
use crate::facts::{Facts, Role};
use crate::remedy::Shell;
use crate::rules::{Diagnosis, Finding, Proof, Severity, Verdict};
use crate::text;

pub fn check(facts: &Facts, diagnosis: &Diagnosis, style: Style, verbose: bool) -> String {
    let mut out = String::new();
    if let Some(subject) = &facts.capture.subject {
        out += &format!("Checking {}.\n\n", text::visible(subject));
    }
    for row in layers::rows(facts, diagnosis) {
        out += &format!("{} {:<8}  {}\n", style.mark(row.mark), row.name, row.detail);
    }
    for shown in diagnosis.findings.iter().filter(|it| verbose || it.severity != Severity::Info) {
        out += &format!("\n{}", finding(shown, style));
    }
    let (mark, verdict) = layers::verdict(facts, diagnosis);
    out += &format!("\n{}\n", style.paint(&verdict, mark));
    if diagnosis.verdict == Verdict::Healthy {
        let launcher = if facts.capture.role == Role::Login { "srun " } else { "" };
        out += &format!("If your own program still fails: {launcher}cuda-doctor run -- ./program\n");
    }
    out + &repair_hint(facts, diagnosis)
}

pub fn repair_hint(facts: &Facts, diagnosis: &Diagnosis) -> String {
    match !diagnosis.repair.is_empty() && facts.capture.subject.is_none() {
        true => format!("To repair this shell now: {}\n", Shell::of(&facts.environment).evaluate_fix()),
        false => String::new(),
    }
}

/// One line, fit for a drain reason.
pub fn one_line(facts: &Facts, diagnosis: &Diagnosis) -> String {
    let first = diagnosis
        .findings
        .first()
        .filter(|it| it.severity != Severity::Info && diagnosis.verdict != Verdict::Healthy);
    match first {
        Some(first) => format!("{}[{}]: {}\n", first.severity.name(), first.id, first.title),
        None => format!("{}\n", layers::verdict(facts, diagnosis).1),
    }
}

pub fn finding(finding: &Finding, style: Style) -> String {
    let heading =
        style.paint(&format!("{}[{}]", finding.severity.name(), finding.id), finding.severity.into());
    let mut out = format!("{heading}: {}\n", style.bold(&finding.title));
    out += &style.wrap(&finding.cause, "  ", "  ");
    let width = finding.evidence.iter().map(|it| it.label.len()).fold("proven".len(), usize::max);
    let margin = " ".repeat(width + 4);
    if !finding.evidence.is_empty() {
        out.push('\n');
    }
    for evidence in &finding.evidence {
        out += &format!("  {:<width$}  {}\n", evidence.label, evidence.value);
    }
    let fix = &finding.fix;
    let label = |name: &str, mark| format!("  {}  ", style.paint(&format!("{name:<width$}"), mark));
    out += &format!("\n{}", style.wrap(&fix.summary, &label("fix", Mark::Untested), &margin));
    for (index, command) in fix.commands.iter().enumerate() {
        if index + fix.for_this_shell == fix.commands.len() {
            out += &format!("{margin}For this shell:\n");
        }
        out += &format!("{margin}  {}\n", style.bold(command));
    }
    if let Some(outcome) = &fix.outcome {
        let label = if fix.proof == Proof::None {
            label("tried", Mark::Doubtful)
        } else {
            label("proven", Mark::Good)
        };
        out += &style.wrap(outcome, &label, &margin);
    }
    out
}
