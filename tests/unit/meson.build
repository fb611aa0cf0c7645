cmocka = dependency('cmocka')
support = static_library('support', 'attempt.c', 'support.c', dependencies: [core, cmocka])

modules = [
  'access',
  'answer',
  'audit',
  'blueprint',
  'briefing',
  'buffer',
  'channel',
  'client_rules',
  'decision',
  'device_kinds',
  'diagnose',
  'document',
  'error',
  'escape',
  'explanation',
  'file',
  'filters',
  'fleet',
  'git_config',
  'git_index',
  'hearsay',
  'host',
  'kubernetes_settings',
  'network',
  'path',
  'patterns',
  'policy',
  'record',
  's3_location',
  's3_settings',
  'schema',
  'sealing',
  'statements',
  'tree',
  'units',
  'url',
  'value',
  'vault',
  'via_worker',
]
broker_modules = [
  'budget',
  'connection',
  'dns',
  'hashing',
  'hello',
  'http',
  'push',
  'queue',
  'response_filter',
  'scrub',
  'sigv4',
  'sniff',
  'stream',
  'swap',
  'tls',
]
runner_modules = ['manifest', 'mirror', 'reckoning']
s3_modules = ['s3_request', 's3_response']
pump_modules = ['websocket']
scanner_modules = ['sightings']
image_modules = ['unpacker_confinement']

other_modules = pump_modules + runner_modules + s3_modules + scanner_modules + image_modules
foreach module : modules + broker_modules + other_modules
  tested = module in broker_modules ? broker : core
  tested = module in pump_modules ? pump : tested
  tested = module in runner_modules ? runner : tested
  tested = module in s3_modules ? s3 : tested
  tested = module in scanner_modules ? scanner : tested
  tested = module in image_modules ? image : tested
  test(
    module,
    executable(
      'test_' + module,
      'test_' + module + '.c',
      dependencies: [tested, cmocka] + (module == 'filters' ? [filter_tools] : []),
      link_with: support,
    ),
    env: {
      'FORMATS': meson.current_source_dir() / 'formats',
      'UBSAN_OPTIONS': 'print_stacktrace=1',
    },
    timeout: 300,
  )
endforeach

foreach module : ['matcher', 'own_secrets', 'rules']
  test(
    module,
    executable(
      'test_' + module,
      ['test_' + module + '.c', 'searching.c'],
      dependencies: [matching, core, cmocka],
      link_with: support,
    ),
    env: {
      'SAMPLES': meson.current_source_dir() / 'samples.txt',
      'UBSAN_OPTIONS': 'print_stacktrace=1',
    },
    timeout: 300,
  )
endforeach

foreach module, rig : {'cargo': 'cargo', 'haul': 'cargo', 'trunk': 'trunk', 'trunk_faults': 'trunk'}
  test(
    module,
    executable(
      'test_' + module,
      ['test_' + module + '.c', rig + '_rig.c'],
      dependencies: [core, cmocka],
      link_with: support,
    ),
    env: {
      'FORMATS': meson.current_source_dir() / 'formats',
      'UBSAN_OPTIONS': 'print_stacktrace=1',
    },
    timeout: 300,
  )
endforeach

test(
  'decision_model',
  executable(
    'test_decision_model',
    ['test_decision_model.c', 'drawing.c', 'model_calls.c', 'model_network.c'],
    dependencies: [core, cmocka],
    link_with: support,
  ),
  env: {'UBSAN_OPTIONS': 'print_stacktrace=1'},
  timeout: 300,
)

test(
  'ferry_gauge',
  executable(
    'test_ferry_gauge',
    ['test_ferry_gauge.c', ferry_sources],
    dependencies: [core, cmocka],
    link_with: support,
  ),
  env: {'UBSAN_OPTIONS': 'print_stacktrace=1'},
  timeout: 300,
)
