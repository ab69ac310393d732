// wtile: radio-interferometer imaging and prediction, on CUDA or the CPU.
//
// Arrays are contiguous and in C order, and are not kept after a call. Images are [plane, y, x].
// A handle serves one thread at a time. A call that fails returns a status other than WTILE_OK,
// and wtile_last_error() says why.

#pragma once

// Generated from the Rust source: `make header` writes it again.

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

// The outcome of a call.
typedef enum WtileStatus {
  // It worked.
  WTILE_OK,
  // An argument, a setting or an A-term is at fault.
  WTILE_INVALID,
  // The job does not fit its memory budget.
  WTILE_OUT_OF_MEMORY,
  // The backend cannot run here, or its device failed.
  WTILE_DEVICE,
  // The progress callback asked to stop.
  WTILE_CANCELLED,
  // A fault in wtile itself. Free the handle.
  WTILE_INTERNAL,
} WtileStatus;

// The correlations and the image planes, by the CORR_TYPE codes of a Measurement Set.
typedef enum WtileStokes {
  WTILE_I = 1,
  WTILE_Q,
  WTILE_U,
  WTILE_V,
  WTILE_RR,
  WTILE_RL,
  WTILE_LR,
  WTILE_LL,
  WTILE_XX,
  WTILE_XY,
  WTILE_YX,
  WTILE_YY,
} WtileStokes;

// The weighted average beam: how A-terms scale and mix the planes of a dirty image.
typedef struct WtileBeam WtileBeam;

// Settings made ready on a backend. It keeps its buffers, so use one for every major cycle.
typedef struct WtilePlan WtilePlan;

// A plan with data that are weighted, planned and uploaded once.
typedef struct WtileResident WtileResident;

// Where and when an A-term is wanted: at every pair of one l and one m.
typedef struct WtileATermQuery {
  size_t antenna;
  // In seconds.
  double time;
  // In Hz.
  double frequency;
  // Direction cosines from the phase centre, unevenly spaced.
  const double *l;
  size_t l_count;
  const double *m;
  size_t m_count;
} WtileATermQuery;

// A complex number, laid out as `float _Complex` and `std::complex<float>` are.
typedef struct WtileComplex {
  float re;
  float im;
} WtileComplex;

// A-terms, and the slots in which they are taken as constant.
typedef struct WtileATerms {
  // Writes a term to `values`, which is `[element, m, l]`, and returns 0; anything else fails the
  // call. It runs on many threads at once, and must not throw.
  int (*evaluate)(void *context, const struct WtileATermQuery *query, struct WtileComplex *values);
  // It must outlive the handle.
  void *context;
  // 1 for a scalar term, 2 for a diagonal one, 4 for a full Jones matrix, row by row.
  size_t elements;
  size_t antennas;
  // Ascending, in seconds. Each sample uses the nearest.
  const double *times;
  size_t time_count;
  // Ascending, in Hz. Each sample uses the nearest.
  const double *frequencies;
  size_t frequency_count;
  // In uv cells. The plan measures it if it is 0, and otherwise checks it.
  size_t support;
} WtileATerms;

// The image, and how it is made. Start from `wtile_default_settings`.
typedef struct WtileSettings {
  size_t width;
  size_t height;
  // In radians, along x and y.
  double pixel_size[2];
  // The (l, m) of the centre pixel.
  double shift[2];
  // The relative L2 error allowed, from 1e-5 to 1e-2.
  double epsilon;
  // "auto", "cpu", "cuda" or "hybrid".
  const char *backend;
  // What lies along the data's last axis, as `WtileStokes` codes. Unused entries are 0.
  int32_t correlations[4];
  // The image's planes, in the same way: Stokes parameters, or one parallel hand.
  int32_t polarizations[4];
  // Null for none.
  const struct WtileATerms *aterms;
  // Whether images are divided by the sum of their weights.
  bool normalize;
  // The number of the GPU.
  size_t device;
  // A budget in bytes; 0 for most of what is free.
  uint64_t device_memory;
  // A budget in bytes; 0 for most of what is free.
  uint64_t host_memory;
  // 0 for one for each core.
  size_t threads;
  // Null, or called between the steps of a run, on any thread. Returning other than 0 cancels it.
  int (*progress)(void *context, uint64_t samples_done, uint64_t samples_given);
  // It must outlive the handle.
  void *progress_context;
  // Whether autocorrelations are imaged: rows whose antennas are equal or, if no antennas are
  // given, whose uvw is zero. By default they are skipped and counted. They are always predicted.
  bool keep_autocorrelations;
} WtileSettings;

// Rows of an observation, laid out as in a Measurement Set. Leave null what is not needed.
typedef struct WtileRows {
  size_t rows;
  size_t channels;
  // `[row, 3]`, in metres.
  const double *uvw;
  // `[channel]`, in Hz.
  const double *frequencies;
  // `[row, channel, correlation]`. Predicting does not read it, nor the weights or flags.
  const struct WtileComplex *data;
  // As the data; 1 if null.
  const float *weights;
  // As the data; true for each value to leave out.
  const bool *flags;
  // `[row]`. A-terms need the antennas, and they tell the autocorrelations.
  const int32_t *antenna1;
  // `[row]`.
  const int32_t *antenna2;
  // `[row]`, in seconds. Only A-terms need it.
  const double *times;
} WtileRows;

