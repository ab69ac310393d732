//! The subtables of a new set.

use std::f64::consts::FRAC_PI_2;
use std::ops::Range;

use num_complex::Complex32;
use wtile_tables::{Element, NewTable, Value};

use super::schema::{self, Spec};
use super::{NewSet, Window};

const FREQUENCY_FRAME_TOPO: i32 = 5;
const CIRCULAR_CODES: Range<i32> = 5..9;

/// The cells of one row. Those that it leaves out are zero, empty or undefined.
type Cells = Vec<(&'static str, Value)>;

fn table(columns: &[Spec], rows: impl IntoIterator<Item = Cells>) -> NewTable {
    let rows = Vec::from_iter(rows);
    let mut table = NewTable::new(rows.len() as u64);
    (columns.iter()).for_each(|spec| table.add_column(spec.column()));
    for (cells, row) in rows.into_iter().zip(0..) {
        (cells.into_iter()).for_each(|(column, value)| table.put(column, row, value));
    }
    table
}

fn vector<T: Element>(values: &[T]) -> Value {
    Value::array(&[values.len()], values)
}

/// Each subtable with its name.
pub(super) fn of(set: &NewSet) -> Vec<(&'static str, NewTable)> {
    let antennas = set.antennas.iter().map(|antenna| {
        vec![
            ("POSITION", vector(&antenna.position)),
            ("DISH_DIAMETER", antenna.diameter.into()),
            ("NAME", antenna.name.as_str().into()),
            ("STATION", antenna.name.as_str().into()),
            ("TYPE", "GROUND-BASED".into()),
            ("MOUNT", "EQUATORIAL".into()),
        ]
    });
    let feeds = (0..set.antennas.len()).map(|antenna| feed(set, antenna));
    let fields = set.fields.iter().map(|&(name, centre)| {
        let direction = Value::array(&[1, 2], &[centre.ra, centre.dec]);
        vec![
            ("DELAY_DIR", direction.clone()),
            ("PHASE_DIR", direction.clone()),
            ("REFERENCE_DIR", direction),
            ("SOURCE_ID", (-1).into()),
            ("TIME", set.times.start.into()),
            ("NAME", name.into()),
        ]
    });
    let observation = vec![
        ("TIME_RANGE", vector(&[set.times.start, set.times.end])),
        ("TELESCOPE_NAME", set.telescope.into()),
    ];
    let descriptions = (0..set.windows.len() as i32).map(|index| {
        vec![
            ("SPECTRAL_WINDOW_ID", index.into()),
            ("POLARIZATION_ID", index.into()),
        ]
    });
    let polarizations = set.windows.iter().map(polarization);
    let windows = set.windows.iter().map(spectral_window);
    let filled = [
        ("ANTENNA", table(schema::ANTENNA, antennas)),
        ("FEED", table(schema::FEED, feeds)),
        ("FIELD", table(schema::FIELD, fields)),
        ("OBSERVATION", table(schema::OBSERVATION, [observation])),
        (
            "DATA_DESCRIPTION",
            table(schema::DATA_DESCRIPTION, descriptions),
        ),
        ("POLARIZATION", table(schema::POLARIZATION, polarizations)),
        ("SPECTRAL_WINDOW", table(schema::SPECTRAL_WINDOW, windows)),
    ];
    let empty = (schema::EMPTY_SUBTABLES.iter()).map(|&(name, columns)| (name, table(columns, [])));
    filled.into_iter().chain(empty).collect()
}

fn feed(set: &NewSet, antenna: usize) -> Cells {
    let codes = &set.windows[0].correlations;
    let receptors = match codes.iter().any(|code| CIRCULAR_CODES.contains(code)) {
        true => ["R", "L"],
        false => ["X", "Y"],
    };
    let identity = [1.0, 0.0, 0.0, 1.0].map(Complex32::from);
    vec![
        ("ANTENNA_ID", (antenna as i32).into()),
        ("BEAM_ID", (-1).into()),
        ("SPECTRAL_WINDOW_ID", (-1).into()),
        ("NUM_RECEPTORS", 2.into()),
        ("TIME", set.times.start.midpoint(set.times.end).into()),
        ("INTERVAL", (set.times.end - set.times.start).into()),
        ("BEAM_OFFSET", Value::array(&[2, 2], &[0.0; 4])),
        ("RECEPTOR_ANGLE", vector(&[0.0, FRAC_PI_2])),
        ("POL_RESPONSE", Value::array(&[2, 2], &identity)),
        ("POLARIZATION_TYPE", Value::list(&receptors)),
    ]
}

fn polarization(Window { correlations, .. }: &Window) -> Cells {
    // Each run of four codes counts through the receptor pairs 00, 01, 10, 11.
    let receptors = (correlations.iter()).flat_map(|code| [(code - 1) % 4 / 2, (code - 1) % 2]);
    let products = Value::array(&[correlations.len(), 2], &Vec::from_iter(receptors));
    vec![
        ("NUM_CORR", (correlations.len() as i32).into()),
        ("CORR_TYPE", vector(correlations)),
        ("CORR_PRODUCT", products),
    ]
}

fn spectral_window(window: &Window) -> Cells {
    let (count, widths) = (window.frequencies.len(), vector(&window.widths));
    let middle = window.frequencies.iter().sum::<f64>() / count as f64;
    vec![
        ("NUM_CHAN", (count as i32).into()),
        ("CHAN_FREQ", vector(&window.frequencies)),
        ("CHAN_WIDTH", widths.clone()),
        ("EFFECTIVE_BW", widths.clone()),
        ("RESOLUTION", widths),
        ("REF_FREQUENCY", middle.into()),
        ("TOTAL_BANDWIDTH", window.widths.iter().sum::<f64>().into()),
        ("MEAS_FREQ_REF", FREQUENCY_FRAME_TOPO.into()),
        ("NET_SIDEBAND", 1.into()),
    ]
}
