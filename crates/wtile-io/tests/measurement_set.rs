//! Writing sets and reading them back.

use std::path::Path;

use ndarray::s;
use num_complex::Complex32;
use wtile_io::Direction;
use wtile_io::layout::Antenna;
use wtile_io::measurement_set::{
    Block, MeasurementSet, ModelColumns, NewRows, NewSet, Row, RowReader, Samples, SetWriter,
    Window,
};
use wtile_tables::{Column, Kind, NewTable, Table, Value};

const ROWS: u64 = 12;

fn window(index: usize, channels: usize) -> Window {
    Window {
        spectral_window: index,
        frequencies: (0..channels).map(|channel| 1e8 + channel as f64).collect(),
        widths: vec![1.0; channels],
        correlations: vec![9, 12],
    }
}

fn row(number: u64) -> Row {
    let (time, window) = (number as f64, number as usize % 2);
    Row {
        number,
        field: 0,
        window,
        antennas: [0, 1],
        time,
        uvw: [time, 2.0, 3.0],
    }
}

/// Two interleaved windows. Sample `i` of row `r` is r + i·j, has weight i + 1, and is flagged if i = r.
fn create(path: &Path, channels: [usize; 2]) -> MeasurementSet {
    let antenna = Antenna {
        name: "a".into(),
        position: [6.4e6, 0.0, 0.0],
        diameter: 9.0,
    };
    let windows = [window(0, channels[0]), window(1, channels[1])];
    let set = NewSet {
        telescope: "test",
        antennas: &[antenna.clone(), antenna],
        fields: &[("target", Direction { ra: 1.0, dec: 0.5 })],
        windows: &windows,
        times: 0.0..12.0,
        step: 1.0,
        runs: &Vec::from_iter((0..ROWS).map(|number| (1, row(number).window))),
    };
    let writer = SetWriter::create(path, &set).unwrap();
    for row in (0..ROWS).map(row) {
        let samples = || 0..channels[row.window] * 2;
        let new = NewRows {
            rows: &[row],
            data: &Vec::from_iter(samples().map(|i| Complex32::new(row.number as f32, i as f32))),
            weights: &Vec::from_iter(samples().map(|i| i as f32 + 1.0)),
            flags: &Vec::from_iter(samples().map(|i| i as u64 == row.number)),
        };
        writer.write(new).unwrap();
    }
    writer.finish().unwrap();
    let set = MeasurementSet::open(path).unwrap();
    assert_eq!(set.windows, windows);
    set
}

/// The set's main columns but WEIGHT_SPECTRUM, all in one `StandardStMan`.
fn main_table(set: &MeasurementSet) -> NewTable {
    let (old, mut new) = (Table::open(&set.path).unwrap(), NewTable::new(ROWS));
    new.keywords = old.keywords().clone();
    for column in (old.columns().iter()).filter(|column| column.name != "WEIGHT_SPECTRUM") {
        let name = &column.name;
        new.add_column(match column.axes.unwrap() {
            0 => Column::fixed(name, column.kind, &[]),
            axes => Column::varying(name, column.kind, axes),
        });
        for row in 0..ROWS {
            if let Some(cell) = old.cell(name, row).unwrap() {
                new.put(name, row, cell);
            }
        }
    }
    new
}

fn replace_main_table(set: &MeasurementSet, table: NewTable) {
    let other = set.path.with_extension("other");
    table.create(&other).unwrap();
    for file in std::fs::read_dir(other).unwrap().flatten() {
        std::fs::rename(file.path(), set.path.join(file.file_name())).unwrap();
    }
}

fn open_model<'a>(set: &'a MeasurementSet, name: &'a str) -> wtile_io::Result<ModelColumns<'a>> {
    ModelColumns::open(vec![set], name, |_, _| false)
}

fn samples(reader: &RowReader, block: &Block) -> Samples {
    let mut samples = Samples::default();
    reader.read_samples("DATA", block, &mut samples).unwrap();
    samples
}

#[test]
fn a_new_set_reads_back_in_any_part() {
    for channels in [[4, 4], [3, 4]] {
        let folder = tempfile::tempdir().unwrap();
        let set = create(&folder.path().join("é set.ms/"), channels);
        assert_eq!(set.fields[0].centre, Direction { ra: 1.0, dec: 0.5 });
        assert_eq!(
            (set.rows, set.diameters.len(), &set.telescope[..]),
            (ROWS, 2, "test")
        );

        let reader = RowReader::open(&set).unwrap();
        assert_eq!(reader.rows(3..9).unwrap(), Vec::from_iter((3..9).map(row)));
        for channels in [0..4, 1..3] {
            let block = Block {
                window: &set.windows[1],
                rows: &[1, 3, 5, 11],
                channels,
            };
            let samples = samples(&reader, &block);
            assert_eq!(samples.data().shape(), block.shape());
            for (at @ (row, channel, correlation), &value) in samples.data().indexed_iter() {
                let (number, i) = (
                    block.rows[row],
                    (block.channels.start + channel) * 2 + correlation,
                );
                assert_eq!(value, Complex32::new(number as f32, i as f32));
                assert_eq!(
                    (samples.weights()[at], samples.flags()[at]),
                    (i as f32 + 1.0, i as u64 == number)
                );
            }
        }
        assert!(
            reader
                .rows(0..ROWS + 1)
                .unwrap_err()
                .to_string()
                .contains("no row 12")
        );
    }
}

