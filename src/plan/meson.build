core_sources += files(
  'environment.c',
  'git_hidden.c',
  'git_setup.c',
  'grants.c',
  'guard.c',
  'hide.c',
  'patterns.c',
  'placing.c',
  'plan.c',
  'system.c',
  'toolchains.c',
  'workspace.c',
)
