//! The FIELD table, and where on the sky a field's phase centre lies at a time.

use std::collections::BTreeMap;
use std::f64::consts::FRAC_PI_2;

use serde::{Deserialize, Serialize};
use wtile_tables::{Meter, Table};

use super::MeasurementSet;
use super::description::{subtable, text};
use super::ephemeris::Ephemeris;
use super::measures::{
    angle_units, column_frame, direction_frame, measure_key, optional_number, reals,
};
use crate::reference::{Reference, Viewpoint};
use crate::{Direction, Error, Frame, Result};

/// A latitude that passes a pole by less than this many radians was only rounded.
const POLE_ROUNDING: f64 = 1e-6;
/// In radians. A PHASE_DIR beyond this is a direction, and no offset from a lost ephemeris.
const LARGEST_OFFSET: f64 = 0.05;
/// In metres from the Earth's centre.
const SURFACE: std::ops::Range<f64> = 6.3e6..6.4e6;

/// A pointing of the telescope.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    /// Its name.
    pub name: String,
    /// The constant term of PHASE_DIR. [`MeasurementSet::phase_centre`] places it on the sky.
    pub centre: Direction,
    /// casacore's name for the frame of `centre`.
    pub frame_name: String,
    /// The ephemeris from which `centre` is an offset.
    pub ephemeris: Option<u32>,
    /// The further terms of a polynomial in the seconds since `origin`.
    rates: Vec<[f64; 2]>,
    origin: f64,
    /// Why PHASE_DIR cannot be understood. That matters only if the field is used.
    problem: Option<String>,
}

/// What it takes, besides a field, to place a phase centre on the sky.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Astrometry {
    ephemerides: BTreeMap<u32, std::result::Result<Ephemeris, String>>,
    /// The first antenna that stands on the Earth.
    site: Option<[f64; 3]>,
    time_scale: String,
    uvw_frame: String,
}

/// A phase centre at one time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PhaseCentre {
    /// Where it lies in `frame`.
    pub direction: Direction,
    /// The frame.
    pub frame: Frame,
    /// The position angle of the v axis, from the frame's north through east.
    pub v_angle: f64,
    /// For how many seconds the same sky counts as being at it. That is none if it is fixed to the
    /// Earth, a day in a frame of date, and for ever if it follows a source.
    pub lasts: f64,
    /// How many arcseconds it may be off, if that is more than one.
    pub uncertainty: Option<u32>,
}

/// The fields, what places them, and FIELD's keywords WSCLEAN_DL and WSCLEAN_DM.
pub(super) fn read(main: &Table, meter: &Meter) -> Result<(Vec<Field>, Astrometry, [f64; 2])> {
    let table = &subtable(main, "FIELD")?;
    let fields = (0..table.rows()).map(|row| field(table, row));
    let fields = fields.collect::<Result<Vec<_>>>()?;
    let mut ephemerides = BTreeMap::new();
    for id in fields.iter().filter_map(|field| field.ephemeris) {
        let read = || Ephemeris::read(table.path(), id, meter).map_err(|error| error.to_string());
        ephemerides.entry(id).or_insert_with(read);
    }
    let antennas = subtable(main, "ANTENNA")?;
    let mut positions = (0..antennas.rows())
        .filter_map(|row| antennas.read_cell("POSITION", row).ok()?.try_into().ok());
    let astrometry = Astrometry {
        ephemerides,
        site: positions.find(|&position| SURFACE.contains(&sofars::vm::pm(position))),
        time_scale: column_frame(main, "TIME").unwrap_or_default(),
        uvw_frame: column_frame(main, "UVW").unwrap_or_default(),
    };
    let cosine = |key| match table.keywords().get(key).map(reals) {
        None => Ok(0.0),
        Some(Some(numbers)) if numbers.len() == 1 && numbers[0].abs() < 1.0 => Ok(numbers[0]),
        Some(_) => {
            let problem = format!("{key} is not a direction cosine");
            Err(Error::content(table.path(), problem))
        }
    };
    let shift = [cosine("WSCLEAN_DL")?, cosine("WSCLEAN_DM")?];
    Ok((fields, astrometry, shift))
}

fn field(table: &Table, row: u64) -> Result<Field> {
    let (units, mut problem) = match angle_units(table, "PHASE_DIR", row, "rad") {
        Ok(units) => (units, None),
        Err(error) => ([1.0; 2], Some(error.to_string())),
    };
    let mut offsets = ["RefOff", "RefOffMsr", "RefOffCol"].into_iter();
    if let Some(key) = offsets.find(|key| measure_key(table, "PHASE_DIR", key).is_some()) {
        problem = Some(format!("PHASE_DIR has an offset, {key}"));
    }
    let cell = table.read_cell::<f64>("PHASE_DIR", row)?;
    let mut terms = (cell.as_chunks().0.iter()).map(|[ra, dec]| [ra * units[0], dec * units[1]]);
    let Some([ra, dec]) = terms.next() else {
        let problem = format!("field {row} has no PHASE_DIR");
        return Err(Error::content(table.path(), problem));
    };
    let number = |column| optional_number(table, column, row);
    let order = number("NUM_POLY")?.unwrap_or(0.0) as usize;
    let mut ephemeris = (number("EPHEMERIS_ID")?.filter(|&id| id >= 0.0)).map(|id| id as u32);
    // A column that was added and never filled holds zeros.
    if ephemeris == Some(0)
        && ra.hypot(dec) > LARGEST_OFFSET
        && Ephemeris::names(table.path(), 0)?.is_empty()
    {
        ephemeris = None;
    }
    Ok(Field {
        name: text(table, "NAME", row)?,
        centre: Direction { ra, dec },
        frame_name: direction_frame(table, "PHASE_DIR", row)?.unwrap_or_else(|| "J2000".into()),
        ephemeris,
        rates: terms.take(order).collect(),
        origin: number("TIME")?.unwrap_or(0.0),
        problem,
    })
}

