// Calls every function of the header from C++, against a direct sum. Its argument is the backend.

#include <wtile.h>

#include <cmath>
#include <complex>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

#define CHECK(condition)                                                                      \
  if (!(condition)) {                                                                         \
    std::fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #condition, wtile_last_error());     \
    std::exit(1);                                                                             \
  }
#define WORKS(call) CHECK((call) == WTILE_OK)
#define FAILS(call, status, text) CHECK((call) == (status) && std::strstr(wtile_last_error(), text))

namespace {

using Complex = std::complex<float>;
constexpr size_t kWidth = 48, kHeight = 40, kRows = 90, kChannels = 2, kX = 7, kY = 31;
constexpr size_t kPlane = kWidth * kHeight, kSource = kY * kWidth + kX;
constexpr double kPixel = 1e-3, kFrequencies[kChannels] = {3e8, 3.1e8}, kTimes[] = {0.0, 10.0};
constexpr float kI = 3.0f, kQ = 0.5f;

std::complex<double> Gain(size_t antenna, double time, size_t feed, double l, double m) {
  return std::polar(1.0 + (feed ? 9.0 * l : -5.0 * m), (8.0 * antenna + time) * l + feed * m);
}

int Evaluate(void *fault, const WtileATermQuery *at, WtileComplex *values) {
  auto *value = reinterpret_cast<Complex *>(values);
  for (size_t feed = 0; feed < 2; ++feed)
    for (size_t y = 0; y < at->m_count; ++y)
      for (size_t x = 0; x < at->l_count; ++x)
        *value++ = Complex(Gain(at->antenna, at->time, feed, at->l[x], at->m[y]));
  return *static_cast<int *>(fault);
}

int Cancel(void *wanted, uint64_t, uint64_t) { return *static_cast<int *>(wanted); }

WtileComplex *Raw(Complex *values) { return reinterpret_cast<WtileComplex *>(values); }

// One polarised source, in the correlations YY and XX.
struct Observation {
  std::vector<double> uvw, times;
  std::vector<int32_t> antenna1, antenna2;
  std::vector<Complex> data;
  std::vector<float> weights;
  bool flags[kRows * kChannels * 2] = {true};

  Observation() {
    const double l = (kWidth / 2.0 - kX) * kPixel + 0.01, m = (kY - kHeight / 2.0) * kPixel;
    for (size_t row = 0; row < kRows; ++row) {
      const double u = 4.0 * row * std::cos(row), v = 4.0 * row * std::sin(row), w = 0.7 * u;
      uvw.insert(uvw.end(), {u, v, w});
      antenna1.push_back(row % 3);
      antenna2.push_back(3);
      times.push_back(kTimes[row % 2]);
      const double path = u * l + v * m + w * (std::sqrt(1 - l * l - m * m) - 1);
      for (double hz : kFrequencies)
        for (size_t feed : {1, 0}) {
          data.push_back(Complex(
              Gain(row % 3, times[row], feed, l, m) * std::conj(Gain(3, times[row], feed, l, m)) *
              std::polar<double>(feed ? kI - kQ : kI + kQ, 2 * M_PI * path * hz / 299792458.0)));
          weights.push_back(1.0f + row % 2);
        }
    }
  }

  WtileRows Rows(size_t first, size_t count) {
    const size_t at = first * kChannels * 2;
    return {count,        kChannels,  &uvw[3 * first],  kFrequencies,     Raw(&data[at]),
            &weights[at], &flags[at], &antenna1[first], &antenna2[first], &times[first]};
  }
};

template <typename T>
bool Near(const std::vector<T> &a, const std::vector<T> &b) {
  for (size_t i = 0; i < a.size(); ++i)
    if (!(std::abs(a[i] - b[i]) < 1e-3 * kI)) return false;
  return true;
}

}  // namespace

