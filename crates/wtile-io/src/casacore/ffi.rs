//! The declarations of bridge.cc.

use std::ffi::{c_char, c_void};

use super::column::{Kind, Storage};

/// A `casacore::Table`.
pub(super) type Handle = *mut c_void;

/// Where the bridge sends strings.
#[repr(C)]
pub(super) struct Sink {
    strings: *mut c_void,
    push: unsafe extern "C" fn(*mut c_void, *const u8, usize),
}

impl Sink {
    /// The sink must be used before `strings` is touched again.
    pub(super) fn new(strings: &mut Vec<String>) -> Self {
        unsafe extern "C" fn push(strings: *mut c_void, text: *const u8, length: usize) {
            // SAFETY: the bridge passes back the sink's own vector, and a string of that length.
            unsafe {
                let bytes = std::slice::from_raw_parts(text, length);
                (*strings.cast::<Vec<String>>()).push(String::from_utf8_lossy(bytes).into_owned());
            }
        }
        let strings = std::ptr::from_mut(strings).cast();
        Self { strings, push }
    }
}

#[repr(C)]
pub(super) struct Cells {
    pub column: *const c_char,
    pub kind: Kind,
    pub rows: *const u64,
    pub row_count: usize,
    pub axes: usize,
    pub shape: *const i64,
    pub start: *const i64,
}

#[repr(C)]
pub(super) struct NewColumn {
    pub name: *const c_char,
    pub kind: Kind,
    pub storage: Storage,
    pub axes: usize,
    pub shape: *const i64,
    pub tile: *const i64,
    pub unit: *const c_char,
    pub measure: *const c_char,
    pub frame: *const c_char,
}

type Text = *const c_char;

unsafe extern "C" {
    pub(super) fn wtile_table_open(
        path: Text,
        writable: bool,
        table: *mut Handle,
        error: Sink,
    ) -> bool;
    pub(super) fn wtile_table_open_subtable(
        parent: Handle,
        name: Text,
        table: *mut Handle,
        error: Sink,
    ) -> bool;
    pub(super) fn wtile_table_create(
        path: Text,
        rows: u64,
        table: *mut Handle,
        error: Sink,
    ) -> bool;
    pub(super) fn wtile_table_flush(table: Handle, error: Sink) -> bool;
    pub(super) fn wtile_table_close(table: Handle);
    pub(super) fn wtile_table_extent(
        table: Handle,
        rows: *mut u64,
        parts: Sink,
        error: Sink,
    ) -> bool;
    pub(super) fn wtile_table_columns(
        table: Handle,
        only_complex: bool,
        names: Sink,
        error: Sink,
    ) -> bool;
    pub(super) fn wtile_table_shapes(
        table: Handle,
        name: Text,
        rows: *const u64,
        row_count: usize,
        axes: usize,
        shapes: *mut i64,
        error: Sink,
    ) -> bool;
    pub(super) fn wtile_table_get(
        table: Handle,
        cells: *const Cells,
        values: *mut c_void,
        error: Sink,
    ) -> bool;
    pub(super) fn wtile_table_put(
        table: Handle,
        cells: *const Cells,
        values: *const c_void,
        error: Sink,
    ) -> bool;
    pub(super) fn wtile_table_get_text(
        table: Handle,
        column: Text,
        row: u64,
        text: Sink,
        error: Sink,
    ) -> bool;
    pub(super) fn wtile_table_put_text(
        table: Handle,
        column: Text,
        row: u64,
        texts: *const Text,
        count: usize,
        error: Sink,
    ) -> bool;
    pub(super) fn wtile_table_frame(
        table: Handle,
        column: Text,
        row: u64,
        frame: Sink,
        error: Sink,
    ) -> bool;
    pub(super) fn wtile_table_add_column(
        table: Handle,
        column: *const NewColumn,
        error: Sink,
    ) -> bool;
    pub(super) fn wtile_table_remove_column(table: Handle, column: Text, error: Sink) -> bool;
    pub(super) fn wtile_table_rename_column(
        table: Handle,
        column: Text,
        name: Text,
        error: Sink,
    ) -> bool;
    pub(super) fn wtile_table_define_cells(
        table: Handle,
        name: Text,
        like: Text,
        error: Sink,
    ) -> bool;
    pub(super) fn wtile_table_attach_subtable(
        table: Handle,
        name: Text,
        subtable: Handle,
        error: Sink,
    ) -> bool;
    pub(super) fn wtile_table_mark_measurement_set(table: Handle, error: Sink) -> bool;
}
