// Predicts the visibilities of a source of 2 Jy, and images them.
//
//     cc first_image.c $(pkg-config --cflags --libs wtile) -lm

#include <math.h>
#include <stdio.h>
#include <wtile.h>

enum { SIZE = 256, ROWS = 1000, CHANNELS = 3 };

static double uvw[ROWS][3];
static WtileComplex data[ROWS][CHANNELS];
static float model[SIZE][SIZE], dirty[SIZE][SIZE];

int main(void) {
  const double frequencies[CHANNELS] = {1.40e9, 1.41e9, 1.42e9};
  for (int row = 0; row < ROWS; ++row) {
    uvw[row][0] = 3.0 * row * cos(row);
    uvw[row][1] = 3.0 * row * sin(row);
    uvw[row][2] = 0.5 * uvw[row][0];
  }
  const WtileRows rows = {
      .rows = ROWS, .channels = CHANNELS, .uvw = *uvw, .frequencies = frequencies, .data = *data};
  model[150][100] = 2.0f;

  const WtileSettings settings = wtile_default_settings(SIZE, SIZE, 2e-5);
  WtilePlan *plan;
  const int failed = wtile_plan_new(&settings, &plan) != WTILE_OK ||
                     wtile_predict(plan, &rows, *model, *data, NULL) != WTILE_OK ||
                     wtile_image(plan, &rows, *dirty, NULL) != WTILE_OK;
  if (failed) {
    fprintf(stderr, "%s\n", wtile_last_error());
  } else {
    printf("%.3f Jy at x = 100, y = 150, on %s\n", dirty[150][100], wtile_plan_backend(plan));
  }
  wtile_plan_free(plan);
  return failed;
}
