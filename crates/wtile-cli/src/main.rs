//! The `wtile` command. Each subcommand turns its arguments into checked settings, and runs them.

mod allotment;
mod aterms;
mod bands;
mod demo;
mod devices;
mod doppler;
mod gridder;
mod image;
mod info;
mod pointing;
mod polarization;
mod predict;
mod progress;
mod ranks;
mod selection;
mod simulate;
mod stream;
mod summary;
mod survey;
mod system;
mod tally;
mod teams;
mod units;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use ranks::Ranks;
use summary::Summary;

/// Radio-interferometer imaging and prediction, on a GPU or the CPU
#[derive(Debug, Parser)]
#[command(name = "wtile", version)]
enum Command {
    /// Make dirty images from Measurement Sets
    Image(image::Args),
    /// Write the visibilities of a model image to a column of Measurement Sets
    Predict(predict::Args),
    /// Write a Measurement Set of point sources
    Simulate(simulate::Args),
    /// List the fields, windows, columns and flags of Measurement Sets
    Info(info::Args),
    /// List the GPUs, or say why there are none
    Devices,
    /// Simulate and image five sources, and compare their fluxes
    Demo(demo::Args),
}

/// Runs `work` on every rank. The first one prints the summary.
fn summarise(json: bool, work: impl FnOnce(&Ranks) -> Result<Summary>) -> Result<String> {
    ranks::run(|world| {
        let text = work(world)?.text(json);
        Ok(if world.leads() { text } else { String::new() })
    })
}

fn run() -> Result<()> {
    let text = match Command::parse_from(image::join_robustness(std::env::args_os().collect())) {
        Command::Image(args) => summarise(args.gridder.json, |world| image::run(&args, world))?,
        Command::Predict(args) => summarise(args.gridder.json, |world| predict::run(&args, world))?,
        Command::Simulate(args) => simulate::run(&args)?,
        Command::Info(args) => info::run(&args)?,
        Command::Devices => devices::run(),
        Command::Demo(args) => ranks::run(|world| demo::run(&args, world))?,
    };
    match std::io::stdout().write_all(text.as_bytes()) {
        // A reader such as `head` may stop early.
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

#[global_allocator]
static ALLOCATOR: system::HugePages = system::HugePages;

fn main() -> ExitCode {
    system::allow_many_files();
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("wtile: {error:#}");
            ExitCode::FAILURE
        }
    }
}
