//! Loads the newest NVRTC and cuFFT that the driver can run.
//!
//! cudarc's bindings would take the first file that they find, and panic if it lacks a symbol.

use std::ffi::{OsString, c_char, c_int, c_void};
use std::ops::RangeInclusive;
use std::sync::OnceLock;

use libloading::Library;

/// The oldest major version of CUDA that is used.
pub(crate) const OLDEST_CUDA: c_int = 12;
/// With no driver to ask, libraries are looked for up to this major version.
const NEWEST_CUDA: c_int = 19;

/// What every function of both libraries returns: zero, or the number of an error.
#[must_use]
#[repr(transparent)]
pub(crate) struct Status(c_int);

impl Status {
    pub fn result(self) -> Result<(), String> {
        match self.0 {
            0 => Ok(()),
            code => Err(format!("status {code}")),
        }
    }
}

/// A library's functions.
trait Functions: Sized {
    /// The file's name, less "lib" and its ending.
    const STEM: &str;
    const TITLE: &str;
    /// Names the one file to use.
    const VARIABLE: &str;
    /// How far its own major version is behind CUDA's.
    const LAG: c_int;

    /// Its own major and minor version.
    fn version(&self) -> Result<[c_int; 2], String>;
}

macro_rules! functions {
    ($library:ident { $($name:ident($($argument:ty),*);)* }) => {
        #[allow(non_snake_case, reason = "they are NVIDIA's names")]
        pub(crate) struct $library {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> Status,)*
        }

        impl $library {
            fn find_in(library: &'static Library) -> Result<Self, String> {
                Ok(Self {
                    // SAFETY: these are the signatures in NVIDIA's headers, and the library stays loaded.
                    $($name: *unsafe { library.get(stringify!($name)) }
                        .map_err(|_| concat!("lacks ", stringify!($name)))?,)*
                })
            }
        }
    };
}

type Program = *mut c_void;

functions!(Nvrtc {
    nvrtcVersion(*mut c_int, *mut c_int);
    nvrtcGetNumSupportedArchs(*mut c_int);
    nvrtcGetSupportedArchs(*mut c_int);
    nvrtcCreateProgram(
        *mut Program, *const c_char, *const c_char, c_int, *const *const c_char, *const *const c_char
    );
    nvrtcCompileProgram(Program, c_int, *const *const c_char);
    nvrtcGetProgramLogSize(Program, *mut usize);
    nvrtcGetProgramLog(Program, *mut c_char);
    nvrtcGetPTXSize(Program, *mut usize);
    nvrtcGetPTX(Program, *mut c_char);
    nvrtcGetCUBINSize(Program, *mut usize);
    nvrtcGetCUBIN(Program, *mut c_char);
    nvrtcDestroyProgram(*mut Program);
});

functions!(Cufft {
    cufftGetProperty(c_int, *mut c_int);
    cufftCreate(*mut c_int);
    cufftSetAutoAllocation(c_int, c_int);
    cufftMakePlanMany64(
        c_int, c_int, *mut i64, *mut i64, i64, i64, *mut i64, i64, i64, c_int, i64, *mut usize
    );
    cufftSetWorkArea(c_int, *mut c_void);
    cufftSetStream(c_int, *mut c_void);
    cufftExecC2C(c_int, *mut c_void, *mut c_void, c_int);
    cufftDestroy(c_int);
});

impl Functions for Nvrtc {
    const STEM: &str = "nvrtc";
    const TITLE: &str = "NVRTC";
    const VARIABLE: &str = "WTILE_NVRTC";
    const LAG: c_int = 0;

    fn version(&self) -> Result<[c_int; 2], String> {
        let [mut major, mut minor] = [0; 2];
        // SAFETY: it writes through pointers to live values.
        unsafe { (self.nvrtcVersion)(&mut major, &mut minor) }.result()?;
        Ok([major, minor])
    }
}

impl Functions for Cufft {
    const STEM: &str = "cufft";
    const TITLE: &str = "cuFFT";
    const VARIABLE: &str = "WTILE_CUFFT";
    const LAG: c_int = 1;

    fn version(&self) -> Result<[c_int; 2], String> {
        let mut version = [0; 2];
        for (property, part) in (0..).zip(&mut version) {
            // SAFETY: it writes through a pointer to a live value. 0 and 1 are major and minor.
            unsafe { (self.cufftGetProperty)(property, part) }.result()?;
        }
        Ok(version)
    }
}

/// A library in use.
pub(crate) struct Loaded<F> {
    pub functions: F,
    pub version: [c_int; 2],
}

/// NVRTC, or why there is none.
pub(crate) fn nvrtc() -> Result<&'static Loaded<Nvrtc>, String> {
    static LOADED: OnceLock<Loaded<Nvrtc>> = OnceLock::new();
    load_once(&LOADED, Nvrtc::find_in)
}

/// cuFFT, or why there is none.
pub(crate) fn cufft() -> Result<&'static Loaded<Cufft>, String> {
    static LOADED: OnceLock<Loaded<Cufft>> = OnceLock::new();
    load_once(&LOADED, Cufft::find_in)
}

