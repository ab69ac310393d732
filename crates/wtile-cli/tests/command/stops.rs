//! Writes that are killed, or find the disk full, at each call that changes a file.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::process::ExitStatusExt;
use std::process::Output;

use crate::partial::{Prediction, SOME_CHANNELS, mixed_set, model_or_zeros};
use crate::support::{Folder, binary, names_in, refused};

/// The calls that can change a file. `?` marks those that some processors lack.
const CALLS: &str = "?open,openat,?mkdir,mkdirat,ftruncate,fallocate,write,pwrite64,writev,pwritev,\
                     copy_file_range,sendfile,fchmod,fsync,fdatasync,?rename,?renameat,renameat2,\
                     ?unlink,unlinkat,?rmdir";
const KILL: &str = "signal=KILL";
const DISK_FULL: &str = "error=ENOSPC";

/// strace counts the calls of each thread apart, so a stop also names its file. Otherwise the
/// main thread's calls would hide those of the writers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Stop {
    call: String,
    file: Option<String>,
    count: usize,
}

impl Stop {
    fn options(&self, fault: &str) -> Vec<String> {
        let Self { call, file, count } = self;
        let injection = format!("--inject={call}:{fault}:when={count}");
        let path = file.iter().map(|file| format!("--trace-path={file}"));
        path.chain([format!("--trace={call}"), injection]).collect()
    }

    /// Whether it needs no room on a disk.
    fn removes(&self) -> bool {
        self.call.starts_with("unlink") || self.call == "rmdir"
    }
}

/// Runs the command on a.ms, and returns its output and the calls that strace saw.
fn traced(folder: &Folder, arguments: &str, options: &[String]) -> (Output, String) {
    let mut strace = folder.command("strace");
    // One writer makes the same calls in every run.
    strace.env("RAYON_NUM_THREADS", "1");
    strace
        .args(["-f", "-qq", "-y", "-s0", "-o", "calls"])
        .args(options);
    strace.arg(binary()).args(arguments.split_whitespace());
    let output = strace
        .arg(folder.path("a.ms"))
        .output()
        .expect("strace must be on the PATH");
    (
        output,
        std::fs::read_to_string(folder.path("calls")).unwrap(),
    )
}

/// The calls with which the command changes the folder. Files of random names cannot be `named`.
fn stops(folder: &Folder, arguments: &str, named: bool) -> BTreeSet<Stop> {
    let options = [
        format!("--trace={CALLS}"),
        "--status=successful,failed".into(),
    ];
    let (output, calls) = traced(folder, arguments, &options);
    assert!(output.status.success(), "{output:?}");
    let (root, mut counts) = (folder.path("").display().to_string(), HashMap::new());
    let stop = |line: &str| {
        let (thread, rest) = line.split_once(' ')?;
        let (call, rest) = rest.trim_start().split_once('(')?;
        let file = rest
            .split(['"', '<', '>'])
            .find(|its| its.starts_with(&root));
        let (call, name) = (call.to_owned(), file.filter(|_| named).map(str::to_owned));
        let count = counts.entry((thread.to_owned(), call.clone(), name.clone()));
        let count = *count.and_modify(|count| *count += 1).or_insert(1);
        let only_opens = call.starts_with("open") && !rest.contains("O_CREAT");
        let changes = file.is_some() && !only_opens && !rest.contains("= -1");
        changes.then_some(Stop {
            call,
            file: name,
            count,
        })
    };
    calls.lines().filter_map(stop).collect()
}

/// Stops a prediction into before.ms at each call, and has our reader judge the set and a rerun.
/// Each stopped set is left as stopped-N.ms, and their number is returned.
fn sweep(folder: &Folder, prediction: &Prediction) -> usize {
    let command = format!("{} --backend cpu", prediction.command);
    let files = |set| names_in(&folder.path(set), "");
    let (old, others) = (
        model_or_zeros(folder, "before.ms"),
        folder.other_cells("before.ms"),
    );
    folder.copy("before.ms", "a.ms");
    let stops = stops(folder, &command, true);
    std::fs::rename(folder.path("a.ms"), folder.path("finished.ms")).unwrap();
    let writes_cells = |stop: &Stop| stop.count > 1 && stop.file.as_ref().unwrap().contains("_TSM");
    assert!(stops.iter().any(writes_cells), "{stops:?}");

    let kills = stops.iter().map(|stop| (stop, KILL));
    let failures = stops
        .iter()
        .filter(|stop| !stop.removes())
        .map(|stop| (stop, DISK_FULL));
    let all = Vec::from_iter(kills.chain(failures));
    for (index, &(stop, fault)) in all.iter().enumerate() {
        println!("{index}: {fault} at {stop:?}");
        folder.copy("before.ms", "a.ms");
        let (output, calls) = traced(folder, &command, &stop.options(fault));
        let found = model_or_zeros(folder, "a.ms");
        if fault == KILL {
            assert_eq!(output.status.signal(), Some(9));
        } else if output.status.success() {
            // Not every file system has permissions, or can sync a folder.
            let is_optional = stop.call == "fchmod" || stop.file.as_ref().unwrap().ends_with(".ms");
            assert!(is_optional && calls.contains("(INJECTED)"), "{calls}");
            prediction.assert_written(&found, &old);
        } else {
            refused(output, &["a.ms", "is the disk full?"]);
            assert!([files("before.ms"), files("finished.ms")].contains(&files("a.ms")));
        }
        prediction.assert_rest_kept(&found, &old);
        assert!(folder.other_cells("a.ms") == others);
        std::fs::rename(
            folder.path("a.ms"),
            folder.path(&format!("stopped-{index}.ms")),
        )
        .unwrap();
    }
    println!("{} stops", all.len());
    all.len()
}

