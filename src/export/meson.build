core_sources += files(
  'change.c',
  'conflicts.c',
  'patch.c',
  'review.c',
  'roots.c',
  'scan.c',
  'transfer.c',
)
