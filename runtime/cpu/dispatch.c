/* The short way from a Python call to a kernel. It takes the calls whose arguments are plain NumPy arrays that fit as
   they are. Every other call goes to Python, which converts or explains.

   CPython's headers are often not installed, so the few functions that it needs are declared here. All are of the
   stable ABI, in which objects are opaque. dispatch.py describes the tables. */
#include <stddef.h>
#include <stdint.h>

typedef struct Object Object;
typedef struct { const char *name; void *function; int flags; const char *doc; } PyMethodDef;
enum { METH_KEYWORDS = 0x2, METH_FASTCALL = 0x80 };

extern Object PyFloat_Type, PyLong_Type, PyTuple_Type;
Object *PyBytes_FromStringAndSize(const char *, ptrdiff_t), *PyObject_GetItem(Object *, Object *);
Object *PyObject_Vectorcall(Object *, Object *const *, size_t, Object *);
Object *PyCFunction_NewEx(PyMethodDef *, Object *, Object *);
Object *PyTuple_New(ptrdiff_t), *PyTuple_GetItem(Object *, ptrdiff_t), *PyLong_FromLongLong(long long);
ptrdiff_t PyTuple_Size(Object *);
int PyTuple_SetItem(Object *, ptrdiff_t, Object *);
double PyFloat_AsDouble(Object *);
void *PyLong_AsVoidPtr(Object *);
long long PyLong_AsLongLongAndOverflow(Object *, int *);
void Py_IncRef(Object *), Py_DecRef(Object *), *PyEval_SaveThread(void), PyEval_RestoreThread(void *), PyErr_Clear(void);
#if PY_VERSION_HEX >= 0x030e0000
Object *Py_TYPE(Object *);
#else
Object *PyObject_Type(Object *);
static inline Object *Py_TYPE(Object *object) {
  Object *type = PyObject_Type(object);
  return Py_DecRef(type), type;
}
#endif

/* The start of NumPy's PyArrayObject_fields, which follows the head that every object has. Asking through the buffer
   protocol would double the time of a small call. gemmc_start checks this layout before anything relies on it. */
typedef struct { char *data; int rank; ptrdiff_t *sizes, *strides; Object *base, *dtype; int flags; } Array;
enum { CONTIGUOUS = 0x1, ALIGNED = 0x100, WRITEABLE = 0x400 };

enum { MAX_WORDS = 256, MAX_OPERANDS = 16, BRIEF_BYTES = 32768, PART_BYTES = 65536 };
enum Kind { ROW_MAJOR, STRIDED, KNOWN, STAGED, FLOAT, DOUBLE, INTEGER };
typedef struct { int64_t kind, word, written, rank, element_bytes, fixed_bytes; Object *dtype; int64_t wanted[]; } Operand;
typedef struct Table {
  struct Table *next;
  int (*entry)(int64_t *, int, void *);
  Object *explain;
  int64_t threads, loops, staged_bytes, arguments, results, frame_words, rest[];
} Table;

static struct { Object *ndarray, *empty, *out, *none; void *pool; ptrdiff_t head_bytes; } known;

static inline Array *fields(Object *array) { return (Array *)((char *)array + known.head_bytes); }

/* A wanted number is itself if it is not negative, anything if it is -1, and else the frame's word -2 - wanted. */
static inline int fits(int64_t wanted, int64_t actual, const int64_t *frame) {
  return wanted == -1 || actual == (wanted >= 0 ? wanted : frame[-2 - wanted]);
}

/* Along a dimension of one element, every stride is as good as a unit stride. */
static inline int stride_fits(int64_t wanted, int64_t stride, int64_t size) {
  return wanted == -1 || size == 1 || stride == wanted;
}

