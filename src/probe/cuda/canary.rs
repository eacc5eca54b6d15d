//! Loading the canary kernel and running it once.

use super::api::{Driver, Handle, Outcome, Transport};
use super::pattern;
use crate::base::Version;
use crate::catalog::architectures::{TEGRA, sm_of};
use crate::facts::{Failure, Problem, Step};
use std::ffi::CStr;

const NAME: &CStr = c"canary";
pub const PTX: &[u8] = include_bytes!("../../../probes/canary/built/canary.ptx");

macro_rules! cubins {
    ($($sm:literal)*) => {
        &[$(($sm, include_bytes!(concat!("../../../probes/canary/built/sm_", $sm, ".cubin")))),*]
    };
}

const CUBINS: &[(u32, &[u8])] = cubins!(35 50 53 60 62 70 72 75 80 87 90 100 110 120);

/// Machine code that is sure to fit. Where there is none, only the PTX is run.
pub fn precompiled_for(capability: &Version, driver_cuda: &Version) -> Option<&'static [u8]> {
    let sm = sm_of(capability);
    let fits = |built: u32| match TEGRA.contains(&sm) || TEGRA.contains(&built) {
        true => built == sm,
        false => built / 10 == sm / 10 && built <= sm,
    };
    let (_, cubin) = CUBINS.iter().rfind(|(built, _)| fits(*built))?;
    // The oldest of them were assembled by CUDA 11.
    (driver_cuda.major() >= 11).then_some(cubin)
}

pub fn load(driver: Driver, image: &[u8]) -> Outcome<Handle> {
    driver.function(driver.load_module(image)?, NAME)
}

/// The library, for [`load_compiled`].
pub fn compile(driver: Driver) -> Option<Handle> {
    driver.compile_unannounced(PTX, NAME)
}

/// Any refusal is left for the plain load to meet and to report.
pub fn load_compiled(driver: Driver, library: Handle) -> Option<Handle> {
    let mut module = Handle::default();
    driver.cuLibraryGetModule(&mut module, library).and_then(|()| driver.function(module, NAME)).ok()
}

/// Poisons a buffer, launches, and checks every word. `transport` moves the data.
pub fn run(driver: Driver, kernel: Handle, transport: &dyn Transport) -> Outcome {
    let seed = super::workbench::fresh_seed();
    let mut buffer = pattern::poisoned();
    let mut address = 0;
    transport.allocate(&mut address, size_of_val(&buffer[..]))?;
    if address == 0 {
        let answer = "a null address".to_owned();
        return Err(Failure::new(Step::other("allocating memory"), Problem::Implausible { answer }));
    }
    transport.upload(address, &buffer)?;
    let results = address.wrapping_add((pattern::GUARD * size_of::<u32>()) as u64);
    driver.launch(kernel, pattern::GRID, pattern::BLOCK, &[results, seed.into()])?;
    transport.synchronise()?;
    transport.download(&mut buffer, address)?;
    pattern::check(&buffer, seed)
        .map_err(|problem| Failure::new(Step::other("checking the results"), problem))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn machine_code_is_chosen_only_where_it_is_sure_to_run() {
        let chosen = |major, minor| {
            let cubin = precompiled_for(&Version::new(major, minor), &Version::new(13, 0))?;
            CUBINS.iter().find(|(_, known)| *known == cubin).map(|(sm, _)| *sm)
        };
        assert_eq!(chosen(8, 9), Some(80));
        assert_eq!(chosen(8, 7), Some(87));
        assert_eq!(chosen(10, 3), Some(100));
        assert_eq!(chosen(10, 1), None);
        assert_eq!(chosen(15, 0), None);
    }
}
