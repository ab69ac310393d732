//! Writing a new Measurement Set.

use std::ops::Range;
use std::path::{Path, PathBuf};

use num_complex::Complex32;
use tempfile::TempDir;

use super::{Row, Window, schema};
use crate::casacore::{Cells, Column, Element, Kind, Shape, Storage, Table};
use crate::layout::Antenna;
use crate::{Direction, Error, Result};

/// The description of a set to create.
#[derive(Clone, Debug)]
pub struct NewSet<'a> {
    /// The telescope's name.
    pub telescope: &'a str,
    /// The antennas.
    pub antennas: &'a [Antenna],
    /// The name and J2000 phase centre of each field.
    pub fields: &'a [(&'a str, Direction)],
    /// The windows. Each gets a row of its own in SPECTRAL_WINDOW and in POLARIZATION.
    pub windows: &'a [Window],
    /// The start and end of the observation, in MJD seconds.
    pub times: Range<f64>,
    /// The length of a time step, in seconds.
    pub step: f64,
    /// The number of rows.
    pub rows: u64,
}

/// Rows of one window, with their samples as [row, channel, correlation].
#[derive(Clone, Copy, Debug)]
pub struct NewRows<'a> {
    /// The rows.
    pub rows: &'a [Row],
    /// DATA.
    pub data: &'a [Complex32],
    /// WEIGHT_SPECTRUM. WEIGHT takes the first channel's.
    pub weights: &'a [f32],
    /// FLAG.
    pub flags: &'a [bool],
}

/// A set being written. It takes its name in [`SetWriter::finish`].
pub struct SetWriter {
    table: Table,
    cell_shapes: Vec<[usize; 2]>,
    step: f64,
    path: PathBuf,
    scratch: TempDir,
}

impl SetWriter {
    /// Starts a set. Nothing may exist at `path`.
    pub fn create(path: &Path, set: &NewSet) -> Result<Self> {
        if path.symlink_metadata().is_ok() {
            return Err(Error::content(
                path,
                "it exists already; remove it or choose another name",
            ));
        }
        let cell_shapes: Vec<_> = set.windows.iter().map(Window::shape).collect();
        let Some(largest) = cell_shapes.iter().max() else {
            return Err(Error::content(
                path,
                "a set needs at least one spectral window",
            ));
        };
        let scratch = tempfile::Builder::new()
            .prefix(".wtile-")
            .tempdir_in(path.parent().unwrap_or(path))
            .map_err(Error::system(path))?;
        let mut table = Table::create(&scratch.path().join("set"), set.rows)?;

        table.add_column(schema::FLAG_CATEGORY)?;
        table.add_column(schema::UVW.stored(Storage::Tiled))?;
        for column in schema::MAIN_SCALARS {
            table.add_column(column.stored(Storage::Own))?;
        }
        let uniform = cell_shapes.iter().all(|shape| shape == largest);
        for (name, kind, lengths) in [
            ("DATA", Kind::Complex, &largest[..]),
            ("FLAG", Kind::Bool, &largest[..]),
            ("WEIGHT_SPECTRUM", Kind::Float, &largest[..]),
            ("WEIGHT", Kind::Float, &largest[1..]),
            ("SIGMA", Kind::Float, &largest[1..]),
        ] {
            let shape = if uniform {
                Shape::Fixed(lengths)
            } else {
                Shape::Varying(lengths)
            };
            table.add_column(Column::new(name, kind).shaped(shape).stored(Storage::Tiled))?;
        }
        table.mark_measurement_set()?;
        write_subtables(&mut table, set)?;
        Ok(Self {
            table,
            cell_shapes,
            step: set.step,
            path: path.to_owned(),
            scratch,
        })
    }

