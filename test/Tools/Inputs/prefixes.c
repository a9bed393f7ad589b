// Calls two modules whose functions have the same names.

#include "items.h"
#include "users.h"

int main(void) {
  float users = 0, items = 0;
  if (users_count_run(4, 2.5F, &users, NULL) != RowqStatusOk ||
      items_count_run(4, 2.5F, &items, NULL) != RowqStatusOk)
    return 1;
  printf("%g %g\n", users, items);
}
