//! The end-to-end benchmark: times image and predict on the observations of a workloads folder, and
//! prints each time beside its error, the peers' times and the target.

mod check;
mod job;
mod memory;
mod observation;
mod peers;

use std::path::PathBuf;
use std::time::Instant;

use clap::Parser;
use ndarray::{Array3, s};
use rand::RngExt;
use rayon::prelude::*;
use wtile::{
    Backend, BoxError, Complex32, Correlation, InstructionSet, Plan, Polarization, Report,
    Settings, Stage, Visibilities, Workload,
};

use crate::check::Check;
use crate::job::{Job, Jones};
use crate::memory::Meter;
use crate::observation::Observation;

const LARGE: [&str; 4] = ["meerkat", "mwa", "lofar", "vlbi"];
const SMALL: [&str; 4] = ["meerkat-small", "mwa-small", "lofar-small", "tiny"];

#[derive(Parser)]
struct Arguments {
    /// The folder with workloads.toml, layouts/ and README.md.
    folder: PathBuf,
    /// Each is NAME[,key=value]…, with the keys of job.rs. The default is the README's tables.
    jobs: Vec<String>,
    #[arg(long, default_value = "auto")]
    backend: Backend,
    /// Timed runs after the first, whose median is reported.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    /// A Python with ducc0, to time beside each job.
    #[arg(long)]
    ducc: Option<PathBuf>,
    /// Runs of ducc0, whose median is reported.
    #[arg(long, default_value_t = 3)]
    ducc_runs: u16,
    /// Uses no vector instructions wider than AVX2.
    #[arg(long)]
    avx2: bool,
    /// Also prints the plan, each stage's time, and the memory.
    #[arg(long)]
    details: bool,
    /// Passed by `cargo bench`.
    #[arg(long, hide = true)]
    bench: bool,
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The times of one direction.
struct Timed {
    first: f64,
    median: f64,
    report: Report,
}

fn time(runs: u16, mut run: impl FnMut() -> wtile::Result<Report>) -> wtile::Result<Timed> {
    let (mut seconds, mut report) = (Vec::new(), Report::default());
    for _ in 0..=runs {
        let start = Instant::now();
        report = run()?;
        seconds.push(start.elapsed().as_secs_f64());
    }
    Ok(Timed {
        first: seconds.remove(0),
        median: median(seconds),
        report,
    })
}

/// The time that all threads take to read the data once. It shows how busy a shared host is.
fn reading_seconds(data: &Array3<Complex32>) -> f64 {
    let pieces = data.as_slice().expect("standard order").par_chunks(1 << 18);
    let bits = |value: &Complex32| value.re.to_bits() ^ value.im.to_bits();
    let once = |_| {
        let start = Instant::now();
        pieces.clone().for_each(|piece| {
            std::hint::black_box(piece.iter().fold(0, |all, value| all ^ bits(value)));
        });
        start.elapsed().as_secs_f64()
    };
    median((0..3).map(once).collect())
}

fn settings(
    arguments: &Arguments,
    job: &Job,
    observation: &Observation,
) -> Result<Settings, BoxError> {
    let budget = job.budget_gb.map(|gb| (gb * 1e9) as u64);
    Ok(Settings {
        epsilon: job.epsilon.unwrap_or(Settings::default().epsilon),
        backend: job
            .backend
            .as_deref()
            .map_or(Ok(arguments.backend), str::parse)?,
        correlations: match job.jones {
            Jones::None => vec![Correlation::StokesI],
            Jones::Diagonal if !job.iquv => vec![Correlation::XX, Correlation::YY],
            _ => Correlation::LINEAR.to_vec(),
        },
        polarizations: if job.iquv {
            Polarization::IQUV.to_vec()
        } else {
            vec![Polarization::I]
        },
        aterms: observation.aterms.clone(),
        device_memory: budget,
        host_memory: budget,
        instruction_set: if arguments.avx2 {
            InstructionSet::Avx2
        } else {
            InstructionSet::Best
        },
        ..Settings::default()
    })
}

fn has_gpu() -> bool {
    #[cfg(feature = "cuda")]
    return wtile::devices().is_ok();
    #[cfg(not(feature = "cuda"))]
    false
}

fn run_job(arguments: &Arguments, text: &str) -> Result<(), BoxError> {
    let job = Job::parse(&arguments.folder, text)?;
    let observation = Observation::new(&arguments.folder, &job)?;
    let settings = settings(arguments, &job, &observation)?;
    let (rows, correlations) = (observation.uvw.nrows(), settings.correlations.len());
    let mut data = observation.random(correlations, |rng| {
        Complex32::new(rng.random(), rng.random()) - Complex32::new(0.5, 0.5)
    });
    let flags = job
        .flagged
        .map(|share| observation.random(correlations, |rng| rng.random_bool(share)));
    let mut image = Array3::<f32>::zeros((settings.polarizations.len(), job.size, job.size));
    image.par_mapv_inplace(|_| 1.0);
    let (all, check) = (
        observation.coordinates(0..rows),
        Check::new(&observation, &settings),
    );
    let calls = job.calls.unwrap_or(1);
    let parts = || (0..calls).map(|call| call * rows / calls..(call + 1) * rows / calls);
    let workload = Workload {
        single_call: calls == 1,
        ..Workload::of(&all, None)?
    };

    let start = Instant::now();
    let meter = Meter::start(settings.backend != Backend::Cpu && has_gpu(), job.free_gb)?;
    let mut plan = Plan::new(observation.geometry, &settings)?;
    let setup = start.elapsed().as_secs_f64();
    let dry_run = plan.dry_run(&workload)?;
    let imaged = time(arguments.runs, || {
        let visibilities = |rows: std::ops::Range<usize>| Visibilities {
            flags: flags
                .as_ref()
                .map(|flags| flags.slice(s![rows.clone(), .., ..])),
            ..Visibilities::new(data.slice(s![rows, .., ..]))
        };
        if calls == 1 {
            return plan.image(&all, &visibilities(0..rows), image.view_mut());
        }
        let mut imager = plan.imager(&workload)?;
        parts().try_for_each(|rows| {
            imager.add(&observation.coordinates(rows.clone()), &visibilities(rows))
        })?;
        imager.finish(image.view_mut())
    })?;
    let measured = meter.read()?;
    let image_error = check.image_error(&data, flags.as_ref(), &image);
    check.write_model(&mut image);
    let predicted = time(arguments.runs, || {
        if calls == 1 {
            return plan.predict(&all, image.view(), data.view_mut());
        }
        let mut predictor = plan.predictor(&workload, image.view())?;
        let mut unasked = parts();
        for (index, rows) in parts().enumerate() {
            for rows in unasked
                .by_ref()
                .take(if index == 0 { job.ahead + 1 } else { 1 })
            {
                predictor.request(&observation.coordinates(rows))?;
            }
            predictor.receive(data.slice_mut(s![rows, .., ..]))?;
        }
        predictor.finish()
    })?;

    let line = |label: &str, value: String| println!("  {label:46} {value}");
    println!(
        "{text}: {} visibilities, {}², {}",
        rows * job.channels,
        job.size,
        plan.backend()
    );
    let result = |label: &str, [imaged, predicted]: [&Timed; 2], errors: [f64; 2]| {
        let times = format!("{:.4} / {:.4}", imaged.median, predicted.median);
        line(
            label,
            format!("{times}   errors {:.1e} / {:.1e}", errors[0], errors[1]),
        );
    };
    result(
        "wtile, from host",
        [&imaged, &predicted],
        [image_error, check.predict_error(&data)],
    );
    let reading = reading_seconds(&data);
    let rate = (data.len() * size_of::<Complex32>()) as f64 / reading / 1e9;
    line(
        "Only reading the data on this host",
        format!("{reading:.4}   {rate:.0} GB/s"),
    );
    line(
        "wtile, making the plan + the first image",
        format!("{setup:.3} + {:.3}", imaged.first),
    );
    let name = text.split(',').next().unwrap_or(text);
    if let Some(python) = &arguments.ducc {
        let [image, predict, bytes] = peers::time_ducc(
            arguments,
            python,
            &observation,
            flags.as_ref(),
            settings.epsilon,
        )?;
        line(
            "MB at the peak of imaging, wtile and ducc0",
            format!("{:.0} and {:.0}", measured.host as f64 / 1e6, bytes / 1e6),
        );
        let ratios = format!(
            "{:.2}× / {:.2}×",
            image / imaged.median,
            predict / predicted.median
        );
        line(
            "ducc0, in this run",
            format!("{image:.3} / {predict:.3}   wtile is {ratios} as fast"),
        );
    }
    for (label, value) in peers::recorded(
        &arguments.folder,
        name,
        &job,
        plan.backend() == Backend::Cpu,
    )? {
        line(&label, value);
    }
    #[cfg_attr(not(feature = "cuda"), allow(unused_mut))]
    let mut reports = vec![("image", imaged.report), ("predict", predicted.report)];
    #[cfg(feature = "cuda")]
    if plan.backend() == Backend::Cuda && job.resident {
        let mut resident = plan.into_resident(&workload)?;
        resident.add(&all, &Visibilities::new(data.view()))?;
        let on_device = || {
            wtile::DeviceImage::new(
                0,
                image.dim().into(),
                image.as_slice().expect("standard order"),
            )
        };
        let (model, mut dirty) = (on_device()?, on_device()?);
        let imaged = time(arguments.runs, || resident.image(&mut dirty))?;
        let pixels = Array3::from_shape_vec(image.dim(), dirty.to_vec()?)?;
        let image_error = check.image_error(&data, None, &pixels);
        let predicted = time(arguments.runs, || resident.predict(&model, &mut []))?;
        let cycle = time(arguments.runs, || resident.residual(&model, &mut dirty))?;
        resident.predict(&model, &mut [data.view_mut()])?;
        result(
            "wtile, resident",
            [&imaged, &predicted],
            [image_error, check.predict_error(&data)],
        );
        line(
            "wtile, resident, model to residual",
            format!("{:.4}", cycle.median),
        );
        reports.extend([
            ("resident image", imaged.report),
            ("resident predict", predicted.report),
        ]);
    }
    if arguments.details {
        println!("    {}", dry_run.to_string().replace('\n', "\n    "));
        println!(
            "    measured  device {}, host {}",
            wtile::Bytes(measured.device),
            wtile::Bytes(measured.host)
        );
        for (direction, report) in reports {
            let stages = Stage::ALL.map(|stage| {
                format!(
                    "{stage:?} {:.1}",
                    report.timings.of(stage).as_secs_f64() * 1e3
                )
            });
            println!(
                "    {direction}, ms: {}\n      {:?}",
                stages.join(", "),
                report.work
            );
        }
    }
    Ok(())
}

fn main() -> Result<(), BoxError> {
    let mut arguments = Arguments::parse();
    if arguments.jobs.is_empty() && arguments.backend != Backend::Cpu && has_gpu() {
        arguments
            .jobs
            .extend(LARGE.map(|name| format!("{name},resident")));
        arguments
            .jobs
            .extend(LARGE.map(|name| format!("{name},jones=full,support=5,iquv")));
        arguments.jobs.extend(
            [
                "lofar,jones=diagonal,support=5",
                "vlbi,jones=diagonal,support=32",
                "tiny",
            ]
            .map(String::from),
        );
    } else if arguments.jobs.is_empty() {
        arguments.jobs.extend(SMALL.map(String::from));
    }
    println!(
        "Seconds to image / predict, on {} threads",
        rayon::current_num_threads()
    );
    arguments
        .jobs
        .iter()
        .try_for_each(|job| run_job(&arguments, job))
}
