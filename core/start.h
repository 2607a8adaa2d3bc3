/* Starting and stopping a job. */
#pragma once

int start_job(const char *providers, const char *domains);

/* Returns once every PE has called it. Operations must be complete. */
void finish_job(void);
