//! Keeps the tables of the latest bands, since fitting them takes longer than a small call does.

use std::sync::Arc;

use super::Compression;

/// Bands share their tables if their channels lie alike within this share of their widths.
const SAME_POSITION: f64 = 1e-11;
/// The most tables, so that a search among small ones stays short.
const MAX_TABLES: usize = 256;

/// The latest first. Evenly spaced bands of one length all share theirs.
#[derive(Default)]
pub(crate) struct Cache(Vec<Arc<Compression>>);

impl Cache {
    /// The most memory that it holds: enough for two of the longest bands.
    pub const BYTES: usize = 12 << 20;

    /// The tables for ascending `frequencies`. `epsilon` is the same in every call.
    pub fn get(&mut self, frequencies: &[f64], epsilon: f64) -> Arc<Compression> {
        let (lowest, last) = (frequencies[0], frequencies.len() - 1);
        let width = (frequencies[last] - lowest).max(f64::MIN_POSITIVE);
        let position = |hz: &f64| (hz - lowest) / width - 0.5;
        let mut positions: Vec<f64> = frequencies.iter().map(position).collect();
        // Channels must reach the last knot, even in a band of no width.
        positions[last] = 0.5;
        let serves = |known: &Arc<Compression>| {
            let mut pairs = known.channels().iter().zip(&positions);
            known.channels().len() == positions.len()
                && pairs.all(|(a, b)| (a - b).abs() <= SAME_POSITION)
        };
        match self.0.iter().position(serves) {
            Some(index) => self.0[..=index].rotate_right(1),
            None => self.insert(Compression::new(positions, epsilon)),
        }
        self.0[0].clone()
    }

    fn insert(&mut self, tables: Compression) {
        let mut bytes = tables.bytes();
        self.0.truncate(MAX_TABLES - 1);
        self.0.retain(|older| {
            bytes += older.bytes();
            bytes <= Self::BYTES
        });
        self.0.insert(0, Arc::new(tables));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn band(first: f64, step: f64, channels: u32) -> Vec<f64> {
        (0..channels).map(|c| first + step * f64::from(c)).collect()
    }

    #[test]
    fn bands_share_their_tables_only_if_their_channels_lie_alike() {
        let mut cache = Cache::default();
        let tables = cache.get(&band(1.4e9, 835_937.5, 64), 1e-4);
        let mut moved = band(1.2e8, 12_207.031_25, 64);
        assert!(Arc::ptr_eq(&tables, &cache.get(&moved, 1e-4)));
        moved[7] += 1.0;
        assert!(!Arc::ptr_eq(&tables, &cache.get(&moved, 1e-4)));
    }

    #[test]
    fn it_keeps_many_short_bands_and_few_long_ones() {
        let mut cache = Cache::default();
        let mut get = |channels| cache.get(&band(1e8, 1e4, channels), 1e-4);
        let short: Vec<_> = (250..260).map(&mut get).collect();
        for (channels, tables) in (250..).zip(&short) {
            assert!(Arc::ptr_eq(tables, &get(channels)));
        }
        (2040..2048).map(get).for_each(drop);
        assert!(cache.0.iter().map(|tables| tables.bytes()).sum::<usize>() <= Cache::BYTES);
    }
}
