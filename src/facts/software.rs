//! The CUDA files that this environment can reach, read but never loaded.

use super::{Build, FilePath, Version};
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Software {
    /// The loader's search for each library name that occurs anywhere.
    pub libraries: Vec<Search>,
    /// Copies of libcuda in known places that the search does not reach.
    pub unreached_drivers: Vec<LibraryFile>,
    pub toolkits: Vec<Toolkit>,
    /// Every nvcc on `PATH`, the winner first.
    pub compilers: Vec<Compiler>,
    pub build: Option<Build>,
    pub nvidia_smi: Option<FilePath>,
    /// The libcudart that the probe is to load.
    pub runtime: Option<RuntimeChoice>,
    /// The directories that `ld.so.conf` lists.
    pub configured: Vec<ConfiguredDirectory>,
    /// The entries of `PATH` and `LD_LIBRARY_PATH`, `CUDA_HOME` and its kin.
    pub directories: Vec<Directory>,
    /// Where `/usr/local/cuda` points, if that is gone.
    pub dangling_default: Option<FilePath>,
    pub modules: Vec<Module>,
    /// Whether an MPS control pipe exists with no daemon running.
    pub mps_orphaned: bool,
}

impl Software {
    pub fn search(&self, name: &str) -> Option<&Search> {
        self.libraries.iter().find(|search| search.name == name)
    }

    pub fn winner(&self, name: &str) -> Option<&Candidate> {
        self.search(name)?.winner()
    }

    /// The toolkit that a build would use.
    pub fn active_toolkit(&self) -> Option<&Toolkit> {
        self.toolkits.iter().find(|toolkit| toolkit.active)
    }

    /// The innermost toolkit that holds `path`.
    pub fn toolkit_holding(&self, path: &FilePath) -> Option<&Toolkit> {
        let holders = self.toolkits.iter().filter(|toolkit| path.is_under(&toolkit.root));
        holders.max_by_key(|toolkit| toolkit.root.as_str().len())
    }

    pub fn directories_of(&self, variable: &str) -> impl Iterator<Item = &Directory> {
        let listed = move |directory: &&Directory| directory.variable == variable;
        self.directories.iter().filter(listed)
    }
}

/// Every copy of one library, in the order in which the loader meets them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Search {
    pub name: String,
    pub candidates: Vec<Candidate>,
}

impl Search {
    /// The file at which the search ends, even if loading it then fails.
    pub fn winner(&self) -> Option<&Candidate> {
        self.candidates.iter().find(|candidate| candidate.ends_search())
    }

    /// The sound copies that lost, leaving out other paths to the winner.
    pub fn losers(&self) -> impl Iterator<Item = &Candidate> {
        let winner = self.winner().map(|winner| &winner.file.real);
        let lost = move |it: &&Candidate| it.file.defect.is_none() && Some(&it.file.real) != winner;
        self.candidates.iter().filter(lost)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Candidate {
    pub step: SearchStep,
    pub file: LibraryFile,
    /// The loader would not try it even if all before it failed.
    #[serde(default)]
    pub unreachable: bool,
}

impl Candidate {
    pub fn ends_search(&self) -> bool {
        !self.unreachable && self.file.defect.as_ref().is_none_or(Defect::is_fatal)
    }
}

/// The step of the loader's search that reached a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum SearchStep {
    Preload {
        entry: String,
    },
    PreloadFile,
    /// `position` counts from 1.
    LibraryPath {
        position: usize,
        entry: String,
    },
    Cache,
    Default,
    /// The RPATH of the file that needs it, or of one that loaded that.
    Rpath {
        of: FilePath,
    },
    Runpath {
        of: FilePath,
    },
    FullPath,
}

impl SearchStep {
    /// The variable and entry behind it, if the environment chose it.
    pub fn variable_entry(&self) -> Option<(&'static str, &str)> {
        match self {
            Self::Preload { entry } => Some(("LD_PRELOAD", entry)),
            Self::LibraryPath { entry, .. } => Some(("LD_LIBRARY_PATH", entry)),
            _ => None,
        }
    }
}

impl fmt::Display for SearchStep {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Preload { .. } => write!(out, "LD_PRELOAD"),
            Self::PreloadFile => write!(out, "/etc/ld.so.preload"),
            Self::LibraryPath { position, .. } => write!(out, "LD_LIBRARY_PATH, entry {position}"),
            Self::Cache => write!(out, "ld.so.cache"),
            Self::Rpath { of } => write!(out, "RPATH of {}", of.name()),
            Self::Runpath { of } => write!(out, "RUNPATH of {}", of.name()),
            Self::FullPath => write!(out, "by its full path"),
            Self::Default => write!(out, "system directory"),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct LibraryFile {
    pub path: FilePath,
    /// With links resolved.
    pub real: FilePath,
    pub defect: Option<Defect>,
    pub version: Option<Version>,
    /// One of the toolkit's link-time stubs, judged by content.
    pub stub: bool,
    /// For libcuda: the kernel module branches that it says it accepts.
    pub accepted_branches: Vec<u32>,
    /// For libcuda: the NVML brands on which it runs over an older module.
    pub accepted_brands: Vec<u32>,
    /// For libcuda: NVML lies beside it, as in a full driver and no compat package.
    pub beside_nvml: bool,
}

impl LibraryFile {
    pub fn is_usable(&self) -> bool {
        self.defect.is_none() && !self.stub
    }