/* Empty arrays are left to Python, which can tell that there is nothing to do however long the other dimensions are. */
static inline int take_array(const Operand *operand, Object *value, int64_t *frame, char *reach[2]) {
  if (Py_TYPE(value) != known.ndarray) return 0;
  const Array *array = fields(value);
  if (operand->kind >= KNOWN) { /* The frame has all but its address, and `wanted` says how far it reaches. */
    frame[operand->word + 1] = (int64_t)array->data;
    return reach[0] = array->data + operand->wanted[0], reach[1] = array->data + operand->wanted[1], 1;
  }
  const int needed = ALIGNED | (operand->written ? WRITEABLE : 0) | (operand->kind == ROW_MAJOR ? CONTIGUOUS : 0);
  if (array->dtype != operand->dtype || array->rank != operand->rank) return 0;
  if ((array->flags & needed) != needed) return 0;
  const int shift = __builtin_ctzll(operand->element_bytes), rank = array->rank;
  int64_t *words = frame + operand->word;
  words[0] = words[2] = 0, words[1] = (int64_t)array->data;
  if (operand->fixed_bytes) { /* It is row-major and of static shape, so no kernel reads its strides. */
    for (int dim = 0; dim < rank; dim++)
      if ((words[3 + dim] = array->sizes[dim]) != operand->wanted[dim]) return 0;
    return reach[0] = array->data, reach[1] = array->data + operand->fixed_bytes, 1;
  }
  reach[0] = array->data, reach[1] = array->data + operand->element_bytes;
  for (int dim = 0; dim < rank; dim++) {
    const int64_t size = array->sizes[dim], stride = array->strides[dim];
    if (!size || !fits(operand->wanted[dim], size, frame)) return 0;
    if (operand->kind == STRIDED && !stride_fits(operand->wanted[rank + dim], stride >> shift, size)) return 0;
    if (operand->written && size > 1 && !stride) return 0;
    words[3 + dim] = size, words[3 + rank + dim] = stride >> shift;
    reach[stride > 0] += (size - 1) * stride;
  }
  return 1;
}

static inline int take_number(const Operand *operand, Object *value, int64_t *word) {
  int overflow = 0;
  if (operand->kind == INTEGER) {
    if (Py_TYPE(value) != &PyLong_Type) return 0;
    *word = PyLong_AsLongLongAndOverflow(value, &overflow);
    return !overflow;
  }
  if (Py_TYPE(value) != &PyFloat_Type) return 0;
  const double wide = PyFloat_AsDouble(value);
  const float narrow = wide;
  if (operand->kind == DOUBLE) __builtin_memcpy(word, &wide, 8);
  else __builtin_memcpy(word, &narrow, 4);
  return operand->kind == DOUBLE || !__builtin_isinf(narrow);
}

static Object *allocate(const Operand *result, const int64_t *frame) {
  if (result->kind == KNOWN) return PyObject_Vectorcall(result->dtype, NULL, 0, NULL); /* It is a function here. */
  Object *shape = PyTuple_New(result->rank);
  if (!shape) return NULL;
  for (int dim = 0; dim < result->rank; dim++) {
    const int64_t wanted = result->wanted[dim];
    PyTuple_SetItem(shape, dim, PyLong_FromLongLong(wanted >= 0 ? wanted : frame[-2 - wanted]));
  }
  Object *array = PyObject_Vectorcall(known.empty, (Object *[]){shape, result->dtype}, 2, NULL);
  Py_DecRef(shape);
  return array;
}

/* An array of doubles. Unlike malloc, NumPy asks for huge pages for a large one, which spares most of its page faults. */
static Object *allocate_room(int64_t bytes) {
  Object *length = PyLong_FromLongLong(bytes / 8 + 1);
  Object *array = length ? PyObject_Vectorcall(known.empty, &length, 1, NULL) : NULL;
  return Py_DecRef(length), array;
}

/* Copies a box. Each of its two or more dimensions is a size and the bytes of a step on either side, the outermost first. */
static void copy_box(char *to, const char *from, const int64_t *box, int rank, int element_bytes) {
  const int64_t rows = box[0], to_pitch = box[1], from_pitch = box[2], size = box[3], to_step = box[4], from_step = box[5];
#define EACH_ROW for (int64_t row = 0; row < rows; row++, to += to_pitch, from += from_pitch)
#define COPY_ELEMENTS(bytes) \
  _Pragma("GCC unroll 4") for (int64_t at = 0; at < size; at++) __builtin_memcpy(to + at * to_step, from + at * from_step, bytes)
  if (rank > 2) EACH_ROW copy_box(to, from, box + 3, rank - 1, element_bytes);
  else if (to_step == element_bytes && from_step == element_bytes) EACH_ROW __builtin_memcpy(to, from, size * element_bytes);
  else if (element_bytes == 8) EACH_ROW COPY_ELEMENTS(8);
  else if (element_bytes == 4) EACH_ROW COPY_ELEMENTS(4);
  else if (element_bytes == 2) EACH_ROW COPY_ELEMENTS(2);
  else EACH_ROW COPY_ELEMENTS(1);
}

