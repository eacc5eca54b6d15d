//! Reads programs, libraries and Python environments. Nothing of theirs is run or imported.

mod binaries;
mod extensions;
mod frameworks;
mod installed;
mod python;
pub mod wheel;

use super::programs::on_path;
use crate::base::{FilePath, phrase};
use crate::catalog::libraries;
use crate::facts::{Binary, Component, Defect, Environment, Inspection, LibraryFile};
use crate::formats::elf::Elf;
use crate::formats::fatbin;
use crate::host::fs;
use crate::loader::{Loader, Tree};
use crate::probe::Reader;
use binaries::Survey;
use extensions::Extensions;
use python::Install;
use serde::{Deserialize, Serialize};
use std::io::ErrorKind;

#[derive(Clone, Serialize, Deserialize)]
pub struct InspectReader {
    pub environment: Environment,
    /// With none, the Python on `PATH` is read, and less deeply.
    pub paths: Vec<FilePath>,
    /// Read that one as deeply too.
    pub is_thorough: bool,
}

/// A folder is searched so deep, and gives so many files.
const FOLDER_PATTERNS: [&str; 4] = ["*", "*/*", "*/*/*", "*/*/*/*"];
const MOST_IN_FOLDER: usize = 200;

/// The CUDA libraries that the Python on `PATH` holds for its frameworks.
pub fn libraries_of_python(environment: &Environment, loader: &Loader) -> Vec<LibraryFile> {
    let directories = Install::on_path(environment).map(|it| it.library_directories()).unwrap_or_default();
    let paths = directories
        .iter()
        .flat_map(|it| fs::matches(it, "lib*.so.*"))
        .filter(|it| libraries::is_soname(it.name()));
    paths.filter_map(|it| loader.file(&it)).collect()
}

impl Reader for InspectReader {
    const AREA: &'static str = "programs and Python packages";
    type Output = Vec<Inspection>;

    fn read(&self) -> Vec<Inspection> {
        let environment = &self.environment;
        let loader = std::cell::LazyCell::new(|| Loader::new(environment));
        let survey = |places| Survey {
            loader: &loader,
            environment,
            places,
            thorough: self.is_thorough || !self.paths.is_empty(),
        };
        let of_python = |path: &FilePath, install: Install| {
            let (survey, installed) = (survey(install.library_directories()), install.installed());
            let python = install.describe(&installed);
            let (mut components, torch) = frameworks::components(&survey, &install, &python);
            components.extend(Extensions { survey: &survey, install: &install, torch }.components(
                &installed,
                &python,
                &components,
            ));
            Inspection { path: path.clone(), refusal: None, python: Some(python), components }
        };
        // A package's own file is loaded after what its package imports.
        let within_python = |path: &FilePath| {
            let mut folders = std::iter::successors(Some(path.parent()), |it| {
                Some(it.parent()).filter(|parent| parent != it)
            });
            let install =
                Install::of_site(&folders.find(|it| it.name().ends_with("-packages"))?, environment)?;
            let survey = survey(install.library_directories());
            let torch = frameworks::components(&survey, &install, &install.describe(&install.installed())).1;
            let is_torchs = path.parent().as_str().ends_with("/torch/lib");
            let binaries =
                Extensions { survey: &survey, install: &install, torch: torch.filter(|_| !is_torchs) }
                    .binaries(std::slice::from_ref(path));
            (!binaries.is_empty()).then_some(binaries)
        };
        let of_one = |path: FilePath| match within_python(&path)
            .map_or_else(|| of_file(&survey(Vec::new()), &path), Ok)
        {
            Ok(binaries) => Inspection {
                path,
                components: vec![Component { binaries, ..Default::default() }],
                ..Default::default()
            },
            Err(reason) => Inspection { path, refusal: Some(reason), ..Default::default() },
        };
        if self.paths.is_empty() {
            let found = Install::on_path(environment).map(|it| of_python(&it.interpreter.clone(), it));
            return found.into_iter().filter(|it| !it.components.is_empty()).collect();
        }
        let inspections = self.paths.iter().flat_map(|given| {
            let is_bare_name = !given.as_str().contains('/') && !fs::exists(given);
            let path = is_bare_name
                .then(|| on_path(environment, given.as_str()))
                .flatten()
                .unwrap_or_else(|| given.clone());
            let path = std::path::absolute(path.native()).map_or(path, FilePath::from_native);
            if let Some(install) =
                Install::at(&path, environment).or_else(|| Install::of_site(&path, environment))
            {
                return vec![of_python(&path, install)];
            }
            let mut within = cuda_files_in(&path);
            // Beside a program or a library, they are often one for each GPU, of which it picks its own.
            if within.is_empty() {
                within = device_code_in(&path);
            }
            if !within.is_empty() {
                return within.into_iter().map(of_one).collect();
            }
            let own = of_one(path);
            let is_of_cuda = |it: &Binary| !it.code.is_empty() || libraries::is_of_cuda(&it.search.name);
            let is_launcher =
                own.refusal.is_none() && !own.components.iter().flat_map(|it| &it.binaries).any(is_of_cuda);
            let plug_ins = if is_launcher { plug_ins_of(&own.path) } else { Vec::new() };
            [own].into_iter().chain(plug_ins.into_iter().map(of_one)).collect()
        });
        inspections.collect()
    }
}

