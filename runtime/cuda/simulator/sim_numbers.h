// Halves, and the arithmetic of Hopper's tensor cores to the bit.
#pragma once
#include "sim_state.h"

namespace gpu {
uint16_t to_bf16(float x) {
  const uint32_t bits = sim::bit_cast<uint32_t>(x);
  return x != x ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

uint16_t to_f16(float x) {
  const uint32_t sign = sim::bit_cast<uint32_t>(x) >> 16 & 0x8000, size = sim::bit_cast<uint32_t>(fabsf(x));
  if (x != x) return 0x7FFF;
  if (fabsf(x) >= 0x1p16f) return sign | 0x7C00;
  if (fabsf(x) < 0x1p-14f) return sign | uint32_t(rintf(fabsf(x) * 0x1p24f));
  return sign | (size - (112 << 23) + 0xFFF + (size >> 13 & 1)) >> 13;
}

float from_f16(uint16_t bits) {
  const uint32_t size = bits & 0x7FFF, rebias = size < 0x7C00 ? 112 : 224;
  const float x = size < 0x400 ? size * 0x1p-24f : sim::bit_cast<float>((size << 13) + (rebias << 23));
  return bits >> 15 ? -x : x;
}
}  // namespace gpu

namespace gpu::sim {
constexpr int ZERO_EXPONENT = -400, NOT_FINITE = 2000, KEPT_BITS = 25;

static int exponent(float x, int smallest) {
  const int found = int(bit_cast<uint32_t>(x) >> 23 & 255) - 127;
  return x == 0 ? ZERO_EXPONENT : found == 128 ? NOT_FINITE : found < smallest ? smallest : found;
}

static double power_of_two(int n) { return bit_cast<double>(uint64_t(1023 + n) << 52); }

// Sets the element or elements of a row that `bits` holds, `at` bytes along k.
static void decode(Row &row, int at, uint16_t bits, Element element) {
  if (element == S8) {
    row.small[at] = int8_t(bits), row.small[at + 1] = int8_t(bits >> 8);
    return;
  }
  const float x = element == F16 ? from_f16(bits) : from_bf16(bits);
  row.value[at / 2] = x;
  row.small[at / 2] = exponent(x, element == F16 ? -14 : -126);
}

// Exact products and c are cut at a fixed distance below the largest exponent and added. The sum is cut again.
static float float_dot(const Row &a, const Row &b, float c) {
  int16_t top = exponent(c, -126);
  for (int k = 0; k < 16; k++) {
    const int16_t sum = a.small[k] + b.small[k];
    top = sum > top ? sum : top;
  }
  if (top > NOT_FINITE / 2) {
    double sum = c;
    for (int k = 0; k < 16; k++) sum += a.value[k] * b.value[k];
    return sum != sum ? bit_cast<float>(0x7FFFFFFF) : sum;
  }
  const double scale = power_of_two(KEPT_BITS - top);
  int32_t products = 0;  // Each is below 2^27.
  for (int k = 0; k < 16; k++) products += int32_t(a.value[k] * b.value[k] * scale);
  const double sum = (int64_t(products) + int64_t(c * scale)) * power_of_two(top - KEPT_BITS);
  if (fabs(sum) < 0x1p-126 && sum != 0) return trunc(sum * 0x1p149) * 0x1p-149;
  return bit_cast<double>(bit_cast<uint64_t>(sum) >> 29 << 29);
}

// One element of a * b + c. The accumulator, f32 or i32, is passed as its bits.
static uint32_t dot(const Row &a, const Row &b, uint32_t c, Element element) {
  if (element != S8) return bit_cast<uint32_t>(float_dot(a, b, bit_cast<float>(c)));
  int32_t sum = 0;
  for (int k = 0; k < 32; k++) sum += a.small[k] * b.small[k];
  return c + sum;
}
}  // namespace gpu::sim