    /// Writes rows, which must all belong to one window.
    pub fn write(&mut self, new: NewRows) -> Result<()> {
        let Some(first) = new.rows.first() else {
            return Ok(());
        };
        let shape = self.cell_shapes[first.window];
        let rows: Vec<_> = new.rows.iter().map(|row| row.number).collect();
        let mut cells = Filler {
            table: &mut self.table,
            rows,
        };
        cells.each("UVW", &[3], new.rows.iter().flat_map(|row| row.uvw))?;
        cells.each(
            "ANTENNA1",
            &[],
            new.rows.iter().map(|row| row.antennas[0] as i32),
        )?;
        cells.each(
            "ANTENNA2",
            &[],
            new.rows.iter().map(|row| row.antennas[1] as i32),
        )?;
        cells.each("FIELD_ID", &[], new.rows.iter().map(|row| row.field as i32))?;
        cells.all("DATA_DESC_ID", &[], &[first.window as i32])?;
        for column in ["TIME", "TIME_CENTROID"] {
            cells.each(column, &[], new.rows.iter().map(|row| row.time))?;
        }
        for column in ["EXPOSURE", "INTERVAL"] {
            cells.all(column, &[], &[self.step])?;
        }
        for (column, value) in [("PROCESSOR_ID", -1), ("STATE_ID", -1), ("SCAN_NUMBER", 1)] {
            cells.all(column, &[], &[value])?;
        }
        let row_weights =
            (new.weights.chunks(shape[0] * shape[1])).flat_map(|cell| &cell[..shape[1]]);
        cells.each("WEIGHT", &shape[1..], row_weights.clone().copied())?;
        cells.each(
            "SIGMA",
            &shape[1..],
            row_weights.map(|weight| weight.sqrt().recip()),
        )?;
        cells.write("DATA", &shape, new.data)?;
        cells.write("WEIGHT_SPECTRUM", &shape, new.weights)?;
        cells.write("FLAG", &shape, new.flags)
    }

    /// Closes the set and gives it its name.
    pub fn finish(self) -> Result<()> {
        self.table.close()?;
        std::fs::rename(self.scratch.path().join("set"), &self.path)
            .map_err(Error::system(&self.path))
    }
}

/// Writes the same rows of several columns. Cells that nobody writes hold zeros.
struct Filler<'a> {
    table: &'a mut Table,
    rows: Vec<u64>,
}

impl Filler<'_> {
    fn write<T: Element>(&mut self, column: &str, shape: &[usize], values: &[T]) -> Result<()> {
        self.table
            .write(Cells::whole(column, &self.rows, shape), values)
    }

    fn each<T: Element>(
        &mut self,
        column: &str,
        shape: &[usize],
        values: impl Iterator<Item = T>,
    ) -> Result<()> {
        self.write(column, shape, &values.collect::<Vec<_>>())
    }

    fn all<T: Element>(&mut self, column: &str, shape: &[usize], cell: &[T]) -> Result<()> {
        self.write(column, shape, &cell.repeat(self.rows.len()))
    }

    fn text(&mut self, column: &str, cell: &[&str]) -> Result<()> {
        (self.rows.iter()).try_for_each(|&row| self.table.write_text(column, row, cell))
    }
}

/// Creates a subtable with one row for each item, which `fill` writes.
fn subtable<T>(
    main: &mut Table,
    name: &str,
    columns: &[Column],
    items: &[T],
    fill: impl Fn(&mut Filler, i32, &T) -> Result<()>,
) -> Result<()> {
    let mut table = Table::create(&main.path().join(name), items.len() as u64)?;
    for &column in columns {
        table.add_column(column)?;
    }
    for (row, item) in items.iter().enumerate() {
        let rows = vec![row as u64];
        fill(
            &mut Filler {
                table: &mut table,
                rows,
            },
            row as i32,
            item,
        )?;
    }
    main.attach_subtable(name, &table)?;
    table.close()
}

