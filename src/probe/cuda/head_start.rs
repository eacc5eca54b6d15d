//! Compiling the canary's PTX while the context is being made, which takes longer and leaves a core idle.

use super::api::{Driver, Handle};
use super::canary;
use crate::facts::Step;
use crate::probe::child;
use std::thread::{Builder, JoinHandle};

pub struct HeadStart {
    driver: Driver,
    library: JoinHandle<Option<Handle>>,
}

impl HeadStart {
    pub fn begin(driver: Driver) -> Option<Self> {
        let library = Builder::new().spawn(move || driver.compile_unannounced(canary::PTX, canary::NAME));
        Some(Self { driver, library: library.ok()? })
    }

    /// The kernel, in the current context. Any refusal is left for the plain load to meet and to report.
    pub fn kernel(self) -> Option<Handle> {
        child::step(&Step::call("cuLibraryLoadData"));
        let library = self.library.join().ok()??;
        let mut module = Handle::default();
        self.driver.cuLibraryGetModule(&mut module, library).ok()?;
        self.driver.function(module, canary::NAME).ok()
    }
}