/// Each once, whatever links lead to it.
fn files_in(folder: &FilePath, is_wanted: impl Fn(&FilePath) -> bool) -> Vec<FilePath> {
    let mut seen = std::collections::BTreeSet::new();
    let files = FOLDER_PATTERNS.iter().flat_map(|it| fs::matches(folder, it));
    files.filter(|it| is_wanted(it) && seen.insert(fs::real(it))).take(MOST_IN_FOLDER).collect()
}

fn device_code_in(folder: &FilePath) -> Vec<FilePath> {
    files_in(folder, |path| [".cubin", ".fatbin"].iter().any(|it| path.name().ends_with(it)))
}

fn cuda_files_in(folder: &FilePath) -> Vec<FilePath> {
    let is_code = |path: &FilePath| {
        (path.name().contains(".so") || fs::is_executable(path)) && !path.as_str().contains("/stubs/")
    };
    files_in(folder, |it| {
        is_code(it) && (libraries::is_of_cuda(it.name()) || extensions::needs_of(it).is_some())
    })
}

/// The libraries with CUDA code that a program may open as it runs: in a folder named after it, as ollama's
/// are, or beside it and named after a library that it links, as llama.cpp's `libggml-cuda.so` is.
fn plug_ins_of(program: &FilePath) -> Vec<FilePath> {
    let Some(real) = fs::real(program) else { return Vec::new() };
    let folders =
        ["../lib", "../lib64", "../libexec", "lib"].map(|it| real.parent().join(it).join(real.name()));
    let mut files: Vec<FilePath> =
        folders.iter().filter_map(fs::real).flat_map(|it| cuda_files_in(&it)).collect();
    let needed = fs::open(&real)
        .ok()
        .and_then(|it| Elf::parse(&object::ReadCache::new(it)).ok()?.dynamic())
        .unwrap_or_default()
        .needed;
    for stem in needed.iter().filter_map(|it| it.split_once(".so")) {
        files.extend(fs::matches(real.parent(), &format!("{}[-_]cuda*.so", stem.0)));
    }
    files.retain(|it| !libraries::is_of_cuda(it.name()));
    crate::base::lists::distinct(files)
}

fn of_file(survey: &Survey, path: &FilePath) -> Result<Vec<Binary>, String> {
    if fs::metadata(path).is_ok_and(|it| it.is_dir()) {
        return Err("is a directory with no Python environment in it, and no file that uses CUDA".to_owned());
    }
    let start = fs::read_start(path, 64).map_err(|error| match error.kind() {
        ErrorKind::NotFound => "does not exist".to_owned(),
        ErrorKind::Other => format!("is {error}"),
        kind => format!("cannot be read: {kind}"),
    })?;
    let file = fs::open(path).map_err(|error| format!("cannot be read: {}", phrase::io_reason(&error)))?;
    let bare = match fatbin::bare_cubin(&start, || {
        crate::formats::elf::small_section(&object::ReadCache::new(&file), ".nv.compat")
    }) {
        Some(code) => Some(vec![code]),
        None if start.starts_with(&fatbin::MAGIC) => {
            Some(binaries::code_in(&file, 0..file.metadata().map_or(0, |it| it.len()))?)
        }
        None => None,
    };
    if let Some(code) = bare {
        return Ok(vec![Binary { code, ..binaries::data_file(path) }]);
    }
    let data = object::ReadCache::new(file);
    match Elf::parse(&data) {
        Ok(elf) if elf.has_lost_its_sections() => return Err("is truncated".to_owned()),
        Ok(_) => {}
        Err(_) if start.starts_with(b"#!") => {
            return Err("is a script: inspect the program or the Python that it runs".to_owned());
        }
        Err(Defect::NotElf) => {
            return Err("is not a Linux program, a shared library or a Python environment".to_owned());
        }
        Err(Defect::NotLibrary) => return Err("is not a linked Linux program or shared library".to_owned()),
        Err(defect) => return Err(format!("is {defect}")),
    }
    let of_program = Loader::for_program(survey.environment, path);
    let loader = of_program.as_ref().unwrap_or(survey.loader);
    let mut tree = Tree::new(loader);
    let own = tree.open_path(path).ok_or("cannot be read")?;
    let (mut binaries, fault) = survey.binaries(tree, 0, &[own]);
    binaries.iter_mut().take(1).for_each(|it| it.is_privileged = loader.is_privileged);
    fault.map_or(Ok(binaries), Err)
}
