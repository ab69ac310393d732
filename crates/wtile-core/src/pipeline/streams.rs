//! Runs that the caller drives, call after call.

use ndarray::ArrayViewMut3;

use super::image::ImageMut;
use super::requests::Requests;
use super::run::{Run, Samples};
use crate::report::Report;
use crate::visibility::{Coordinates, Visibilities};
use crate::{Complex32, Error, Result};

/// An image in the making.
pub struct Imaging<'a>(pub(super) Run<'a>);

impl Imaging<'_> {
    /// Adds rows to the image.
    pub fn add(&mut self, coordinates: &Coordinates, visibilities: &Visibilities) -> Result<()> {
        let shape = visibilities.data.shape();
        let farthest = self
            .0
            .pipeline
            .survey(coordinates, shape, Some(visibilities))?;
        self.0
            .process(coordinates, farthest, Samples::In(visibilities))
    }

    /// Writes the image.
    pub fn finish(mut self, image: ImageMut) -> Result<Report> {
        image.check(&self.0.pipeline.layout)?;
        self.0.store_image(image)?;
        self.0.finish()
    }
}

/// A model that is ready to be predicted from.
pub struct Predicting<'a>(pub(super) Run<'a>, pub(super) Requests);

impl Predicting<'_> {
    /// Predicts rows into `output`, which is `[row, channel, correlation]`.
    pub fn predict(
        &mut self,
        coordinates: &Coordinates,
        output: ArrayViewMut3<Complex32>,
    ) -> Result<()> {
        if !self.1.is_empty() {
            return Err(Error::invalid(
                "a request",
                "still open",
                "received before `predict` is called",
            ));
        }
        let farthest = self.0.pipeline.survey(coordinates, output.shape(), None)?;
        self.0.process(coordinates, farthest, Samples::Out(output))
    }

    /// Asks for rows that a later [`Predicting::receive`] will give.
    pub fn request(&mut self, coordinates: &Coordinates) -> Result<()> {
        let shape = [
            coordinates.rows(),
            coordinates.channels(),
            self.0.pipeline.layout.mixing.correlations,
        ];
        let farthest = self.0.pipeline.survey(coordinates, &shape, None)?;
        self.0
            .process(coordinates, farthest, Samples::Later(shape, &mut self.1))
    }

    /// Writes the oldest open request's rows to `output`.
    pub fn receive(&mut self, output: ArrayViewMut3<Complex32>) -> Result<()> {
        self.1.receive(&mut self.0, output)
    }

    /// Ends the run.
    pub fn finish(self) -> Result<Report> {
        self.0.finish()
    }
}
