/* The short way from a Python call to a kernel. It takes the calls whose arguments are plain NumPy arrays that fit as
   they are. Every other call goes to Python, which converts or explains.

   It declares the little that it needs of CPython and NumPy, whose headers are slow and often missing.
   gemmc_layout_holds checks those declarations before anything relies on them. dispatch.py describes the tables. */
#include <stddef.h>
#include <stdint.h>

typedef struct { ptrdiff_t references; void *type; } Object;
typedef struct { Object head; ptrdiff_t size; ptrdiff_t hash; int64_t words[]; } Bytes;
typedef struct { Object head; ptrdiff_t size; Object **items; } List; /* Tuples and dictionaries also start with their size. */
typedef struct { Object head; char *data; int rank; ptrdiff_t *sizes, *strides; Object *base, *dtype; int flags; } Array;
enum { CONTIGUOUS = 0x1, ALIGNED = 0x100, WRITEABLE = 0x400, FAST_WITH_KEYWORDS = 0x82, TUPLE_WITH_KEYWORDS = 0x3 };

extern char PyFloat_Type[], PyLong_Type[];
extern Object _Py_NoneStruct;
Object *PyObject_Vectorcall(Object *, Object *const *, size_t, Object *);
Object *PyCFunction_NewEx(void *, Object *, Object *);
Object *PyTuple_New(ptrdiff_t), *PyLong_FromLongLong(long long);
Object *PyObject_Call(Object *, Object *, Object *);
int PyDict_Next(Object *, ptrdiff_t *, Object **, Object **);
int PyTuple_SetItem(Object *, ptrdiff_t, Object *);
double PyFloat_AsDouble(Object *);
long long PyLong_AsLongLongAndOverflow(Object *, int *);
void Py_IncRef(Object *), Py_DecRef(Object *), *PyEval_SaveThread(void), PyEval_RestoreThread(void *), PyErr_Clear(void);

enum { MAX_WORDS = 256, MAX_OPERANDS = 16, BRIEF_BYTES = 32768 };
enum Kind { ROW_MAJOR, STRIDED, FLOAT, DOUBLE, INTEGER };
typedef struct { int64_t kind, word, written, rank, element_bytes, fixed_bytes; Object *dtype; int64_t wanted[]; } Operand;
typedef struct {
  int (*entry)(int64_t *, int, void *);
  Object *explain;
  int64_t threads, loops, arguments, results, frame_words, rest[];
} Table;

static struct { void *array; Object *empty, *out; void *pool; ptrdiff_t tuple_head; } known;

static inline ptrdiff_t length(Object *container) { return container ? ((List *)container)->size : 0; }
static inline Object **items(Object *tuple) { return (Object **)((char *)tuple + known.tuple_head); }

/* A wanted number is itself if it is not negative, anything if it is -1, and else the frame's word -2 - wanted. */
static inline int fits(int64_t wanted, int64_t actual, const int64_t *frame) {
  return wanted == -1 || actual == (wanted >= 0 ? wanted : frame[-2 - wanted]);
}

static inline int take_array(const Operand *operand, const Array *array, int64_t *frame, char *reach[2]) {
  const int needed = ALIGNED | (operand->written ? WRITEABLE : 0) | (operand->kind == ROW_MAJOR ? CONTIGUOUS : 0);
  if (array->head.type != known.array || array->dtype != operand->dtype || array->rank != operand->rank) return 0;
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
    if (!fits(operand->wanted[dim], size, frame)) return 0;
    if (operand->kind == STRIDED && size > 1 && !fits(operand->wanted[rank + dim], stride >> shift, frame)) return 0;
    if (operand->written && size > 1 && !stride) return 0;
    words[3 + dim] = size, words[3 + rank + dim] = stride >> shift;
    if (size) reach[stride > 0] += (size - 1) * stride;
  }
  return 1;
}

static inline int take_number(const Operand *operand, Object *value, int64_t *word) {
  int overflow = 0;
  if (operand->kind == INTEGER) {
    if (value->type != PyLong_Type) return 0;
    *word = PyLong_AsLongLongAndOverflow(value, &overflow);
    return !overflow;
  }
  if (value->type != PyFloat_Type) return 0;
  const double wide = PyFloat_AsDouble(value);
  const float narrow = wide;
  if (operand->kind == DOUBLE) __builtin_memcpy(word, &wide, 8);
  else __builtin_memcpy(word, &narrow, 4);
  return operand->kind == DOUBLE || !__builtin_isinf(narrow);
}