impl Field {
    fn polynomial(&self, time: f64) -> Direction {
        let (seconds, rates) = (time - self.origin, self.rates.iter());
        let change =
            |axis: usize| (rates.clone()).rfold(0.0, |sum, its| (sum + its[axis]) * seconds);
        Direction {
            ra: self.centre.ra + change(0),
            dec: self.centre.dec + change(1),
        }
    }
}

impl MeasurementSet {
    /// The phase centre of a field at a TIME, in `frame`, or else in the one that suits the set.
    pub fn phase_centre(
        &self,
        field: usize,
        time: f64,
        frame: Option<Frame>,
    ) -> Result<PhaseCentre> {
        let found = (self
            .fields
            .get(field)
            .ok_or("there is no such field".into()))
        .and_then(|field| self.astrometry.place(field, time, frame));
        found.map_err(|problem| {
            let problem = format!("the phase centre of field {field} cannot be placed: {problem}");
            Error::content(&self.path, problem)
        })
    }
}

impl Astrometry {
    fn place(
        &self,
        field: &Field,
        time: f64,
        frame: Option<Frame>,
    ) -> std::result::Result<PhaseCentre, String> {
        let view = Viewpoint::new(time, &self.time_scale, self.site);
        let (reference, given) = self.given(field, time, view)?;
        let axes = self.axes(reference);
        let frame = frame.or(axes.frame()).unwrap_or(Frame::J2000);
        let direction = reference.convert(given, frame, view)?;
        let v_angle = if axes.frame() == Some(frame) {
            0.0
        } else {
            // The pole itself will not do for a field that lies on it.
            let dec = match axes == reference {
                true => given.dec + FRAC_PI_2,
                false => FRAC_PI_2,
            };
            // Aberration would move that point, and yet it does not turn the axes.
            let rigid = match axes {
                Reference::Apparent => Reference::True,
                axes => axes,
            };
            let [l, m, _] =
                direction.cosines_of(rigid.convert((given.ra, dec).into(), frame, view)?);
            l.atan2(m)
        };
        let follows = field.ephemeris.is_some() || !field.rates.is_empty();
        let lasts = match reference {
            _ if reference.turns_with_earth() => 0.0,
            Reference::Body(_) => f64::INFINITY,
            _ if follows => f64::INFINITY,
            _ => sofars::consts::DAYSEC,
        };
        Ok(PhaseCentre {
            direction,
            frame,
            v_angle,
            lasts,
            uncertainty: reference.uncertainty(),
        })
    }

    /// A field's direction in its own frame.
    fn given(
        &self,
        field: &Field,
        time: f64,
        view: Viewpoint,
    ) -> std::result::Result<(Reference, Direction), String> {
        field.problem.clone().map_or(Ok(()), Err)?;
        let (mut name, mut given) = (&field.frame_name, field.polynomial(time));
        if let Some((id, found)) = field
            .ephemeris
            .and_then(|id| self.ephemerides.get_key_value(&id))
        {
            let ephemeris = (found.as_ref()).map_err(|error| format!("ephemeris {id}: {error}"))?;
            let uncovered = || format!("ephemeris {id} does not cover MJD {:.5}", view.utc);
            given = ephemeris.at(view.utc, given).ok_or_else(uncovered)?;
            name = &ephemeris.frame_name;
        }
        let reference = Reference::named(name).ok_or_else(|| match name.as_str() {
            "COMET" => format!("the frame {name} needs an ephemeris in FIELD"),
            _ => format!("the frame {name:?} is unknown"),
        })?;
        if !(given.ra.is_finite() && given.dec.abs() <= FRAC_PI_2 + POLE_ROUNDING) {
            return Err(format!("PHASE_DIR gives {given}, which is no direction"));
        }
        given.dec = given.dec.clamp(-FRAC_PI_2, FRAC_PI_2);
        Ok((reference, given))
    }

    /// The frame to whose north v points, for a field in `reference`. Many writers leave UVW with
    /// casacore's default label, ITRF, which says nothing, and few tell J2000 from ICRS.
    fn axes(&self, reference: Reference) -> Reference {
        let is_modern = |its: Reference| matches!(its.frame(), Some(Frame::J2000 | Frame::Icrs));
        let label = Reference::named(&self.uvw_frame)
            .filter(|label| !label.turns_with_earth() && !matches!(label, Reference::Body(_)));
        match label {
            Some(label) if !(is_modern(label) && is_modern(reference)) => label,
            _ if reference.frame().is_some() => reference,
            _ => Reference::Named(Frame::J2000),
        }
    }
}
