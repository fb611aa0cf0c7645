base_sources = files(
  'account.c',
  'buffer.c',
  'capabilities.c',
  'clock.c',
  'durability.c',
  'error.c',
  'escape.c',
  'file.c',
  'first_names.c',
  'list.c',
  'litter.c',
  'memory.c',
  'mounts.c',
  'owners.c',
  'path.c',
  'placement.c',
  'process.c',
  'progress.c',
  'resets.c',
  'ruleset.c',
  'sorted.c',
  'text.c',
  'tree.c',
  'units.c',
)

# These need libraries, which the guest does without.
core_sources += files('digest.c', 'json.c')
