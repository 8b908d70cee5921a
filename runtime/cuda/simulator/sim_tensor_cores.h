// wgmma, mma.sync, ldmatrix and stmatrix, with the card's descriptors and fragment layouts.
#pragma once
#include "sim_memory.h"
#include "sim_numbers.h"

namespace gpu::sim {

// Register r of a lane holds 4 bytes of a row: of A's 16 rows, or of B's 8.
static void decode_fragment(Row *rows, int halves, int lane, const uint32_t *registers, Element element) {
  for (int r = 0; r < 2 * halves; r++) {
    Row &row = rows[lane / 4 + r % halves * 8];
    const int at = r / halves * 16 + lane % 4 * 4;
    decode(row, at, registers[r], element);
    decode(row, at + 2, registers[r] >> 16, element);
  }
}

// Updates the `count` values that one lane holds of its warp's 16 rows.
static void multiply(uint32_t *d, int count, int lane, const Row *a, const Row *b, Element element) {
  for (int j = 0; j < count; j++)
    d[j] = dot(a[lane / 4 + j / 2 % 2 * 8], b[j / 4 * 8 + lane % 4 * 2 + j % 2], d[j], element);
}

void mma(int site, Element element, void *d, const uint32_t *a, const uint32_t *b) {
  struct Operands { uint32_t *d; const uint32_t *a, *b; };
  with_warp(site, 32, Operands{static_cast<uint32_t *>(d), a, b}, [&](auto of) {
    Row rows[16], columns[8];
    for (int lane = 0; lane < 32; lane++) {
      decode_fragment(rows, 2, lane, of(lane).a, element);
      decode_fragment(columns, 1, lane, of(lane).b, element);
    }
    for (int lane = 0; lane < 32; lane++) multiply(of(lane).d, 4, lane, rows, columns, element);
  });
}

// Lane 4i + k holds column k of A's rows i and i + 8, and row k of B's column i.
void mma(int site, double *d, const double *a, double b) {
  struct Operands { double *d; const double *a; double b; };
  with_warp(site, 32, Operands{d, a, b}, [&](auto of) {
    for (int lane = 0; lane < 32; lane++)
      for (int j = 0; j < 4; j++)
        for (int k = 0; k < 4; k++) {
          double &sum = of(lane).d[j];
          sum = __builtin_fma(of(lane / 4 * 4 + k).a[j / 2], of((lane % 4 * 2 + j % 2) * 4 + k).b, sum);
        }
  });
}

// Lane 8m + r names row r of matrix m.
void move_matrices(int site, const void *row, const uint32_t *registers, int count, bool transposed, bool writes) {
  struct Operands { uint32_t offset; const uint32_t *registers; };
  const Kind kind = writes ? STMATRIX : LDMATRIX;
  const uint32_t offset = self->index % 32 < 8 * count ? shared_offset(site, kind, row, 16, 16) : NEVER;
  with_warp(site, 32, Operands{offset, registers}, [&](auto of) {
    Warp &warp = *self->warp;
    Request request = {{}, 16, false};
    warp.moves++;
    for (int lane = 0; lane < 32; lane++) {
      Thread &thread = *warp.lanes[lane];
      const Access access = {warp.moves, site, uint16_t(warp.agent), uint16_t(thread.agent), kind};
      thread.clock.see(warp.agent, warp.moves);
      if ((request.offsets[lane] = of(lane).offset) == NEVER) continue;
      if (writes) track_write(thread, *thread.block, access, of(lane).offset, 16);
      else track_read(thread, access, of(lane).offset, 16);
    }
    charge(site, request);
    for (int lane = 0; lane < 32; lane++)
      for (int j = 0; j < 2 * count; j++) {
        const int down = lane / 4, across = lane % 4 * 2 + j % 2;
        char *stored = self->block->shared->bytes + of(j / 2 * 8 + (transposed ? across : down)).offset +
                       2 * (transposed ? down : across);
        char *held = (char *)of(lane).registers + 2 * j;
        memcpy(writes ? stored : held, writes ? held : stored, 2);
      }
  });
}

// Reads the operand that a descriptor names, 2 bytes at a time.
static void fetch(Row *rows, int count, uint64_t descriptor, bool mn_major, Element element, const Access &access) {
  const uint32_t start = (descriptor & 0x3FFF) * 16, leading = (descriptor >> 16 & 0x3FFF) * 16,
                 stride = (descriptor >> 32 & 0x3FFF) * 16, mode = descriptor >> 62, width = mode ? 256 >> mode : 0;
  for (int i = 0; i < count; i++)
    for (int k = 0; k < 16; k++) {
      const uint32_t within =
          mn_major && width ? 2 * i / width * leading + 2 * i % width + k / 8 * stride + k % 8 * width
          : mn_major        ? i / 8 * stride + i % 8 * 2 + k / 8 * leading + k % 8 * 16
          : width           ? i / 8 * stride + i % 8 * width + 2 * k
                            : i / 8 * stride + i % 8 * 16 + k / 8 * leading + k % 8 * 2;
      const int64_t offset = int64_t(swizzle(start + within, width, descriptor >> 49 & 7)) - SHARED_START;
      if (offset % 16 == 0) track_read(*self, access, check_shared(access.site, WGMMA, offset, 16), 16);
      uint16_t bits;
      memcpy(&bits, self->block->shared->bytes + offset, 2);
      decode(rows[i], 2 * k, bits, element);
    }
}

static Warpgroup &warpgroup(int site) {
  if (size_t(self->index / 128) >= self->block->warpgroups.size())
    fault(site, -1, "%s is not in a whole warpgroup of 128 threads, which wgmma needs", name(*self).text);
  return self->block->warpgroups[self->index / 128];
}

// The warpgroup's next wgmma. The first thread to issue it reads its operands for all.
static Wgmma &issue(int site, const WgmmaShape &shape, bool a_in_registers, uint64_t a, uint64_t b) {
  Warpgroup &group = warpgroup(site);
  const uint32_t number = ++self->wgmmas.issued;
  self->wgmmas.site = site;
  if (number > group.issued + group.open.size()) {
    const bool bytes = shape.element == S8;
    if (shape.n < 8 || shape.n > 256 || shape.n % (bytes && shape.n > 32 ? 16 : 8))
      fault(site, -1, "wgmma has no shape with N = %d for this type", shape.n);
    if (bytes && (shape.transpose_a || shape.transpose_b)) fault(site, -1, "wgmma cannot transpose 8-bit operands");
    group.open.push_back({shape, a, b, 0, List<Row>(64 + shape.n)});
    Row *rows = group.open.back().rows.data();
    const Access access = {number, site, uint16_t(group.agent), uint16_t(self->agent), WGMMA};
    if (!a_in_registers) fetch(rows, 64, a, shape.transpose_a, shape.element, access);
    fetch(rows + 64, shape.n, b, shape.transpose_b, shape.element, access);
  }
  Wgmma &wgmma = group.open[number - group.issued - 1];
  if (wgmma.a != a || wgmma.b != b || wgmma.shape.n != shape.n || wgmma.shape.element != shape.element)
    fault(site, -1, "%s gives wgmma other descriptors or another shape than the rest of its warpgroup",
          name(*self).text);
  return wgmma;
}

// While a wgmma owns an accumulator, its registers hold these words: NaNs that say where the values are kept.
static uint32_t token_word(uint32_t token, int j) { return token ^ uint32_t(j) << 31; }

static Accumulator *find_accumulator(const uint32_t *d, int count) {
  for (Accumulator &one : self->accumulators) {
    int tokens = 0;
    for (int j = 0; j < count; j++) tokens += d[j] == token_word(one.token, j);
    if (tokens == count && one.values.size() == size_t(count)) return &one;
    if (tokens > 1 && !one.collected)
      fault(one.site, -1, "missing wait: %s changed part of this wgmma's accumulator while it was in flight",
            name(*self).text);
  }
  return nullptr;
}

static Accumulator &take_accumulator(int site, uint32_t *d, int count) {
  if (Accumulator *chained = find_accumulator(d, count)) return *chained;
  if (!self->wgmma_fenced)
    hazard(site, -1, "missing fence: %s has no wgmma fence between its use of the accumulator and this wgmma",
           name(*self).text);
  List<Accumulator> &all = self->accumulators;
  if (all.size() > 4 && all.front().collected) all.erase(all.begin());
  all.push_back({0x7FE00000 | (self->wgmmas.issued & 0x1FFFFF), 0, site, false, List<uint32_t>(d, d + count)});
  for (int j = 0; j < count; j++) d[j] = token_word(all.back().token, j);
  return all.back();
}

void wgmma(int site, WgmmaShape shape, void *d, const uint32_t *a_registers, uint64_t a, uint64_t b, bool accumulate) {
  const int count = shape.n / 2, warp = self->index % 128 / 32, lane = self->index % 32;
  Row fragment[16];
  if (a_registers) {
    struct Operands { const uint32_t *a; Row *rows; };
    with_warp(site, 32, Operands{a_registers, fragment}, [&](auto of) {
      for (int from = 0; from < 32; from++) decode_fragment(fragment, 2, from, of(from).a, shape.element);
      for (int to = 0; to < 32; to++) memmove(of(to).rows, fragment, sizeof fragment);
    });
  }
  Wgmma &wgmma = issue(site, shape, a_registers, a, b);
  Accumulator &sum = take_accumulator(site, static_cast<uint32_t *>(d), count);
  sum.number = self->wgmmas.issued, sum.site = site, sum.collected = false;
  if (!accumulate) memset(sum.values.data(), 0, 4 * count);
  multiply(sum.values.data(), count, lane, a_registers ? fragment : &wgmma.rows[16 * warp], &wgmma.rows[64],
           shape.element);
  if (++wgmma.issued < 128) return;
  Warpgroup &group = warpgroup(site);
  group.open.erase(group.open.begin());
  group.issued++;
  wake(group.waiters);
}

// As on the card, a wait needs the whole warpgroup to have issued what it covers, but not to wait as well.
void wgmma_wait(int site, int left) {
  Warpgroup &group = warpgroup(site);
  const uint32_t last = self->wgmmas.covered(left);
  wait_until(site, "a wgmma that part of the warpgroup does not issue", group.waiters,
             [&] { return group.issued >= last; });
  if (last > self->wgmmas.done) self->clock.see(group.agent, self->wgmmas.done = last);
  self->wgmma_fenced = false;
  yield();
}

void wgmma_collect(int site, void *d, int count, bool needed) {
  Accumulator *sum = find_accumulator(static_cast<uint32_t *>(d), count);
  if (!sum) return;
  if (sum->number > self->wgmmas.done) {
    if (!needed) return;
    hazard(site, sum->site, "missing wait: %s reads an accumulator in flight; it needs wgmma %u, and waits have "
           "covered %u", name(*self).text, sum->number, self->wgmmas.done);
  }
  memcpy(d, sum->values.data(), 4 * count);
  sum->collected = true;
}
}  // namespace gpu::sim

namespace gpu {
void wgmma_fence(int) { sim::self->wgmma_fenced = true; }
void wgmma_commit(int) { sim::self->wgmmas.commit(); }
}  // namespace gpu
