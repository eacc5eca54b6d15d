//! Many nodes at once: their reports, grouped by finding, and the nodes unlike the rest.

pub mod launch;
mod outliers;
pub mod saved;
mod slurm;

pub use outliers::Outlier;

use crate::facts::Facts;
use crate::formats::hostlist;
use crate::rules::{self, Severity, Verdict};
use crate::text;
use outliers::Traits;
use serde::Serialize;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};

/// All that is kept of a node's report, so that ten thousand take little memory.
#[derive(Serialize)]
pub struct Node {
    pub name: String,
    /// `None` if it was not checked.
    pub verdict: Option<Verdict>,
    /// Why it was not checked.
    pub reason: Option<String>,
    pub findings: Vec<Alarm>,
    #[serde(skip)]
    traits: Traits,
}

#[derive(Clone, Serialize)]
pub struct Alarm {
    pub id: &'static str,
    pub severity: Severity,
    pub title: String,
    pub fix: String,
}

impl Node {
    pub fn checked(name: String, facts: &Facts) -> Self {
        let diagnosis = rules::diagnose(facts);
        let gpus = &facts.cuda.gpus;
        let is_busy =
            diagnosis.verdict != Verdict::Broken && !gpus.is_empty() && gpus.iter().all(|gpu| gpu.left_alone);
        let alarms = diagnosis.findings.into_iter().filter(|it| it.severity != Severity::Info);
        let findings = alarms
            .map(|it| Alarm { id: it.id, severity: it.severity, title: it.title, fix: it.fix.summary })
            .collect();
        Self {
            name: text::visible(&name),
            verdict: (!is_busy).then_some(diagnosis.verdict),
            reason: is_busy.then(|| "busy".to_owned()),
            findings,
            traits: Traits::of(facts),
        }
    }

    pub fn unchecked(name: String, reason: &str) -> Self {
        let reason = Some(text::visible(&reason.chars().take(300).collect::<String>()));
        Self {
            name: text::visible(&name),
            verdict: None,
            reason,
            findings: Vec::new(),
            traits: Traits::default(),
        }
    }
}

/// Nodes that share a finding, or a reason for not being checked.
#[derive(Serialize)]
pub struct Group<T> {
    #[serde(flatten)]
    pub about: T,
    pub count: usize,
    pub nodes: String,
}

#[derive(Serialize)]
pub struct Reason {
    pub reason: String,
}

#[derive(Serialize)]
pub struct Fleet {
    pub verdict: Verdict,
    /// Each with the title and the fix of its first node.
    pub findings: Vec<Group<Alarm>>,
    pub outliers: Vec<Outlier>,
    pub not_checked: Vec<Group<Reason>>,
    pub nodes: Vec<Node>,
}

impl<T> Group<T> {
    fn new(about: T, names: Vec<&str>) -> Self {
        let names = text::distinct(names);
        Self { about, count: names.len(), nodes: hostlist::compact(names) }
    }
}

impl Fleet {
    pub fn new(nodes: Vec<Node>) -> Self {
        let mut by_finding: BTreeMap<(Severity, &str), (&Alarm, Vec<&str>)> = BTreeMap::new();
        let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for node in &nodes {
            node.findings.iter().for_each(|it| {
                by_finding.entry((it.severity, it.id)).or_insert((it, Vec::new())).1.push(&node.name)
            });
            node.reason.iter().for_each(|it| by_reason.entry(it).or_default().push(&node.name));
        }
        let outliers = outliers::among(&nodes);
        let any = |verdict| nodes.iter().any(|it| it.verdict == verdict);
        Self {
            verdict: match () {
                () if any(Some(Verdict::Broken)) => Verdict::Broken,
                () if any(None) || any(Some(Verdict::Unknown)) => Verdict::Unknown,
                () if any(Some(Verdict::Warning)) || !outliers.is_empty() => Verdict::Warning,
                () => Verdict::Healthy,
            },
            findings: by_finding
                .into_values()
                .map(|(alarm, names)| Group::new(alarm.clone(), names))
                .collect(),
            not_checked: by_reason
                .into_iter()
                .map(|(reason, names)| Group::new(Reason { reason: reason.to_owned() }, names))
                .collect(),
            outliers,
            nodes,
        }
    }
}

/// Maps `items` on up to `workers` threads, and keeps their order.
fn in_parallel<T: Sync, R: Send>(items: &[T], workers: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let (next, results) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    let worker = || {
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { break };
            let result = work(item);
            results.lock().unwrap_or_else(PoisonError::into_inner).push((index, result));
        }
    };
    std::thread::scope(|scope| {
        // This thread works too, so one that cannot be had only slows things.
        (1..workers.min(items.len()))
            .for_each(|_| drop(std::thread::Builder::new().spawn_scoped(scope, worker)));
        worker();
    });
    let mut results = results.into_inner().unwrap_or_default();
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
