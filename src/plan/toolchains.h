/*
 * Toolchains that the caller's PATH leads to. Only their program and library folders are given,
 * read-only: next to those lie tokens, such as ~/.cargo/credentials.toml and nvm's etc/npmrc.
 */
#pragma once

#include "plan/plan.h"

void plan_toolchains(Plan *plan);
