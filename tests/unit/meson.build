cmocka = dependency('cmocka')
support = static_library('support', 'support.c', dependencies: [core, cmocka])

modules = [
  'audit',
  'blueprint',
  'buffer',
  'channel',
  'decision',
  'diagnose',
  'document',
  'error',
  'escape',
  'file',
  'filters',
  'git_config',
  'git_index',
  'path',
  'patterns',
  'policy',
  'schema',
  'tree',
  'units',
]

foreach module : modules
  test(
    module,
    executable(
      'test_' + module,
      'test_' + module + '.c',
      dependencies: [core, cmocka] + (module == 'filters' ? [filter_tools] : []),
      link_with: support,
    ),
    env: {
      'FORMATS': meson.current_source_dir() / 'formats',
      'UBSAN_OPTIONS': 'print_stacktrace=1',
    },
    timeout: 300,
  )
endforeach
