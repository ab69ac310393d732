//! Keeps compiled kernels on disk. The cache may be damaged, read-only or absent at any time.

use std::io::Write;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use wtile_core::Result;

/// `WTILE_CACHE_DIR`, or `wtile` in the user's cache folder.
pub(crate) fn default_folder() -> Option<PathBuf> {
    let chosen = std::env::var_os("WTILE_CACHE_DIR").map(PathBuf::from);
    chosen.or_else(|| Some(dirs::cache_dir()?.join("wtile")))
}

/// The code stored under `key`, or else what `make` gives, which is then stored if it can be.
pub(crate) fn get_or_make(
    folder: Option<&Path>,
    key: &str,
    make: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<Vec<u8>> {
    let Some(folder) = folder else {
        return make();
    };
    // A file opens with a digest of its key and its code, which shows up both damage and staleness.
    let seal = |code: &[u8]| {
        Sha256::new()
            .chain_update(key)
            .chain_update(code)
            .finalize()
    };
    let path = folder.join(format!("{:x}.kernels", Sha256::digest(key)));
    let stored = std::fs::read(&path).unwrap_or_default();
    if let Some((stored_seal, code)) = stored.split_at_checked(Sha256::output_size())
        && *stored_seal == *seal(code)
    {
        return Ok(code.to_vec());
    }
    let code = make()?;
    let store = || -> std::io::Result<()> {
        std::fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&[&seal(&code), &code[..]].concat())?;
        Ok(file.persist(&path).map(drop)?)
    };
    // Without a cache the next process compiles again, which is only slower.
    let _ = store();
    Ok(code)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn get(folder: &Path, key: &str, made: &str) -> String {
        String::from_utf8(get_or_make(Some(folder), key, || Ok(made.into())).unwrap()).unwrap()
    }

    fn only_file(folder: &Path) -> PathBuf {
        let files: Vec<_> = fs::read_dir(folder).unwrap().collect();
        assert_eq!(files.len(), 1);
        files[0].as_ref().unwrap().path()
    }

    #[test]
    fn code_is_reused_only_under_its_own_key() {
        let folder = tempfile::tempdir().unwrap();
        assert_eq!(get(folder.path(), "key", "first"), "first");
        assert_eq!(get(folder.path(), "key", "second"), "first");
        assert_eq!(get(folder.path(), "other key", "third"), "third");
    }

    #[test]
    fn a_truncated_or_stale_file_is_rebuilt() {
        let (folder, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        get(folder.path(), "key", "the first code");
        get(other.path(), "old key", "old code");
        let (path, stale) = (
            only_file(folder.path()),
            fs::read(only_file(other.path())).unwrap(),
        );
        let whole = fs::read(&path).unwrap();
        for damaged in [&whole[..whole.len() - 1], &whole[..5], &[], &stale] {
            fs::write(&path, damaged).unwrap();
            assert_eq!(get(folder.path(), "key", "rebuilt"), "rebuilt");
            assert_eq!(get(folder.path(), "key", "again"), "rebuilt");
        }
    }

    #[test]
    fn a_folder_that_cannot_be_written_is_bypassed() {
        // Permissions do not bind root, but nobody can make a folder inside a file.
        let file = tempfile::NamedTempFile::new().unwrap();
        assert_eq!(get(&file.path().join("cache"), "key", "first"), "first");
        assert_eq!(get(&file.path().join("cache"), "key", "second"), "second");
    }
}
