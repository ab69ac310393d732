//! Divides the ranks into teams, each with some whole items of a run: output channels, or sets.

use std::ops::Range;

use crate::ranks::Ranks;

/// This rank's team.
pub struct Team {
    pub ranks: Ranks,
    pub items: Range<usize>,
}

impl Team {
    /// `samples` has the size of each item. There are as many teams as leave no rank more than
    /// `slack` times an even share.
    pub fn form(world: &Ranks, samples: &[u64], slack: f64) -> Self {
        let teams = divide(samples, world.count(), slack);
        let mut by_rank = teams
            .iter()
            .flat_map(|team| std::iter::repeat_n(&team.items, team.ranks));
        let items = by_rank.nth(world.rank()).expect("every rank has a team");
        Self {
            ranks: world.split(items.start),
            items: items.clone(),
        }
    }
}

#[derive(Debug)]
struct Planned {
    items: Range<usize>,
    samples: u64,
    ranks: usize,
}

impl Planned {
    fn per_rank(&self) -> f64 {
        self.samples as f64 / self.ranks as f64
    }
}

fn divide(samples: &[u64], ranks: usize, slack: f64) -> Vec<Planned> {
    let limit = slack * samples.iter().sum::<u64>() as f64 / ranks as f64;
    (2..=ranks.min(samples.len()))
        .rev()
        .map(|count| at_most(count, samples, ranks))
        .find(|teams| teams.iter().all(|team| team.per_rank() <= limit))
        .unwrap_or_else(|| at_most(1, samples, ranks))
}

/// Cuts the samples into `count` equal stretches. An item goes to the one that holds its middle.
fn at_most(count: usize, samples: &[u64], ranks: usize) -> Vec<Planned> {
    let total = samples.iter().sum::<u64>().max(1);
    let (mut teams, mut before, mut last) = (Vec::<Planned>::new(), 0, None);
    for (item, &size) in samples.iter().enumerate() {
        let stretch = ((before + size / 2) * count as u64 / total).min(count as u64 - 1);
        before += size;
        match teams.last_mut().filter(|_| last == Some(stretch)) {
            Some(team) => (team.items.end, team.samples) = (item + 1, team.samples + size),
            None => teams.push(Planned {
                items: item..item + 1,
                samples: size,
                ranks: 1,
            }),
        }
        last = Some(stretch);
    }
    for _ in teams.len()..ranks {
        let busiest = (teams.iter_mut()).max_by(|a, b| a.per_rank().total_cmp(&b.per_rank()));
        busiest.expect("there is an item").ranks += 1;
    }
    teams
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape(samples: &[u64], ranks: usize) -> Vec<[usize; 2]> {
        let teams = divide(samples, ranks, 1.1);
        Vec::from_iter(teams.iter().map(|team| [team.items.len(), team.ranks]))
    }

    #[test]
    fn items_stay_whole_where_that_is_balanced() {
        assert_eq!(shape(&[100; 6], 1), [[6, 1]]);
        assert_eq!(shape(&[100; 6], 3), [[2, 1]; 3]);
        assert_eq!(shape(&[100; 6], 4), [[3, 2]; 2]);
        assert_eq!(shape(&[100; 6], 12), [[1, 2]; 6]);
        assert_eq!(shape(&[100; 3], 2), [[3, 2]]);
        assert_eq!(shape(&[300, 100], 4), [[1, 3], [1, 1]]);
    }

    #[test]
    fn every_item_and_rank_has_one_team_within_the_slack() {
        let sizes = [1, 7_000_000_000, 40, 3_000_000_000, 900_000_000, 5, 1, 1];
        for (items, ranks) in (1..=8).flat_map(|items| (1..70).map(move |ranks| (items, ranks))) {
            let teams = divide(&sizes[..items], ranks, 1.1);
            let even = sizes[..items].iter().sum::<u64>() as f64 / ranks as f64;
            let covered = teams.iter().flat_map(|team| team.items.clone());
            assert!(covered.eq(0..items));
            assert_eq!(teams.iter().map(|team| team.ranks).sum::<usize>(), ranks);
            assert!(teams.iter().all(|team| team.per_rank() <= 1.1 * even));
        }
    }
}
