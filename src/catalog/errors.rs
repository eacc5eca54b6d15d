//! Every error code of the runtime, the driver and NVML. `errors.tsv` has the names
//! from the CUDA 13.5 and NVML 13.2 headers, and the messages that the libraries give.

use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Api {
    Runtime,
    Driver,
    Nvml,
}

#[derive(Debug, PartialEq)]
pub struct ErrorCode {
    pub api: Api,
    pub code: i32,
    pub name: &'static str,
    /// Empty where the library has none.
    pub message: &'static str,
}

pub static ALL: LazyLock<Vec<ErrorCode>> = LazyLock::new(|| {
    let rows = include_str!("errors.tsv").lines().filter_map(|row| {
        let mut fields = row.split('\t');
        let api = match fields.next()? {
            "runtime" => Api::Runtime,
            "driver" => Api::Driver,
            _ => Api::Nvml,
        };
        let (code, name) = (fields.next()?.parse().ok()?, fields.next()?);
        Some(ErrorCode { api, code, name, message: fields.next().unwrap_or_default() })
    });
    rows.collect()
});

pub fn find(api: Api, code: i32) -> Option<&'static ErrorCode> {
    ALL.iter().find(|error| error.api == api && error.code == code)
}

pub fn name(api: Api, code: i32) -> &'static str {
    find(api, code).map_or("an error newer than any known", |error| error.name)
}
