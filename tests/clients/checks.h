// What the C tests assert with.
#pragma once

#include <rmm_rs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MIB ((size_t)1 << 20)
#define HERE RMM_RS_CURRENT_DEVICE

static void check(int holds, const char *claim, const char *file, int line) {
  if (!holds) {
    fprintf(stderr, "%s:%d: %s (last error: %s)\n", file, line, claim, rmm_rs_last_error());
    exit(1);
  }
}

#define CHECK(claim) check(claim, #claim, __FILE__, __LINE__)
#define OK(call) CHECK((call) == RMM_RS_OK)
#define FAILS(status, words, call) CHECK((call) == (status) && strstr(rmm_rs_last_error(), words) != NULL)
