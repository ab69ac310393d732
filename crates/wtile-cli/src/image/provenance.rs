//! What headers say about how an image was made, under WSClean's keys.

use wtile::weighting::Scheme;
use wtile_io::fits::Provenance;

use super::Args;
use crate::bands::Band;
use crate::selection::Observation;
use crate::tally::Tally;

/// The settings of a deconvolution, of which there is none.
const CLEANING_KEYS: [&str; 5] = ["WSCNITER", "WSCGAIN", "WSCMGAIN", "WSCNEGCM", "WSCNEGST"];

/// What all files of a run share.
pub fn of_run(args: &Args, observation: &Observation, column: &str, scheme: Scheme) -> Provenance {
    let weighting = match scheme {
        Scheme::Natural => "natural".into(),
        Scheme::Uniform => "uniform".into(),
        Scheme::Briggs(robustness) => format!("Briggs'({robustness})"),
    };
    let field = observation.sets[0].survey.selected_fields.first();
    let mut numbers = Vec::from_iter(field.map(|&field| ("WSCFIELD", field as f64)));
    for (keys, range) in [
        (["WSCCHANS", "WSCCHANE"], &args.selection.channel_range),
        (["WSCTIMES", "WSCTIMEE"], &args.selection.interval),
    ] {
        numbers.extend(
            keys.into_iter()
                .zip(range.iter().flatten().map(|&end| end as f64)),
        );
    }
    numbers.extend(CLEANING_KEYS.map(|key| (key, 0.0)));
    let words = std::env::args_os().skip(1);
    let words = words.map(|word| word.to_string_lossy().into_owned());
    Provenance {
        frequency_frame: None,
        command: format!("wtile {}", shell_words::join(words)),
        texts: vec![
            (
                "WSCVERSI",
                concat!("wtile ", env!("CARGO_PKG_VERSION")).into(),
            ),
            ("WSCDATAC", column.into()),
            ("WSCWEIGH", weighting),
        ],
        numbers,
    }
}

/// The MEAS_FREQ_REF of a band, if all its windows have the same.
pub fn frequency_frame(observation: &Observation, band: &Band) -> Option<i32> {
    let spans = band.spans(observation);
    let mut frames = spans.map(|(selected, span)| selected.set.frequency_frames[span.window]);
    frames
        .next()?
        .filter(|&first| frames.all(|frame| frame == Some(first)))
}

/// The keys of one plane, whose weights have this sum.
pub fn of_plane(weight: f64, tally: Tally) -> [(&'static str, f64); 4] {
    let effective = match tally.samples {
        0 => 0.0,
        _ => weight / tally.heaviest,
    };
    [
        ("WSCNORMF", weight),
        ("WSCNVIS", tally.samples as f64),
        ("WSCENVIS", effective),
        ("WSCVWSUM", tally.data_weight),
    ]
}
