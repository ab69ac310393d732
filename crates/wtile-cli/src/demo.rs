//! `wtile demo`: a simulation and its image, in a scratch folder.

use std::ffi::OsString;
use std::fmt::Write;

use anyhow::Result;
use clap::Parser;
use wtile_io::fits::ImageFile;

use crate::ranks::Ranks;
use crate::{image, simulate};

const SIZE: i32 = 2048;
const PIXEL_ARCSEC: i32 = 1;
/// Pixels east and north of the centre, and the flux in Jy.
const SOURCES: [(i32, i32, f64); 5] = [
    (0, 0, 1.0),
    (300, 170, 2.5),
    (-640, 410, 0.8),
    (-215, -780, 1.5),
    (930, -905, 0.6),
];

#[derive(Debug, clap::Args)]
pub struct Args {
    /// auto, cpu, cuda or hybrid
    #[arg(long, default_value = "auto")]
    backend: wtile::Backend,
}

pub fn run(args: &Args, world: &Ranks) -> Result<String> {
    let folder = tempfile::tempdir()?;
    let (set, name) = (folder.path().join("demo.ms"), folder.path().join("demo"));
    let words = |options: &str| Vec::from_iter(options.split(' ').map(OsString::from));

    let mut options = String::from(
        "simulate --array spiral --steps 60 --step-seconds 360 --channels 32 --channel-width 8MHz --noise 0.1",
    );
    for (east, north, flux) in SOURCES {
        write!(
            options,
            " --source {}asec,{}asec,{flux}",
            east * PIXEL_ARCSEC,
            north * PIXEL_ARCSEC
        )?;
    }
    simulate::run(&simulate::Args::try_parse_from(
        [words(&options), vec![set.clone().into()]].concat(),
    )?)?;

    let options = format!(
        "image --size {SIZE} {SIZE} --scale {PIXEL_ARCSEC}asec --backend {} --name",
        args.backend
    );
    let image_args =
        image::Args::try_parse_from([words(&options), vec![name.into(), set.into()]].concat())?;
    // Each rank has a scratch folder of its own, so it works alone.
    let summary = image::run(&image_args, &world.split(world.rank()))?;
    let dirty = ImageFile::open(&summary.written[0])?.plane(0, 0)?;

    let mut text = format!(
        "{:>8} {:>8} {:>10} {:>14}\n",
        "east ″", "north ″", "true Jy", "recovered Jy"
    );
    for (east, north, flux) in SOURCES {
        let found = dirty[[(SIZE / 2 + north) as usize, (SIZE / 2 - east) as usize]];
        writeln!(
            text,
            "{:8} {:8} {flux:10.3} {found:14.3}",
            east * PIXEL_ARCSEC,
            north * PIXEL_ARCSEC
        )?;
    }
    let (samples, seconds) = (
        summary.samples.used() as f64 / 1e6,
        summary.seconds.gridding,
    );
    writeln!(text, "\nbackend  {}", summary.backend_text())?;
    writeln!(
        text,
        "speed    {samples:.1} million samples to {SIZE} x {SIZE} pixels in {seconds:.2} s: {:.1} million samples each second",
        samples / seconds
    )?;
    Ok(text)
}