type Finder<F> = fn(&'static Library) -> Result<F, String>;

/// A failure is not remembered, since the caller may yet load the library from its own folder.
fn load_once<F: Functions>(
    loaded: &'static OnceLock<Loaded<F>>,
    find: Finder<F>,
) -> Result<&'static Loaded<F>, String> {
    if let Some(loaded) = loaded.get() {
        return Ok(loaded);
    }
    let cudas = OLDEST_CUDA..=crate::driver::cuda_version().unwrap_or(NEWEST_CUDA);
    let files = match std::env::var_os(F::VARIABLE) {
        Some(file) => vec![file],
        None => file_names::<F>(),
    };
    let newest = newest(&files, cudas, find)?;
    Ok(loaded.get_or_init(|| newest))
}

/// Those of other versions too, so that a refusal can name them.
fn file_names<F: Functions>() -> Vec<OsString> {
    let majors = (OLDEST_CUDA - 1..=NEWEST_CUDA)
        .rev()
        .map(|cuda| cuda - F::LAG);
    let names = majors.flat_map(|major| match cfg!(windows) {
        true => vec![
            format!("{}64_{major}.dll", F::STEM),
            format!("{}64_{major}0_0.dll", F::STEM),
        ],
        false => vec![format!("lib{}.so.{major}", F::STEM)],
    });
    let plain = libloading::library_filename(F::STEM);
    names.map(OsString::from).chain([plain]).collect()
}

/// The newest of the files that belongs to one of these major versions of CUDA.
fn newest<F: Functions>(
    files: &[OsString],
    cudas: RangeInclusive<c_int>,
    find: Finder<F>,
) -> Result<Loaded<F>, String> {
    let check = |library: Library| {
        // NVIDIA's libraries leave handlers behind, so not even a refused one is unloaded.
        let functions = find(Box::leak(Box::new(library)))?;
        let version = functions.version()?;
        match version[0] + F::LAG {
            cuda if cuda < *cudas.start() => {
                Err(format!("is from CUDA {cuda}, before {}", cudas.start()))
            }
            cuda if cuda > *cudas.end() => Err(format!(
                "is from CUDA {cuda}, newer than the driver's {}",
                cudas.end()
            )),
            _ => Ok(Loaded { functions, version }),
        }
    };
    let (mut usable, mut message) = (Vec::new(), format!("lib{} ({})", F::STEM, F::TITLE));
    for file in files {
        // SAFETY: the initialisers of NVIDIA's libraries have no preconditions.
        match unsafe { Library::new(file) }.map(check) {
            Ok(Ok(loaded)) => usable.push(loaded),
            Ok(Err(fault)) => message += &format!(": {} {fault}", file.display()),
            Err(_) if files.len() == 1 => message += &format!(": {} does not open", file.display()),
            Err(_) => {}
        }
    }
    usable
        .into_iter()
        .rev()
        .max_by_key(|loaded| loaded.version)
        .ok_or(message)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::path::Path;
    use std::process::Command;

    use super::*;

    const OTHER_FUNCTIONS: [&str; 7] = [
        "Create",
        "SetAutoAllocation",
        "MakePlanMany64",
        "SetWorkArea",
        "SetStream",
        "ExecC2C",
        "Destroy",
    ];

    /// Builds a library that only tells its version.
    fn mock_cufft(folder: &Path, [major, minor]: [c_int; 2], functions: &[&str]) -> OsString {
        let mut source = format!(
            "int cufftGetProperty(int which, int *part) {{ *part = which ? {minor} : {major}; return 0; }}"
        );
        source.extend(
            functions
                .iter()
                .map(|name| format!("int cufft{name}(void) {{ return 1; }}")),
        );
        let [text, library] =
            ["c", "so"].map(|ending| folder.join(format!("{major}-{minor}.{ending}")));
        std::fs::write(&text, source).unwrap();
        let built = Command::new("cc")
            .args(["-shared", "-fPIC", "-o"])
            .args([&library, &text])
            .status();
        assert!(built.unwrap().success());
        library.into()
    }

    #[test]
    fn the_newest_library_that_the_driver_can_run_wins() {
        let folder = tempfile::tempdir().unwrap();
        let files = [[10, 9], [11, 0], [12, 1], [11, 4]]
            .map(|version| mock_cufft(folder.path(), version, &OTHER_FUNCTIONS));
        let chosen =
            |files, driver| newest(files, 12..=driver, Cufft::find_in).map(|it| it.version);
        assert_eq!(chosen(&files[..], 13), Ok([12, 1]));
        assert_eq!(chosen(&files[..], 12), Ok([11, 4]));
        assert!(
            chosen(&files[..1], 13)
                .unwrap_err()
                .ends_with("is from CUDA 11, before 12")
        );
        assert!(
            chosen(&files[2..3], 12)
                .unwrap_err()
                .ends_with("newer than the driver's 12")
        );
    }

    #[test]
    fn a_library_that_lacks_a_symbol_is_passed_over_or_named() {
        let folder = tempfile::tempdir().unwrap();
        let files = [
            mock_cufft(folder.path(), [12, 0], &OTHER_FUNCTIONS[..6]),
            mock_cufft(folder.path(), [11, 0], &OTHER_FUNCTIONS),
        ];
        let chosen = |files| newest(files, 12..=13, Cufft::find_in).map(|it| it.version);
        assert_eq!(chosen(&files[..]), Ok([11, 0]));
        assert!(
            chosen(&files[..1])
                .unwrap_err()
                .ends_with("lacks cufftDestroy")
        );
    }
}
