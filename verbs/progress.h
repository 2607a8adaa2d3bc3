/*
 * Who makes progress. A caller that waits does it itself, and owns progress for a short time after
 * each poll. Meanwhile the progress thread sleeps on a timer: watching the network too would triple
 * the caller's latency. Polls push the timer back, so the thread takes over soon after they stop.
 */
#pragma once

#include "base/base.h"

int progress_start(void);
void progress_stop(void);

/* The transport's progress() and before_sleep(). */
bool progress_try(int64_t time);
void progress_hand_over(void);

/* The rest need net.lock. */

/* Takes ownership, and does what there is to do. Returns whether there was anything. */
bool progress_as_caller(int64_t time);

/* For a caller that is leaving: sees to it that the thread comes by soon, if any peer is active. */
void progress_soon(void);

/*
 * For a caller whose stream the thread keeps sending before any batch is full. Keeps the thread
 * away for long enough to fill one, and no longer, since the stream may be about to end.
 */
void progress_for_stream(void);
