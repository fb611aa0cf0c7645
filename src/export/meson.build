core_sources += files(
  'apply.c',
  'change.c',
  'change_json.c',
  'committed.c',
  'conflicts.c',
  'courses.c',
  'disks.c',
  'git_data.c',
  'ignored.c',
  'listing.c',
  'origins.c',
  'overtaken.c',
  'patch.c',
  'remarks.c',
  'review.c',
  'roots.c',
  'set_ids.c',
  'transfer.c',
)

subdir('gate')
