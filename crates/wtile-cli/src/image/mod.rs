//! `wtile image`: from Measurement Sets to FITS images, one output channel after another.

mod args;
mod beam_fit;
mod defaults;
mod hands;
mod overlap;
mod passes;
mod preview;
mod products;
mod provenance;
mod psf;
mod run;

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use wtile::ImageGeometry;
use wtile::weighting::Weighting;
use wtile_io::fits::SkyGrid;

use crate::allotment::Allotment;
use crate::bands::{Band, divide};
use crate::gridder::{Gridder, geometry};
use crate::ranks::Ranks;
use crate::selection::Observation;
use crate::stream::{Format, Request};
use crate::summary::{Summary, timed};
use crate::system::joined;
use crate::teams::Team;
use crate::units::{ARCSECOND, show_angle};
pub use args::{Args, join_robustness};
use passes::Job;
use products::{Images, Products};

/// Ranks that share an output channel each pay for its FFT and for the sums between them, so
/// channels stay apart even if that gives a rank this many times an even share.
const SLACK: f64 = 1.1;

pub fn run(args: &Args, world: &Ranks) -> Result<Summary> {
    let start = Instant::now();
    let mut summary = Summary::default();
    let weighting = args.weighting.settings()?;
    let allotment = args.gridder.allot(world)?;
    check_before_reading(args, &weighting, allotment)?;

    let (observation, polarizations) = &timed(&mut summary.seconds.reading, || {
        let mut observation = args.selection.open(world)?;
        let wanted = args.pol.as_ref().map(|list| &list.0[..]);
        let polarizations = hands::arrange(&mut observation, wanted)?;
        overlap::refuse_repeated_rows(&observation, args.data_column(&observation)?)?;
        anyhow::Ok((observation, polarizations))
    })?;
    summary.notes.clone_from(&observation.notes);
    let column = args.data_column(observation)?;
    summary.column = column.to_owned();
    let whole = Band::whole(observation);
    let bands = divide(observation, &whole, args.channels_out.get())?;
    let grid = choose_grid(
        args,
        observation,
        &whole,
        world,
        weighting.max_uv,
        &mut summary.notes,
    )?;
    let screens = (args.gridder).screens(observation, &grid, world, &mut summary.notes)?;
    let screens = screens.as_ref();

    let held = image_bytes(args, &weighting, geometry(&grid))?;
    // A band's files are written while the next is gridded, if its images take little memory.
    let waiting = plane_bytes(Images::planes_of_band(args), geometry(&grid));
    let overlaps = bands.len() > 1 && held + waiting < allotment.host_memory / 4;
    let held = held + if overlaps { waiting } else { 0 };
    let gridder = Gridder::new(&args.gridder, observation, grid, allotment, held)?;
    let correlations = screens
        .and_then(|screens| screens.correlations.as_ref())
        .map_or(0, Vec::len);
    let format = Format {
        planes: polarizations.len(),
        correlations,
        weighted: true,
    };
    let request = Request {
        observation,
        column,
        polarizations,
        format,
    };
    let team = Team::form(
        world,
        &Vec::from_iter(bands.iter().map(Band::samples)),
        SLACK,
    );
    let job = Job {
        world,
        team: &team,
        args,
        request,
        grid,
        weighting,
        gridder,
        screens,
    };

    let provenance = provenance::of_run(args, observation, column, weighting.scheme);
    let mut products = Products::new(args, request, grid, provenance);
    let mut add = |index: usize, images| products.add(index, &bands[index], images);
    if overlaps {
        beside(add, |deliver| {
            job.image_bands(&bands, &mut summary, deliver)
        })?;
    } else {
        job.image_bands(&bands, &mut summary, &mut add)?;
    }
    let has_weight = world.gather(&products.has_weight())?.contains(&true);
    let leaders = world.split(team.ranks.leads().into());
    if has_weight {
        products.finish(&leaders, &whole, &mut summary)?;
    }
    summary.bytes_read = observation.bytes_read();
    summary.seconds.total = start.elapsed().as_secs_f64();
    summary.join(world, summary.samples.selected)?;
    summary.join_samples(world)?;
    ensure!(
        has_weight || args.gridder.dry_run,
        "no sample can be imaged: {}. {}",
        summary.samples.reasons().join(", "),
        observation.sets[0].fields_with_rows()
    );
    Ok(summary)
}

/// Runs `produce`, while another thread gives `consume` what it delivers.
fn beside(
    mut consume: impl FnMut(usize, Images) -> Result<()> + Send,
    produce: impl FnOnce(&mut dyn FnMut(usize, Images) -> Result<()>) -> Result<()>,
) -> Result<()> {
    std::thread::scope(|scope| {
        let (sender, receiver) = crossbeam_channel::bounded(0);
        let consumer = scope.spawn(move || {
            (receiver.iter()).try_for_each(|(index, images)| consume(index, images))
        });
        let produced = produce(&mut move |index, images| {
            (sender.send((index, images)).ok()).context("the images cannot be written")
        });
        // The consumer's error comes first, since it is why a delivery fails.
        joined(consumer)?;
        produced
    })
}

/// Refuses at once what no data could make right.
fn check_before_reading(args: &Args, weighting: &Weighting, allotment: Allotment) -> Result<()> {
    let [width, height] = args.size().unwrap_or([1, 1]);
    let geometry = ImageGeometry::new(width, height, args.scale.unwrap_or(ARCSECOND));
    geometry.check()?;
    allotment.hold(image_bytes(args, weighting, geometry)?)?;

    let folder = Path::new(".")
        .join(format!("{}-", args.name))
        .with_file_name("");
    let trial = (!args.gridder.dry_run)
        .then(|| tempfile::tempfile_in(&folder))
        .transpose();
    trial
        .map(drop)
        .with_context(|| format!("--name {}: cannot write in {}", args.name, folder.display()))
}

/// The memory of the images and the weight grid.
fn image_bytes(args: &Args, weighting: &Weighting, geometry: ImageGeometry) -> Result<u64> {
    let size = [geometry.width, geometry.height];
    let planes = plane_bytes(Images::planes_held(args), geometry);
    Ok(planes + weighting.memory(size, geometry.pixel_size)?)
}

fn plane_bytes(planes: usize, geometry: ImageGeometry) -> u64 {
    (planes * geometry.width * geometry.height * size_of::<f32>()) as u64
}

fn choose_grid(
    args: &Args,
    observation: &Observation,
    whole: &Band,
    world: &Ranks,
    max_uv: f64,
    notes: &mut Vec<String>,
) -> Result<SkyGrid> {
    let pixel = match args.scale {
        Some(pixel) => pixel,
        None => {
            let longest = defaults::longest_baseline(observation, whole, world)?.min(max_uv);
            let pixel = defaults::pixel(longest, args.size())
                .with_context(|| observation.sets[0].fields_with_rows())?;
            notes.push(format!(
                "chose --scale {} for baselines up to {longest:.0} wavelengths",
                show_angle(pixel)
            ));
            pixel
        }
    };
    let [width, height] = args.size().unwrap_or_else(|| {
        [defaults::size(observation, whole.frequencies(observation)[0], pixel); 2]
    });
    if args.size().is_none() {
        notes.push(format!(
            "chose --size {width} {height}, which spans {:.3}°",
            (width as f64 * pixel).to_degrees()
        ));
    }
    let centre = observation.centre;
    let grid = SkyGrid {
        width,
        height,
        pixel: [pixel; 2],
        shift: args.shift(observation)?,
        centre,
    };
    geometry(&grid).check()?;
    Ok(grid)
}
