"""Predicts the visibilities of a source of 2 Jy, and images them."""

import numpy as np

import wtile

uvw = np.random.default_rng(1).normal(scale=1000.0, size=(1000, 3))  # metres
frequencies = np.array([1.40e9, 1.41e9, 1.42e9])  # Hz
plan = wtile.Plan(wtile.Geometry(256, 256, pixel_size=2e-5))

model = np.zeros(plan.image_shape, np.float32)
model[0, 150, 100] = 2.0
data = plan.predict(wtile.Rows(uvw, frequencies), model)

dirty = plan.image(wtile.Rows(uvw, frequencies, data))
print(f"{dirty[0, 150, 100]:.3f} Jy at x = 100, y = 150, on {plan.backend}")
print(plan.backend_note)
