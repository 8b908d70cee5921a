// Tensor maps, TMA and cp.async. A copy takes its data when issued and delivers it late: a TMA load at a random
// time, and the others only when a wait forces them to.
#pragma once
#include "sim_barriers.h"

namespace gpu::sim {
struct Map { TensorMapSpec spec; uint64_t seal; };
static_assert(sizeof(Map) == sizeof(TensorMap));
constexpr uint64_t SEAL = 0x70616d726f736e65;
constexpr uint32_t ELEMENT_BYTES[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2};  // by CUtensorMapDataType
constexpr int FIRST_FLOAT = 6;

static uint64_t box_bytes(const TensorMapSpec &spec) {
  uint64_t bytes = ELEMENT_BYTES[spec.type];
  for (int d = 0; d < spec.rank; d++) bytes *= spec.box[d];
  return bytes;
}

// The driver's rules.
static int check_map(int site, const TensorMapSpec &spec) {
#define GEMMC_REQUIRE(condition, text, ...) \
  if (!(condition)) return fault(site, -1, "bad tensor map: " text, __VA_ARGS__)
  GEMMC_REQUIRE(spec.rank >= 1 && spec.rank <= 5, "its rank is %d, not 1 to 5", spec.rank);
  GEMMC_REQUIRE(spec.type >= 0 && spec.type <= 9, "%d is no element type", spec.type);
  GEMMC_REQUIRE(uintptr_t(spec.address) % 16 == 0, "its address is %d bytes past a multiple of 16",
                int(uintptr_t(spec.address) % 16));
  for (int d = 0; d < spec.rank; d++) {
    const long long size = spec.sizes[d], stride = d ? spec.strides[d - 1] : 0;
    GEMMC_REQUIRE(size >= 1 && size <= 1ll << 32, "it has a size of %lld, not 1 to 2^32", size);
    GEMMC_REQUIRE(stride >= 0 && stride < 1ll << 40 && stride % 16 == 0,
                  "it has a stride of %lld bytes, not a multiple of 16 below 2^40", stride);
    GEMMC_REQUIRE(spec.box[d] >= 1 && spec.box[d] <= 256, "its box has an extent of %u, not 1 to 256", spec.box[d]);
  }
  const int row = spec.box[0] * ELEMENT_BYTES[spec.type], width = spec.swizzle;
  GEMMC_REQUIRE(!width || width == 32 || width == 64 || width == 128, "there is no swizzle of %d bytes", width);
  GEMMC_REQUIRE(row % 16 == 0, "a row of its box has %d bytes, not a multiple of 16", row);
  GEMMC_REQUIRE(!width || row <= width, "a row of its box has %d bytes, more than the swizzle's %d", row, width);
  GEMMC_REQUIRE(box_bytes(spec) <= 228 * 1024, "its box has %ld bytes, more than 228 KiB", long(box_bytes(spec)));
  GEMMC_REQUIRE(!spec.nan_fill || spec.type >= FIRST_FLOAT, "integers (type %d) cannot be filled with NaN", spec.type);
  return 0;
}

static TensorMapSpec open_map(int site, Kind kind, const TensorMap &opaque, const int *at, int rank) {
  const auto [spec, seal] = bit_cast<Map>(opaque);
  if (seal != SEAL) fault(site, -1, "bad tensor map: the host did not make it");
  if (spec.rank != rank)
    fault(site, -1, "bad tensor map: its rank is %d, but %d coordinates are given", spec.rank, rank);
  for (int d = 0; d < rank; d++) {
    if (spec.sizes[d] > 1u << 31)
      fault(site, -1, "bad tensor map: TMA faults on a size of %ld, above 2^31", long(spec.sizes[d]));
    if (kind == TMA_STORE && at[d] < 0)
      fault(site, -1, "a TMA store cannot start at the negative coordinate %d", at[d]);
  }
  if (const long first = long(at[0]) * ELEMENT_BYTES[spec.type]; first % 16)
    fault(site, -1, "misaligned coordinate: the %s starts %ld bytes into a row, not a multiple of 16", KINDS[kind],
          first);
  return spec;
}

// Visits each 16-byte unit of a box with its shared offset, its global address and how many bytes are in the tensor.
template <class Visit>
static void each_unit(int site, Kind kind, const TensorMapSpec &spec, const void *tile, const int *at, Visit visit) {
  const int64_t element = ELEMENT_BYTES[spec.type], row_bytes = spec.box[0] * element;
  const uint32_t start = SHARED_START + shared_offset(site, kind, tile, 16, 128), rows = box_bytes(spec) / row_bytes;
  for (uint32_t row = 0; row < rows; row++) {
    uintptr_t address = uintptr_t(spec.address);
    bool inside = true;
    for (uint32_t d = 1, rest = row; d < uint32_t(spec.rank); rest /= spec.box[d++]) {
      const uint64_t index = int64_t(at[d]) + rest % spec.box[d];
      inside &= index < spec.sizes[d];
      address += index * spec.strides[d - 1];
    }
    for (int64_t x = 0; x < row_bytes; x += 16) {
      const int64_t column = at[0] * element + x, left = inside && column >= 0 ? spec.sizes[0] * element - column : 0;
      const uint32_t shared = swizzle(start + row * (spec.swizzle ? spec.swizzle : row_bytes) + x, spec.swizzle);
      visit(check_shared(site, kind, shared - SHARED_START, 16), reinterpret_cast<char *>(address + column),
            uint32_t(left < 0 ? 0 : left > 16 ? 16 : left));
    }
  }
}

static void land(TmaLoad &load) {
  Shared &shared = *load.block->shared;
  Mbarrier &barrier = *find_mbarrier(*load.block, load.barrier);
  load.access.step = barrier.phase + 1;
  for (const Piece &piece : load.pieces) {
    memcpy(piece.to, piece.data, 16);
    mark_written(shared, load.access, piece.to - shared.bytes, 16);
  }
  visit(*load.block, load.access);
  barrier.flying -= load.bytes;
  barrier.landed += load.bytes;
  settle(barrier);
}

static void send(int site, const TensorMapSpec &spec, Block &block, void *to, void *bar, const int *at) {
  Mbarrier &barrier = mbarrier(site, block, bar);
  const Access access = {NEVER, site, uint16_t(barrier.agent), uint16_t(self->agent), TMA_LOAD};
  const uint64_t delay = 1 + random_below(8 * cluster->threads.size());
  TmaLoad load = {ticks + delay, &block, barrier.offset, uint32_t(box_bytes(spec)), access, {}};
  each_unit(site, TMA_LOAD, spec, to, at, [&](uint32_t offset, const char *from, uint32_t inside) {
    Piece piece = {block.shared->bytes + offset, 0, 16, site, {}};
    for (int i = 0; spec.nan_fill && i < 16; i++) piece.data[i] = i % 2 ? 0x7F : 0xF7;
    if (inside) check_global(site, TMA_LOAD, from, inside, false), memcpy(piece.data, from, inside);
    if (inside) track_global(site, TMA_LOAD, from, inside, false);
    track_write(*self, block, access, offset, 16);
    load.pieces.push_back(piece);
  });
  barrier.flying += load.bytes;
  barrier.load_site = site;
  if (lockstep) return land(load);
  cluster->loads.push_back(std::move(load));
  settle(barrier);
}

void tma_load(int site, void *to, const TensorMap &map, void *bar, const int *at, int rank, uint32_t ranks) {
  const TensorMapSpec spec = open_map(site, TMA_LOAD, map, at, rank);
  for (uint32_t block = 0; ranks >> block; block++)
    if (ranks >> block & 1) send(site, spec, peer(site, block), to, bar, at);
  yield();
}

// A store clips a row only at whole units, so it can write up to 15 bytes past the row's end.
void tma_store(int site, const void *from, const TensorMap &map, const int *at, int rank) {
  if (!self->store_agent) self->store_agent = cluster->agents++;
  const Access access = {++self->stores.issued, site, uint16_t(self->store_agent), uint16_t(self->agent), TMA_STORE};
  self->stores.site = site;
  const TensorMapSpec spec = open_map(site, TMA_STORE, map, at, rank);
  each_unit(site, TMA_STORE, spec, from, at, [&](uint32_t offset, char *to, uint32_t inside) {
    track_read(*self, access, offset, 16);
    if (!inside) return;
    check_global(site, TMA_STORE, to, 16, true);
    track_global(site, TMA_STORE, to, 16, true);
    self->stored.push_back({to, access.step, 16, site, {}});
    memcpy(self->stored.back().data, self->block->shared->bytes + offset, 16);
  });
}

// Writes the pieces of the operations up to `last`.
static void deliver(List<Piece> &pieces, uint32_t last, bool to_shared) {
  auto piece = pieces.begin();
  for (; piece != pieces.end() && piece->number <= last; ++piece) {
    memcpy(piece->to, piece->data, piece->bytes);
    if (!to_shared) continue;
    Shared &shared = *self->block->shared;
    mark_written(shared, self->now(piece->site, CP_ASYNC), piece->to - shared.bytes, piece->bytes);
  }
  pieces.erase(pieces.begin(), piece);
}

void tma_wait(int left, bool written) {
  const uint32_t last = self->stores.covered(left);
  if (last > self->stores.done) self->clock.see(self->store_agent, self->stores.done = last);
  if (written) deliver(self->stored, last, false);
}

void cp_async(int site, void *to, const void *from, uint32_t bytes, uint32_t valid) {
  const uint32_t offset = shared_offset(site, CP_ASYNC, to, bytes, bytes);
  if (valid > bytes) fault(site, -1, "a cp.async of %u bytes cannot read %u", bytes, valid);
  Piece piece = {static_cast<char *>(to), ++self->copies.issued, bytes, site, {}};
  if (valid) {
    check_global(site, CP_ASYNC, from, valid, false);
    check_alignment(site, CP_ASYNC, uintptr_t(from), bytes);
    track_global(site, CP_ASYNC, from, valid, false);
    memcpy(piece.data, from, valid);
  }
  Access access = self->now(site, CP_ASYNC);
  access.step = NEVER;
  track_write(*self, *self->block, access, offset, bytes);
  note_request(*self, site, offset, bytes, false);
  self->copied.push_back(piece);
}

void cp_async_wait(int left) { deliver(self->copied, self->copies.covered(left), true); }
}  // namespace gpu::sim

namespace gpu {
void tma_commit(int) { self->stores.commit(); }
void cp_async_commit(int) { self->copies.commit(); }
int make_tensor_map(int site, TensorMap *map, const TensorMapSpec &spec) {
  const Map sealed = {spec, SEAL};
  memcpy(map->opaque, &sealed, sizeof sealed);
  return check_map(site, spec);
}
}  // namespace gpu
