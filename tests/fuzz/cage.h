/*
 * For a harness whose parser follows paths or writes files. The cage is a small file system in
 * memory, which only this process has. In there it is the root, so that even a parser which can be
 * led astray reaches nothing of the machine's.
 */
#pragma once

/* Goes to a directory of the cage, which is made if need be. The process is user 0 from then on. */
void cage_enter(const char *directory);

/* Call it before an input ends. The cage keeps its files. */
void cage_leave(void);
