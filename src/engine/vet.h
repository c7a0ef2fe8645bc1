/* A source spells its columns' types, and we put that spelling in statements for other databases,
 * the store's among them. A server that a guest has named may answer anything, so what it says must
 * be a type and no more. */
#pragma once

#include "plan/driver.h"

/* Does nothing unless the node's address is a guest's. Fails with ERR_CONFIG. */
MUST_USE bool vet_types(const Node *source, const Table *table, Error *err);
