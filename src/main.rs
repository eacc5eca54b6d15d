//! Finds out why CUDA does not work. `docs/architecture.md` is the map.

mod catalog;
mod cli;
mod explain;
mod facts;
mod fleet;
mod formats;
#[cfg(test)]
mod fuzz;
mod gather;
mod host;
mod loader;
mod probe;
mod remedy;
mod render;
mod report;
mod rules;
mod text;

// The unwinder is linked in, so that a libgcc_s on a broken library path cannot stop the doctor.
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}

fn main() -> std::process::ExitCode {
    cli::main().into()
}