    /// Its version, or what it is instead.
    pub fn describe(&self) -> String {
        match (&self.defect, &self.version) {
            (Some(defect), _) => defect.to_string(),
            _ if self.stub => "stub".to_owned(),
            (None, Some(version)) => version.to_string(),
            (None, None) => "version unknown".to_owned(),
        }
    }
}

/// Why the loader cannot use a file.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Defect {
    Missing,
    DanglingLink,
    LinkLoop,
    Unreadable,
    WrongClass,
    WrongMachine,
    Empty,
    NotElf,
    NotLibrary,
    Truncated,
    /// A FIFO, which blocks whoever opens it.
    Pipe,
}

impl Defect {
    /// Whether the search ends here in failure. Otherwise the loader moves on.
    pub fn is_fatal(&self) -> bool {
        use Defect::*;
        matches!(self, Empty | NotElf | NotLibrary | Truncated | Pipe)
    }
}

impl fmt::Display for Defect {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Missing => "missing",
            Self::DanglingLink => "a dangling link",
            Self::LinkLoop => "a loop of links",
            Self::Unreadable => "unreadable",
            Self::WrongClass => "32-bit",
            Self::WrongMachine => "for another processor",
            Self::Empty => "empty",
            Self::NotElf => "not an ELF file",
            Self::NotLibrary => "not a Linux shared library",
            Self::Truncated => "truncated",
            Self::Pipe => "a FIFO",
        })
    }
}

/// One install of CUDA's compiler, its libraries, or both.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Toolkit {
    /// With links resolved.
    pub root: FilePath,
    pub version: Option<Version>,
    pub packaging: Packaging,
    /// How it was first found, such as `PATH`.
    pub found_by: String,
    pub active: bool,
    pub nvcc: Option<FilePath>,
    pub runtime: Option<LibraryFile>,
    pub library_directories: Vec<FilePath>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Packaging {
    #[default]
    Toolkit,
    Distribution,
    Conda,
    Pip,
    HpcSdk,
    Spack,
    EasyBuild,
    Bright,
}

impl Packaging {
    pub fn name(self) -> &'static str {
        match self {
            Self::Toolkit => "toolkit",
            Self::Distribution => "distribution packages",
            Self::Conda => "conda",
            Self::Pip => "pip wheels",
            Self::HpcSdk => "HPC SDK",
            Self::Spack => "Spack",
            Self::EasyBuild => "EasyBuild",
            Self::Bright => "Bright",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Compiler {
    pub path: FilePath,
    pub real: FilePath,
    pub version: Option<Version>,
    /// Its entry's place in `PATH`, from 1.
    pub position: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct RuntimeChoice {
    pub file: LibraryFile,
    /// The name under which the loader finds it; `None` for the active toolkit's own.
    pub name: Option<String>,
    pub step: Option<SearchStep>,
    /// Not loaded: the doctor is root, and another user can replace the file.
    pub untrusted: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct ConfiguredDirectory {
    pub path: FilePath,
    /// As `path:line`.
    pub listed_at: String,
    /// CUDA libraries in it that `ld.so.cache` does not know under any path.
    pub uncached: Vec<String>,
}

/// A directory that a variable names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Directory {
    pub variable: String,
    /// As the variable spells it.
    pub entry: FilePath,
    pub real: Option<FilePath>,
    pub state: DirectoryState,
    pub holds: Vec<Content>,
}

impl Directory {
    pub fn has(&self, content: Content) -> bool {
        self.holds.contains(&content)
    }

    pub fn holds_cuda(&self) -> bool {
        self.holds.iter().any(|content| *content != Content::OtherLibraries)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum DirectoryState {
    #[default]
    Present,
    Missing,
    /// It is missing and so is its parent, as when a whole install was removed.
    ParentMissing,
    File,
    LinkLoop,
    Unreadable,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Content {
    Nvcc,
    NvidiaSmi,
    DriverLibraries,
    ToolkitLibraries,
    Stubs,
    /// Libraries that are not NVIDIA's driver.
    OtherLibraries,
}

/// A loaded environment module.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Module {
    pub name: String,
    pub file: FilePath,
    pub effects: Vec<ModuleEffect>,
    /// Whether `effects` is known to be everything that it does to the variables of interest.
    pub complete: bool,
    /// Whether the module command was asked, rather than the file read.
    pub asked: bool,
}

impl Module {
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), ..Default::default() }
    }

    pub fn is_about_cuda(&self) -> bool {
        const WORDS: &[&str] = &["cuda", "nvidia", "nvhpc", "cudnn", "nccl"];
        // The version may only say what it was built with, as in `openmpi/4.1-cuda-12`.
        let name = self.name.rsplit_once('/').map_or(&*self.name, |(name, _)| name).to_ascii_lowercase();
        name.split(|c: char| !c.is_alphabetic()).any(|part| WORDS.iter().any(|word| part.starts_with(word)))
            || self.effects.iter().any(|effect| effect.variable.contains("CUDA"))
    }

    /// The directories that it put on a search path.
    pub fn added(&self) -> impl Iterator<Item = &Directory> {
        self.effects.iter().filter_map(|effect| effect.directory.as_ref())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ModuleEffect {
    pub action: ModuleAction,
    pub variable: String,
    /// One path entry, or the whole value.
    pub value: FilePath,
    /// What lies there now.
    #[serde(default)]
    pub directory: Option<Directory>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum ModuleAction {
    Prepend,
    Append,
    Remove,
    Set,
    Unset,
}