#[test]
fn weight_stands_in_for_undefined_spectra_and_flag_row_is_honoured() {
    let folder = tempfile::tempdir().unwrap();
    let set = create(&folder.path().join("a.ms"), [3, 3]);
    let mut table = main_table(&set);
    table.add_column(Column::varying("WEIGHT_SPECTRUM", Kind::F32, 2));
    table.put("WEIGHT_SPECTRUM", 8, Value::array(&[3, 2], &[7f32; 6]));
    table.put("FLAG_ROW", 10, true);
    replace_main_table(&set, table);

    let reader = RowReader::open(&set).unwrap();
    let block = Block {
        window: &set.windows[0],
        rows: &[6, 8, 10],
        channels: 0..3,
    };
    let samples = samples(&reader, &block);
    assert_eq!(
        samples.weights().slice(s![.., 2, 1]).to_vec(),
        [2.0, 7.0, 2.0]
    );
    assert_eq!(
        samples.flags().slice(s![.., 2, 1]).to_vec(),
        [false, false, true]
    );
}

#[test]
fn a_new_model_column_holds_zeros_where_nothing_was_written() {
    for channels in [[4, 4], [3, 4]] {
        let folder = tempfile::tempdir().unwrap();
        let set = create(&folder.path().join("a.ms"), channels);
        let column = open_model(&set, "MODEL_DATA").unwrap();
        let part = Block {
            window: &set.windows[1],
            rows: &[3],
            channels: 1..2,
        };
        column.write(0, &part, &[Complex32::I; 2]).unwrap();
        column.finish().unwrap();

        let table = Table::open(&set.path).unwrap();
        for number in 0..ROWS {
            let mut expected = vec![Complex32::ZERO; channels[number as usize % 2] * 2];
            if number == 3 {
                expected[2..4].fill(Complex32::I);
            }
            assert_eq!(
                table.read_cell::<Complex32>("MODEL_DATA", number).unwrap(),
                expected
            );
        }
    }
}

#[test]
fn w1_an_abandoned_write_claims_no_space_in_a_shared_file() {
    let folder = tempfile::tempdir().unwrap();
    let set = create(&folder.path().join("a.ms"), [4, 4]);
    let (mut table, kept) = (main_table(&set), [Complex32::ONE; 8]);
    table.add_column(Column::varying("MODEL_DATA", Kind::Complex32, 2));
    table.put("MODEL_DATA", 5, Value::array(&[4, 2], &kept));
    replace_main_table(&set, table);

    let shared = || std::fs::read(set.path.join("table.f0i")).unwrap();
    let before = shared();
    let column = open_model(&set, "MODEL_DATA").unwrap();
    let block = Block {
        window: &set.windows[1],
        rows: &[3],
        channels: 0..4,
    };
    column.write(0, &block, &[Complex32::I; 8]).unwrap();
    assert_eq!(shared(), before);
    column.finish().unwrap();
    let table = Table::open(&set.path).unwrap();
    let cell = |row| table.read_cell::<Complex32>("MODEL_DATA", row).unwrap();
    assert_eq!([cell(3), cell(5)], [[Complex32::I; 8], kept]);
}

#[test]
fn nothing_that_exists_is_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let set = create(&folder.path().join("a.ms"), [1, 1]);
    let refusal = open_model(&set, "FLAG").err().unwrap();
    assert!(refusal.to_string().contains("does not hold visibilities"));
    let again = NewSet {
        telescope: "",
        antennas: &[],
        fields: &[],
        windows: &set.windows,
        times: 0.0..1.0,
        step: 1.0,
        runs: &[],
    };
    assert!(
        SetWriter::create(&set.path, &again)
            .err()
            .unwrap()
            .to_string()
            .contains("exists already")
    );
}

#[test]
fn threads_may_read_one_set_at_once() {
    let folder = tempfile::tempdir().unwrap();
    let set = create(&folder.path().join("a.ms"), [4, 4]);
    std::thread::scope(|scope| {
        for number in [0, 2, 4, 6] {
            let set = &set;
            scope.spawn(move || {
                for _ in 0..50 {
                    let block = Block {
                        window: &set.windows[0],
                        rows: &[number],
                        channels: 0..4,
                    };
                    let reader = RowReader::open(set).unwrap();
                    assert_eq!(samples(&reader, &block).data()[[0, 0, 0]].re, number as f32);
                }
            });
        }
    });
}
