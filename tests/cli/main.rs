//! The real binary against fake libraries and staged files. Needs only a C compiler.

mod blame;
mod canary;
mod explain;
mod interface;
mod loader;
mod misbehaviour;
mod run;
mod shadowing;
#[path = "../support/mod.rs"]
mod support;
