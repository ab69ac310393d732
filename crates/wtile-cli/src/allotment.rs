//! A rank's GPU, and its part of the memory of the card and the host.

use anyhow::{Result, ensure};

use crate::ranks::Ranks;
use crate::units::{self, show_bytes};

/// The share of the free host memory that a run takes by default.
const HOST_SHARE: f64 = 0.8;
/// The share of a card's memory that several ranks divide by default.
const CARD_SHARE: f64 = 0.9;
/// The program itself, and the rows and blocks in flight.
const PROGRAM_BYTES: u64 = 48 << 20;

#[derive(Debug, clap::Args)]
pub struct AllotmentArgs {
    /// The number of the GPU [default: 0; the ranks of a host take the GPUs in turn]
    #[arg(long, value_name = "N")]
    device: Option<usize>,
    /// The most memory to use on a GPU, such as 16G [default: 90% of what is free]
    #[arg(long, value_name = "BYTES", value_parser = units::bytes)]
    gpu_memory: Option<u64>,
    /// The most memory to use on a host, such as 64G [default: 80% of what is free]
    #[arg(long, value_name = "BYTES", value_parser = units::bytes)]
    host_memory: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Allotment {
    pub device: usize,
    pub device_memory: Option<u64>,
    pub host_memory: u64,
    host_ranks: usize,
}

/// What one rank sees of its host.
#[derive(Debug, serde::Serialize, serde::Deserialize)]
struct View {
    free_memory: u64,
    /// The name that each of its GPUs has on the host, and its memory.
    cards: Vec<(String, u64)>,
}

impl AllotmentArgs {
    pub fn allot(&self, world: &Ranks, backend: wtile::Backend) -> Result<Allotment> {
        let host = world.on_host();
        let view = View {
            free_memory: wtile::free_host_memory(),
            cards: match backend {
                wtile::Backend::Cpu => Vec::new(),
                _ => cards(),
            },
        };
        Ok(self.divide(&host.gather(&view)?, host.rank()))
    }

    fn divide(&self, views: &[View], rank: usize) -> Allotment {
        let device = |rank: usize| self.device.unwrap_or(rank % views[rank].cards.len().max(1));
        let card = |rank: usize| views[rank].cards.get(device(rank));
        let sharers = (0..views.len()).filter(|&other| card(other) == card(rank));
        let sharers = sharers.count() as u64;
        // A rank that is alone on its card leaves the default to the gridder, which sees what is free.
        let whole_card = card(rank)
            .filter(|_| sharers > 1)
            .map(|&(_, memory)| (memory as f64 * CARD_SHARE) as u64);
        let free = (views.iter().map(|view| view.free_memory)).fold(u64::MAX, u64::min);
        let whole_host = (self.host_memory).unwrap_or((free as f64 * HOST_SHARE) as u64);
        Allotment {
            device: device(rank),
            device_memory: self.gpu_memory.or(whole_card).map(|bytes| bytes / sharers),
            host_memory: whole_host / views.len() as u64,
            host_ranks: views.len(),
        }
    }
}

/// None where no GPU can be used. The gridder says why.
#[cfg(feature = "cuda")]
fn cards() -> Vec<(String, u64)> {
    // A scheduler may show each rank other cards, which CUDA then numbers from zero.
    let visible = std::env::var("CUDA_VISIBLE_DEVICES").ok();
    let card = |device: wtile::DeviceInfo| {
        let name = (visible.as_ref()).and_then(|list| list.split(',').nth(device.index));
        let name = name.map_or(device.index.to_string(), str::to_owned);
        (name, device.memory)
    };
    wtile::devices().into_iter().flatten().map(card).collect()
}

#[cfg(not(feature = "cuda"))]
fn cards() -> Vec<(String, u64)> {
    Vec::new()
}

impl Allotment {
    /// What the command holds with `image_bytes` of images and weights, if the rank has room.
    pub fn hold(&self, image_bytes: u64) -> Result<u64> {
        let held = PROGRAM_BYTES + image_bytes;
        ensure!(
            held < self.host_memory,
            "the images and weights alone need {} of host memory, and the limit is {}; raise --host-memory or make the image smaller",
            show_bytes(held),
            self.host_limit()
        );
        Ok(held)
    }

    pub fn host_limit(&self) -> String {
        let bytes = show_bytes(self.host_memory);
        match self.host_ranks {
            1 => bytes,
            ranks => format!("{bytes} for each of this host's {ranks} ranks"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEFAULTS: AllotmentArgs = AllotmentArgs {
        device: None,
        gpu_memory: None,
        host_memory: None,
    };

    /// Each rank's device, GPU memory and host memory, when it sees the cards with these names.
    fn allotted(args: &AllotmentArgs, seen: &[&str]) -> Vec<(usize, Option<u64>, u64)> {
        let view = |names: &&str| View {
            free_memory: 3000,
            cards: names.chars().map(|name| (name.into(), 1000)).collect(),
        };
        let views = Vec::from_iter(seen.iter().map(view));
        let all = (0..views.len()).map(|rank| args.divide(&views, rank));
        all.map(|its| (its.device, its.device_memory, its.host_memory))
            .collect()
    }

    #[test]
    fn ranks_take_cards_in_turn_and_divide_what_they_share() {
        assert_eq!(allotted(&DEFAULTS, &["01"]), [(0, None, 2400)]);
        assert_eq!(allotted(&DEFAULTS, &["", ""]), [(0, None, 1200); 2]);
        assert_eq!(allotted(&DEFAULTS, &["0", "1"]), [(0, None, 1200); 2]);
        assert_eq!(
            allotted(&DEFAULTS, &["01"; 3]),
            [(0, Some(450), 800), (1, None, 800), (0, Some(450), 800)]
        );
    }

    #[test]
    fn stated_budgets_are_those_of_the_card_and_the_host() {
        let args = AllotmentArgs {
            device: Some(1),
            gpu_memory: Some(600),
            host_memory: Some(900),
        };
        assert_eq!(allotted(&args, &["01"; 3]), [(1, Some(200), 300); 3]);
    }
}