/* Halves a box until the parts stay in cache, each time where it reaches farthest on the side on which it is denser. */
static void copy_in_parts(char *to, const char *from, const int64_t *box, int rank, int element_bytes) {
  int64_t part[3 * rank], *cut = part, bytes = element_bytes, farthest = -1;
  __builtin_memcpy(part, box, sizeof part);
  for (int64_t *dim = part; dim < part + 3 * rank; dim += 3) {
    const int64_t from_step = __builtin_llabs(dim[2]), reach = (dim[0] - 1) * (from_step < dim[1] ? from_step : dim[1]);
    bytes *= dim[0];
    if (dim[0] > 1 && reach > farthest) farthest = reach, cut = dim;
  }
  if (bytes <= PART_BYTES) return copy_box(to, from, box, rank, element_bytes);
  const int64_t size = cut[0], half = size / 2;
  cut[0] = half, copy_in_parts(to, from, part, rank, element_bytes);
  cut[0] = size - half, copy_in_parts(to + half * cut[1], from + half * cut[2], part, rank, element_bytes);
}

/* Has the kernel read a copy of each STAGED operand, in `room`. `wanted` ends with the rank and the address of a box. */
static void stage(const Table *table, int64_t *frame, char *room) {
  const Operand *operand = (const Operand *)(table->rest + table->frame_words);
  for (int at = 0; at < table->arguments; at++, operand = (const Operand *)(operand->wanted + 2 * operand->rank)) {
    if (operand->kind != STAGED) continue;
    int64_t *address = frame + operand->word + 1;
    room += -(uintptr_t)room % 64;
    copy_in_parts(room, (char *)*address, (int64_t *)operand->wanted[3], operand->wanted[2], operand->element_bytes);
    *address = (int64_t)room, room += operand->fixed_bytes;
  }
}

/* Whether the table serves the call. If so, `answer` is its result, or NULL with an exception set. */
static inline int serves(const Table *table, Object *const *arguments, Object *out, Object **answer) {
  int64_t frame[MAX_WORDS + table->frame_words], bytes = 0, written = 0, *last = frame;
  char *reach[MAX_OPERANDS][2];
  const Operand *operand = (const Operand *)(table->rest + table->frame_words);
  Object *fresh = NULL, *result = known.none;
  for (int word = 0; word < table->frame_words; word++) frame[word] = table->rest[word];
  const int count = table->arguments + table->results;
  for (int at = 0; at < count; at++, operand = (const Operand *)(operand->wanted + 2 * operand->rank)) {
    Object *value = at < table->arguments ? arguments[at] : (result = out ? out : (fresh = allocate(operand, frame)));
    if (!value) return PyErr_Clear(), 0;
    reach[at][0] = reach[at][1] = NULL, last = frame + operand->word;
    if (operand->kind >= FLOAT ? !take_number(operand, value, frame + operand->word)
                               : !take_array(operand, value, frame, reach[at])) return Py_DecRef(fresh), 0;
    bytes += reach[at][1] - reach[at][0], written |= operand->written << at;
    for (int other = 0; written && other < at; other++)
      if ((written >> at | written >> other) & 1 && reach[at][0] < reach[other][1] && reach[other][0] < reach[at][1])
        return Py_DecRef(fresh), 0;
  }
  Object *room = NULL;
  if (table->staged_bytes && !(room = allocate_room(table->staged_bytes))) return PyErr_Clear(), Py_DecRef(fresh), 0;
  void *state = table->loops || bytes > BRIEF_BYTES ? PyEval_SaveThread() : NULL;
  if (room) stage(table, frame, fields(room)->data);
  const int failure = table->entry(frame, table->threads, known.pool);
  if (state) PyEval_RestoreThread(state);
  if (room) Py_DecRef(room);
  if (failure) {
    Object *number = PyLong_FromLongLong(failure), *raise = PyObject_Vectorcall(table->explain, &number, 1, NULL);
    *answer = raise ? PyObject_Vectorcall(raise, arguments, table->arguments, NULL) : NULL;
    return Py_DecRef(number), Py_DecRef(raise), Py_DecRef(fresh), 1;
  }
  if (table->results && (char *)last[1] != reach[count - 1][0]) { /* The kernel did not take the offered memory. */
    __builtin_memcpy(reach[count - 1][0], (char *)last[1], reach[count - 1][1] - reach[count - 1][0]);
    __builtin_free((void *)last[0]);
  }
  if (!fresh) Py_IncRef(result);
  return *answer = result, 1;
}

/* `self` is a tuple of the general function and the address of the pointer to the first table. */
static Table **first_table(Object *self) { return PyLong_AsVoidPtr(PyTuple_GetItem(self, 1)); }

static Object *call(Object *self, Object *const *arguments, ptrdiff_t count, Object *names) {
  if (!names || (PyTuple_Size(names) == 1 && PyTuple_GetItem(names, 0) == known.out)) {
    Object *answer, *out = names && arguments[count] != known.none ? arguments[count] : NULL;
    for (const Table *table = __atomic_load_n(first_table(self), __ATOMIC_ACQUIRE); table; table = table->next)
      if (table->arguments == count && (table->results || !out) && serves(table, arguments, out, &answer)) return answer;
  }
  return PyObject_Vectorcall(PyTuple_GetItem(self, 0), arguments, count, names);
}

