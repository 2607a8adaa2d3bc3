/* What the two floors share. A floor is a parent and its child, pinned to a core each. */
#ifndef BARE_H
#define BARE_H

/* Forks the second PE. */
void start_pair(void);

#endif
