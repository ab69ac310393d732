//! Sorts of row numbers that make no comparisons.

use std::sync::atomic::{AtomicU32, Ordering};

use rayon::prelude::*;

/// Numbers from zero up, sorted by class.
pub(super) struct Classified {
    /// Atomic only so that threads can fill it in any order.
    numbers: Vec<AtomicU32>,
    /// The position at which each class begins.
    starts: Vec<u32>,
}

impl Classified {
    /// `class_of` gives each of `count` numbers one of the `classes`.
    pub fn new(count: usize, classes: usize, class_of: impl Fn(usize) -> usize + Sync) -> Self {
        // Each stretch has a count for every class, so none is shorter than that.
        let length = count.div_ceil(rayon::current_num_threads()).max(classes);
        let stretches = (0..count).into_par_iter().step_by(length).map(|first| {
            let numbers = first..count.min(first + length);
            let own: Vec<u32> = numbers.map(|number| class_of(number) as u32).collect();
            let mut counts = vec![0u32; classes];
            own.iter().for_each(|&class| counts[class as usize] += 1);
            (first, own, counts)
        });
        let mut stretches: Vec<_> = stretches.collect();
        let (mut starts, mut position) = (Vec::with_capacity(classes), 0);
        for class in 0..classes {
            starts.push(position);
            for (.., counts) in &mut stretches {
                position += std::mem::replace(&mut counts[class], position);
            }
        }
        let numbers: Vec<AtomicU32> = bytemuck::zeroed_vec(count);
        stretches
            .into_par_iter()
            .for_each(|(first, own, mut next)| {
                for (number, class) in (first as u32..).zip(own) {
                    numbers[next[class as usize] as usize].store(number, Ordering::Relaxed);
                    next[class as usize] += 1;
                }
            });
        Self { numbers, starts }
    }

    #[inline]
    pub fn number(&self, position: usize) -> usize {
        self.numbers[position].load(Ordering::Relaxed) as usize
    }

    pub fn class(&self, position: usize) -> usize {
        self.starts
            .partition_point(|&start| start as usize <= position)
            - 1
    }

    /// The numbers at these positions, ascending.
    pub fn ascending(&self, positions: std::ops::Range<usize>) -> impl Iterator<Item = usize> {
        let mut present = vec![0u64; self.numbers.len().div_ceil(64)];
        for number in positions.map(|position| self.number(position)) {
            present[number / 64] |= 1 << (number % 64);
        }
        present
            .into_iter()
            .enumerate()
            .flat_map(|(word, mut bits)| {
                (0..bits.count_ones()).map(move |_| {
                    let lowest = bits.trailing_zeros() as usize;
                    bits &= bits - 1;
                    64 * word + lowest
                })
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_come_by_class_and_any_stretch_comes_ascending() {
        let class_of = |number: usize| number * number % 11;
        let sorted = Classified::new(1000, 12, class_of);
        let mut expected: Vec<usize> = (0..1000).collect();
        expected.sort_by_key(|&number| class_of(number));
        for (position, &number) in expected.iter().enumerate() {
            assert_eq!(
                (sorted.number(position), sorted.class(position)),
                (number, class_of(number))
            );
        }
        expected[130..700].sort();
        assert!(
            sorted
                .ascending(130..700)
                .eq(expected[130..700].iter().copied())
        );
    }
}
