//! The track of a moving source, from a table in the folder of FIELD.

use std::path::Path;

use serde::{Deserialize, Serialize};
use sofars::vm;
use wtile_tables::{Locking, Meter, Table};

use super::description::{bounded, scalars};
use super::measures::{angle_units, first_text, reals};
use crate::{Direction, Error, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Ephemeris {
    pub frame_name: String,
    /// Ascending MJDs, each with the source's position.
    track: Vec<(f64, [f64; 3])>,
}

impl Ephemeris {
    /// The names of the tables in `folder` that have this id.
    pub fn names(folder: &Path, id: u32) -> Result<Vec<String>> {
        let start = format!("EPHEM{id}_");
        let entries = std::fs::read_dir(folder).map_err(Error::system(folder))?;
        let names = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok());
        Ok(names
            .filter(|name| name.starts_with(&start) && name.ends_with(".tab"))
            .collect())
    }

    pub fn read(folder: &Path, id: u32, meter: &Meter) -> Result<Self> {
        let [name] = &Self::names(folder, id)?[..] else {
            let problem =
                format!("it must hold one table EPHEM{id}_*.tab, or EPHEMERIS_ID must be -1");
            return Err(Error::content(folder, problem));
        };
        let table = &bounded(Table::open_with(&folder.join(name), Locking::None, meter)?)?;
        let angles = |column| -> Result<Vec<f64>> {
            let [unit, _] = angle_units(table, column, 0, "deg")?;
            let values = scalars::<f64>(table, column)?;
            Ok(values.into_iter().map(|value| value * unit).collect())
        };
        let directions = angles("RA")?.into_iter().zip(angles("DEC")?);
        let distances = scalars::<f64>(table, "Rho")?;
        let positions = directions.zip(distances).map(|((ra, dec), distance)| {
            vm::sxp(
                if distance > 0.0 { distance } else { 1.0 },
                &vm::s2c(ra, dec),
            )
        });
        let days = scalars::<f64>(table, "MJD")?;
        if !days.is_sorted_by(|a, b| a < b) {
            return Err(Error::content(table.path(), "its MJDs do not ascend"));
        }
        Ok(Self {
            frame_name: frame_name(table),
            track: days.into_iter().zip(positions).collect(),
        })
    }

    /// The direction at an MJD within its times, moved north and then east by `offset`.
    pub fn at(&self, day: f64, offset: Direction) -> Option<Direction> {
        let mut steps = self.track.array_windows();
        let [(start, from), (end, to)] = steps.find(|[a, b]| (a.0..=b.0).contains(&day))?;
        let share = (day - start) / (end - start);
        let mut moved = Direction::along(vm::ppsp(from, share, &vm::pmp(to, from)));
        moved.dec += offset.dec;
        let east = [-moved.ra.sin(), moved.ra.cos(), 0.0];
        let (sin, cos) = offset.ra.sin_cos();
        let ahead = vm::sxp(cos, &moved.vector());
        Some(Direction::along(vm::ppsp(&ahead, sin, &east)))
    }
}

/// casacore's name for its frame. Tables spell it in ways such as "ICRF/J2000.0".
fn frame_name(table: &Table) -> String {
    let Some(system) = table.keywords().get("posrefsys").and_then(first_text) else {
        let height = table.keywords().get("GeoDist").and_then(reals);
        let is_geocentric = height.is_none_or(|height| height == [0.0]);
        return if is_geocentric { "APP" } else { "TOPO" }.into();
    };
    let mut names = ["J2000", "B1950", "APP", "ICRS", "TOPO"].into_iter();
    (names.find(|name| system.to_uppercase().contains(name))).map_or(system, str::to_owned)
}
