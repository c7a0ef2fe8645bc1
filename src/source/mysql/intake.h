/* A thread that reads the log ahead, since libmariadb can only wait for it. */
#pragma once

#include "source/mysql/log.h"

typedef struct MyIntake MyIntake;

MyIntake *my_intake_start(const MySource *source, const MyPlace *from, Error *err);
/* Does not wait. The event lasts until the next call. */
MUST_USE bool my_intake_next(MyIntake *intake, MyEvent *event, bool *is_dry, Error *err);
/* For an event, for wake, or for timeout_ms. */
void my_intake_wait(MyIntake *intake, const Event *wake, int timeout_ms);
/* Does nothing to NULL. */
void my_intake_stop(MyIntake *intake);