fn write_subtables(main: &mut Table, set: &NewSet) -> Result<()> {
    const FREQUENCY_FRAME_TOPO: i32 = 5;
    const CIRCULAR_CODES: Range<i32> = 5..9;
    let (start, end) = (set.times.start, set.times.end);

    subtable(
        main,
        "ANTENNA",
        schema::ANTENNA,
        set.antennas,
        |row, _, antenna| {
            row.write("POSITION", &[3], &antenna.position)?;
            row.write("DISH_DIAMETER", &[], &[antenna.diameter])?;
            row.text("NAME", &[&antenna.name])?;
            row.text("STATION", &[&antenna.name])?;
            row.text("TYPE", &["GROUND-BASED"])?;
            row.text("MOUNT", &["EQUATORIAL"])
        },
    )?;
    let circular = set.windows[0]
        .correlations
        .iter()
        .any(|code| CIRCULAR_CODES.contains(code));
    subtable(
        main,
        "FEED",
        schema::FEED,
        set.antennas,
        |row, antenna, _| {
            row.write("ANTENNA_ID", &[], &[antenna])?;
            row.write("BEAM_ID", &[], &[-1])?;
            row.write("SPECTRAL_WINDOW_ID", &[], &[-1])?;
            row.write("NUM_RECEPTORS", &[], &[2])?;
            row.write("TIME", &[], &[(start + end) / 2.0])?;
            row.write("INTERVAL", &[], &[end - start])?;
            row.write("BEAM_OFFSET", &[2, 2], &[0.0; 4])?;
            row.write("RECEPTOR_ANGLE", &[2], &[0.0, std::f64::consts::FRAC_PI_2])?;
            row.write(
                "POL_RESPONSE",
                &[2, 2],
                &[1.0, 0.0, 0.0, 1.0].map(Complex32::from),
            )?;
            row.text(
                "POLARIZATION_TYPE",
                if circular { &["R", "L"] } else { &["X", "Y"] },
            )
        },
    )?;
    subtable(
        main,
        "FIELD",
        schema::FIELD,
        set.fields,
        |row, _, (name, centre)| {
            for column in ["DELAY_DIR", "PHASE_DIR", "REFERENCE_DIR"] {
                row.write(column, &[1, 2], &[centre.ra, centre.dec])?;
            }
            row.write("SOURCE_ID", &[], &[-1])?;
            row.write("TIME", &[], &[start])?;
            row.text("NAME", &[name])
        },
    )?;
    subtable(
        main,
        "OBSERVATION",
        schema::OBSERVATION,
        &[()],
        |row, _, _| {
            row.write("TIME_RANGE", &[2], &[start, end])?;
            row.text("TELESCOPE_NAME", &[set.telescope])
        },
    )?;
    subtable(
        main,
        "DATA_DESCRIPTION",
        schema::DATA_DESCRIPTION,
        set.windows,
        |row, index, _| {
            row.write("SPECTRAL_WINDOW_ID", &[], &[index])?;
            row.write("POLARIZATION_ID", &[], &[index])
        },
    )?;
    subtable(
        main,
        "POLARIZATION",
        schema::POLARIZATION,
        set.windows,
        |row, _, window| {
            let count = window.correlations.len();
            // Each run of four codes counts through the receptor pairs 00, 01, 10, 11.
            let receptors = window
                .correlations
                .iter()
                .flat_map(|code| [(code - 1) % 4 / 2, (code - 1) % 2]);
            row.write("NUM_CORR", &[], &[count as i32])?;
            row.write("CORR_TYPE", &[count], &window.correlations)?;
            row.each("CORR_PRODUCT", &[count, 2], receptors)
        },
    )?;
    subtable(
        main,
        "SPECTRAL_WINDOW",
        schema::SPECTRAL_WINDOW,
        set.windows,
        |row, _, window| {
            let count = window.frequencies.len();
            row.write("NUM_CHAN", &[], &[count as i32])?;
            row.write("CHAN_FREQ", &[count], &window.frequencies)?;
            for column in ["CHAN_WIDTH", "EFFECTIVE_BW", "RESOLUTION"] {
                row.write(column, &[count], &window.widths)?;
            }
            row.write(
                "REF_FREQUENCY",
                &[],
                &[window.frequencies.iter().sum::<f64>() / count as f64],
            )?;
            row.write("TOTAL_BANDWIDTH", &[], &[window.widths.iter().sum::<f64>()])?;
            row.write("MEAS_FREQ_REF", &[], &[FREQUENCY_FRAME_TOPO])?;
            row.write("NET_SIDEBAND", &[], &[1])
        },
    )?;
    for (name, columns) in schema::EMPTY_SUBTABLES {
        subtable::<()>(main, name, columns, &[], |_, _, _| Ok(()))?;
    }
    Ok(())
}