/* All of a call but its addresses and numbers, as bytes. None unless each value is a NumPy array or a float. */
static Object *geometry(Object *const *values, ptrdiff_t count, int has_out) {
  int64_t words[MAX_WORDS], *end = words;
  *end++ = has_out;
  for (int at = 0; at < count; at++) {
    const Array *array = Py_TYPE(values[at]) == known.ndarray ? fields(values[at]) : NULL;
    if (count > MAX_OPERANDS - 1 || (array ? end + 2 * array->rank + 2 + count > words + MAX_WORDS : Py_TYPE(values[at]) != &PyFloat_Type))
      return Py_IncRef(known.none), known.none;
    *end++ = array ? (int64_t)array->dtype : 0;
    if (!array) continue;
    *end++ = (int64_t)array->rank << 32 | (array->flags & (has_out && at == count - 1 ? ALIGNED | WRITEABLE : ALIGNED));
    for (int dim = 0; dim < array->rank; dim++) *end++ = array->sizes[dim], *end++ = array->strides[dim];
  }
  return PyBytes_FromStringAndSize((char *)words, (end - words) * sizeof *words);
}

/* `self` is a tuple of the general function and a dictionary from geometries to plans. A plan is a function, or a tuple
   that starts with the address of a table. The general function gets the geometry, and then a tuple of the arguments
   and `out`, which is the only keyword. */
static Object *recall(Object *self, Object *const *arguments, ptrdiff_t count, Object *names) {
  Object *out = names && arguments[count] != known.none ? arguments[count] : NULL, *answer = NULL;
  Object *key = geometry(arguments, count + !!out, !!out);
  if (!key) return NULL;
  Object *plan = key == known.none ? NULL : PyObject_GetItem(PyTuple_GetItem(self, 1), key);
  if (plan && Py_TYPE(plan) != &PyTuple_Type) {
    answer = PyObject_Vectorcall(plan, arguments, count, names);
  } else if (plan && serves(PyLong_AsVoidPtr(PyTuple_GetItem(plan, 0)), arguments, out, &answer)) {
    if (answer && !out && !fields(answer)->rank) { /* NumPy gives a scalar. */
      Object *array = answer, *nothing = PyTuple_New(0);
      answer = PyObject_GetItem(array, nothing), Py_DecRef(array), Py_DecRef(nothing);
    }
  } else {
    PyErr_Clear();
    Object *given = PyTuple_New(count);
    for (int at = 0; given && at < count; at++) Py_IncRef(arguments[at]), PyTuple_SetItem(given, at, arguments[at]);
    Object *passed[] = {plan ? known.none : key, given, out ? out : known.none};
    answer = given ? PyObject_Vectorcall(PyTuple_GetItem(self, 0), passed, 3, NULL) : NULL;
    Py_DecRef(given);
  }
  return Py_DecRef(plan), Py_DecRef(key), answer;
}

Object *gemmc_dispatcher(Object *self, int recalls) {
  static PyMethodDef methods[] = {{"call", call, METH_FASTCALL | METH_KEYWORDS, NULL},
                                  {"recall", recall, METH_FASTCALL | METH_KEYWORDS, NULL}};
  return PyCFunction_NewEx(&methods[recalls], self, NULL);
}

/* Without a GIL, other threads may be walking the list or adding to it. */
void gemmc_add(Table **first, Table *table) {
  table->next = __atomic_load_n(first, __ATOMIC_RELAXED);
  while (!__atomic_compare_exchange_n(first, &table->next, table, 1, __ATOMIC_ACQ_REL, __ATOMIC_RELAXED)) {}
}

/* Says whether `Array` describes `sample`, a row-major 2x3 array of doubles that has this dtype and data. */
int gemmc_start(Object *empty, Object *out, Object *none, Object *sample, Object *dtype, char *data, void *pool, int head_bytes) {
  known.ndarray = Py_TYPE(sample), known.empty = empty, known.out = out, known.none = none;
  known.pool = pool, known.head_bytes = head_bytes;
  const Array *array = fields(sample);
  if (array->data != data || array->rank != 2 || array->dtype != dtype) return 0;
  const int flags = CONTIGUOUS | ALIGNED | WRITEABLE;
  return array->sizes[1] == 3 && array->strides[0] == 24 && (array->flags & flags) == flags;
}