// The fate of the samples of one image plane.
typedef struct WtileSampleCounts {
  uint64_t used;
  // Flagged, or of weight zero.
  uint64_t flagged;
  // With a value or weight that is not finite, or a negative weight.
  uint64_t invalid_data;
  uint64_t invalid_uvw;
  uint64_t invalid_aterm;
  // Of the used samples, when imaging.
  double weight_sum;
  // In autocorrelations that were left out of an image.
  uint64_t autocorrelations;
} WtileSampleCounts;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Makes the beam of no rows yet, for the plan with these settings.
enum WtileStatus wtile_beam_new(const struct WtileSettings *settings, struct WtileBeam **beam);

// Frees a beam, unless it is null.
void wtile_beam_free(struct WtileBeam *beam);

// Adds rows, with the data, weights and flags that they were imaged with.
enum WtileStatus wtile_beam_add(struct WtileBeam *beam, const struct WtileRows *rows);

// Writes each plane's rms power beam.
enum WtileStatus wtile_beam_power(const struct WtileBeam *beam, float *image);

// Turns a dirty image into true fluxes, in place. Pixels where the power beam is under `limit` of
// its peak, for which 0.05 is usual, become `blank`.
enum WtileStatus wtile_beam_correct(const struct WtileBeam *beam,
                                    float *image,
                                    double limit,
                                    float blank);

// Makes a plan. The settings need not outlive the call.
enum WtileStatus wtile_plan_new(const struct WtileSettings *settings, struct WtilePlan **plan);

// Frees a plan, unless it is null.
void wtile_plan_free(struct WtilePlan *plan);

// Where the plan runs, and then in brackets the GPU's name or why "auto" chose the CPU. The text
// lasts as long as the plan. If "auto" cannot allocate on the GPU for the first run, it says so
// once that run has ended.
const char *wtile_plan_backend(const struct WtilePlan *plan);

// Makes the dirty image of these rows. `counts` is null, or has an entry for each plane.
enum WtileStatus wtile_image(struct WtilePlan *plan,
                             const struct WtileRows *rows,
                             float *image,
                             struct WtileSampleCounts *counts);

// Predicts these rows from `model` into `data`, which is `[row, channel, correlation]`.
enum WtileStatus wtile_predict(struct WtilePlan *plan,
                               const struct WtileRows *rows,
                               const float *model,
                               struct WtileComplex *data,
                               struct WtileSampleCounts *counts);

// Begins an image that is fed chunk after chunk. Like `wtile_predict_begin`, `wtile_image` and
// `wtile_predict`, it abandons any run that is under way.
enum WtileStatus wtile_image_begin(struct WtilePlan *plan);

// Adds rows to the image. A call that is refused for its input adds nothing.
enum WtileStatus wtile_image_add(struct WtilePlan *plan, const struct WtileRows *rows);

// Writes the image, and ends the run.
enum WtileStatus wtile_image_finish(struct WtilePlan *plan,
                                    float *image,
                                    struct WtileSampleCounts *counts);

// Transforms `model`, so that rows can be predicted from it chunk after chunk.
enum WtileStatus wtile_predict_begin(struct WtilePlan *plan, const float *model);

// Predicts rows into `data`, which is `[row, channel, correlation]`.
enum WtileStatus wtile_predict_rows(struct WtilePlan *plan,
                                    const struct WtileRows *rows,
                                    struct WtileComplex *data);

// Ends the run, and gives its counts.
enum WtileStatus wtile_predict_finish(struct WtilePlan *plan, struct WtileSampleCounts *counts);

// Makes a plan that will hold its data.
enum WtileStatus wtile_resident_new(const struct WtileSettings *settings,
                                    struct WtileResident **resident);

// Frees the plan and its data, unless it is null.
void wtile_resident_free(struct WtileResident *resident);

// Takes a copy of these rows. It may be called again.
enum WtileStatus wtile_resident_add(struct WtileResident *resident, const struct WtileRows *rows);

// Makes the dirty image of the data less the visibilities of `model`, or of the data alone if that
// is null. `counts` is null, or has an entry for each plane.
enum WtileStatus wtile_resident_residual(struct WtileResident *resident,
                                         const float *model,
                                         float *image,
                                         struct WtileSampleCounts *counts);

// Makes the dirty image of 1 Jy at the centre pixel, seen through any A-terms.
enum WtileStatus wtile_resident_psf(struct WtileResident *resident, float *image);

// Settings for a Stokes I image of Stokes I data, with square pixels of `pixel_size` radians.
struct WtileSettings wtile_default_settings(size_t width, size_t height, double pixel_size);

// Why the calling thread's last failed call failed. The text lasts until its next failure.
const char *wtile_last_error(void);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus
