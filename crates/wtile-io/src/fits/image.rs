//! Writes sky images, with WSClean's axes and keys.

use std::borrow::Cow;
use std::path::Path;

use ndarray::ArrayView2;

use super::header::Header;
use super::{LinearAxis, SkyGrid};
use crate::{Frame, Result, utc_text};

/// A Gaussian beam. Angles are in radians.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Beam {
    /// The full width at half maximum along the long axis.
    pub major: f64,
    /// The full width at half maximum along the short axis.
    pub minor: f64,
    /// The position angle of the long axis, from north through east.
    pub angle: f64,
}

/// How an image was made.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Provenance {
    /// The MEAS_FREQ_REF code of the data's frequencies, if they share one.
    pub frequency_frame: Option<i32>,
    /// The command line.
    pub command: String,
    /// Further keys with text.
    pub texts: Vec<(&'static str, String)>,
    /// Further keys with numbers.
    pub numbers: Vec<(&'static str, f64)>,
}

/// The SPECSYS of each MEAS_FREQ_REF code.
const SPECTRAL_SYSTEMS: [&str; 9] = [
    "SOURCE", "LSRK", "LSRD", "BARYCENT", "GEOCENTR", "TOPOCENT", "GALACTOC", "LOCALGRP",
    "CMBDIPOL",
];

/// The SPECSYS of a MEAS_FREQ_REF code.
pub fn spectral_system(code: i32) -> Option<&'static str> {
    SPECTRAL_SYSTEMS.get(usize::try_from(code).ok()?).copied()
}

/// What the header of an image says.
#[derive(Clone, Debug, PartialEq)]
pub struct ImageHeader {
    /// The pixels.
    pub grid: SkyGrid,
    /// The frame of the grid's centre.
    pub frame: Frame,
    /// The middle of the band, in Hz.
    pub frequency: f64,
    /// The width of the band, in Hz.
    pub bandwidth: f64,
    /// The FITS code on the STOKES axis: 1 to 4 for I to V, −1 for RR, −5 for XX.
    pub stokes: i32,
    /// The unit of the pixels.
    pub unit: &'static str,
    /// The fitted beam, or zeros.
    pub beam: Beam,
    /// The sum of the weights that made the image.
    pub weight: f64,
    /// The first time of the data, in MJD seconds.
    pub start_time: f64,
    /// The telescope, or nothing.
    pub telescope: String,
    /// The observer, or nothing.
    pub observer: String,
    /// The field's name, or nothing.
    pub object: String,
    /// How it was made.
    pub provenance: Provenance,
}

/// Writes an image given as [y, x]. Pixels on or beyond the horizon become NaN. The file takes
/// its name only once it is whole.
pub fn write_image(path: &Path, image: &ImageHeader, pixels: ArrayView2<f32>) -> Result<()> {
    let grid = &image.grid;
    let mut header = Header::new(grid);
    header.axis(
        "FREQ",
        "Hz",
        LinearAxis::single(image.frequency, image.bandwidth),
    );
    header.axis("STOKES", "", LinearAxis::single(image.stokes.into(), 1.0));
    let (system, equinox) = match image.frame {
        Frame::J2000 => ("FK5", Some(2000.0)),
        Frame::Icrs => ("ICRS", None),
        Frame::B1950 => ("FK4", Some(1950.0)),
    };
    let (provenance, date) = (&image.provenance, utc_text(image.start_time));
    let spectral_system = provenance.frequency_frame.and_then(spectral_system);
    let day = date
        .as_ref()
        .map(|_| image.start_time / sofars::consts::DAYSEC);
    let optional = [("EQUINOX", equinox), ("MJD-OBS", day)];
    let optional = optional
        .into_iter()
        .filter_map(|(key, value)| Some((key, value?)));
    for (key, value) in [
        ("BSCALE", 1.0),
        ("BZERO", 0.0),
        ("BMAJ", image.beam.major.to_degrees()),
        ("BMIN", image.beam.minor.to_degrees()),
        ("BPA", image.beam.angle.to_degrees()),
        ("WSCIMGWG", image.weight),
    ]
    .into_iter()
    .chain(optional)
    .chain(provenance.numbers.iter().copied())
    {
        header.number(key, value);
    }
    for (key, value) in [
        ("BUNIT", image.unit),
        ("BTYPE", "Intensity"),
        ("TELESCOP", &image.telescope),
        ("OBSERVER", &image.observer),
        ("OBJECT", &image.object),
        ("ORIGIN", concat!("wtile ", env!("CARGO_PKG_VERSION"))),
        ("RADESYS", system),
        ("SPECSYS", spectral_system.unwrap_or_default()),
        ("DATE-OBS", &date.unwrap_or_default()),
    ]
    .into_iter()
    .chain(
        provenance
            .texts
            .iter()
            .map(|(key, text)| (*key, text.as_str())),
    ) {
        if !value.is_empty() {
            header.text(key, value);
        }
    }
    header.history(&provenance.command);
    let is_visible = |x, y| matches!(grid.cosines(x, y), [l, m] if l * l + m * m < 1.0);
    let rows = pixels
        .outer_iter()
        .enumerate()
        .map(|(y, row)| match row.to_slice() {
            // The sky is convex, so a row whose ends are visible is visible throughout.
            Some(row) if is_visible(0, y) && is_visible(grid.width - 1, y) => Cow::Borrowed(row),
            _ => (row.iter().enumerate())
                .map(|(x, &value)| if is_visible(x, y) { value } else { f32::NAN })
                .collect(),
        });
    header.write(path, rows)
}
