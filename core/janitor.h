/* A thread that gives memory back to the system while the program makes no call. */
#pragma once

int janitor_start(void);
void janitor_stop(void);
