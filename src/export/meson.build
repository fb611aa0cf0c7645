core_sources += files(
  'change.c',
  'conflicts.c',
  'overtaken.c',
  'patch.c',
  'remarks.c',
  'review.c',
  'roots.c',
  'scan.c',
  'transfer.c',
)
