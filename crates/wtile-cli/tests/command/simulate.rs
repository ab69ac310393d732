//! `wtile simulate` and `wtile demo`.

use wtile_io::measurement_set::{MeasurementSet, RowReader};

use crate::support::Folder;

#[test]
fn a_polarised_source_comes_back_in_its_pixel() {
    for feeds in ["linear", "circular"] {
        let folder = Folder::new();
        folder.run(&format!("simulate a.ms --feeds {feeds} --steps 4 --channels 3 --source 20asec,-8asec,2,0.5,-0.25,0.125"));
        folder.run("image --size 64 64 --scale 2asec --pol iquv --name x a.ms");
        for (name, flux) in [("I", 2.0), ("Q", 0.5), ("U", -0.25), ("V", 0.125)] {
            let found = folder.image(&format!("x-{name}-dirty.fits"))[[28, 22]];
            assert!((found / flux - 1.0).abs() < 1e-3, "{feeds} {name}: {found}");
        }
    }
}

#[test]
fn a_layout_gives_the_baselines_of_its_geometry() {
    let folder = Folder::new();
    // On the equator at longitude 0, x is up, y is east and z is north.
    std::fs::write(
        folder.path("pair.csv"),
        "name,x,y,z\na,6378137,0,0\nb,6378137,100,30\n",
    )
    .unwrap();
    for (hours, expected) in [(0, [100.0, 30.0, 0.0]), (6, [0.0, 30.0, -100.0])] {
        folder.run(&format!("simulate {hours}.ms --layout pair.csv --steps 1 --dec 0 --ra 03h00m00s --hour-angle {hours}"));
        let set = MeasurementSet::open(&folder.path(&format!("{hours}.ms"))).unwrap();
        let uvw = RowReader::open(&set).unwrap().rows(0..1).unwrap()[0].uvw;
        assert!(
            uvw.iter()
                .zip(expected)
                .all(|(found, expected)| (found - expected).abs() < 1e-6),
            "{uvw:?}"
        );
    }
    folder.refuses("simulate 0.ms", &["exists already"]);
}

#[test]
fn noise_has_the_asked_strength_and_follows_the_seed() {
    let folder = Folder::new();
    let noise = |name: &str, seed: u32| {
        folder.run(&format!(
            "simulate {name} --steps 2 --source 0,0,0 --noise 3 --seed {seed}"
        ));
        folder.column(name, "DATA")
    };
    let values = noise("a.ms", 1);
    let variance = values
        .iter()
        .map(|value| f64::from(value.norm_sqr()))
        .sum::<f64>()
        / (2 * values.len()) as f64;
    assert!((variance.sqrt() - 3.0).abs() < 0.03, "{variance}");
    assert!(noise("b.ms", 1) == values && noise("c.ms", 2) != values);
}

#[test]
fn the_demo_recovers_its_sources() {
    let text = Folder::new().run("demo");
    let numbers = |line: &str| {
        line.split_whitespace()
            .map(str::parse)
            .collect::<Result<Vec<f64>, _>>()
            .ok()
    };
    let rows: Vec<_> = text
        .lines()
        .filter_map(numbers)
        .filter(|row| row.len() == 4)
        .collect();
    assert_eq!(rows.len(), 5, "{text}");
    assert!(
        rows.iter().all(|row| (row[3] / row[2] - 1.0).abs() < 0.01),
        "{text}"
    );
    assert!(
        text.contains("backend") && text.contains("samples each second"),
        "{text}"
    );
}
