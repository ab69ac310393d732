//! The argument struct of each kernel, and assertions that the kernels' own agree with them.

use std::mem::offset_of;

use wtile_core::Complex32;
use wtile_core::backend::{Column, Member};
use wtile_core::compression::{Coefficients, Grade, PANEL_OUTPUTS, Panel};
use wtile_core::layout::{Curvature, WKernel};
use wtile_core::plan::{Item, Row, Run, Subgrid};

use crate::memory::DevicePointer as Pointer;

fn size_of_field<Struct, Field>(_: fn(&Struct) -> &Field) -> usize {
    size_of::<Field>()
}

/// C++ assertions on the size of a struct and on the offset and size of each field.
macro_rules! assertions {
    ($name:ident { $($field:ident),* }) => {{
        let name = stringify!($name);
        let mut text = format!("static_assert(sizeof({name}) == {}, \"size of {name}\");\n", size_of::<$name>());
        $(
            let (field, offset) = (stringify!($field), offset_of!($name, $field));
            let size = size_of_field(|value: &$name| &value.$field);
            text += &format!(
                "static_assert(u64(__INTADDR__(&(({name}*)0)->{field})) == {offset} && \
                 sizeof({name}::{field}) == {size}, \"{name}::{field}\");\n"
            );
        )*
        text
    }};
}

macro_rules! argument_structs {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty,)* })*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Copy)]
            #[repr(C)]
            pub(crate) struct $name { $(pub $field: $type,)* }
        )*

        fn argument_assertions() -> String {
            [$(assertions!($name { $($field),* })),*].concat()
        }
    };
}

argument_structs! {
    /// A chunk's lists, and where a batch begins in them.
    BatchLists {
        items: Pointer<Item>,
        subgrids: Pointer<Subgrid>,
        first_item: u32,
        first_subgrid: u32,
    }
    /// Of `gridder` and `degridder`.
    GridderArguments {
        rows: Pointer<Row>,
        runs: Pointer<Run>,
        frequencies: Pointer<f64>,
        batch: BatchLists,
        positions: Pointer<f32>,
        curvatures: Pointer<f32>,
        term_factors: Pointer<Complex32>,
        samples: Pointer<Complex32>,
        images: Pointer<Complex32>,
        per_slab: f64,
        phase_slopes: [f64; 3],
        w_kernel: WKernel,
        lanes: u32,
        terms: u32,
        accumulate: u32,
    }
    /// Of `aterm_image` and `aterm_predict`.
    ATermArguments {
        batch: BatchLists,
        brightness: [[Complex32; 4]; 4],
        lane_of: [i32; 4],
        aterms: Pointer<Complex32>,
        slab_screens: Pointer<Complex32>,
        item_images: Pointer<Complex32>,
        subgrid_images: Pointer<Complex32>,
        nodes: u64,
        lanes: u32,
        planes: u32,
        jones_elements: u32,
    }
    /// Of `adder` and `splitter`.
    AdderArguments {
        batch: BatchLists,
        leaf_slots: Pointer<u32>,
        matrices: [Pointer<[u16; 4]>; 2],
        images: Pointer<Complex32>,
        leaves: Pointer<Complex32>,
        first_group: u32,
        warps: u32,
        planes: u32,
        leaf_size: u32,
    }
    /// Of `resample`.
    ResampleArguments {
        rows: Pointer<Row>,
        grades: Pointer<Grade>,
        panels: Pointer<Panel>,
        coefficients: Pointer<Coefficients>,
        data: Pointer<Complex32>,
        weights: Pointer<f32>,
        samples: Pointer<Complex32>,
        expanded: Pointer<Complex32>,
        warps: u32,
        grade_count: u32,
        channels: u32,
        lanes: u32,
        keep: f32,
        sign: f32,
    }
    /// Of `clear_tiles`.
    ClearArguments {
        slots: Pointer<u32>,
        tiles: Pointer<Complex32>,
        size: [u32; 2],
    }
    /// Of the other kernels of `w_shift.cu`.
    ShiftArguments {
        members: Pointer<Member>,
        columns: Pointer<Column>,
        tiles: Pointer<Complex32>,
        targets: Pointer<Complex32>,
        member_windows: Pointer<Complex32>,
        column_windows: Pointer<Complex32>,
        steps: [f64; 2],
        curvature: Curvature,
        w_kernel: WKernel,
        size: [u32; 2],
        padding: [u32; 2],
        extent: [u32; 2],
        tile_size: [u32; 2],
        target_period: [u32; 2],
        target_rows: u32,
    }
    /// Of the kernels of `grid_fft.cu`.
    GridFftArguments {
        grid: Pointer<Complex32>,
        lines: Pointer<Complex32>,
        pixels: Pointer<f32>,
        corrections: [Pointer<f32>; 2],
        visible: Pointer<[u32; 2]>,
        faulty_rows: Pointer<u32>,
        grid_size: [u32; 2],
        image_size: [u32; 2],
        first_row: u32,
        rows: u32,
        scale: f32,
    }
}

/// Appended to the kernels' source, so that no build succeeds in which the two sides disagree.
pub(crate) fn layout_assertions() -> String {
    [
        assertions!(Row {
            per_hz,
            first_sample,
            first_frequency,
            length
        }),
        assertions!(Run {
            row,
            frequency,
            end
        }),
        assertions!(Grade { length, panels }),
        assertions!(Panel {
            first_input,
            inputs,
            first_output,
            first_coefficients
        }),
        format!("static_assert(PANEL_OUTPUTS == {PANEL_OUTPUTS}, \"outputs of a panel\");\n"),
        assertions!(Item {
            first_run,
            runs,
            subgrid,
            aterms,
            mirrored
        }),
        assertions!(Subgrid {
            centre,
            first_item,
            items,
            group,
            slab,
            offset
        }),
        assertions!(Member { w, tile, column }),
        assertions!(Column {
            origin,
            target,
            first_member,
            members
        }),
        assertions!(WKernel {
            taps,
            beta,
            scale,
            half_width
        }),
        assertions!(Curvature {
            centre,
            span,
            tilt,
            n_reference,
            reference_radius_squared,
            max_radius_squared,
            continuation
        }),
        argument_assertions(),
    ]
    .concat()
}