/// Reruns the prediction into each stopped set.
fn rerun(folder: &Folder, prediction: &Prediction, stops: usize) {
    let sets = Vec::from_iter((0..stops).map(|index| format!("stopped-{index}.ms")));
    let others = Vec::from_iter(sets.iter().map(|set| folder.other_cells(set)));
    folder.run(&format!("{} {}", prediction.command, sets.join(" ")));
    let old = model_or_zeros(folder, "before.ms");
    for (set, others) in sets.iter().zip(others) {
        prediction.assert_written(&model_or_zeros(folder, set), &old);
        assert!(folder.other_cells(set) == others, "{set}");
    }
}

fn prepared() -> (Folder, Prediction) {
    let (folder, set) = (Folder::new(), mixed_set());
    set.write(&folder.path("before.ms"));
    let prediction = Prediction::new(&folder, &set, SOME_CHANNELS);
    (folder, prediction)
}

#[test]
#[ignore = "needs strace"]
fn w1_our_reader_finds_the_set_whole_after_any_stop() {
    let (folder, prediction) = prepared();
    let stops = sweep(&folder, &prediction);
    rerun(&folder, &prediction, stops);
    let files = |set: &str| names_in(&folder.path(set), "");
    for index in 0..stops {
        assert_eq!(files(&format!("stopped-{index}.ms")), files("finished.ms"));
    }
}

/// The storage is the arguments of the Python function `store`, after the set.
fn sweep_beside_casacore(storage: &str) {
    let (folder, prediction) = prepared();
    folder.python(&format!(
        "store('before.ms', {storage}); outdate_row_count('before.ms')"
    ));
    let stops = sweep(&folder, &prediction);
    let each_set = |steps: &str| {
        let sets = format!("(f'stopped-{{index}}.ms' for index in range({stops}))");
        folder.python(&format!("for path in {sets}: {steps}"))
    };
    each_set(
        "assert_whole(path, 'before.ms'); assert_model(path, 'before.ms', finished=False); \
         calibrate(path)",
    );
    rerun(&folder, &prediction, stops);
    each_set("assert_calibrated(path); assert_model(path, 'before.ms'); assert_no_orphans(path)");
}

#[test]
#[ignore = "needs strace and WTILE_PYTHON"]
fn w1_a_new_column_may_stop_at_any_call() {
    sweep_beside_casacore("columns=['OTHER']");
}

#[test]
#[ignore = "needs strace and WTILE_PYTHON"]
fn w1_a_column_in_shared_tiles_may_stop_at_any_call() {
    sweep_beside_casacore("'TiledShapeStMan', ['DATA', MODEL], spec=tiles(4, 6, 7)");
}

#[test]
#[ignore = "needs strace and WTILE_PYTHON"]
fn w1_replacing_undefined_cells_may_stop_at_any_call() {
    sweep_beside_casacore("columns=[MODEL, 'CORRECTED_DATA'], filled=slice(0)");
}

#[test]
#[ignore = "needs strace and WTILE_PYTHON"]
fn w1_copying_a_manager_may_stop_at_any_call() {
    sweep_beside_casacore("'IncrementalStMan', ['TIME', MODEL, 'DATA']");
}

#[test]
#[ignore = "needs strace and WTILE_PYTHON"]
fn w1_all_space_is_claimed_before_a_value_is_predicted() {
    let (folder, prediction) = prepared();
    folder.python("outdate_row_count('before.ms'); select('before.ms', 'a.ms', range(60))");
    let command = format!("{} --backend cpu", prediction.command);
    let (output, calls) = traced(&folder, &command, &["--trace=fallocate,pwrite64".into()]);
    assert!(output.status.success(), "{output:?}");
    let first_cells = calls
        .lines()
        .position(|its| its.contains("pwrite64") && its.contains("_TSM"));
    let mut later = calls.lines().skip(first_cells.unwrap());
    assert_eq!(later.find(|call| call.contains("fallocate")), None);
}

#[test]
#[ignore = "needs strace"]
fn w1_a_stopped_simulation_leaves_nothing_under_its_name() {
    let command = "simulate --steps 1 --channels 1";
    let stops = stops(&Folder::new(), command, false);
    // The subtables repeat the same calls many times, so a sample will do.
    let is_sampled = |stop: &&Stop| stop.count <= 3 || stop.count.is_multiple_of(16);
    let chosen = Vec::from_iter(
        stops
            .iter()
            .filter(is_sampled)
            .filter(|stop| !stop.removes()),
    );
    assert!(chosen.iter().any(|stop| stop.call.starts_with("rename")));
    for stop in &chosen {
        println!("{stop:?}");
        let folder = Folder::new();
        let (output, _) = traced(&folder, command, &stop.options(DISK_FULL));
        refused(output, &["No space left"]);
        assert_eq!(names_in(&folder.path(""), ""), ["calls"]);
        let (output, _) = traced(&folder, command, &stop.options(KILL));
        assert_eq!(output.status.signal(), Some(9));
        assert!(!folder.path("a.ms").exists());
    }
    println!("{} stops", 2 * chosen.len());
}
