/* Starting and stopping a job. */
#pragma once

int job_start(const char *providers, const char *domains);

/* Returns once every PE has called it. Operations must be complete. */
void job_finish(void);

/* The name of what carries traffic to @pe. */
const char *job_route(unsigned pe);
