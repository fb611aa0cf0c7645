/* The steps that the parts of a plan share. */
#pragma once

#include "plan/plan.h"

/* Adds the host's file or directory. Returns NULL, with errno set, if it is missing or a link. */
Mount *place_host(Plan *plan, MountKind kind, const char *path);

void place_text(Plan *plan, const char *path, const char *text);
void place_link(Plan *plan, const char *path, const char *target);

/* Makes `alias`, which reaches `real` through links on the host, reach it inside too. */
void place_alias(Plan *plan, const char *alias, const char *real);

/* Keeps the directories above a path in a writable grant from being renamed, and it with them. */
void pin_parents(Plan *plan, const char *path);

/* Takes a path of the host out of the sandbox's sight. It fails if that would undo a grant. */
int conceal(Plan *plan, const char *path, Error *error);

bool is_concealed(const Plan *plan, const char *path);

/* Keeps each link on the way to a path as it is: changes are refused, or, if staged, not kept. */
int pin_links(Plan *plan, const char *path, Error *error);

/* Whether the sandbox writes straight to the host at the path, or anywhere above it. */
bool lies_in_writable_grant(const Plan *plan, const char *path);

/* Whether the path is one of the system's own, or holds one, so that no grant may cover it. */
bool is_reserved(const char *path);
