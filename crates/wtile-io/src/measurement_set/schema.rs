//! The columns that version 2 of the Measurement Set requires.

use wtile_tables::{Column, Kind, Record, Value};

/// The shape of a column's cells.
#[derive(Clone, Copy)]
enum Shape {
    Fixed(&'static [usize]),
    /// With so many axes.
    Varying(usize),
}

const VECTOR: Shape = Shape::Varying(1);
const MATRIX: Shape = Shape::Varying(2);

/// A column as a constant.
#[derive(Clone, Copy)]
pub(super) struct Spec {
    name: &'static str,
    kind: Kind,
    shape: Shape,
    unit: Option<&'static str>,
    /// Such as an `epoch`, in a frame such as `UTC`.
    measure: Option<[&'static str; 2]>,
}

impl Spec {
    const fn new(name: &'static str, kind: Kind) -> Self {
        Self {
            name,
            kind,
            shape: Shape::Fixed(&[]),
            unit: None,
            measure: None,
        }
    }

    const fn shaped(self, shape: Shape) -> Self {
        Self { shape, ..self }
    }

    const fn measuring(mut self, measure: &'static str, frame: &'static str) -> Self {
        self.measure = Some([measure, frame]);
        self
    }

    pub fn column(self) -> Column {
        let mut column = match self.shape {
            Shape::Fixed(shape) => Column::fixed(self.name, self.kind, shape),
            Shape::Varying(axes) => Column::varying(self.name, self.kind, axes),
        };
        let parts = match self.measure {
            Some(["direction", _]) => 2,
            Some(["uvw" | "position", _]) => 3,
            _ => 1,
        };
        if let Some(unit) = self.unit {
            (column.keywords).push("QuantumUnits", Value::list(&vec![unit; parts]));
        }
        if let Some([measure, frame]) = self.measure {
            let mut info = Record::default();
            info.push("type", measure);
            info.push("Ref", frame);
            column.keywords.push("MEASINFO", Value::Record(info));
        }
        column
    }
}

const fn int(name: &'static str) -> Spec {
    Spec::new(name, Kind::I32)
}

const fn flag(name: &'static str) -> Spec {
    Spec::new(name, Kind::Bool)
}

const fn text(name: &'static str) -> Spec {
    Spec::new(name, Kind::Text)
}

const fn quantity(name: &'static str, unit: &'static str) -> Spec {
    Spec {
        unit: Some(unit),
        ..Spec::new(name, Kind::F64)
    }
}

const fn epoch(name: &'static str) -> Spec {
    quantity(name, "s").measuring("epoch", "UTC")
}

const fn frequency(name: &'static str) -> Spec {
    quantity(name, "Hz").measuring("frequency", "TOPO")
}

const fn position(name: &'static str) -> Spec {
    quantity(name, "m")
        .measuring("position", "ITRF")
        .shaped(Shape::Fixed(&[3]))
}

const fn directions(name: &'static str) -> Spec {
    quantity(name, "rad")
        .measuring("direction", "J2000")
        .shaped(MATRIX)
}

pub(super) const UVW: Spec = quantity("UVW", "m")
    .measuring("uvw", "J2000")
    .shaped(Shape::Fixed(&[3]));

pub(super) const FLAG_CATEGORY: Spec = flag("FLAG_CATEGORY").shaped(Shape::Varying(3));

pub(super) const MAIN_SCALARS: &[Spec] = &[
    int("ANTENNA1"),
    int("ANTENNA2"),
    int("ARRAY_ID"),
    int("DATA_DESC_ID"),
    quantity("EXPOSURE", "s"),
    int("FEED1"),
    int("FEED2"),
    int("FIELD_ID"),
    flag("FLAG_ROW"),
    quantity("INTERVAL", "s"),
    int("OBSERVATION_ID"),
    int("PROCESSOR_ID"),
    int("SCAN_NUMBER"),
    int("STATE_ID"),
    epoch("TIME"),
    epoch("TIME_CENTROID"),
];

pub(super) const ANTENNA: &[Spec] = &[
    position("OFFSET"),
    position("POSITION"),
    text("TYPE"),
    quantity("DISH_DIAMETER", "m"),
    flag("FLAG_ROW"),
    text("MOUNT"),
    text("NAME"),
    text("STATION"),
];

pub(super) const DATA_DESCRIPTION: &[Spec] = &[
    flag("FLAG_ROW"),
    int("POLARIZATION_ID"),
    int("SPECTRAL_WINDOW_ID"),
];

pub(super) const FEED: &[Spec] = &[
    position("POSITION"),
    directions("BEAM_OFFSET"),
    text("POLARIZATION_TYPE").shaped(VECTOR),
    Spec::new("POL_RESPONSE", Kind::Complex32).shaped(MATRIX),
    quantity("RECEPTOR_ANGLE", "rad").shaped(VECTOR),
    int("ANTENNA_ID"),
    int("BEAM_ID"),
    int("FEED_ID"),
    quantity("INTERVAL", "s"),
    int("NUM_RECEPTORS"),
    int("SPECTRAL_WINDOW_ID"),
    epoch("TIME"),
];

pub(super) const FIELD: &[Spec] = &[
    directions("DELAY_DIR"),
    directions("PHASE_DIR"),
    directions("REFERENCE_DIR"),
    text("CODE"),
    flag("FLAG_ROW"),
    text("NAME"),
    int("NUM_POLY"),
    int("SOURCE_ID"),
    epoch("TIME"),
];

pub(super) const OBSERVATION: &[Spec] = &[
    epoch("TIME_RANGE").shaped(Shape::Fixed(&[2])),
    text("LOG").shaped(VECTOR),
    text("SCHEDULE").shaped(VECTOR),
    flag("FLAG_ROW"),
    text("OBSERVER"),
    text("PROJECT"),
    epoch("RELEASE_DATE"),
    text("SCHEDULE_TYPE"),
    text("TELESCOPE_NAME"),
];

pub(super) const POLARIZATION: &[Spec] = &[
    int("CORR_TYPE").shaped(VECTOR),
    int("CORR_PRODUCT").shaped(MATRIX),
    flag("FLAG_ROW"),
    int("NUM_CORR"),
];

pub(super) const SPECTRAL_WINDOW: &[Spec] = &[
    int("MEAS_FREQ_REF"),
    frequency("CHAN_FREQ").shaped(VECTOR),
    frequency("REF_FREQUENCY"),
    quantity("CHAN_WIDTH", "Hz").shaped(VECTOR),
    quantity("EFFECTIVE_BW", "Hz").shaped(VECTOR),
    quantity("RESOLUTION", "Hz").shaped(VECTOR),
    flag("FLAG_ROW"),
    int("FREQ_GROUP"),
    text("FREQ_GROUP_NAME"),
    int("IF_CONV_CHAIN"),
    text("NAME"),
    int("NET_SIDEBAND"),
    int("NUM_CHAN"),
    quantity("TOTAL_BANDWIDTH", "Hz"),
];

/// The subtables that must exist but may have no rows.
pub(super) const EMPTY_SUBTABLES: &[(&str, &[Spec])] = &[
    (
        "FLAG_CMD",
        &[
            flag("APPLIED"),
            text("COMMAND"),
            quantity("INTERVAL", "s"),
            int("LEVEL"),
            text("REASON"),
            int("SEVERITY"),
            epoch("TIME"),
            text("TYPE"),
        ],
    ),
    (
        "HISTORY",
        &[
            text("APP_PARAMS").shaped(VECTOR),
            text("CLI_COMMAND").shaped(VECTOR),
            text("APPLICATION"),
            text("MESSAGE"),
            int("OBJECT_ID"),
            int("OBSERVATION_ID"),
            text("ORIGIN"),
            text("PRIORITY"),
            epoch("TIME"),
        ],
    ),
    (
        "POINTING",
        &[
            directions("DIRECTION"),
            int("ANTENNA_ID"),
            quantity("INTERVAL", "s"),
            text("NAME"),
            int("NUM_POLY"),
            directions("TARGET"),
            epoch("TIME"),
            epoch("TIME_ORIGIN"),
            flag("TRACKING"),
        ],
    ),
    (
        "PROCESSOR",
        &[
            flag("FLAG_ROW"),
            int("MODE_ID"),
            text("TYPE"),
            int("TYPE_ID"),
            text("SUB_TYPE"),
        ],
    ),
    (
        "STATE",
        &[
            quantity("CAL", "K"),
            flag("FLAG_ROW"),
            quantity("LOAD", "K"),
            text("OBS_MODE"),
            flag("REF"),
            flag("SIG"),
            int("SUB_SCAN"),
        ],
    ),
];
