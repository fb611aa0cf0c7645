core_sources += files(
  'decision.c',
  'document.c',
  'keys.c',
  'load.c',
  'policy.c',
)
