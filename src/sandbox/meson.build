core_sources += files(
  'hints.c',
  'history.c',
  'records.c',
  'relay.c',
  'sandbox.c',
  'staging.c',
  'streams.c',
  'supervise.c',
  'sweep.c',
  'terminal.c',
)
