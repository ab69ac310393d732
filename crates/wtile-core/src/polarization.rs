//! How correlations become image planes.
//!
//! The gridder works on *lanes*. With no A-terms or scalar ones a lane is already an output plane.
//! Other A-terms treat correlations differently, so there a lane is one correlation, and the
//! [`MixTerm`]s turn lanes into planes inside each subgrid.

use std::fmt;

use crate::aterm::JonesKind;
use crate::{Complex32, Error, Result};

/// One entry of the data's correlation axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Correlation {
    /// Data that are Stokes I already. Such data keep their own weights.
    StokesI,
    StokesQ,
    StokesU,
    StokesV,
    RR,
    RL,
    LR,
    LL,
    XX,
    XY,
    YX,
    YY,
}

impl Correlation {
    /// The four correlations of linear feeds, in the usual order.
    pub const LINEAR: [Self; 4] = [Self::XX, Self::XY, Self::YX, Self::YY];
    /// The four correlations of circular feeds, in the usual order.
    pub const CIRCULAR: [Self; 4] = [Self::RR, Self::RL, Self::LR, Self::LL];

    /// Data that are the four Stokes parameters already.
    pub const STOKES: [Self; 4] = [Self::StokesI, Self::StokesQ, Self::StokesU, Self::StokesV];

    /// The correlation with this CORR_TYPE code of a Measurement Set.
    pub fn from_corr_type(code: i32) -> Option<Self> {
        match code {
            1..=4 => Some(Self::STOKES[code as usize - 1]),
            5..=8 => Some(Self::CIRCULAR[code as usize - 5]),
            9..=12 => Some(Self::LINEAR[code as usize - 9]),
            _ => None,
        }
    }
}

/// One plane of the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Polarization {
    I,
    Q,
    U,
    V,
    XX,
    YY,
    RR,
    LL,
}

impl Polarization {
    /// The four Stokes parameters.
    pub const IQUV: [Self; 4] = [Self::I, Self::Q, Self::U, Self::V];

    /// Whether this is a Stokes parameter rather than one parallel hand.
    pub fn is_stokes(self) -> bool {
        Self::IQUV.contains(&self)
    }

    /// The brightness matrix of one unit of this plane, row by row, unless the feeds lack it.
    pub fn brightness(self, circular_feeds: bool) -> Option<[Complex32; 4]> {
        let (zero, one, i) = (Complex32::ZERO, Complex32::ONE, Complex32::I);
        Some(match (self, circular_feeds) {
            (Self::I, _) => [one, zero, zero, one],
            (Self::Q, false) | (Self::V, true) => [one, zero, zero, -one],
            (Self::U, false) | (Self::Q, true) => [zero, one, one, zero],
            (Self::V, false) | (Self::U, true) => [zero, i, -i, zero],
            (Self::XX, false) | (Self::RR, true) => [one, zero, zero, zero],
            (Self::YY, false) | (Self::LL, true) => [zero, zero, zero, one],
            _ => return None,
        })
    }
}

impl fmt::Display for Polarization {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

/// One product of the A-term stage. Predict adds
/// `coefficient · A_p[p_element] · conj(A_q[q_element]) · plane` to the lane; image is its adjoint.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct MixTerm {
    pub coefficient: Complex32,
    pub plane: u32,
    pub lane: u32,
    pub p_element: u32,
    pub q_element: u32,
}

/// One stream of values for the gridder.
#[derive(Clone, Debug)]
pub(crate) struct Lane {
    /// One or two correlations, and what a unit of the lane adds to each.
    pub sources: Vec<(usize, Complex32)>,
    /// Index into [`Mixing::weight_groups`].
    pub weight_group: usize,
}

/// The route from correlations through lanes to planes.
#[derive(Clone, Debug)]
pub struct Mixing {
    /// The length of the data's correlation axis.
    pub correlations: usize,
    /// The output planes.
    pub polarizations: Vec<Polarization>,
    /// Whether the feeds are circular.
    pub circular_feeds: bool,
    /// The kind of the A-terms, if there are any.
    pub jones: Option<JonesKind>,
    /// The products of the A-term stage, sorted by plane.
    pub terms: Vec<MixTerm>,
    /// With diagonal or full A-terms: the lane of each entry of a visibility matrix, row by row.
    pub matrix_lanes: [Option<usize>; 4],
    pub(crate) lanes: Vec<Lane>,
    /// Sets of correlations that share the smallest of their weights.
    pub(crate) weight_groups: Vec<Vec<usize>>,
    /// The weight group of each plane.
    pub(crate) plane_groups: Vec<usize>,
    /// The correlations behind each plane: 2 for a Stokes parameter, which is half their sum and
    /// has four times their smaller weight.
    pub(crate) hands: f32,
}

impl Mixing {
    /// Works out the fewest lanes that give these planes.
    pub fn new(
        correlations: &[Correlation],
        polarizations: &[Polarization],
        jones: Option<JonesKind>,
    ) -> Result<Self> {
        check_axes(correlations, polarizations)?;
        let ready_made = Correlation::STOKES.contains(&correlations[0]);
        let circular_feeds = Correlation::CIRCULAR.contains(&correlations[0]);
        let feeds = if circular_feeds {
            Correlation::CIRCULAR
        } else {
            Correlation::LINEAR
        };
        let position = |element: usize| correlations.iter().position(|&c| c == feeds[element]);
        let mut mixing = Self {
            correlations: correlations.len(),
            polarizations: polarizations.to_vec(),
            circular_feeds,
            jones,
            terms: Vec::new(),
            matrix_lanes: [None; 4],
            lanes: Vec::new(),
            weight_groups: Vec::new(),
            plane_groups: Vec::new(),
            hands: if polarizations[0].is_stokes() && !ready_made {
                2.0
            } else {
                1.0
            },
        };
        let kind = jones.unwrap_or(JonesKind::Scalar);
        for (plane, &polarization) in polarizations.iter().enumerate() {
            let lacking = || Error::Polarization {
                wanted: match kind {
                    JonesKind::Scalar => polarization.to_string(),
                    _ => format!("{polarization} with {kind:?} A-terms"),
                },
                available: format!("{correlations:?}"),
            };
            let brightness = polarization
                .brightness(circular_feeds)
                .ok_or_else(lacking)?;
            let elements: Vec<usize> = (0..4)
                .filter(|&e| brightness[e] != Complex32::ZERO)
                .collect();
            let sources: Vec<(usize, Complex32)> = if ready_made && kind == JonesKind::Scalar {
                // A parameter that is listed again takes the next entry that holds it.
                let earlier = polarizations[..plane]
                    .iter()
                    .filter(|&&p| p == polarization);
                let wanted = Correlation::STOKES.get(polarization as usize);
                let mut holders =
                    (0..correlations.len()).filter(|&c| Some(&correlations[c]) == wanted);
                vec![(
                    holders.nth(earlier.count()).ok_or_else(lacking)?,
                    Complex32::ONE,
                )]
            } else {
                let found = elements
                    .iter()
                    .map(|&e| Some((position(e)?, brightness[e])));
                found.collect::<Option<_>>().ok_or_else(lacking)?
            };
            let group = mixing.weight_group(match kind {
                JonesKind::Full => (0..correlations.len()).collect(),
                _ => sources.iter().map(|source| source.0).collect(),
            });
            mixing.plane_groups.push(group);
            if kind == JonesKind::Scalar {
                let lane = mixing.lane(sources, group);
                mixing.push_term(Complex32::ONE, plane, lane, [0, 0]);
                continue;
            }
            // V[i][j] = Σ A_p[i][a] · B[a][b] · conj(A_q[j][b])
            for (seen, &emitted) in (0..4).flat_map(|seen| elements.iter().map(move |e| (seen, e)))
            {
                let p = kind.element(seen / 2, emitted / 2);
                let q = kind.element(seen % 2, emitted % 2);
                if let (Some(correlation), Some(p), Some(q)) = (position(seen), p, q) {
                    let lane = mixing.lane(vec![(correlation, Complex32::ONE)], group);
                    mixing.matrix_lanes[seen] = Some(lane);
                    mixing.push_term(brightness[emitted], plane, lane, [p, q]);
                }
            }
        }
        Ok(mixing)
    }

    /// The number of lanes.
    pub fn lanes(&self) -> usize {
        self.lanes.len()
    }

    /// The number of image planes.
    pub fn planes(&self) -> usize {
        self.polarizations.len()
    }

    /// The brightness matrix of each plane, and then zeros.
    pub fn brightness(&self) -> [[Complex32; 4]; 4] {
        let of_plane = |plane: usize| {
            self.polarizations
                .get(plane)?
                .brightness(self.circular_feeds)
        };
        [0, 1, 2, 3].map(|plane| of_plane(plane).unwrap_or_default())
    }

    /// The values in one A-term at one place, or 0 with no A-terms.
    pub fn jones_elements(&self) -> usize {
        self.jones.map_or(0, JonesKind::elements)
    }

    fn weight_group(&mut self, members: Vec<usize>) -> usize {
        let known = self
            .weight_groups
            .iter()
            .position(|group| *group == members);
        known.unwrap_or_else(|| {
            self.weight_groups.push(members);
            self.weight_groups.len() - 1
        })
    }

    fn lane(&mut self, sources: Vec<(usize, Complex32)>, weight_group: usize) -> usize {
        let known = self.lanes.iter().position(|lane| lane.sources == sources);
        known.unwrap_or_else(|| {
            self.lanes.push(Lane {
                sources,
                weight_group,
            });
            self.lanes.len() - 1
        })
    }

    fn push_term(&mut self, coefficient: Complex32, plane: usize, lane: usize, [p, q]: [usize; 2]) {
        self.terms.push(MixTerm {
            coefficient,
            plane: plane as u32,
            lane: lane as u32,
            p_element: p as u32,
            q_element: q as u32,
        });
    }
}

fn check_axes(correlations: &[Correlation], polarizations: &[Polarization]) -> Result<()> {
    fn distinct<T: PartialEq>(values: &[T]) -> bool {
        !values.is_empty() && (1..values.len()).all(|i| !values[..i].contains(&values[i]))
    }
    let all_of = |set: [Correlation; 4]| correlations.iter().all(|c| set.contains(c));
    let up_to_four = |length: usize| (1..=4).contains(&length);
    let ready_made = all_of(Correlation::STOKES) && up_to_four(correlations.len());
    let one_feed_type = all_of(Correlation::LINEAR) || all_of(Correlation::CIRCULAR);
    if !(ready_made || distinct(correlations) && one_feed_type) {
        return Err(Error::invalid(
            "the list of correlations",
            format!("{correlations:?}"),
            "one to four distinct correlations of one feed type",
        ));
    }
    let all_stokes = polarizations
        .iter()
        .all(|polarization| polarization.is_stokes());
    let listed_well = distinct(polarizations) || ready_made && up_to_four(polarizations.len());
    if !listed_well || !(all_stokes || polarizations.len() == 1) {
        return Err(Error::invalid(
            "the list of polarizations",
            format!("{polarizations:?}"),
            "distinct Stokes parameters, or one parallel hand",
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::Polarization::{I, Q, U, XX};
    use super::*;

    #[test]
    fn the_lanes_follow_what_was_asked_for() {
        let lanes = |planes: &[Polarization], jones| {
            Mixing::new(&Correlation::LINEAR, planes, jones)
                .unwrap()
                .lanes()
        };
        assert_eq!(lanes(&[I], None), 1);
        assert_eq!(lanes(&[I, U], Some(JonesKind::Scalar)), 2);
        assert_eq!(lanes(&[XX], Some(JonesKind::Diagonal)), 1);
        assert_eq!(lanes(&[I, Q], Some(JonesKind::Diagonal)), 2);
        assert_eq!(lanes(&[I], Some(JonesKind::Full)), 4);
    }

    #[test]
    fn a_missing_correlation_is_named() {
        let error = Mixing::new(&[Correlation::XX, Correlation::YY], &[U], None).unwrap_err();
        assert_eq!(
            error.to_string(),
            "cannot make U from the correlations [XX, YY]"
        );
    }
}
