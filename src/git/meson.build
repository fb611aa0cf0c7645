core_sources += files(
  'config.c',
  'index.c',
  'repository.c',
  'user.c',
)
