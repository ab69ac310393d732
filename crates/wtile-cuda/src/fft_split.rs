//! Splits FFTs into plans that cuFFT can make within its work area. It needs no GPU.

use wtile_core::{Error, Result};

/// From this many values on, cuFFT asks for a work area as large as the data.
const MAX_PLAN_VALUES: usize = (1 << 31) - 1;

/// The layout of one transform of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Shape {
    /// Adjacent values, and the next transform after them.
    Line(usize),
    /// Rows of adjacent values, and the next transform after them.
    Plane([usize; 2]),
    /// One column of such a plane, and the next column beside it.
    Column([usize; 2]),
}

impl Shape {
    /// The values from one transform's first to the next one's.
    pub fn distance(self) -> usize {
        match self {
            Self::Line(length) => length,
            Self::Plane([rows, columns]) => rows * columns,
            Self::Column(_) => 1,
        }
    }
}

/// One execution of one plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    /// What it transforms.
    pub shape: Shape,
    /// How many of those.
    pub batch: usize,
    /// The value at which the first begins.
    pub offset: usize,
}

/// The steps that transform `count` of `shape`. `can_plan` says whether a shape and batch can be
/// planned. Batches are powers of two, so that few plans serve every count.
pub fn split(
    shape: Shape,
    count: usize,
    can_plan: &mut impl FnMut(Shape, usize) -> bool,
) -> Result<Vec<Step>> {
    let mut steps = Vec::new();
    split_from(0, shape, count, can_plan, &mut steps)?;
    Ok(steps)
}

fn split_from(
    start: usize,
    shape: Shape,
    count: usize,
    can_plan: &mut impl FnMut(Shape, usize) -> bool,
    steps: &mut Vec<Step>,
) -> Result<()> {
    let mut largest = match shape {
        Shape::Line(_) => (MAX_PLAN_VALUES / shape.distance()).max(1),
        Shape::Plane(_) => MAX_PLAN_VALUES / shape.distance(),
        Shape::Column([rows, _]) => (MAX_PLAN_VALUES / rows).max(1),
    };
    let mut done = 0;
    while done < count {
        let offset = start + done * shape.distance();
        if largest > 0 {
            let batch = 1 << largest.min(count - done).ilog2();
            if can_plan(shape, batch) {
                steps.push(Step {
                    shape,
                    batch,
                    offset,
                });
                done += batch;
            } else {
                largest = batch / 2;
            }
        } else if let Shape::Plane([rows, columns]) = shape {
            split_from(offset, Shape::Line(columns), rows, can_plan, steps)?;
            split_from(
                offset,
                Shape::Column([rows, columns]),
                columns,
                can_plan,
                steps,
            )?;
            done += 1;
        } else {
            return Err(Error::Device {
                stage: "planning an FFT",
                message: format!("cuFFT cannot plan even one transform of {shape:?}"),
            });
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(shape: Shape, batch: usize) -> usize {
        match shape {
            Shape::Column([rows, _]) => rows * batch,
            _ => shape.distance() * batch,
        }
    }

    /// Checks that the steps of one shape cover `count` transforms from `start` on, once and in order.
    fn assert_covers(steps: &[Step], shape: Shape, start: usize, count: usize) {
        let mut next = start;
        for step in steps.iter().filter(|step| step.shape == shape) {
            assert_eq!(step.offset, next);
            next += step.batch * shape.distance();
        }
        assert_eq!(next, start + count * shape.distance());
    }

    #[test]
    fn no_plan_reaches_two_to_the_31_values() {
        let shape = Shape::Plane([864, 864]);
        let steps = split(shape, 4096, &mut |_, _| true).unwrap();
        assert_eq!(
            steps.iter().map(|step| step.batch).collect::<Vec<_>>(),
            [2048, 2048]
        );
        assert_covers(&steps, shape, 0, 4096);
    }

    #[test]
    fn a_plan_that_fails_is_halved() {
        for (count, limit) in [(0, 1), (1, 1), (1000, 100), (1023, 3), (77, 1)] {
            let steps = split(Shape::Line(100), count, &mut |_, batch| batch <= limit).unwrap();
            assert!(steps.iter().all(|step| step.batch <= limit));
            assert!(steps.len() <= 2 * count / limit + 10);
            assert_covers(&steps, Shape::Line(100), 0, count);
        }
    }

    #[test]
    fn one_large_transform_goes_by_rows_and_then_by_columns() {
        for (size, area) in [([27600, 13000], 1 << 24), ([98304, 98304], usize::MAX)] {
            let steps = split(Shape::Plane(size), 2, &mut |shape, batch| {
                values(shape, batch) <= area
            })
            .unwrap();
            assert!(
                steps
                    .iter()
                    .all(|step| values(step.shape, step.batch) <= area.min(MAX_PLAN_VALUES))
            );
            let (first, second) = steps.split_at(steps.len() / 2);
            for (steps, start) in [(first, 0), (second, size[0] * size[1])] {
                assert!(steps.is_sorted_by_key(|step| matches!(step.shape, Shape::Column(_))));
                assert_covers(steps, Shape::Line(size[1]), start, size[0]);
                assert_covers(steps, Shape::Column(size), start, size[1]);
            }
        }
    }

    #[test]
    fn a_line_that_cannot_be_planned_is_an_error() {
        let error = split(Shape::Plane([8, 6]), 1, &mut |_, _| false).unwrap_err();
        assert!(error.to_string().contains("Line(6)"), "{error}");
    }
}