int main(int count, char **arguments) {
  CHECK(count == 2);
  int fault = 0, cancel = 0;
  WtileATerms aterms = {Evaluate, &fault, 2, 4, kTimes, 2, kFrequencies, 1, 0};
  WtileSettings settings = wtile_default_settings(kWidth, kHeight, kPixel);
  settings.backend = arguments[1];
  settings.shift[0] = 0.01;
  settings.correlations[0] = WTILE_YY;
  settings.correlations[1] = WTILE_XX;
  settings.polarizations[1] = WTILE_Q;
  settings.aterms = &aterms;
  settings.progress = Cancel;
  settings.progress_context = &cancel;

  Observation observation;
  const WtileRows all = observation.Rows(0, kRows), none = {};
  const WtileRows halves[] = {observation.Rows(0, 40), observation.Rows(40, kRows - 40)};
  std::vector<float> model(2 * kPlane), dirty = model, image = model;
  const std::vector<float> zeros = model;
  model[kSource] = kI;
  model[kPlane + kSource] = kQ;
  std::vector<Complex> predicted(observation.data.size());
  WtileSampleCounts counts[2];

  WtilePlan *plan;
  WORKS(wtile_plan_new(&settings, &plan));
  CHECK(std::strstr(wtile_plan_backend(plan), arguments[1]));
  WORKS(wtile_predict(plan, &all, model.data(), Raw(predicted.data()), nullptr));
  CHECK(Near(predicted, observation.data));
  WORKS(wtile_image(plan, &all, dirty.data(), counts));
  CHECK(counts[1].used == kRows * kChannels - 1 && counts[1].flagged == 1);
  CHECK(counts[0].weight_sum == 4 * (1.5 * kRows * kChannels - 1));

  for (bool keep : {false, true}) {
    WtileSettings plain = settings;
    plain.aterms = nullptr;
    plain.keep_autocorrelations = keep;
    WtileRows autos = all;
    autos.antenna2 = autos.antenna1;
    autos.times = nullptr;
    WtilePlan *other;
    WORKS(wtile_plan_new(&plain, &other));
    WORKS(wtile_image(other, &autos, image.data(), counts));
    CHECK(counts[0].autocorrelations == (keep ? 0 : kRows * kChannels) && (image != zeros) == keep);
    wtile_plan_free(other);
  }

  FAILS(wtile_image_add(plan, &all), WTILE_INVALID, "wtile_image_begin");
  WORKS(wtile_image_begin(plan));
  WORKS(wtile_image_add(plan, &halves[0]));
  WORKS(wtile_image_add(plan, &none));
  FAILS(wtile_predict_finish(plan, counts), WTILE_INVALID, "wtile_predict_begin");
  FAILS(wtile_image_finish(plan, nullptr, counts), WTILE_INVALID, "the image is null");
  WORKS(wtile_image_add(plan, &halves[1]));
  WORKS(wtile_image_finish(plan, image.data(), nullptr));
  CHECK(Near(image, dirty));

  predicted.assign(predicted.size(), 0.0f);
  WORKS(wtile_predict_begin(plan, model.data()));
  WORKS(wtile_predict_rows(plan, &halves[0], Raw(predicted.data())));
  WORKS(wtile_predict_rows(plan, &halves[1], Raw(&predicted[40 * kChannels * 2])));
  WORKS(wtile_predict_finish(plan, counts));
  CHECK(Near(predicted, observation.data) && counts[0].used == kRows * kChannels);

  WtileBeam *beam;
  WORKS(wtile_beam_new(&settings, &beam));
  WORKS(wtile_beam_add(beam, &all));
  WORKS(wtile_beam_correct(beam, image.data(), 0.05, NAN));
  CHECK(std::abs(image[kSource] - kI) < 3e-3 && std::abs(image[kPlane + kSource] - kQ) < 3e-3);
  WORKS(wtile_beam_power(beam, image.data()));
  const size_t centre = kHeight / 2 * kWidth + kWidth / 2;
  const double power = (1.0 + std::pow(1.09, 4)) / 2;
  CHECK(std::abs(image[centre] - std::sqrt(power)) < 1e-4);
  wtile_beam_free(beam);

  WtileResident *resident;
  WORKS(wtile_resident_new(&settings, &resident));
  for (const WtileRows &half : halves) WORKS(wtile_resident_add(resident, &half));
  WORKS(wtile_resident_residual(resident, nullptr, image.data(), counts));
  CHECK(Near(image, dirty) && counts[0].flagged == 1);
  WORKS(wtile_resident_residual(resident, model.data(), image.data(), nullptr));
  CHECK(Near(image, zeros));
  WORKS(wtile_resident_psf(resident, image.data()));
  CHECK(std::abs(image[centre] - 1.0f) < 1e-3);  // I = Q = 1 is all in XX, whose gain there is 1.
  wtile_resident_free(resident);

  WtileRows faulty = all;
  faulty.uvw = nullptr;
  FAILS(wtile_image(plan, &faulty, image.data(), nullptr), WTILE_INVALID, "uvw is null");
  faulty = all;
  faulty.rows = SIZE_MAX;
  FAILS(wtile_image(plan, &faulty, image.data(), nullptr), WTILE_INVALID, "addressable");
  FAILS(wtile_image(nullptr, &all, image.data(), nullptr), WTILE_INVALID, "the plan is null");
  fault = 7;
  FAILS(wtile_image(plan, &all, image.data(), nullptr), WTILE_INVALID, "returned 7");
  fault = 0;
  cancel = 1;
  FAILS(wtile_image(plan, &all, image.data(), nullptr), WTILE_CANCELLED, "cancelled");
  cancel = 0;
  WORKS(wtile_image(plan, &all, image.data(), nullptr));
  CHECK(Near(image, dirty));
  WORKS(wtile_image_begin(plan));
  wtile_plan_free(plan);

  settings.host_memory = 1;
  FAILS(wtile_resident_new(&settings, &resident), WTILE_OUT_OF_MEMORY, "host memory");
  settings.polarizations[1] = WTILE_XY;
  FAILS(wtile_plan_new(&settings, &plan), WTILE_INVALID, "a polarization is 10");
  CHECK(plan == nullptr);
  wtile_plan_free(plan);
  settings = wtile_default_settings(kWidth, kHeight, kPixel);
  settings.backend = "cuda";
  settings.device = 9999;
  FAILS(wtile_plan_new(&settings, &plan), WTILE_DEVICE, "not available");
  std::puts("the C interface works");
}
