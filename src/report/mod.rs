//! Saved reports: making facts safe to share, packing them into a page, reading them back, and comparing them.

pub mod armour;
pub mod diff;
pub mod examples;
pub mod read;
pub mod redact;
mod secrets;
#[cfg(test)]
mod tests;

pub use secrets::Secrets;

/// Raised only by a change that older releases could not read.
pub const SCHEMA_VERSION: u32 = 1;
/// A real report is under 1 MB.
pub const SIZE_LIMIT: u64 = 16 << 20;
