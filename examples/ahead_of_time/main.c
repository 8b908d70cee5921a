/* Links two kernels into a program that needs no Python:

     gemmc emit ../matmul.mlir -o matmul.c
     gemmc emit gram.mlir -o gram.c
     cc -O2 -ffp-contract=off -march=native -pthread main.c matmul.c gram.c -lm && ./a.out
*/
#include <stdio.h>
#include <stdlib.h>

#include "gram.h"
#include "matmul.h"

int main(void) {
  float a[2][3] = {{1, 2, 3}, {4, 5, 6}}, b[3][2] = {{1, 0}, {0, 1}, {1, 1}}, products[2][2];

  /* Sizes that are known only at run time travel in descriptors. The result is allocated for us. */
  gemmc_memref2 left = {.aligned = a, .sizes = {2, 3}, .strides = {3, 1}};
  gemmc_memref2 right = {.aligned = b, .sizes = {3, 2}, .strides = {2, 1}}, c;
  _mlir_ciface_matmul(&c, &left, &right);

  const int failure = gram(c.aligned, &products[0][0]);
  free(c.allocated);
  if (!failure) printf("%g %g\n%g %g\n", products[0][0], products[0][1], products[1][0], products[1][1]);
  return failure;
}
