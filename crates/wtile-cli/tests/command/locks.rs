//! Sets that casacore has open in another process.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};
use std::thread::{scope, sleep};
use std::time::Duration;

use wtile_io::measurement_set::{MeasurementSet, ModelColumns};

use crate::image::natural;
use crate::partial::{ALL_CHANNELS, Prediction, model_or_zeros};
use crate::support::{Folder, assert_same_column, assert_same_image};
use crate::synthetic::{GRID, Synthetic};

/// Waits for the word to go on.
const IDLE: &str = "input()";
/// The same, but it keeps reading and computing. TaQL notices others that wait, as `getcell` does not.
const ACTIVE: &str = "while not readable([0], [], [], 0)[0]:
    tables.taql('select from $table where sum(sqrt(array(ANTENNA2, [2000000]))) > 0')";

/// A Python process that has a.ms open as `table`.
struct Other {
    child: Child,
    lines: BufReader<ChildStdout>,
}

impl Other {
    /// Returns when it has read the model column. It then runs `script`.
    fn open(folder: &Folder, options: &str, script: &str) -> Self {
        let script = format!(
            "from select import select as readable
table = tables.table('a.ms', ack=False, {options})
if table.lockoptions()['option'] == 'user':
    table.lock(write=table.iswritable())
table.getcol(MODEL)
if table.iswritable():
    table.putcol('TIME', table.getcol('TIME'))
if table.lockoptions()['option'] == 'user':
    table.unlock()
print()
{script}"
        );
        let mut command = folder.python_command(&script);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap());
        let mut other = Self { child, lines };
        other.line();
        other
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        assert!(self.lines.read_line(&mut line).unwrap() > 0);
        line.trim_end().to_owned()
    }

    fn go_on(&mut self) {
        writeln!(self.child.stdin.as_ref().unwrap()).unwrap();
    }

    fn finish(mut self) {
        self.go_on();
        assert!(self.child.wait().unwrap().success());
    }

    fn name(&self) -> String {
        format!("process {}", self.child.id())
    }
}

const IN_PLACE: &str = "'TiledShapeStMan'";
const REPLACED: &str = "'StandardStMan'";

/// a.ms with an old model column, and its copy before.ms.
fn prepared(storage: &str) -> (Folder, String) {
    let (folder, set) = (Folder::new(), Synthetic::plain());
    set.write(&folder.path("a.ms"));
    folder.python(&format!("store('a.ms', {storage})"));
    folder.copy("a.ms", "before.ms");
    let command = Prediction::new(&folder, &set, ALL_CHANNELS).command;
    (folder, format!("{command} a.ms"))
}

/// Each case waits for seconds, so they do that side by side.
fn side_by_side<T: Send>(cases: impl IntoIterator<Item = T>, test: impl Fn(T) + Sync) {
    let test = &test;
    scope(|scope| {
        cases
            .into_iter()
            .for_each(|case| drop(scope.spawn(move || test(case))))
    });
}

#[test]
#[ignore = "needs WTILE_PYTHON"]
fn w2_a_process_that_keeps_the_set_is_named() {
    let image = natural("a.ms");
    let cases = [
        (IN_PLACE, "lockoptions='auto'", IDLE, None, "has locked it"),
        (
            IN_PLACE,
            "lockoptions='permanent'",
            IDLE,
            None,
            "has locked it",
        ),
        (IN_PLACE, "readonly=False", IDLE, None, "has locked it"),
        (REPLACED, "lockoptions='user'", IDLE, None, "has it open"),
        (
            IN_PLACE,
            "readonly=False, lockoptions='permanent'",
            IDLE,
            Some(&image),
            "for writing",
        ),
    ];
    side_by_side(cases, |(storage, options, script, command, activity)| {
        let (folder, predict) = prepared(storage);
        let old = model_or_zeros(&folder, "a.ms");
        let other = Other::open(&folder, options, script);
        folder.refuses(
            command.unwrap_or(&predict),
            &["a.ms", &other.name(), activity],
        );
        other.finish();
        assert_eq!(model_or_zeros(&folder, "a.ms"), old);
        folder.python("assert_whole('a.ms', 'before.ms'); assert_no_orphans('a.ms')");
    });
}

#[test]
#[ignore = "needs WTILE_PYTHON"]
fn w2_a_process_that_lets_go_then_sees_the_new_values() {
    let cases = [
        ("lockoptions='auto'", ACTIVE),
        ("readonly=False, lockoptions='auto'", ACTIVE),
        ("lockoptions='user'", "input(); table.lock(write=False)"),
    ];
    side_by_side(cases, |(options, script)| {
        let (folder, predict) = prepared(IN_PLACE);
        let script = format!("{script}\ntable.getcol(MODEL).tofile('seen.bin')");
        let other = Other::open(&folder, options, &script);
        folder.run(&predict);
        other.finish();
        let values =
            |file| bytemuck::pod_collect_to_vec(&std::fs::read(folder.path(file)).unwrap());
        assert_same_column(&values("seen.bin"), &values("predicted.bin"));
        folder.python("assert_predicted('a.ms', 'before.ms')");
    });
}

#[test]
#[ignore = "needs WTILE_PYTHON"]
fn w2_a_command_waits_until_the_other_process_has_gone() {
    let (folder, predict) = prepared(REPLACED);
    for (options, command) in [("readonly=False", natural("a.ms")), ("", predict)] {
        let other = Other::open(&folder, options, IDLE);
        scope(|scope| {
            let running = scope.spawn(|| folder.run(&command));
            // The lock file starts with the number of those who wait.
            while std::fs::read(folder.path("a.ms/table.lock")).unwrap()[..4] == [0; 4] {
                assert!(!running.is_finished());
                sleep(Duration::from_millis(10));
            }
            other.finish();
        });
    }
    let expected = Synthetic::plain().dirty(&GRID, 0, |_, _| true);
    assert_same_image(&folder.image("x-dirty.fits"), &expected);
    folder.python("assert_predicted('a.ms', 'before.ms')");
}

#[test]
#[ignore = "needs WTILE_PYTHON"]
fn an_image_is_made_beside_a_reader() {
    let (folder, _) = prepared(IN_PLACE);
    let other = Other::open(&folder, "lockoptions='permanent'", IDLE);
    folder.run(&natural("a.ms"));
    other.finish();
}

#[test]
#[ignore = "needs WTILE_PYTHON"]
fn w2_casacore_gets_no_lock_while_a_column_is_written() {
    let (folder, _) = prepared(IN_PLACE);
    let script = "for _ in range(2):
    input()
    for write in False, True:
        table.lock(write, nattempts=1)
        print(table.haslock(write), end=' ')
        table.unlock()
    print()
input()";
    let mut other = Other::open(&folder, "readonly=False, lockoptions='user'", script);
    let set = MeasurementSet::open(&folder.path("a.ms")).unwrap();
    let columns = ModelColumns::open(vec![&set], "MODEL_DATA", |_, _| true).unwrap();
    // Closing another handle of the lock file must not end the lock.
    drop(columns.reader(0).unwrap());
    other.go_on();
    assert_eq!(other.line(), "False False");
    columns.finish().unwrap();
    other.go_on();
    assert_eq!(other.line(), "True True");
    other.finish();
}