static Object *allocate(const Operand *result, const int64_t *frame) {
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

/* Whether the table serves the call. If so, `answer` is its result, or NULL with an exception set. */
static inline int serves(const Table *table, Object *const *arguments, Object *out, Object **answer) {
  int64_t frame[MAX_WORDS], bytes = 0, written = 0, *last = frame;
  char *reach[MAX_OPERANDS][2];
  const Operand *operand = (const Operand *)(table->rest + table->frame_words);
  Object *fresh = NULL, *result = &_Py_NoneStruct;
  for (int word = 0; word < table->frame_words; word++) frame[word] = table->rest[word];
  const int count = table->arguments + table->results;
  for (int at = 0; at < count; at++, operand = (const Operand *)(operand->wanted + 2 * operand->rank)) {
    Object *value = at < table->arguments ? arguments[at] : (result = out ? out : (fresh = allocate(operand, frame)));
    if (!value) return PyErr_Clear(), 0;
    reach[at][0] = reach[at][1] = NULL, last = frame + operand->word;
    if (operand->kind >= FLOAT ? !take_number(operand, value, frame + operand->word)
                               : !take_array(operand, (Array *)value, frame, reach[at])) return Py_DecRef(fresh), 0;
    bytes += reach[at][1] - reach[at][0], written |= operand->written << at;
    for (int other = 0; written && other < at; other++)
      if ((written >> at | written >> other) & 1 && reach[at][0] < reach[other][1] && reach[other][0] < reach[at][1])
        return Py_DecRef(fresh), 0;
  }
  void *state = table->loops || bytes > BRIEF_BYTES ? PyEval_SaveThread() : NULL;
  const int failure = table->entry(frame, table->threads, known.pool);
  if (state) PyEval_RestoreThread(state);
  if (failure) {
    Object *number = PyLong_FromLongLong(failure), *raise = PyObject_Vectorcall(table->explain, &number, 1, NULL);
    *answer = raise ? PyObject_Vectorcall(raise, arguments, table->arguments, NULL) : NULL;
    return Py_DecRef(number), Py_DecRef(raise), Py_DecRef(fresh), 1;
  }
  if (table->results && (char *)last[1] != reach[count - 1][0]) { /* The kernel did not take the offered memory. */
    const Array *array = (Array *)result;
    ptrdiff_t size = reach[count - 1][1] - array->data;
    for (int dim = 0; dim < array->rank; dim++) size *= array->sizes[dim] != 0;
    if (size) __builtin_memcpy(array->data, (char *)last[1], size);
    __builtin_free((void *)last[0]);
  }
  if (!fresh) Py_IncRef(result);
  return *answer = result, 1;
}

static inline int any_serves(List *self, Object *const *arguments, ptrdiff_t count, Object *out, Object **answer) {
  if (out == &_Py_NoneStruct) out = NULL;
  for (ptrdiff_t at = 1; at < self->size; at++) {
    const Table *table = (const Table *)((Bytes *)self->items[at])->words;
    if (table->arguments == count && (table->results || !out) && serves(table, arguments, out, answer)) return 1;
  }
  return 0;
}

/* `self` lists the general function, and then tables. Python code calls fastest with a stack of arguments, and a
   functools.partial with a tuple and a dictionary. */
static Object *from_stack(List *self, Object *const *arguments, ptrdiff_t count, Object *names) {
  Object *answer;
  const int plain = !names || (length(names) == 1 && items(names)[0] == known.out);
  if (plain && any_serves(self, arguments, count, names ? arguments[count] : NULL, &answer)) return answer;
  return PyObject_Vectorcall(self->items[0], arguments, count, names);
}

static Object *from_tuple(List *self, Object *tuple, Object *keywords) {
  Object *answer, *name = known.out, *out = NULL;
  if (length(keywords)) PyDict_Next(keywords, &(ptrdiff_t){0}, &name, &out);
  const int plain = length(keywords) <= 1 && name == known.out;
  if (plain && any_serves(self, items(tuple), length(tuple), out, &answer)) return answer;
  return PyObject_Call(self->items[0], tuple, keywords);
}

static struct { const char *name; void *function; int flags; const char *doc; } methods[] = {
  {"call", from_stack, FAST_WITH_KEYWORDS, NULL}, {"call", from_tuple, TUPLE_WITH_KEYWORDS, NULL}};

Object *gemmc_dispatcher(Object *list, int for_partial) { return PyCFunction_NewEx(&methods[for_partial], list, NULL); }

/* `samples` is a list of bytes that hold the word 7, and a row-major 2x3 array of doubles with its dtype and address.
   `tuple` holds those bytes alone, and `keywords` has two entries. Call gemmc_start first. */
int gemmc_layout_holds(List *samples, Object *first, Array *array, Object *dtype, Object *tuple, Object *keywords, char *data) {
  if (length(tuple) != 1 || items(tuple)[0] != first || length(keywords) != 2) return 0;
  if (samples->size != 1 || array->data != data || array->rank != 2 || array->dtype != dtype) return 0;
  if (samples->items[0] != first || ((Bytes *)first)->words[0] != 7) return 0;
  const int flags = CONTIGUOUS | ALIGNED | WRITEABLE;
  return array->sizes[1] == 3 && array->strides[0] == 24 && (array->flags & flags) == flags;
}

void gemmc_start(void *array, Object *empty, Object *out, void *pool, int tuple_head) {
  known.array = array, known.empty = empty, known.out = out, known.pool = pool, known.tuple_head = tuple_head;
}
