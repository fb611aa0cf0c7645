/*
 * Git's configuration files, read without running git: a repository's settings can make git run
 * programs, and starting it costs a quarter of a sandbox. The syntax is that of git-config(1).
 */
#pragma once

#include "base/buffer.h"

/* `key` is "section.name" or "section.Subsection.name", with section and name in lower case. */
typedef void GitConfigVisitor(const char *key, const char *value, void *context);

/*
 * Stops quietly at the first fault in the text. It follows no includes. As for git, a NUL ends the
 * key or value that it lies in, and nothing more.
 */
void git_config_parse(const char *bytes, size_t size, GitConfigVisitor *visit, void *context);

/* The same for a file. One that cannot be read, or has more than 64 MiB, counts as empty. */
void git_config_parse_file(const char *path, GitConfigVisitor *visit, void *context);

/* The last value of a key in one file, for the caller to free; or NULL. */
char *git_config_lookup(const char *path, const char *key);

/*
 * The absolute path that a value names, for the caller to free. It may start with "~", "~USER" or
 * "%(prefix)", and else lies in `base`; ":(optional)" may stand before that. `home` may be NULL.
 */
char *git_config_expand_path(const char *home, const char *base, const char *value);

/* The same as git gives it to the kernel, with any ".." still in it. */
char *git_config_spell_path(const char *home, const char *base, const char *value);

/* Adds a value in the quoting that git reads back. */
void git_config_add_quoted(Buffer *buffer, const char *value);
